"""Batches that arrive together share one write to disk."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass

from reverie.substrate import Scores
from reverie.substrate.batch import Batch
from reverie.substrate.storage.stored import StoredSubstrate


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
            for ticket, result in zip(group, results, strict=True):  # before the next group moves them
                if ticket.batch.writer and isinstance(result, Scores):
                    ticket.next_offset = self._stored.position(ticket.batch.writer).offset
        except Exception as error:
            results = [error] * len(group)
        finally:
            self._changed.acquire()
            self._committing = False
            self._changed.notify_all()
        for ticket, outcome in zip(group, results, strict=True):
            ticket.result = outcome
