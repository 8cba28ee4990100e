"""Gives a new service, subject or measure its row, if there is room. What matters most gets the last room."""

import numpy as np

from reverie.substrate.alerts.series import evidence
from reverie.substrate.alerts.series.levels import ERROR
from reverie.substrate.alerts.series.state import (
    ATTRIBUTE,
    ERRORS,
    EVENTS,
    INSTANCE,
    LOST,
    MEASURES,
    NEVER,
    NO_HASH,
    NUMBER,
    SLICE,
    TOKEN,
    WHOLE,
    SeriesState,
)
from reverie.substrate.arithmetic import GOLDEN, Hash, mix
from reverie.substrate.compiled import Record, index, inline, routine, signed
from reverie.substrate.stream import strings

MAX_VALUES = 100  # of one attribute in one service
_COMMON_ROOM = 0.75  # of a table. The rest is kept for services, instances and errors.


@inline
def key_of(seed: Hash, subject: int, name: Hash, value: Hash) -> Hash:
    """Part of the stored format."""
    return mix(seed + name + np.uint64(subject)) + value


@inline
def may_be_missed(series: Record) -> bool:
    return (series["measure"] == EVENTS) & (series["subject"] <= TOKEN) & (series["level"] < ERROR)  # type: ignore[no-any-return]


@inline
def _has_room(state: SeriesState, is_vital: bool, position: int) -> bool:
    head = state.head[0]
    if state.keys.head[0].count < len(state.series) * (1.0 if is_vital else _COMMON_ROOM):
        return True
    head.unwatched_series += 1
    head.is_full |= position >= head.tidy_position
    return False


@routine
def _add(state: SeriesState, key: Hash, number: int, parent: int, subject: int, measure: int) -> int:
    """It has had no hit so far, which is its usual."""
    row = strings.add(state.keys, key, signed(0), signed(0))
    series, service = state.series[row], state.services[number]
    series.service, series.parent, series.subject, series.measure = number, parent, subject, measure
    series.next = series.history = series.number = -1
    for other in range(MEASURES):
        series.kin[other] = -1
    series.kin[measure] = row
    series.born = series.beat_time = series.last_time = service.clock
    if parent >= 0:
        series.last_misses = max(state.series[parent].count - 1.0, 0.0)
        if subject >= TOKEN or measure >= ERRORS:
            series.usual_trials = max(series.last_misses - state.series[parent].first_count, 0.0)
            series.usual_seconds = service.clock - state.series[parent].born
    return row


@routine
def give_history(state: SeriesState, series: Record) -> None:
    head, service = state.head[0], state.services[series.service]
    is_vital = series.subject == WHOLE or series.level >= ERROR
    if head.histories < len(state.histories) * (1.0 if is_vital else _COMMON_ROOM):
        series.history, head.histories = head.histories, head.histories + 1
        # One that has only now had its first hit is known to have had none before.
        parent = state.series[series.parent].history if series.parent >= 0 and series.count <= 1 else -1
        state.histories[series.history].since = state.histories[parent].since if parent >= 0 else service.time


@routine
def add_service(state: SeriesState, name: Hash, source: Hash, position: int) -> int:
    """Returns its number, or -1. A source that was a service by itself gives its past to the one it joins."""
    head, key = state.head[0], key_of(name, WHOLE, NO_HASH, NO_HASH)
    former = strings.find(state.keys, key_of(source, WHOLE, NO_HASH, NO_HASH))
    number = signed(state.series[former].service) if former >= 0 else -1
    if number >= 0 and state.services[number].name == source and _has_room(state, True, position):
        _add(state, key, number, former, signed(ATTRIBUTE), signed(EVENTS))  # it only finds the service
        state.services[number].name = name
        return number
    if head.services == len(state.services) or not _has_room(state, True, position):
        head.unwatched_services += 1
        head.is_full |= position >= head.tidy_position
        return -1
    number, head.services = head.services, head.services + 1
    service = state.services[number]
    service.name, service.seed, service.due, service.look_at = name, name, NEVER, NEVER
    service.whole = service.first = _add(state, key, number, signed(-1), signed(WHOLE), signed(EVENTS))
    service.furthest = service.arrived = -NEVER
    state.series[service.whole].needed = True
    evidence.tune(state, state.series[service.whole])
    return signed(number)


@routine
def _admits_value(state: SeriesState, number: int, name: Hash, position: int) -> bool:
    key = key_of(state.services[number].seed, ATTRIBUTE, name, NO_HASH)
    row = strings.find(state.keys, key)
    if row < 0:
        row = _add(
            state, key, number, signed(state.services[number].whole), signed(ATTRIBUTE), signed(EVENTS)
        )
        state.series[row].name = name
    attribute = state.series[row]
    attribute.count, attribute.position = attribute.count + 1, position
    state.head[0].crowded_attributes |= attribute.count > MAX_VALUES
    return bool(attribute.count <= MAX_VALUES)


@routine
def add_subject(
    state: SeriesState,
    key: Hash,
    number: int,
    subject: int,
    name: Hash,
    value: Hash,
    level: int,
    position: int,
) -> int:
    """Returns its row, or -1."""
    head, service, rows = state.head[0], state.services[number], state.keys.head[0].count
    is_vital = subject == INSTANCE or level >= ERROR
    # A value must come twice, or ids would crowd out the rest. So must a token, when room is short.
    sighting = key % index(len(state.sightings))
    if (
        not is_vital
        and (subject == SLICE or 2 * rows > len(state.series))
        and state.sightings[sighting] != key
    ):
        state.sightings[sighting] = key
        return -1
    if not _has_room(state, is_vital, position):
        return -1
    if subject == SLICE and not _admits_value(state, number, name, position):
        return -1
    if subject == NUMBER and head.numbers == len(state.numbers):
        head.unwatched_numbers += 1
        head.is_full |= position >= head.tidy_position
        return -1
    row = _add(state, key, number, signed(service.whole), subject, signed(EVENTS))
    series = state.series[row]
    series.name, series.value, series.level = name, value, level
    if subject == NUMBER:
        series.number, head.numbers = head.numbers, head.numbers + 1
    if may_be_missed(series):
        series.next, service.first = service.first, row
    former = strings.find(state.keys, key_of(value, WHOLE, NO_HASH, NO_HASH)) if subject == INSTANCE else -1
    if former >= 0 and former != service.whole:  # it was a service by itself, which will not be heard again
        state.series[former].paused = LOST
    evidence.tune(state, series)
    return row


@routine
def add_measure(state: SeriesState, row: int, parent: int, measure: int, position: int) -> int:
    """Another measure of the subject in `row`. Returns its row, or -1."""
    subject = state.series[row]
    if not _has_room(state, subject.subject == WHOLE, position):
        return -1
    key = mix(state.keys.rows[row].hash + GOLDEN * np.uint64(measure))
    subject.kin[measure] = _add(state, key, signed(subject.service), parent, signed(subject.subject), measure)
    series = state.series[subject.kin[measure]]
    series.name, series.value, series.kin[EVENTS] = subject.name, subject.value, row
    evidence.tune(state, series)
    return signed(subject.kin[measure])
