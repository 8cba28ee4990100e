"""What the detectors of too many hits share: when a rise began, which slice explains it, and its end."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from reverie.substrate.alerts import charts
from reverie.substrate.alerts.detectors.base import Detector, Outcome, Trouble
from reverie.substrate.alerts.entries import MAX_LINES
from reverie.substrate.alerts.series.evidence import BITS_PER_NAT, LIMIT_BITS, PERSISTENCE_BITS
from reverie.substrate.alerts.series.state import (
    ERRORS,
    EVENTS,
    HIGH,
    INSTANCE,
    MARGIN,
    NUMBER,
    RISE_FACTORS,
    RISEN,
    SLICE,
    WHOLE,
)
from reverie.substrate.alerts.series.view import Series
from reverie.substrate.compiled import Array
from reverie.substrate.results import Line

_PARTS = (WHOLE, INSTANCE, SLICE, NUMBER)  # the subjects that count the same harms
_MARGINAL_LIMITS = 2.0
_CHANCE_BITS = 3.0  # one of several explanations fits a few hits this much better by chance
_NEARLY_ALL, _MOST = 0.9, 0.7
_WHERE_BITS = 10.0  # against chance, before a slice is named
_FIXED_HITS = 30  # by then a trouble's slice is known, and trouble elsewhere is another


class Extent(NamedTuple):
    """Of a rise, up to the last hit that showed it."""

    hits: float
    trials: float  # hits included
    seconds: float

    @property
    def share(self) -> float:
        return self.hits / max(self.trials, 1.0)

    @property
    def least_share(self) -> float:
        return max(self.hits - 2 * math.sqrt(self.hits * (1 - self.share)), 0.0) / (self.trials + 2)


def extent_of(series: Series, trouble: Trouble) -> Extent:
    hits = max(series["bad_count"] - trouble.marks["count"], 1.0)
    misses = max(series["bad_misses"] - trouble.marks["misses"], 0.0)
    return Extent(hits, hits + misses, max(series["bad_time"] - trouble.began, 0.0))


def bits(value: float) -> float:
    """Its logarithm, without the last places, which differ between processors."""
    return round(math.log2(value), 6)


def _is_shared(series: Series) -> bool:
    """Whether other series of its service count the same events as harm."""
    return ERRORS <= series.measure < HIGH


class Rise(Detector):
    signal = RISEN

    def begin(self, series: Series, others: Sequence[Trouble]) -> Trouble | None:
        if _is_shared(series):
            covering = _covering(series, others)
            if covering or (best := _likeliest(series)).own["troubled"]:
                series.own["evidence"] = 0.0
                series.own["quiet_until"] = series.now + (
                    (series.now - covering.began) / 10 if covering else 0
                )
                return None
            series = best
        return self.trouble_of(series)

    def trouble_of(self, series: Series) -> Trouble:
        own, size = series.own, _best_size(series)
        own["troubled"], own["persistence"] = True, PERSISTENCE_BITS
        own["bad_time"] = own["last_time"]
        own["bad_count"] = own["count"]
        own["bad_misses"] = own["last_misses"]
        series.service["troubles"][series.measure] += 1
        trouble = Trouble(
            series=series.key,
            began=own["rise_times"][size],
            position=int(own["rise_positions"][size]),
            usual=series.usual_share,
            token=series.token,
            marks={
                "count": own["rise_counts"][size],
                "misses": own["rise_misses"][size],
                "pace": series.usual_pace,
            },
        )
        extent = extent_of(series, trouble)
        trouble.unsure_seconds = max(3 * extent.seconds / max(extent.hits - 1, 1.0), series.gap_seconds)
        return trouble

    def follow(self, series: Series, trouble: Trouble) -> None:
        """Its persistence is weighed between the usual and the rate that the rise has had."""
        own, extent = series.own, extent_of(series, trouble)
        if own["parent"] < 0:
            usual = max(series["pace"], 1e-9)
            pace = max(extent.hits / (extent.seconds + 1.0), RISE_FACTORS[0] * usual)
            # Bursty traffic has lulls, so it takes more evidence to end a surge, as it did to begin one.
            weight = LIMIT_BITS / series["limit"]
            own["persistence_gain"] = weight * bits(pace / usual)
            own["persistence_pace"] = weight * (pace - usual) * BITS_PER_NAT
        else:
            usual = min(series["share"], 0.5)
            # Its first hits must not look like a flood, or a few other events would seem to end it.
            share = extent.hits / (extent.trials + 2 + 2 * math.sqrt(extent.hits))
            share = min(max(share, 1.5 * usual), 0.9)
            own["persistence_gain"] = bits(share / usual)
            own["persistence_loss"] = bits((1 - usual) / (1 - share))
        if (_is_shared(series) or series.is_error) and trouble.marks.get("explained", 0) < min(
            extent.hits, _FIXED_HITS
        ):
            trouble.marks["explained"] = extent.hits
            trouble.where = explain(series, series.harms(trouble.began))

    def has_recovered(self, series: Series) -> bool:
        by_trials = (series.misses - series["last_misses"]) * series["persistence_loss"]
        by_time = (series.now - series["last_time"]) * series["persistence_pace"]
        return series["persistence"] <= max(by_trials, by_time)

    def is_marginal(self, series: Series) -> bool:
        return series["held_peak"] < _MARGINAL_LIMITS * series["limit"]

    def chart(self, series: Series, trouble: Trouble) -> charts.Chart:
        return charts.share(series, charts.around(series, trouble.began), trouble.usual)

    def lines(self, series: Series, trouble: Trouble) -> list[Line]:
        return [series.line(harm) for harm in series.harms(trouble.began)[:MAX_LINES]] or [series.line()]

    def end(self, series: Series, trouble: Trouble, outcome: Outcome) -> None:
        own = series.own
        own["troubled"], own["persistence_pace"] = False, 0.0
        series.service["troubles"][series.measure] -= 1
        if outcome == "marginal" and series.watched.head["learn"]:
            own["peak"] = max(own["peak"], min(own["held_peak"] / MARGIN, own["limit"]))
        if outcome == "lasting":
            own["held_hits"] = own["count"] - trouble.marks["count"]
            own["held_trials"] = max(series.misses - trouble.marks["misses"], 0.0)
            own["held_seconds"], own["born"] = series.now - trouble.began, trouble.began
            own["held_peak"] = own["held_gap"] = own["held_trial_squares"] = own["held_second_squares"] = 0.0
        series.settle({"habit": 1.0, "lasting": 0.0}.get(outcome, -1.0))
        for row in series.relatives(_PARTS, series.measure) if _is_shared(series) else ():
            if row != series.row and not (other := series.at(row)).own["troubled"]:
                other.own["quiet_until"] = other.own["held_peak"] = 0.0
                other.settle(0.0 if outcome == "lasting" and other["held_hits"] > 1 else -1.0)


def _best_size(series: Series) -> int:
    """Of the rises that fit about equally well, the steepest, whose start is the latest."""
    evidence = series.own["evidence"]
    return int(np.flatnonzero(evidence >= evidence.max() - _CHANCE_BITS)[-1])


def _likeliest(series: Series) -> Series:
    """Of the series that have counted the same last hit, the one that explains it best."""
    rows = series.relatives(_PARTS, series.measure)
    rows = rows[series.column("position", rows) == series.own["position"]]
    is_whole = series.column("subject", rows) == WHOLE
    trials = series.column("count", series.column("parent", rows))
    # A part that is nearly all of its service, such as its only instance, tells no more than the whole.
    is_apart = is_whole | (trials < _NEARLY_ALL * trials[is_whole].sum()) | ~is_whole.any()
    fits = series.column("evidence", rows).max(axis=1) + _CHANCE_BITS * is_whole
    whole = series.at(rows[np.argmax(is_whole)])
    if named := _named_slices(whole, whole.harms(float(series.own["rise_times"][_best_size(series)]))):
        fits[series.column("kin", rows)[:, EVENTS] == named[0].row] = np.inf
    fits[series.column("troubled", rows)] = -1.0
    return series.at(rows[np.argmax(np.where(is_apart, fits, -np.inf))])


def _covering(series: Series, others: Sequence[Trouble]) -> Trouble | None:
    """A trouble that is followed already, and that most of its last hits belong to."""
    followed = [(other, series.watched.series(other.series)) for other in others]
    alike = [(other, part) for other, part in followed if part and part.measure == series.measure]
    size = _best_size(series)
    harms = series.harms(float(series.own["rise_times"][size])) if alike else np.zeros(0)
    covered = np.zeros(len(harms), np.bool_)
    for other, part in alike:
        if part.subject == WHOLE and series.where and series.where.items() <= other.where.items():
            return None  # that trouble has turned out to be this slice's, which shows better how grave it is
        covered |= _are_within(part, other, harms)
        rest = series.own["evidence"][size] - np.count_nonzero(covered) * series.own["gains"][size]
        if np.count_nonzero(covered) >= _MOST * len(harms) or 2 * rest < series["limit"]:
            return other
    return None


def _are_within(followed: Series, trouble: Trouble, harms: Array) -> Array:
    if followed.subject == NUMBER and not trouble.where:
        return np.asarray(harms["kind"] == followed.base.key)
    if followed.subject in (INSTANCE, SLICE):
        return np.asarray(np.any(harms["slices"] == followed.base.key, axis=1))
    within = np.full(len(harms), not trouble.where)
    for key in np.unique(harms["slices"]).tolist() if trouble.where else ():
        if key and (part := followed.watched.series(key)) and part.where.items() <= trouble.where.items():
            within |= np.any(harms["slices"] == key, axis=1)
    return within


def explain(series: Series, harms: Array) -> dict[str, str]:
    parts = _named_slices(series, harms) if len(harms) else [series]
    return dict(pair for part in parts for pair in part.where.items())


def _named_slices(series: Series, harms: Array) -> list[Series]:
    """The slices that nearly all of these harms are in, and not by chance. The smallest comes first."""
    keys, counts = np.unique(harms["slices"], return_counts=True)
    found = []
    for key, count in zip(keys.tolist(), counts.tolist(), strict=True):
        if key and count >= _NEARLY_ALL * len(harms) and (part := series.watched.series(key)):
            share = _share_among_siblings(part)
            is_own = key == series.base.key and share < _NEARLY_ALL
            if is_own or (share <= _MOST and count * -bits(share) >= _WHERE_BITS):
                found.append((share, part))
    return [part for _, part in sorted(found, key=lambda one: one[0])]


def _share_among_siblings(part: Series) -> float:
    rows = part.siblings()
    hits = part.column("usual_hits", rows) + part.column("held_hits", rows) + 1
    trials = part.column("usual_trials", rows) + part.column("held_trials", rows)
    absent = part.parent["count"] - part.column("count", rows) - part.column("last_misses", rows)
    shares = hits / (hits + trials + absent) * ~part.column("missing", rows)
    own = max(float(shares[rows == part.row][0]), 1e-9)
    return own / max(float(shares.sum()), own)
