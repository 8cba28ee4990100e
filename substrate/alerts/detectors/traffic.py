"""Changes in what a service does: a surge, a slump, a token that takes over, other steps, a new instance."""

from collections.abc import Sequence

from reverie.substrate.alerts import charts, cycles
from reverie.substrate.alerts.detectors.base import Detector, Outcome, Reading, Trouble
from reverie.substrate.alerts.detectors.rises import Extent, Rise, extent_of
from reverie.substrate.alerts.phrases import per_time, percent, quoted
from reverie.substrate.alerts.series.evidence import FEWEST_HITS, LIMIT_BITS, MISSING_HITS
from reverie.substrate.alerts.series.levels import NO_LEVEL
from reverie.substrate.alerts.series.state import (
    ARRIVED,
    EVENTS,
    FALLEN,
    HOUR,
    MIN_SECONDS,
    MINUTE,
    RISE_FACTORS,
    SETTLING_SECONDS,
    SHAPE,
    TOKEN,
    WEEK,
    WHOLE,
)
from reverie.substrate.alerts.series.timers import SLUMP_FACTOR
from reverie.substrate.alerts.series.view import Series, described
from reverie.substrate.results import Line, Severity

_FAR = 2.5  # a rate or share is unusual only if it is this many times off
_LIKE_SHARE = 0.75  # earlier days were like a surge if they had this much of its pace
_UNTIMED_PAST_EVENTS = 1000
_LEAST_SHARE = 0.02  # a routine token below this matters to nobody
_TAKEOVER_SHARE, _CRITICAL_SHARE = 0.05, 0.25
_FEWEST_REQUESTS = 10  # of one kind, before their steps are known
_BURST_HITS = 100  # fewer of a known token, all at once, are only a burst
_STEADY_SECONDS = 5 * MINUTE  # a change that lasts this long is no burst


def _has_past(series: Series, clock: float, events: float) -> bool:
    events -= series.whole["first_count"] * (series.subject != WHOLE)
    if series.is_timed:
        return clock >= SETTLING_SECONDS and events >= FEWEST_HITS
    return events >= _UNTIMED_PAST_EVENTS


class Surges(Rise):
    def claims(self, series: Series) -> bool:
        return series.measure == EVENTS and series.subject in (WHOLE, TOKEN)

    def begin(self, series: Series, others: Sequence[Trouble]) -> Trouble | None:
        trouble = self.trouble_of(series)
        trouble.marks["others"] = series.whole.usual_pace * (1 - trouble.usual)
        if _has_past(series, trouble.began, trouble.marks["count"] + trouble.marks["misses"]):
            return trouble
        series.own["held_peak"] = 0.0
        self.end(series, trouble, "habit")
        return None

    def read(self, series: Series, trouble: Trouble) -> Reading:
        extent, service = extent_of(series, trouble), series.service_text
        pace = extent.hits / max(extent.seconds, MIN_SECONDS)
        is_small = extent.hits < FEWEST_HITS / 2 or (series.is_timed and pace < _FAR * trouble.marks["pace"])
        burst_hits = _BURST_HITS if trouble.marks["count"] else FEWEST_HITS
        is_small |= series.is_timed and extent.seconds < MIN_SECONDS and extent.hits < burst_hits
        if series.subject == WHOLE:
            reason, size = f"{service} has {per_time(pace)}, usually {per_time(trouble.marks['pace'])}", pace
        else:
            usually = f"usually {percent(trouble.usual)}" if trouble.marks["count"] else "and is new"
            reason = f"{quoted(trouble.token)} is {percent(extent.share)} of {service}, {usually}"
            size = extent.least_share
            is_small |= extent.share < max(_LEAST_SHARE, _FAR * trouble.usual)
        is_steady = extent.seconds > _STEADY_SECONDS and extent.hits >= FEWEST_HITS / 2
        # A brief surge of earlier days may lie across two half hours. A steady one must have kept its pace.
        half_hour = pace * min(max(extent.seconds, _STEADY_SECONDS), HOUR / 2) / 2
        if is_steady and series.subject == WHOLE:
            half_hour = _LIKE_SHARE * pace * HOUR / 2
        level = max(half_hour, FEWEST_HITS / 2, _FAR * trouble.marks["pace"] * HOUR / 4)
        is_usual = is_small or (series.is_timed and cycles.has_reached(series, level))
        return Reading(
            "rate",
            _severity(series, trouble, extent),
            reason,
            size,
            round(extent.hits),
            series["bad_time"],
            self.has_recovered(series) or bool(series.own["missing"] or series.whole.own["missing"]),
            excused=is_usual,
            marginal=self.is_marginal(series),
            lasting=True if is_usual and is_steady else None,
            levels=(trouble.marks["pace"], pace)
            if series.subject == WHOLE
            else (trouble.usual, extent.share),
            blame=0.3,
        )

    def chart(self, series: Series, trouble: Trouble) -> charts.Chart:
        if series.subject == WHOLE:
            return charts.rate(series, charts.around(series, trouble.began), trouble.marks["pace"])
        return super().chart(series, trouble)

    def lines(self, series: Series, trouble: Trouble) -> list[Line]:
        return [series.line()]


def _severity(series: Series, trouble: Trouble, extent: Extent) -> Severity:
    """With no level or status to go by, a rare token is harm if it takes the place of the usual ones."""
    if series.subject == WHOLE or series["level"] != NO_LEVEL or trouble.usual > _LEAST_SHARE:
        return "info"
    adds = series.is_timed and extent.trials > trouble.marks["others"] * extent.seconds + extent.hits / 2
    is_bursty = series.whole["limit"] > _FAR * LIMIT_BITS  # so its events come and go as they please
    if adds or is_bursty or extent.least_share < _TAKEOVER_SHARE or extent.hits < FEWEST_HITS:
        return "info"
    return "critical" if extent.least_share > _CRITICAL_SHARE else "warning"


class Shapes(Rise):
    """Traced requests whose set of calls and log statements was rare, as when a step is skipped."""

    def claims(self, series: Series) -> bool:
        return series.subject == SHAPE

    def begin(self, series: Series, others: Sequence[Trouble]) -> Trouble | None:
        trouble = self.trouble_of(series)
        trouble.token = series.line().text
        is_known = series.own["needed"] and trouble.marks["misses"] >= _FEWEST_REQUESTS
        if is_known and trouble.token not in (other.token for other in others):
            return trouble
        self.end(series, trouble, "passed" if is_known else "lasting")
        return None

    def read(self, series: Series, trouble: Trouble) -> Reading:
        extent, usually = extent_of(series, trouble), "few" if trouble.marks["count"] else "none"
        requests = f"{extent.hits:,.0f} requests to {quoted(trouble.token)} in {series.service_text}"
        return Reading(
            "key",
            "warning",
            f"{requests} took a set of steps that {usually} had before",
            extent.least_share,
            round(extent.hits),
            series["bad_time"],
            self.has_recovered(series),
            excused=extent.share < max(RISE_FACTORS[1] * trouble.usual, _CRITICAL_SHARE) or extent.hits < 3,
            marginal=self.is_marginal(series),
            blame=2.5,
        )


class Slumps(Detector):
    signal, size_is_length = FALLEN, True

    def begin(self, series: Series, others: Sequence[Trouble]) -> Trouble | None:
        service = series.service
        began, count = float(service["fall_time"]), float(service["fall_count"])
        if not _has_past(series, began, count) or series.own["troubled"] or began < service["resumed"]:
            service["fall"] = 0.0
            return None
        service["slumped"] = True
        marks = {"count": count, "bad_at": series.now, "bad_count": series["count"], "fall": service["fall"]}
        position = series.watched.position
        return Trouble(
            series=series.key, began=began, position=position, usual=series.usual_pace, marks=marks
        )

    def follow(self, series: Series, trouble: Trouble) -> None:
        marks = trouble.marks
        if _FAR * (series["count"] - marks["bad_count"]) <= trouble.usual * (series.now - marks["bad_at"]):
            marks["bad_at"], marks["bad_count"] = series.now, series["count"]

    def read(self, series: Series, trouble: Trouble) -> Reading:
        seconds = max(trouble.marks["bad_at"] - trouble.began, 1.0)
        count = trouble.marks["bad_count"] - trouble.marks["count"]
        expected = float(cycles.least_expected(series, trouble.began, trouble.began + seconds)[1][-1])
        is_cyclic = expected < _FAR * count + MISSING_HITS
        is_harm = seconds >= 2 * _STEADY_SECONDS and expected > SLUMP_FACTOR * count + MISSING_HITS
        return Reading(
            "rate",
            "warning" if is_harm else "info",
            f"{series.service_text} has {per_time(count / seconds)}, usually {per_time(trouble.usual)}",
            seconds,
            round(max(trouble.usual * seconds - count, 1)),
            trouble.marks["bad_at"],
            bool(series.service["fall"] <= 0),
            excused=is_cyclic or seconds < 2 * min(series["wait"], _STEADY_SECONDS) or count < 2,
            marginal=seconds < 4 * series["wait"],
            lasting=True if is_cyclic and count >= FEWEST_HITS else None,
            levels=(trouble.usual, count / seconds),
            blame=0.3,
        )

    def chart(self, series: Series, trouble: Trouble) -> charts.Chart:
        return charts.rate(series, charts.around(series, trouble.began), trouble.usual)

    def end(self, series: Series, trouble: Trouble, outcome: Outcome) -> None:
        service, own = series.service, series.own
        service["slumped"], service["fall"] = False, 0.0
        if outcome in ("marginal", "habit"):
            service["fall_peak"] = max(service["fall_peak"], 0.8 * trouble.marks["fall"])
        if outcome == "lasting" and not own["troubled"]:
            own["held_hits"] = own["count"] - trouble.marks["count"]
            own["held_seconds"] = series.now - trouble.began
            own["held_second_squares"] = own["held_gap"] = 0.0
            series.settle(0.0)


class Arrivals(Detector):
    """A new instance harms nobody, but may explain what follows."""

    signal = ARRIVED

    def begin(self, series: Series, others: Sequence[Trouble]) -> Trouble | None:
        service, instances = series.service, len(series.siblings())
        # One that is only now heard for the first time, among few events, was there all along.
        if instances < 2 or series.whole.own["run_sizes"][0] < FEWEST_HITS * min(instances, 10):
            return None
        fading = WEEK / (WEEK + series.now - max(service["arrived"], 0.0))
        service["arrivals"], service["arrived"] = fading * service["arrivals"] + 1, series.now
        position = series.watched.position
        return (
            None
            if others
            else Trouble(series=series.key, began=series.now, position=position, where=series.where)
        )

    def read(self, series: Series, trouble: Trouble) -> Reading:
        reason = f"{series.service_text} has a new {described(trouble.where)}"
        arrived = float(series.service["arrived"])
        return Reading(
            "rate", "info", reason, 0.0, 1, arrived, series.now >= arrived + MINUTE, blame=0.0, lasting=False
        )
