"""Too many of a service's or a slice's requests fail or are refused, or too many of its lines are errors."""

from reverie.substrate.alerts.detectors.base import Outcome, Reading, Trouble
from reverie.substrate.alerts.detectors.errors import CRITICAL_HITS, CRITICAL_SHARE, is_blip
from reverie.substrate.alerts.detectors.rises import Extent, Rise, extent_of
from reverie.substrate.alerts.phrases import percent
from reverie.substrate.alerts.series.state import (
    DAY,
    ERRORS,
    FAILED,
    HOUR,
    MARGIN,
    MINUTE,
    REFUSED,
    SLICE,
    TOKEN,
    WHOLE,
)
from reverie.substrate.alerts.series.view import Series, described
from reverie.substrate.meanings import ROUTE
from reverie.substrate.results import Severity

_WORDS = {ERRORS: ("lines", "are errors"), FAILED: ("requests", "fail"), REFUSED: ("requests", "are refused")}
_NEARLY_ALL = 0.7  # of a slice, surely
_STRETCH_HITS = 50
_FEWEST_ANSWERS = 10.0  # that refusals must have taken the place of


class Failures(Rise):
    def claims(self, series: Series) -> bool:
        return series.measure in _WORDS

    def follow(self, series: Series, trouble: Trouble) -> None:
        super().follow(series, trouble)
        base = series.base
        trouble.marks.setdefault("trials", base.usual_pace * series.parent["count"] / max(base["count"], 1))
        # A long trouble's overall share hardly moves, so it is as bad as its worst stretch.
        marks, extent = trouble.marks, extent_of(series, trouble)
        hits, trials = extent.hits - marks.get("hits", 0.0), extent.trials - marks.get("tried", 0.0)
        if hits >= _STRETCH_HITS:
            worst = max(marks.get("worst", 0.0), Extent(hits, trials, 0.0).least_share)
            marks |= {"hits": extent.hits, "tried": extent.trials, "worst": worst}

    def read(self, series: Series, trouble: Trouble) -> Reading:
        extent, (things, verb) = extent_of(series, trouble), _WORDS[series.measure]
        share = max(extent.least_share, trouble.marks.get("worst", 0.0))
        part = 1.0 if series.subject == WHOLE else series.base.usual_share
        is_much = share >= _NEARLY_ALL or share * part >= CRITICAL_SHARE
        severity: Severity = "critical" if is_much and extent.hits >= CRITICAL_HITS else "warning"
        if series.measure == REFUSED and not _takes_the_place_of_answers(series, extent, trouble):
            severity = "info"
        reason = f"{percent(extent.share)} of the {things} of {series.title('')} {verb}"
        reason += f", usually {percent(trouble.usual) if trouble.marks['count'] else 'none'}"
        if others := {name: value for name, value in trouble.where.items() if name not in series.where}:
            reason += f", all on {described(others)}"
        is_idle = series.now - series["last_time"] > (DAY if series.whole.own["missing"] else HOUR)
        is_idle |= series.subject != WHOLE and bool(series.base.own["missing"])
        return Reading(
            "rate",
            severity,
            reason,
            share,
            round(extent.hits),
            series["bad_time"],
            self.has_recovered(series) or is_idle,
            excused=is_blip(extent),
            marginal=self.is_marginal(series),
        )

    def end(self, series: Series, trouble: Trouble, outcome: Outcome) -> None:
        super().end(series, trouble, outcome)
        if outcome == "lasting":  # the errors that it was made of are usual now too
            rows = series.relatives([TOKEN])
            recent = rows[series.column("last_time", rows) > trouble.began]
            series.watched.state.series["wakes"][recent] = False


def _takes_the_place_of_answers(series: Series, extent: Extent, trouble: Trouble) -> bool:
    """A crawler or a guesser of passwords only adds to the requests. Real users get refusals instead."""
    expected = trouble.marks["trials"] * extent.seconds * (1 - trouble.usual)
    answered = extent.trials - extent.hits
    is_most = extent.least_share >= _NEARLY_ALL and extent.hits <= 5 * expected
    if is_most and 2 * expected >= _FEWEST_ANSWERS and answered <= expected / 3:
        return True
    # Some users are refused on all the routes, whoever they are, and there are no more requests than before.
    has_routes = any(series.at(row).attribute == ROUTE for row in series.relatives([SLICE]))
    is_spread = has_routes and ROUTE not in trouble.where and extent.hits >= 3 * _FEWEST_ANSWERS
    return is_spread and extent.seconds >= 2 * MINUTE and extent.trials <= MARGIN * expected
