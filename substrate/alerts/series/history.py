"""A series' real counts in time buckets: fine for the last minutes, and coarse for the last weeks.

Each tier is a ring. A number's bucket holds the mean of its values, or EMPTY.
"""

import math
from typing import NamedTuple

import numpy as np

from reverie.substrate.alerts.series.state import BUCKET_SECONDS, BUCKETS, TIERS
from reverie.substrate.compiled import Array, Record, index, inline, routine

EMPTY = -3e38
_LARGEST = 1e38
_STARTS = tuple(sum(BUCKETS[:tier]) for tier in range(TIERS))
COARSE = TIERS - 1


@routine
def _turn(history: Record, tier: int, bucket: int, blank: float) -> None:
    size, start = BUCKETS[tier], _STARTS[tier]
    skipped = bucket - history.newest[tier]
    at = (history.newest[tier] + 1) % size
    for _ in range(skipped if 0 < skipped < size and history.weights[tier] else size):
        history.buckets[index(start + at)] = blank
        at = at + 1 if at + 1 < size else 0
    history.newest[tier], history.weights[tier] = bucket, 0.0


@inline
def record(history: Record, time: float, value: float, is_mean: bool) -> None:
    for tier in range(TIERS):
        bucket, size = math.floor(time / BUCKET_SECONDS[tier]), BUCKETS[tier]
        behind = history.newest[tier] - bucket
        if behind < 0 or behind >= size or not history.weights[tier]:
            _turn(history, tier, bucket, EMPTY if is_mean else 0.0)
            behind = 0
        at = index(_STARTS[tier] + bucket % size)
        history.weights[tier] += behind == 0
        if not is_mean:
            history.buckets[at] += value
        elif behind == 0:
            mean = history.buckets[at] if history.weights[tier] > 1 else 0.0
            history.buckets[at] = mean + (min(max(value, -_LARGEST), _LARGEST) - mean) / history.weights[tier]


class Buckets(NamedTuple):
    """Some of one tier's, by their numbers."""

    tier: int
    numbers: Array

    @staticmethod
    def covering(start: float, end: float, tier: int | None = None) -> "Buckets":
        """In the finest tier that is long enough, unless one is given."""
        if tier is None:
            fits = (
                end - start < (size - 1) * width for size, width in zip(BUCKETS, BUCKET_SECONDS, strict=True)
            )
            tier = next((tier for tier, fit in enumerate(fits) if fit), COARSE)
        last = math.floor(end / BUCKET_SECONDS[tier])
        first = max(math.floor(start / BUCKET_SECONDS[tier]), last - BUCKETS[tier] + 1)
        return Buckets(tier, np.arange(first, last + 1))

    @property
    def seconds(self) -> float:
        return BUCKET_SECONDS[self.tier]

    @property
    def times(self) -> Array:
        return self.numbers * self.seconds


def read(history: Record, buckets: Buckets, is_mean: bool = False) -> Array:
    """NaN where it is not known. The buckets' numbers may have any shape."""
    tier, numbers = buckets
    size, newest = BUCKETS[tier], history["newest"][tier]
    values = history["buckets"][_STARTS[tier] + numbers % size].astype(np.float64)
    values[(numbers > newest) | (history["weights"][tier] == 0)] = np.nan if is_mean else 0.0
    values[(values < -_LARGEST * 2) | (numbers <= newest - size)] = np.nan
    values[numbers < history["since"] // buckets.seconds] = np.nan
    return values
