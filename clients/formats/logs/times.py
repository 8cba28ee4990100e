"""Reads the times of a log's lines, at the places and in the layouts that `stamps` found."""

import time
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from reverie.clients.formats.logs.numbers import is_digit, read_digits, read_fraction
from reverie.clients.formats.logs.skeleton import Bytes, Places
from reverie.substrate.compiled import Array, Record, inline, kernel, layout, routine, signed


class DateLayout(IntEnum):
    NONE = 0
    EPOCH = 1  # in seconds, or in thousandths, millionths or billionths of one
    NUMBERS = 2  # 2026-03-02, 20260302, 26/03/02, 02.03.2026 or 03/02/2026
    DAY_AND_YEAR = 3  # 02/Mar/2026, Mar 2, 2026 or 2026-Mar-02
    DAY = 4  # Mar 2, perhaps with the year after the clock
    MONTH_AND_DAY = 5  # 03-02 or 0302


_MINUTE, _HOUR, _DAY = 60, 3600, 86_400
_YEAR = 365.2425 * _DAY
_AHEAD_SECONDS = 2 * _DAY  # how far a line may be past its file's time, for a zone and a clock that is off
_DISORDER_SECONDS = 30 * _DAY  # a line that seems to be further back than this may be in the next year
_NEAR_SECONDS = 7 * _DAY  # an order of day and month is taken up if it puts a line this near to the last
_FIRST_EPOCH, _LAST_EPOCH = 1e9, 4.1e9  # 2001 to 2099; any other number is not taken for a time
_FIRST_YEAR, _LAST_YEAR = 1970, 2200
_MAX_GAP_BYTES = 24  # between two numbers of a time: the longest name of a month, in any script
_MAX_ZONE_HOURS = 14
_YEAR_FIRST, _MONTH_FIRST, _DAY_FIRST, _NO_ORDER = range(4)
_DAYS_BEFORE = np.cumsum([0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])
_SPACE, _PLUS, _DASH, _DOT, _COMMA, _COLON, _SLASH, _A, _P, _M = b" +-.,:/APM"

# `last` is the time of the line before, and `latest` the last that the file is likely to hold.
_STATE = layout(last="f8", latest="f8", order="i8", lacks_year="?", is_ambiguous="?")


class Calendar:
    """Supplies what the dates of one file leave out: the year, or which number is the day."""

    def __init__(self, modified: float | None) -> None:
        now = time.time() if modified is None else modified
        self._state = np.array([(np.nan, now + _AHEAD_SECONDS, _NO_ORDER, False, False)], _STATE)

    @property
    def lacks_year(self) -> bool:
        return bool(self._state["lacks_year"][0])

    @property
    def guessed_order(self) -> str | None:
        """The order in which the last date was read, if some dates could be read in several."""
        names = ("year first", "month first", "day first")
        return names[self._state["order"][0]] if self._state["is_ambiguous"][0] else None

    def read(self, text: bytes, places: Places, forms: Places) -> NDArray[np.float64]:
        """Epoch seconds, or NaN. A row of `forms` is a layout, a month and a zone's seconds."""
        times = np.empty(len(places))
        _read_times(np.frombuffer(text, np.uint8), places, np.ascontiguousarray(forms), self._state, times)
        return times

    def skip_from(self, first: float) -> None:
        """Lines are passed over: the next is in the year that follows the file's `first` time."""
        if self.lacks_year:
            self._state["last"] = first + _YEAR / 2 - _AHEAD_SECONDS


@kernel
def _read_times(text: Bytes, places: Places, forms: Places, state: Array, times: Array) -> None:
    for line in range(len(places)):
        at, form, seconds = signed(places[line]), forms[line, 0], np.nan
        if at >= 0 and form == DateLayout.EPOCH.value:
            seconds = _epoch(text, at)
        elif at >= 0:
            seconds = _dated(text, at, signed(form), signed(forms[line, 1]), signed(forms[line, 2]), state[0])
            if seconds == seconds:
                state[0].last = seconds
        times[line] = seconds


@inline
def _epoch(text: Bytes, start: int) -> float:
    whole, at = read_digits(text, start)
    fraction, at = read_fraction(text, at + 1) if text[at] == _DOT else (0.0, at)
    seconds = whole + fraction
    if text[at] | 0x20 == ord("e"):  # as zap writes it: 1.7724420001e+09
        seconds *= _FIRST_EPOCH
    unit = 1.0
    while seconds >= _LAST_EPOCH * unit and unit < _FIRST_EPOCH:
        unit *= 1000
    return seconds / unit if _FIRST_EPOCH <= seconds / unit < _LAST_EPOCH else np.nan


@routine
def _next_number(text: Bytes, at: int) -> tuple[int, int, int]:
    """Its value, its width and its end. The value is -1 if the line ends first, or the number was masked."""
    limit = at + _MAX_GAP_BYTES
    while at < limit and text[at] >= _SPACE and not is_digit(text[at]):
        at += 1
    value, end = read_digits(text, at)
    return (int(value) if 0 < end - at <= len("YYYYMMDD") else -1), end - at, end


@routine
def _dated(text: Bytes, at: int, form: int, month: int, zone: int, state: Record) -> float:
    first, width, at = _next_number(text, at)
    mark, second, third, last_width = text[at], 0, 0, 0
    if form == DateLayout.NUMBERS.value and width >= len("YYMMDD"):
        first, second, third = first // 10_000 + (2000 if width == 6 else 0), first // 100 % 100, first % 100
        width = 4
    elif form == DateLayout.MONTH_AND_DAY.value and width == len("MMDD"):
        first, second = first // 100, first % 100
    elif form != DateLayout.DAY.value:
        second, _, at = _next_number(text, at)
        if form == DateLayout.NUMBERS.value:
            third, last_width, at = _next_number(text, at)
    clock, at = _clock(text, at, zone)
    if form == DateLayout.NUMBERS.value:
        if width == 4:
            return _midnight(first, second, third) + clock
        usual = _DAY_FIRST if mark != _SLASH else _MONTH_FIRST
        usual = _YEAR_FIRST if last_width != 4 and mark != _DOT else usual
        return _in_any_order(first, second, third, clock, usual, state)
    if form == DateLayout.DAY_AND_YEAR.value:
        return (_midnight(first, month, second) if width == 4 else _midnight(second, month, first)) + clock
    if form == DateLayout.MONTH_AND_DAY.value:
        return _in_any_year(first, second, clock, state)
    while text[at] == _SPACE or ord("A") <= text[at] <= ord("Z"):  # past the zone's name
        at += 1
    year, end = read_digits(text, at)
    if end - at == 4 and _FIRST_YEAR <= year <= _LAST_YEAR and text[end] != _DASH and text[end] != _DOT:
        return _midnight(int(year), month, first) + clock
    return _in_any_year(month, first, clock, state)


@inline
def _clock(text: Bytes, at: int, zone: int) -> tuple[float, int]:
    """The seconds from midnight in UTC, and where the clock and its zone end."""
    hour, width, at = _next_number(text, at)
    second, fraction = 0, 0.0
    if width == len("hhmmss"):
        hour, minute, second = hour // 10_000, hour // 100 % 100, hour % 100
    else:
        minute, _, at = _next_number(text, at)
        if text[at] == _COLON or text[at] == _DOT:
            second, _, at = _next_number(text, at)
    if (text[at] == _DOT or text[at] == _COMMA or text[at] == _COLON) and is_digit(text[at + 1]):
        thousandths, end = read_digits(text, at + 1)
        is_count = text[at] == _COLON and end - at <= 4  # after a colon, 7 means 007
        fraction, at = (thousandths / 1000, end) if is_count else read_fraction(text, at + 1)
    sign = at + (text[at] == _SPACE)
    if (text[sign] == _A or text[sign] == _P) and text[sign + 1] == _M and hour <= 12:
        hour, at = hour % 12 + 12 * (text[sign] == _P), sign + 2
        sign = at + (text[at] == _SPACE)
    if (text[sign] == _PLUS or text[sign] == _DASH) and is_digit(text[sign + 1]):
        hours, width, end = _next_number(text, sign)
        minutes = 0
        if width == len("hhmm"):
            hours, minutes = hours // 100, hours % 100
        elif text[end] == _COLON and is_digit(text[end + 1]):
            minutes, _, end = _next_number(text, end)
        if (
            (width == 2 or width == 4)
            and hours <= _MAX_ZONE_HOURS
            and 0 <= minutes < 60
            and text[end] != _DASH
        ):
            zone, at = (hours * _HOUR + minutes * _MINUTE) * (1 if text[sign] == _PLUS else -1), end
    if not (0 <= hour < 24 and 0 <= minute < 60 and 0 <= second <= 60):
        return np.nan, at
    return hour * _HOUR + minute * _MINUTE + second - zone + fraction, at


@routine
def _midnight(year: int, month: int, day: int) -> float:
    """NaN if there is no such day."""
    if 0 <= year < 100:
        year += 2000 if year < _FIRST_YEAR % 100 else 1900
    if not (_FIRST_YEAR <= year <= _LAST_YEAR and 1 <= month <= 12):
        return np.nan
    leap = year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)
    if not 1 <= day <= _DAYS_BEFORE[month] - _DAYS_BEFORE[month - 1] + (leap and month == 2):
        return np.nan
    leap_days = (year - 1969) // 4 - (year - 1901) // 100 + (year - 1601) // 400
    days = (year - _FIRST_YEAR) * 365 + leap_days + _DAYS_BEFORE[month - 1] + (leap and month > 2) + day - 1
    return float(days * _DAY)


@inline
def _in_any_year(month: int, day: int, clock: float, state: Record) -> float:
    """In the year that puts it nearest to the line before. The first line is in the file's last year."""
    near = state.last if state.last == state.last else state.latest - _YEAR / 2
    year = _FIRST_YEAR + int(np.floor(near / _YEAR - ((month - 1) * _YEAR / 12 + day * _DAY) / _YEAR + 0.5))
    seconds, next_year = _midnight(year, month, day) + clock, _midnight(year + 1, month, day) + clock
    if not seconds >= near - _DISORDER_SECONDS and next_year <= state.latest:
        seconds = next_year
    elif state.last != state.last and seconds > state.latest:
        seconds = _midnight(year - 1, month, day) + clock
    state.lacks_year |= seconds == seconds
    return seconds


@inline
def _in_any_order(first: int, second: int, third: int, clock: float, usual: int, state: Record) -> float:
    """In the order that puts it near the line before, else in that line's order, else in the usual one."""
    near = state.last if state.last == state.last else state.latest - _AHEAD_SECONDS
    liked = usual if state.order == _NO_ORDER else state.order
    best, least, count = np.nan, np.inf, 0
    for order in range(_NO_ORDER):
        year, day = (first, third) if order == _YEAR_FIRST else (third, first)
        month, day = (first, second) if order == _MONTH_FIRST else (second, day)
        seconds = _midnight(year, month, day) + clock
        if seconds == seconds:
            count += 1
            distance = min(abs(seconds - near), _NEAR_SECONDS) - (order == liked)
            if distance < least:
                best, least, state.order = seconds, distance, order
    state.is_ambiguous |= count > 1 and first != second
    return best
