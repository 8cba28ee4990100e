"""Sums the evidence that a series has risen or fallen.

Each sum is a CUSUM of log-likelihood ratios. It moves with events, not windows, so it serves any rate.
"""

import math

from reverie.substrate.arithmetic import log2
from reverie.substrate.compiled import Record, inline, routine

RISE_FACTOR, FALL_FACTOR = 4.0, 8.0  # the changes that the sums are tuned to
MARGIN = 1.5  # between a limit and the calm peak
_DOUBT = 1 / 3  # of a limit: above it, nothing is learned
_TIMED_EVENTS = 1000  # a source that has had this many events with no time counts as having none
TINY = 1e-9
_CHANCE_STEPS, _CHANCE_COST = 3.0, 0.2  # in events' worth of evidence


@inline
def is_timed(source: Record) -> bool:
    return bool(source.elapsed > 0 and source.count - source.timed_count < _TIMED_EVENTS)


@inline
def count_event(series: Record, clock: float, time: float) -> None:
    """Take in the gap before an event. `add_event` then takes the event itself."""
    gap = clock - series.last
    if gap > 0:
        _hold_run(series)
        series.held_seconds += time - series.last_time
        series.held_gap = max(series.held_gap, gap)
        series.held_rise = max(series.held_rise, series.rise)
        cost = series.rise_slope * gap
        series.rise = max(series.rise - cost, 0.0)
        # A few events that chance put close together are not the start of a steep rise that follows them.
        by_chance = _CHANCE_STEPS * series.rise_step if cost > _CHANCE_COST * series.rise_step else 0.0
        if series.rise <= by_chance:
            series.rise_count, series.rise_clock, series.rise_time = series.count, clock, time
        if series.fall <= 0:
            series.fall, series.fall_count = 0.0, series.count
            series.fall_clock, series.fall_time = series.last, series.last_time
        series.fall += series.fall_slope * gap
        series.held_fall = max(series.held_fall, series.fall)
        series.last, series.run_span = clock, gap
    else:
        series.held_seconds += max(time - series.last_time, 0.0)
    series.last_time = time


@inline
def add_event(series: Record) -> None:
    series.count += 1.0
    series.run += 1.0
    series.rise += series.rise_step
    series.fall -= series.fall_step


@inline
def _hold_run(series: Record) -> None:
    run, span = series.run, series.run_span
    series.held_count += run
    series.held_span += span
    series.held_runs += 1.0
    series.held_count_count += run * run
    series.held_count_span += run * span
    series.held_span_span += span * span
    series.run = series.run_span = 0.0


@inline
def fall_by(series: Record, clock: float) -> float:
    """The evidence of a fall, if no event comes until then."""
    return float(max(series.fall, 0.0) + series.fall_slope * (clock - series.last))


@inline
def mark_fall(series: Record) -> None:
    """Bring the start of a fall up to date between events."""
    if series.fall <= 0:
        series.fall_count, series.fall_clock, series.fall_time = series.count, series.last, series.last_time


@inline
def is_ripe(series: Record) -> bool:
    """Whether enough is held, and none of it is in doubt."""
    return bool(
        series.held_runs >= series.wanted_runs
        and series.rise < _DOUBT * series.rise_limit
        and series.fall < _DOUBT * series.fall_limit
    )


@inline
def held_burstiness(series: Record) -> float:
    """That of an open episode, which may be far above the usual."""
    rate = series.held_count / max(series.held_span, 1.0)
    squares = series.held_count_count - rate * (2.0 * series.held_count_span - rate * series.held_span_span)
    chance = 1.0 if series.whole else 1.0 + rate
    return float(max(squares / chance / (series.held_count + 1.0), 1.0) * series.burstiness)


@routine
def weights(whole: bool, low: float, high: float) -> tuple[float, float]:
    """The bits by which an event favours the high rate, and a unit of the clock the low one."""
    low, high = max(low, TINY * TINY), max(high, TINY * TINY)
    if whole:
        return log2(high / low), (high - low) / math.log(2)
    slope = log2((1.0 + high) / (1.0 + low))  # a token's rate is its odds, and its events are coin tosses
    return log2(high / low) - slope, slope


@routine
def drop_held(series: Record) -> None:
    series.held_count = series.held_span = series.held_seconds = series.held_runs = 0.0
    series.held_count_count = series.held_count_span = series.held_span_span = 0.0
    series.held_rise = series.held_fall = series.held_gap = 0.0


@routine
def restart(series: Record, clock: float, time: float) -> None:
    """Drop the evidence and all that is held, and begin again from here."""
    drop_held(series)
    series.rise = series.fall = series.run = series.run_span = 0.0
    series.last = series.rise_clock = series.fall_clock = clock
    series.last_time = series.rise_time = series.fall_time = time
    series.rise_count = series.fall_count = series.count


@inline
def hold_all(series: Record, clock: float, time: float) -> None:
    """Hold the open run too, and the gap since."""
    series.run_span += max(clock - series.last, 0.0)
    series.held_seconds += max(time - series.last_time, 0.0)
    _hold_run(series)
