"""Reads a time column as nanoseconds since 1970, however it is spelled."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from reverie.clients.blocks import Integers
from reverie.clients.formats.tables.rows import BadRow, equals, lengths, refuse
from reverie.substrate.errors import InvalidInput

SECOND = 10**9
LATEST = 4 * 10**18  # the year 2096
EARLIEST_EPOCH = 3 * 10**17  # 1979. Smaller numbers count something else: steps, days, or digits of a date
NO_SORT = "or keep the file's order with --time none"

NUMBER = r"^-?\d{1,19}([.,]\d*)?([eE]\+?\d\d?)?$"
COLONS = r"^(\d{8}[T _])(\d\d)(\d\d)(\d\d)", r"\1\2:\3:\4"  # for 20260131T093000
PARTS = (
    r"(?is)^(?P<day>.*?)(?:(?:^|[T\s,_]+|:)(?P<hour>\d\d?):(?P<minute>\d\d)"
    r"(?::(?P<second>\d\d)(?:[.,:](?P<fraction>\d+))?)?[\s\pZ]*(?:(?P<half>[ap])\.?m\.?)?(?P<zone>.*))?$"
)
NUMERIC_DAY = re.compile(r"(?<![\d/.-])(\d\d?)([/.-]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?!\d)")
# Abbreviations that mean one offset the world over. CST, IST and BST do not.
ZONE_HOURS = {"WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "JST": 9}
ZONE_HOURS |= {"EST": -5, "EDT": -4, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
UNIT_SECONDS = {"seconds": 1, "minutes": 60, "hours": 3600, "days": 86_400, "weeks": 604_800}


def parse_duration(text: str, option: str = "--open-within") -> int:
    """Nanoseconds in a text such as 7d, 36h or 2 weeks."""
    if found := re.fullmatch(r"(\d{1,9}(?:\.\d+)?) *([a-z]+)", text.strip().lower()):
        for unit, seconds in UNIT_SECONDS.items():
            if unit.startswith(found[2]):
                return min(round(float(found[1]) * seconds * SECOND), LATEST)
    raise InvalidInput(f"{option} takes a number and s, m, h, d or w, such as 7d, not {text!r}")


class TimeReader:
    """Reads one column, a block at a time, and holds what earlier blocks showed about its spelling."""

    def __init__(self, date_order: str | None) -> None:
        self.told = date_order is not None
        self.date_order = date_order
        self.numeric: bool | None = None
        self.unit = 0  # nanoseconds for each 1 of a numeric column
        self.real = True  # False for numbers that give an order but no durations
        self.zoned: bool | None = None
        # Days read month-first for want of a sign: (year, first number, second number) -> line and text.
        self.assumed: dict[tuple[str, int, int], tuple[int, str]] = {}

    def read(self, texts: pa.Array, lines: Integers) -> Integers:
        if not len(texts):
            return np.zeros(0, np.int64)
        refuse(lengths(texts) == 0, lines, f"the time is empty: fill it in, {NO_SORT}")
        if self.numeric is None:
            self.numeric = bool(re.match(NUMBER, texts[0].as_py()))
        if self.numeric:
            return self.read_numbers(texts, lines)
        for zoned in (False, True) if self.zoned is None else (self.zoned,):
            with suppress(pa.ArrowInvalid):
                iso = pa.timestamp("ns", "UTC" if zoned else None)
                texts[:1].cast(iso)  # a cast is slow to fail on many
                times: Integers = np.asarray(texts.cast(iso).cast(pa.int64()))
                self.zoned = zoned
                return times
        return self.read_spelled(texts, lines)

    @property
    def misread(self) -> bool:
        """Whether days were read month-first before a later one showed that they are not."""
        return bool(self.assumed) and self.date_order == "day-first"

    def settle(self, need_durations: bool) -> None:
        """Refuses a column whose meaning stayed open, unless every reading gives the same result."""
        if need_durations and not self.real:
            raise InvalidInput("--open-within needs dates or epoch times, and the times are other numbers")
        if self.date_order is None:
            swapped = [(year, second, first) for year, first, second in sorted(self.assumed)]
            if (need_durations and len(swapped) > 1) or any(a > b for a, b in pairwise(swapped)):
                line, text = min(self.assumed.values(), key=lambda at: (at[1][:2] == at[1][3:5], at))
                problem = f"no date shows whether {text!r} has the day or the month first"
                raise BadRow(line, f"{problem}: give --date-order day-first or month-first")

    def read_numbers(self, texts: pa.Array, lines: Integers) -> Integers:
        try:
            numbers = np.asarray(texts.cast(pa.int64()))
        except pa.ArrowInvalid:
            wrong = ~np.asarray(pc.match_substring_regex(texts, NUMBER))
            refuse(wrong, lines, f"the time is not a number like those above it: correct it, {NO_SORT}")
            numbers = np.asarray(pc.replace_substring(texts, ",", ".").cast(pa.float64()))
        sizes = np.abs(numbers.astype(np.float64))
        if not self.unit:  # seconds, milliseconds, microseconds or nanoseconds
            self.unit = next((unit for unit in (SECOND, 10**6, 10**3) if sizes.max() * unit < LATEST), 1)
            self.real = bool(sizes.max() * self.unit > EARLIEST_EPOCH)
        refuse(sizes * self.unit > 2 * LATEST, lines, "the time is far larger than those above it")
        times: Integers = (numbers * self.unit).astype(np.int64)
        return times

    def read_spelled(self, texts: pa.Array, lines: Integers) -> Integers:
        """The time of day is read for all rows at once, and each distinct day and zone only once."""
        parts = pc.extract_regex(pc.replace_substring_regex(texts, *COLONS), PARTS)
        days = pc.binary_join_element_wise(parts.field("day"), parts.field("zone"), "\n").dictionary_encode()
        which = np.asarray(days.indices)
        firsts = np.unique(which, return_index=True)[1]
        spellings = days.dictionary.to_pylist()
        self.find_date_order(spellings)
        midnights = np.zeros(len(spellings), np.int64)
        for at, (spelling, row) in enumerate(zip(spellings, firsts, strict=True)):
            try:
                midnights[at] = self.midnight(*spelling.rsplit("\n", 1), line=lines[row])
            except (ValueError, OverflowError) as error:
                why = f" ({error})" if isinstance(error, InvalidInput) else ""
                problem = f"cannot read the time {texts[row].as_py()[:80]!r}{why}: correct it, {NO_SORT}"
                raise BadRow(lines[row], problem) from None
        hour, minute, second = (digits(parts.field(name)) for name in ("hour", "minute", "second"))
        refuse((hour > 24) | (minute > 59) | (second > 60), lines, "there is no such time of day")
        half = pc.ascii_lower(parts.field("half"))
        hour = np.where(equals(half, ""), hour, hour % 12 + 12 * equals(half, "p"))
        fraction = digits(pc.utf8_slice_codeunits(pc.ascii_rpad(parts.field("fraction"), 9, "0"), 0, 9))
        times: Integers = midnights[which] + ((hour * 60 + minute) * 60 + second) * SECOND + fraction
        return times

    def find_date_order(self, spellings: list[str]) -> None:
        days = [found for found in map(NUMERIC_DAY.search, spellings) if found]
        if self.date_order is None:
            for day in days:
                if max(int(day[1]), int(day[3])) > 12:
                    self.date_order = "day-first" if int(day[1]) > 12 else "month-first"
                    return
            if any(day[2] == "." for day in days):  # no country writes the month first with dots
                self.date_order = "day-first"

    def midnight(self, day: str, zone: str, *, line: int) -> int:
        from dateutil.parser import parse

        if not day:
            raise InvalidInput("it has no date; join two columns with --time DATE+TIME")
        day = NUMERIC_DAY.sub(lambda found: self.year_first(found, line), day)
        zone = re.sub(r"(UTC|GMT)(?=[+-])|\[.*\]", "", zone)  # dateutil reads GMT+1 as west of Greenwich
        moment, other = (
            parse(f"{day} 00:00 {zone}", default=datetime(2000 + n, n, n), tzinfos=zone_seconds)
            for n in (1, 3)
        )
        if moment != other or moment.hour or moment.minute:
            raise InvalidInput("it needs a year, a month and a day")
        zoned = moment.tzinfo is not None
        if self.zoned not in (None, zoned):
            raise InvalidInput("some times have a UTC offset and some have none")
        if not 1700 <= moment.year <= 2200:
            raise InvalidInput("the year is not between 1700 and 2200")
        self.zoned = zoned
        since = moment.replace(tzinfo=moment.tzinfo or UTC) - datetime(1970, 1, 1, tzinfo=UTC)
        return since // timedelta(seconds=1) * SECOND

    def year_first(self, found: re.Match[str], line: int) -> str:
        first, second, year = int(found[1]), int(found[3]), found[4]
        if len(year) == 2:
            if found[2] == "-" and not self.told:
                raise InvalidInput("either end may be the year; if it is last, give --date-order")
            year = ("20" if year < "69" else "19") + year
        if self.date_order is None:
            self.assumed.setdefault((year, first, second), (line, found[0]))
        month, day = (second, first) if self.date_order == "day-first" else (first, second)
        if month > 12:
            raise InvalidInput(f"the dates are {self.date_order}, and there is no month {month}")
        return f"{year}-{month:02}-{day:02}"


def zone_seconds(name: str | None, offset: int | None) -> int | None:
    if offset is None and name is not None:
        if name not in ZONE_HOURS:
            raise InvalidInput(f"the zone {name} is not known; write an offset such as +01:00")
        return ZONE_HOURS[name] * 3600
    return offset


def digits(texts: pa.Array) -> NDArray[np.int64]:
    """The numbers in texts of digits, with 0 for an empty one."""
    return np.asarray(pc.ascii_lpad(texts, 1, "0").cast(pa.int64()))
