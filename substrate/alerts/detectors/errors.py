"""An error that is new, that is rare and has come back, or that has become far more common."""

from collections.abc import Sequence

import numpy as np

from reverie.substrate.alerts import charts
from reverie.substrate.alerts.detectors.base import Outcome, Reading, Trouble
from reverie.substrate.alerts.detectors.rises import Extent, Rise, extent_of
from reverie.substrate.alerts.phrases import percent, quoted, times
from reverie.substrate.alerts.series import tables
from reverie.substrate.alerts.series.levels import ERROR, FATAL
from reverie.substrate.alerts.series.state import (
    DAY,
    FAILED,
    HOUR,
    MIN_SECONDS,
    MINUTE,
    SETTLING_SECONDS,
    TOKEN,
    WEEK,
)
from reverie.substrate.alerts.series.view import Series
from reverie.substrate.compiled import Array
from reverie.substrate.results import Severity

CRITICAL_HITS, CRITICAL_SHARE = 10, 0.1
_SETTLING_EVENTS, _DENSE_EVENTS = 10, 1000  # the larger will do, however few seconds they took
_UNTIMED_SETTLING_EVENTS = 50
_RELEARNING_EVENTS = 10_000  # after tokens are cut by new rules, the usual errors have come again by then
# An error is background once it has passed by itself so often, over so long or else in quick succession.
_OCCASIONS, _OCCASIONS_SECONDS, _MANY_OCCASIONS = 3, 8 * HOUR, 16
_BACKGROUND_PER_DAY = 3.0  # with so many in a service, one more is no news
_YOUNG_SECONDS = 5 * MINUTE
_FEWEST_BACKGROUND, _KNOWN_BACKGROUND = 3, 20  # errors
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
            trouble.unsure_seconds = min(series.gap_seconds, MINUTE)
            trouble.marks |= {"count": series["count"] - 1, "misses": series["last_misses"]}
        is_minor = _is_minor(series)
        trouble.marks |= {"minor": is_minor, "news": not is_minor and _is_news(series)}
        return trouble

    def read(self, series: Series, trouble: Trouble) -> Reading:
        extent, is_new = extent_of(series, trouble), not trouble.marks["count"]
        service, token, count = series.service_text, quoted(trouble.token), round(extent.hits)
        severity: Severity = "warning"
        is_much, is_fatal = extent.share >= CRITICAL_SHARE, series["level"] >= FATAL and series.own["wakes"]
        keeps_coming = is_new and is_much and 2 * count >= CRITICAL_HITS
        if is_fatal or (is_much and count >= CRITICAL_HITS):
            severity = "critical"
        elif not trouble.marks["news"] and (is_blip(extent) or (_is_lone(series) and not keeps_coming)):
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
            excused=severity == "info" and not (is_new and series.own["needed"]),
            marginal=self.is_marginal(series),
            blame=2.0 if is_new else 1.5,
            part_of="failures" if trouble.marks["minor"] else "",
        )

    def chart(self, series: Series, trouble: Trouble) -> charts.Chart:
        if not series.own["wakes"]:
            return super().chart(series, trouble)
        return charts.rate(series, charts.around(series, trouble.began), trouble.marks["pace"])

    def end(self, series: Series, trouble: Trouble, outcome: Outcome) -> None:
        """A lone error is counted in the usual, and is news all the same until it is background."""
        series.own["wakes"] &= outcome == "passed" or (outcome == "marginal" and bool(trouble.marks["news"]))
        series.own["runs"] += outcome == "marginal"
        super().end(series, trouble, "habit" if outcome == "marginal" and _is_lone(series) else outcome)


def is_blip(extent: Extent) -> bool:
    """A few errors at one moment have one cause, so they are no evidence of more."""
    return extent.seconds < MIN_SECONDS and extent.hits < 2 * CRITICAL_HITS


def _is_lone(series: Series) -> bool:
    return series["held_peak"] <= series["limit"]


def _is_settling(series: Series) -> bool:
    """What comes at the very start is how a service is, though a log of errors may begin with trouble."""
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
    return series["runs"] >= (_OCCASIONS if is_old else _MANY_OCCASIONS)


def _background_counts(series: Series, everywhere: bool = False) -> Array:
    """Of each error that has become usual in its service, or in any."""
    table = tables.series_of(series.watched.state)
    chosen = (table["level"] >= ERROR) & (table["subject"] == TOKEN) & ~table["wakes"]
    counts: Array = table["usual_hits"][chosen & (everywhere | (table["service"] == series.own["service"]))]
    return counts


def _is_noisy(series: Series) -> bool:
    least = max(_FEWEST_BACKGROUND, _BACKGROUND_PER_DAY * min(series.now / DAY, 3))
    return bool(_background_counts(series).sum() >= least)


def _is_minor(series: Series) -> bool:
    """Whether it is harm only if its service's errors have risen as a whole.

    That is so for one more failed request, and for an error that a deploy may only have reworded.
    """
    if series["level"] >= FATAL:
        return False
    if not series.own["needed"]:
        failures = series.whole.harms(series.now - _YOUNG_SECONDS, FAILED)
        return _is_noisy(series) or bool(np.any(failures["clock"] < series.now - MIN_SECONDS))
    rows = series.relatives([TOKEN])
    born = series.column("born", rows)[series.column("level", rows) < ERROR]
    deployed = max(float(series.service["arrived"]), born.max(initial=0.0))
    is_new = series["born"] > max(series.now - WEEK, series.now / 2) or series.own["wakes"]
    return bool(is_new and deployed > max(series["born"] - DAY, series.now / 2) and _is_noisy(series))


def _is_news(series: Series) -> bool:
    """Whether this error is worth a page even if it comes alone."""
    everywhere = _background_counts(series, everywhere=True)
    counts, age = _background_counts(series), max(series.watched.head["elapsed"], series.now)
    # It takes a while to see that errors are rare, and longer in a system that has shown some.
    is_unsure = everywhere.sum() >= _FEWEST_BACKGROUND and counts.sum() < _KNOWN_BACKGROUND
    is_spotless = series.own["needed"] and not len(everywhere) and series.whole["count"] >= _DENSE_EVENTS
    if series.is_timed and age < (HOUR if is_unsure else _YOUNG_SECONDS) and not is_spotless:
        return False
    if not _is_noisy(series):
        return bool(series.own["wakes"])
    # Among background errors, a new kind is news if new kinds are rare.
    is_rare = counts.sum() >= _KNOWN_BACKGROUND * (np.count_nonzero(counts < 2) + 1)
    return bool(series["count"] == 1 and is_rare)


def _has_gone_quiet(series: Series, gap_seconds: float) -> bool:
    """With no further events to show it, time must do; but not for a service that has died."""
    rows = series.relatives([TOKEN])
    errors = series.column("count", rows)[series.column("level", rows) >= ERROR].sum()
    has_routine = errors < _NEARLY_ALL * series.whole["count"]
    if has_routine and (series["level"] >= FATAL or series.whole.own["missing"]):
        return False
    patience = min(series.whole["wait"], HOUR) if has_routine else 0.0
    return series.now - series["last_time"] >= max(_QUIET_SECONDS, 10 * gap_seconds, 2 * patience)
