"""Puts an episode into a notice: its figures, its reason, and the points of its chart."""

from typing import NamedTuple

from reverie.substrate.alerts.notices import Change, Notice, Point
from reverie.substrate.alerts.phrases import duration, per_time, percent
from reverie.substrate.alerts.traffic.evidence import MARGIN
from reverie.substrate.alerts.traffic.levels import ERROR
from reverie.substrate.alerts.traffic.state import (
    FALL,
    FAR,
    MIN_SECONDS,
    MISSED_BEAT,
    NEW_ERROR,
    PAST_POINTS,
    RISE,
    SILENT,
)
from reverie.substrate.compiled import Record

_CRITICAL_SHARE, _CRITICAL_STRENGTH = 0.25, 10.0  # this much of a source, and this many times the usual
_CRITICAL_ERRORS = 10
_FLOOD_SHARE = 0.75  # a new token is more often a new release than a fault, unless it drowns all else


class Extent(NamedTuple):
    """An episode so far."""

    events: float
    span: float  # on its series' clock
    seconds: float


class Wording(NamedTuple):
    reason: str
    events: int  # the events that came, or that did not
    critical: bool


def word(series: Record, extent: Extent, timed: bool) -> Wording:
    cause, usual, (count, span, seconds) = series["cause"], series["start_rate"], extent
    rate = count / max(span, MIN_SECONDS if series["whole"] else 1.0)
    rising = cause <= RISE
    if cause == MISSED_BEAT:
        missed = max(round(seconds / series["period"]) - 1, 1)
        reason = f"{{token}} has not come in {{source}} for {duration(seconds)}"
        return Wording(f"{reason}, usually every {duration(series['period'])}", missed, False)
    expected = usual * span
    if not series["whole"]:
        expected = seconds * series["start_pace"] if timed else usual / (1 + usual) * (count + span)
    covered = round(count) if rising else max(round(expected - count), 1)
    strength = max(rate / series["high"] if rising else expected / (count + 1), 1.0)
    if series["whole"]:
        state = f"has been silent for {duration(seconds)}" if cause == SILENT else f"has {per_time(rate)}"
        critical = cause == SILENT or (cause == FALL and strength >= _CRITICAL_STRENGTH)
        return Wording(f"{{source}} {state}, usually {per_time(usual)}", covered, critical)

    share, usually = count / max(count + span, 1.0), f"usually {percent(usual / (1 + usual))}"
    if cause == NEW_ERROR:
        times = "" if count == 1 else f", {count:,.0f} times"
        return Wording(f"new error in {{source}}{times}: {{token}}", covered, count >= _CRITICAL_ERRORS)
    if not usual:
        usually = "usually almost none" if series["start_count"] else "and is new"
    if not count:
        return Wording(f"{{token}} has gone from {{source}}, {usually} of it", covered, False)
    reason = f"{{token}} is {percent(share)} of {{source}}, {usually}"
    grave = series["start_count"] > 0 or series["level"] == ERROR or share >= _FLOOD_SHARE
    critical = rising and grave and share >= _CRITICAL_SHARE and strength >= _CRITICAL_STRENGTH
    return Wording(reason, covered, bool(critical))


def extent(series: Record, source: Record, elapsed: float) -> Extent:
    count, clock, time = series["end_count"], series["end_clock"], series["end_time"]
    if series["trouble"]:
        count, time = series["count"], elapsed
        clock = elapsed if series["whole"] else source["count"] - count
    ends = count - series["start_count"], clock - series["start_clock"], time - series["start_time"]
    return Extent(*(max(float(value), 0.0) for value in ends))


def notice(
    change: Change, series: Record, source: Record, position: int, elapsed: float, shift: float
) -> Notice:
    """All of a notice but its kind and subject. `shift` takes the source's `elapsed` to a time."""
    size, timed = extent(series, source, elapsed), bool(source["has_time"])
    words, clocked = word(series, size, source["elapsed"] > 0), timed and source["elapsed"] > 0
    start = series["start_time"] + (series["period"] if series["cause"] == MISSED_BEAT else 0.0)
    first = max(position - round(size.events + (0 if series["whole"] else size.span)) + 1, 0)
    end = float(series["start_time"] + size.seconds + shift) if clocked else position
    history = past(series, shift if clocked else position - source["count"]) if change == "open" else []
    if series["cause"] == MISSED_BEAT:
        period = float(series["period"])
        history = [Point(end - size.seconds, period, 0.0, MARGIN * period)] if change == "open" else []
        history.append(Point(end, size.seconds, 0.0, MARGIN * period))
    else:
        rate = size.events / max(size.span, 1.0)
        moments = [start + shift if clocked else first, end] if change == "open" else [end]
        history = [old for old in history if old.time < moments[0]]
        history += [point(series, float(moment), rate) for moment in dict.fromkeys(moments)]
    return Notice(
        change,
        "rate",
        0,
        position,
        words.reason,
        since=float((series["end_time"] if change == "resolve" else start) + shift) if timed else None,
        count=words.events,
        source=int(source["hash"]),
        history=() if series["lasting"] else tuple(history),
        unit=unit(series),
        lasting=bool(series["lasting"]),
        time=elapsed + shift if timed else None,
        critical=bool(words.critical),
        first_position=min(first, position),
    )


def unit(series: Record) -> str:
    if series["cause"] == MISSED_BEAT:
        return "seconds since it came"
    return "events a second" if series["whole"] else "percent of its source"


def point(series: Record, moment: float, rate: float) -> Point:
    """A rate in the unit of the chart, against the range beyond which it would alert."""
    values = rate, series["low"] / FAR, series["high"] * FAR
    return Point(
        moment, *(float(value if series["whole"] else 100 * value / (1 + value)) for value in values)
    )


def past(series: Record, shift: float) -> list[Point]:
    """The series' last calm points. `shift` takes their moments to the stream's times or positions."""
    count = int(series["points"])
    places = [number % PAST_POINTS for number in range(max(count - PAST_POINTS, 0), count)]
    return [point(series, float(series["past_times"][at] + shift), series["past_rates"][at]) for at in places]
