"""Takes a series' hits: sums the evidence that they have risen, and learns what is usual.

Evidence is a CUSUM of log-likelihood ratios, in bits. It moves with hits and not with windows, so one rule
serves forty events a second and one an hour. A limit grows with the series' burstiness, and stands clear of
the most that calm times have reached.
"""

import math

from reverie.substrate.alerts.series.levels import ERROR
from reverie.substrate.alerts.series.state import (
    DAY,
    ERRORS,
    EVENTS,
    HOUR,
    MARGIN,
    MIN_SECONDS,
    NEVER,
    RISE_FACTORS,
    RISES,
    SETTLING_SECONDS,
    SHAPE,
    SLICE,
    SLOW,
    TOKEN,
    WEEK,
    SeriesState,
)
from reverie.substrate.arithmetic import log2
from reverie.substrate.compiled import Record, inline, kernel, routine

LIMIT_BITS = 24.0  # chance reaches this about once in twenty million hits
PERSISTENCE_BITS = 10.0  # a trouble is over when the usual has been this much likelier
MISSING_HITS = LIMIT_BITS * math.log(2)  # a gap that should have held this many is as unlikely
BITS_PER_NAT = 1 / math.log(2)
FEWEST_HITS = 20.0  # before a series can be missed
_UNTIMED_FACTOR = 4.0  # with no times, a change of share cannot be checked against the pace
_SHAPE_FACTOR = 2 / 3  # whole requests are far fewer than events, so chance has fewer tries
_DOUBT = 1 / 3  # of a limit: above it, nothing is learned
_MAX_HELD_HITS = 32.0
_MEMORY_HITS = 128.0  # the usual rests on this many, and on half an hour of traffic or some days of the rest
_TRAFFIC_MEMORY_SECONDS, _SHARE_MEMORY_SECONDS, _HARM_MEMORY_SECONDS = HOUR / 2, 2 * HOUR, 3 * DAY
_PEAK_MEMORY_SECONDS = 4 * WEEK
_INHERITED_HITS = 2.0  # a slice starts as if it had had so many at its service's share
_PRIOR_HITS = 8.0  # a series is no burstier than chance until about this many show otherwise
_MAX_STALL_SECONDS = 600.0  # however often a busy service stalls, this much silence is trouble
_RATE_SWING = 3.0  # a stall is excused at up to this many times the rate at which one was seen
_LEAST_BEYOND = 0.03  # of values are taken to be beyond a bound, as a small sample may have missed some
_TINY = 1e-9


@inline
def is_harm(series: Record) -> bool:
    return bool(series["measure"] >= ERRORS or series["level"] >= ERROR)


@inline
def least_rate(hits: float, span: float) -> float:
    """Two standard errors below the rate: the square root of a count has an error of a half."""
    return max(math.sqrt(hits) - 1.0, 0.0) ** 2 / max(span, _TINY)


@inline
def _burstiness(hits: float, span: float, squares: float) -> float:
    """About how many hits come together: 1 by chance."""
    measured = squares * hits / (2.0 * max(span, _TINY) ** 2)
    return max((measured * hits + _PRIOR_HITS) / (hits + _PRIOR_HITS), 1.0)


@routine
def tune(state: SeriesState, series: Record) -> None:
    """Work out all that follows from the usual."""
    service = state.services[series.service]
    whole, hits, seconds = state.series[service.whole], series.usual_hits, series.usual_seconds
    trials, most = series.usual_trials + hits, (math.sqrt(hits) + 1.0) ** 2
    share = most / (trials + 2.0)
    kin = whole.kin[series.measure]
    if series.measure >= ERRORS and kin >= 0 and state.series[kin].parent != series.parent:
        inherited = (hits + _INHERITED_HITS) / (trials + _INHERITED_HITS / state.series[kin].share)
        share = max(inherited, least_rate(hits, trials))
    share = max(share, _LEAST_BEYOND) if series.measure >= SLOW else share
    in_trials = _burstiness(hits, series.usual_trials, series.usual_trial_squares)
    in_time = _burstiness(hits, seconds, series.usual_second_squares)
    by_time = service.timed and series.measure in (EVENTS, ERRORS) and series.subject != SHAPE
    series.share = share = 0.0 if series.parent < 0 else min(max(share, _TINY), 1.0)
    series.pace = most / max(seconds, 1.0) if by_time else 0.0
    for size in range(RISES):
        series.losses[size] = log2(1.0 + share * (RISE_FACTORS[size] - 1.0))
        series.gains[size] = log2(RISE_FACTORS[size]) - series.losses[size] if share or by_time else 0.0
    burstiness = in_time if series.parent < 0 else min(in_trials, in_time) if by_time else in_trials
    caution = 1.0 if service.timed or series.measure != EVENTS else _UNTIMED_FACTOR
    caution *= _SHAPE_FACTOR if series.subject == SHAPE else 1.0
    series.limit = max(caution * LIMIT_BITS * (2.0 * burstiness - 1.0), MARGIN * series.peak)
    series.wanted_hits = min(1.0 + hits / 8, _MAX_HELD_HITS)

    series.patience = series.wait = NEVER
    least = least_rate(hits, seconds if series.parent < 0 else series.usual_trials + 1.0)
    if (
        series.measure == EVENTS
        and series.count >= FEWEST_HITS
        and least > 0
        and seconds >= SETTLING_SECONDS
        and not is_harm(series)
        and (series.needed or series.subject != TOKEN)
    ):
        # A long gap at night is few events, and a stall by day few seconds: neither excuses the other.
        calm = MARGIN * min(series.peak_gap, _RATE_SWING * series.peak_missing / least)
        if series.parent < 0:
            calm = min(calm, max(_MAX_STALL_SECONDS, 2 * MISSING_HITS * in_time / least))
            series.patience = series.wait = max(MISSING_HITS * in_time / least, calm, MIN_SECONDS)
        else:
            series.patience = max(caution * MISSING_HITS * in_trials * (1.0 / least + 0.5), calm)
            series.wait = max(series.patience / (2.0 * max(whole.pace, _TINY)), MIN_SECONDS)
            series.wait = series.wait if service.timed else MIN_SECONDS


@routine
def drop_held(series: Record) -> None:
    series.held_hits = series.held_trials = series.held_seconds = 0.0
    series.held_trial_squares = series.held_second_squares = series.held_peak = series.held_gap = 0.0


@routine
def learn_held(series: Record, keep: float) -> None:
    """Make what is held part of the usual, of which at most the share `keep` stays."""
    memory = _HARM_MEMORY_SECONDS if is_harm(series) else _SHARE_MEMORY_SECONDS
    memory = _TRAFFIC_MEMORY_SECONDS if series.parent < 0 else memory
    keep = min(keep, 1.0 / (1.0 + min(series.held_seconds / memory, series.held_hits / _MEMORY_HITS)))
    span = series.usual_seconds if series.parent < 0 else series.usual_trials + 1.0
    missing = series.held_gap * least_rate(series.usual_hits, span)
    if is_harm(series) and missing > MISSING_HITS * series.limit / LIMIT_BITS:
        # The harm that had become usual is over.
        keep = min(keep, 1.0 / series.usual_hits)
        series.held_trial_squares = series.held_second_squares = series.peak = 0.0
    series.usual_hits = keep * series.usual_hits + series.held_hits
    series.usual_trials = keep * series.usual_trials + series.held_trials
    series.usual_seconds = keep * series.usual_seconds + series.held_seconds
    series.usual_trial_squares = keep * series.usual_trial_squares + series.held_trial_squares
    series.usual_second_squares = keep * series.usual_second_squares + series.held_second_squares
    fading = 1.0 / (1.0 + series.held_seconds / _PEAK_MEMORY_SECONDS)
    series.peak = max(fading * series.peak, series.held_peak)
    series.peak_gap = max(fading * series.peak_gap, series.held_gap)
    series.peak_missing = max(fading * series.peak_missing, missing)
    drop_held(series)


@inline
def misses_of(state: SeriesState, series: Record) -> float:
    return float(state.series[series.parent].count - series.count if series.parent >= 0 else 0.0)


@inline
def weigh(state: SeriesState, series: Record, position: int) -> bool:
    """Take a hit, which its parent has counted already. Says whether the evidence is past the limit."""
    service = state.services[series.service]
    series.count += 1.0
    misses, clock = misses_of(state, series), service.clock
    trials, seconds = max(misses - series.last_misses, 0.0), max(clock - series.last_time, 0.0)
    series.last_misses, series.last_time = misses, clock
    series.held_hits += 1.0
    series.held_trials += trials
    series.held_seconds += seconds
    gap = trials
    if series.subject == SLICE and series.measure == EVENTS and service.timed:
        # A flood of another slice must not make this one seem to have long gaps.
        gap = min(trials, _RATE_SWING * (1.0 + state.series[service.whole].pace * seconds))
    series.held_trial_squares += gap * trials
    series.held_second_squares += seconds * seconds
    series.held_gap = max(series.held_gap, seconds if series.parent < 0 else gap)

    # Hits must have risen both as a share and in time: a timer's errors are a larger share by night.
    expected, before, highest = series.pace * seconds * BITS_PER_NAT, 0.0, 0.0
    for size in range(RISES):
        bits = series.evidence[size] - max(
            trials * series.losses[size], expected * (RISE_FACTORS[size] - 1.0)
        )
        if bits <= 0:
            bits = 0.0
            series.rise_counts[size], series.rise_misses[size] = series.count - 1.0, misses
            series.rise_times[size], series.rise_positions[size] = clock, position
        series.evidence[size] = bits + series.gains[size]
        before, highest = max(before, bits), max(highest, series.evidence[size])
    series.held_peak = max(series.held_peak, highest)

    if series.troubled:
        loss = max(trials * series.persistence_loss, seconds * series.persistence_pace)
        # Once it seems over, it takes twice the evidence to go on, or chance would keep it alive.
        series.persistence = max(series.persistence - loss, -PERSISTENCE_BITS) + series.persistence_gain
        if series.persistence >= PERSISTENCE_BITS or series.wakes:
            series.persistence = PERSISTENCE_BITS
            series.bad_time, series.bad_count, series.bad_misses = clock, series.count, misses
        return False
    if series.wakes or (series.subject == TOKEN and series.level >= ERROR and seconds > WEEK):
        return True
    if highest > series.limit:
        return bool(clock >= series.quiet_until)
    # While its service has such trouble, it holds all its hits: they become usual only if that does.
    is_calm = not (series.measure >= ERRORS and service.troubles[series.measure])
    if series.held_hits >= series.wanted_hits and before < _DOUBT * series.limit and is_calm:
        if state.head[0].learn and not (series.parent < 0 and service.slumped):
            learn_held(series, 1.0)
        drop_held(series)
        tune(state, series)
    return False


@routine
def restart(state: SeriesState, series: Record, keep: float) -> None:
    for size in range(RISES):
        series.evidence[size] = 0.0
    if keep >= 0 and state.head[0].learn:
        learn_held(series, keep)
    drop_held(series)
    tune(state, series)


@kernel
def settle(state: SeriesState, row: int, keep: float) -> None:
    """Drop a series' evidence. Unless `keep` is below zero, learn what it holds, as `learn_held` does."""
    restart(state, state.series[row], keep)
