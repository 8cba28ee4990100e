"""What a series learns from its episodes."""

from reverie.substrate.alerts.traffic import evidence, usual
from reverie.substrate.alerts.traffic.evidence import MARGIN, is_timed
from reverie.substrate.alerts.traffic.levels import ERROR
from reverie.substrate.alerts.traffic.state import (
    MISSED_BEAT,
    RISE,
    SILENT,
)
from reverie.substrate.compiled import Record, inline

# Episodes are a habit if this many, of about one size, come close together. Gaps are more often faults.
_HABIT_RISES, _HABIT_FALLS, _ALIKE_FACTOR, _CLOSE_LENGTHS = 3, 6, 2.0, 20.0
# So are a rise that has kept its interval twice, like a scheduled job, and a token's fall that does so daily.
_HABIT_INTERVALS, _PERIOD_TOLERANCE, _DAY_SECONDS = 2, 0.02, 86_400.0
_MARGINAL_LIMITS, _CAUTION = 4.0, 1.25  # an episode within this many limits raises the limit by this much
# With this much past it counts as a calm peak, of up to this many limits, and this many times chance's limit.
_LONG_PAST_SECONDS, _BOLDNESS = 3600.0, 2.0
_MAX_RISE_FLOORS, _MAX_FALL_FLOORS = 3.0, 20.0


@inline
def compare(series: Record, trouble: int, since: float, clock: float) -> None:
    """See how an episode that begins stands to the one before."""
    rising = trouble <= RISE
    interval = since - series.start_time
    on_time = abs(interval - series.interval) < _PERIOD_TOLERANCE * interval and trouble == series.cause
    daily = abs((interval / _DAY_SECONDS + 0.5) % 1.0 - 0.5) < _PERIOD_TOLERANCE < interval / _DAY_SECONDS / 2
    scheduled = (daily and (rising or not series.whole)) or (rising and interval < _DAY_SECONDS / 2)
    series.periodic = series.periodic + 1 if on_time and scheduled else 0
    series.interval, series.episodes = interval, series.episodes + 1
    close = _CLOSE_LENGTHS * max(series.end_clock - series.start_clock, 1.0 / series.high)
    if trouble != series.cause or clock - series.end_clock > close:
        series.alike = 0
    series.relapse = series.episodes > 1 and since - series.end_time < series.end_time - series.start_time


@inline
def _is_habit(series: Record, source: Record) -> bool:
    if series.level == ERROR:
        return False
    if series.trouble <= RISE and not series.whole and is_timed(source):
        # A job adds to its source's work. A fault takes the place of some.
        others = (series.end_time - series.start_time) * series.usual_span / max(series.usual_seconds, 1.0)
        if others - (series.end_clock - series.start_clock) > (series.end_count - series.start_count) / 2:
            return False
    mostly = series.episodes >= _HABIT_RISES and series.troubled_seconds > series.end_time / 2
    alike = series.alike >= (_HABIT_RISES if series.trouble <= RISE else _HABIT_FALLS) and not series.relapse
    return bool(alike or series.periodic >= _HABIT_INTERVALS or (mostly and not source.has_cycle))


@inline
def learn_from(series: Record, source: Record) -> None:
    """A passing change is not learned. But what only just alerts, or keeps coming, is how the series is."""
    span = series.end_clock - series.start_clock
    if series.trouble <= RISE:
        size, limit = max(series.held_rise, series.rise), series.rise_limit
    elif series.trouble == SILENT:
        size, limit = span, series.patience
    elif series.trouble == MISSED_BEAT:
        size, limit = series.end_time - series.start_time, MARGIN * series.longest_beat
    else:
        size, limit = series.held_fall, series.fall_limit
    alike = size < _ALIKE_FACTOR * series.size and series.size < _ALIKE_FACTOR * size
    series.alike, series.size = series.alike + 1 if alike else 1, size
    peak = _CAUTION * limit / MARGIN
    if size < _MARGINAL_LIMITS * limit and not 0 < source.elapsed < _LONG_PAST_SECONDS:
        peak = min(size, _BOLDNESS * limit)
    elif size >= _MARGINAL_LIMITS * limit and is_timed(source):
        peak = 0.0
    if series.trouble < SILENT:  # or each would make a larger one marginal
        floor = (usual.LIMIT_BITS if is_timed(source) else usual.UNTIMED_LIMIT_BITS) * series.burstiness
        peak = min(peak, floor * (_MAX_RISE_FLOORS if series.trouble <= RISE else _MAX_FALL_FLOORS))
    series.troubled_seconds += series.end_time - series.start_time
    if _is_habit(series, source):
        peak = size
        if series.trouble == SILENT:
            evidence.hold_all(series, series.end_clock, series.end_time)
            usual.learn_held(series, source, 1.0)
            series.peak_gap = max(series.peak_gap, size)
    elif series.relapse:  # it is the same trouble, wavering
        series.alike, peak = 0, 0.0
    gap = series.held_gap
    evidence.drop_held(series)
    if series.trouble <= RISE:
        series.held_rise = peak
    elif series.trouble == SILENT:
        series.held_gap, series.held_fall = peak, peak * series.fall_slope
    elif series.trouble == MISSED_BEAT:
        series.longest_beat = max(series.longest_beat, peak)
    else:
        series.held_fall, series.held_gap = peak, gap if peak > limit else 0.0
    usual.learn_peaks(series, source)
