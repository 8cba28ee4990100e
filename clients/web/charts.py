"""Line and bar charts as inline SVG, coloured by the page's style sheet."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from markupsafe import Markup
from numpy.typing import ArrayLike, NDArray

from reverie.clients.web.page import TEMPLATES
from reverie.clients.web.periods import Periods, axis_title, periods, tick_text

WIDTH, HEIGHT = 520, 230
LEFT, RIGHT, TOP, BOTTOM = 64, 500, 10, 190
COLOURS = 8
MAX_DOTS = 16
MAX_DATES = 6  # on an axis
_MARGIN = HEIGHT - BOTTOM  # below the axis, for its ticks and title
_NOTHING = Markup('<p class="note">Nothing to draw.</p>')

Ticks = list[tuple[float, str]]


@dataclass(frozen=True)
class Series:
    name: str
    x: ArrayLike
    y: ArrayLike  # a point that is not finite is left out
    low: ArrayLike | None = None  # with `high`, a band around the line
    high: ArrayLike | None = None


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    start: float  # where `low` is drawn
    stop: float
    log: bool = False

    def place(self, values: ArrayLike) -> NDArray[np.float64]:
        scale = np.log2 if self.log else np.positive
        low, high = scale(self.low), scale(self.high)
        share = (scale(np.clip(values, self.low, self.high)) - low) / (high - low or 1)
        return np.asarray(self.start + share * (self.stop - self.start), np.float64).round(1)


@dataclass(frozen=True)
class Frame:
    """What a chart has beside its data."""

    x_label: str = ""
    y_label: str = ""
    dates: bool = False  # x is in epoch seconds, and needs no label
    log_x: bool = False
    shares: bool = False  # y is written in percent
    y_top: float = 0.0  # y runs at least this far
    marks: Sequence[float] = ()  # places on the x axis to point at
    spans: Sequence[tuple[float, float, str]] = ()  # stretches of it to shade, each with a title
    width: int = WIDTH
    height: int = HEIGHT

    def axes(self, x: NDArray[np.float64], y: NDArray[np.float64]) -> tuple[Axis, Axis, Ticks, Ticks]:
        log_x = self.log_x and x.min() > 0
        low = x.min() if log_x or self.dates else min(x.min(), 0)
        across = Axis(low, x.max(), LEFT, self.width - (WIDTH - RIGHT), log_x)
        if self.dates:
            steps, seconds = self._date_ticks(across)
            x_ticks = [(tick, tick_text(tick, seconds)) for tick in steps if low <= tick <= x.max()]
        else:
            steps = np.unique(x) if log_x else round_steps(low, x.max())
            x_ticks = [(tick, short(tick)) for tick in steps if low <= tick <= x.max()]
            x_ticks = x_ticks[:: math.ceil(len(steps) / 10)]
        steps = round_steps(min(y.min(), 0), max(y.max(), self.y_top), 6 * self.height // HEIGHT)
        y_ticks = [(tick, f"{100 * tick:g}%" if self.shares else short(tick)) for tick in steps]
        return across, Axis(steps[0], steps[-1], self.height - _MARGIN, TOP), x_ticks, y_ticks

    def _date_ticks(self, across: Axis) -> Periods:
        return periods(across.low, across.high, MAX_DATES * self.width // WIDTH)

    def _date_title(self, across: Axis) -> str:
        return axis_title(across.low, across.high - 1, self._date_ticks(across).seconds)

    def draw(self, axes: tuple[Axis, Axis, Ticks, Ticks], **shapes: Any) -> Markup:
        across, up, x_ticks, y_ticks = axes
        svg = TEMPLATES.get_template("web/chart.html.jinja").render(
            {"lines": [], "bars": [], "steps": None} | shapes,
            frame=self,
            left=across.start,
            right=across.stop,
            top=up.stop,
            bottom=up.start,
            x_label=self._date_title(across) if self.dates else self.x_label,
            x_ticks=[(across.place(tick), label) for tick, label in x_ticks],
            y_ticks=[(up.place(tick), label) for tick, label in y_ticks],
            marks=across.place(self.marks),
            spans=[(*across.place([start, stop]), title) for start, stop, title in self.spans],
        )
        return Markup(svg)


def line_chart(series: Sequence[Series], *, percent: bool = False, **settings: Any) -> Markup:
    """With `percent`, y runs from 0 to 1. The other settings are those of `Frame`."""
    frame = Frame(shares=percent, y_top=float(percent), **settings)
    tables = [as_table(each) for each in series]
    x, *y = np.concatenate([np.zeros((4, 0)), *tables], axis=1)
    if not len(x):
        return _NOTHING
    axes = across, up, _, _ = frame.axes(x, np.clip(y, 0, 1) if percent else np.array(y))
    lines = []
    for at, (each, table) in enumerate(zip(series, tables, strict=True)):
        xs, (ys, lows, highs) = across.place(table[0]), up.place(table[1:])
        lines.append(
            {
                "name": each.name,
                "colour": f"var(--s{at % COLOURS})",
                "points": points(xs, ys),
                "band": f"{points(xs, lows)} {points(xs[::-1], highs[::-1])}" if any(lows != highs) else "",
                "dots": list(zip(xs, ys, strict=True)) if len(xs) <= MAX_DOTS else [],
            }
        )
    return frame.draw(axes, lines=lines)


def bar_chart(edges: NDArray[np.float64], values: NDArray[np.float64], **settings: Any) -> Markup:
    """A bar between each two edges. The settings are those of `Frame`."""
    frame, values = Frame(**settings), np.nan_to_num(values)
    axes = across, up, _, _ = frame.axes(edges, values)
    xs, ys = across.place(edges), up.place(values)
    bars = [(left, right, y) for left, right, y in zip(xs[:-1], xs[1:], ys, strict=True) if y < up.start]
    return frame.draw(axes, bars=bars)


def as_table(series: Series) -> NDArray[np.float64]:
    """Rows of x, y, low and high."""
    bounds = (series.y if bound is None else bound for bound in (series.low, series.high))
    table = np.array([series.x, series.y, *bounds], np.float64)
    table[2:] = np.where(np.isfinite(table[2:]), table[2:], table[1])
    return table[:, np.isfinite(table).all(axis=0)]


def round_steps(low: float, high: float, most: int = 6) -> NDArray[np.float64]:
    """At most about this many round numbers that reach from `low` to `high`."""
    high = high if high > low else low + 1
    power = 10.0 ** math.floor(math.log10((high - low) / most))
    step = next(power * times for times in (1, 2, 5, 10, 20) if power * times * most >= high - low)
    return np.arange(math.floor(low / step), math.ceil(high / step) + 1, dtype=np.float64) * step


def short(number: float) -> str:
    for size, letter in ((1e9, "G"), (1e6, "M")):
        if abs(number) >= size:
            return f"{number / size:.3g}{letter}"
    return f"{number:,.6g}"


def points(xs: NDArray[np.float64], ys: NDArray[np.float64]) -> str:
    return " ".join(f"{x:g},{y:g}" for x, y in zip(xs, ys, strict=True))
