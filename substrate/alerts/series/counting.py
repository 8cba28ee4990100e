"""The loop: counts each event in the series of its service, its slices, its token and its numbers.

It stops whenever a series signals, so that Python can decide what that means.
"""

import math

import numpy as np

from reverie.substrate.alerts.series import admission, clocks, evidence, history, hits, timers
from reverie.substrate.alerts.series.admission import key_of
from reverie.substrate.alerts.series.levels import (
    DEBUG,
    ENTRY,
    ERROR,
    FATAL,
    LEAST_STATUS,
    NO_LEVEL,
    PAST_STATUS,
    ROUTINE,
    code_of,
)
from reverie.substrate.alerts.series.state import (
    ARRIVED,
    ERRORS,
    EVENTS,
    FAILED,
    HOUR,
    INSTANCE,
    MAX_SLICES,
    NO_HASH,
    REFUSED,
    REQUESTS,
    SETTLING_SECONDS,
    SHAPE,
    SLICE,
    TOKEN,
    WHOLE,
    SeriesState,
)
from reverie.substrate.alerts.series.values import count_number
from reverie.substrate.arithmetic import GOLDEN, Hash, mix
from reverie.substrate.compiled import (
    Array,
    Bundle,
    Record,
    bits_float,
    index,
    inline,
    kernel,
    layout,
    routine,
    signed,
)
from reverie.substrate.part import MISSING as NO_VALUE
from reverie.substrate.stream import strings
from reverie.substrate.stream.rows import END_ID

# The columns of the attributes that have a meaning, or -1.
MEANINGS = layout(
    service="i8",
    instance="i8",
    route="i8",
    level="i8",
    status="i8",
    span="i8",
    duration="i8",
    numeric_status="?",
)
SLICING = layout(column="i8", name="u8", needed="?")
# What the rest of the alerts need to know of each event.
MARK = layout(
    elapsed="f8", time="f8", service="u8", service_count="f8", service_seconds="f8", level="u1", telemetry="?"
)
SOURCE_COLUMN = -1  # of a birth
_YOUNG_SECONDS = 120.0  # a token that is so new may be an old one, reworded
_SCAN_SECONDS, _SCAN_VALUES, _SCAN_EVENTS = 2 * HOUR, 200, 5000  # either count will do
_REFUSALS = (401, 403, 429)
_FAREWELLS = 3.0  # a token that has come no more often for each instance may be a farewell


class Columns(Bundle):
    """What the attributes of a batch mean. It is kept for as long as their names stay the same."""

    meanings: Array
    slicings: Array
    numberings: Array
    event: Array


@inline
def _category(values: Array, column: int, event: Record) -> Hash:
    return values[index(column), index(event.at)] if column >= 0 else NO_VALUE


@inline
def _note_birth(state: SeriesState, event: Record, row: int, column: int) -> None:
    head = state.head[0]
    birth = state.births[head.births]
    birth.row, birth.at, birth.column, head.births = row, event.at, column, head.births + 1


@routine
def _count_slice(
    state: SeriesState, event: Record, subject: int, name: Hash, value: Hash, column: int
) -> int:
    row = hits.find(state, event, subject, name, value, signed(NO_LEVEL))
    service = state.services[event.service]
    if row < 0:
        return row
    if not state.series[row].count:
        _note_birth(state, event, row, column)
        if subject == INSTANCE and service.clock > SETTLING_SECONDS and service.timed:
            timers.signal(state, row, signed(ARRIVED))
    hits.hit(state, row, event)
    state.subjects[event.subjects], event.subjects = row, event.subjects + 1
    return row


@inline
def _count_token(state: SeriesState, event: Record, is_needed: bool) -> bool:
    """Says whether the token is new to its service."""
    row = hits.find(state, event, TOKEN, NO_HASH, event.token, event.level)
    service = state.services[event.service]
    if row < 0:
        return True
    series = state.series[row]
    if not series.count:
        series.wakes, series.needed = event.level >= ERROR, is_needed
    hits.hit(state, row, event)
    if event.level < ERROR and series.count <= _FAREWELLS * (1.0 + service.arrivals) + series.runs:
        for at in range(event.subjects):
            state.series[state.subjects[at]].unusual_count = state.series[state.subjects[at]].count
    return bool(event.level < ERROR and service.clock - series.born < min(_YOUNG_SECONDS, series.born))


@inline
def _note_harm(state: SeriesState, event: Record) -> None:
    head, service = state.head[0], state.services[event.service]
    harm, head.harms = state.harms[head.harms % len(state.harms)], head.harms + 1
    harm.service, harm.measures, harm.clock = service.seed, event.measures, service.clock
    harm.value, harm.usual, harm.kind = event.value, event.usual, event.kind
    harm.token, harm.file, harm.line = event.token, event.file, event.line
    harm.position, harm.event_time = event.position, event.given_time
    for at in range(MAX_SLICES):
        harm.slices[at] = state.keys.rows[state.subjects[at + 1]].hash if at + 1 < event.subjects else NO_HASH


@inline
def _status(state: SeriesState, meanings: Record, values: Array, event: Record) -> int:
    bits = _category(values, meanings.status, event)
    status = bits_float(signed(bits)) if meanings.numeric_status else code_of(state.levels, bits)
    return signed(status) if LEAST_STATUS <= status < PAST_STATUS else 0


@routine
def _count(state: SeriesState, columns: Columns, values: Array, row: Record) -> None:
    meanings, event = columns.meanings[0], columns.event[0]
    service, shape = state.services[event.service], state.key_shapes[row.key_row]
    status = _status(state, meanings, values, event)
    is_traced = _category(values, meanings.span, event) != NO_VALUE
    level = code_of(state.levels, _category(values, meanings.level, event))
    level = level if level <= FATAL else NO_LEVEL
    event.level = (
        max(level, ERROR) if status >= 500 else level or (ROUTINE if status or is_traced else NO_LEVEL)
    )
    event.measures, event.subjects, state.subjects[0] = 0, 1, service.whole
    event.value, event.usual, event.kind, event.is_reading = 0.0, 0.0, NO_HASH, False
    instance = _category(values, meanings.instance, event)
    event.instance, column = (
        (event.source, SOURCE_COLUMN) if instance == NO_VALUE else (instance, meanings.instance)
    )
    hits.hit(state, signed(service.whole), event)
    if event.instance != service.name:
        own = _count_slice(state, event, signed(INSTANCE), NO_HASH, event.instance, signed(column))
        if own >= 0:
            state.series[own].needed = True
    has_outcome = event.level != NO_LEVEL or _category(values, meanings.duration, event) != NO_VALUE
    for slicing in columns.slicings:
        value = _category(values, slicing.column, event)
        if value != NO_VALUE and event.subjects <= MAX_SLICES and (has_outcome or slicing.needed):
            own = _count_slice(state, event, signed(SLICE), slicing.name, value, slicing.column)
            if own >= 0:
                state.series[own].needed = slicing.needed
    # A traced request is counted once, by its entry. Its other spans and its logs only tell how it went.
    is_part = meanings.span >= 0 and not row.own_stream
    is_request = code_of(state.levels, _category(values, meanings.span, event)) == ENTRY
    is_request |= status > 0 and not (is_traced or is_part)
    # A failed request is told by its service's failures, and one that stops coming by its route.
    is_needed = not (status or is_traced or is_part) if event.level >= ERROR else is_traced or not status
    for numbering in columns.numberings:
        event.is_reading |= numbering.is_reading and _category(values, numbering.column, event) != NO_VALUE
    # With no times, keys may come in any order, so a token that stops coming says nothing.
    is_needed &= event.level >= ERROR or service.timed or not event.key
    is_needed &= event.level != DEBUG and not event.is_reading
    if _count_token(state, event, is_needed) and meanings.span >= 0:
        shape.reworded |= not is_traced
    if is_traced and is_part:
        shape.calls |= np.uint64(1) << (event.token & np.uint64(63))
    # One failure is often logged twice, by its handler and as a request. So the two are counted apart.
    if is_request:
        hits.measure_all(state, signed(EVENTS), signed(REQUESTS), event)
    if event.level >= ERROR:
        hits.measure_all(
            state, signed(REQUESTS if is_request else EVENTS), signed(FAILED if is_request else ERRORS), event
        )
    elif status in _REFUSALS:
        hits.measure_all(state, signed(REQUESTS), signed(REFUSED), event)
    route = _category(values, meanings.route, event)
    for numbering in columns.numberings:
        bits = _category(values, numbering.column, event)
        if bits != NO_VALUE and (event.level < ERROR or numbering.is_reading):  # a failure says enough
            is_work = numbering.column == meanings.duration and not numbering.is_reading
            kind = event.instance if numbering.is_reading and event.instance != service.name else route
            count_number(state, event, numbering, (kind - NO_VALUE) * GOLDEN, bits, is_work)
    if event.measures:
        _note_harm(state, event)


@routine
def _count_shapes(state: SeriesState, event: Record, row: Record) -> None:
    """A traced request has ended with its entry. Count its set of calls, and that of all its steps."""
    service, shape = state.services[event.service], state.key_shapes[row.key_row]
    whole = state.series[service.whole]
    event.token = whole.token
    entry = strings.find(state.keys, key_of(service.seed, TOKEN, NO_HASH, event.token))
    if entry < 0 or state.series[entry].position != whole.position:  # it failed, which says enough
        return
    for steps in shape.calls, row.members:
        own = hits.find(state, event, SHAPE, event.token, mix(steps), signed(NO_LEVEL))
        if own >= 0:
            series = state.series[own]
            if not series.count:
                series.parent, series.last_misses = entry, state.series[entry].count - 1.0
                series.usual_trials, series.needed = series.last_misses, True
                evidence.tune(state, series)
            series.needed &= steps == shape.calls or not shape.reworded
            hits.hit(state, own, event)


@kernel
def count(
    state: SeriesState,
    columns: Columns,
    rows: Array,
    stamps: Array,
    values: Array,
    sources: Array,
    files: Array,
    lines: Array,
    marks: Array,
    first: int,
    position: int,
    start: int,
) -> int:
    """Count the rows from `start` on, and say how many are done. `first` is their place in the batch."""
    head, meanings, event = state.head[0], columns.meanings[0], columns.event[0]
    for at in range(start, len(rows)):
        row, mark, place = rows[index(at)], marks[index(at)], index(first + at)
        event.at = first + at
        event.position = position + at
        event.token = row.text
        event.key = NO_HASH if row.own_stream else row.key
        event.source = sources[place if len(sources) > 1 else index(0)]
        event.file = files[place if len(files) > 1 else index(0)]
        event.line = lines[place] if len(lines) else 0
        time = stamps[index(at)].time if len(stamps) else math.nan
        event.given_time = 0.0 if math.isnan(time) else time
        mark.elapsed, mark.time, mark.service = head.elapsed, time, NO_HASH
        mark.service_count, mark.service_seconds, mark.level = 0.0, 0.0, NO_LEVEL
        mark.telemetry = _category(values, meanings.span, event) != NO_VALUE
        if row.fresh and meanings.span >= 0:
            state.key_shapes[row.key_row].reworded, state.key_shapes[row.key_row].calls = False, NO_HASH

        name = _category(values, meanings.service, event)
        name, column = (event.source, SOURCE_COLUMN) if name == NO_VALUE else (name, meanings.service)
        whole = strings.find(state.keys, key_of(name, WHOLE, NO_HASH, NO_HASH))
        number = signed(state.series[whole].service) if whole >= 0 else -1
        if row.token == END_ID:  # it says nothing of the time, as a time-out may have made it
            event.service = number
            mark.service = state.services[number].name if number >= 0 else NO_HASH
            if mark.telemetry and number >= 0:
                state.services[number].now = state.services[number].clock
                event.time = state.services[number].time
                history.locate(event, event.time)
                _count_shapes(state, event, row)
        else:
            if number < 0:
                number = admission.add_service(state, name, event.source, event.position)
                if number >= 0:
                    _note_birth(state, event, signed(state.services[number].whole), signed(column))
            if number >= 0:
                service = state.services[number]
                if not head.is_heard:
                    clocks.hear(state, number, time)
                    if state.series[service.whole].paused:
                        hits.resume(state, service, event.source)
                head.is_heard = True
                if service.due <= service.clock:
                    timers.ring(state, service, service.clock)
                if head.due <= head.elapsed and not head.signals:
                    timers.ring_all(state)
                if head.signals:
                    head.stopped = True
                    return at
                head.is_heard, service.now, event.service = False, service.clock, number
                event.time = time if service.time - HOUR < time < service.time else service.time
                history.locate(event, event.time)
                _count(state, columns, values, row)
                head.due = min(head.due, clocks.due_elapsed(service))
                mark.elapsed, mark.service, mark.level = head.elapsed, service.name, event.level
                mark.telemetry |= event.is_reading
                mark.service_count = state.series[service.whole].count
                mark.service_seconds = service.clock if service.timed else 0.0
        if head.signals or head.is_full or head.births or is_scan_due(head, position + at):
            head.stopped = True
            return at + 1
    return len(rows)


@inline
def is_scan_due(head: Record, position: int) -> bool:
    return bool(
        head["elapsed"] >= head["scan_time"] + _SCAN_SECONDS
        and (head["scan_values"] >= _SCAN_VALUES or position >= head["scan_position"] + _SCAN_EVENTS)
    )
