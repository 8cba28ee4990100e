"""The `default` learner: the compiled engine, and its dreams."""

from collections.abc import Iterator

import numpy as np
from pydantic import Field

from reverie.substrate.compiled import Array, page_in, reserve
from reverie.substrate.dreams.dreamer import Dreamer
from reverie.substrate.dreams.slots import Slots
from reverie.substrate.engine import explaining, learning, persistence
from reverie.substrate.engine.attributes.columns import WIDTHS
from reverie.substrate.engine.attributes.corrector import Corrector
from reverie.substrate.engine.model import LEADERS, SHORTLIST, new_model
from reverie.substrate.engine.pool import FIRST_SETS, SET_BYTES, WAYS, shrink
from reverie.substrate.engine.queries import add_queries
from reverie.substrate.engine.ranking import RANK, new_ranker
from reverie.substrate.engine.retirement import Retired
from reverie.substrate.learner import Contents
from reverie.substrate.limits import MAX_MEMORY_MB, MIN_MEMORY_MB
from reverie.substrate.options import Options
from reverie.substrate.part import Stride
from reverie.substrate.results import Evidence
from reverie.substrate.snapshot import Chunk, Reader
from reverie.substrate.stream.rows import EVENT, UNKNOWN
from reverie.substrate.stream.stream import STRIDE, Stream
from reverie.substrate.stream.texts import Texts

_WHOLE_EVENT = f"V{EVENT.itemsize}"  # numpy would copy field by field
# Shares of `memory_mb`, and bytes for each key that may be open. `tests/endurance.py` measures their sum.
_POOL_SHARE = 0.52  # the vocabulary, the first step of keys, replay and dreams have the rest
_STORED_POOL_SHARE = 0.55  # a file of format 1 may hold a pool this large
_COLUMNS_SHARE = 0.135  # which forecasts and detectors take from it, once there are times or attributes
_KEY_BYTES, _TIMED_KEY_BYTES = 660, 80
_VALUE_BYTES = 4.5  # closed keys' rows wait to be swept, which adds an eighth
_LEAST_SHARE = 0.03  # of the pool, which it keeps whatever else is needed
_FEWEST_COLUMNS = 16  # those of times among them. For so many, no key has to give way.


class DefaultOptions(Options):
    memory_mb: int = Field(256, ge=MIN_MEMORY_MB, le=MAX_MEMORY_MB)

    @property
    def scale_mb(self) -> int:
        return self.memory_mb


class DefaultLearner:
    def __init__(self, options: DefaultOptions, stream: Stream) -> None:
        self._stream, self._retired = stream, Retired(stream)
        self._pool_sets = int(_POOL_SHARE * (options.memory_mb << 20)) // SET_BYTES
        self._columns_bytes = int(_COLUMNS_SHARE * (options.memory_mb << 20))
        self._allowed_keys = stream.keys.allowed  # that the pool has made room for
        room = int(_STORED_POOL_SHARE * (options.memory_mb << 20)) // SET_BYTES
        self._model = new_model(stream.tables.vocabulary.rows, room)
        self._ranker, self._shortlists = (
            new_ranker(stream.replay, len(self._model.tokens)),
            reserve(2 * STRIDE, SHORTLIST),
        )
        self._no_shortlists, self._no_ranks = self._shortlists[:0], np.zeros((0, 0), RANK)
        self._with_queries = reserve(2 * STRIDE, EVENT)
        self._latest = reserve(len(stream.tables.contexts), np.uint16)
        self._slots = Slots(self._model, stream, self._retired)
        self._corrector = Corrector(stream, options.memory_mb, self._retired)
        self._dreamer = Dreamer(self._model, stream, self._slots, self._corrector)
        self._limit_pool()

    @property
    def rested(self) -> bool:
        return self._dreamer.rested

    def observe(self, events: Array, learn: bool) -> None:
        if self._allowed_keys != self._stream.keys.allowed:
            self._make_room()
        stride = self._stream.stride
        if stride and stride.fills_tables:
            page_in(self._model.connections)
        if stride and (self._corrector.columns.in_use or len(stride.stamps) or stride.attributes.names):
            self._observe_stride(stride, events, self._no_ranks)
        else:
            learning.observe(self._model, events, learn, self._no_shortlists, self._ranker, self._no_ranks)

    def observe_and_predict(self, stride: Stride, top_k: int) -> tuple[Array, Array]:
        if self._allowed_keys != self._stream.keys.allowed:
            self._make_room()
        events = stride.rows
        rows, ranked = self._with_queries[: 2 * len(events)], self._blank_ranks(len(events), top_k)
        add_queries(events, self._stream.tables.contexts, self._latest, rows)
        self._observe_stride(stride, rows, ranked)
        events.view(_WHOLE_EVENT)[:] = rows.view(_WHOLE_EVENT)[::2]
        return ranked["token"][:, :top_k], ranked["chance"][:, :top_k]

    def _blank_ranks(self, queries: int, top_k: int) -> Array:
        """With room for those that would move up if a correction took the leaders out of the top."""
        return np.zeros((queries, top_k + LEADERS * bool(self._corrector.live)), RANK)

    def _observe_stride(self, stride: Stride, rows: Array, ranked: Array) -> None:
        """A column is added just where it first has a value, so it does not matter how events are split."""
        columns, start, step = self._corrector.columns, 0, 2 if len(ranked) else 1
        for stop, column in (*columns.arrivals(stride), (len(stride.rows), None)):
            span, some = slice(start, stop), rows[step * start : step * stop]
            learning.observe(self._model, some, stride.learn, self._shortlists, self._ranker, ranked[span])
            if columns.in_use:
                self._corrector.observe(stride, span, some, self._shortlists, ranked[span])
            if column:
                columns.add(column)
                self._make_room()
            start = stop

    def _make_room(self) -> None:
        self._limit_pool()
        shrink(self._model.pool)

    def _sets_left(self, allowed_keys: int, width: int) -> int:
        """For cells, beside so many keys that each have a row of so many values."""
        needed, columns = (allowed_keys - self._stream.keys.step) * _KEY_BYTES, self._corrector.columns
        if width:
            needed += self._columns_bytes + self._corrector.full_bytes(width)
            needed += allowed_keys * (_TIMED_KEY_BYTES * columns.timed + int(_VALUE_BYTES * width))
        return self._pool_sets - needed // SET_BYTES

    def _limit_pool(self) -> None:
        """The cells give up what many keys, times and attributes need. When they have no more to give, then
        keys and attributes keep what they have, and neither may grow."""
        keys, columns = self._stream.keys, self._corrector.columns
        self._allowed_keys, width = keys.allowed, columns.keys.shape[1] * columns.in_use
        least = max(int(_LEAST_SHARE * self._pool_sets), FIRST_SETS)

        def fits(allowed_keys: int, width: int) -> bool:
            return width <= _FEWEST_COLUMNS or self._sets_left(allowed_keys, width) >= least

        self._model.pool.size["max_sets"] = max(self._sets_left(keys.allowed, width), least)
        keys.capacity = max(each for each in keys.capacities if each <= keys.allowed or fits(each, width))
        columns.limit_width(max(each for each in WIDTHS if each <= width or fits(keys.allowed, each)))

    def _rank(self, events: Array, top_k: int) -> tuple[Array, bool]:
        """Also returns whether attributes had a say."""
        ranked = self._blank_ranks(len(events), top_k)
        learning.observe(self._model, events, False, self._shortlists, self._ranker, ranked)
        corrected = bool(self._corrector.live) and self._corrector.rerank(events, self._shortlists, ranked)
        return ranked[:, :top_k], corrected

    def predict(self, events: Array, top_k: int) -> list[tuple[int, float]]:
        return [pair for pair in self._rank(events[:1], top_k)[0][0].tolist() if pair[1]]

    def predict_chosen(self, events: Array, top_k: int, ids: Array, only: bool) -> list[tuple[int, float]]:
        marks = self._ranker.marks
        marks[ids], marks[UNKNOWN] = True, only
        try:
            # A correction lists the vote's leaders, allowed or not, so there must be room for them.
            ranked = self.predict(events, top_k + LEADERS)
            return [pair for pair in ranked if marks[pair[0]] == only][:top_k]
        finally:
            marks[ids] = marks[UNKNOWN] = False

    def explain(self, events: Array, tokens: list[int]) -> list[Evidence]:
        _, corrected = self._rank(events[:1], 1)
        evidence = explaining.explain(self._model, self._stream, events[0], self._ranker.recall[0], tokens)
        if corrected:
            # They go first: the cells vote much the same whatever the attributes are.
            corrections = sorted(self._corrector.explain(events[0], tokens), key=lambda found: -found.weight)
            order = [self._stream.token(token) for token in tokens]
            evidence = sorted(corrections + evidence, key=lambda found: order.index(found.token))
        return evidence

    def excite(self, ticks: int) -> int:
        return self._dreamer.excite(ticks)

    def renumber(self, new_ids: Array) -> None:
        persistence.renumber(self._model, new_ids)
        for holder in self._slots, self._corrector, self._dreamer:
            holder.renumber(new_ids)

    def forget(self, keys: Texts) -> None:
        self._corrector.forget(keys)

    def contents(self) -> Contents:
        sets, _, cells, max_sets = self._model.pool.size.item(0)
        slots = *self._slots.listed(), *self._corrector.list_slots()
        return Contents(
            cells,
            max(sets, max_sets) * WAYS,
            slots,
            tuple(self._retired.slots),
            self._corrector.columns.unwatched(),
        )

    def save(self) -> Iterator[Chunk]:
        yield from persistence.save(self._model, self._stream.token_ids)
        for holder in self._slots, self._retired, self._corrector, self._dreamer:
            yield from holder.save()

    def load(self, reader: Reader) -> None:
        persistence.load(self._model, reader, self._stream.token_ids)
        for holder in self._slots, self._retired, self._corrector, self._dreamer:
            holder.load(reader)
        self._limit_pool()
