"""Reads a time column as nanoseconds since 1970, however it is spelled."""

import re
from contextlib import suppress
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reverie.clients.blocks import LATEST_SECONDS, NO_ORDER, Integers, Mask
from reverie.clients.formats.dates import DAY_SECONDS, WallClock, full_year, zone_named
from reverie.clients.formats.tables.numbers import are_missing
from reverie.clients.formats.tables.rows import BadRow, equals, refuse
from reverie.clients.formats.tables.spellings import COMPACT, read_day, read_zone, split_times
from reverie.substrate.errors import InvalidInput

SECOND = 10**9
LATEST = int(LATEST_SECONDS) * SECOND
EARLIEST_EPOCH = 3 * 10**17  # 1979. Smaller numbers count something else, such as steps or days
_DAY_NUMBER_OF_1970, _FIRST_DAY_NUMBER, _LAST_DAY_NUMBER = 25_569, 32_874, 54_789  # the others: 1990 and 2050
NO_SORT = "or keep the file's order with --time none"
NEEDS_TIME = "--open-within needs a time column: choose one with --time"

NUMBER = r"^-?\d{1,19}([.,]\d*)?([eE]\+?\d\d?)?$"
NUMERIC_DAY = re.compile(r"(?<![\d/.-])(\d\d?)([/.-]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?!\d)")


class TimeReader:
    """Reads one column, a block at a time, and holds what earlier blocks showed about its spelling.

    A time that is missing, or of a year such as 9999, is NO_ORDER. If `lenient`, so is a bad one.
    """

    def __init__(self, date_order: str | None, lenient: bool = False, time_zone: str | None = None) -> None:
        self.told = date_order is not None
        self.date_order, self.lenient = date_order, lenient
        self._clock = WallClock(zone_named(time_zone)) if time_zone else None
        self.numeric: bool | None = None
        self.unit = 0  # nanoseconds for each 1 of a numeric column
        self.counts_days = False  # as a spreadsheet does, with the time of day as a fraction
        self.real = True  # False for numbers that give an order but no durations
        self.zoned: bool | None = None
        # Days read month-first for want of a sign: (year, first number, second number) -> line and text.
        self.assumed: dict[tuple[str, int, int], tuple[int, str]] = {}
        self.problem: BadRow | None = None  # the first that was let pass

    def read(self, texts: pa.Array, lines: Integers) -> Integers:
        times, given = np.full(len(texts), NO_ORDER), ~are_missing(texts)
        if given.any():
            times[given] = self._read_given(texts if given.all() else texts.filter(given), lines[given])
        return times

    def _read_given(self, texts: pa.Array, lines: Integers) -> Integers:
        if self.numeric is None:
            first = texts[0].as_py()
            self.numeric = bool(re.match(NUMBER, first)) and not re.match(COMPACT, first)
        if self.numeric:
            return self._read_numbers(texts, lines)
        for zoned in (False, True) if self.zoned is None else (self.zoned,):
            with suppress(pa.ArrowInvalid):
                iso = pa.timestamp("ns", "UTC" if zoned else None)
                texts[:1].cast(iso)  # a cast is slow to fail on many
                times: Integers = np.asarray(texts.cast(iso).cast(pa.int64()))
                self.zoned = zoned
                return times if zoned else self._in_utc(times, np.ones(len(times), np.bool_))
        return self._read_spelled(texts, lines)

    def _in_utc(self, times: Integers, states_no_zone: Mask) -> Integers:
        """A program writes 1970 for no time, in any zone."""
        if not self._clock:
            return times
        local, times = states_no_zone & (times != NO_ORDER) & (times != 0), times.copy()
        times[local] -= self._clock.offsets(times[local] / SECOND).astype(np.int64) * SECOND
        return times

    @property
    def doubt(self) -> BadRow | None:
        """Why the dates cannot be trusted, if they could be read another way."""
        doubtful = [place for (_, first, second), place in self.assumed.items() if first != second]
        if self.date_order is not None or not doubtful:
            return None
        line, text = min(doubtful)
        problem = f"no date shows whether {text!r} has the day or the month first"
        return BadRow(line, f"{problem}: give --date-order day-first or month-first")

    def settle(self, need_durations: bool) -> None:
        """Refuses a column whose meaning stayed open, unless every reading gives the same order."""
        if need_durations and not self.real:
            raise InvalidInput("--open-within needs dates or epoch times, and the times are other numbers")
        if doubt := self.doubt:
            swapped = [(year, second, first) for year, first, second in sorted(self.assumed)]
            if (need_durations and len(swapped) > 1) or any(a > b for a, b in pairwise(swapped)):
                raise doubt

    def _refuse(self, wrong: Mask, lines: Integers, problem: str) -> Mask:
        try:
            refuse(wrong, lines, f"{problem}: correct it, {NO_SORT}")
        except BadRow as bad:
            if not self.lenient:
                raise
            self.problem = self.problem or bad
        return wrong

    def _read_numbers(self, texts: pa.Array, lines: Integers) -> Integers:
        wrong = np.zeros(len(texts), np.bool_)
        try:
            texts[:1].cast(pa.int64())
            numbers = np.asarray(texts.cast(pa.int64()))
        except pa.ArrowInvalid:
            wrong = ~np.asarray(pc.match_substring_regex(texts, NUMBER))
            if self._refuse(wrong, lines, "the time is not a number like those above it").any():
                texts = pc.if_else(wrong, "0", texts)
            numbers = np.asarray(pc.replace_substring(texts, ",", ".").cast(pa.float64()))
        if not self.unit and _are_day_numbers(numbers):
            self.unit, self.counts_days = SECOND, True
        if self.counts_days:
            numbers = (numbers - _DAY_NUMBER_OF_1970) * DAY_SECONDS
            wrong |= np.abs(numbers) > LATEST_SECONDS
            milliseconds = np.round(np.where(wrong, 0, numbers) * 1000).astype(np.int64)
            return self._in_utc(np.where(wrong, NO_ORDER, milliseconds * (SECOND // 1000)), ~wrong)
        sizes = np.abs(numbers.astype(np.float64))
        if not self.unit:  # seconds, milliseconds, microseconds or nanoseconds
            usual = np.quantile(sizes[sizes > 1], 0.5, method="lower") if sizes.max() > 1 else 0
            unit = next((unit for unit in (SECOND, 10**6, 10**3) if usual * unit < LATEST), 1)
            self.real = bool(usual * unit > EARLIEST_EPOCH)
            self.unit = unit if usual else 0  # 0 and -1 may stand for no time, and tell nothing
        unit = self.unit or SECOND
        wild = sizes * unit > 2 * LATEST
        if not self.real:
            self._refuse(wild, lines, "the time is far larger than those above it")
        times = (np.where(wild, 0, numbers) * unit).astype(np.int64)
        return np.where(wrong | wild, NO_ORDER, times)

    def _read_spelled(self, texts: pa.Array, lines: Integers) -> Integers:
        """The time of day is read for all rows at once, and each distinct day and zone only once."""
        parts = split_times(texts)
        zones = pc.replace_substring_regex(parts["zone"], r" m=[+-][\d.]+$", "")  # differs in each of Go's
        days = pc.binary_join_element_wise(parts["day"], zones, "\n").dictionary_encode()
        which, spellings = np.asarray(days.indices), days.dictionary.to_pylist()
        self._find_date_order(spellings)
        midnights, zoned = np.full(len(spellings), NO_ORDER), np.zeros(len(spellings), np.bool_)
        for at, row in enumerate(np.unique(which, return_index=True)[1]):
            try:
                midnights[at], zoned[at] = self._midnight(*spellings[at].rsplit("\n", 1), line=lines[row])
            except (ValueError, ArithmeticError) as error:
                why = f" ({error})" if isinstance(error, InvalidInput) else ""
                problem = f"cannot read the time {texts[row].as_py()[:80]!r}{why}"
                self._refuse(np.array([True]), lines[row:], problem)
        hour, minute, second = (_digits(parts[name]) for name in ("hour", "minute", "second"))
        wrong = self._refuse(
            (hour > 24) | (minute > 59) | (second > 60), lines, "there is no such time of day"
        )
        half = pc.ascii_lower(parts["half"])
        hour = np.where(equals(half, "") | (hour > 12), hour, hour % 12 + 12 * equals(half, "p"))
        fraction = _digits(pc.utf8_slice_codeunits(pc.ascii_rpad(parts["fraction"], 9, "0"), 0, 9))
        times = midnights[which] + ((hour * 60 + minute) * 60 + second) * SECOND + fraction
        return self._in_utc(np.where(wrong | (midnights[which] == NO_ORDER), NO_ORDER, times), ~zoned[which])

    def _find_date_order(self, spellings: list[str]) -> None:
        days = [found for found in map(NUMERIC_DAY.search, spellings) if found and not _is_filler(found[4])]
        if self.date_order is None:
            for day in days:
                if max(int(day[1]), int(day[3])) > 12:
                    self.date_order = "day-first" if int(day[1]) > 12 else "month-first"
                    return
            if any(day[2] == "." for day in days):  # no country writes the month first with dots
                self.date_order = "day-first"

    def _midnight(self, day: str, zone: str, *, line: int) -> tuple[int, bool]:
        """And whether it states its zone."""
        offset, year = read_zone(zone, has_default=bool(self._clock))
        day = NUMERIC_DAY.sub(lambda found: self._year_first(found, line), day)
        if (seconds := read_day(f"{day} {year}".strip())) is None:
            return NO_ORDER, False
        if abs(seconds) > DAY_SECONDS:  # a program writes 1970 for no time, in a spelling of its own
            if self.zoned not in (None, offset is not None) and not self._clock:
                raise InvalidInput("some times have a UTC offset and some have none; give --time-zone")
            self.zoned = offset is not None
        return (seconds - (offset or 0)) * SECOND, offset is not None

    def _year_first(self, found: re.Match[str], line: int) -> str:
        first, second, year = int(found[1]), int(found[3]), found[4]
        if _is_filler(year):
            return "0000-00-00"
        if len(year) == 2:
            if found[2] == "-" and not self.told:
                raise InvalidInput("either end may be the year; if it is last, give --date-order")
            year = str(full_year(int(year)))
        if self.date_order is None:
            self.assumed.setdefault((year, first, second), (line, found[0]))
        month, day = (second, first) if self.date_order == "day-first" else (first, second)
        if month > 12:
            raise InvalidInput(f"the dates are {self.date_order}, and there is no month {month}")
        return f"{year}-{month:02}-{day:02}"


def _are_day_numbers(numbers: np.ndarray) -> bool:
    """Whole ones could as well count steps."""
    days = numbers[numbers > 1]  # 0 stands for no date
    return bool((days % 1).any() and days.min() >= _FIRST_DAY_NUMBER and days.max() < _LAST_DAY_NUMBER)


def _is_filler(year: str) -> bool:
    return year in ("0000", "0001", "9999")


def _digits(texts: pa.Array) -> Integers:
    """The numbers in texts of digits, with 0 for an empty one."""
    return np.asarray(pc.ascii_lpad(texts, 1, "0").cast(pa.int64()))
