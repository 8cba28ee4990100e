"""Turns a log's dates into days, and supplies what they leave out: the year, the order, or the zone."""

import time
from contextlib import suppress
from zoneinfo import ZoneInfo

import numpy as np

from reverie.clients.formats.dates import DAY_SECONDS, WallClock, day_number, zone_named
from reverie.clients.formats.logs.byte_classes import Places
from reverie.clients.formats.logs.times import (
    LIKELY_DAY_FIRST,
    LIKELY_MONTH_FIRST,
    LIKELY_YEAR_FIRST,
    NO_YEAR,
    SINCE_1970,
    YEAR_FIRST,
    read_times,
)
from reverie.substrate.columns import Numbers
from reverie.substrate.errors import InvalidInput

AHEAD_DAYS = 2  # how far a line may be past its file's time, for a zone and a clock that is off
DISORDER_DAYS = 30  # a line that seems to be further back than this may be in the next year
NEAR_DAYS = 7  # another order of day and month is taken up if it puts a line this near to the one before

_FIRST_YEAR, _YEAR_DAYS = 1970, 365.2425
_ORDER_NAMES = {
    LIKELY_YEAR_FIRST: "year first",
    LIKELY_MONTH_FIRST: "month first",
    LIKELY_DAY_FIRST: "day first",
}


class Calendar:
    """For one file. Days are counted from 1970, and NaN is no day."""

    def __init__(self, modified: float | None, zone: ZoneInfo | None = None) -> None:
        self._written = time.time() if modified is None else modified
        self._written_day = self._written // DAY_SECONDS
        self._clock = zone and WallClock(zone, self._written)
        self._last_day: float | None = None  # of those that left something out
        self._order: int | None = None
        self.lacks_year = False
        self.guessed_order: str | None = None  # if some date could be read in several

    def read(self, text: bytes, places: Places, kinds: Places, forms: Places) -> Numbers:
        """Epoch seconds, or NaN. The arguments are those of `read_times`."""
        seconds, is_local, changes, dates = read_times(text, places, kinds, forms)
        if len(changes):
            midnights = np.array([self._day(*numbers) for numbers in dates.tolist()]) * DAY_SECONDS
            seconds[changes[0] :] += np.repeat(midnights, np.diff(changes, append=len(seconds)))
        if self._clock:
            is_local &= ~np.isnan(seconds)
            seconds[is_local] -= self._clock.offsets(seconds[is_local])
        return seconds

    def take_zone(self, name: str) -> None:
        """A zone that the lines name holds for the file."""
        if not (self._clock and self._clock.zone.key == name):
            with suppress(InvalidInput):
                self._clock = WallClock(zone_named(name), self._written)

    def skip_from(self, first_time: float) -> None:
        """Lines are passed over: the next is in the year that follows the file's first time."""
        if self._clock:
            self._clock.near = self._written
        if self.lacks_year:
            self._last_day = first_time // DAY_SECONDS + _YEAR_DAYS // 2 - AHEAD_DAYS

    def _day(self, first: int, second: int, third: int, order: int) -> float:
        if order == SINCE_1970:
            return 0
        if order == YEAR_FIRST:
            return _day_of(first, second, third)
        day = (
            self._in_any_year(second, third)
            if order == NO_YEAR
            else self._in_any_order(first, second, third, order)
        )
        if day == day:
            self._last_day = day
        return day

    def _in_any_year(self, month: int, day: int) -> float:
        """In the year that puts it nearest to the line before. The first line is in the file's last year."""
        latest, last = self._written_day + AHEAD_DAYS, self._last_day
        year = _FIRST_YEAR + int((latest if last is None else last) // _YEAR_DAYS)
        days = [found for near in range(year - 1, year + 2) if (found := _day_of(near, month, day)) == found]
        self.lacks_year |= bool(days)
        if last is None:
            return max((found for found in days if found <= latest), default=np.nan)
        close = (found for found in days if abs(found - last) <= _YEAR_DAYS / 2 + 1)
        nearest = min(close, key=lambda found: abs(found - last), default=np.nan)
        if nearest >= last - DISORDER_DAYS:
            return nearest
        return next((found for found in days if last < found <= latest), nearest)

    def _in_any_order(self, first: int, second: int, third: int, usual: int) -> float:
        """In an order that puts it near the line before, else in that line's order, else the usual one."""
        days = {
            LIKELY_YEAR_FIRST: _day_of(first, second, third),
            LIKELY_MONTH_FIRST: _day_of(third, first, second),
            LIKELY_DAY_FIRST: _day_of(third, second, first),
        }
        if not (days := {order: day for order, day in days.items() if day == day}):
            return np.nan
        days = {order: day for order, day in days.items() if day <= self._written_day + AHEAD_DAYS} or days
        near, liked = self._written_day if self._last_day is None else self._last_day, self._order or usual
        self._order = min(days, key=lambda order: (min(abs(days[order] - near), NEAR_DAYS), order != liked))
        if len(set(days.values())) > 1:
            self.guessed_order = _ORDER_NAMES[self._order]
        return days[self._order]


def _day_of(year: int, month: int, day: int) -> float:
    """No log is older than the epoch."""
    return number if (number := day_number(year, month, day)) >= 0 else np.nan
