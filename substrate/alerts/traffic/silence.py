"""The `silence` detector, and all else that happens to a source's series between their events."""

from reverie.substrate.alerts.traffic import episodes, evidence, rate, usual
from reverie.substrate.alerts.traffic.beats import beat_due
from reverie.substrate.alerts.traffic.evidence import MARGIN
from reverie.substrate.alerts.traffic.state import (
    CALM,
    MAX_TIMERS,
    MIN_SECONDS,
    MISSED_BEAT,
    NEVER,
    SILENT,
    SLOT_SECONDS,
    WEEK_SLOTS,
)
from reverie.substrate.compiled import Array, Record, flag, inline, routine, signed

_REVIEW_EVENTS = 8.0  # at least this many between two reviews
_REVIEW_COST, _UNTIMED_REVIEW_COST = 0.5, 8.0  # and this many more for each series that it looks at
_BEAT_TIMERS = 3 * MAX_TIMERS // 4  # the rest are kept for episodes
_POOL_EVENTS = 100_000.0  # a source's peaks fade by half in about this many events


@inline
def clock_of(series: Record, source: Record, time: float) -> float:
    return float(time if series.whole else source.count - series.count)


@inline
def set_timer(series: Record, source: Record, row: int) -> None:
    """Have `ring` look at a series that is regular or in trouble."""
    if source.timer_count < (MAX_TIMERS if series.trouble else _BEAT_TIMERS):
        source.timers[source.timer_count], series.has_timer = row, True
        source.timer_count += 1


@routine
def due(series: Record, source: Record) -> float:
    if series.trouble:
        return episodes.due(series, source)
    if not rate.may_fall(series, source):
        return NEVER
    beat = beat_due(series)
    if not series.whole:  # a program that starts again also starts its timers again
        return float(beat + max(source.resumed - series.beat_time, 0.0))
    if series.lasting and series.cause == SILENT and series.end_count == series.count:
        return NEVER
    beat = max(beat, series.beat_time + MARGIN * series.accepted_fall)
    if not rate.has_past(source, series.last_time, series.count):
        return beat
    return float(min(beat, series.last_time + max(series.patience, MARGIN * series.accepted_fall)))


@inline
def _miss(head: Record, series: Record, source: Record, silent: bool, time: float) -> None:
    clock = clock_of(series, source, time)
    if silent and not series.whole:  # that says it all
        series.beat_time = time
        return
    if head.normal or (source.changing and not series.whole):
        series.beats = 0
        if series.whole:
            if head.learn:
                series.held_gap = time - series.last_time
                usual.learn_peaks(series, source)
            evidence.restart(series, clock, time)
            usual.tune(series, source)
        return
    series.fall = 0.0
    evidence.mark_fall(series)
    episodes.begin(head, series, source, signed(SILENT if series.whole else MISSED_BEAT), clock, time)


@inline
def _turn_cycle(whole: Record, source: Record, cycle: Record, time: float) -> None:
    """Enter the next slot. While a sharp change is due, only the least that may come is expected."""
    slot = round((time + source.time - source.elapsed) / SLOT_SECONDS)
    source.slot_due += SLOT_SECONDS
    was_changing, source.changing = source.changing, cycle.changing[slot % WEEK_SLOTS] > 0
    if (was_changing or source.changing) and whole.trouble in (CALM, SILENT):
        count = cycle.counts[(slot - 1) % len(cycle.counts)] if source.slot >= slot - 1 else 0.0
        count = max(0.0 if source.changing else count, cycle.low[slot % WEEK_SLOTS])
        usual.assume(whole, source, count / SLOT_SECONDS)
        if not whole.trouble:
            evidence.restart(whole, time, time)
            whole.beats, whole.lasting = 0, False


@routine
def ring(head: Record, every_series: Array, source: Record, cycle: Record, until: float) -> None:
    """Do what falls due up to a time, in order. It stops early at any news."""
    while source.due <= until and not head.stop:
        first, soonest, kept = -1, source.slot_due if source.has_cycle else NEVER, 0
        for timer in range(source.timer_count):
            row = source.timers[timer]
            series = every_series[row]
            time = due(series, source)
            series.has_timer = time < NEVER or series.whole
            source.timers[kept] = row
            kept += series.has_timer
            if time < soonest:
                first, soonest = row, time
        source.timer_count, source.due = kept, soonest
        if soonest > until:
            return
        series = every_series[source.whole if first < 0 else first]
        soonest = soonest if first < 0 else max(soonest, series.last_time)
        if first < 0:
            _turn_cycle(series, source, cycle, soonest)
        elif series.trouble:
            episodes.follow(head, series, source, clock_of(series, source, soonest), soonest)
            if series.trouble and episodes.due(series, source) <= soonest:
                source.due = until + MIN_SECONDS  # its times have stopped counting
        else:
            _miss(head, series, source, every_series[source.whole].trouble == SILENT, soonest)


@inline
def abandon(head: Record, every_series: Array, source: Record) -> None:
    """End the episodes of a source that nobody reads any more, where they were last seen."""
    for timer in range(source.timer_count):
        series = every_series[source.timers[timer]]
        if series.trouble:
            clock = clock_of(series, source, source.elapsed)
            series.rise_count, series.rise_clock, series.rise_time = series.count, clock, source.elapsed
            series.fall = 0.0
            evidence.mark_fall(series)
            episodes.end(head, series, source, flag(False), clock, source.elapsed)
    source.episodes = 0


@routine
def review(head: Record, every_series: Array, source: Record) -> None:
    """Look for tokens that have gone, and follow episodes whose tokens no longer come."""
    row, timed = source.first, evidence.is_timed(source)
    while row >= 0:
        series = every_series[row]
        clock = source.count - series.count
        if series.trouble:
            episodes.follow(head, series, source, clock, source.elapsed)
        elif evidence.fall_by(series, clock) > series.fall_limit:
            series.rise = 0.0
            rate.weigh(head, series, source, clock, source.elapsed)
            if series.trouble and not series.has_timer:
                set_timer(series, source, signed(row))
        elif series.timed != timed:
            usual.tune(series, source)
        row = series.next
    events = _REVIEW_EVENTS + source.size * (_REVIEW_COST if timed else _UNTIMED_REVIEW_COST)
    source.review_count = source.count + events
    fading = 1.0 / (1.0 + events / max(source.count, _POOL_EVENTS) / 2)
    source.peak_rise *= fading
    source.peak_fall *= fading
