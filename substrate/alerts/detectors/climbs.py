"""A number keeps climbing, as memory does when it leaks. No one reading is odd, so the history must tell."""

from collections.abc import Iterable, Sequence

import numpy as np

from reverie.substrate.alerts import charts
from reverie.substrate.alerts.cycles import DAY_BUCKETS
from reverie.substrate.alerts.detectors.base import Detector, Reading, Trouble
from reverie.substrate.alerts.phrases import duration, number_title
from reverie.substrate.alerts.series import tables
from reverie.substrate.alerts.series.history import COARSE, Buckets
from reverie.substrate.alerts.series.numbers import is_gauge
from reverie.substrate.alerts.series.state import DAY, HOUR, WEEK
from reverie.substrate.alerts.series.view import Series, Watched
from reverie.substrate.compiled import Array

_SPANS_SECONDS = (12 * HOUR, 2 * DAY)
_STEPS = 6  # a climb rises from each part of its span to the next
_MOST_EMPTY = 0.1  # of its buckets
_FACTOR = 1.25  # above the highest that it had been before
_RECHECK_RISE, _RECHECK_FADING = 1.03, 0.999  # it is looked at again once it has risen so much, or in a day


def _means(series: Series, seconds: float) -> Array:
    now = series.time_at(series.now)
    return series.counts(Buckets.covering(now - seconds, now, COARSE))


def _level(means: Array) -> float:
    known = np.sort(means[~np.isnan(means)])
    return float(known[len(known) // 2]) if len(known) else np.nan


class Climbs(Detector):
    def scan(self, watched: Watched) -> Iterable[Series]:
        series = tables.series_of(watched.state)
        rows = np.flatnonzero((series["number"] >= 0) & (series["history"] >= 0) & (series["value"] != 0))
        rows = rows[series["last_time"][rows] - series["born"][rows] > DAY + _SPANS_SECONDS[0]]
        numbers, places = watched.state.numbers, series["number"][rows]
        numbers["record"][places] *= _RECHECK_FADING
        rows = rows[numbers["median"][places] > numbers["record"][places]]
        return [Series(watched, row) for row in rows.tolist()]

    def begin(self, series: Series, others: Sequence[Trouble]) -> Trouble | None:
        means, number = _means(series, 2 * WEEK), series.number
        number["record"] = _RECHECK_RISE * number["median"]
        for seconds in _SPANS_SECONDS:
            length = int(seconds / DAY * DAY_BUCKETS)
            before = np.sort(means[:-length][~np.isnan(means[:-length])])
            if len(before) < DAY_BUCKETS / 2:
                break
            highest = float(before[-2])
            if not is_gauge.py_func(number) and np.isnan(means[-length:]).mean() > _MOST_EMPTY:  # type: ignore[attr-defined]
                continue  # a few values at odd times may climb by chance
            if _level(means[-length // _STEPS :]) > _FACTOR * highest > 0:
                steps = [_level(part) for part in np.split(means[-length:], _STEPS)]
                if np.all(np.diff(steps) > 0):
                    return Trouble(
                        series=series.key,
                        began=series.now,
                        position=series.watched.position,
                        usual=_level(before),
                        token=series.token,
                        marks={"bad_at": series.now, "top": steps[-1], "highest": highest},
                    )
        return None

    def follow(self, series: Series, trouble: Trouble) -> None:
        marks = trouble.marks
        marks["level"] = float(np.nan_to_num(_level(_means(series, HOUR)), nan=marks["top"]))
        if marks["level"] > marks["top"]:
            marks["bad_at"], marks["top"] = series.now, marks["level"]

    def read(self, series: Series, trouble: Trouble) -> Reading:
        marks = trouble.marks
        now, before = series.unit.texts(marks["top"], trouble.usual)
        what = number_title(series.attribute, trouble.token, bool(series.number["counter"]))
        climbed = duration(marks["bad_at"] - trouble.began + _SPANS_SECONDS[0])
        return Reading(
            "value",
            "warning",
            f"{what} has been climbing for over {climbed} in {series.service_text}: "
            f"it is {now}, usually {before}",
            marks["top"] - trouble.usual,
            1,
            marks["bad_at"],
            marks["level"] <= marks["highest"] * (1 + _FACTOR) / 2,
            lasting=series.now - marks["bad_at"] > 2 * DAY,
            look_at=series.now + HOUR / 2,
        )

    def chart(self, series: Series, trouble: Trouble) -> charts.Chart:
        buckets = Buckets.covering(series.time_at(trouble.began - 4 * DAY), series.time_at(series.now))
        return charts.values(series, buckets, 0.0, trouble.marks["highest"])
