"""Line charts as inline SVG, coloured by the page's style sheet."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from markupsafe import Markup
from numpy.typing import ArrayLike, NDArray

from reverie.clients.web.page import TEMPLATES

WIDTH, HEIGHT = 520, 230
LEFT, RIGHT, TOP, BOTTOM = 58, 500, 10, 190
COLOURS = 8
MAX_DOTS = 16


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


def line_chart(
    series: Sequence[Series],
    *,
    x_label: str,
    y_label: str,
    log_x: bool = False,
    percent: bool = False,
    marks: Sequence[float] = (),
) -> Markup:
    """With `percent`, y runs from 0 to 1. `marks` are places on the x axis to point at."""
    tables = [as_table(each) for each in series]
    x, y = np.concatenate([np.zeros((4, 0)), *tables], axis=1)[:2]
    if not len(x):
        return Markup('<p class="note">Nothing to draw.</p>')
    log_x = log_x and x.min() > 0
    across = Axis(x.min() if log_x else min(x.min(), 0), x.max(), LEFT, RIGHT, log_x)
    x_ticks = np.unique(x) if log_x else round_steps(across.low, across.high)
    x_ticks = x_ticks[(x_ticks >= across.low) & (x_ticks <= across.high)][:: math.ceil(len(x_ticks) / 10)]
    y_ticks = np.linspace(0, 1, 5) if percent else round_steps(min(y.min(), 0), y.max())
    up = Axis(y_ticks[0], y_ticks[-1], BOTTOM, TOP)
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
    svg = TEMPLATES.get_template("web/chart.html.jinja").render(
        width=WIDTH,
        height=HEIGHT,
        left=LEFT,
        right=RIGHT,
        bottom=BOTTOM,
        x_label=x_label,
        y_label=y_label,
        x_ticks=[(across.place(tick), short(tick)) for tick in x_ticks],
        y_ticks=[(up.place(tick), f"{tick:.0%}" if percent else short(tick)) for tick in y_ticks],
        lines=lines,
        marks=across.place(marks),
    )
    return Markup(svg)


def as_table(series: Series) -> NDArray[np.float64]:
    """Rows of x, y, low and high."""
    bounds = (series.y if bound is None else bound for bound in (series.low, series.high))
    table = np.array([series.x, series.y, *bounds], np.float64)
    table[2:] = np.where(np.isfinite(table[2:]), table[2:], table[1])
    return table[:, np.isfinite(table).all(axis=0)]


def round_steps(low: float, high: float) -> NDArray[np.float64]:
    """About five round numbers that reach from `low` to `high`."""
    high = high if high > low else low + 1
    power = 10.0 ** math.floor(math.log10((high - low) / 5))
    step = next(power * times for times in (1, 2, 5, 10) if power * times * 6 >= high - low)
    return np.arange(math.floor(low / step), math.ceil(high / step) + 1, dtype=np.float64) * step


def short(number: float) -> str:
    for size, letter in ((1e9, "G"), (1e6, "M")):
        if abs(number) >= size:
            return f"{number / size:.3g}{letter}"
    return f"{number:,.6g}"


def points(xs: NDArray[np.float64], ys: NDArray[np.float64]) -> str:
    return " ".join(f"{x:g},{y:g}" for x, y in zip(xs, ys, strict=True))
