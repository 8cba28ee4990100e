"""Learns a series' usual rate, and sets its limits.

A limit grows with the series' burstiness, and stands clear of the most that calm times have reached.
"""

import math

from reverie.substrate.alerts.traffic.evidence import (
    FALL_FACTOR,
    MARGIN,
    RISE_FACTOR,
    TINY,
    is_timed,
    weights,
)
from reverie.substrate.alerts.traffic.state import MIN_SECONDS, NEVER, PAST_POINTS
from reverie.substrate.compiled import Record, routine

LIMIT_BITS = 22.0  # chance reaches this about once in ten million events
UNTIMED_LIMIT_BITS = 88.0  # with no times, a change of share cannot be checked against the rate
_SILENT_EVENTS = LIMIT_BITS * math.log(2)  # a gap that should have held this many is as unlikely
_MAX_HELD_RUNS = 32.0
# The usual rate rests on at least this many runs, and on half an hour or this many other events.
_MEMORY_RUNS, _MEMORY_SECONDS, MEMORY_EVENTS = 128.0, 1800.0, 20_000.0
# Peaks fade with the square root of the source's age, until it is four weeks or this many events old.
_OLD_SECONDS, _OLD_EVENTS = 28 * 86_400.0, 1e7
_MEMORY_LOTS, _SWING_ERROR = 32.0, 0.5  # so few lots may overstate the burstiness by this
_PRIOR_EVENTS = 32.0  # a token counts as no burstier than chance until about this many show otherwise
# A slow process does its work a case at a time, so it is at least as bursty as its cases are long.
_SLOW_GAP_SECONDS, _MAX_CASE_EVENTS = 30.0, 10.0
_ASSUMED_EVENTS = 128.0  # an assumed rate counts for no more than this
# However often a busy source stalls, ten minutes' silence is trouble.
_BUSY_EVENTS, _MAX_STALL_SECONDS = 30.0, 600.0 / MARGIN
_RATE_SWING = 3.0  # a stall is excused at up to this many times the rate at which one was seen


@routine
def learn_held(series: Record, source: Record, keep: float) -> None:
    """Make what is held part of the usual, of which at most the share `keep` stays."""
    memory = _MEMORY_SECONDS if series.whole else MEMORY_EVENTS
    keep = min(keep, 1.0 / (1.0 + min(series.held_span / memory, series.held_runs / _MEMORY_RUNS)))
    if series.usual_runs >= _MAX_HELD_RUNS / 2 and keep > 0:
        expected = series.held_span * series.usual_count / max(series.usual_span, TINY)
        fading = max(keep, 1.0 - 1.0 / _MEMORY_LOTS)
        error = series.held_count - expected
        # In a large lot, the mildest swell would look like a burst. So it counts as a small one, as far off.
        weight = min(_MAX_HELD_RUNS / max(series.held_count, 1.0), 1.0)
        series.usual_swing = fading * series.usual_swing + weight * min(error**2, series.held_count**2)
        series.usual_swing_count = fading * series.usual_swing_count + series.held_count
    series.usual_count = keep * series.usual_count + series.held_count
    series.usual_span = keep * series.usual_span + series.held_span
    series.usual_seconds = keep * series.usual_seconds + series.held_seconds
    series.usual_timed_count = keep * series.usual_timed_count + series.held_count * (series.held_seconds > 0)
    series.usual_runs = keep * series.usual_runs + series.held_runs
    series.usual_count_count = keep * series.usual_count_count + series.held_count_count
    series.usual_count_span = keep * series.usual_count_span + series.held_count_span
    series.usual_span_span = keep * series.usual_span_span + series.held_span_span
    if series.held_span > 0:
        point = series.points % PAST_POINTS
        series.past_times[point] = series.last_time if is_timed(source) else source.count
        series.past_rates[point] = min(series.held_count / series.held_span, 1 / TINY)
        series.points += 1

    age = min(source.elapsed, _OLD_SECONDS) if series.whole else min(source.count, _OLD_EVENTS)
    passed = series.held_span if series.whole else series.held_span + series.held_count
    fading = math.sqrt(age / (age + passed + TINY))
    series.peak_gap *= fading
    series.peak_missing *= fading
    series.peak_rise *= fading
    series.peak_fall *= fading


@routine
def learn_peaks(series: Record, source: Record) -> None:
    if not series.whole:
        if series.held_rise > series.peak_rise:
            source.peak_rise = max(source.peak_rise, series.held_rise / series.burstiness)
        if series.held_fall > series.peak_fall:
            source.peak_fall = max(source.peak_fall, series.held_fall / series.burstiness)
    series.peak_rise = max(series.peak_rise, series.held_rise)
    series.peak_fall = max(series.peak_fall, series.held_fall)
    busy = series.low * _MAX_STALL_SECONDS * MARGIN > _BUSY_EVENTS
    series.peak_gap = max(series.peak_gap, min(series.held_gap, _MAX_STALL_SECONDS if busy else NEVER))
    series.peak_missing = max(series.peak_missing, series.held_gap * series.low)


@routine
def tune(series: Record, source: Record) -> None:
    """Work out all that follows from the usual."""
    count, span = series.usual_count, max(series.usual_span, TINY if series.whole else 1.0)
    rate = count / span
    squares = series.usual_count_count - rate * (
        2.0 * series.usual_count_span - rate * series.usual_span_span
    )
    chance, prior = (1.0, 1.0) if series.whole else (1.0 + rate, _PRIOR_EVENTS)
    burstiness = (squares / chance + prior) / (count + prior)
    swing = (series.usual_swing / chance + _PRIOR_EVENTS) / (series.usual_swing_count + _PRIOR_EVENTS)
    burstiness = max(burstiness, swing - _SWING_ERROR, 1.0)
    if source.cases >= _PRIOR_EVENTS and source.elapsed > _SLOW_GAP_SECONDS * source.count:
        burstiness = max(burstiness, min(source.count / source.cases, _MAX_CASE_EVENTS))
    # Two standard errors either way: the square root of a count has an error of a half.
    root, error = math.sqrt(count), math.sqrt(burstiness * chance)
    series.low, series.high = max(root - error, 0.0) ** 2 / span, (root + error) ** 2 / span
    series.burstiness, series.timed = burstiness, is_timed(source)
    series.rise_step, series.rise_slope = weights(series.whole, series.high, RISE_FACTOR * series.high)
    series.fall_step, series.fall_slope = weights(series.whole, series.low / FALL_FACTOR, series.low)
    series.wanted_runs = min(1.0 + series.usual_runs / 4, _MAX_HELD_RUNS * (1 if series.timed else 2))

    # Times rounded to the second make both sums swing by a whole run.
    runs, bits = max(series.usual_runs, 1.0), LIMIT_BITS if is_timed(source) else UNTIMED_LIMIT_BITS
    series.rise_limit = max(bits * burstiness + series.rise_step * count / runs, MARGIN * series.peak_rise)
    series.fall_limit = max(bits * burstiness + series.fall_slope * span / runs, MARGIN * series.peak_fall)
    series.patience = NEVER
    if series.whole and series.low > 0:
        # A long gap at night is few events, and a stall by day few seconds: neither excuses the other.
        calm = MARGIN * min(series.peak_gap, _RATE_SWING * series.peak_missing / series.low)
        series.patience = max(MIN_SECONDS, _SILENT_EVENTS * burstiness / series.low + span / runs, calm)


@routine
def assume(series: Record, source: Record, rate: float) -> None:
    """Take a rate as the usual, with the burstiness that the series has shown."""
    count = _ASSUMED_EVENTS * series.burstiness
    span = min(count / max(rate, TINY), _MEMORY_SECONDS if series.whole else MEMORY_EVENTS)
    series.usual_seconds = span * (1.0 + rate) * source.elapsed / max(source.count, 1.0)
    series.usual_span = span
    series.usual_count = series.usual_timed_count = series.usual_runs = rate * span
    series.usual_count_count = series.usual_count * series.burstiness
    series.usual_count_span = series.usual_span_span = 0.0
    series.former = -1.0
    tune(series, source)
