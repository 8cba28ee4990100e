"""Tells a finished file whose program stopped from one whose recording did.

Only another file can show the difference: one that was being written already, and goes on well beyond it.
"""

import math
from collections import deque
from collections.abc import Iterator

import numpy as np

from reverie.clients.blocks import Block
from reverie.clients.feed.input import Input

# Files are collected one after another, so their ends differ by a share of their length, within limits.
_RAGGED_SHARE, _LEAST_RAGGED_SECONDS, _MOST_RAGGED_SECONDS = 0.02, 30.0, 900.0
_WITNESS_EVENTS = 8  # must lie beyond the end, so that a stray line shows nothing
_MOST_EVENTS_AHEAD = 300_000  # over all inputs


class _Extent:
    """One input's blocks, which can be read ahead, and the times that they have shown."""

    def __init__(self, blocks: Iterator[Block]) -> None:
        self.first, self.latest = math.inf, deque[float](maxlen=_WITNESS_EVENTS)
        self.ahead: deque[Block] = deque()
        self._blocks = blocks

    def read_ahead(self) -> Block | None:
        if block := next(self._blocks, None):
            self.ahead.append(block)
            if (times := block.events.times) is not None and len(times := times[~np.isnan(times)]):
                self.first = self.first if self.latest else float(times[0])
                self.latest.extend(times[-_WITNESS_EVENTS:].tolist())
        return block

    @property
    def reached(self) -> float:
        return min(self.latest) if len(self.latest) == _WITNESS_EVENTS else -math.inf


class Extents:
    """Of inputs that are merged by time, and so read on one thread."""

    def __init__(self) -> None:
        self.outlived: set[Input] = set()  # their silence is real
        self._reading: dict[Input, _Extent] = {}
        self._events_ahead = 0

    def watch(self, source: Input, blocks: Iterator[Block]) -> Iterator[Block]:
        own = self._reading[source] = _Extent(blocks)
        while own.ahead or self._read_ahead(own):
            self._events_ahead -= len(own.ahead[0].events)
            yield own.ahead.popleft()
        del self._reading[source]
        if len(own.latest) == _WITNESS_EVENTS:
            end = float(np.median(list(own.latest)[-3:]))
            ragged = min(max(_RAGGED_SHARE * (end - own.first), _LEAST_RAGGED_SECONDS), _MOST_RAGGED_SECONDS)
            others = (each for each in self._reading.values() if each.first < end - ragged)
            if any(self._goes_on(each, end, ragged) for each in others):
                self.outlived.add(source)

    def _read_ahead(self, extent: _Extent) -> bool:
        block = extent.read_ahead()
        self._events_ahead += len(block.events) if block else 0
        return block is not None

    def _goes_on(self, other: _Extent, end: float, ragged: float) -> bool:
        while other.reached <= end + ragged:
            if self._events_ahead > _MOST_EVENTS_AHEAD:
                return other.reached > end + _LEAST_RAGGED_SECONDS
            if not self._read_ahead(other):
                return False
        return True
