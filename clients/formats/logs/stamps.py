"""Finds the time in a line's skeleton, and says how its numbers are laid out. `times` then reads them."""

import re
from typing import NamedTuple

from reverie.clients.formats.dates import HOUR_SECONDS, MONTH, WEEKDAY, ZONE, ZONE_HOURS, month_named
from reverie.clients.formats.logs.times import NO_ZONE, DateLayout

_HEADER_CHARS = 120  # further on, a time is part of the message

_CLOCK = r"0:0(?::0(?:[.,:]0)?)?"
_ZONE = rf"(?:Z| ?[AP]M\b)?(?: ?[+-]0(?::0)?(?![\w.-]))?(?: (?P<zone>{ZONE})\b)?"
_NAME = r"(?P<month>[^\W\d_]{3,9})\.?"
_FORMS = [
    (DateLayout.NUMBERS, rf"(?P<at>0)([-/.])0\2[0](?:[T_-]|,? +| - )(?:{_CLOCK}|0\.0\.0(?:\.0)?){_ZONE}"),
    (DateLayout.NUMBERS, rf"(?P<at>0)[年년] ?0[月월] ?0[日일] ?{_CLOCK}"),
    (DateLayout.DAY_AND_YEAR, rf"(?P<at>0)[-/ ]{_NAME}[-/ ]0[: ]+{_CLOCK}{_ZONE}"),
    (DateLayout.DAY_AND_YEAR, rf"(?P<month>{MONTH}) +(?P<at>0),? 0,? {_CLOCK}{_ZONE}"),
    (DateLayout.DAY, rf"{_NAME} +(?P<at>0) 0:0:0(?:\.0)?{_ZONE}(?: 0(?![\w.:-]))?"),
    (DateLayout.DAY, rf"(?P<at>0) (?P<month>{MONTH}) 0:0:0(?:\.0)?"),
    (DateLayout.MONTH_AND_DAY, r"(?P<at>0)(?:[-/.]|[月월] +)0 0:0:0(?:[.,]0)?"),
    (DateLayout.MONTH_AND_DAY, r"(?<=^[IWEF] )(?P<at>0) 0:0:0\.0"),
    (DateLayout.NUMBERS, rf"(?P<at>0)(?:T0(?:\.0)?Z|[T -]0:0:0(?:[.,:]0)?){_ZONE}"),
]
_PATTERNS = [(layout, re.compile(rf"(?<![\w./])(?<!\w-)(?:{WEEKDAY},? +)?{form}")) for layout, form in _FORMS]
_ANY_CLOCK = re.compile(r"0:0|0T0|0-0\.0\.0")
_CLOCK_ALONE = re.compile(r"\W{0,2}(?:[A-Z]+\W{1,3})?0:0:0(?![:\w])|\W{0,2}0:0:0[:.,]0|\[ *0\.0\] ")
_SENTENCE = re.compile(r"(?<!\S)[^\W\d_]+ [a-z]+ ")
# Only their digits tell whether these are times: HDFS's `081109 203615`, and seconds since 1970.
_COMPACT = re.compile(r"(?P<at>0) 0 \d+ [A-Z]{4}")
_EPOCH_AND_DATE = re.compile(r"\S+ (?P<at>0) 0\.0\.0 ")  # of which only the first knows its zone
_EPOCH = re.compile(r"(?:\[|- |SET timestamp=|.{0,40}\baudit\()?(?P<at>0)(?:\.0)?[\s:;\]|,]")


class Stamp(NamedTuple):
    at: int = -1  # of its first number
    layout: int = DateLayout.NONE
    month: int = 0  # if it is a word
    zone_seconds: int = NO_ZONE  # if the zone is a word
    start: int = 0  # the span is empty unless it is surely a time
    end: int = 0


def find_stamp(skeleton: str) -> Stamp:
    """The time in a line's header."""
    if match := _EPOCH_AND_DATE.match(skeleton):
        return Stamp(match.start("at"), DateLayout.EPOCH)
    if clock := _ANY_CLOCK.search(skeleton, 0, _HEADER_CHARS):
        stamp = _first_date(skeleton, clock.end())
        if stamp and not _SENTENCE.search(skeleton, 0, stamp.start):
            return stamp
    if alone := _CLOCK_ALONE.match(skeleton):
        return Stamp(start=alone.end(), end=alone.end())
    if match := _COMPACT.match(skeleton):
        return Stamp(match.start("at"), DateLayout.NUMBERS)
    if match := _EPOCH.match(skeleton):
        return Stamp(match.start("at"), DateLayout.EPOCH)
    return Stamp()


def stamp_of_value(value: str) -> Stamp | None:
    """The time that is the whole of a field's value."""
    if value in ("0", "0.0", "0.0+0"):
        return Stamp(0, DateLayout.EPOCH)
    return _first_date(value, 0)


def _first_date(text: str, likely_end: int) -> Stamp | None:
    best: tuple[DateLayout, re.Match[str]] | None = None
    for layout, pattern in _PATTERNS:
        match = pattern.search(text, 0, _HEADER_CHARS)
        if match and (not best or match.start() < best[1].start()):
            best = layout, match
            if match.start() <= 1 or match.start() < likely_end <= match.end():
                break
    if not best:
        return None
    layout, match = best
    parts = match.groupdict()
    month = 0
    if name := parts.get("month", "").lower():
        month = month_named(name)
        if not month and match.start() and text[0] != "<":  # only syslog is sure to have a month there
            return None
    hours = ZONE_HOURS.get(parts.get("zone") or "")
    zone_seconds = NO_ZONE if hours is None else int(hours * HOUR_SECONDS)
    return Stamp(match.start("at"), layout, month, zone_seconds, *match.span())
