"""A service, an instance, a slice or a token has stopped coming."""

from collections.abc import Sequence

import numpy as np

from reverie.substrate.alerts import charts, cycles
from reverie.substrate.alerts.detectors.base import Detector, Outcome, Reading, Trouble
from reverie.substrate.alerts.phrases import duration, per_time
from reverie.substrate.alerts.series.evidence import MISSING_HITS
from reverie.substrate.alerts.series.levels import ERROR
from reverie.substrate.alerts.series.state import (
    DAY,
    ERRORS,
    FAILED,
    HOUR,
    INSTANCE,
    MARGIN,
    MIN_SECONDS,
    MISSING,
    SETTLING_SECONDS,
    TOKEN,
    WEEK,
    WHOLE,
)
from reverie.substrate.alerts.series.timers import REGULAR_BEATS
from reverie.substrate.alerts.series.view import Series
from reverie.substrate.results import Severity

_FAREWELL_LINES = 2  # a farewell is among the last so many
_JOB_SECONDS = 6 * HOUR  # a service that takes its leave sooner than this was a job
_SKIPPED_BEATS = 4.5  # a program that restarts may skip a few
_HUMAN_PACE = 10 / HOUR
_UNSURE_GAPS = 5  # it may have stopped so many usual gaps after its last hit
_MOST_DAYS = 0.6
_MARGINAL_WAITS = 3.0
_LASTING_HITS = 100  # a slow series is not gone for good until it has missed so many
_MAX_TOKENS = 10  # that stopped at about one time stand for all the rest
_RELIEF_HITS = 5
_RELIEF_SECONDS = HOUR  # what takes another's place may have come this much before that stopped


class Silence(Detector):
    signal, size_is_length = MISSING, True

    def begin(self, series: Series, others: Sequence[Trouble]) -> Trouble | None:
        own, began = series.own, series["last_time"]
        period = series["period"] if own["beats"] >= REGULAR_BEATS else 0.0
        if not (own["missing"] and own["needed"]) or period > DAY / 2 or _has_left(series):
            return None
        lately = sum(bool(each.token) and began - each.began < series.now - began for each in others)
        if series.subject == TOKEN and lately >= _MAX_TOKENS:
            return None
        if not _is_established(series) or (began < SETTLING_SECONDS and not period):
            return None
        return Trouble(
            series=series.key,
            began=began,
            unsure_seconds=-(
                period or min((series.now - began) / 2, _UNSURE_GAPS / max(series.usual_pace, 1e-9))
            ),
            position=int(own["position"]),
            usual=series.usual_pace,
            token=series.token,
            where=series.where,
            marks={
                "was_missing": 1,
                "seconds": 0,
                "replaced": 0,
                "period": period,
                "wait": max(series.now - began, 1.0),
            },
        )

    def follow(self, series: Series, trouble: Trouble) -> None:
        marks = trouble.marks
        if series.own["missing"] and marks.get("since") != series["last_time"]:
            marks["since"] = series["last_time"]
            marks["due"] = _due(series, trouble) if series.is_timed else series.now
        if series.own["missing"] or marks["was_missing"]:
            back = float(series.service["back"])  # its first events after a gap are not believed at once
            marks["bad_at"] = (
                min(back, series.now) if marks["since"] < back and series.subject == WHOLE else series.now
            )
            marks["seconds"] = max(marks["seconds"], marks["bad_at"] - marks["since"])
        marks["was_missing"] = float(series.own["missing"])
        if series.subject in (TOKEN, INSTANCE) and marks["replaced"] < _RELIEF_SECONDS:  # then it is for good
            marks["replaced"] = marks["seconds"] * _is_replaced(series)

    def read(self, series: Series, trouble: Trouble) -> Reading:
        marks, is_missing = trouble.marks, bool(series.own["missing"])
        is_back = series.subject == WHOLE and marks["since"] < series.service["back"] < series.now
        seconds = max(series.now - marks["since"] if is_missing and not is_back else 0.0, marks["seconds"])
        period, due = marks["period"], marks["due"]
        verb = "has not come" if series.subject == TOKEN else "has been silent"
        usually = f"every {duration(period)}" if period else per_time(trouble.usual)
        reason = f"{series.title(trouble.token)} {verb} for {duration(seconds)}, usually {usually}"
        if not series.is_timed:
            reason = f"{series.title(trouble.token)} has stopped coming"
        return Reading(
            "silence",
            _severity(series, trouble, seconds),
            reason,
            seconds,
            max(round(trouble.usual * seconds), 1),
            series.now if is_missing and not is_back else marks["bad_at"],
            not is_missing,
            excused=due > marks["bad_at"] or marks["replaced"] > 0 or (not period and _is_displaced(series)),
            marginal=seconds < _MARGINAL_WAITS * marks["wait"] * (1 + (period and series.subject == TOKEN)),
            lasting=is_missing and series.now - due > max(DAY, _LASTING_HITS / max(trouble.usual, 1e-9)),
            # Its return is signalled, so looks only bring its figures up to date.
            look_at=due if due > series.now else series.now + seconds / 2 if is_missing else None,
            blame=5.0 if series.subject <= INSTANCE else 0.3,
        )

    def chart(self, series: Series, trouble: Trouble) -> charts.Chart:
        return charts.rate(series, charts.around(series, trouble.began), trouble.usual)

    def end(self, series: Series, trouble: Trouble, outcome: Outcome) -> None:
        own, wait = series.own, trouble.marks["wait"]
        if outcome in ("marginal", "habit") and not (own["missing"] or own["troubled"]):
            longer = trouble.marks["seconds"] / wait if outcome == "habit" else 1.0
            own["held_gap"] = longer * (wait if series.subject == WHOLE else min(own["patience"], 1e15))
            own["longest_beat"] = trouble.marks["seconds"] if trouble.marks["period"] else 0.0
            own["held_gap"] *= not trouble.marks["period"]
            series.settle(1.0)


def _severity(series: Series, trouble: Trouble, seconds: float) -> Severity:
    period = trouble.marks["period"]
    if series.subject == TOKEN:
        is_rare = series.is_timed and not period and trouble.marks["wait"] > _JOB_SECONDS
        return "info" if is_rare or seconds < _SKIPPED_BEATS * period < HOUR else "warning"
    # Work that comes a few times an hour is mostly people's, whose nights and weekends are not known yet.
    is_young = series.is_timed and trouble.began < WEEK and seconds < 3 * DAY
    return "info" if is_young and not period and series.whole.usual_pace < _HUMAN_PACE else "critical"


def _due(series: Series, trouble: Trouble) -> float:
    """When enough is missing by time too, and by what earlier days had at this hour."""
    since, period = trouble.marks["since"], trouble.marks["period"]
    at_limit = series["patience"] * (trouble.usual if series.subject == WHOLE else series.usual_share)
    enough = 1.0 if period else min(at_limit, 1e9) / (3 if series.subject == WHOLE else MARGIN)
    by_pace = since + (0.0 if period or series.subject == WHOLE else enough / max(trouble.usual, 1e-9))
    if series.subject == WHOLE and series.service["slumped"]:
        by_pace += (
            MISSING_HITS
            * (since - series.service["fall_time"])
            / max(series["count"] - series.service["fall_count"], 1)
        )
    for span in DAY, WEEK:  # the shorter is far cheaper, and is mostly enough
        clocks, expected = cycles.least_expected(series, since, since + span)
        at = max(int(np.searchsorted(np.nan_to_num(expected, nan=np.inf), enough)), 1)
        if at < len(expected):
            break
    if at == len(expected) or np.isnan(expected[at]):
        return max(by_pace, float(clocks[at - 1]))
    return max(by_pace, float(np.interp(enough, expected[at - 1 : at + 1], clocks[at - 1 : at + 1])))


def _is_established(series: Series) -> bool:
    """What a crawler or a spell of trouble brought along is not missed when that is over."""
    stopped = series["last_time"]
    half_life = (stopped - (float(series.service["recut"]) if series.subject == TOKEN else 0.0)) / 2
    if series.subject <= INSTANCE or not series.is_timed:
        return series.subject <= INSTANCE or stopped - series["born"] >= half_life
    if stopped - max(series["born"], series.own["run_times"][0]) >= min(half_life, DAY):
        return True
    return stopped - series["born"] >= min(half_life, WEEK) and not cycles.days_seen(series) < _MOST_DAYS


def _has_left(series: Series) -> bool:
    """It stopped after a line of farewell, or is one of instances that come and go."""
    said_farewell = series["count"] - series["unusual_count"] < _FAREWELL_LINES
    if series.subject == WHOLE:
        levels = series.column("level", series.relatives([TOKEN]))
        has_only_errors = len(levels) and levels.min() >= ERROR
        return bool(has_only_errors or (said_farewell and series.own["run_seconds"][0] < _JOB_SECONDS))
    if series.subject != INSTANCE:
        return False
    return bool(
        said_farewell or series.service["arrivals"] > 1.5 or series["born"] >= series.service["arrived"] > 0
    )


def _is_displaced(series: Series) -> bool:
    """Errors take the place of a service's routine lines. Those are missed if they stay away afterwards."""
    return bool(series.subject == TOKEN and series.service["troubles"][[ERRORS, FAILED]].any())


def _is_replaced(series: Series) -> bool:
    """Whether others of its kind began at about the time when it stopped, and come about as often."""
    rows, stopped = series.relatives([series.subject]), series["last_time"]
    rows = rows[
        (series.column("level", rows) == series.own["level"]) & (series.column("last_time", rows) > stopped)
    ]
    since = stopped - min(_RELIEF_SECONDS, (stopped - series["born"]) / 2)
    # One that has come back, as after a rollback, counts from its latest run.
    is_new = series.column("born", rows) > since
    began = np.where(is_new, series.column("born", rows), series.column("run_times", rows)[:, 0])
    hits = np.where(is_new, series.column("count", rows), series.column("run_sizes", rows)[:, 0])
    is_new |= began > max(since, (series.own["run_times"][0] + stopped) / 2)
    paces = (hits / np.maximum(series.now - began, MIN_SECONDS))[is_new & (hits >= _RELIEF_HITS)]
    return bool(series.is_timed and len(paces) and paces.sum() >= series.usual_pace / 3)
