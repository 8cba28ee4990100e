"""Counts one event in one series: finds its row, weighs the hit, and adds it to the history."""

from reverie.substrate.alerts.series import admission, evidence, history, timers
from reverie.substrate.alerts.series.admission import key_of
from reverie.substrate.alerts.series.levels import ERROR
from reverie.substrate.alerts.series.state import (
    ERRORS,
    EVENTS,
    FALLEN,
    INSTANCE,
    LOST,
    MIN_SECONDS,
    MISSING,
    READING,
    RISEN,
    SLICE,
    SeriesState,
)
from reverie.substrate.arithmetic import Hash
from reverie.substrate.compiled import Record, flag, inline, layout, routine, signed
from reverie.substrate.stream import strings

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


@routine
def resume(state: SeriesState, service: Record, source: Hash) -> None:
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
def record(state: SeriesState, series: Record, event: Record, value: float, is_mean: bool) -> None:
    if state.services[event.service].timed:
        if series.history < 0:
            admission.give_history(state, series)
        if series.history >= 0:
            history.record(state.histories[series.history], event, value, is_mean)


@inline
def note_place(series: Record, event: Record) -> None:
    series.token, series.source, series.position = event.token, event.source, event.position
    series.file, series.line, series.event_time = event.file, event.line, event.given_time


@routine
def hit(state: SeriesState, row: int, event: Record) -> None:
    series, service = state.series[row], state.services[event.service]
    if series.parent < 0 and service.strays > 0:  # it is not known yet when this came
        series.count, series.held_hits = series.count + 1.0, series.held_hits + 1.0
        record(state, series, event, 1.0, flag(False))
        return
    if admission.may_be_missed(series):
        if series.paused:
            series.source = event.source  # so that the source which it last came from stays paused
            resume(state, service, event.source)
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
    note_place(series, event)
    if evidence.weigh(state, series, event.position):
        if series.measure == EVENTS and series.subject in (INSTANCE, SLICE):  # its tokens tell more
            evidence.restart(state, series, 1.0 if not service.troubles[EVENTS] else -1.0)
        else:
            timers.signal(state, row, signed(RISEN))
    record(state, series, event, 1.0, flag(False))


@routine
def count_measure(state: SeriesState, row: int, trials: int, measure: int, event: Record) -> None:
    """Count an event in another measure of a subject, as one of those `trials`."""
    own, parent = signed(state.series[row].kin[measure]), signed(state.series[row].kin[trials])
    if own < 0 and parent >= 0:
        own = admission.add_measure(state, row, parent, measure, event.position)
    if own >= 0 and measure >= ERRORS:
        if measure != ERRORS or not event.key or event.key != state.series[own].key:  # once for each request
            state.series[own].key = event.key
            hit(state, own, event)
    elif own >= 0:
        state.series[own].count += 1.0
        record(state, state.series[own], event, 1.0, flag(False))


@routine
def measure_all(state: SeriesState, trials: int, measure: int, event: Record) -> None:
    event.measures |= (measure >= ERRORS) << measure
    for at in range(event.subjects):
        count_measure(state, signed(state.subjects[at]), trials, measure, event)


@inline
def find(state: SeriesState, event: Record, subject: int, name: Hash, value: Hash, level: int) -> int:
    """An error has a series of its own, even if its token also comes at other levels."""
    key = key_of(state.services[event.service].seed, subject + 8 * (level >= ERROR), name, value)
    row = strings.find(state.keys, key)
    if row >= 0:
        return row
    return admission.add_subject(
        state, key, event.service, signed(subject), name, value, level, event.position
    )
