"""The `rate` detector: says whether evidence that has passed its limit is trouble.

A token is in trouble only if both its share and its rate are far off. So a swell of the whole source is one
alert, and a heartbeat does not rise when all else goes quiet.
"""

import math

from reverie.substrate.alerts.traffic import episodes, evidence, usual
from reverie.substrate.alerts.traffic.beats import is_regular
from reverie.substrate.alerts.traffic.evidence import MARGIN, is_timed
from reverie.substrate.alerts.traffic.levels import WARNING
from reverie.substrate.alerts.traffic.state import FALL, FAR, GONE, MIN_SECONDS, RISE
from reverie.substrate.arithmetic import log2
from reverie.substrate.compiled import Record, inline, routine, signed

PAST_SECONDS = 30.0  # a source needs this much past...
_PAST_EVENTS, _DENSE_PAST_EVENTS = 1000.0, 20_000.0  # ...or these events, with no times or with close ones
_FEWEST_EVENTS = 20.0
_MIN_SHARE, _MIN_UNTIMED_SHARE = 0.02, 0.05  # a routine token below this matters to nobody
_MAX_ODDS = 2.0  # a token that is this much of its source rises only with it
_RATE_FAR = 2.0  # how far a token's rate must bear out its share
_CLEAR_BITS = 14.0  # of evidence from the rate alone
_ESTABLISHED_EVENTS = 100_000.0  # a token is usual once it has come for this long, or for half of the past

_WAIT, _USUAL, _TROUBLE = range(3)


@inline
def has_past(source: Record, seconds: float, events: float) -> bool:
    """Whether the source was known well enough at a moment when it had had these."""
    if is_timed(source):
        return (seconds >= PAST_SECONDS and events >= _FEWEST_EVENTS) or events >= _DENSE_PAST_EVENTS
    return events >= _PAST_EVENTS


@inline
def may_fall(series: Record, source: Record) -> bool:
    """Nobody misses errors, or a log that holds little else."""
    return bool(2 * source.errors < source.count if series.whole else series.level < WARNING)


@inline
def _is_clear(series: Record, count: float, expected: float) -> bool:
    """Whether a count is too far from the expected for chance, by Poisson's likelihood."""
    bits = (expected - count) / math.log(2) + count * log2((count + 1e-9) / (expected + 1e-9))
    return bool(bits >= _CLEAR_BITS * series.burstiness)


@inline
def _weigh_rise(series: Record, source: Record, clock: float, time: float) -> int:
    count, span = series.count - series.rise_count, clock - series.rise_clock
    seconds, timed = time - series.rise_time, is_timed(source)
    events = series.rise_count + (0.0 if series.whole else series.rise_clock)
    if count < FAR * series.high * span or not has_past(source, series.rise_time, events):
        return _USUAL
    if not series.whole:
        if series.usual_count > _MAX_ODDS * series.usual_span:
            return _USUAL
        if series.level < WARNING and count < (_MIN_SHARE if timed else _MIN_UNTIMED_SHARE) * (count + span):
            return _USUAL
        if series.rise < MARGIN * source.peak_rise and series.level < WARNING:
            return _WAIT
    if timed and (series.whole or series.usual_seconds > MIN_SECONDS):
        rate = (math.sqrt(series.usual_timed_count) + 1.0) ** 2 / max(series.usual_seconds, 1.0)
        expected = (series.high if series.whole else rate) * max(seconds, MIN_SECONDS)
        if count < (FAR if series.whole else _RATE_FAR) * expected:
            return _WAIT if seconds < MIN_SECONDS else _USUAL
        if not _is_clear(series, count, expected):
            return _WAIT
    if count <= MARGIN * series.accepted_rise * max(span, 1.0):
        return _USUAL
    return _TROUBLE


@inline
def _weigh_fall(series: Record, source: Record, clock: float, time: float) -> int:
    count, span = series.count - series.fall_count, clock - series.fall_clock
    seconds, timed = time - series.fall_time, is_timed(source)
    events = series.fall_count + (0.0 if series.whole else series.fall_clock)
    if FAR * count > series.low * span or not has_past(source, series.fall_time, events):
        return _USUAL
    if not may_fall(series, source):
        return _USUAL
    if series.whole:
        return _WAIT if seconds < max(series.patience, MARGIN * series.accepted_fall) else _TROUBLE
    if series.fall_clock - series.born < min(series.fall_clock / 2, _ESTABLISHED_EVENTS):
        return _USUAL
    if timed:
        expected = seconds * series.usual_timed_count / max(series.usual_seconds, 1.0)
        if FAR * count > expected + _FEWEST_EVENTS:
            return _USUAL
        if seconds < MIN_SECONDS or FAR * count > expected or not _is_clear(series, count, expected):
            return _WAIT
    elif series.low < _MIN_UNTIMED_SHARE:
        return _USUAL
    early = evidence.fall_by(series, clock) < MARGIN * source.peak_fall
    return _WAIT if early or span < MARGIN * series.accepted_fall else _TROUBLE


@routine
def weigh(head: Record, series: Record, source: Record, clock: float, time: float) -> None:
    """Open an episode, wait for more, or take it all as usual."""
    rising = series.rise > series.rise_limit
    evidence.mark_fall(series)
    verdict = _weigh_rise(series, source, clock, time) if rising else _weigh_fall(series, source, clock, time)
    if verdict == _WAIT:
        return
    count = series.count - (series.rise_count if rising else series.fall_count)
    before = series.former * (clock - (series.rise_clock if rising else series.fall_clock))
    # Going back to how it was before a lasting change is a recovery.
    returning = series.former >= 0 and (count < FAR * before if rising else FAR * (count + 2) >= before)
    returning = returning and verdict == _TROUBLE and rising == (series.former > series.high)
    habit = head.normal or (rising and is_regular(series) and time - series.beat_time > 0)
    expected = source.changing and (rising if series.whole else series.level < WARNING)
    if verdict == _TROUBLE and not (returning or habit or expected):
        trouble = RISE if rising else FALL if count > 1 or series.whole else GONE
        episodes.begin(head, series, source, signed(trouble), clock, time)
        return
    if head.learn and returning:
        usual.assume(series, source, series.former)
    elif head.learn and not (source.changing if series.whole else source.episodes > 0):
        if habit:
            series.held_rise = max(series.held_rise, series.rise)
            series.held_fall = max(series.held_fall, evidence.fall_by(series, clock))
            usual.learn_peaks(series, source)
        evidence.hold_all(series, clock, time)
        usual.learn_held(series, source, 1.0)
    evidence.restart(series, clock, time)
    usual.tune(series, source)
