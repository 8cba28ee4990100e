"""An error that is new, that is rare and has come back, or that has become far more common."""

from collections.abc import Sequence

import numpy as np

from reverie.substrate.alerts.detectors.base import Outcome, Reading, Trouble
from reverie.substrate.alerts.detectors.rises import Rise, extent_of
from reverie.substrate.alerts.phrases import percent, quoted, times
from reverie.substrate.alerts.series.counting import SETTLING_SECONDS
from reverie.substrate.alerts.series.levels import ERROR, FATAL
from reverie.substrate.alerts.series.state import DAY, HOUR, TOKEN
from reverie.substrate.alerts.series.view import Series
from reverie.substrate.results import Severity

CRITICAL_HITS, CRITICAL_SHARE = 10, 0.1
_SETTLING_EVENTS, _DENSE_EVENTS = 10, 2000  # the larger will do, however few seconds they took
_UNTIMED_SETTLING_EVENTS = 50
_RELEARNING_EVENTS = 10_000  # after tokens are cut by new rules, the usual errors have come again by then
# An error is background once it has passed by itself so often, over so long or else in quick succession.
_OCCASIONS, _OCCASIONS_SECONDS, _MANY_OCCASIONS = 3, 8 * HOUR, 16
_BACKGROUND_PER_DAY = 3.0  # with so many in a service, one more is no news
_NEARLY_ALL = 0.9
_QUIET_SECONDS = 30.0  # a log that has nothing but errors shows its recovery by these


class Errors(Rise):
    """An error's `runs` count the occasions on which it came alone."""

    def claims(self, series: Series) -> bool:
        return series.is_error

    def begin(self, series: Series, others: Sequence[Trouble]) -> Trouble | None:
        own, has_risen = series.own, series.own["evidence"].max() > series["limit"]
        if not own["wakes"] and not has_risen:  # it has not come for so long that it is rare again
            own["wakes"], own["runs"], own["born"] = True, 0, series.now
        is_settling = _is_settling(series)
        if is_settling or series.watched.head["normal"] or _has_become_background(series):
            own["wakes"] = False
            if is_settling or not has_risen:
                series.settle(1.0)
                return None
        trouble = self.trouble_of(series)
        if not has_risen:
            trouble.began, trouble.position = series["last_time"], int(own["position"])
            trouble.unsure_seconds = series.gap_seconds
            trouble.marks |= {"count": series["count"] - 1, "misses": series["last_misses"]}
        trouble.marks["background"] = _background_pace(series)
        return trouble

    def read(self, series: Series, trouble: Trouble) -> Reading:
        extent, is_new = extent_of(series, trouble), not trouble.marks["count"]
        service, token, count = series.service_text, quoted(trouble.token), round(extent.hits)
        severity: Severity = "warning"
        if series["level"] >= FATAL or (count >= CRITICAL_HITS and extent.share >= CRITICAL_SHARE):
            severity = "critical"
        elif trouble.marks["background"] * DAY >= _BACKGROUND_PER_DAY and _is_lone(series):
            severity = "info"
        if series.own["wakes"]:
            reason = f"{'new' if is_new else 'rare'} error in {service}{times(count)}: {token}"
        else:
            reason = f"{token} is {percent(extent.share)} of {service}, usually {percent(trouble.usual)}"
        return Reading(
            "token" if series.own["wakes"] else "rate",
            severity,
            reason,
            extent.hits / (extent.trials + CRITICAL_HITS) if count >= CRITICAL_HITS else 0.0,
            count,
            series["bad_time"],
            self.has_recovered(series) or _has_gone_quiet(series, extent.seconds / count),
            excused=severity == "info" and not is_new,
            marginal=self.is_marginal(series),
            blame=2.0 if is_new else 1.5,
        )

    def end(self, series: Series, trouble: Trouble, outcome: Outcome) -> None:
        """A lone error is counted in the usual, and is news all the same until it is background."""
        series.own["wakes"] &= outcome not in ("habit", "lasting")
        series.own["runs"] += outcome == "marginal"
        super().end(series, trouble, "habit" if outcome == "marginal" and _is_lone(series) else outcome)


def _is_lone(series: Series) -> bool:
    return series["held_peak"] <= series["limit"]


def _is_settling(series: Series) -> bool:
    """What comes at the very start is how a service is. A log of errors may begin with the trouble, though."""
    head, position, count = series.watched.head, series.watched.position, series.whole["count"]
    first = int(head["first_position"])
    if series["level"] >= FATAL and count > _SETTLING_EVENTS and not first:
        return False
    if position < first + min(first, _RELEARNING_EVENTS):
        return True
    if not series.is_timed:
        return count <= _UNTIMED_SETTLING_EVENTS
    is_early = max(head["elapsed"], series.now) < SETTLING_SECONDS
    return bool(count < _DENSE_EVENTS if is_early else max(count, position / 10) < _SETTLING_EVENTS)


def _has_become_background(series: Series) -> bool:
    is_old = series.now - series["born"] >= _OCCASIONS_SECONDS
    return series["level"] < FATAL and series["runs"] >= (_OCCASIONS if is_old else _MANY_OCCASIONS)


def _background_pace(series: Series) -> float:
    """How many errors a second the service has that are no news."""
    rows = series.relatives([TOKEN])
    rows = rows[(series.column("level", rows) >= ERROR) & ~series.column("wakes", rows)]
    seconds = series.column("usual_seconds", rows) + series.now - series.column("last_time", rows)
    return float(np.sum((series.column("usual_hits", rows) - 1).clip(0) / np.maximum(seconds, 1.0)))


def _has_gone_quiet(series: Series, gap_seconds: float) -> bool:
    """With no further events to show it, time must do; but not for a service that has died."""

    rows = series.relatives([TOKEN])
    errors = series.column("count", rows)[series.column("level", rows) >= ERROR].sum()
    has_routine = errors < _NEARLY_ALL * series.whole["count"]
    if has_routine and (series["level"] >= FATAL or series.whole.own["missing"]):
        return False
    patience = min(series.whole["wait"], HOUR) if has_routine else 0.0
    return series.now - series["last_time"] >= max(_QUIET_SECONDS, 10 * gap_seconds, 2 * patience)
