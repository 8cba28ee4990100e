"""The requests that a substrate is serving: committed together, and visible to whatever must give way."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from reverie.protos.errors import Unavailable
from reverie.substrate import Scores
from reverie.substrate.batch import Batch
from reverie.substrate.storage.stored import StoredSubstrate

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


@dataclass(slots=True)
class _Ticket:
    batch: Batch
    result: Scores | Exception | None = None
    next_offset: int = 0


class GroupCommit:
    """One thread at a time commits every batch that is waiting, with one write to disk."""

    def __init__(self, stored: StoredSubstrate) -> None:
        self._stored = stored
        self._waiting: list[_Ticket] = []
        self._committing = False
        self._changed = threading.Condition(threading.Lock())

    def observe(self, batch: Batch) -> tuple[Scores, int]:
        """The scores, and the offset at which the batch's writer now stands."""
        ticket = _Ticket(batch)
        with self._changed:
            self._waiting.append(ticket)
            while ticket.result is None:
                if self._committing:
                    self._changed.wait()
                else:
                    self._commit_waiting()
        if isinstance(ticket.result, Exception):
            raise ticket.result
        return ticket.result, ticket.next_offset

    def _commit_waiting(self) -> None:
        group, self._waiting, self._committing = self._waiting, [], True
        self._changed.release()  # so that the next group can gather
        results: Sequence[Scores | Exception]
        try:
            results = self._stored.observe_all([ticket.batch for ticket in group])
            for ticket, result in zip(group, results, strict=True):
                if ticket.batch.writer and isinstance(
                    result, Scores
                ):  # now, before the next group has the lock
                    ticket.next_offset = self._stored.position(ticket.batch.writer).offset
        except Exception as error:
            results = [error] * len(group)
        finally:
            self._changed.acquire()
            self._committing = False
            self._changed.notify_all()
        for ticket, outcome in zip(group, results, strict=True):
            ticket.result = outcome
