"""A job that runs at the same time each day has not come, has not finished, or has done far too little.

Each of a job's tokens is watched by itself, so one that ends early is missed by its last line.
"""

from collections.abc import Sequence

import numpy as np

from reverie.substrate.alerts import charts, cycles
from reverie.substrate.alerts.detectors.base import Detector, Reading, Trouble
from reverie.substrate.alerts.phrases import time_of_day
from reverie.substrate.alerts.series.history import COARSE, Buckets
from reverie.substrate.alerts.series.levels import DEBUG
from reverie.substrate.alerts.series.state import DAY, HOUR, LATE, MARGIN, MINUTE, RUNS, TOKEN, WEEK, WHOLE
from reverie.substrate.alerts.series.timers import JOB_RUNS, JOB_TOLERANCE_SECONDS
from reverie.substrate.alerts.series.view import Series
from reverie.substrate.compiled import Array

_GRACE_SECONDS = 5 * MINUTE
_MAX_RUN_SECONDS = 6 * HOUR  # a longer run is a working day
_SMALL_SHARE, _FEWEST_LINES = 0.25, 12
_AWAITED_DAYS = 8
# When summer time ends, a job is an hour late in UTC. It ends in Australasia, Europe and America on the first
# Sunday from these days, between these hours of UTC.
_CLOCK_CHANGES = (("04-01", -11, -7), ("10-25", 0, 2), ("11-01", 5, 11))


class Jobs(Detector):
    signal = LATE

    def begin(self, series: Series, others: Sequence[Trouble]) -> Trouble | None:
        if not is_job(series):
            return None
        own, start, sizes = series.own, float(series.own["run_times"][0]), _runs(series, "run_sizes")
        days = int((series.now - start) // DAY)
        due = start + days * DAY + _GRACE_SECONDS + 2 * _shift(series)
        next_due, due = due + DAY, due + HOUR * _may_keep_summer_time(series)
        if not days:
            due = start + MARGIN * float(_runs(series, "run_seconds")[1:].max()) + _GRACE_SECONDS
        own["job_due"] = due if series.now < due else next_due if days < _AWAITED_DAYS else 0.0
        usual = 0.0 if days else float(np.sort(sizes[1:])[1])
        # A run that was cut short yesterday does not stand for one that is missing today.
        ran_yesterday = series.subject == WHOLE and days == 1
        alike = [each for each in others if not ran_yesterday or series.now - each.began < DAY / 2]
        if alike or series.now < due:
            return None
        if days and (not _runs_today(series, start + days * DAY) or _is_reworded(series)):
            return None
        if not days and (usual < _FEWEST_LINES or sizes[0] >= _SMALL_SHARE * usual):
            return None
        return Trouble(
            series=series.key,
            began=start + days * DAY,
            position=series.watched.position,
            usual=usual,
            token=series.token,
            marks={"runs": series["runs"], "size": float(sizes[0])},
        )

    def read(self, series: Series, trouble: Trouble) -> Reading:
        title, hour = series.title(trouble.token), time_of_day(series.time_at(trouble.began))
        reason = f"{title} has not come, and usually does each day at about {hour}"
        if trouble.usual:
            reason = (
                f"the run of {title} had {trouble.marks['size']:,.0f} lines, usually {trouble.usual:,.0f}"
            )
        has_run = series["runs"] > trouble.marks["runs"]
        bad_at = float(series.own["run_times"][0]) if has_run else series.now
        if trouble.usual and series.now >= trouble.began + DAY:  # the next run is judged by itself
            has_run, bad_at = True, trouble.began + DAY
        count, lasting = max(round(trouble.usual), 1), series.now - trouble.began > 3 * DAY
        return Reading("silence", "warning", reason, 1.0, count, bad_at, has_run, lasting=lasting)

    def chart(self, series: Series, trouble: Trouble) -> charts.Chart:
        now = series.time_at(series.now)
        return charts.rate(series, Buckets.covering(now - WEEK, now), series.usual_pace)

    def end(self, series: Series, trouble: Trouble, outcome: str) -> None:
        series.own["job_due"] = series.now if outcome != "lasting" else 0.0


def _runs(series: Series, field: str) -> Array:
    return series.own[field][: min(int(series["runs"]), RUNS)]  # type: ignore[no-any-return]


def _shift(series: Series) -> float:
    """How far a run may be from whole days after the last. The worst may be a change of clocks."""
    intervals = -np.diff(_runs(series, "run_times"))
    return float(np.sort(np.abs(intervals - np.maximum(np.round(intervals / DAY), 1) * DAY))[-2])


def is_job(series: Series) -> bool:
    if series["runs"] < JOB_RUNS or series.subject not in (WHOLE, TOKEN) or series["level"] == DEBUG:
        return False
    is_brief = _runs(series, "run_seconds").max() < _MAX_RUN_SECONDS
    return bool(is_brief and not series.is_error and _shift(series) <= JOB_TOLERANCE_SECONDS / 2)


def _may_keep_summer_time(series: Series) -> bool:
    """Clocks have gone back somewhere since its last run, and no job of its service has ignored that."""
    last, now = float(series.own["run_times"][0]), series.time_at(series.now)
    year, lead = np.datetime64(int(now), "s").astype("M8[Y]"), now - series.now
    runs = series.column("run_times", series.relatives([TOKEN]))
    is_punctual = np.abs(runs[:, 0] - runs[:, 1] - DAY) < HOUR / 4
    for day, first, latest in _CLOCK_CHANGES:
        sunday = np.busday_offset(f"{year}-{day}", 0, "forward", weekmask="Sun").astype(int) * DAY - lead
        start, end = sunday + first * HOUR, sunday + latest * HOUR
        if last < end and start < series.now:
            return not np.any(is_punctual & (runs[:, 1] < start) & (runs[:, 0] > min(end, series.now - HOUR)))
    return False


def _runs_today(series: Series, due: float) -> bool:
    """It has run on nearly all days, or on the same ones each week; and so on this one."""
    time = series.time_at(due)
    counts = cycles.earlier_days(series, Buckets.covering(time, time, COARSE))[:, :, 0]
    ran, known = np.nan_to_num(counts).sum(axis=1) > 0, np.sum(~np.isnan(counts), axis=1) > 0
    if known[6] and not (ran[6] or ran[13]):
        return False
    missed, compared = np.flatnonzero(known & ~ran), known[7:]
    if compared.sum() < 2:  # a pause of two days may be its weekend
        return bool(ran.sum() >= JOB_RUNS - 1 and (len(missed) < 2 or np.ptp(missed) == 1))
    return bool(len(missed) < 3 or np.count_nonzero((ran[:7] != ran[7:]) & compared) <= 1)


def _is_reworded(series: Series) -> bool:
    """Another token, new to the service, came when this one should have."""
    rows = series.relatives([TOKEN] if series.subject == TOKEN else [])
    born = series.column("born", rows)
    shift = (born - series.own["run_times"][0] + DAY / 2) % DAY - DAY / 2
    is_new = (born > series["last_time"]) & (series.column("level", rows) == series.own["level"])
    return bool(np.any(is_new & (np.abs(shift) <= MINUTE + 2 * _shift(series))))
