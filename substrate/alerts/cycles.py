"""What a series did at the same time on earlier days, which tells a night or a weekend from a fault."""

import numpy as np

from reverie.substrate.alerts.series.history import COARSE, Buckets
from reverie.substrate.alerts.series.state import BUCKET_SECONDS, DAY
from reverie.substrate.alerts.series.view import Series
from reverie.substrate.compiled import Array

_BUCKET_SECONDS = BUCKET_SECONDS[COARSE]
DAY_BUCKETS = int(DAY / _BUCKET_SECONDS)
DAYS = 14
_SLACK_BUCKETS = 2  # either way: clocks change by an hour
_SHIFTS = np.arange(-_SLACK_BUCKETS, _SLACK_BUCKETS + 1)
_OFFSETS = _SHIFTS[:, None] - DAY_BUCKETS * np.arange(1, DAYS + 1)[:, None, None]  # by day, shift and bucket
_CHANGED_DAYS = 5  # a time of day that has been quiet for longer than a long weekend stays so
_CYCLE_FACTOR = 2.0  # between the busy and the quiet part of a cycle
_CYCLE_FIT = 0.6  # how well one period must correlate with the next


def earlier_days(series: Series, buckets: Buckets) -> Array:
    """Its counts or means around the same time, by day (yesterday first), shift and bucket, or NaN."""
    coarse = buckets.numbers // int(_BUCKET_SECONDS / buckets.seconds)
    return series.counts(Buckets(COARSE, coarse + _OFFSETS))


def _typical(by_day: Array) -> Array:
    """The higher of the same weekday in the last two weeks; before that is known, a middling day."""
    weekly = np.minimum(np.fmax(by_day[6], by_day[13]), np.fmax.reduce(by_day[:_CHANGED_DAYS]))
    if not np.isnan(weekly).any():
        return weekly  # type: ignore[no-any-return]
    ranked = np.sort(by_day[:6], axis=0)
    known = np.count_nonzero(~np.isnan(ranked), axis=0)
    middle = np.take_along_axis(ranked, np.maximum(known - 1, 0)[None] // 2, axis=0)[0]
    return np.where(np.isnan(weekly), middle, weekly)  # type: ignore[no-any-return]


def least_expected(series: Series, start: float, end: float) -> tuple[Array, Array]:
    """Some clocks from `start` to `end`, and how many hits it should have had by each. NaN is unknown."""
    first, last = series.time_at(start), series.time_at(end)
    buckets = Buckets.covering(first, last, COARSE)
    edges = np.clip(np.append(buckets.times, last), first, last)
    counts, shares = earlier_days(series, buckets), np.diff(edges) / _BUCKET_SECONDS
    least = np.cumsum(np.fmin.reduce(counts, axis=1) * shares, axis=1)
    # A sparse series has empty buckets everywhere. But it had what came well inside the same stretch.
    inside = counts[:, 0] * (np.arange(len(shares)) > 2 * _SLACK_BUCKETS)
    return edges - first + start, np.append(
        0.0, _typical(np.fmax(least, np.cumsum(inside, axis=1) + 0 * least))
    )


def days_seen(series: Series) -> float:
    """The share of days on which it came at all, in the week up to its last hit. NaN is unknown."""
    last = series.time_at(series["last_time"])
    counts = series.counts(Buckets.covering(last - 7 * DAY, last, COARSE))[-7 * DAY_BUCKETS :]
    counts = counts.reshape(7, -1).sum(axis=1)
    known = counts[~np.isnan(counts)]
    return float(np.mean(known > 0)) if len(known) else np.nan


def has_reached(series: Series, level: float, rises: bool = True) -> bool:
    """Whether it has been that far at this time before: on two of the last days, or a week ago.

    For a count, `level` is how many a half hour had.
    """
    now = series.time_at(series.now)
    around = earlier_days(series, Buckets.covering(now, now, COARSE))[:, :, 0]
    reached: Array = np.asarray((around >= level if rises else around <= level).any(axis=1))
    return bool(np.count_nonzero(reached[:6]) >= 2 or reached[6] or reached[13])


def length_in_days(series: Series) -> int:
    """Of its cycle: 7, 1, or 0 for none."""
    now = series.time_at(series.now)
    counts = series.counts(Buckets.covering(now - (DAYS + 1) * DAY, now - _BUCKET_SECONDS, COARSE))
    counts = counts[~np.isnan(counts)]
    days = np.sqrt(counts[len(counts) % DAY_BUCKETS :]).reshape(-1, DAY_BUCKETS)
    totals = (days**2).sum(axis=1)
    if len(days) >= 10 and _repeats(totals, 7):
        return 7
    return int(len(days) >= 2 and _repeats(days.ravel() ** 2, DAY_BUCKETS))


def _repeats(counts: Array, period: int) -> bool:
    low, high = np.percentile(counts, [10, 95])
    before, after = counts[:-period] - counts[:-period].mean(), counts[period:] - counts[period:].mean()
    fit = before @ after > _CYCLE_FIT * np.sqrt((before @ before) * (after @ after))
    return bool(fit and high > _CYCLE_FACTOR * low)
