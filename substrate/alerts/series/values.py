"""Counts an event's numbers: each value is judged as a gauge's reading, or against its usual bounds."""

import math

from reverie.substrate.alerts.series import gauges, hits, numbers, timers
from reverie.substrate.alerts.series.levels import NO_LEVEL
from reverie.substrate.alerts.series.state import (
    EVENTS,
    HIGH,
    LOW,
    NO_HASH,
    NUMBER,
    SLOW,
    STRAYED,
    TIMED,
    SeriesState,
)
from reverie.substrate.alerts.units import DURATION
from reverie.substrate.arithmetic import Hash, log2
from reverie.substrate.compiled import Record, bits_float, flag, inline, layout, routine, signed

NUMBERING = layout(column="i8", name="u8", kind="i8", noise="f8", is_reading="?")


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
    hits.note_place(series, event)
    if math.isnan(value):
        return False
    state.head[0].scan_values += not event.key or event.is_reading
    numbers.follow(number, series.count, value)
    # A few long durations must not stand for the rest, so their mean is geometric.
    hits.record(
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
    hits.measure_all(state, signed(EVENTS), signed(TIMED), event)
    if number.latest > number.high:
        hits.measure_all(state, signed(TIMED), signed(SLOW), event)


@routine
def count_number(
    state: SeriesState, event: Record, numbering: Record, kind: Hash, bits: Hash, is_work: bool
) -> None:
    """`is_work` marks the duration of the event itself, which is slow or not for its slices too."""
    service, high = state.services[event.service], signed(SLOW if is_work else HIGH)
    row = hits.find(state, event, NUMBER, numbering.name + kind, event.token, signed(NO_LEVEL))
    if row >= 0:
        state.series[row].name = numbering.name
        if not _take_value(state, event, row, numbering, bits):
            return
    overall = hits.find(state, event, NUMBER, numbering.name, NO_HASH, signed(NO_LEVEL)) if is_work else -1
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
            hits.count_measure(
                state, row, signed(EVENTS), high if value > number.high else signed(LOW), event
            )
        if is_work:
            _time_work(state, event, row)
    _sample(state, series, high)
