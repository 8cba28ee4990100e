"""Measures an episode, and says what is wrong."""

from statistics import median_high, median_low

import numpy as np

from reverie.substrate.alerts.values.gauges import DIFFERENCE, MEAN_DIFFERENCE, READING, STRAYING
from reverie.substrate.alerts.values.names import Meaning
from reverie.substrate.alerts.values.series import FALL, FIRST_VIEW, RECENT_VALUES, TAIL, TRAIL_POINTS
from reverie.substrate.compiled import Record
from reverie.substrate.results import Point

_HOLDING_SHARE = 0.75  # of its distance from the usual


def _recent(series: Record) -> list[float]:
    """The last values of its episode, newest first."""
    count = min(series["count"] - series["first_count"], RECENT_VALUES)
    return series["recent"][(series["count"] - np.arange(count)) % RECENT_VALUES].tolist()  # type: ignore[no-any-return]


def _level(series: Record) -> float:
    if series["cause"] >= FIRST_VIEW:
        return float(series["extreme" if series["cause"] == FIRST_VIEW + READING else "level"])
    if series["cause"] == TAIL:
        # A source's tail may be that of its quick tokens, and so lie within its own bound.
        slow = [value for value in _recent(series) if value > series["bounds"][TAIL]]
        return median_high(slow or [max(_recent(series))])
    return (median_low if series["cause"] == FALL else median_high)(_recent(series))


def measure(series: Record, gauge: Record) -> None:
    """Set a new episode's level, and the usual that this is compared with."""
    view = series["cause"] - FIRST_VIEW
    series["extreme"] = _recent(series)[0]
    series["usual"] = series["high" if series["cause"] == TAIL else "median"]
    series["level"] = _level(series) if view <= READING else gauge["levels"][view]
    if view in (DIFFERENCE, MEAN_DIFFERENCE):
        series["usual"] = gauge["hour_means"][gauge["hour"]]
        series["level"] += series["usual"]
    elif view == STRAYING:
        series["usual"] = (gauge["lows"][view] + gauge["highs"][view]) / 2


def measure_again(series: Record) -> bool:
    """Returns False if it is fading. Then it keeps its level, as its alert is to say how bad it was."""
    level, usual = _level(series), series["usual"]
    if holds := bool(abs(level - usual) >= _HOLDING_SHARE * abs(series["level"] - usual)):
        series["level"] = level
    return holds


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
