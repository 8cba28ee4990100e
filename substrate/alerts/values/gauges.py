"""Finds that a gauge has left its range. A gauge is a series whose values come on a slow, steady beat.

Each reading is seen in six views. A view is out of range when it passes its own lowest or highest of the last
few weeks by a margin.
"""

import math

from reverie.substrate.alerts.values.series import BEGIN, END, FIRST_VIEW
from reverie.substrate.alerts.values.usual import NUMBER
from reverie.substrate.compiled import Record, index, inline, layout, routine

# The reading and two means of it; its difference from the usual for that hour of the day, the mean of that,
# and the mean size of that.
READING, SHORT_MEAN, LONG_MEAN, DIFFERENCE, MEAN_DIFFERENCE, STRAYING = range(6)
VIEWS, HOURS = 6, 24
_SPANS = (1, 8, 64, 1, 16, 16)  # how many readings each view averages
_DAYS = 7  # that an hour's usual value averages

READY_READINGS = 100
# The margin is a share of the range. A short past has seen less of what is usual, so the margin starts wider
# and narrows with the root of the number of readings, until it is this.
_MARGIN, _MARGIN_READINGS = 0.05, 4000
_MEASURE_MARGIN = 0.5  # is added for sizes and durations, whose tails are heavy
_MIN_RANGE = 0.05  # of the readings' own, for a view that has hardly moved
_LAG_READINGS = 24.0  # a limit follows small records this slowly, so that creeping out of range counts
GLARING = 1.0  # ranges beyond the range
_QUIET_READINGS = 48  # after trouble, only a glaring reading is news
_RECOVERY_READINGS = 3
# Records are kept for two terms. Each holds two weekends, so that those stay in range.
_TERM_SECONDS, _TERM_READINGS = 15 * 86400.0, 2000

GAUGE = layout(
    counts=("i8", VIEWS),
    levels=("f8", VIEWS),
    lows=("f8", VIEWS),  # the limits
    highs=("f8", VIEWS),
    lowest=("f8", VIEWS),  # in this term
    highest=("f8", VIEWS),
    earlier_lowest=("f8", VIEWS),  # in the last
    earlier_highest=("f8", VIEWS),
    term_clock="f8",
    term_count="i8",
    quiet_until="i8",
    hour="i8",
    hour_sum="f8",
    hour_count="i8",
    hour_means=("f8", HOURS),
    hour_days=("i8", HOURS),
)


@inline
def _turn_hour(gauge: Record, time: float) -> None:
    hour = int(time // 3600.0) % HOURS
    if hour != gauge.hour:
        if gauge.hour_count:
            last = index(gauge.hour)
            gauge.hour_days[last] = days = min(gauge.hour_days[last] + 1, _DAYS)
            gauge.hour_means[last] += (gauge.hour_sum / gauge.hour_count - gauge.hour_means[last]) / days
        gauge.hour, gauge.hour_sum, gauge.hour_count = hour, 0.0, 0


@inline
def _turn_term(gauge: Record, clock: float) -> None:
    if clock - gauge.term_clock >= _TERM_SECONDS and gauge.counts[0] - gauge.term_count >= _TERM_READINGS:
        gauge.term_clock, gauge.term_count = clock, gauge.counts[0]
        for view in range(VIEWS):
            gauge.earlier_lowest[view], gauge.earlier_highest[view] = gauge.lowest[view], gauge.highest[view]
            gauge.lowest[view] = gauge.highest[view] = gauge.levels[view]


@inline
def _learn_range(gauge: Record, view: int, lag: float) -> None:
    level = gauge.levels[view]
    if 2 * gauge.counts[view] <= _SPANS[view] + 1:  # too few readings for a mean
        gauge.lowest[view] = gauge.highest[view] = level
        gauge.earlier_lowest[view] = gauge.earlier_highest[view] = level
    gauge.lowest[view], gauge.highest[view] = min(gauge.lowest[view], level), max(gauge.highest[view], level)
    gauge.lows[view] += (min(gauge.lowest[view], gauge.earlier_lowest[view]) - gauge.lows[view]) / lag
    gauge.highs[view] += (max(gauge.highest[view], gauge.earlier_highest[view]) - gauge.highs[view]) / lag


@inline
def _beyond(gauge: Record, view: int, level: float) -> float:
    return float(max(level - gauge.highs[view], gauge.lows[view] - level))


@routine
def read_gauge(
    series: Record, gauge: Record, before: Record, attribute: Record, value: float, learn: bool
) -> None:
    """`before` is the gauge as it was before this reading, or before its episode began."""
    series.readings += 1
    _turn_hour(gauge, series.time)
    hour = index(gauge.hour)
    daily, difference = gauge.hour_days[hour] > 0, value - gauge.hour_means[hour]
    measure = attribute.kind != NUMBER
    least_range = _MIN_RANGE * (gauge.highs[READING] - gauge.lows[READING])
    least_range += abs(series.median) + attribute.noise if measure else 0.0
    cause, glaring, recovered = -1, False, True
    for view in range(VIEWS if daily else DIFFERENCE):
        seen = value if view < DIFFERENCE else abs(difference) if view == STRAYING else difference
        gauge.counts[view] = count = max(gauge.counts[view] + learn, 1)
        gauge.levels[view] = level = gauge.levels[view] + (seen - gauge.levels[view]) / min(
            count, _SPANS[view]
        )
        lag = 1.0
        if count > READY_READINGS:
            width, beyond = gauge.highs[view] - gauge.lows[view] + least_range, _beyond(gauge, view, level)
            margin = _MARGIN * math.sqrt(max(_MARGIN_READINGS / count, 1.0)) + _MEASURE_MARGIN * measure
            if beyond > margin * width and cause < 0:
                cause, glaring = view, view == READING and beyond > GLARING * width
            if beyond <= 3 * margin * width:
                lag = _LAG_READINGS
            if series.troubled and _SPANS[view] == 1 and before.counts[view] >= READY_READINGS:
                width = before.highs[view] - before.lows[view] + least_range
                recovered &= _beyond(before, view, level) <= margin * width
        if learn:
            _learn_range(gauge, view, lag)

    if series.troubled:
        series.recovery = series.recovery + 1 if recovered and cause < 0 else 0.0
        if series.recovery >= _RECOVERY_READINGS:
            series.request = END
    elif cause < 0:
        _turn_term(gauge, series.clock)
    elif (glaring or series.readings > gauge.quiet_until) and not series.rising:
        series.request, series.cause = BEGIN, FIRST_VIEW + cause
        series.began, series.first_count = series.clock, series.count - 1
        series.first_position = series.position
    if learn and not (daily and (series.troubled or series.request)):
        gauge.hour_sum += value
        gauge.hour_count += 1
    if series.troubled or cause >= 0:
        gauge.quiet_until = series.readings + _QUIET_READINGS
