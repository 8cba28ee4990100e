"""Draws a series' history as it was counted: a level step for each bucket, and a gap where there is none.

A sloping line between two buckets would show values that the log never had.
"""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from markupsafe import Markup
from numpy.typing import NDArray

from reverie.clients.web.charts import Axis, Frame, points
from reverie.clients.web.page import TEMPLATES
from reverie.clients.web.periods import DAY, HOUR, MINUTE, date_text
from reverie.substrate.alerts.phrases import figure
from reverie.substrate.results import Point

RATE, SHARE, DURATION = "events a second", "percent", "seconds"
# For each unit of a history: those in which it may be written, smallest first, each with its size.
_SCALES = {
    RATE: {"a day": 1 / DAY, "an hour": 1 / HOUR, "a minute": 1 / MINUTE, "a second": 1.0},
    SHARE: {"%": 1.0},
    DURATION: {"µs": 1e-6, "ms": 1e-3, "s": 1.0, "min": MINUTE, "h": HOUR},
    "bytes": {"B": 1.0, "kB": 1e3, "MB": 1e6, "GB": 1e9, "TB": 1e12},
}
_SPARK_WIDTH, _SPARK_HEIGHT, _SPARK_MARGIN = 200, 36, 2


class Scale(NamedTuple):
    """A unit in which values are written."""

    name: str
    size: float = 1.0

    def number(self, value: float) -> str:
        return "-" * (value < 0) + figure(abs(value) / self.size)

    def text(self, value: float) -> str:
        return f"{self.number(value)}{' ' * (self.name != '%')}{self.name}"


class Steps(NamedTuple):
    line: str
    band: str
    titles: Sequence[tuple[float, float, str]] = ()  # each bucket's ends and figures


def scale_of(unit: str, value: float, title: str = "") -> Scale:
    """The first that the title gives a figure in, or else the largest of which this value is one."""
    sizes = _SCALES.get(unit, {unit: 1.0})
    if named := re.search(rf"\d ({'|'.join(map(re.escape, sizes))})\b", re.sub("'.*'", "", title)):
        return Scale(named[1], sizes[named[1]])
    fitting = [name for name, size in sizes.items() if size <= (abs(value) or 1.0)]
    name = fitting[-1] if fitting else next(iter(sizes))
    return Scale(name, sizes[name])


def bucket_seconds(history: Sequence[Point]) -> float:
    """Buckets begin at multiples of their length, though some may be left out."""
    gaps = np.diff([point.time for point in history]).round().astype(np.int64)
    return float(np.gcd.reduce(gaps)) or 1.0


def history_chart(history: Sequence[Point], unit: str, title: str = "", **settings: Any) -> Markup:
    """The values against their usual range. The settings are those of `Frame`."""
    table, seconds = _table(history), bucket_seconds(history)
    scale = scale_of(unit, np.abs(table[1]).max(), title)
    figures = [
        f"{date_text(time, seconds)}: {scale.text(value)}, usually {scale.number(low)} to {scale.text(high)}"
        for time, value, low, high in table.T.tolist()
    ]
    table[1:] /= 100 if unit == SHARE else scale.size
    whole = named[1] if (named := re.match(r"[\d.]+% of the (requests|lines) ", title)) else "events"
    labels = {RATE: f"events {scale.name}", SHARE: f"share of {whole}"}
    settings.setdefault("y_label", labels.get(unit, scale.name))
    frame = Frame(dates=True, shares=unit == SHARE, **settings)
    axes = across, up, _, _ = frame.axes(np.append(table[0], table[0, -1] + seconds), table[1:])
    titles = list(zip(across.place(table[0]), across.place(table[0] + seconds), figures, strict=True))
    return frame.draw(axes, steps=_steps(table, seconds, across, up)._replace(titles=titles))


def sparkline(history: Sequence[Point], first: float, last: float) -> Markup:
    """The same with no axes, between two times."""
    table = _table(history)
    across = Axis(first, last, 0, _SPARK_WIDTH)
    up = Axis(0.0, table[1:].max(initial=0.0), _SPARK_HEIGHT - _SPARK_MARGIN, _SPARK_MARGIN)
    draw = TEMPLATES.get_template("web/steps.html.jinja").module.sparkline  # type: ignore[attr-defined]
    return Markup(draw(_steps(table, bucket_seconds(history), across, up), _SPARK_WIDTH, _SPARK_HEIGHT))


def _table(history: Sequence[Point]) -> NDArray[np.float64]:
    """Rows of time, value, low and high. The usual range of what is never negative stops at zero."""
    table = np.array(history, np.float64).reshape(-1, 4).T
    if (table[1] >= 0).all():
        table[2:] = np.maximum(table[2:], 0.0)
    return table


def _steps(table: NDArray[np.float64], seconds: float, across: Axis, up: Axis) -> Steps:
    lines, bands = [], []
    for run in np.split(table, np.flatnonzero(np.diff(table[0]) > 1.5 * seconds) + 1, axis=1):
        xs = across.place(np.column_stack([run[0], run[0] + seconds]).ravel())
        values, lows, highs = up.place(run[1:].repeat(2, axis=1))
        lines.append(f"M{_corners(xs, values)}")
        bands.append(f"M{_corners(xs, lows)} {_corners(xs[::-1], highs[::-1])}z")
    return Steps("".join(lines), "".join(bands))


def _corners(xs: NDArray[np.float64], ys: NDArray[np.float64]) -> str:
    """Without the points in the middle of a level stretch."""
    is_corner = np.ones(len(ys), np.bool_)
    is_corner[1:-1] = (ys[1:-1] != ys[:-2]) | (ys[1:-1] != ys[2:])
    return points(xs[is_corner], ys[is_corner])
