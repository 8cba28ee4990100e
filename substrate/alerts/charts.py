"""Turns a series' history into the points of a chart. Every value is a real count, share or mean."""

import numpy as np

from reverie.substrate.alerts import cycles
from reverie.substrate.alerts.series.history import COARSE, Buckets
from reverie.substrate.alerts.series.state import (
    BUCKET_SECONDS,
    ERRORS,
    FAILED,
    INSTANCE,
    MINUTE,
    NUMBER,
    RISE_FACTORS,
)
from reverie.substrate.alerts.series.view import Series
from reverie.substrate.alerts.units import DURATION, SIZE
from reverie.substrate.compiled import Array
from reverie.substrate.results import Point, Service

MAX_POINTS = 90
RATE, SHARE = "events a second", "percent"
_FAR = RISE_FACTORS[0]  # the usual range is this wide, either way
_LEAST_LEAD_SECONDS = 2 * MINUTE  # of calm, before a trouble
_LATEST_SECONDS, _LATEST_EVENTS = 10 * MINUTE, 10  # a rate is taken over this long, if it holds this many

Chart = tuple[tuple[Point, ...], str]  # with its unit


def around(series: Series, began: float) -> Buckets:
    """From some time before a trouble until now."""
    lead = max(
        series.now - began,
        _LEAST_LEAD_SECONDS,
        10 * series.parent["usual_seconds"] / max(series.parent["usual_hits"], 1),
    )
    now = series.time_at(series.now)
    return Buckets.covering(min(max(series.time_at(began - lead), series.whole.since), now), now)


def _points(
    buckets: Buckets, tops: Array, bottoms: Array, low: Array | float, high: Array | float
) -> tuple[Point, ...]:
    """Neighbouring buckets are added up until they are few enough. One with no `bottoms` is left out."""
    known = ~np.isnan(tops + bottoms)
    size = -(-len(known) // MAX_POINTS)
    groups, starts = np.unique(buckets.numbers // size, return_index=True)
    times = groups * size * buckets.seconds  # round, so that a point stays as it is while time moves on
    tops, bottoms = (np.add.reduceat(np.where(known, column, 0.0), starts) for column in (tops, bottoms))
    sizes = np.diff(starts, append=len(known))
    low, high = (
        np.add.reduceat(np.broadcast_to(bound, known.shape), starts) / sizes for bound in (low, high)
    )
    rows = np.column_stack([times, tops / np.where(bottoms > 0, bottoms, 1.0), low, high])
    return tuple(Point(*row) for row in rows[bottoms > 0].tolist())


def rate(series: Series, buckets: Buckets, usual: float) -> Chart:
    starts, ends = np.maximum(buckets.times, series.since), buckets.times + buckets.seconds
    seconds = np.minimum(ends, series.time_at(series.now)) - starts
    seconds[seconds < buckets.seconds / 5] = 0.0  # a small part of a bucket says too little
    earlier = cycles.earlier_days(series, buckets)[:7].reshape(-1, len(seconds)) / BUCKET_SECONDS[COARSE]
    low, high = np.fmin.reduce(earlier), np.fmax.reduce(earlier)
    low, high = np.where(np.isnan(low), usual / _FAR, low), np.where(np.isnan(high), usual * _FAR, high)
    return _points(buckets, series.counts(buckets), seconds, low, high), RATE


def share(series: Series, buckets: Buckets, usual: float) -> Chart:
    high = 100 * min(_FAR * usual, 1.0)
    return _points(buckets, 100 * series.counts(buckets), series.parent.counts(buckets), 0.0, high), SHARE


def values(series: Series, buckets: Buckets, low: float, high: float) -> Chart:
    unit, means = series.unit, series.base.counts(buckets)
    name = {DURATION: "seconds", SIZE: "bytes"}.get(unit.kind, "") if unit.scale else series.attribute
    scale = unit.scale or 1.0
    return _points(buckets, means * scale, np.ones(len(means)), low * scale, high * scale), name


def latest_rate(series: Series, first: float, last: float) -> float | None:
    """Events a second in the minutes up to its last one. None if they were too few to tell."""
    buckets = Buckets.covering(min(max(last - _LATEST_SECONDS, series.since), last), last, tier=1)
    count, start = series.counts(buckets).sum(), max(buckets.times[0], first, series.since)
    return float(count / max(last - start, 1.0)) if count >= _LATEST_EVENTS else None


def overall_duration(series: Series) -> Series | None:
    """The number that has all of its service's durations."""
    rows = series.relatives([NUMBER])
    rows = rows[series.column("value", rows) == 0]
    return series.at(rows[0]) if len(rows) else None


def of_service(whole: Series, seconds: float) -> Service:
    now, instances = whole.time_at(whole.now), whole.relatives([INSTANCE])
    buckets = Buckets.covering(max(now - seconds, min(whole.since, now)), now)
    is_active = ~whole.column("missing", instances) & (whole.column("paused", instances) == 0)
    failures: tuple[Point, ...] = ()
    for measure in ERRORS, FAILED:
        if (row := whole.own["kin"][measure]) >= 0:
            failures = share(whole.at(row), buckets, whole.at(row).usual_share)[0]
    durations = overall_duration(whole)
    rates = rate(whole, buckets, whole.usual_pace)[0]
    return Service(
        whole.service_name,
        0 if whole.own["missing"] else int(np.count_nonzero(is_active)) if len(instances) else 1,
        whole.time_at(whole["last_time"]),
        rates,
        failures or tuple(Point(point.time, 0.0, 0.0, 0.0) for point in rates if point.value),
        values(durations, buckets, durations.number["low"], durations.number["high"])[0] if durations else (),
    )
