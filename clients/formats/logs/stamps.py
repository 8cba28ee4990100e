"""Finds the time in a line's skeleton, and says how its numbers are laid out. `times` then reads them."""

import re
from functools import lru_cache
from typing import NamedTuple

from reverie.clients.formats.dates import (
    ASIAN_AFTERNOON,
    ASIAN_MORNING,
    ASIAN_WEEKDAY,
    HOUR_SECONDS,
    MONTH,
    OTHER_WEEKDAY,
    WEEKDAY,
    ZONE,
    ZONE_HOURS,
    month_named,
)
from reverie.clients.formats.logs.times import NO_ZONE, OFFSET_FOLLOWS, DateLayout, Half

_HEADER_CHARS = 120  # further on, a time is part of the message
_AFTERNOON = ("p", *ASIAN_AFTERNOON.split("|"))

_NAME = r"(?P<month>[^\W\d_]{3,9})\.?"
_BETWEEN = (
    rf"(?: ?(?:{ASIAN_WEEKDAY}))?"
    rf"(?:[T_@|-]|(?<=[/-]0)::?|,?\s+(?:(?:at|um|à|[@-]|{WEEKDAY}) |time=)?|(?<=[^\x00-(*-\x7f]))"
    rf"(?:(?P<early_half>{ASIAN_MORNING}|{ASIAN_AFTERNOON}) ?)?"
)
_WHOLE_CLOCK = r"0:0:0(?:[.,:]0)?"
_CLOCK = rf"(?:{_WHOLE_CLOCK}|0:0|0\.0\.0(?:\.0)?(?!\.0)|0-0-0|0[時时시] ?0[分분] ?0[秒초])"
_ZONE = (
    r"(?:(?P<utc>Z)| ?(?P<half>[APap])[Mm]\b)?(?:(?: ?| GMT| UTC)(?P<offset>[+-])0(?::0)?(?![\w.-]))?"
    rf"(?: (?P<zone>{ZONE})\b| \([A-Z][A-Za-z ]+ Time\))?"
)
_DATES_WITH_YEAR = [
    (DateLayout.NUMBERS, r"(?P<at>0)(?:([-/.])0\2[0]|:0:0(?=[ -]0:0:0)|\. 0\. 0\.|[年년] ?0[月월] ?0[日일])"),
    (DateLayout.DAY_AND_YEAR, rf"(?P<at>0)\.?(?: de)?[-/ ]{_NAME}(?: de)?(?:[-/]| +)0"),
    (DateLayout.DAY_AND_YEAR, rf"(?P<month>(?i:{MONTH}))(?:[-/]| +)(?P<at>0)(?:[-/]|,? )0"),
]
_FORMS = [
    *((layout, date + _BETWEEN + _CLOCK + _ZONE) for layout, date in _DATES_WITH_YEAR),
    (DateLayout.DAY, rf"{_NAME}(?:-| +)(?P<at>0) +0:0:0(?:[.:]0)?{_ZONE}(?: 0(?![\w.:-]))?"),
    (DateLayout.DAY, rf"(?P<at>0) (?P<month>{MONTH}) 0:0:0(?:\.0)?"),
    (DateLayout.MONTH_AND_DAY, r"(?P<at>0)(?:[-/.]|[月월] *)0[日일]?[ |]0:0:0(?:[.,]0)?"),
    (DateLayout.NUMBERS, rf"(?P<at>0)(?:T0(?:\.0)?(?=Z)|(?:[T-]| +){_WHOLE_CLOCK}){_ZONE}"),
]
_START = rf"(?<![\w./])(?<!\w-)(?:(?:{WEEKDAY}|{OTHER_WEEKDAY})\.?,? +)?"
_PATTERNS = [(layout, re.compile(_START + form)) for layout, form in _FORMS]
# Up to the end of a line's last clock, with all that may be part of its time. Many skeletons share that.
_UP_TO_CLOCK = re.compile(
    r".*(?:0:0|0T0|0[-_ ]0[.-]0[.-]0|0[時时시])(?:[0:.,+ Z分분秒초-]|[A-Z]{2,4}|[ap]m|\([^)]* Time\))*+.{0,3}"
)
_CLOCK_ALONE = re.compile(
    r"\W{0,2}(?:[A-Z]+\W{1,3})?0:0:0(?![:\w])|\W{0,2}0:0:0[:.,]0|\[ *0\.0\] |\d00:0:0\.0"
)
_ZONE_NAME = re.compile(r" ([A-Z][a-z]{3,9}(?:/[A-Z][A-Za-z_-]{2,24}){1,2})\]")
_SENTENCE = re.compile(r"(?<!\S)[^\W\d_]+ [a-z]+ ")
# Only their digits tell whether these are times, as `1772442001` and `081109 203615` are.
_EPOCH_AND_DATE = re.compile(r"\S+ (?P<at>0) 0\.0\.0 ")  # of which only the first knows its zone
_DIGITS = re.compile(
    r"""(?:\[|- | *\d+:(?=0:0\.0 )|.{0,80}?\b(?:audit\(|timestamp="?))?(?P<at>0)(?:\.0)?[\s:;\]|,_"-]"""
)


class Stamp(NamedTuple):
    at: int = -1  # of its first number
    layout: int = DateLayout.NONE
    month: int = 0  # if it is a word
    zone_seconds: int = NO_ZONE
    half: int = Half.NEITHER
    start: int = 0  # the span is empty unless it is surely a time
    end: int = 0


def zone_after(skeleton: str, stamp: Stamp) -> str:
    """As PHP writes it: `[02-Mar-2026 09:00:01 Europe/Paris]`."""
    named = stamp.end and _ZONE_NAME.match(skeleton, stamp.end)
    return named[1] if named else ""


def find_stamp(skeleton: str) -> Stamp:
    """The time in a line's header. One that follows words is part of the message, unless it has brackets."""
    if match := _EPOCH_AND_DATE.match(skeleton):
        return Stamp(match.start("at"), DateLayout.DIGITS)
    if (clock := _UP_TO_CLOCK.match(skeleton, 0, _HEADER_CHARS)) and (
        stamp := _first_date(skeleton[: clock.end()])
    ):
        has_brackets = skeleton[stamp.start - 1] + skeleton[stamp.end : stamp.end + 1] in (
            "[]",
            "()",
            "||",
            "<>",
        )
        if has_brackets or not _SENTENCE.search(skeleton, 0, stamp.start):
            return stamp
    end = alone.end() if (alone := _CLOCK_ALONE.match(skeleton)) else 0
    if match := _DIGITS.match(skeleton):
        return Stamp(match.start("at"), DateLayout.DIGITS, start=end, end=end)
    return Stamp(start=end, end=end)


def stamp_of_value(value: str) -> Stamp | None:
    """The time that is the whole of a field's value."""
    if value in ("0", "0.0", "0.0+0"):
        return Stamp(0, DateLayout.DIGITS)
    return _first_date(value)


@lru_cache(maxsize=4096)
def _first_date(text: str) -> Stamp | None:
    found = ((layout, pattern.search(text, 0, _HEADER_CHARS)) for layout, pattern in _PATTERNS)
    matches = [(layout, match) for layout, match in found if match]
    if not matches:
        return None
    layout, match = min(matches, key=lambda each: each[1].start())
    parts = {name: part for name, part in match.groupdict().items() if part}
    month = month_named(parts.get("month", ""))
    if "month" in parts and not month and match.start() and text[0] != "<":
        return None  # only syslog is sure to have a month there
    hours = ZONE_HOURS.get("UTC" if "utc" in parts else parts.get("zone", ""))
    zone = OFFSET_FOLLOWS if "offset" in parts else NO_ZONE if hours is None else int(hours * HOUR_SECONDS)
    word = parts.get("half", "").lower() or parts.get("early_half")
    half = Half.NEITHER if not word else Half.AFTERNOON if word in _AFTERNOON else Half.MORNING
    return Stamp(match.start("at"), layout, month, zone, half, *match.span())
