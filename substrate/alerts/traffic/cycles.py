"""Looks for a daily or weekly cycle in a source's last two weeks.

A smooth cycle needs no help, because the usual rate follows it. What is kept is where sharp changes are due,
such as the start of a working day, and the least that should come after each.
"""

from typing import Any

import numpy as np

from reverie.substrate.alerts.traffic.state import FAR, SLOT_SECONDS, WEEK_SLOTS
from reverie.substrate.compiled import Array, Record, inline

DAY_SLOTS = WEEK_SLOTS // 7
_HOUR_SLOTS = 4
_SLOW_EVENTS = 500  # in about an hour
_MIN_SHARP_SLOTS = 10  # in a week; fewer come by chance
_MIN_EVENTS_PER_SECOND = 200 / 86_400  # a slower source shows no cycle by the quarter of an hour
_SETTLED_SECONDS, _SETTLED_WAITS = 16 * 86_400.0, 5
_MIN_DAYS = 2  # what happened once is no cycle
_ODD_DAY_FACTOR = 3.0  # a whole day this far off, such as a Sunday, is expected again after one sighting
_SIGNIFICANT_ROOTS = 3.0  # between the square roots of two counts: four standard errors
# A change may be a little early or late, or by an hour in the months when clocks change.
_SLACK_SLOTS, _SEASON_SLACK_SLOTS = 1, 5
_CLOCK_CHANGE_MONTHS = (3, 4, 9, 10, 11)
_LOW_SHARE = 0.5  # of the usual count: a day may be this much quieter


@inline
def is_stale(source: Record, slots: int) -> Any:
    """Whether it was last studied this long ago; or, once it is known well, several times that."""
    waited = source["slot"] - source["studied_slot"]
    due = (waited >= _SETTLED_WAITS * slots) | ((waited >= slots) & (source["elapsed"] < _SETTLED_SECONDS))
    return due & (source["count"] > _MIN_EVENTS_PER_SECOND * source["elapsed"])


def study(source: Record, whole: Record, cycle: Record) -> None:
    now = source["studied_slot"] = int(source["slot"])
    ring = cycle["counts"]
    # Fourteen days, oldest first, each starting at this time of day. A slot before the source began is NaN.
    days = ring[np.arange(now - 2 * WEEK_SLOTS, now) % len(ring)].astype(np.float64).reshape(14, -1)
    days[days < 0] = np.nan
    known = ~np.isnan(days[7:]).any(axis=1)
    had_cycle, source["has_cycle"] = source["has_cycle"], False
    if known.sum() >= _MIN_DAYS:
        usual = _coming_week(days, days[7:][known])
        month = np.datetime64(now // DAY_SLOTS, "D").astype("datetime64[M]").astype(int) % 12 + 1
        slack = _SEASON_SLACK_SLOTS if month in _CLOCK_CHANGE_MONTHS else _SLACK_SLOTS
        # The usual rate follows a slow source slowly, so a change over hours is sharp for it.
        hourly = _around(usual, _HOUR_SLOTS // 2).sum(axis=0)
        sharp = _is_sharp(usual, 1) | (_is_sharp(hourly, _HOUR_SLOTS) & (hourly < _SLOW_EVENTS))
        cycle["low"] = np.roll(_LOW_SHARE * _around(usual, slack).min(axis=0), now)
        cycle["changing"] = np.roll(_around(sharp, slack - 1).any(axis=0), now)
        totals = usual.reshape(7, -1).sum(axis=1)
        cycle["days"] = 7 if totals.max() > FAR * totals.min() else 1
        source["has_cycle"] = sharp.sum() >= _MIN_SHARP_SLOTS
    if source["has_cycle"] and not had_cycle:  # its nights were taken for stalls and its mornings for bursts
        for name in "peak_rise", "peak_fall", "peak_gap", "peak_missing", "usual_swing":
            whole[name] = 0.0
        whole["burstiness"] = 1.0
    source["changing"] &= source["has_cycle"]
    source["slot_due"] = source["elapsed"] + SLOT_SECONDS - source["time"] % SLOT_SECONDS
    source["due"] = min(source["due"], source["slot_due"])


def _coming_week(days: Array, recent: Array) -> Array:
    """For each slot, the middle one of an ordinary day and the same day of the last two weeks."""
    ordinary = np.tile(np.median(recent, axis=0), 7)
    before, last = days.reshape(2, -1)
    last = np.where(np.isnan(last), ordinary, last)
    # How the day around each slot of last week compared with an ordinary one.
    totals = [_around(week, DAY_SLOTS // 4).sum(axis=0) + 1 for week in (last, ordinary)]
    odd = np.maximum(*totals) > _ODD_DAY_FACTOR * np.minimum(*totals)
    before = np.where(np.isnan(before), np.where(odd, last, ordinary), before)
    return np.median([ordinary, last, before], axis=0)


def _around(week: Array, slots: int) -> Array:
    """A row for each shift of the week by up to this many slots."""
    padded = np.concatenate([week[len(week) - slots :], week, week[:slots]])
    return np.array([padded[shift : shift + len(week)] for shift in range(2 * slots + 1)])


def _is_sharp(counts: Array, slots: int) -> Array:
    near = _around(counts, slots)
    low, high = near.min(axis=0), near.max(axis=0)
    return (high > FAR * low) & (np.sqrt(high) - np.sqrt(low) > _SIGNIFICANT_ROOTS)  # type: ignore[no-any-return]
