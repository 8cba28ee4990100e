"""Reads the numbers of each line's time, at the place and in the layout that `stamps` found."""

from enum import IntEnum

import numpy as np

from reverie.clients.formats.logs.byte_classes import SMALL, Bytes, Places
from reverie.clients.formats.logs.numbers import is_digit, read_digits, read_fraction
from reverie.substrate.columns import Numbers
from reverie.substrate.compiled import Array, inline, kernel, routine, signed


class DateLayout(IntEnum):
    NONE = 0
    DIGITS = 1  # since 1970, in seconds down to nanoseconds; or 20260302090001, or 260302 090001
    NUMBERS = 2  # 2026-03-02, 20260302, 26/03/02, 02.03.2026 or 03/02/2026
    DAY_AND_YEAR = 3  # 02/Mar/2026, Mar 2, 2026 or 2026-Mar-02
    DAY = 4  # Mar 2, perhaps with the year after the clock
    MONTH_AND_DAY = 5  # 03-02


class Half(IntEnum):
    """Of the day, on a clock of twelve hours."""

    NEITHER = 0
    MORNING = 1
    AFTERNOON = 2


# A date is three numbers, and one of these, which says what they mean. `calendar` makes a day of them.
YEAR_FIRST, LIKELY_YEAR_FIRST, LIKELY_MONTH_FIRST, LIKELY_DAY_FIRST, NO_YEAR, SINCE_1970 = range(6)

NO_ZONE, OFFSET_FOLLOWS = 1 << 20, 1 << 21  # in place of a zone's seconds

_MINUTE, _HOUR = 60, 3600
_FIRST_EPOCH, _LAST_EPOCH = 1e9, 4.1e9  # 2001 to 2099; any other number is not taken for a time
_MAX_GAP_BYTES = 24  # between two numbers of a time: the longest name of a month, in any script
_MAX_ZONE_HOURS = 14
_YEAR_DIGITS, _FIRST_YEAR, _LAST_YEAR = 4, 1970, 2099
_TAB, _SPACE, _PLUS, _DASH, _DOT, _COMMA, _COLON, _SLASH, _A, _Z, _E = b"\t +-.,:/AZe"
_NOT_ASCII = 0x80
_TWO_PAIRS, _THREE_PAIRS, _WHOLE_DATE_DIGITS = 4, 6, 8  # as in 0930, 093000 and 20260302


def read_times(
    text: bytes, places: Places, kinds: Places, forms: Places
) -> tuple[Numbers, Array, Places, Places]:
    """Each line's seconds from its midnight in UTC, or NaN; whether it states no zone; the lines at which the
    date changes; and those dates.

    `forms` has, for each kind of line, a layout, a month, a zone's seconds and a half of the day.
    """
    seconds, changes = np.empty(len(places)), np.empty(len(places), np.int32)
    dates = np.empty((len(places) + 1, 4), np.int32)
    bytes_, is_local = np.frombuffer(text, np.uint8), np.zeros(len(places), np.bool_)
    count = _read_times(bytes_, places, kinds, forms.copy(), seconds, is_local, changes, dates)
    return seconds, is_local, changes[:count], dates[:count]


@kernel
def _read_times(
    text: Bytes,
    places: Places,
    kinds: Places,
    forms: Places,
    seconds: Array,
    is_local: Array,
    changes: Places,
    dates: Places,
) -> int:
    count, before = 0, (signed(-1), signed(-1), signed(-1), signed(-1))
    for line in range(len(places)):
        at, form, seconds[line] = signed(places[line]), forms[kinds[line]], np.nan
        if at < 0:
            continue
        if form[0] == DateLayout.DIGITS.value and not _is_compact(text, at):
            seconds[line], date = _epoch(text, at), (signed(0), signed(0), signed(0), signed(SINCE_1970))
        else:
            clock, zone, date = _dated(text, at, form)
            seconds[line], is_local[line] = clock - zone * (zone != NO_ZONE), zone == NO_ZONE
        if seconds[line] == seconds[line] and date != before:
            dates[count, 0], dates[count, 1], dates[count, 2], dates[count, 3] = before = date
            changes[count] = line
            count += 1
    return count


@inline
def _is_compact(text: Bytes, start: int) -> bool:
    """Whether these digits are those of a date and a clock."""
    end = read_digits(text, start)[1]
    if end - start == _THREE_PAIRS or end - start == _WHOLE_DATE_DIGITS:
        return text[end] >= _SPACE and read_digits(text, end + 1)[1] == end + 1 + _THREE_PAIRS
    return end - start == _WHOLE_DATE_DIGITS + _THREE_PAIRS


@inline
def _epoch(text: Bytes, start: int) -> float:
    whole, at = read_digits(text, start)
    fraction, at = read_fraction(text, at + 1) if text[at] == _DOT else (0.0, at)
    seconds = whole + fraction
    if text[at] | SMALL == _E:  # as zap writes it: 1.7724420001e+09
        seconds *= _FIRST_EPOCH
    unit = 1.0
    while seconds >= _LAST_EPOCH * unit and unit < _FIRST_EPOCH:
        unit *= 1000
    return seconds / unit if _FIRST_EPOCH <= seconds / unit < _LAST_EPOCH else np.nan


@routine
def _next_number(text: Bytes, at: int) -> tuple[int, int, int]:
    """Its value, its width and its end. The value is -1 if the line ends first, or the number was masked."""
    limit = at + _MAX_GAP_BYTES
    while at < limit and (text[at] >= _SPACE or text[at] == _TAB) and not is_digit(text[at]):
        at += 1
    value, end = read_digits(text, at)
    if end - at == _WHOLE_DATE_DIGITS + _THREE_PAIRS:  # a date that runs into its clock
        value, end = value // 10**_THREE_PAIRS, end - _THREE_PAIRS
    return (signed(value) if 0 < end - at <= _WHOLE_DATE_DIGITS else -1), end - at, end


@inline
def _dated(text: Bytes, at: int, forms: Places) -> tuple[float, int, tuple[int, int, int, int]]:
    form, month = signed(forms[0]), signed(forms[1])
    first, width, at = _next_number(text, at)
    mark, second, third, order = text[at], signed(0), signed(0), signed(YEAR_FIRST)
    if form <= DateLayout.NUMBERS.value and width >= _THREE_PAIRS:
        first, second, third = first // 10_000, first // 100 % 100, first % 100
    elif form == DateLayout.NUMBERS.value and width == _TWO_PAIRS and mark == _SPACE and first < _FIRST_YEAR:
        first, second, form = first // 100, first % 100, signed(DateLayout.MONTH_AND_DAY.value)  # glog's
    elif form != DateLayout.DAY.value:
        second, _, at = _next_number(text, at)
        if form == DateLayout.NUMBERS.value:
            third, last_width, at = _next_number(text, at)
            if mark == _SPACE:  # a count before a clock, and no date
                second = -1
            elif width != _YEAR_DIGITS:
                order = LIKELY_MONTH_FIRST if mark == _SLASH else LIKELY_DAY_FIRST
                order = LIKELY_YEAR_FIRST if last_width != _YEAR_DIGITS and mark != _DOT else order
    seconds, zone, at = _clock(text, at, signed(forms[2]), signed(forms[3]))
    if form == DateLayout.DAY_AND_YEAR.value:
        first, second, third = (first, month, second) if width == _YEAR_DIGITS else (second, month, first)
    elif form == DateLayout.MONTH_AND_DAY.value:
        first, second, third, order = 0, first, second, NO_YEAR
    elif form == DateLayout.DAY.value:
        while text[at] == _SPACE or _A <= text[at] <= _Z:  # past the zone's name
            at += 1
        year, end = read_digits(text, at)
        has_year = _FIRST_YEAR <= year <= _LAST_YEAR and text[end] != _DASH and text[end] != _DOT
        first, second, third, order = (
            signed(year) * has_year,
            month,
            first,
            YEAR_FIRST if has_year else NO_YEAR,
        )
    return seconds, zone, (first, second, third, order)


@inline
def _clock(text: Bytes, at: int, zone: int, half: int) -> tuple[float, int, int]:
    """The seconds from midnight, those of the zone, and where the clock and its zone end."""
    hour, width, at = _next_number(text, at)
    mark, second, fraction = text[at], 0, 0.0
    if width == _THREE_PAIRS:
        hour, minute, second = hour // 10_000, hour // 100 % 100, hour % 100
    else:
        minute, _, at = _next_number(text, at)
        if text[at] == mark or (mark >= _NOT_ASCII and text[at] >= _NOT_ASCII):
            second, _, at = _next_number(text, at)
    if (text[at] == _DOT or text[at] == _COMMA or text[at] == _COLON) and is_digit(text[at + 1]):
        thousandths, end = read_digits(text, at + 1)
        is_count = text[at] == _COLON and end - at <= 4  # after a colon, 7 means 007
        fraction, at = (thousandths / 1000, end) if is_count else read_fraction(text, at + 1)
    if half != Half.NEITHER.value and hour <= 12:
        hour = hour % 12 + 12 * (half == Half.AFTERNOON.value)
    if zone == OFFSET_FOLLOWS:
        zone, at = _offset(text, at)
    if not (0 <= hour < 24 and 0 <= minute < 60 and 0 <= second <= 60):
        return np.nan, zone, at
    return hour * _HOUR + minute * _MINUTE + second + fraction, zone, at


@inline
def _offset(text: Bytes, at: int) -> tuple[int, int]:
    """The seconds of the one that follows a clock, and where it ends. `Z` is one too."""
    hours, width, end = _next_number(text, at)
    sign, minutes = text[end - width - 1], signed(0)
    if width == _TWO_PAIRS:
        hours, minutes = hours // 100, hours % 100
    elif text[end] == _COLON and is_digit(text[end + 1]):
        minutes, _, end = _next_number(text, end)
    is_whole = width in (2, _TWO_PAIRS) or (width == 1 and _A <= text[end - 3] <= _Z)  # as in GMT+1
    if not (is_whole and 0 <= hours <= _MAX_ZONE_HOURS and 0 <= minutes < 60):
        return signed(0 if text[at] == _Z else NO_ZONE), at
    return (hours * _HOUR + minutes * _MINUTE) * (1 if sign == _PLUS else -1), end
