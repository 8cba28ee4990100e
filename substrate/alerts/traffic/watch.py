"""The loop that takes each event to its series, and to the detectors."""

import math

import numpy as np

from reverie.substrate.alerts.traffic import beats, clock, episodes, errors, evidence, rate, silence
from reverie.substrate.alerts.traffic.cycles import is_busy
from reverie.substrate.alerts.traffic.levels import ERROR, NO_LEVEL, level_of
from reverie.substrate.alerts.traffic.state import (
    FULL,
    NEVER,
    NEW_ERROR,
    SILENT,
    SLOT_SECONDS,
    STUDY,
    WEEK_SLOTS,
    TrafficState,
)
from reverie.substrate.arithmetic import GOLDEN, Hash, mix
from reverie.substrate.compiled import Array, Record, flag, gil_kernel, index, inline, layout, routine, signed
from reverie.substrate.stream import strings
from reverie.substrate.stream.rows import END_ID

# What the loop says of each event.
MARK = layout(now="f8", source_count="f4", source_seconds="f4", level="u1", new_error="?")

DAY_SLOTS = WEEK_SLOTS // 7


@inline
def series_hash(source: Hash, token: Hash, level: int) -> Hash:
    """An error has a series of its own, even if its token also comes at other levels."""
    return mix(source + GOLDEN) + token + np.uint64(level == ERROR)


@routine
def _add_series(state: TrafficState, hashed: Hash, number: int, token: Hash, level: int) -> int:
    """A token has been absent so far, which is its usual. A level of -1 stands for the source as a whole."""
    row = strings.add(state.names, hashed, signed(0), signed(0))
    series, source = state.series[row], state.sources[number]
    series.source, series.token, series.level, series.whole = number, token, max(level, NO_LEVEL), level < 0
    series.former, series.next = -1.0, -1
    if series.whole:
        source.whole, source.first, source.due = row, -1, NEVER
        silence.set_timer(series, source, row)
    else:
        series.next, source.first = source.first, row
        series.born, series.beat_time = source.count, source.elapsed
        series.usual_span = min(source.count, evidence.MEMORY_EVENTS)
        series.usual_seconds = source.elapsed * series.usual_span / max(source.count, 1.0)
        source.size += 1
    evidence.restart(series, source.count, source.elapsed)
    evidence.tune(series, source)
    return row


@routine
def _admit(state: TrafficState, hashed: Hash, source_hash: Hash, token: Hash, level: int) -> int:
    """The row for a token that has no series: its new one, or its source's own, or -1 if room is needed."""
    head, whole_hash = state.head[0], mix(source_hash)
    whole, rows = strings.find(state.names, whole_hash), state.names.head[0].count
    if rows + 2 > len(state.series) or (whole < 0 and head.sources == len(state.sources)):
        head.stop |= FULL
        return -1
    if whole < 0:
        state.sources[head.sources].hash = source_hash
        whole = _add_series(state, whole_hash, head.sources, np.uint64(0), signed(-1))
        head.sources += 1
    # When room is short, a token must come twice in quick succession, or noise would crowd out the rest.
    sighting = hashed % index(len(state.sightings))
    if 2 * rows > len(state.series) and level != ERROR and state.sightings[sighting] != hashed:
        state.sightings[sighting], head.complete = hashed, False
        return whole
    return _add_series(state, hashed, signed(state.series[whole].source), token, level)


@routine
def _attend(head: Record, series: Record, source: Record, row: int, reading: float) -> None:
    """All that an event may lead to, beyond the sums."""
    if series.trouble:
        episodes.follow(head, series, source, reading, source.elapsed)
    elif series.rise > series.rise_limit or series.fall > series.fall_limit:
        rate.weigh(head, series, source, reading, source.elapsed)
    elif evidence.is_ripe(series):
        if head.learn and not (series.whole and source.changing):
            evidence.learn_held(series, source, 1.0)
            if not (source.episodes or source.changing):
                evidence.learn_peaks(series, source)
        evidence.drop_held(series)
        evidence.tune(series, source)
    if series.trouble and not series.has_timer:
        silence.set_timer(series, source, row)
    if series.has_timer:
        source.due = min(source.due, silence.due(series, source))


@inline
def _count(head: Record, series: Record, source: Record, row: int, reading: float) -> None:
    evidence.count_event(series, reading, source.elapsed)
    evidence.add_event(series)
    beyond = (series.rise > series.rise_limit) | (series.fall > series.fall_limit)
    if beyond | (series.trouble > 0) | (series.held_runs >= series.wanted_runs):
        _attend(head, series, source, row, reading)


@inline
def _beat(head: Record, series: Record, source: Record, row: int) -> None:
    if series.trouble >= SILENT:
        reading = silence.clock_of(series, source, source.elapsed)
        episodes.end(head, series, source, flag(False), reading, source.elapsed)
        evidence.restart(series, reading, source.elapsed)
    beats.hear(series, source.elapsed)
    if beats.is_regular(series):
        if not series.has_timer:
            silence.set_timer(series, source, row)
        source.due = min(source.due, beats.beat_due(series))


@inline
def _count_slot(head: Record, source: Record, whole: Record, cycle: Record) -> None:
    slot, size = math.floor(source.time / SLOT_SECONDS), len(cycle.counts)
    if slot != source.slot:
        if whole.count <= 1 or slot < source.slot - DAY_SLOTS:
            source.slot, source.studied_slot = slot - size, slot
        for empty in range(max(source.slot + 1, slot - size + 1), slot + 1):
            cycle.counts[empty % size] = 0.0 if source.slot > slot - size else -1.0
        cycle.counts[slot % size] = max(cycle.counts[slot % size], 0.0)
        source.slot = slot
        if slot >= source.studied_slot + DAY_SLOTS and is_busy(source.count, source.elapsed):
            head.stop |= STUDY
    cycle.counts[slot % size] += head.learn


@routine
def _count_in_time(
    head: Record, every_series: Array, source: Record, cycle: Record, row: int, late: bool
) -> None:
    whole = every_series[source.whole]
    if row != source.whole:
        _beat(head, every_series[row], source, row)
    _beat(head, whole, source, signed(source.whole))
    whole.rise -= whole.rise_step * late  # late events pile up at the source's time, which is no surge
    _count(head, whole, source, signed(source.whole), source.elapsed)
    _count_slot(head, source, whole, cycle)
    source.due = min(source.due, whole.last_time + whole.patience)
    source.timed_count = source.count


@routine
def _ring(state: TrafficState, number: int) -> None:
    """Ring one source's timers, if it has moved its own time, and those that the stream's time has passed."""
    head = state.head[0]
    if number >= 0:
        source = state.sources[number]
        silence.ring(head, state.series, source, state.cycles[number], source.elapsed)
    if head.now >= head.due:
        due = NEVER
        for other in range(head.sources):
            source = state.sources[other]
            if clock.stream_due(source) <= head.now:
                until = max(clock.reached(head.now, source), source.due)
                silence.ring(head, state.series, source, state.cycles[other], until)
            due = min(due, clock.stream_due(source))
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
        _count_in_time(head, state.series, source, state.cycles[number], row, flag(False))
        head.due = min(head.due, clock.stream_due(source))


@gil_kernel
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
        hashed = series_hash(source_hash, event.text, level)
        row = strings.find(state.names, hashed)
        if row < 0:
            row = _admit(state, hashed, source_hash, event.text, level)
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
                _count_in_time(head, state.series, source, state.cycles[number], row, standing == clock.LATE)
            mark.now = head.now

        mark.source_count, mark.source_seconds, mark.level = source.count, source.elapsed, level
        if not series.whole:
            if level == ERROR and series.count == 0 and (event.novel or head.complete):
                mark.new_error = errors.may_alert(head, source, position + at)
            _count(head, series, source, row, source.count - series.count)
            if mark.new_error and not series.trouble:
                series.rise_count, series.rise_time = 0.0, source.elapsed
                episodes.begin(head, series, source, signed(NEW_ERROR), series.last, source.elapsed)
                _attend(head, series, source, row, series.last)
        source.count += 1.0
        source.errors += level == ERROR
        if source.count >= source.review_count:
            silence.review(head, state.series, source)
        if source.has_time:
            head.due = min(head.due, clock.stream_due(source))
        if head.stop:
            return -1 - at
    return len(events)
