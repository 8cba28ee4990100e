"""Too many of a number's values are beyond its usual bounds. For durations, that is slowness."""

import numpy as np

from reverie.substrate.alerts import charts, cycles
from reverie.substrate.alerts.detectors.base import Outcome, Reading, Trouble
from reverie.substrate.alerts.detectors.rises import Extent, Rise, bits, extent_of
from reverie.substrate.alerts.phrases import number_title, percent
from reverie.substrate.alerts.series.state import HIGH, HOUR, LOW, MIN_SECONDS, NUMBER, SLOW
from reverie.substrate.alerts.series.view import Series, described
from reverie.substrate.alerts.units import DURATION, SIZE, factor_of, unit_of
from reverie.substrate.meanings import CALLEE
from reverie.substrate.results import Line, Severity

_MILD_FACTOR, _MILD_SECONDS = 3.0, 20.0  # durations often double for a moment, and sizes too
_FAR_FACTOR = 2.0  # any other number harms nobody until it is this many times off
_SPREAD_SECONDS = 4  # values of one second are not independent: one pause holds up every request in flight
_MOST, _NEARLY_ALL, _LEAST_SHARE = 0.5, 0.9, 0.1
_TAIL_FACTOR = 8.0  # a few slow ones among many must be this much slower
_FEWEST_HITS = 8
_MAX_BLAME_FACTOR = 64.0
_CYCLE_SLACK, _LEAST_PART = 1.5, 0.25
_CYCLE_SECONDS = HOUR / 2  # a slowness that is usual at its time, and lasts so long, is the new level
_IDLE_SECONDS, _IDLE_GAPS = 30.0, 10  # it ends if it gets no value for both of these


class Shift(Rise):
    def has_ended(self, series: Series, extent: Extent) -> bool:
        idle_seconds = max(_IDLE_SECONDS, _IDLE_GAPS * extent.seconds / extent.hits)
        is_idle = series.now - series["last_time"] > idle_seconds and not series.whole.own["missing"]
        return self.has_recovered(series) or is_idle

    def is_brief(self, extent: Extent, factor: float) -> bool:
        least_seconds = _MILD_SECONDS if factor < _MILD_FACTOR else MIN_SECONDS
        return extent.seconds < least_seconds or extent.share < _LEAST_SHARE or extent.hits < _FEWEST_HITS

    def numbers(self, series: Series) -> list[Series]:
        return [series.base]

    def end(self, series: Series, trouble: Trouble, outcome: Outcome) -> None:
        super().end(series, trouble, "passed" if outcome == "lasting" else outcome)
        for each in self.numbers(series) if outcome == "lasting" else ():
            each.number["ready"], each.number["sampled"], each.number["until_sample"] = False, 0, 0


class Slowness(Shift):
    """Each event is slow or not for its own kind, so more of a slow kind is no slowdown."""

    def claims(self, series: Series) -> bool:
        return series.measure == SLOW

    def follow(self, series: Series, trouble: Trouble) -> None:
        super().follow(series, trouble)
        marks = trouble.marks
        if marks.get("measured") != series["bad_count"] and len(harms := series.harms(trouble.began)):
            harms = harms[harms["clock"] <= series["bad_time"]] if "value" in marks else harms
            marks["measured"] = series["bad_count"]
            if not len(harms):
                return
            ratios = harms["value"] / np.maximum(harms["usual"], 1e-200)
            middle = harms[np.argsort(ratios, kind="stable")[len(harms) // 2]]
            marks |= {"value": float(middle["value"]), "median": float(middle["usual"])}
            # A few slow ones among many are judged over the whole trouble, as they swing widely.
            weight = 1 - marks.get("hits", 0.0) / (hits := extent_of(series, trouble).hits)
            tail = bits(max(marks["value"] / (marks["median"] + 2 * _noise(series) + 1e-200), 1.0))
            marks |= {"hits": hits, "tail": marks.get("tail", 0.0) + weight * (tail - marks.get("tail", 0.0))}
            # The oldest that are remembered show whether it is more than a few pauses.
            seconds = len(np.unique(harms["clock"] // 1)) + (harms["clock"][0] - trouble.began) // 1
            marks["seconds"] = max(marks.get("seconds", 0.0), float(seconds))
            tokens, counts = np.unique(harms["token"], return_counts=True)
            is_one = counts.max() >= _NEARLY_ALL * len(harms)
            trouble.token = series.watched.token(int(tokens[counts.argmax()])) if is_one else ""

    def read(self, series: Series, trouble: Trouble) -> Reading:
        extent, overall = extent_of(series, trouble), charts.overall_duration(series)
        value, usual = trouble.marks.get("value", 0.0), trouble.marks.get("median", 0.0)
        unit = unit_of(overall.attribute if overall else "")
        factor, (now, before) = factor_of(value, usual), unit.texts(value, usual)
        clear_factor = max(value / (usual + 2 * unit.noise), 1.0) if usual + unit.noise > 0 else factor
        verb = "is" if extent.share >= _MOST else "often reaches"
        reason = f"{number_title('duration', trouble.token)} {verb} {now}"
        reason += f" in {series.service_text}, usually {before}"
        reason += f", all on {described(trouble.where)}" if trouble.where else ""
        reason += f" ({percent(extent.share)} are slow)" if extent.share < _MOST else ""
        is_brief = self.is_brief(extent, clear_factor) or trouble.marks.get("seconds", 0) < _SPREAD_SECONDS
        is_brief |= extent.share < _MOST and trouble.marks.get("tail", 0.0) < bits(_TAIL_FACTOR)
        number = series.base if series.subject == NUMBER else overall
        is_cyclic = not is_brief and _is_cyclic(number, series, extent, factor)
        return Reading(
            "value",
            "warning",
            reason,
            factor,
            round(extent.hits),
            series["bad_time"],
            self.has_ended(series, extent),
            excused=is_brief or is_cyclic,
            marginal=self.is_marginal(series),
            lasting=True if is_cyclic and extent.seconds > _CYCLE_SECONDS else None,
            levels=(usual, value),
            callee=trouble.where.get(CALLEE, ""),
            blame=bits(min(clear_factor, _MAX_BLAME_FACTOR)),
        )

    def numbers(self, series: Series) -> list[Series]:
        return [
            each for each in map(series.at, series.relatives([NUMBER])) if each.number["kind"] == DURATION
        ]

    def chart(self, series: Series, trouble: Trouble) -> charts.Chart:
        """A slice has no durations of its own, so its share of slow events is drawn."""
        number = series.base if series.subject == NUMBER else charts.overall_duration(series)
        is_part = bool(trouble.where)
        if not number or (series.subject != NUMBER and (is_part or extent_of(series, trouble).share < _MOST)):
            return super().chart(series, trouble)
        return charts.values(
            number, charts.around(series, trouble.began), number.number["low"], number.number["high"]
        )


def _noise(series: Series) -> float:
    return overall.unit.noise if (overall := charts.overall_duration(series)) else 0.0


def _is_cyclic(number: Series | None, series: Series, extent: Extent, factor: float) -> bool:
    """Whether the durations were as long at this time before. That cannot be told of a small part of them."""
    if not (number and series.is_timed) or series.base["count"] < _MOST * number["count"]:
        return False
    # A half hour's geometric mean is raised only by the part of it that was slow.
    part = extent.share * min(max(extent.seconds / (HOUR / 2), _LEAST_PART), 1.0)
    mean_factor = round(factor**part, 6)
    return cycles.has_reached(
        number, float(number.number["median"]) * max(mean_factor / _CYCLE_SLACK, _CYCLE_SLACK)
    )


class Shifts(Shift):
    def claims(self, series: Series) -> bool:
        return series.measure in (HIGH, LOW)

    def follow(self, series: Series, trouble: Trouble) -> None:
        super().follow(series, trouble)
        trouble.marks.setdefault("median", float(series.number["median"]))
        if series["bad_time"] == series["last_time"] or "value" not in trouble.marks:
            trouble.marks["value"] = float(series.number["recent"][series.measure - HIGH])

    def read(self, series: Series, trouble: Trouble) -> Reading:
        extent, unit, rises = extent_of(series, trouble), series.unit, series.measure == HIGH
        value, usual = trouble.marks["value"], trouble.marks["median"]
        factor, (now, before) = factor_of(value, usual), unit.texts(value, usual)
        what = number_title(series.attribute, trouble.token, bool(series.number["counter"]))
        is_symptom = series.attribute in ("size", "size_bytes") or (unit.kind == DURATION and not rises)
        severity: Severity = "info" if is_symptom or factor < _FAR_FACTOR else "warning"
        is_cyclic = series.is_timed and cycles.has_reached(series.base, (value + usual) / 2, rises)
        is_brief = self.is_brief(extent, factor if unit.kind in (SIZE, DURATION) else _MILD_FACTOR)
        return Reading(
            "value",
            severity,
            f"{what} is {now} in {series.service_text}, usually {before}",
            abs(value - usual),
            round(extent.hits),
            series["bad_time"],
            self.has_ended(series, extent),
            excused=is_cyclic or is_brief or extent.share < _MOST,
            marginal=self.is_marginal(series),
            lasting=True if is_cyclic and severity == "info" else None,
            levels=(usual, value),
        )

    def chart(self, series: Series, trouble: Trouble) -> charts.Chart:
        return charts.values(
            series, charts.around(series, trouble.began), series.number["low"], series.number["high"]
        )

    def lines(self, series: Series, trouble: Trouble) -> list[Line]:
        return [series.line()]
