"""What becomes of an episode: whether it is announced, how it ends, and what is learned from it."""

from typing import NamedTuple

import numpy as np

from reverie.substrate.alerts.notices import Notice
from reverie.substrate.alerts.values import episodes, reasons
from reverie.substrate.alerts.values.gauges import DIFFERENCE, GLARING, READING
from reverie.substrate.alerts.values.names import meaning_of
from reverie.substrate.alerts.values.series import BEGIN, END, FALL, FIRST_VIEW, NOTHING, SETTLE
from reverie.substrate.alerts.values.tables import ValueTables
from reverie.substrate.alerts.values.usual import DURATION, NUMBER, SIZE
from reverie.substrate.compiled import Record

_MIN_GROWTH = 8  # values between two looks at an episode, which otherwise come as it grows by a quarter
_SOURCE_STRENGTH = 1.5  # below this, the trouble is in a few tokens, and they speak for themselves
_MILD_STRENGTH, _MILD_SECONDS = 3.0, 20.0  # durations often double for a moment, and sizes too
# A gauge's first days show what it does daily, and its first week what it does weekly, however wild that is.
_SETTLED_SECONDS = {READING: 2 * 86400.0, DIFFERENCE: 8 * 86400.0}
_CRITICAL_STRENGTH = 10.0
_UNITS = {DURATION: "seconds", SIZE: "bytes"}


class Occasion(NamedTuple):
    """The event at which the kernel stopped, and the attribute that it asks about."""

    position: int
    name: str
    token: str
    source: int
    line: int
    learn: bool
    normal: bool


def decide(tables: ValueTables, row: int, source_row: int, occasion: Occasion) -> Notice | None:
    series = tables.table.series[row]
    request, series["request"] = int(series["request"]), NOTHING
    if request in (END, SETTLE):
        return end(tables, row, occasion.position, request == SETTLE, occasion.learn)
    if request == BEGIN:
        series["troubled"], series["accepted"], series["recovery"] = True, False, 0.0
        series["recovery_clock"], series["recovery_count"] = series["clock"], series["count"]
        series["evidence"] = series["recovery_ceiling"] = 0.0
        reasons.measure(series, tables.gauges[row])
    holds = request == BEGIN or reasons.measure_again(series)
    count = int(series["count"] - series["first_count"])
    series["next_growth"] = count + max(count // 4, _MIN_GROWTH)
    series["accepted"] |= occasion.normal and not series["announced"]
    whole, meaning = row == source_row, meaning_of(occasion.name)
    source = None if whole or source_row < 0 else tables.table.series[source_row]
    was_announced = bool(series["announced"])
    if not was_announced and occasion.learn and series["cause"] < FIRST_VIEW:
        if episodes.is_recovery(series):
            series["troubled"] = False
            relearn(series)
            return None
        if source is not None and episodes.follows_source(series, source):
            return end(tables, row, occasion.position, lasting=True, learn=True)
    if not was_announced and (not holds or _is_excused(series, source, whole, meaning.kind)):
        return None
    series["announced"], strength = True, episodes.current(series).strength
    is_symptom = meaning.kind == SIZE or _is_quicker(series, meaning.kind)  # and seldom the fault itself
    return Notice(
        "grow" if was_announced else "open",
        "value",
        int(tables.table.subjects[row]),
        occasion.position,
        reasons.reason(series, _subject(occasion.name, whole), meaning),
        reasons.time_at(series, series["began"]),
        count,
        occasion.source,
        "" if whole else occasion.token,
        line=occasion.line,
        critical=strength >= _CRITICAL_STRENGTH and not is_symptom,
        first_position=int(series["first_position"]),
        history=reasons.history(series, meaning.scale or 1.0),
        unit=_UNITS[meaning.kind] if meaning.scale else occasion.name,
    )


def _subject(name: str, whole: bool) -> str:
    name = name.removesuffix("_seconds").removesuffix("_bytes")  # its figures have their own units
    if whole:
        return name
    return "{token}" if name == "value" else f"{name} of {{token}}"


def _is_quicker(series: Record, kind: int) -> bool:
    return bool(kind == DURATION and series["cause"] == FALL)


def _is_excused(series: Record, source: Record | None, whole: bool, kind: int) -> bool:
    if series["accepted"] or episodes.was_accepted(series):
        return True
    if source is not None and episodes.is_covered(series, source):
        return True
    if series["cause"] >= FIRST_VIEW:
        return False
    strength = episodes.current(series).strength
    quicker = _is_quicker(series, kind) and not whole  # one token's, which harms nobody
    mild = (kind != NUMBER and strength < _MILD_STRENGTH) or quicker
    if mild and series["clock"] - series["began"] < _MILD_SECONDS:
        return True
    return (whole and strength < _SOURCE_STRENGTH) or episodes.is_habit(series)


def end(tables: ValueTables, row: int, position: int, lasting: bool, learn: bool) -> Notice | None:
    series = tables.table.series[row]
    if lasting:
        relearn(series)
    elif series["cause"] >= FIRST_VIEW and _leaves_no_trace(
        series, tables.gauges[row], tables.gauges_before[row]
    ):
        tables.gauges[row] = tables.gauges_before[row]
    if learn:
        outcome = episodes.LASTED if lasting else episodes.ACCEPTED if series["accepted"] else episodes.PASSED
        episodes.remember(series, episodes.current(series, outcome))
    announced, series["announced"], series["troubled"] = series["announced"], False, False
    if not announced:
        return None
    return Notice(
        "resolve",
        "value",
        int(tables.table.subjects[row]),
        position,
        since=reasons.time_at(series, series["recovery_clock"]),
        count=int(series["recovery_count"] - series["first_count"]),
        lasting=lasting,
    )


def _leaves_no_trace(series: Record, gauge: Record, before: Record) -> bool:
    """A glaring episode that passes must not widen a gauge's ranges, or it would hide the next."""
    widening = np.maximum(gauge["highs"] - before["highs"], before["lows"] - gauge["lows"])
    glaring = widening > GLARING * (before["highs"] - before["lows"])
    settled = any(glaring[view] and series["began"] > seconds for view, seconds in _SETTLED_SECONDS.items())
    return bool(settled and series["announced"] and not episodes.recurs(series))


def relearn(series: Record) -> None:
    series["ready"], series["sampled"], series["until_sample"] = False, 0, 0
