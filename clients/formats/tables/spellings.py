"""The ways that people write a time. Each character is either understood, or a reason to refuse it."""

import math
import re
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reverie.clients.formats.dates import (
    ASIAN_AFTERNOON,
    ASIAN_MORNING,
    ASIAN_WEEKDAY,
    DAY_SECONDS,
    FIRST_YEAR,
    HOUR_SECONDS,
    LAST_YEAR,
    MONTH,
    UNSURE_ZONES,
    WEEKDAY,
    ZONE_HOURS,
    date_parts,
    day_number,
)
from reverie.substrate.errors import InvalidInput

FIELDS = ("day", "hour", "minute", "second", "fraction", "half", "zone")

_DATE = (
    rf"\d{{4}}[-/.年년] ?\d\d?[-/.月월] ?\d\d?[日일]?(?: ?(?:{ASIAN_WEEKDAY}))?"
    r"|\d\d?[-/.] ?\d\d?[-/.] ?(?:\d{4}|\d\d)"
    rf"|(?:\d\d?(?:st|nd|rd|th)?[-/. ]*{MONTH}|{MONTH}[-/. ]*\d\d?(?:st|nd|rd|th)?)[-/., ]+(?:\d{{4}}|\d\d)"
    rf"|\d\d{MONTH}\d{{4}}|\d{{4}}[-/. ]{MONTH}[-/. ]\d\d?"
)
_WEEKDAY = rf"(?:{WEEKDAY}[., ]+)?"
_DAY = rf"{_WEEKDAY}(?:{_DATE}|\d{{8}}|\d{{6}})"
_BETWEEN = r"(?:[\s\pZ]+(?:at|um)[\s\pZ]+|[T\s\pZ,;_@|:/·–-]+)"  # noqa: RUF001
_FRACTION = r"(?:[.,:](?P<fraction>\d+))?"
_REST = r"[\s\pZ]*(?:(?P<half>[ap])\.?m\b\.?)?(?P<zone>.*)$"
# Each is tried on what those before it left. In the first, the day is whatever stands before the colons.
_WITH_TIME_OF_DAY = (
    rf"(?is)^(?P<day>[^:+]*?)(?:^|{_BETWEEN})(?P<hour>\d\d?):(?P<minute>\d\d)"
    rf"(?::(?P<second>\d\d){_FRACTION})?{_REST}",
    *(
        rf"(?is)^(?P<day>{_DAY}){_BETWEEN}(?P<hour>\d\d?)(?:{after_hour}(?P<minute>\d\d)"
        rf"(?:{after_minute}(?P<second>\d\d){_FRACTION}[s秒]?)?分?){'' if after_hour else '?'}{_REST}"
        for after_hour, after_minute in (("[._h时時]", "[._m分]"), ("-", "-"), ("", ""))
    ),
    r"(?s)^(?P<day>\d{8})(?P<hour>\d\d)(?P<minute>\d\d)(?:(?P<second>\d\d)\.?(?P<fraction>\d*))?"
    r"(?P<half>)(?P<zone>.*)$",
)
_OFFSET_AS_TIME = rf"(?i)^{_DAY}{_BETWEEN}\d[^:]*\w ?-\d\d:\d\d$"  # as in 20260422T0455-05:00
_LOOKS_LIKE_DATE = re.compile(
    rf"(?i){_WEEKDAY}(?:(?:{_DATE})(?![\d.])|\d{{8}}T\d\d|{MONTH} +\d\d? \d\d:\d\d.* \d{{4}}$)"
)
_BEFORE_CLOCK = re.compile(r"(.{8,40}?)[ T,-]+\d\d?:\d\d")
# These are rare, so they are tried only if the first time is not ASCII or has a colon after its year.
_RESPELLINGS = {
    r"^(\d{4}):(\d\d):": r"\1-\2-",
    rf" ?(?:{ASIAN_MORNING}) ?([\d:.]+)": r" \1 am",
    rf" ?(?:{ASIAN_AFTERNOON}) ?([\d:.]+)": r" \1 pm",
}
COMPACT = (
    r"^(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])(?:[0-2]\d[0-5]\d(?:[0-5]\d(?:\.?\d{3})?)?)?$"
)
_EPOCH = re.compile(r"[12]\d{9}(?:\d{3}){0,3}(?:\.\d*)?")  # since 2001, in seconds to nanoseconds
_ZONE = re.compile(
    r"(?i)(?:(?P<year>\d{4})\b)? ?(?P<name>[a-z]{1,5})? ?"
    r"(?:(?P<sign>[+-])(?P<hours>[01]?\d)(?::?(?P<minutes>[0-5]\d))?(?: [a-z]{3,5}| [+-]\d{2,4})?)?"
    r"(?: (?P<late_year>\d{4}))?"
    r"(?: ?\(.*\)| ?\[.*\]| m=[+-][\d.]+| [a-z]+/[\w/+-]+)?"  # what JavaScript, Java and Go add to an offset
)


def is_date(text: str) -> bool:
    """Whether it starts as a date with a year does. A version such as 1.2.30 does not."""
    if _LOOKS_LIKE_DATE.match(text):
        return not re.fullmatch(r"\d\d?[-.]\d\d?[-.]\d\d", text)
    if found := _BEFORE_CLOCK.match(text):
        with suppress(InvalidInput):
            return read_day(found[1]) is not None
    return False


def is_epoch(text: str) -> bool:
    return bool(_EPOCH.fullmatch(text) or re.match(COMPACT, text))


def split_times(texts: pa.Array) -> dict[str, pa.Array]:
    """The FIELDS of each. One with no time of day is all `day`."""
    first = texts[0].as_py()
    for pattern, replacement in _RESPELLINGS.items() if not first.isascii() or first[4:5] == ":" else ():
        texts = pc.replace_substring_regex(texts, pattern, replacement)
    parts = pc.extract_regex(texts, _WITH_TIME_OF_DAY[0])
    doubtful = np.asarray(pc.equal(parts.field("second"), "")).any()
    if doubtful:
        parts = pc.if_else(pc.match_substring_regex(texts, _OFFSET_AS_TIME), None, parts)
    for pattern in _WITH_TIME_OF_DAY[1:]:
        if parts.null_count:
            parts = pc.coalesce(parts, pc.extract_regex(texts, pattern))
    fields = dict(zip(FIELDS, parts.flatten(), strict=True))
    return {name: pc.coalesce(field, texts if name == "day" else "") for name, field in fields.items()}


def read_zone(text: str, has_default: bool) -> tuple[int | None, str]:
    """Seconds east of Greenwich, if it says; and the year, which `date` writes after the time."""
    if not (found := _ZONE.fullmatch(text.strip())):
        raise InvalidInput(f"{text.strip()[:40]!r} is neither part of a time of day nor a zone")
    name, year = (found["name"] or "").upper(), found["year"] or found["late_year"] or ""
    name = "UTC" if name == "Z" else name
    if found["sign"] and not ZONE_HOURS.get(name):
        return int(found["sign"] + "1") * (int(found["hours"]) * 3600 + int(found["minutes"] or 0) * 60), year
    if name in ZONE_HOURS and not found["sign"]:
        return int(ZONE_HOURS[name] * HOUR_SECONDS), year
    if name in UNSURE_ZONES:
        if has_default:
            return None, year
        raise InvalidInput(f"the zone {name} could be several; say which with --time-zone")
    if name or "/" in text:
        raise InvalidInput(f"the zone {name or text.strip()} is not known; write an offset such as +01:00")
    return None, year


def read_day(text: str) -> int | None:
    """Epoch seconds at its start, in UTC. None for a year such as 0000 or 9999, which stands for no date."""
    if not text:
        raise InvalidInput("it has no date; join two columns with --time DATE+TIME")
    year, month, day = date_parts(text)
    if len(year) > 2 and not FIRST_YEAR <= int(year) <= LAST_YEAR:
        return None
    if math.isnan(number := day_number(int(year), month, day)):
        raise InvalidInput("there is no such day")
    return int(number) * DAY_SECONDS
