"""How often each of many things happened and how long it took, with an even sample of each."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from reverie.clients.blocks import Mask
from reverie.clients.sinks.rounds import groups, numbered, places_in
from reverie.substrate.compiled import Array

MAX_KINDS = 1 << 17  # beyond this, the rarest are forgotten
MAX_SAMPLES = 1 << 19
MAX_SAMPLES_OF_A_KIND = 1 << 14
_MIN_COUNT, _MIN_SHARE = 3, 0.05  # for one period of a chart: of things, and of the mean period's


class Timing(NamedTuple):
    """Of one kind."""

    kind: int
    occurrences: int
    total_seconds: float
    times: Array  # of its sample
    seconds: Array
    sampled_share: float

    def quantile(self, share: float = 0.5) -> float:
        """NaN if it was never timed."""
        return float(np.quantile(self.seconds, share)) if len(self.seconds) else np.nan

    def by_period(self, edges: Array, share: float = 0.5) -> Array:
        """The quantile between each two edges; NaN where there are too few."""
        periods = groups(np.searchsorted(edges, self.times, "right"), self.seconds, len(edges))[1:]
        is_drawn = are_full(np.array([len(own) for own in periods]))
        return np.array(
            [
                np.quantile(own, share) if drawn else np.nan
                for own, drawn in zip(periods, is_drawn, strict=True)
            ]
        )


def are_full(counts: Array) -> Mask:
    """Which periods are worth drawing. The stragglers at an export's end would dwarf the rest."""
    return counts >= max(_MIN_COUNT, _MIN_SHARE * counts.mean())


class Timings:
    def __init__(self) -> None:
        self.kinds = np.zeros(0, np.uint64)  # commonest first
        self.counts: Array = np.zeros(0)
        self.total_seconds: Array = np.zeros(0)
        self.has_forgotten = False
        self._random = np.random.default_rng(0)
        # Each timing draws a lot, and stays in the sample while that is below its kind's falling share.
        self._sample = [np.zeros(0, np.uint64), *np.zeros((3, 0))]  # kinds, lots, times and seconds
        self._room = float(MAX_SAMPLES_OF_A_KIND)

    def add(self, kinds: Array, times: Array, seconds: Array) -> None:
        """Seconds that are NaN or negative are not known."""
        kinds, is_known = kinds.astype(np.uint64), seconds >= 0
        distinct, numbers = numbered(np.concatenate([self.kinds, kinds]))
        counts = np.bincount(numbers, np.append(self.counts, np.ones(len(kinds))))
        totals = np.bincount(numbers, np.append(self.total_seconds, np.where(is_known, seconds, 0.0)))
        lots = self._random.random(len(kinds))
        chosen = is_known & (lots * counts[numbers[len(self.kinds) :]] < self._room)
        kept = np.argsort(-counts, kind="stable")[:MAX_KINDS]
        self.kinds, self.counts, self.total_seconds = distinct[kept], counts[kept], totals[kept]
        self.has_forgotten |= len(kept) < len(counts)

        while np.minimum(self.counts, self._room).sum() > MAX_SAMPLES:
            self._room /= 2
        new = kinds, lots, times, seconds
        sample = [np.append(old, own[chosen]) for old, own in zip(self._sample, new, strict=True)]
        stays = sample[1] * np.append(self.counts, np.inf)[places_in(sample[0], self.kinds)] < self._room
        self._sample = [column[stays] for column in sample]

    def of(self, kinds: Array | list[int]) -> Iterator[Timing]:
        """The kinds must be distinct. One that never happened has an empty timing."""
        wanted = np.array(kinds, np.uint64)
        numbers, rows = places_in(self._sample[0], wanted), places_in(wanted, self.kinds)
        samples = groups(numbers, np.column_stack(self._sample[2:]), len(wanted))
        counts, totals = np.append(self.counts, 0)[rows], np.append(self.total_seconds, 0)[rows]
        for kind, count, total, sample in zip(wanted.tolist(), counts, totals, samples, strict=True):
            yield Timing(
                kind, int(count), total, sample[:, 0], sample[:, 1], self._room / max(int(count), self._room)
            )
