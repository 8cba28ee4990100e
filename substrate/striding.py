"""Takes a batch through the stream, the learner and the parts, a stride at a time."""

from functools import lru_cache, partial

import numpy as np

from reverie.substrate.batch import Batch
from reverie.substrate.beside import side_by_side
from reverie.substrate.compiled import Array
from reverie.substrate.learner import Learner, PredictsAlong, likeliest
from reverie.substrate.part import NO_ATTRIBUTES, AttributeTable, Part, Stride
from reverie.substrate.ranked import RankedRows
from reverie.substrate.results import Prediction, Scores
from reverie.substrate.stream import intake
from reverie.substrate.stream.stream import STRIDE, Stream
from reverie.substrate.stream.texts import NO_INDEXES, Texts, read

_STRIDE_PER_MB = 256  # events, so that staging them takes little of a small memory
_RANKS_AT_ONCE = 2 * STRIDE  # predictions in a stride, so that they stay in the processor's cache
_SHARED_STRIDE = 1024  # a shorter one is over before a second thread has paid for waking
_UNKEYED = (0, NO_INDEXES, np.empty(0, np.uint64))


class Strider:
    def __init__(self, stream: Stream, learner: Learner, parts: dict[str, Part], scale_mb: int) -> None:
        self._stream, self._learner, self._parts = stream, learner, parts
        self._along = learner if isinstance(learner, PredictsAlong) else None
        self._longest = min(STRIDE, _STRIDE_PER_MB * scale_mb)

    def take(self, batch: Batch) -> Scores:
        stream = self._stream
        stride = stream.stride = _stride_over(batch, stream)
        try:
            self._take_all(stride, batch.top_k)
        finally:
            stream.stride = None
        return stride.scores

    def _take_all(self, stride: Stride, top_k: int) -> None:
        stream, events, tables = self._stream, stride.events, self._stream.tables
        given, count = (_addressed(events.tokens), _addressed(events.keys), stride.sources), len(events)
        ranked, predictions = RankedRows(count, top_k) if top_k and self._along else None, []
        longest = min(self._longest, _RANKS_AT_ONCE // top_k) if ranked else 1 if top_k else self._longest
        while (first := stride.first) < count:
            wanted = min(longest, count - first)
            admitted = intake.stage_events(tables, *given, first, wanted, stride.learn, stride.normal)
            rows = stride.rows = tables.staged[:admitted]
            stride.stamps = stream.stamp(rows, events.times, first)
            self._take_stride(stride, ranked)
            stride.first, stride.position = first + admitted, stride.position + admitted
            if admitted < wanted:
                if ranked and tables.counters["blocked"][0] == intake.VOCABULARY:
                    ranked.name(stream.token)  # while their ids still hold
                self.renumber(stream.tidy())
            elif top_k and not ranked:
                intake.stage_key(tables, rows["key"][0])
                predictions.append(named(stream, likeliest(self._learner, rows, top_k)))
        if ranked:
            ranked.name(stream.token)
        stride.scores.predictions = ranked or predictions

    def _take_stride(self, stride: Stride, ranked: RankedRows | None) -> None:
        if len(stride.rows) >= _SHARED_STRIDE:
            side_by_side(partial(self._learn, stride, ranked), partial(self._watch, stride))
        else:
            self._learn(stride, ranked)
            self._watch(stride)
        for part in self._parts.values():
            part.conclude(stride)

    def _learn(self, stride: Stride, ranked: RankedRows | None) -> None:
        if ranked and self._along:
            ranked.add(*self._along.observe_and_predict(stride, ranked.top_k))
        else:
            self._learner.observe(stride.rows, stride.learn)

    def _watch(self, stride: Stride) -> None:
        for part in self._parts.values():
            part.observe(stride)

    def renumber(self, new_ids: Array | None) -> None:
        """Tell all that hold token ids, if tokens were dropped."""
        if new_ids is not None:
            self._learner.renumber(new_ids)
            for part in self._parts.values():
                part.renumber(new_ids)


def named(stream: Stream, ranked: list[tuple[int, float]]) -> list[Prediction]:
    return [Prediction(stream.token(token), chance) for token, chance in ranked]


def _stride_over(batch: Batch, stream: Stream) -> Stride:
    events, source, staged = batch.events, batch.events.source, stream.tables.staged
    attributes = AttributeTable.of(events) if events.attributes else NO_ATTRIBUTES
    sources = _source_hashes(source) if isinstance(source, str) else source.hashes.copy()
    files = sources if events.files is None else events.files.hashes.copy()
    scores, manner = Scores.unknown(len(events), batch.forecast), (batch.learn, batch.normal, batch.forecast)
    return Stride(events, attributes, sources, files, scores, *manner, staged, staged, 0, stream.position)


def _addressed(texts: Texts | None) -> tuple[int, Array, Array]:
    """As `intake.stage_events` takes them."""
    if texts is None:
        return _UNKEYED
    return id(texts.items), np.ascontiguousarray(texts.indexes), np.ascontiguousarray(texts.hashes)


@lru_cache(maxsize=256)
def _source_hashes(source: str) -> Array:
    return read([source], "source").hashes
