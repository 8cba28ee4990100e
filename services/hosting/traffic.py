"""The requests that a substrate is serving: committed together, and visible to whatever must give way."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from reverie.protos.errors import Unavailable
from reverie.substrate import Scores
from reverie.substrate.batch import Batch
from reverie.substrate.storage.stored import StoredSubstrate


class Traffic:
    """Use it as a context manager around each request."""

    def __init__(self) -> None:
        self.requests = 0  # in progress
        self.last_request = self.last_batch = time.monotonic()
        self.stirred = threading.Event()  # set by a batch; cleared by whoever waits for one
        self._holds = 0
        self.closed = False
        self._lock = threading.Lock()

    def __enter__(self) -> None:
        with self._lock:
            if self.closed:
                raise Unavailable("the substrate's actor is stopping")
            self.requests += 1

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

    @property
    def idle_seconds(self) -> float:
        return 0.0 if self.requests or self._holds else time.monotonic() - self.last_request

    def close(self, if_idle_for: float = 0.0) -> bool:
        """Refuse all further requests."""
        with self._lock:
            self.closed |= self.idle_seconds >= if_idle_for
            return self.closed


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
