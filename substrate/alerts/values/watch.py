"""The loop over a stride's numbers. It stops after an event that calls for a decision, which Python makes."""

import math
from typing import NamedTuple

import numpy as np

from reverie.substrate.alerts.values.gauges import READY_READINGS, read_gauge
from reverie.substrate.alerts.values.series import (
    FIRST_VIEW,
    GROW,
    KNOWN_VALUES,
    RECENT_VALUES,
    SETTLE,
    find_series,
)
from reverie.substrate.alerts.values.shifts import Steps, start_second, steps_of, weigh_recovery, weigh_shifts
from reverie.substrate.alerts.values.tables import ValueTables
from reverie.substrate.alerts.values.usual import NUMBER, take_sample
from reverie.substrate.arithmetic import GOLDEN, Hash, mix
from reverie.substrate.compiled import (
    Array,
    Record,
    bits_float,
    index,
    inline,
    kernel,
    routine,
    signed,
)
from reverie.substrate.part import MISSING

MAX_VALUE = 1e100  # larger ones count as this, so that sums and ranges stay finite
UNTIMED_GAP_SECONDS = 0.25  # with no times, values are taken to come this far apart
_LATE_SECONDS = 300.0  # a time further back than this is a clock that was set, not a late event

_GAUGE_GAP_SECONDS = 20.0  # at a quicker pace, one wild value is noise
_BEAT_TOLERANCE = 0.2  # a tenth of random gaps are this like the one before
_GAUGE_STEADINESS, _STEADINESS_VALUES = 0.3, 256

# A change is the new usual once it has lasted as long as the series had, within these limits.
_MIN_LASTING_SECONDS, _MAX_LASTING_SECONDS = 600.0, 3600.0
_LASTING_VALUES, _LASTING_READINGS = 48, 144


class NumberColumns(NamedTuple):
    attributes: Array  # those that are watched
    # The whole batch's.
    values: Array
    sources: Array
    first: int  # the stride's place in it


@inline
def _is_repeat(series: Record, key: Hash, bits: Hash) -> bool:
    """A case's amount is one value, however many of its events state it. A series of one key has no cases."""
    if series.count == 0:
        series.first_key = key
    if key == series.first_key:
        return False
    at, known = key % index(KNOWN_VALUES), mix(key + bits)
    repeat, series.known[at] = series.known[at] == known, known
    return bool(repeat)


@inline
def _arrive(series: Record, value: float, time: float, key: Hash, position: int) -> None:
    gap = 0.0 if series.timed else UNTIMED_GAP_SECONDS
    if not math.isnan(time):
        gap = max(time - series.time, 0.0) if series.timed else 0.0
        if time > series.time or time < series.time - _LATE_SECONDS or not series.timed:
            series.time, series.timed = time, True
    series.count += 1
    if gap >= _GAUGE_GAP_SECONDS or series.steadiness > 0:
        steady = gap >= _GAUGE_GAP_SECONDS and abs(gap - series.gap) <= _BEAT_TOLERANCE * gap
        steady &= key == series.key
        series.steadiness += (steady - series.steadiness) / min(series.count, _STEADINESS_VALUES)
    series.clock += gap
    series.gap, series.key, series.position = gap, key, position
    series.recent[index(series.count) % index(RECENT_VALUES)] = value
    if series.clock >= series.second_end:
        start_second(series, value)


@routine
def _set_aside(words: Array, words_before: Array, row: int, used: bool) -> None:
    """Copy a gauge. One that its series has not used yet may be left over from another."""
    for word in range(words.shape[1]):
        words_before[index(row), word] = words[index(row), word] = words[index(row), word] * used


@routine
def _follow_episode(series: Record, value: float, learn: bool) -> None:
    if series.recovery == 0:
        series.recovery_clock, series.recovery_count = series.clock, series.count
    if abs(value - series.usual) > abs(series.extreme - series.usual):
        series.extreme = value
    if series.request or series.recovery > 0:
        return
    count = series.count - series.first_count
    lasting_seconds = min(max(series.began, _MIN_LASTING_SECONDS), _MAX_LASTING_SECONDS)
    lasting_count = _LASTING_VALUES if series.cause < FIRST_VIEW else _LASTING_READINGS
    if learn and count >= lasting_count and series.clock - series.began >= lasting_seconds:
        series.request = SETTLE
    elif count >= series.next_growth:
        series.request = GROW


@inline
def _judge(series: Record, attribute: Record, value: float, steps: Steps, gauge: bool, learn: bool) -> None:
    if series.troubled:
        if not gauge:
            weigh_recovery(series, steps)
        _follow_episode(series, value, learn)
        return
    # A gauge's views know the daily cycle, but leave sizes and durations a wide margin.
    viewed = gauge and attribute.kind == NUMBER and series.readings > READY_READINGS
    shifts = series.ready and not series.rising and not viewed
    if not (shifts and weigh_shifts(series, steps)) and not series.request and learn:
        series.until_sample -= 1


@kernel
def watch(
    tables: ValueTables,
    numbers: NumberColumns,
    events: Array,
    stamps: Array,
    first_position: int,
    learn: bool,
    start: int,
) -> int:
    """Go on from event `start`. Returns the place of the one that it stopped after, or else their number."""
    table, progress = tables.table, tables.progress[0]
    progress.requests = 0
    for at in range(start, len(events)):
        event, position = events[index(at)], first_position + at
        time = stamps[index(at)].time if len(stamps) else math.nan
        place = index(numbers.first + at)
        source = numbers.sources[place if len(numbers.sources) > 1 else index(0)]
        for number in range(len(numbers.attributes)):
            attribute = numbers.attributes[index(number)]
            bits = numbers.values[index(attribute.column), place]
            if bits == MISSING:
                continue
            value = min(max(bits_float(signed(bits)), -MAX_VALUE), MAX_VALUE)
            named = mix(source * GOLDEN + attribute.name)
            own_row = find_series(table, mix(named + event.text) | np.uint64(1), position, learn)
            if own_row >= 0:
                if attribute.kind == NUMBER and _is_repeat(table.series[index(own_row)], event.key, bits):
                    continue
                _arrive(table.series[index(own_row)], value, time, event.key, position)
            # A source's sizes or durations are of one kind, whatever their tokens. Other numbers need not be.
            source_row = -1
            if attribute.kind != NUMBER and not (own_row >= 0 and table.series[index(own_row)].rising):
                source_row = find_series(table, named | np.uint64(1), position, learn)
            if source_row >= 0:
                _arrive(table.series[index(source_row)], value, time, event.key, position)
                table.series[index(source_row)].steadiness = 0.0
            # Each value is measured against its own token's usual, where that is known. So a source has not
            # slowed down merely because its slow requests have become more common.
            known = own_row >= 0 and (source_row < 0 or table.series[index(own_row)].ready)
            if not known and source_row < 0:
                continue
            steps = steps_of(table.series[index(own_row if known else source_row)], value)
            for turn in range(2):
                row = own_row if turn else source_row
                if row < 0:
                    continue
                series = table.series[index(row)]
                gauge = (
                    series.cause >= FIRST_VIEW if series.troubled else series.steadiness >= _GAUGE_STEADINESS
                )
                if gauge:
                    if not series.troubled:
                        _set_aside(tables.gauge_words, tables.gauge_words_before, row, series.readings > 0)
                    before = tables.gauges_before[index(row)]
                    read_gauge(series, tables.gauges[index(row)], before, attribute, value, learn)
                _judge(series, attribute, value, steps, gauge, learn)
                if series.until_sample < 0:
                    take_sample(series, attribute, value)
                if series.request:
                    request = tables.requests[index(progress.requests)]
                    request.row, request.source_row, request.column = row, source_row, attribute.column
                    progress.requests += 1
        if progress.requests or time >= progress.due_time or position >= progress.due_position:
            return at
    return len(events)
