"""The requests that a substrate is serving: visible to whatever must give way."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from reverie.protos.errors import Unavailable

_EXPECT_SECONDS = 1.0  # for a request to get from the scheduler's answer to the actor


class Released(Unavailable):
    """The actor no longer holds the substrate. It did nothing with the request, so that may be repeated."""

    def __init__(self, message: str = "the substrate has gone to sleep") -> None:
        super().__init__(message)

    @classmethod
    def was_sent_as(cls, error: Exception) -> bool:
        """On the wire it is plain `Unavailable`, as callers need not tell the two apart."""
        return isinstance(error, Unavailable) and error.args == cls().args


class Traffic:
    """Use it as a context manager around each request."""

    def __init__(self) -> None:
        self.requests = 0  # in progress
        self.last_request = self.last_batch = time.monotonic()
        self.stirred = threading.Event()  # set by a batch, and by closing; cleared by whoever waits for one
        self.closed = threading.Event()
        self._holds = 0
        self._expected_until = 0.0
        self._cuts: set[Callable[[], object]] = set()
        self._lock = threading.Lock()

    def __enter__(self) -> None:
        with self._lock:
            if self.closed.is_set():
                raise Released
            self.requests += 1
            self._expected_until = 0.0

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self.requests -= 1
            self.last_request = time.monotonic()

    def note_batch(self) -> None:
        self.last_batch = time.monotonic()
        if not self.stirred.is_set():
            self.stirred.set()

    @contextmanager
    def hold(self) -> Iterator[None]:
        """Keep the substrate awake, without standing in the way of its dreams."""
        with self, self._lock:
            self._holds += 1
        try:
            yield
        finally:
            with self._lock:
                self._holds -= 1

    def expect_request(self) -> None:
        """Keep it awake for a caller who is on the way."""
        with self, self._lock:
            self._expected_until = time.monotonic() + _EXPECT_SECONDS

    @contextmanager
    def cut_on_closing(self, cut: Callable[[], object]) -> Iterator[None]:
        """For a stream that waits for its caller, and would keep the closed substrate in memory."""
        with self._lock:
            self._cuts.add(cut)
        try:
            yield
        finally:
            with self._lock:
                self._cuts.discard(cut)

    @property
    def idle_seconds(self) -> float:
        now = time.monotonic()
        return 0.0 if self.requests or self._holds or now < self._expected_until else now - self.last_request

    def close(self, if_idle_for: float = 0.0) -> bool:
        """Refuse all further requests."""
        with self._lock:
            if not self.closed.is_set() and self.idle_seconds < if_idle_for:
                return False
            self.closed.set()
            self.stirred.set()
            cuts = list(self._cuts)
        for cut in cuts:
            cut()
        return True
