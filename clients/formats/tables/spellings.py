"""The ways that people write a time. Each character is either understood, or a reason to refuse it."""

import re
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reverie.substrate.errors import InvalidInput

FIRST_YEAR, LAST_YEAR = 1700, 2200  # about all that 64 bits of nanoseconds hold
FIELDS = ("day", "hour", "minute", "second", "fraction", "half", "zone")

_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = (
    r"\d{4}[-/.年] ?\d\d?[-/.月] ?\d\d?日?|\d\d?[-/.] ?\d\d?[-/.] ?(?:\d{4}|\d\d)"
    rf"|(?:\d\d?(?:st|nd|rd|th)?[-/. ]*{_MONTH}|{_MONTH}[-/. ]*\d\d?(?:st|nd|rd|th)?)[-/., ]+(?:\d{{4}}|\d\d)"
    rf"|\d\d{_MONTH}\d{{4}}|\d{{4}}[-/. ]{_MONTH}[-/. ]\d\d?"
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[., ]+)?"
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
    rf"(?i){_WEEKDAY}(?:(?:{_DATE})(?![\d.])|\d{{8}}T\d\d|{_MONTH} +\d\d? \d\d:\d\d.* \d{{4}}$)"
)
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
# Abbreviations that mean one offset the world over. CST, IST and BST do not.
ZONE_HOURS = {"Z": 0, "UT": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2}
ZONE_HOURS |= {"EEST": 3, "JST": 9, "EST": -5, "EDT": -4, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}


def is_date(text: str) -> bool:
    """Whether it starts as a date with a year does. A version such as 1.2.30 does not."""
    return bool(_LOOKS_LIKE_DATE.match(text)) and not re.fullmatch(r"\d\d?[-.]\d\d?[-.]\d\d", text)


def is_epoch(text: str) -> bool:
    return bool(_EPOCH.fullmatch(text) or re.match(COMPACT, text))


def split_times(texts: pa.Array) -> dict[str, pa.Array]:
    """The FIELDS of each. One with no time of day is all `day`."""
    parts = pc.extract_regex(texts, _WITH_TIME_OF_DAY[0])
    doubtful = np.asarray(pc.equal(parts.field("second"), "")).any()
    if doubtful:
        parts = pc.if_else(pc.match_substring_regex(texts, _OFFSET_AS_TIME), None, parts)
    for pattern in _WITH_TIME_OF_DAY[1:]:
        if parts.null_count:
            parts = pc.coalesce(parts, pc.extract_regex(texts, pattern))
    fields = dict(zip(FIELDS, parts.flatten(), strict=True))
    return {name: pc.coalesce(field, texts if name == "day" else "") for name, field in fields.items()}


def read_zone(text: str) -> tuple[int | None, str]:
    """Seconds east of Greenwich, if it says; and the year, which `date` writes after the time."""
    if not (found := _ZONE.fullmatch(text.strip())):
        raise InvalidInput(f"{text.strip()[:40]!r} is neither part of a time of day nor a zone")
    name, year = (found["name"] or "").upper(), found["year"] or found["late_year"] or ""
    if found["sign"] and not ZONE_HOURS.get(name):
        return int(found["sign"] + "1") * (int(found["hours"]) * 3600 + int(found["minutes"] or 0) * 60), year
    if name in ZONE_HOURS and not found["sign"]:
        return ZONE_HOURS[name] * 3600, year
    if name or "/" in text:
        raise InvalidInput(f"the zone {name or text.strip()} is not known; write an offset such as +01:00")
    return None, year


def read_day(text: str) -> int | None:
    """Epoch seconds at its start, in UTC. None for a year such as 0000 or 9999, which stands for no date."""
    from dateutil.parser import parse

    if not text:
        raise InvalidInput("it has no date; join two columns with --time DATE+TIME")
    if text.startswith(("0000", "0001")):
        return None
    text = re.sub("[年月]", "-", text).removesuffix("日")
    if re.fullmatch(r"\d{6}", text):
        raise InvalidInput("either end may be the year")
    # Whatever the text does not say is taken from the default, so two defaults show what it says.
    first, second = (parse(text, default=datetime(2000 + n, n, n, n), tzinfos=_no_zone) for n in (1, 3))
    if first.date() != second.date():
        raise InvalidInput("it needs a year, a month and a day")
    if first.hour == second.hour or first.minute or first.second or first.microsecond:
        raise InvalidInput("its time of day is written in a way that is not known")
    if not FIRST_YEAR <= first.year <= LAST_YEAR:
        return None
    return (first.replace(hour=0, tzinfo=UTC) - datetime(1970, 1, 1, tzinfo=UTC)) // timedelta(seconds=1)


def _no_zone(name: str | None, offset: int | None) -> None:
    if name is not None or offset is not None:
        raise InvalidInput("it has a zone but no time of day")
