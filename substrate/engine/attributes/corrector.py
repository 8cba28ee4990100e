"""The attribute slots, as the learner and the dreams use them."""

from collections.abc import Iterator
from typing import cast

import numpy as np

from reverie.substrate.compiled import Array, Record
from reverie.substrate.engine.attributes import persistence, slots, wording
from reverie.substrate.engine.attributes.categories import Categories
from reverie.substrate.engine.attributes.columns import Columns
from reverie.substrate.engine.attributes.observing import Given, observe
from reverie.substrate.engine.attributes.rules import Rules
from reverie.substrate.engine.attributes.tables import new_tables
from reverie.substrate.engine.retirement import DISPLACED, UNPAID, Retired
from reverie.substrate.part import NO_ATTRIBUTES, Stride
from reverie.substrate.results import Evidence, Slot
from reverie.substrate.snapshot import Chunk, Reader
from reverie.substrate.stream.clock import STAMP
from reverie.substrate.stream.stream import Stream
from reverie.substrate.stream.texts import Texts

_NOTHING = Given(np.zeros(0, STAMP), NO_ATTRIBUTES.values, 0, np.zeros(0, np.int64), NO_ATTRIBUTES.numeric)


class Corrector:
    """It does nothing, and takes no memory, until an event has a time or an attribute."""

    def __init__(self, stream: Stream, memory_mb: int, retired: Retired) -> None:
        self._stream, self._retired = stream, retired
        self.columns = Columns(stream)
        self.tables = new_tables(stream.tables.vocabulary.rows, memory_mb)
        self._categories = Categories(self.tables)
        self.rules = Rules(self.tables, self.columns, stream, self._categories)
        self._has_news = self.tables.categories["has_news"]
        self._counts, self._lengths = self.tables.counts[0], stream.tables.contexts["length"]

    def full_bytes(self, width: int) -> int:
        """What it would take if its tables were full, with so many columns, beside the keys' values."""
        tables = self.tables
        values = tables.values[:width].nbytes
        return int(values + tables.occasions.nbytes + tables.weights.nbytes)

    @property
    def live(self) -> int:
        """A bit for each slot that is in use."""
        return int(self._counts["live"])

    def observe(self, stride: Stride, span: slice, rows: Array, shortlists: Array, ranked: Array) -> None:
        """The cells have just voted on `rows`, which are this span of the stride, perhaps with queries."""
        table, first = stride.attributes, stride.first + span.start
        given = Given(stride.stamps[span], table.values, first, self.columns.of(stride), table.numeric)
        observe(self.tables, self.live, self.columns.keys, rows, stride.learn, given, shortlists, ranked)
        for column in self._has_news.nonzero()[0].tolist():
            values = cast(Texts, stride.events.attributes[self.columns.names[column]])
            self._categories.note(column, values[first : stride.first + span.stop])

    def rerank(self, queries: Array, shortlists: Array, ranked: Array) -> bool:
        """Correct the rankings of one key's queries. Returns whether any slot had a say in the last."""
        query, chosen = queries[0], self.live
        if not query["key"]:
            return False
        # A query may look further ahead than the key's next token. Only steady values will still hold there.
        if query["length"] not in (-1, self._lengths[query["key_row"]]):
            chosen = int(self._counts["steady"])
        return observe(self.tables, chosen, self.columns.keys, queries, False, _NOTHING, shortlists, ranked)

    def explain(self, event: Record, tokens: list[int]) -> Iterator[Evidence]:
        """Call it after `rerank`."""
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
        return wording.findings(self.tables, self.columns, self._stream, self.rules, self._categories)

    def renumber(self, new_ids: Array) -> None:
        persistence.renumber(self.tables, new_ids)
        self.rules.renumber(new_ids)

    def forget(self, keys: Texts) -> None:
        if self.columns.in_use:
            persistence.forget(self.tables, len(self.columns.names), keys.hashes)
            self.rules.forget()
            remembered = self.tables.values[:, : slots.kept_occasions(self.tables)]
            self._categories.forget(keys, [remembered, self.columns.keys[self._stream.open_rows()].T])

    def save(self) -> Iterator[Chunk]:
        if self.columns.in_use:
            yield from self.columns.save()
            yield from persistence.save(self.tables, len(self.columns.names))
            yield from self.rules.save()
            yield from self._categories.save()

    def load(self, reader: Reader) -> None:
        self.columns.load(reader)
        if self.columns.in_use:
            persistence.load(self.tables, reader, len(self.columns.names), self._stream.token_ids)
            self.rules.load(reader)
            self._categories.load(reader)
