"""An episode is a series' time in trouble: it opens, grows, and ends by recovering or by becoming the usual.

Meanwhile the usual stands still, and the sum that points the other way gathers evidence of recovery.
"""

from reverie.substrate.alerts.traffic import evidence, habits, usual
from reverie.substrate.alerts.traffic.evidence import is_timed
from reverie.substrate.alerts.traffic.state import (
    CALM,
    FAR,
    GREW,
    MIN_SECONDS,
    MISSED_BEAT,
    NEWS,
    OPENED,
    RESOLVED,
    RISE,
    SILENT,
)
from reverie.substrate.arithmetic import log2
from reverie.substrate.compiled import Record, flag, inline, routine

_RECOVERY_BITS = 10.0
_RECOVERY_SECONDS, _RECOVERY_EVENTS = 2.0, 50.0  # a rise must have been over for this long
_QUIET_GAPS, _QUIET_EVENTS = 3.0, 200.0  # a rise is also over after this many of its own gaps with no event
_RATE_EVENTS = 4.0  # fewer than this give no rate
_COUNT_GROWTH, _SPAN_GROWTH = 1.5, 2.0  # between reports
# A change is lasting after half of the source's past, within these bounds.
_LASTING_SHARE, _LASTING_SECONDS, _LASTING_EVENTS = 0.5, (900.0, 7200.0), (10_000.0, 1e6)
_LASTING_GAPS, _LASTING_BEATS = 500.0, 10.0  # a slow series needs this many to show it
_GONE_SECONDS = 86_400.0  # a silent source is given up after this


@inline
def _tell(head: Record, series: Record, news: int, time: float) -> None:
    if not series.muted:
        series.news, series.news_time = series.news or news, time
        head.stop |= NEWS


@inline
def _extent(series: Record, source: Record, clock: float, time: float) -> float:
    if series.trouble <= RISE:
        return float(series.count - series.start_count)
    return float(time - series.start_time if is_timed(source) else clock - series.start_clock)


@routine
def _expect_recovery(series: Record, count: float, span: float) -> None:
    """Weigh the usual rate against half of the one that a rise shows, which may waver."""
    series.wavering = evidence.held_burstiness(series)
    rate = count / 2 / max(span, MIN_SECONDS if series.whole else count / 2)
    rate = max(rate, evidence.RISE_FACTOR * series.high) if count >= _RATE_EVENTS else series.high
    series.fall_step, series.fall_slope = evidence.weights(series.whole, series.high, rate)


@routine
def begin(head: Record, series: Record, source: Record, trouble: int, clock: float, time: float) -> None:
    rising = trouble <= RISE
    since = series.rise_time if rising else series.fall_time
    habits.compare(series, trouble, since, clock)
    series.start_rate = series.usual_count / max(series.usual_span, 1.0)
    series.start_pace = series.usual_timed_count / max(series.usual_seconds, 1.0)
    series.trouble = series.cause = trouble
    series.start_time, series.opened_time, series.lasting = since, time, False
    series.start_count = series.rise_count if rising else series.fall_count
    series.start_clock = series.rise_clock if rising else series.fall_clock
    series.muted = False
    series.reported = _extent(series, source, clock, time)
    evidence.drop_held(series)
    if rising:
        series.fall, series.run_span = 0.0, series.run_span if series.run < series.reported else 0.0
        _expect_recovery(series, series.reported, clock - series.start_clock)
    else:
        series.rise, series.rise_step, series.rise_slope = 0.0, series.fall_step, series.fall_slope
    source.episodes += 1
    source.due = min(source.due, time)
    _tell(head, series, OPENED, time)


@routine
def end(head: Record, series: Record, source: Record, lasting: bool, clock: float, time: float) -> None:
    if lasting or series.trouble >= SILENT:
        series.end_count, series.end_clock, series.end_time = series.count, clock, time
    elif series.trouble <= RISE:
        series.end_count, series.end_clock = series.fall_count, series.fall_clock
        series.end_time = series.fall_time
    else:
        series.end_count, series.end_clock = series.rise_count, series.rise_clock
        series.end_time = series.rise_time
    series.lasting = lasting
    _tell(head, series, RESOLVED, time)
    if series.trouble == MISSED_BEAT:
        series.beat_time = time - series.period
    if lasting:
        series.beats = 0
    if head.learn and not lasting:
        habits.learn_from(series, source)
    elif head.learn and series.trouble < SILENT:
        series.former = series.start_rate
        evidence.hold_all(series, clock, time)
        usual.learn_held(series, source, 0.0)
    series.trouble = CALM
    source.episodes = max(source.episodes - 1, 0)
    source.due = min(source.due, time)
    evidence.restart(series, clock if lasting else series.last, time if lasting else series.last_time)
    usual.tune(series, source)


@inline
def _lasting_time(series: Record, source: Record) -> float:
    least, most = _LASTING_SECONDS
    seconds = min(max(_LASTING_SHARE * series.start_time, least), most)
    if series.trouble == SILENT:
        seconds = _GONE_SECONDS
    if series.trouble == MISSED_BEAT:
        seconds = max(seconds, _LASTING_BEATS * series.period)
    else:
        seconds = max(
            seconds,
            _LASTING_GAPS
            * series.start_time
            / max(series.start_count + series.start_clock * (not series.whole), 1.0),
        )
    return float(series.opened_time + seconds)


@inline
def _quiet_time(series: Record) -> float:
    count = max(series.count - series.start_count, 1.0)
    gaps = _QUIET_GAPS + log2(count)  # the more gaps there have been, the longer the longest
    gaps *= series.wavering if series.whole else 1.0
    return float(series.last_time + max(MIN_SECONDS, gaps * (series.last_time - series.start_time) / count))


@inline
def due(series: Record, source: Record) -> float:
    """When an open episode next changes, if no event comes."""
    if series.trouble <= RISE:
        return _quiet_time(series)
    growth = series.start_time + _SPAN_GROWTH * max(series.reported, MIN_SECONDS)
    return float(min(growth, _lasting_time(series, source)))


@inline
def _rise_is_over(series: Record, source: Record, clock: float, time: float) -> bool:
    timed, count = is_timed(source), series.count - series.start_count
    evidence.mark_fall(series)
    quiet_events = max(
        _QUIET_EVENTS, (_QUIET_GAPS + log2(count)) * (series.last - series.start_clock) / count
    )
    if time >= _quiet_time(series) if timed else clock - series.last > quiet_events:
        series.fall = 0.0
        evidence.mark_fall(series)
        return True
    if evidence.fall_by(series, clock) < (_RECOVERY_BITS / 2 + log2(count)) * series.wavering:
        return False
    count, span = series.count - series.fall_count, clock - series.fall_clock
    if count >= _RATE_EVENTS and count > FAR * series.high * span:  # it has only eased
        series.fall = 0.0
        evidence.drop_held(series)
        _expect_recovery(series, count, span)
        return False
    return bool(time - series.fall_time >= _RECOVERY_SECONDS if timed else span >= _RECOVERY_EVENTS)


@routine
def follow(head: Record, series: Record, source: Record, clock: float, time: float) -> None:
    """Bring an open episode up to date."""
    rising, timed = series.trouble <= RISE, is_timed(source)
    if rising:
        recovered = _rise_is_over(series, source, clock, time)
    else:
        recovered = series.trouble < SILENT and series.rise > _RECOVERY_BITS
    past, least, most = series.start_clock + series.start_count, *_LASTING_EVENTS
    events = clock + series.count - past
    lasting = time >= _lasting_time(series, source)
    lasting = lasting if timed else events >= min(max(_LASTING_SHARE * past, least), most)
    extent = _extent(series, source, clock, time)
    if recovered or lasting:
        end(head, series, source, flag(not recovered), clock, time)
    elif extent >= (_COUNT_GROWTH if rising else _SPAN_GROWTH) * series.reported * (1 - 1e-6):
        series.reported = extent
        if rising and series.fall <= 0:
            _expect_recovery(series, extent, clock - series.start_clock)
        _tell(head, series, GREW, time)
