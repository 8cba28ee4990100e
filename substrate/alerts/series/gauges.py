"""Finds that a gauge has left its range. A gauge is a number whose values come on a slow, steady beat.

Each reading is seen in six views. A view is out of range when it passes its own lowest or highest of the last
few weeks by a margin.
"""

import math

from reverie.substrate.alerts.series.state import DAY, HOUR, HOURS, VIEWS
from reverie.substrate.alerts.units import DURATION
from reverie.substrate.compiled import Record, index, inline, routine

# The reading and two means of it; its difference from the usual for that hour of the day, the mean of that,
# and the mean size of that.
READING, SHORT_MEAN, LONG_MEAN, DIFFERENCE, MEAN_DIFFERENCE, STRAYING = range(VIEWS)
_SPANS = (1, 8, 64, 1, 16, 16)  # how many readings each view averages
_DAYS = 7  # that an hour's usual value averages

READY_READINGS = 100
# The margin is a share of the range. A short past has seen less of what is usual, so the margin starts wider
# and narrows with the root of the number of readings, until it is this.
_MARGIN, _MARGIN_READINGS = 0.05, 4000
_DURATION_MARGIN = 0.5  # is added for durations, whose tails are heavy
_MIN_RANGE = 0.05  # of the readings' own, for a view that has hardly moved
_LAG_READINGS = 24.0  # a limit follows small records this slowly, so that creeping out of range counts
GLARING = 1.0  # ranges beyond the range
_FEWEST_READINGS, _WILD_FACTOR = 3, 3.0
_LEAST_CHANGE = 0.05  # of its size
_QUIET_READINGS = 48  # after trouble, only a glaring reading is news
# Records are kept for two terms. Each holds two weekends, so that those stay in range.
_TERM_SECONDS, _TERM_READINGS = 15 * DAY, 2000


@inline
def _turn_hour(gauge: Record, time: float) -> None:
    hour = int(time // HOUR) % HOURS
    if hour != gauge.hour:
        if gauge.hour_count:
            last = index(gauge.hour)
            gauge.hour_days[last] = days = min(gauge.hour_days[last] + 1, _DAYS)
            gauge.hour_means[last] += (gauge.hour_sum / gauge.hour_count - gauge.hour_means[last]) / days
        gauge.hour, gauge.hour_sum, gauge.hour_count = hour, 0.0, 0


@inline
def _turn_term(gauge: Record, clock: float) -> None:
    readings = gauge.view_counts[READING]
    if clock - gauge.term_time >= _TERM_SECONDS and readings - gauge.term_count >= _TERM_READINGS:
        gauge.term_time, gauge.term_count = clock, readings
        for view in range(VIEWS):
            gauge.earlier_lowest[view], gauge.earlier_highest[view] = gauge.lowest[view], gauge.highest[view]
            gauge.lowest[view] = gauge.highest[view] = gauge.levels[view]


@inline
def _learn_range(gauge: Record, view: int, lag: float) -> None:
    level = gauge.levels[view]
    if 2 * gauge.view_counts[view] <= _SPANS[view] + 1:  # too few readings for a mean
        gauge.lowest[view] = gauge.highest[view] = level
        gauge.earlier_lowest[view] = gauge.earlier_highest[view] = level
    gauge.lowest[view], gauge.highest[view] = min(gauge.lowest[view], level), max(gauge.highest[view], level)
    gauge.lows[view] += (min(gauge.lowest[view], gauge.earlier_lowest[view]) - gauge.lows[view]) / lag
    gauge.highs[view] += (max(gauge.highest[view], gauge.earlier_highest[view]) - gauge.highs[view]) / lag


@inline
def _is_wild(gauge: Record) -> bool:
    """A nightly job gives too few readings for a range, but they may all have been of one size."""
    low, high, value = gauge.lows[READING], gauge.highs[READING], gauge.latest
    return bool(0 < high < _WILD_FACTOR * low and not low / _WILD_FACTOR < value < high * _WILD_FACTOR)


@inline
def _freeze(gauge: Record, seen: int) -> None:
    """So that a wild reading, once it has passed, does not hide the next."""
    gauge.frozen = True
    for view in range(VIEWS):
        gauge.wild_lowest[view], gauge.wild_highest[view] = gauge.lowest[view], gauge.highest[view]
        gauge.calm_levels[view] = gauge.levels[view] if view > seen else gauge.calm_levels[view]


@routine
def read_gauge(gauge: Record, count: float, clock: float, time: float, learn: bool) -> bool:
    """Take its latest reading. Says whether that is news: it has left its range, or gone glaringly far."""
    _turn_hour(gauge, time)
    value, hour = gauge.latest, index(gauge.hour)
    daily, difference = gauge.hour_days[hour] > 0, value - gauge.hour_means[hour]
    least_range = _MIN_RANGE * (gauge.highs[READING] - gauge.lows[READING])
    least_range += abs(gauge.median) + gauge.noise if gauge.kind == DURATION else 0.0
    cause, excess, is_calm, is_quiet = -1, 0.0, True, count <= gauge.quiet_count
    pair, gauge.previous = min(value, gauge.previous), value
    for view in range(VIEWS if daily else DIFFERENCE):
        seen = value if view < DIFFERENCE else abs(difference) if view == STRAYING else difference
        gauge.view_counts[view] = readings = max(gauge.view_counts[view] + learn, 1)
        if not gauge.frozen:
            gauge.calm_levels[view] = gauge.levels[view]
        gauge.levels[view] += (seen - gauge.levels[view]) / min(readings, _SPANS[view])
        lag = 1.0
        if readings > READY_READINGS:
            width = gauge.highs[view] - gauge.lows[view] + least_range
            beyond = max(gauge.levels[view] - gauge.highs[view], gauge.lows[view] - gauge.levels[view])
            margin = _MARGIN * math.sqrt(max(_MARGIN_READINGS / readings, 1.0))
            margin += _DURATION_MARGIN if gauge.kind == DURATION else 0.0
            change = beyond + (gauge.highs[view] - gauge.lows[view]) / 2
            if beyond > margin * width and (
                change > _LEAST_CHANGE * abs(gauge.median) or beyond > GLARING * width > 0
            ):
                cause = view if cause < 0 else cause
                is_calm &= gauge.frozen and _SPANS[view] > 1
                excess = max(min(beyond / width, 1e9), excess) if _SPANS[view] == 1 else excess
            if beyond <= 3 * margin * width:
                lag = _LAG_READINGS
        elif view == READING and readings > _FEWEST_READINGS and gauge.gap >= HOUR and _is_wild(gauge):
            cause, excess = view, 2 * GLARING
        if (
            view == READING
            and readings > READY_READINGS
            and pair > max(2 * gauge.sustained, _WILD_FACTOR * gauge.median) > 0
        ):
            # Spikes may have made its range wide, but it has never stayed this high.
            cause, excess, is_calm = view, max(excess, 2 * GLARING), False
            gauge.glaring_readings = max(gauge.glaring_readings, 1)
        if excess > GLARING and not gauge.frozen:
            _freeze(gauge, view)
        if gauge.frozen:
            gauge.wild_lowest[view] = min(gauge.wild_lowest[view], gauge.levels[view])
            gauge.wild_highest[view] = max(gauge.wild_highest[view], gauge.levels[view])
        elif learn:
            _learn_range(gauge, view, lag)

    gauge.wild_sustained = max(gauge.wild_sustained if gauge.frozen else gauge.sustained, pair)
    if learn and not gauge.frozen:
        gauge.sustained = gauge.wild_sustained * (1 - 1 / _TERM_READINGS / 4)
    is_news = (cause >= 0 and not (gauge.strayed or is_quiet)) or excess > max(GLARING, gauge.excess)
    gauge.glaring_readings += excess > GLARING
    is_news &= not (gauge.strayed and gauge.excess > GLARING)
    is_news |= excess > GLARING and gauge.glaring_readings == 2
    if is_news and not gauge.strayed:
        gauge.view, gauge.excess, gauge.extreme, gauge.strayed = cause, excess, value, True
    if excess > gauge.excess and gauge.strayed:
        gauge.view, gauge.excess, gauge.extreme = cause, excess, value
    gauge.calm_readings = gauge.calm_readings + 1 if is_calm and not is_news else 0
    if not gauge.calm_readings:
        gauge.bad_time, gauge.quiet_count = clock, count + _QUIET_READINGS
    elif not gauge.strayed:
        _turn_term(gauge, clock)
    if learn and not (daily and gauge.strayed):
        gauge.hour_sum += value
        gauge.hour_count += 1
    return is_news
