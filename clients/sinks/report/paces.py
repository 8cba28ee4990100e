"""Finds the waits and the work that became slower or quicker, for good or for a while.

A step's timings are cut where their ranks surely change, and each part is searched again. Cuts at which
little changes are then taken back.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from reverie.clients.sinks.report.changes import CHI_SQUARED_MEDIAN, MAX_CANDIDATES
from reverie.clients.sinks.report.flow import Flow, ends_of
from reverie.clients.sinks.report.timings import Timing, Timings
from reverie.substrate.compiled import Array

MIN_EVIDENCE = 30.0  # a squared z-score, for the best of all stretches
MIN_SIDE = 15  # timings, on each side of a cut
MIN_KEY_SHARE = 0.01  # of a long key's duration: a smaller change holds nobody up
MAX_SHIFTS = 3  # of one step; the smallest are left out
# Each quantile, and the ratio by which it must change. If few keys are held up, the median hardly moves.
_MIN_RATIOS = {0.5: 1.25, 0.9: 2.0}
_MIN_STRETCH = 2.0  # times the change in a wait, for a change that has passed
_DEPTH, _CUTS, _BLOCKS = 3, 128, 32


class Shift(NamedTuple):
    """A stretch of time in which a step took longer, or less long, than in the stretch before."""

    start: float
    stop: float | None  # None: it lasts
    quantile: float
    before: float  # that quantile of its seconds
    after: float
    occurrences: int  # in the stretch; an estimate, if its timings are a sample

    @property
    def added_seconds(self) -> float:
        """Roughly, in all."""
        return (self.after - self.before) * self.occurrences * 2 * (1 - self.quantile)


class Pace(NamedTuple):
    source: str | None  # None for a wait after any token, and for work
    target: str
    is_work: bool
    timing: Timing
    shifts: list[Shift]

    @property
    def main(self) -> Shift:
        """Its worst slowing; or, if it only became quicker, its best gain."""
        return min(self.shifts, key=_rank)


def find_paces(flow: Flow, last_time: float, key_seconds: float) -> list[Pace]:
    """Slower steps come first, and those that added or saved the most time."""

    def changed(timings: Timings) -> Iterator[Pace]:
        kinds = timings.kinds[:MAX_CANDIDATES][timings.counts[:MAX_CANDIDATES] >= 2 * MIN_SIDE]
        for timing in timings.of(kinds):
            (source, target), is_work = ends_of(timing.kind), timings is flow.work
            if shifts := find_shifts(timing, np.inf if is_work else last_time, MIN_KEY_SHARE * key_seconds):
                name = flow.names[source] if timings is flow.moves else None
                yield Pace(name, flow.names[target], is_work, timing, shifts)

    paces = list(changed(flow.moves))
    # A token may be waited for after so many others that none of its moves shows the change.
    told = {each.target for each in paces}
    paces += [each for each in changed(flow.arrivals) if each.target not in told]
    return sorted([*paces, *changed(flow.work)], key=lambda each: _rank(each.main))


def _rank(shift: Shift) -> tuple[bool, float]:
    return shift.added_seconds < 0, -abs(shift.added_seconds)


def find_shifts(timing: Timing, last_time: float, least_seconds: float) -> list[Shift]:
    order = np.argsort(timing.times, kind="stable")
    times, seconds = timing.times[order], timing.seconds[order]
    # Of the waits that began near the input's end, only the short ones have been seen.
    count = int(np.searchsorted(times, last_time - timing.quantile(0.9), "right")) if len(order) else 0

    def shift(earlier: int, first: int, stop: int) -> Shift | None:
        occurrences = round(((len(seconds) if stop == count else stop) - first) / timing.sampled_share)
        # What passes about as soon as the waits do is one hold-up, such as a weekend.
        most_seconds = np.inf if stop == count else (times[stop - 1] - times[first]) / _MIN_STRETCH
        for share, ratio in _MIN_RATIOS.items():
            was, now = (
                float(np.quantile(seconds[low:high], share)) for low, high in pairwise([earlier, first, stop])
            )
            if max(was, now) >= ratio * min(was, now) and least_seconds < abs(now - was) < most_seconds:
                return Shift(
                    times[first], None if stop == count else times[stop - 1], share, was, now, occurrences
                )
        return None

    cuts = [0, *_cuts(times[:count], seconds[:count], _DEPTH), count]
    while True:
        shifts = [shift(*cuts[at : at + 3]) for at in range(len(cuts) - 2)]
        if all(shifts) and len(shifts) <= MAX_SHIFTS:
            return list(filter(None, shifts))
        del cuts[1 + int(np.argmin([abs(each.added_seconds) if each else 0 for each in shifts]))]


def _cuts(times: Array, seconds: Array, depth: int) -> list[int]:
    """Places at which the seconds surely change, in order."""
    if not depth or len(seconds) < 2 * MIN_SIDE or not (found := _best_cuts(times, _ranks(seconds))):
        return []
    for low, high in pairwise([0, *found, len(seconds)]):
        found += [low + cut for cut in _cuts(times[low:high], seconds[low:high], depth - 1)]
    return sorted(found)


def _ranks(values: Array) -> Array:
    """With a mean of 0 and a variance of 1. Equal values share a rank."""
    _, numbers, counts = np.unique(values, return_inverse=True, return_counts=True)
    ranks: Array = (np.cumsum(counts) - counts / 2)[numbers] - len(values) / 2
    return ranks / (ranks.std() or 1.0)


def _best_cuts(times: Array, ranks: Array) -> list[int]:
    """Those around the run of ranks that differs most from the rest, if it surely does."""
    count, sums = len(ranks), np.append(0.0, np.cumsum(ranks))

    def evidence(firsts: Array, stops: Array) -> Array:
        sizes = stops - firsts
        fits = (firsts >= MIN_SIDE) & (sizes >= MIN_SIDE) & ((stops == count) | (stops <= count - MIN_SIDE))
        squares: Array = fits * (sums[stops] - sums[firsts]) ** 2
        squares *= count / np.maximum(sizes * (count - sizes), 1)
        return squares

    # Timings that began together stay together. A coarse search finds the run, and then each end is moved.
    places = np.append(np.flatnonzero(np.diff(times, prepend=-np.inf)), count)
    coarse = places[np.linspace(0, len(places) - 1, min(_CUTS, len(places)), dtype=np.int64)]
    stop = coarse[evidence(coarse[:, np.newaxis], coarse).argmax() % len(coarse)]
    first = places[evidence(places, stop).argmax()]
    stop = places[evidence(first, places).argmax()]
    is_sure = evidence(first, stop) >= MIN_EVIDENCE * _dispersion(sums)
    return [int(cut) for cut in (first, stop) if is_sure and cut < count]


def _dispersion(sums: Array) -> float:
    """How many times more neighbouring stretches differ than chance would make them, as batches do."""
    size = max((len(sums) - 1) // _BLOCKS, 1)
    return max(float(np.median(np.diff(sums[::size], 2) ** 2)) / (2 * size * CHI_SQUARED_MEDIAN), 1.0)
