"""A series' real counts in time buckets: fine for the last minutes, and coarse for the last weeks.

Each tier is a ring. A number's bucket holds the mean of its values, or EMPTY.
"""

import math
from typing import NamedTuple

import numpy as np

from reverie.substrate.alerts.series.state import BUCKET_SECONDS, BUCKETS, TIERS
from reverie.substrate.compiled import Array, Record, index, inline, signed

EMPTY = -3e38
_LARGEST = 1e38
_STARTS = tuple(sum(BUCKETS[:tier]) for tier in range(TIERS))
COARSE = TIERS - 1
MOMENT = {"buckets": ("i8", TIERS), "places": ("i8", TIERS)}  # of one time, in each tier


@inline
def _turn(history: Record, tier: int, bucket: int, at: int, blank: float) -> None:
    """Clear the buckets that time has moved through, back from the new one at `at`."""
    size, start, skipped = BUCKETS[tier], _STARTS[tier], bucket - history.newest[tier]
    count = skipped if 0 < skipped < size and history.weights[tier] else size
    stop = signed(at) + 1
    for place in range(max(stop - count, start), stop):
        history.buckets[index(place)] = blank
    for place in range(stop - count + size, start + size):
        history.buckets[index(place)] = blank
    history.newest[tier], history.weights[tier] = bucket, 0.0


@inline
def locate(moment: Record, time: float) -> None:
    """Find a time's buckets, once for all the series of an event."""
    if math.floor(time / BUCKET_SECONDS[0]) != moment.buckets[0] or not moment.places[COARSE]:
        for tier in range(TIERS):
            moment.buckets[tier] = bucket = math.floor(time / BUCKET_SECONDS[tier])
            moment.places[tier] = _STARTS[tier] + bucket % BUCKETS[tier]


@inline
def record(history: Record, moment: Record, value: float, is_mean: bool) -> None:
    for tier in range(TIERS):
        behind, at = history.newest[tier] - moment.buckets[tier], index(moment.places[tier])
        if behind < 0 or behind >= BUCKETS[tier] or not history.weights[tier]:
            _turn(history, tier, moment.buckets[tier], at, EMPTY if is_mean else 0.0)
            behind = 0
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
    size, newest, start = BUCKETS[tier], int(history["newest"][tier]), _STARTS[tier]
    oldest = max(newest - size + 1, int(history["since"] // buckets.seconds))
    values: Array = history["buckets"][start : start + size].take(numbers % size).astype(np.float64)
    values[numbers > (newest if history["weights"][tier] else -math.inf)] = np.nan if is_mean else 0.0
    values[(numbers < oldest) | (values < -_LARGEST * 2)] = np.nan
    return values
