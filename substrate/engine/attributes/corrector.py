"""The attribute slots, as the learner and the dreams use them."""

from collections.abc import Iterator

import numpy as np

from reverie.substrate.compiled import Array, Record
from reverie.substrate.engine.attributes import observing, persistence, slots, wording
from reverie.substrate.engine.attributes.columns import Columns
from reverie.substrate.engine.attributes.tables import new_tables
from reverie.substrate.engine.model import LEADERS
from reverie.substrate.engine.retirement import DISPLACED, UNPAID, Retired
from reverie.substrate.part import Stride
from reverie.substrate.results import Evidence, Slot
from reverie.substrate.snapshot import Chunk, Reader
from reverie.substrate.stream.stream import Stream


class Corrector:
    """It does nothing, and takes no memory, until an event has a time or an attribute."""

    def __init__(self, stream: Stream, memory_mb: int, retired: Retired) -> None:
        self._stream, self._retired = stream, retired
        self.columns = Columns(stream)
        self.tables = new_tables(stream.tables.vocabulary.rows, memory_mb)

    @property
    def full_bytes(self) -> int:
        """What it would take if its tables, and the keys', were full."""
        tables = self.tables
        values = self.columns.keys.nbytes + tables.values[: self.columns.keys.shape[1]].nbytes
        return int(values + tables.occasions.nbytes + tables.weights.nbytes)

    def observe(self, stride: Stride, span: slice, shortlists: Array) -> None:
        """Correct the scores of these rows of the stride, on which the cells have just voted."""
        table = stride.attributes
        given = observing.Given(
            stride.stamps[span],
            table.values,
            stride.first + span.start,
            self.columns.of(stride),
            table.numeric,
        )
        observing.observe(self.tables, self.columns.keys, stride.rows[span], shortlists, given, stride.learn)

    def slots_for(self, event: Record) -> int:
        """A bit for each slot that has a say in a prediction. Further ahead, only steady values hold."""
        live = int(self.tables.counts["live"][0])
        if not live or event["fresh"] or not event["key"] or not self.columns.keys[event["key_row"]].any():
            return 0
        if event["length"] == self._stream.tables.contexts["length"][event["key_row"]]:
            return live
        return sum(1 << number for number in self.tables.slots["steady"].nonzero()[0].tolist())

    def correct(self, events: Array, shortlists: Array, chosen: int, ranked: Array) -> Array:
        """Takes the (token, chance) rows of a prediction for `events[0]`, and gives them corrected."""
        ranked = np.concatenate([ranked, np.zeros((LEADERS, 2))])
        observing.correct_ranking(self.tables, self.columns.keys, events, shortlists, chosen, ranked)
        return ranked[np.argsort(-ranked[:, 1], kind="stable")]

    def explain(self, event: Record, tokens: list[int]) -> Iterator[Evidence]:
        """Call it after `correct`."""
        return wording.explain(self.tables, self.columns, self._stream, event, tokens)

    def _retire(self, number: int, reason: str) -> None:
        if slot := wording.describe_slot(self.tables, self.columns, number):
            self._retired.add(slot, reason)
        slots.clear(self.tables, number)

    def charge_rent(self) -> None:
        for number in slots.review(self.tables):
            self._retire(number, UNPAID)

    def adopt_trial(self) -> None:
        number = slots.poorest(self.tables)[0]
        self._retire(number, DISPLACED)
        slots.promote_trial(self.tables, number)

    def list_slots(self) -> list[Slot]:
        described = (wording.describe_slot(self.tables, self.columns, at) for at in slots.live(self.tables))
        return list(filter(None, described))

    def renumber(self, new_ids: Array) -> None:
        persistence.renumber(self.tables, new_ids)

    def forget(self, keys: Array) -> None:
        if self.columns.in_use:
            persistence.forget(self.tables, len(self.columns.names), keys)

    def save(self) -> Iterator[Chunk]:
        if self.columns.in_use:
            yield from self.columns.save()
            yield from persistence.save(self.tables, len(self.columns.names))

    def load(self, reader: Reader) -> None:
        self.columns.load(reader)
        if self.columns.in_use:
            persistence.load(self.tables, reader, len(self.columns.names), self._stream.token_ids)
