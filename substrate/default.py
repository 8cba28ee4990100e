"""The `default` learner: the compiled engine, and its dreams."""

from collections.abc import Iterator

import numpy as np
from pydantic import Field

from reverie.substrate.compiled import Array
from reverie.substrate.dreams.dreamer import Dreamer
from reverie.substrate.dreams.slots import Slots
from reverie.substrate.engine import explaining, learning, persistence, ranking
from reverie.substrate.engine.attributes.corrector import Corrector
from reverie.substrate.engine.model import LEADERS, SHORTLIST, new_model
from reverie.substrate.engine.pool import FIRST_SETS, SET_BYTES, WAYS
from reverie.substrate.engine.recall import RECALL
from reverie.substrate.engine.retirement import Retired
from reverie.substrate.learner import Contents
from reverie.substrate.limits import MAX_MEMORY_MB, MIN_MEMORY_MB
from reverie.substrate.options import Options
from reverie.substrate.part import Stride
from reverie.substrate.results import Evidence
from reverie.substrate.snapshot import Chunk, Reader
from reverie.substrate.stream.stream import STRIDE, Stream
from reverie.substrate.stream.texts import Texts

_POOL_SHARE = 0.55  # of `memory_mb`; the stream's tables and the dreams have the rest


class DefaultOptions(Options):
    memory_mb: int = Field(256, ge=MIN_MEMORY_MB, le=MAX_MEMORY_MB)

    @property
    def scale_mb(self) -> int:
        return self.memory_mb


class DefaultLearner:
    def __init__(self, options: DefaultOptions, stream: Stream) -> None:
        self._stream, self._retired = stream, Retired(stream)
        max_sets = int(_POOL_SHARE * (options.memory_mb << 20)) // SET_BYTES
        self._model = new_model(stream.tables.vocabulary.rows, max_sets)
        self._recall, self._shortlists = np.zeros(1, RECALL), np.zeros(STRIDE, SHORTLIST)
        self._no_shortlists = self._shortlists[:0]
        self._slots = Slots(self._model, stream, self._retired)
        self._corrector = Corrector(stream, options.memory_mb, self._retired)
        self._dreamer = Dreamer(self._model, stream, self._slots, self._corrector)

    @property
    def rested(self) -> bool:
        return self._dreamer.rested

    def observe(self, events: Array, learn: bool) -> None:
        stride, columns, start = self._stream.stride, self._corrector.columns, 0
        if stride is None or not (columns.in_use or len(stride.stamps) or stride.attributes.names):
            return learning.observe(self._model, events, self._no_shortlists, learn)
        # A column is added just where it first has a value, so that it does not matter how events are split.
        for at, column in columns.arrivals(stride):
            self._observe_span(stride, slice(start, at))
            columns.add(column)
            self._limit_pool()
            start = at
        self._observe_span(stride, slice(start, None))

    def _observe_span(self, stride: Stride, span: slice) -> None:
        learning.observe(self._model, stride.rows[span], self._shortlists, stride.learn)
        if self._corrector.columns.in_use:
            self._corrector.observe(stride, span, self._shortlists)

    def _limit_pool(self) -> None:
        """The cells give up the memory that times and attributes need, unless they have taken it already."""
        if self._corrector.columns.in_use:
            pool = self._model.pool
            pool.size["max_sets"] = max(len(pool.sets) - self._corrector.full_bytes // SET_BYTES, FIRST_SETS)

    def predict(self, events: Array, top_k: int) -> list[tuple[int, float]]:
        stream, slots = self._stream, self._corrector.slots_for(events[0])
        ranked = np.zeros((top_k + LEADERS if slots else top_k, 2))  # the leaders may fall out of the top
        ranking.rank(
            self._model, events, stream.replay, stream.learned, self._recall, self._shortlists, ranked
        )
        if slots and not self._model.workings["sure"][0]:
            ranked = self._corrector.correct(events, self._shortlists, slots, ranked)
        return [(int(token), chance) for token, chance in ranked[:top_k].tolist() if chance]

    def explain(self, events: Array, tokens: list[int]) -> list[Evidence]:
        self.predict(events, 1)
        evidence = explaining.explain(self._model, self._stream, events[0], self._recall[0], tokens)
        if self._corrector.slots_for(events[0]) and not self._model.workings["sure"][0]:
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
        self._corrector.forget(keys.hashes)

    def contents(self) -> Contents:
        sets, _, cells, max_sets = self._model.pool.size.item(0)
        slots = sorted(
            [*self._slots.listed(), *self._corrector.list_slots()], key=lambda slot: -slot.gain_bits
        )
        return Contents(cells, max(sets, max_sets) * WAYS, tuple(slots), tuple(self._retired.slots))

    def save(self) -> Iterator[Chunk]:
        yield from persistence.save(self._model, self._stream.token_ids)
        for holder in self._slots, self._retired, self._corrector, self._dreamer:
            yield from holder.save()

    def load(self, reader: Reader) -> None:
        persistence.load(self._model, reader, self._stream.token_ids)
        for holder in self._slots, self._retired, self._corrector, self._dreamer:
            holder.load(reader)
        self._limit_pool()
