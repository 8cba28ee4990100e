"""Tells a table's real times from those that stand for none, and gives rows without one a place."""

import numpy as np

from reverie.clients.blocks import NO_ORDER, Integers, Mask
from reverie.substrate.stream.clock import MAX_LEAP_SECONDS

MAX_LEAP = int(MAX_LEAP_SECONDS) * 10**9
_YEAR = 31_556_952 * 10**9
_YEARS = np.arange(1670, 2270)  # all that nanoseconds can hold
# Where databases, spreadsheets and clocks that were never set put "no date" or "never".
_FILLERS = (1752, 1753, 1899, 1900, 1901, 1903, 1904, 1969, 1970, 1979, 1980, 2038, 2099, 2100)
_MIN_SHARE = 0.1


class Years:
    """Counts the times in each year. Years far from the rest are absurd if they hold few, or are fillers."""

    def __init__(self) -> None:
        self._counts = np.zeros(len(_YEARS), np.int64)

    def add(self, order: Integers) -> None:
        self._counts += np.bincount(_places(order[order != NO_ORDER]), minlength=len(_YEARS))

    @property
    def has_absurd(self) -> bool:
        return bool(self._counts[~self._believed()].any())

    def without_absurd(self, order: Integers) -> Integers:
        return np.where(self._believed()[_places(order)], order, NO_ORDER)

    def _believed(self) -> Mask:
        used = np.flatnonzero(self._counts)
        runs = np.split(used, np.flatnonzero(np.diff(used) > MAX_LEAP // _YEAR) + 1)
        runs = [run for run in runs if not np.isin(_YEARS[run], _FILLERS).all()] or runs
        sizes = [self._counts[run].sum() for run in runs]
        believed = np.zeros(len(_YEARS), np.bool_)
        for run, size in zip(runs, sizes, strict=True):
            believed[run] = size >= _MIN_SHARE * max(sizes)
        return believed


def _places(order: Integers) -> Integers:
    return order // _YEAR + (1970 - int(_YEARS[0]))


def placed(order: Integers, keys: np.ndarray | None) -> Integers:
    """A row with no time goes with the row of its key before it, or else after it, or else with any row."""
    order = order.copy()
    by_key = [] if keys is None else [(places := np.argsort(keys, kind="stable"), keys[places])]
    for places, groups in [*by_key, (np.arange(len(order)), np.zeros(len(order)))]:
        for step in (1, -1):
            rows, group = places[::step], groups[::step]
            donors = np.maximum.accumulate(np.where(order[rows] != NO_ORDER, np.arange(len(rows)), 0))
            order[rows] = np.where(group[donors] == group, order[rows[donors]], order[rows])
    return np.where(order == NO_ORDER, 0, order)
