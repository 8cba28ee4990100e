"""The report's charts, each with its words."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from markupsafe import Markup

from reverie.clients.sinks.report.changes import MAX_CANDIDATES, Change, Turn, find_changes
from reverie.clients.sinks.report.flow import Flow
from reverie.clients.sinks.report.history import Course
from reverie.clients.sinks.report.incidents import IncidentRow
from reverie.clients.sinks.report.paces import Pace, Shift, find_paces
from reverie.clients.sinks.report.timings import Timing, are_full
from reverie.clients.web.charts import WIDTH, Series, bar_chart, line_chart
from reverie.clients.web.history import history_chart
from reverie.clients.web.periods import DAY, MONTH, YEAR, date_text, round_unit
from reverie.substrate.alerts.phrases import duration
from reverie.substrate.results import Alert
from reverie.substrate.tokens import Token

MAX_CHARTED, MAX_LISTED = 4, 40  # changes of each sort: in how long steps take, and in how often they come
_WIDE, _NARROW, _MEDIUM, _LOW = 1080, 340, 170, 150  # sizes of charts
_MAX_YEARS = 8  # that are listed beside a change
_MIN_YEAR_SHARE = 0.01  # of the events: the count of a year that has hardly begun would mislead


class Changed(NamedTuple):
    tokens: list[Token]  # one, or the two of a move
    sentences: list[str]
    chart: Markup | None
    years: Sequence[tuple[str, int]] = ()  # its count in each, if the input spans several
    source: str = ""  # where it was first seen


class Changes(NamedTuple):
    total: int
    listed: list[Changed]
    checked: int | None  # if only so many of the commonest tokens or moves were


def _across(course: Course) -> dict[str, Any]:
    return {"dates": True} if course.timed else {"x_label": "steps"}


def volume_chart(
    course: Course, incidents: Sequence[IncidentRow], process: Flow | None, wide: bool
) -> Markup:
    """Of the cases that start, in a process; or else of the events, with the incidents shaded."""
    spans = []
    for each, summary, *_ in () if process else incidents:
        if not course.timed:
            spans.append((float(each.first_position), float(each.last_position), summary))
        elif each.start is not None:
            spans.append((each.start, course.edges[-1] if each.end is None else each.end, summary))
    values, label = course.events, "events"
    if process:
        values, label = (
            course.sums["starts"] - np.histogram(process.cut_start_times, course.edges)[0],
            "cases",
        )
    return bar_chart(
        course.edges,
        values,
        y_label=label,
        spans=spans,
        width=_WIDE if wide else WIDTH,
        height=_MEDIUM,
        **_across(course),
    )


def timing_chart(course: Course, timing: Timing, quantile: float = 0.5, height: int = _MEDIUM) -> Markup:
    seconds = timing.by_period(course.edges, quantile)
    unit, size = round_unit(np.nan_to_num(seconds).max() / 2)
    return bar_chart(course.edges, seconds / size, y_label=f"{unit}s", height=height, dates=True)


def learning_charts(course: Course) -> dict[str, Markup]:
    steps = np.where(course.sums["steps"] > 0, course.sums["steps"], np.nan)
    surprise = Series("Surprise", course.middles, course.sums["surprise"] / steps)
    hits = Series("Reverie", course.middles, course.sums["hits"] / steps)
    marks = list(course.middles[course.sums["alerts"] > 0])
    return {
        "surprise_chart": line_chart([surprise], y_label="bits", marks=marks, **_across(course)),
        "accuracy_chart": line_chart([hits], y_label="right", percent=True, **_across(course)),
    }


def series_chart(alert: Alert) -> Markup:
    """What the alert's series did, against its usual range."""
    return history_chart(alert.history, alert.unit, alert.reason, width=_NARROW, height=_MEDIUM)


def changes(course: Course, flow: Flow, key_seconds: float) -> Changes:
    """Steps that became slower come first, and those that became quicker last."""
    shares = find_changes(course.counts, course.events)
    paces = find_paces(flow, course.span[1], key_seconds) if course.timed else []
    timed = [_paced(course, each, at < MAX_CHARTED) for at, each in enumerate(paces[:MAX_LISTED])]
    counted = [_shared(course, each, at < MAX_CHARTED) for at, each in enumerate(shares[:MAX_LISTED])]
    slower = sum(each.main.added_seconds > 0 for each in paces)
    is_partial = max(len(course.tokens), len(flow.moves.kinds)) > MAX_CANDIDATES
    listed = timed[:slower] + counted + timed[slower:]
    return Changes(len(shares) + len(paces), listed, MAX_CANDIDATES if is_partial else None)


def _shared(course: Course, change: Change, is_charted: bool) -> Changed:
    (row, turns), events = change, np.where(are_full(course.events), course.events, np.nan)
    settings = {"y_label": "of all events", "shares": True, "height": _LOW, **_across(course)}
    chart = bar_chart(course.edges, course.counts[row] / events, **settings) if is_charted else None
    first, words = course.tokens[row], [_sentence(course, turn) for turn in turns]
    return Changed([first.token], words, chart, _years(course, row), first.source)


def _paced(course: Course, pace: Pace, is_charted: bool) -> Changed:
    chart = timing_chart(course, pace.timing, pace.main.quantile, _LOW) if is_charted else None
    tokens: list[Token] = [pace.target] if pace.source is None else [pace.source, pace.target]
    return Changed(tokens, [_shifted(course, pace, shift) for shift in pace.shifts], chart)


def _shifted(course: Course, pace: Pace, shift: Shift) -> str:
    closely = DAY if course.size >= DAY else 1
    start, stop = (date_text(np.clip(time or 0, *course.span), closely) for time in (shift.start, shift.stop))
    what = "work" if pace.is_work else "wait" if pace.source is not None else "wait for it"
    return (
        f"{duration(abs(shift.after - shift.before))} {'slower' if shift.after > shift.before else 'quicker'}"
        f" {f'since {start}' if shift.stop is None else f'from {start} to {stop}'}"
        f" ({'about ' * (pace.timing.sampled_share < 1)}{shift.occurrences:,} times):"
        f" {f'the median {what}' if shift.quantile == 0.5 else f'in the slowest tenth, the {what}'}"
        f" went from {duration(shift.before)} to {duration(shift.after)}."
    )


def _years(course: Course, row: int) -> list[tuple[str, int]]:
    if not (course.timed and MONTH <= course.size <= YEAR and np.ptp(course.span) <= _MAX_YEARS * YEAR):
        return []
    names = np.array([date_text(middle, YEAR) for middle in course.middles])
    least = _MIN_YEAR_SHARE * course.events.sum()
    years = [name for name in np.unique(names).tolist() if course.events[names == name].sum() >= least]
    return [(name, int(course.counts[row, names == name].sum())) for name in years] if len(years) > 1 else []


def _sentence(course: Course, turn: Turn) -> str:
    when = _when(course, course.edges[turn.period])
    if turn.kind == "appears":
        return f"First appears {when}."
    if turn.kind == "stops":
        return f"Last seen {when}."
    shares = f"from {_percent(turn.before)} to {_percent(turn.after)} of all events"
    return f"{turn.kind.capitalize()} {when}, {shares}."


def _when(course: Course, start: float) -> str:
    """Of the period that starts then."""
    if not course.timed:
        return f"near step {start:,.0f}"
    text = date_text(start, min(course.size, MONTH) if course.size < YEAR else YEAR)
    return f"{'in' if course.size in (MONTH, YEAR) else 'on' if course.size == DAY else 'around'} {text}"


def _percent(share: float) -> str:
    return f"{float(f'{100 * share:.2g}'):g}%"
