"""Tells an actor that is stuck from one that is slow, though both still answer their checks."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

_WORKING_SHARE = 0.02  # of a core. Threads that only poll use far less, and a snapshot far more


class Progress:
    """It takes none of the substrate's locks."""

    def __init__(self) -> None:
        self._jobs: set[object] = set()
        self._dream: tuple[int, float] | None = None  # its thread's processor clock, and that at its start
        self._seen_jobs: set[object] = set()  # at the last sign of work...
        self._seen_at = 0.0  # ...which was then...
        self._seen_seconds: dict[int, float] = {}  # ...when each thread had used this much processor time
        self._lock = threading.Lock()

    @contextmanager
    def job(self) -> Iterator[None]:
        """Around work that needs the substrate's locks, and waits for no caller."""
        self._jobs.add(job := object())
        try:
            yield
        finally:
            self._jobs.remove(job)

    @contextmanager
    def dream(self) -> Iterator[None]:
        if hasattr(time, "pthread_getcpuclockid"):  # macOS has none
            clock = time.pthread_getcpuclockid(threading.get_ident())
            self._dream = clock, time.clock_gettime(clock)
        try:
            yield
        finally:
            self._dream = None

    def is_stuck(self, seconds: float) -> bool:
        """A short turn to dream has spun for that long, or a job has waited while no thread worked."""
        dream = self._dream
        with self._lock:
            has_spun = bool(dream and time.clock_gettime(dream[0]) - dream[1] >= seconds)
            return has_spun or self._is_deadlocked(seconds)

    def _is_deadlocked(self, seconds: float) -> bool:
        if not (jobs := self._jobs.copy()):
            return False
        used = {thread.id: thread.user_time + thread.system_time for thread in psutil.Process().threads()}
        now, most = time.monotonic(), max(used[each] - self._seen_seconds.get(each, 0) for each in used)
        if not jobs & self._seen_jobs or most > _WORKING_SHARE * seconds or any(map(_waits_for_disk, used)):
            self._seen_jobs, self._seen_at, self._seen_seconds = jobs, now, used
        return now - self._seen_at >= seconds


def _waits_for_disk(thread_id: int) -> bool:
    """A new process would wait just as long."""
    with suppress(psutil.NoSuchProcess):
        return bool(psutil.Process(thread_id).status() == psutil.STATUS_DISK_SLEEP)
    return False
