"""Bounds the requests that are still arriving, which only gRPC holds.

Each call that is waiting for a request may be getting one of the largest size, and Python's gRPC neither
tells how much has come nor offers a quota. So this watches the process's memory, and ends calls.
"""

import gc
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from reverie.protos.limits import MAX_MESSAGE_BYTES
from reverie.services.gateway.open_calls import OpenCalls
from reverie.services.memory import resident_bytes, return_freed_memory

MAX_GROWTH_BYTES = 384 << 20  # room for the budget's frames, gRPC's copies of them, and every stream's window
_FASTEST_BYTES_PER_SECOND = 2 << 30  # it looks again before memory could reach the limit at this rate...
_LEAST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.005, 0.2  # ...within these
_UNTIDY_BYTES = 64 << 20  # with more growth than this, what is free is given back...
_TIDY_PERIOD_SECONDS = 2.0  # ...this often
_FIRST_SHED_CALLS = 2
_SHED_FACTOR = 3  # so many times more calls are ended each time that memory still grows


@contextmanager
def guarding_memory(calls: OpenCalls) -> Iterator[None]:
    """Growth counts from what the process takes as the block begins."""
    gc.freeze()  # so that a collection looks only at what is new
    over = threading.Event()
    threading.Thread(target=_guard, args=[calls, resident_bytes(), over], name="guard", daemon=True).start()
    try:
        yield
    finally:
        over.set()


def _guard(calls: OpenCalls, start_bytes: int, over: threading.Event) -> None:
    limit_bytes = alarm_bytes = start_bytes + MAX_GROWTH_BYTES
    count, pause_seconds, tidied_at = _FIRST_SHED_CALLS, 0.0, 0.0
    while not over.wait(min(max(pause_seconds, _LEAST_PAUSE_SECONDS), _LONGEST_PAUSE_SECONDS)):
        calls.make_room()
        is_tidying_due = time.monotonic() - tidied_at > _TIDY_PERIOD_SECONDS
        if (used_bytes := resident_bytes()) > (
            start_bytes + _UNTIDY_BYTES if is_tidying_due else alarm_bytes
        ):
            gc.collect()  # a failed gRPC call is its own exception, and so a cycle that holds its frames
            return_freed_memory()
            used_bytes, tidied_at = resident_bytes(), time.monotonic()
        if used_bytes > alarm_bytes:
            calls.shed(count)
            # What was ended takes a moment to be freed, so only further growth ends more.
            alarm_bytes, count = used_bytes + MAX_MESSAGE_BYTES, count * _SHED_FACTOR
        elif used_bytes < limit_bytes - MAX_MESSAGE_BYTES:
            alarm_bytes, count = limit_bytes, _FIRST_SHED_CALLS
        pause_seconds = (alarm_bytes - used_bytes) / _FASTEST_BYTES_PER_SECOND
