"""Hands the learner's scores to the caller, counts each token, and keeps the events for replay."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from reverie.substrate.arithmetic import Hash
from reverie.substrate.compiled import Array, Bundle, Record, index, inline, kernel, layout, reserve
from reverie.substrate.part import Part, Stride
from reverie.substrate.results import LearnedToken
from reverie.substrate.snapshot import Chunk, Reader, chunks_of
from reverie.substrate.stream.intake import keep_for_replay
from reverie.substrate.stream.rows import END_ID, FIRST_ID, renumber_rows
from reverie.substrate.stream.stream import Stream

_TALLY = layout(surprise="f8", hits="i8")
_TOKEN_COUNTS = layout(count="i8", source="u8", timed_count="i8", first_time="f8", last_time="f8")


class _Totals(Bundle):
    tally: Array
    tokens: Array
    replay: Array


@inline
def _count_token(counts: Record, source: Hash, time: float) -> None:
    counts.count += 1
    counts.source = source
    if not math.isnan(time):
        counts.first_time = min(counts.first_time, time) if counts.timed_count else time
        counts.last_time = max(counts.last_time, time) if counts.timed_count else time
        counts.timed_count += 1


@kernel
def _score(
    totals: _Totals,
    events: Array,
    stamps: Array,
    first: int,
    replay_row: int,
    sources: Array,
    surprise: Array,
    hit: Array,
    novel: Array,
    fresh: Array,
) -> None:
    """The events join the replay buffer at `replay_row`, which is -1 if they are not being learned."""
    tally = totals.tally[0]
    for number in range(len(events)):
        event, at = events[number], np.uint64(first + number)
        surprise[at], hit[at], novel[at], fresh[at] = event.surprise, event.hit, event.novel, event.fresh
        tally.surprise += event.surprise
        tally.hits += event.hit
        if replay_row >= 0:
            if event.token != END_ID:
                time = stamps[number].time if len(stamps) else np.nan
                _count_token(totals.tokens[event.token], sources[at if len(sources) > 1 else index(0)], time)
            keep_for_replay(event, totals.replay[index(replay_row)])
            replay_row = replay_row + 1 if replay_row + 1 < len(totals.replay) else 0


class Scoring(Part):
    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._totals = _Totals(np.zeros(1, _TALLY), reserve(stream.max_tokens, _TOKEN_COUNTS), stream.replay)
        self.tally = self._totals.tally[0]

    @property
    def tokens(self) -> Array:
        return self._totals.tokens[FIRST_ID : self._stream.token_ids]

    def conclude(self, stride: Stride) -> None:
        stream, scores, replay_row = self._stream, stride.scores, -1
        if stride.learn:
            replay_row = stream.learned % len(stream.replay)
            stream.learned += len(stride.rows)
        flags = scores.hit, scores.novel, scores.fresh
        _score(
            self._totals,
            stride.rows,
            stride.stamps,
            stride.first,
            replay_row,
            stride.sources,
            scores.surprise,
            *flags,
        )

    def listed(self, source_name: Callable[[int], str]) -> list[LearnedToken]:
        """Most common first. A rate is over the time from the token's first event to its last."""
        rows, listed = self.tokens, []
        for token, (count, source, timed, first, last) in enumerate(rows.tolist(), FIRST_ID):
            rate = (timed - 1) / (last - first) if timed > 1 and last > first else None
            first, last = (first, last) if timed else (None, None)
            if count:  # else it was only scored
                text = str(self._stream.token(token))
                listed.append(LearnedToken(text, count, rate, first, last, source_name(source)))
        return sorted(listed, key=lambda learned: -learned.count)

    def renumber(self, new_ids: Array) -> None:
        renumber_rows(self._totals.tokens, new_ids)

    def save(self) -> Iterator[Chunk]:
        yield from chunks_of("tally", self._totals.tally)
        yield from chunks_of("templates", self.tokens)

    def load(self, header: dict[str, Any], reader: Reader) -> None:
        reader.into("tally", self._totals.tally)
        reader.into("templates", self.tokens)
