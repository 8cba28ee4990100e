"""Bounds the requests that are still arriving, which only gRPC holds.

Each call that is waiting for a request may be getting one of the largest size, and Python's gRPC neither
tells how much has come nor offers a quota. So this watches the process's memory, and ends calls.
"""

import gc
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from reverie.protos.limits import MAX_MESSAGE_BYTES
from reverie.services.gateway.open_calls import OpenCalls
from reverie.services.memory import resident_bytes, return_freed_memory
from reverie.services.rpc import THREADS

MAX_GROWTH_BYTES = 384 << 20  # room for the budget's frames, gRPC's copies of them, and every stream's window
_FASTEST_BYTES_PER_SECOND = 2 << 30  # it looks again before memory could reach the limit at this rate...
_LEAST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.005, 0.2  # ...within these
_UNTIDY_BYTES = 64 << 20  # with more growth than this, what is free is given back...
_TIDY_PERIOD_SECONDS = 2.0  # ...this often. It stops all other threads, which must get on with ending calls.
_ROOM_PERIOD_SECONDS = 0.1
_BYTES_FOR_EACH_CALL = 1 << 20  # past the limit, it ends at least one call for so many
_FIRST_SHED_CALLS = 2
_SHED_FACTOR = 3  # so many times more calls are ended each time that memory still grows
# Each thread that waits for the GIL wakes this often. At the usual 5 ms, hundreds would starve its holder.
_SWITCH_SECONDS = 0.1


@contextmanager
def guarding_memory(calls: OpenCalls) -> Iterator[None]:
    """Growth counts from what the process takes as the block begins."""
    usual_switch_seconds = sys.getswitchinterval()
    sys.setswitchinterval(_SWITCH_SECONDS)
    gc.freeze()  # so that a collection looks only at what is new
    over, start_bytes = threading.Event(), resident_bytes()
    for job in _guard, _tidy:  # tidying can take seconds, just when the guard must be quick
        threading.Thread(target=job, args=[calls, start_bytes, over], name=job.__name__, daemon=True).start()
    try:
        yield
    finally:
        over.set()
        sys.setswitchinterval(usual_switch_seconds)


def _guard(calls: OpenCalls, start_bytes: int, over: threading.Event) -> None:
    limit_bytes = alarm_bytes = start_bytes + MAX_GROWTH_BYTES
    count, pause_seconds = _FIRST_SHED_CALLS, 0.0
    while not over.wait(min(max(pause_seconds, _LEAST_PAUSE_SECONDS), _LONGEST_PAUSE_SECONDS)):
        if (used_bytes := resident_bytes()) > alarm_bytes:
            # The further it has got, the more calls must be at work.
            count = max(count, (used_bytes - limit_bytes) // _BYTES_FOR_EACH_CALL)
            calls.shed(count)
            # What was ended takes a moment to be freed, so only further growth ends more.
            alarm_bytes, count = used_bytes + MAX_MESSAGE_BYTES, min(count * _SHED_FACTOR, THREADS)
        elif used_bytes < limit_bytes - MAX_MESSAGE_BYTES:
            alarm_bytes, count = limit_bytes, _FIRST_SHED_CALLS
        else:
            alarm_bytes = max(min(alarm_bytes, used_bytes + MAX_MESSAGE_BYTES), limit_bytes)
        pause_seconds = (alarm_bytes - used_bytes) / _FASTEST_BYTES_PER_SECOND


def _tidy(calls: OpenCalls, start_bytes: int, over: threading.Event) -> None:
    tidied_at = 0.0
    while not over.wait(_ROOM_PERIOD_SECONDS):
        calls.make_room()
        is_due = time.monotonic() - tidied_at > _TIDY_PERIOD_SECONDS
        if is_due and resident_bytes() - start_bytes > _UNTIDY_BYTES:
            gc.collect()  # a failed gRPC call is its own exception, and so a cycle that holds its frames
            return_freed_memory()
            tidied_at = time.monotonic()
