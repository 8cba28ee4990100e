"""Measures an episode, and says what is wrong."""

from statistics import median_high, median_low

import numpy as np

from reverie.substrate.alerts.values.gauges import DIFFERENCE, MEAN_DIFFERENCE, READING, STRAYING
from reverie.substrate.alerts.values.names import Meaning
from reverie.substrate.alerts.values.series import FALL, FIRST_VIEW, RECENT_VALUES, TAIL, TRAIL_POINTS
from reverie.substrate.compiled import Record
from reverie.substrate.results import Point

_MAX_STRENGTH = 1000.0


def measure(series: Record, gauge: Record, beginning: bool) -> None:
    """Set the episode's level, and at its beginning also the usual that this is compared with."""
    view = series["cause"] - FIRST_VIEW
    count = min(series["count"] - series["first_count"], RECENT_VALUES)
    recent = series["recent"][(series["count"] - np.arange(count)) % RECENT_VALUES].tolist()
    if beginning:
        series["extreme"], series["usual"] = recent[0], series["median"]
    if series["cause"] == TAIL:
        slow = [value for value in recent if value > series["bounds"][TAIL]]
        series["usual"], series["level"] = series["high"], median_high(slow or [series["level"]])
    elif view < 0:
        series["level"] = (median_low if series["cause"] == FALL else median_high)(recent)
    elif view == READING:
        series["level"] = series["extreme"]
    elif beginning:
        series["level"] = gauge["levels"][view]
        if view in (DIFFERENCE, MEAN_DIFFERENCE):
            series["usual"] = gauge["hour_means"][gauge["hour"]]
            series["level"] += series["usual"]
        elif view == STRAYING:
            series["usual"] = (gauge["lows"][view] + gauge["highs"][view]) / 2


def reason(series: Record, subject: str, meaning: Meaning) -> str:
    level, usual = meaning.texts(float(series["level"]), float(series["usual"]))
    view = series["cause"] - FIRST_VIEW
    if series["cause"] == TAIL:
        return f"{subject} often reaches {level} in {{source}}, usually 9 in 10 are within {usual}"
    if view == STRAYING:
        return f"{subject} strays from its daily pattern by {level} in {{source}}, usually by {usual}"
    verb = "is" if view <= READING or view == DIFFERENCE else "averages"
    when = " at this time of day" if view >= DIFFERENCE else ""
    return f"{subject} {verb} {level} in {{source}}, usually {usual}{when}"


def strength(series: Record) -> float:
    """How many times the usual it is, or the inverse."""
    level, usual = float(series["level"]), float(series["usual"])
    smaller = min(abs(level), abs(usual))
    return min(1 + abs(level - usual) / smaller, _MAX_STRENGTH) if smaller else _MAX_STRENGTH


def time_at(series: Record, clock: float) -> float | None:
    """The stream's time when the series' clock showed this."""
    return float(series["time"] - (series["clock"] - clock)) if series["timed"] else None


def history(series: Record, scale: float) -> tuple[Point, ...]:
    if not series["timed"]:
        return ()
    places = np.arange(max(series["trail_count"] - TRAIL_POINTS, 0), series["trail_count"]) % TRAIL_POINTS
    times = series["time"] - (series["clock"] - series["trail_clocks"][places])
    values = series["trail_values"][places] * scale
    low, high = float(series["low"]) * scale, float(series["high"]) * scale
    return tuple(Point(*pair, low, high) for pair in zip(times.tolist(), values.tolist(), strict=True))
