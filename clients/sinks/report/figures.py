"""The report's charts, each with its words."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from markupsafe import Markup

from reverie.clients.sinks.report.changes import Turn, find_changes
from reverie.clients.sinks.report.durations import Durations
from reverie.clients.sinks.report.history import Appearance, Course
from reverie.clients.sinks.report.incidents import IncidentRow
from reverie.clients.web.charts import WIDTH, Series, bar_chart, line_chart
from reverie.clients.web.periods import DAY, MONTH, YEAR, date_text, round_unit
from reverie.substrate.results import Alert

MAX_CHANGES = 6
_WIDE, _NARROW, _MEDIUM, _LOW = 1080, 340, 170, 150  # sizes of charts
_MAX_YEARS = 8  # that are listed beside a change
_MIN_YEAR_SHARE = 0.01  # of the events: the count of a year that has hardly begun would mislead


class Changed(NamedTuple):
    first: Appearance
    sentences: list[str]
    years: list[tuple[str, int]]  # its count in each, if the input spans several
    chart: Markup


def _across(course: Course) -> dict[str, Any]:
    return {"dates": True} if course.timed else {"x_label": "steps"}


def volume_chart(course: Course, incidents: Sequence[IncidentRow], process: bool, wide: bool) -> Markup:
    """Of the cases that start; or else of the events, with the incidents shaded."""
    spans = []
    for each, summary, *_ in () if process else incidents:
        if not course.timed:
            spans.append((float(each.first_position), float(each.last_position), summary))
        elif each.start is not None:
            spans.append((each.start, course.edges[-1] if each.end is None else each.end, summary))
    values, label = (course.sums["starts"], "cases") if process else (course.events, "events")
    return bar_chart(
        course.edges,
        values,
        y_label=label,
        spans=spans,
        width=_WIDE if wide else WIDTH,
        height=_MEDIUM,
        **_across(course),
    )


def duration_chart(course: Course, durations: Durations) -> Markup:
    unit, size = round_unit(durations.median)
    return bar_chart(
        course.edges, durations.medians(course.edges) / size, y_label=f"{unit}s", height=_MEDIUM, dates=True
    )


def learning_charts(course: Course) -> dict[str, Markup]:
    steps = np.where(course.sums["steps"] > 0, course.sums["steps"], np.nan)
    surprise = Series("Surprise", course.middles, course.sums["surprise"] / steps)
    hits = Series("Reverie", course.middles, course.sums["hits"] / steps)
    marks = list(course.middles[course.sums["alerts"] > 0])
    return {
        "surprise_chart": line_chart([surprise], y_label="bits", marks=marks, **_across(course)),
        "accuracy_chart": line_chart([hits], y_label="right", percent=True, **_across(course)),
    }


def series_chart(alert: Alert, small: bool = True) -> Markup:
    """What the alert's series did, against its usual range."""
    times, values, lows, highs = zip(*alert.history, strict=True)
    series = Series("seen", times, values, lows, highs)
    across = {"x_label": "steps"} if alert.time is None else {"dates": True}
    return line_chart([series], width=_NARROW if small else WIDTH, height=_LOW, **across)


def changes(course: Course) -> Iterator[Changed]:
    events = np.where(course.events > 0, course.events, np.nan)
    for row, turns in find_changes(course.counts, course.events)[:MAX_CHANGES]:
        settings = {"y_label": "of all", "shares": True, "height": _LOW, **_across(course)}
        chart = bar_chart(course.edges, course.counts[row] / events, **settings)
        yield Changed(
            course.tokens[row], [_sentence(course, turn) for turn in turns], _years(course, row), chart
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
