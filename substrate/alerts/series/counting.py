"""The loop: counts each event in the series of its service, its slices, its token and its numbers.

It stops whenever a series signals, so that Python can decide what that means.
"""

import math

import numpy as np

from reverie.substrate.alerts.series import admission, clocks, evidence, gauges, history, numbers, timers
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
    FALLEN,
    HIGH,
    HOUR,
    INSTANCE,
    LOST,
    LOW,
    MAX_SLICES,
    MIN_SECONDS,
    MISSING,
    NUMBER,
    READING,
    REFUSED,
    REQUESTS,
    RISEN,
    SETTLING_SECONDS,
    SHAPE,
    SLICE,
    SLOW,
    STRAYED,
    TIMED,
    TOKEN,
    WHOLE,
    SeriesState,
)
from reverie.substrate.alerts.units import DURATION
from reverie.substrate.arithmetic import GOLDEN, Hash, log2, mix
from reverie.substrate.compiled import (
    Array,
    Bundle,
    Record,
    bits_float,
    flag,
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
NUMBERING = layout(column="i8", name="u8", kind="i8", noise="f8", is_reading="?")
# What the rest of the alerts need to know of each event.
MARK = layout(
    elapsed="f8", time="f8", service="u8", service_count="f8", service_seconds="f8", level="u1", telemetry="?"
)
# The event that is being counted.
EVENT = layout(
    at="i8",  # in its batch
    position="i8",
    service="i8",
    token="u8",
    key="u8",
    source="u8",
    instance="u8",
    file="u8",
    line="i8",
    time="f8",  # its service's, unless it is only a little late
    given_time="f8",  # 0: none
    level="i8",
    subjects="i8",
    is_reading="?",
    measures="i8",  # a bit for each harm that it shows
    value="f8",
    usual="f8",
    kind="u8",
    **history.MOMENT,
)

SOURCE_COLUMN = -1  # of a birth
_YOUNG_SECONDS = 120.0  # a token that is so new may be an old one, reworded
_SCAN_SECONDS, _SCAN_VALUES, _SCAN_EVENTS = 2 * HOUR, 200, 5000  # either count will do
_REFUSALS = (401, 403, 429)
_FAREWELLS = 3.0  # a token that has come no more often for each instance may be a farewell
_NO_HASH = np.uint64(0)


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
def _resume(state: SeriesState, service: Record, source: Hash) -> None:
    """A source is being read again. If what it wrote is lost, its gaps start from here."""
    row = service.first
    while row >= 0:
        series = state.series[row]
        if series.paused and (series.source == source or series.parent < 0):
            if series.paused == LOST:
                series.last_time = series.beat_time = service.clock
                series.last_misses, series.job_due = evidence.misses_of(state, series), 0.0
            series.paused = READING
        row = series.next
    service.due = min(service.due, service.clock + MIN_SECONDS)


@inline
def _record(state: SeriesState, series: Record, event: Record, value: float, is_mean: bool) -> None:
    if state.services[event.service].timed:
        if series.history < 0:
            admission.give_history(state, series)
        if series.history >= 0:
            history.record(state.histories[series.history], event, value, is_mean)


@inline
def _note_place(series: Record, event: Record) -> None:
    series.token, series.source, series.position = event.token, event.source, event.position
    series.file, series.line, series.event_time = event.file, event.line, event.given_time


@routine
def _hit(state: SeriesState, row: int, event: Record) -> None:
    series, service = state.series[row], state.services[event.service]
    if series.parent < 0 and service.strays > 0:  # it is not known yet when this came
        series.count, series.held_hits = series.count + 1.0, series.held_hits + 1.0
        _record(state, series, event, 1.0, flag(False))
        return
    if admission.may_be_missed(series):
        if series.paused:
            series.source = event.source  # so that the source which it last came from stays paused
            _resume(state, service, event.source)
        if service.timed and service.strays <= 0:
            timers.hear(series, service, event.instance)
        else:
            service.due = min(service.due, service.clock + series.wait)
        if series.missing:  # its gap is not learned here, but by its episode
            timers.signal(state, row, signed(MISSING))
            series.missing, series.last_time = False, service.clock
            series.last_misses = evidence.misses_of(state, series) - (series.parent >= 0)
            if series.parent < 0:
                service.resumed = service.due = service.clock
                service.fall *= service.slumped
        if series.parent < 0 and service.timed and timers.has_slumped(series, service):
            timers.signal(state, row, signed(FALLEN))
    _note_place(series, event)
    if evidence.weigh(state, series, event.position):
        if series.measure == EVENTS and series.subject in (INSTANCE, SLICE):  # its tokens tell more
            evidence.restart(state, series, 1.0 if not service.troubles[EVENTS] else -1.0)
        else:
            timers.signal(state, row, signed(RISEN))
    _record(state, series, event, 1.0, flag(False))


@routine
def _measure(state: SeriesState, row: int, trials: int, measure: int, event: Record) -> None:
    """Count an event in another measure of a subject, as one of those `trials`."""
    own, parent = signed(state.series[row].kin[measure]), signed(state.series[row].kin[trials])
    if own < 0 and parent >= 0:
        own = admission.add_measure(state, row, parent, measure, event.position)
    if own >= 0 and measure >= ERRORS:
        if measure != ERRORS or not event.key or event.key != state.series[own].key:  # once for each request
            state.series[own].key = event.key
            _hit(state, own, event)
    elif own >= 0:
        state.series[own].count += 1.0
        _record(state, state.series[own], event, 1.0, flag(False))


@routine
def _measure_all(state: SeriesState, trials: int, measure: int, event: Record) -> None:
    event.measures |= (measure >= ERRORS) << measure
    for at in range(event.subjects):
        _measure(state, signed(state.subjects[at]), trials, measure, event)


@inline
def _find(state: SeriesState, event: Record, subject: int, name: Hash, value: Hash, level: int) -> int:
    """An error has a series of its own, even if its token also comes at other levels."""
    key = key_of(state.services[event.service].seed, subject + 8 * (level >= ERROR), name, value)
    row = strings.find(state.keys, key)
    if row >= 0:
        return row
    return admission.add_subject(
        state, key, event.service, signed(subject), name, value, level, event.position
    )


@routine
def _count_slice(
    state: SeriesState, event: Record, subject: int, name: Hash, value: Hash, column: int
) -> int:
    row, service = _find(state, event, subject, name, value, signed(NO_LEVEL)), state.services[event.service]
    if row < 0:
        return row
    if not state.series[row].count:
        _note_birth(state, event, row, column)
        if subject == INSTANCE and service.clock > SETTLING_SECONDS and service.timed:
            timers.signal(state, row, signed(ARRIVED))
    _hit(state, row, event)
    state.subjects[event.subjects], event.subjects = row, event.subjects + 1
    return row


@inline
def _count_token(state: SeriesState, event: Record, is_needed: bool) -> bool:
    """Says whether the token is new to its service."""
    row, service = (
        _find(state, event, TOKEN, _NO_HASH, event.token, event.level),
        state.services[event.service],
    )
    if row < 0:
        return True
    series = state.series[row]
    if not series.count:
        series.wakes, series.needed = event.level >= ERROR, is_needed
    _hit(state, row, event)
    if event.level < ERROR and series.count <= _FAREWELLS * (1.0 + service.arrivals) + series.runs:
        for at in range(event.subjects):
            state.series[state.subjects[at]].unusual_count = state.series[state.subjects[at]].count
    return bool(event.level < ERROR and service.clock - series.born < min(_YOUNG_SECONDS, series.born))


@routine
def _take_value(state: SeriesState, event: Record, row: int, numbering: Record, bits: Hash) -> bool:
    """Says whether there is a value to judge."""
    series, service = state.series[row], state.services[event.service]
    number = state.numbers[series.number]
    number.kind, number.noise = numbering.kind, numbering.noise
    if numbers.is_repeat(number, series.count, event.key, bits):
        return False
    raw = min(max(bits_float(signed(bits)), -numbers.MAX_VALUE), numbers.MAX_VALUE)
    gap = service.clock - series.last_time if service.timed else 0.0
    value = numbers.arrive(number, series.count, gap, event.key, raw)
    series.count, series.last_time = series.count + 1.0, service.clock
    _note_place(series, event)
    if math.isnan(value):
        return False
    state.head[0].scan_values += 1
    numbers.follow(number, series.count, value)
    # A few long durations must not stand for the rest, so their mean is geometric.
    _record(
        state,
        series,
        event,
        log2(max(value, number.noise / 50)) if number.kind == DURATION else value,
        flag(True),
    )
    return True


@inline
def _is_in_doubt(state: SeriesState, series: Record, measure: int) -> bool:
    if series.kin[measure] < 0:
        return False
    side, service = state.series[series.kin[measure]], state.services[series.service]
    lately = series.count - side.count - side.last_misses < 4
    return bool(
        side.troubled
        or (lately and 3 * side.evidence[1] > side.limit)
        or (measure == SLOW and service.troubles[SLOW])
    )


@inline
def _sample(state: SeriesState, series: Record, high: int) -> None:
    number = state.numbers[series.number]
    if state.head[0].learn and not (
        number.ready and (_is_in_doubt(state, series, high) or _is_in_doubt(state, series, LOW))
    ):
        number.until_sample -= 1
        if number.until_sample < 0:
            numbers.take_sample(number, series.count, state.services[series.service].clock)


@routine
def _time_work(state: SeriesState, event: Record, row: int) -> None:
    """Count an event as slow or not in its service and slices, by the number in `row`."""
    number = state.numbers[state.series[row].number]
    event.value, event.usual, event.kind = number.latest, number.median, state.keys.rows[row].hash
    _measure_all(state, signed(EVENTS), signed(TIMED), event)
    if number.latest > number.high:
        _measure_all(state, signed(TIMED), signed(SLOW), event)


@routine
def _count_number(
    state: SeriesState, event: Record, numbering: Record, kind: Hash, bits: Hash, is_work: bool
) -> None:
    """`is_work` marks the duration of the event itself, which is slow or not for its slices too."""
    service, high = state.services[event.service], signed(SLOW if is_work else HIGH)
    row = _find(state, event, NUMBER, numbering.name + kind, event.token, signed(NO_LEVEL))
    if row >= 0:
        state.series[row].name = numbering.name
        if not _take_value(state, event, row, numbering, bits):
            return
    overall = _find(state, event, NUMBER, numbering.name, _NO_HASH, signed(NO_LEVEL)) if is_work else -1
    if overall >= 0 and _take_value(state, event, overall, numbering, bits):
        every = state.numbers[state.series[overall].number]
        # A kind that is too rare to have a usual of its own is judged by that of them all.
        if every.ready and (row < 0 or state.series[row].count < numbers.FEW_SAMPLES):
            _time_work(state, event, overall)
        _sample(state, state.series[overall], high)
    if row < 0:
        return
    series = state.series[row]
    number = state.numbers[series.number]
    value, is_viewed = number.latest, False
    if numbers.is_gauge(number):
        is_viewed = number.view_counts[0] > gauges.READY_READINGS and number.kind != DURATION
        if gauges.read_gauge(number, series.count, service.clock, event.time, state.head[0].learn):
            timers.signal(state, row, signed(STRAYED))
    if number.ready and not is_viewed:
        if not number.low <= value <= number.high:
            side = signed(value < number.low)
            is_stale = number.recent[side] >= number.low if side else number.recent[side] <= number.high
            number.recent[side] += (value - number.recent[side]) / (1.0 if is_stale else 4.0)
            _measure(state, row, signed(EVENTS), high if value > number.high else signed(LOW), event)
        if is_work:
            _time_work(state, event, row)
    _sample(state, series, high)


@inline
def _note_harm(state: SeriesState, event: Record) -> None:
    head, service = state.head[0], state.services[event.service]
    harm, head.harms = state.harms[head.harms % len(state.harms)], head.harms + 1
    harm.service, harm.measures, harm.clock = service.seed, event.measures, service.clock
    harm.value, harm.usual, harm.kind = event.value, event.usual, event.kind
    harm.token, harm.file, harm.line = event.token, event.file, event.line
    harm.position, harm.event_time = event.position, event.given_time
    for at in range(MAX_SLICES):
        harm.slices[at] = (
            state.keys.rows[state.subjects[at + 1]].hash if at + 1 < event.subjects else _NO_HASH
        )


@inline
def _status(state: SeriesState, meanings: Record, values: Array, event: Record) -> int:
    bits = _category(values, meanings.status, event)
    status = bits_float(signed(bits)) if meanings.numeric_status else code_of(state.levels, bits)
    return signed(status) if LEAST_STATUS <= status < PAST_STATUS else 0


@routine
def _count(state: SeriesState, columns: Columns, values: Array, row: Record) -> None:
    meanings, event = columns.meanings[0], columns.event[0]
    service, shape = state.services[event.service], state.key_shapes[row.key_row]
    status, is_traced = (
        _status(state, meanings, values, event),
        _category(values, meanings.span, event) != NO_VALUE,
    )
    level = code_of(state.levels, _category(values, meanings.level, event))
    level = level if level <= FATAL else NO_LEVEL
    event.level = (
        max(level, ERROR) if status >= 500 else level or (ROUTINE if status or is_traced else NO_LEVEL)
    )
    event.measures, event.subjects, state.subjects[0] = 0, 1, service.whole
    event.value, event.usual, event.kind, event.is_reading = 0.0, 0.0, _NO_HASH, False
    instance = _category(values, meanings.instance, event)
    event.instance, column = (
        (event.source, SOURCE_COLUMN) if instance == NO_VALUE else (instance, meanings.instance)
    )
    _hit(state, signed(service.whole), event)
    if event.instance != service.name:
        own = _count_slice(state, event, signed(INSTANCE), _NO_HASH, event.instance, signed(column))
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
        _measure_all(state, signed(EVENTS), signed(REQUESTS), event)
    if event.level >= ERROR:
        _measure_all(
            state, signed(REQUESTS if is_request else EVENTS), signed(FAILED if is_request else ERRORS), event
        )
    elif status in _REFUSALS:
        _measure_all(state, signed(REQUESTS), signed(REFUSED), event)
    route = _category(values, meanings.route, event)
    for numbering in columns.numberings:
        bits = _category(values, numbering.column, event)
        if bits != NO_VALUE:
            is_work = numbering.column == meanings.duration and not numbering.is_reading
            kind = event.instance if numbering.is_reading and event.instance != service.name else route
            _count_number(state, event, numbering, (kind - NO_VALUE) * GOLDEN, bits, is_work)
    if event.measures:
        _note_harm(state, event)


@routine
def _count_shapes(state: SeriesState, event: Record, row: Record) -> None:
    """A traced request has ended with its entry. Its set of calls is counted, and so is that of all its steps."""
    service, shape = state.services[event.service], state.key_shapes[row.key_row]
    whole = state.series[service.whole]
    event.token = whole.token
    entry = strings.find(state.keys, key_of(service.seed, TOKEN, _NO_HASH, event.token))
    if entry < 0 or state.series[entry].position != whole.position:  # it failed, which says enough
        return
    for steps in shape.calls, row.members:
        own = _find(state, event, SHAPE, event.token, mix(steps), signed(NO_LEVEL))
        if own >= 0:
            series = state.series[own]
            if not series.count:
                series.parent, series.last_misses = entry, state.series[entry].count - 1.0
                series.usual_trials, series.needed = series.last_misses, True
                evidence.tune(state, series)
            series.needed &= steps == shape.calls or not shape.reworded
            _hit(state, own, event)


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
    """Count the rows from `start` on, and return how many of all are done. `first` is their place in the batch."""
    head, meanings, event = state.head[0], columns.meanings[0], columns.event[0]
    for at in range(start, len(rows)):
        row, mark, place = rows[index(at)], marks[index(at)], index(first + at)
        event.at, event.position, event.token, event.key = (
            first + at,
            position + at,
            row.text,
            _NO_HASH if row.own_stream else row.key,
        )
        event.source = sources[place if len(sources) > 1 else index(0)]
        event.file, event.line = (
            files[place if len(files) > 1 else index(0)],
            lines[place] if len(lines) else 0,
        )
        time = stamps[index(at)].time if len(stamps) else math.nan
        event.given_time = 0.0 if math.isnan(time) else time
        mark.elapsed, mark.time, mark.service = head.elapsed, time, _NO_HASH
        mark.service_count, mark.service_seconds, mark.level = 0.0, 0.0, NO_LEVEL
        mark.telemetry = _category(values, meanings.span, event) != NO_VALUE
        if row.fresh and meanings.span >= 0:
            state.key_shapes[row.key_row].reworded, state.key_shapes[row.key_row].calls = False, _NO_HASH

        name = _category(values, meanings.service, event)
        name, column = (event.source, SOURCE_COLUMN) if name == NO_VALUE else (name, meanings.service)
        whole = strings.find(state.keys, key_of(name, WHOLE, _NO_HASH, _NO_HASH))
        number = signed(state.series[whole].service) if whole >= 0 else -1
        if row.token == END_ID:  # it says nothing of the time, as a time-out may have made it
            event.service = number
            mark.service = state.services[number].name if number >= 0 else _NO_HASH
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
                        _resume(state, service, event.source)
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
