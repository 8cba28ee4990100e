"""Sums for each token over the course of a stream, in bounded memory."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from reverie.clients.web.charts import round_steps
from reverie.clients.web.periods import DAY, HOUR, MINUTE, YEAR, periods
from reverie.substrate.compiled import Array
from reverie.substrate.events import Events
from reverie.substrate.results import Scores
from reverie.substrate.tokens import END, Token

MAX_TOKENS = 1 << 14  # later ones are summed together
MAX_CELLS = 200_000  # pairs of a token and a bin; beyond this, the bins grow
MAX_PERIODS = 64  # in a chart
_OTHER_TOKENS, _END = range(2)
_MAX_SECONDS = 270 * YEAR  # from 1970: a time beyond that stands for "never"
_STRAY_SHARE = 0.002  # of the events at each end, which may not stretch the axis to twice its length
# Each divides the next, and none runs over a round period of the charts that it is small enough for.
_BIN_SIZES = (1, 5, MINUTE, 5 * MINUTE, HOUR, *(DAY << doubling for doubling in range(32)))
_SUMS = ("steps", "hits", "surprise", "alerts", "starts")


@dataclass(slots=True)
class Appearance:
    """A token, and where it was first seen."""

    token: Token
    source: str = ""
    line: int = 0


class Course(NamedTuple):
    """A history in round periods: of time, or else of positions."""

    edges: Array
    size: int  # of a period
    period: str  # its name
    timed: bool
    span: tuple[float, float]  # of its events
    sums: dict[str, Array]  # for each period
    ends: Array
    tokens: list[Appearance]
    counts: Array  # [token, period]

    @property
    def events(self) -> Array:
        return self.sums["steps"] - self.ends

    @property
    def middles(self) -> Array:
        return self.edges[:-1] + np.diff(self.edges) / 2


class ProcessHistory:
    def __init__(self) -> None:
        self.steps = 0
        self.timed = False
        self._clock = 0.0  # the last known time, which events without one take
        self._tokens = [Appearance(""), Appearance(END)]
        self._numbers: dict[Token, int] = {END: _END}
        self._bin_size = 1
        self._cells: list[Array] = []  # bin * MAX_TOKENS + token
        self._sums: list[Array] = []  # [cell, sum]
        self.cells_held = 0

    def add(self, events: Events, scores: Scores) -> None:
        if not len(events):
            return
        places = self._places(np.full(len(events), np.nan) if events.times is None else events.times)
        cells = (places // self._bin_size).astype(np.int64) * MAX_TOKENS + self._token_numbers(events)
        surprise = np.nan_to_num(scores.surprise)
        cells, sums = _summed(cells, [np.ones(len(cells)), scores.hit, surprise, scores.alert, scores.fresh])
        self._cells.append(cells)
        self._sums.append(sums)
        self.cells_held += max(len(cells), MAX_PERIODS)  # small arrays take more room than their cells
        self.steps += len(events)
        if self.cells_held > 2 * MAX_CELLS:
            self._merge()

    def _places(self, times: Array) -> Array:
        known = np.abs(times) < _MAX_SECONDS
        if not self.timed and known.any():  # what came before the first time is put there
            self.timed, self._clock, self._bin_size = True, times[known][0], 1
            self._cells = [int(self._clock) * MAX_TOKENS + cells % MAX_TOKENS for cells in self._cells]
        if not self.timed:
            return self.steps + np.arange(len(times), dtype=np.float64)
        latest = np.maximum.accumulate(np.where(known, np.arange(len(times)), -1))
        places = np.append(times, self._clock)[latest]
        self._clock = places[-1]
        return places

    def _token_numbers(self, events: Events) -> Array:
        column = events.tokens.column()
        if len(self._tokens) < MAX_TOKENS and not all(text in self._numbers for text in column.values):
            indexes, firsts = np.unique(column.indexes, return_index=True)
            lines = events.line_numbers
            for at in firsts[indexes >= 0].tolist():
                token = events.tokens[at]
                if token not in self._numbers and len(self._tokens) < MAX_TOKENS:
                    self._numbers[token] = len(self._tokens)
                    self._tokens.append(Appearance(token, events.places[at], int(lines[at])))
        numbers = [self._numbers.get(text, _OTHER_TOKENS) for text in column.values]
        return np.array([*numbers, _END])[column.indexes]  # END's index picks the last

    def _merge(self) -> None:
        cells, sums = _summed(np.concatenate(self._cells), np.concatenate(self._sums).T)
        while len(cells) > MAX_CELLS:
            size = next(size for size in _BIN_SIZES if size > self._bin_size)
            bins = cells // MAX_TOKENS // (size // self._bin_size)
            cells, sums = _summed(bins * MAX_TOKENS + cells % MAX_TOKENS, sums.T)
            self._bin_size = size
        self._cells, self._sums, self.cells_held = [cells], [sums], len(cells)

    def course(self) -> Course:
        """There must have been an event."""
        self._merge()
        (cells,), (sums,) = self._cells, self._sums
        places, tokens = cells // MAX_TOKENS * float(self._bin_size), cells % MAX_TOKENS
        if self.timed:
            first, last = _bulk(places, sums[:, 0])
            most = min(MAX_PERIODS, int((last - first) / self._bin_size) + 1)
            spans = periods(first, last, most)
            edges, size, name = spans.edges, spans.seconds, spans.name
        else:
            first, last, bins = 0, self.steps, -(-self.steps // self._bin_size)
            size = self._bin_size * max(int(round_steps(0, bins, MAX_PERIODS)[1]), 1)
            edges, name = np.append(np.arange(0.0, self.steps, size), self.steps), f"{size:,} steps"
        count = len(edges) - 1
        period = np.clip(np.searchsorted(edges, places, "right") - 1, 0, count - 1)
        totals = {name: np.bincount(period, sums[:, at], count) for at, name in enumerate(_SUMS)}
        counts = np.bincount(tokens * count + period, sums[:, 0], len(self._tokens) * count).reshape(
            -1, count
        )
        own = slice(_END + 1, None)
        return Course(
            edges, size, name, self.timed, (first, last), totals, counts[_END], self._tokens[own], counts[own]
        )


def _summed(cells: Array, columns: Any) -> tuple[Array, Array]:
    distinct, places = np.unique(cells, return_inverse=True)
    return distinct, np.column_stack([np.bincount(places, column) for column in columns])


def _bulk(times: Array, counts: Array) -> tuple[float, float]:
    """The first and last of sorted times, leaving out strays such as a mistyped year."""
    unset = np.abs(times) < YEAR  # a clock that was never set counts from 1970
    if counts[unset].sum() < counts[~unset].sum():
        times, counts = times[~unset], counts[~unset]
    share = np.cumsum(counts) / counts.sum()
    low, high = times[np.searchsorted(share, [_STRAY_SHARE, 1 - _STRAY_SHARE])]
    near = times[(times >= low - (high - low)) & (times <= high + (high - low))]
    return near[0], near[-1]
