"""A gauge has left its range."""

from collections.abc import Sequence

import numpy as np

from reverie.substrate.alerts import charts
from reverie.substrate.alerts.detectors.base import Detector, Outcome, Reading, Trouble
from reverie.substrate.alerts.detectors.rises import bits
from reverie.substrate.alerts.phrases import number_title
from reverie.substrate.alerts.series.gauges import DIFFERENCE, LONG_MEAN, READING
from reverie.substrate.alerts.series.state import HOUR, STRAYED
from reverie.substrate.alerts.series.view import Series
from reverie.substrate.alerts.units import DURATION, factor_of

_RECOVERY_READINGS, _IDLE_READINGS = 3, 10
_LASTING_READINGS, _LASTING_RUNS = 144, 7  # the second is for readings that come hours apart
_MAX_BLAME_FACTOR = 64.0
_HARM_FACTOR = 1.5  # a smaller change harms nobody, however steady the gauge was


class Ranges(Detector):
    signal, forms_habits = STRAYED, True

    def begin(self, series: Series, others: Sequence[Trouble]) -> Trouble | None:
        gauge = series.number
        is_daily = gauge["view"] >= DIFFERENCE
        return Trouble(
            series=series.key,
            began=series.now,
            unsure_seconds=min(2 * float(gauge["gap"]), HOUR),
            position=series.watched.position,
            usual=gauge["hour_means"][gauge["hour"]] if is_daily else gauge["calm_levels"][LONG_MEAN],
            token=series.token,
            marks={
                "count": series["count"] - 1,
                "low": gauge["lows"][READING],
                "high": gauge["highs"][READING],
            },
        )

    def read(self, series: Series, trouble: Trouble) -> Reading:
        gauge, unit = series.number, series.unit
        value = float(gauge["extreme"])
        gap = float(gauge["gap"])
        readings = series["count"] - trouble.marks["count"]
        now, before = unit.texts(value, trouble.usual)
        what = number_title(series.attribute, trouble.token, bool(gauge["counter"]))
        reason = f"{what} is {now} in {series.service_text}, usually {before}"
        reason += " at this time of day" if gauge["view"] >= DIFFERENCE else ""
        rises, change, is_slow = value > trouble.usual, abs(value - trouble.usual), gap >= HOUR
        factor = factor_of(value, trouble.usual)
        is_glaring = gauge["glaring_readings"] >= (1 if is_slow else 2)  # one reading alone is a spike
        is_harm = is_glaring and factor >= _HARM_FACTOR and change > unit.noise
        recovered = gauge["calm_readings"] >= (1 if is_slow else _RECOVERY_READINGS)
        return Reading(
            "value",
            "warning" if is_harm and (rises or unit.kind != DURATION) else "info",
            reason,
            change,
            max(round(readings - gauge["calm_readings"]), 1),
            float(gauge["bad_time"]),
            bool(recovered or series.now - series["last_time"] > _IDLE_READINGS * gap),
            lasting=readings >= (_LASTING_RUNS if is_slow else _LASTING_READINGS),
            look_at=series["last_time"] + gap * (1 + readings // 8) + 1,
            # What falls has often only been left with less to do, and what is slow may wait for another.
            blame=bits(min(factor, _MAX_BLAME_FACTOR)) / (1 if rises and unit.kind != DURATION else 4),
        )

    def chart(self, series: Series, trouble: Trouble) -> charts.Chart:
        return charts.values(
            series, charts.around(series, trouble.began), trouble.marks["low"], trouble.marks["high"]
        )

    def end(self, series: Series, trouble: Trouble, outcome: Outcome) -> None:
        gauge = series.number
        if gauge["frozen"] and outcome != "passed":
            gauge["lowest"], gauge["highest"] = gauge["wild_lowest"], gauge["wild_highest"]
            gauge["sustained"] = gauge["wild_sustained"]
            gauge["lows"] = np.minimum(gauge["lows"], gauge["lowest"])
            gauge["highs"] = np.maximum(gauge["highs"], gauge["highest"])
        elif gauge["frozen"]:
            gauge["levels"] = gauge["calm_levels"]
        gauge["strayed"], gauge["frozen"], gauge["excess"] = False, False, 0.0
        gauge["glaring_readings"] = 0
