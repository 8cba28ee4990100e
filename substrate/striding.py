"""Takes a batch through the stream, the learner and the parts, a stride at a time.

A stride is staged, then learned and watched, and then concluded. The learner takes most of the time, so a
second thread does the rest meanwhile: it concludes the stride before, watches this one and stages the next.
The work of an independent part goes to whichever thread is free first.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np

from reverie.substrate.batch import Batch
from reverie.substrate.beside import side_by_side
from reverie.substrate.compiled import Array
from reverie.substrate.learner import Learner, PredictsAlong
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
    def __init__(
        self,
        stream: Stream,
        learner: Learner,
        parts: Sequence[Part],
        independent: Sequence[Part],
        scale_mb: int,
    ) -> None:
        """An `independent` part reads only the stride, and no other part reads what it writes."""
        self._stream, self._learner, self._parts = stream, learner, parts
        self._independent = independent
        self._along = learner if isinstance(learner, PredictsAlong) else None
        self._longest = min(STRIDE, _STRIDE_PER_MB * scale_mb)

    def take(self, batch: Batch) -> Scores:
        stride = _stride_over(batch, self._stream)
        try:
            self._take_all(stride, batch.top_k)
        finally:
            self._stream.stride = None
        return stride.scores

    def _take_all(self, stride: Stride, top_k: int) -> None:
        stream, count, tables = self._stream, len(stride.events), self._stream.tables
        ranked, predictions = RankedRows(count, top_k) if top_k and self._along else None, []
        longest = min(self._longest, _RANKS_AT_ONCE // top_k) if ranked else 1 if top_k else self._longest
        # Queries read the keys' contexts, and other learners the replay buffer, which must not have moved on.
        overlaps = count > longest and self._along and not top_k and not stride.forecast
        while stride.first < count:
            if overlaps:
                stride = self._take_overlapping(stride)
            else:
                self._stage(stride, longest)
                self._work(None, stride, None, ranked)
            self._conclude(stride)
            stride.move_on()
            if stride.is_cut_short:
                if ranked and tables.counters["blocked"][0] == intake.VOCABULARY:
                    ranked.name(stream.token)  # while their ids still hold
                self.renumber(stream.tidy())
            elif top_k and not ranked:
                intake.stage_key(tables, stride.rows["key"][0])
                predictions.append(named(stream, self._learner.predict(stride.rows, top_k)))
        if ranked:
            ranked.name(stream.token)
        stride.scores.predictions = ranked or predictions

    def _take_overlapping(self, stride: Stride) -> Stride:
        """Up to the batch's end, or until a table needs tidying. Returns the last, which is not concluded."""
        behind = None
        self._stage(stride, self._longest)
        while not stride.is_cut_short and stride.first + len(stride.rows) < len(stride.events):
            ahead = replace(stride, place=self._longest - stride.place)
            ahead.move_on()
            self._work(behind, stride, ahead, None)
            behind, stride = stride, ahead
        self._work(behind, stride, None, None)
        return stride

    def _work(
        self, behind: Stride | None, stride: Stride, ahead: Stride | None, ranked: RankedRows | None
    ) -> None:
        waiting = [part for part in self._parts if part in self._independent]
        learn, attend = partial(self._learn, stride, ranked), partial(self._attend, behind, stride, ahead)
        if len(stride.rows) >= _SHARED_STRIDE:
            side_by_side(*(partial(_then_observe, work, waiting, stride) for work in (learn, attend)))
        else:
            learn()
            _then_observe(attend, waiting, stride)

    def _stage(self, stride: Stride, longest: int) -> None:
        stream, events, first = self._stream, stride.events, stride.first
        room = stream.tables.staged[stride.place : stride.place + min(longest, len(events) - first)]
        given = _addressed(events.tokens), _addressed(events.keys), stride.sources
        admitted = intake.stage_events(stream.tables, *given, first, room, stride.learn, stride.normal)
        stride.rows, stride.is_cut_short = room[:admitted], admitted < len(room)
        stride.stamps = stream.stamp(stride)

    def _learn(self, stride: Stride, ranked: RankedRows | None) -> None:
        self._stream.stride = stride
        if ranked and self._along:
            ranked.add(*self._along.observe_and_predict(stride, ranked.top_k))
        else:
            self._learner.observe(stride.rows, stride.learn)

    def _attend(self, behind: Stride | None, stride: Stride, ahead: Stride | None) -> None:
        if behind:
            self._conclude(behind)
        for part in self._parts:
            if part not in self._independent:
                part.observe(stride)
        if ahead:
            self._stage(ahead, self._longest)

    def _conclude(self, stride: Stride) -> None:
        for part in self._parts:
            part.conclude(stride)

    def renumber(self, new_ids: Array | None) -> None:
        """Tell all that hold token ids, if tokens were dropped."""
        if new_ids is not None:
            self._learner.renumber(new_ids)
            for part in self._parts:
                part.renumber(new_ids)


def _then_observe(work: Callable[[], None], waiting: list[Part], stride: Stride) -> None:
    work()
    while waiting:
        try:
            part = waiting.pop()
        except IndexError:  # the other thread took it
            return
        part.observe(stride)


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
