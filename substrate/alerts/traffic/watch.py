"""The loop that takes each event to its series, and to the detectors."""

import math

import numpy as np

from reverie.substrate.alerts.traffic import (
    admission,
    clock,
    counting,
    episodes,
    errors,
    silence,
)
from reverie.substrate.alerts.traffic.levels import ERROR, NO_LEVEL, level_of
from reverie.substrate.alerts.traffic.state import (
    NEVER,
    NEW_ERROR,
    TrafficState,
)
from reverie.substrate.compiled import Array, flag, index, kernel, layout, routine, signed
from reverie.substrate.stream import strings
from reverie.substrate.stream.rows import END_ID

# What the loop says of each event.
MARK = layout(now="f8", source_count="f4", source_seconds="f4", level="u1", new_error="?")


@routine
def _ring(state: TrafficState, number: int) -> None:
    """Ring one source's timers, if it has moved its own time, and those that the stream's time has passed."""
    head = state.head[0]
    if number >= 0:
        source = state.sources[number]
        silence.ring(head, state.series, source, state.cycles[number], source.elapsed)
    if head.now >= head.due:
        due, reading = NEVER, False
        for other in range(head.sources):
            reading |= state.sources[other].has_time and state.sources[other].pause == clock.READING
        for other in range(head.sources):
            source = state.sources[other]
            if reading and clock.abandoned_at(source) <= head.now and not head.stop:
                silence.abandon(head, state.series, source)
            if clock.stream_due(source) < NEVER / 2 and not head.stop:
                # Its events have put off what was due. Found only then, each would cost a sweep.
                overdue, reached = clock.stream_due(source) <= head.now, clock.reached(head.now, source)
                source.due = source.due if overdue else min(source.due, reached)
                silence.ring(head, state.series, source, state.cycles[other], max(reached, source.due))
            due = min(due, clock.stream_due(source), clock.abandoned_at(source) if reading else NEVER)
        head.due = due


@routine
def _settle_leap(state: TrafficState, time: float) -> None:
    """The time after a leap shows whether it was a long gap or a wrong date."""
    head, row = state.head[0], state.head[0].leap_row
    series = state.series[row]
    source, number = state.sources[series.source], signed(series.source)
    if source.time != head.leap_time and time - head.now < (head.leap_time - head.now) / 2:
        source.strays += 1
        head.leap_row = -1
        return
    clock.move(head, source, head.leap_time)
    if series.trouble == NEW_ERROR and series.count == 1:
        series.last_time = series.start_time = source.elapsed
    _ring(state, number)
    if not head.stop:
        head.leap_row = -1
        counting.count_in_time(head, state.series, source, state.cycles[number], row, flag(False))
        head.due = min(head.due, clock.stream_due(source))


@kernel
def watch(
    state: TrafficState,
    events: Array,
    stamps: Array,
    sources: Array,
    levels: Array,
    marks: Array,
    first: int,
    position: int,
    learn: bool,
    normal: bool,
) -> int:
    """Take events from `first` on. It stops where `head.stop` needs seeing to.

    Returns the place of the next event to take; negated, if it was the one before that stopped it.
    `stamps` and `levels` may be empty, and one source may stand for all. No events means `advance`.
    """
    head = state.head[0]
    head.learn, head.normal = learn, normal
    if not len(events):
        if head.leap_row >= 0:
            _settle_leap(state, stamps[0].time)
        if not head.stop:
            head.advanced, head.now = stamps[0].time, max(head.now, stamps[0].time)
            _ring(state, signed(-1))
    for at in range(first, len(events)):
        event, mark, time = events[at], marks[at], stamps[at].time if len(stamps) else np.nan
        if head.leap_row >= 0 and not math.isnan(time):
            _settle_leap(state, time)
            if head.stop:
                return at
        mark.now, mark.new_error = head.now if head.has_time else np.nan, False
        if event.token == END_ID:  # it may have been made long after its key's last event
            continue
        level = level_of(state.spellings, levels[at]) if len(levels) else NO_LEVEL
        source_hash = sources[at if len(sources) > 1 else 0]
        hashed = admission.series_hash(source_hash, event.text, level)
        row = strings.find(state.names, hashed)
        if row < 0:
            row = admission.admit(state, hashed, source_hash, event.text, level)
            if row < 0:
                return at
        series = state.series[index(row)]
        number = signed(series.source)
        source = state.sources[index(number)]

        if not math.isnan(time):
            standing = clock.place(head, state.sources, source, state.series[source.whole], time)
            if standing == clock.LEAP:
                head.leap_time, head.leap_row = time, row
            elif standing != clock.STRAY:
                clock.move(head, source, time)
                if source.due <= source.elapsed or head.due <= head.now:
                    _ring(state, number)
                    if head.stop:
                        return at
                counting.count_in_time(
                    head, state.series, source, state.cycles[number], row, standing == clock.LATE
                )
            mark.now = head.now

        mark.source_count, mark.source_seconds, mark.level = source.count, source.elapsed, level
        if not series.whole:
            if level == ERROR and series.count == 0 and (event.novel or head.complete):
                mark.new_error = errors.may_alert(head, source, position + at)
            counting.count(head, series, source, row, source.count - series.count)
            if mark.new_error and not series.trouble:
                series.rise_count, series.rise_time = 0.0, source.elapsed
                episodes.begin(head, series, source, signed(NEW_ERROR), series.last, source.elapsed)
                counting.attend(head, series, source, row, series.last)
        source.count += 1.0
        source.errors += level == ERROR
        source.cases += event.fresh & (not event.own_stream)
        if source.count >= source.review_count:
            silence.review(head, state.series, source)
        if source.has_time:
            head.due = min(head.due, clock.stream_due(source))
        if head.stop:
            return -1 - at
    return len(events)
