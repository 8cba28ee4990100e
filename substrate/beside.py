"""Runs two pieces of work at once, if there is a second core for one of them."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache

from reverie.substrate.compiler.compiling import compiling


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _second_thread() -> ThreadPoolExecutor | None:
    return ThreadPoolExecutor(1, "reverie-beside") if cores() > 1 else None


os.register_at_fork(after_in_child=_second_thread.cache_clear)


def side_by_side(first: Callable[[], None], second: Callable[[], None]) -> None:
    """Neither may read what the other writes. Both have stopped when this returns or raises."""
    thread = None if compiling.depth else _second_thread()  # it would wait for the compiler's lock
    try:
        job = thread.submit(second) if thread else None
    except RuntimeError:  # the program is ending, and may start no more threads
        job = None
    try:
        first()
    finally:
        # If the thread has been kept busy or waiting until now, it is quicker not to wait for it.
        if job is None or job.cancel():
            second()
        else:
            job.result()
