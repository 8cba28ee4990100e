"""Tells a log from prose, from a list of tokens and from a table, by the start of its text."""

import json
import re
from typing import Any

from reverie.clients.formats.logs.calendar import Calendar
from reverie.clients.formats.logs.envelopes import unwrap_line
from reverie.clients.formats.logs.escapes import plain
from reverie.clients.formats.logs.levels import NO_LEVEL
from reverie.clients.formats.logs.lines import LogLines
from reverie.clients.formats.logs.masking import STATUS_CLASS
from reverie.clients.formats.logs.reading import JSON, LOGFMT, TEXT, LineReading, LineReadings
from reverie.clients.formats.logs.records import LEVEL_FIELDS, MESSAGE_NAMES
from reverie.clients.formats.logs.skeleton import flatten
from reverie.clients.formats.logs.traces import Role
from reverie.clients.formats.names import plain_name
from reverie.clients.formats.shortening import MASK
from reverie.clients.formats.tables.columns import STANDARD_NAMES, simplify
from reverie.substrate.meanings import ROUTE, STATUS

SAMPLE_LINES = 200
MIN_SHARE = 1 / 4  # of the lines that are not indented; the rest may be a banner, or the text of queries

_MESSAGE_FIELDS = set(MESSAGE_NAMES) - {"event", "text", "body", "m"}  # tables and corpora have these too
_LEVEL_FIELDS = set(LEVEL_FIELDS) - {"s"}
_REQUEST_FIELDS = {"method", "request", "request_method"}
_JSON_ARRAY = re.compile(rb"\s*\[\s*\{")  # which is a table
_TITLE_LINES = 1  # that may stand above it
_QUOTED_CELL = re.compile(rb'"[^"]*"')
_HEADER_CELL = re.compile(rb"\s*[^\d\s=][^=]*|\s*")
# The last is a first cell of many words.
_NOT_BARE = re.compile(rb"[,;] |[={]|^(?:[^ ,;]+ +){3}[^,;]* [^\d\s]")
_FRACTION = re.compile(rb"(?<=:\d\d),\d{3}(?=[\s\]|])")


def looks_like_log(top: bytes) -> bool:
    """`top` may end inside a line, or be one line."""
    lines = top.removeprefix(b"\xef\xbb\xbf").split(b"\n")
    sample = [line.rstrip() for line in (lines[:-1] or lines) if line.strip()][:SAMPLE_LINES]
    if not sample or any(_JSON_ARRAY.match(b"".join(sample[at : at + 2])) for at in range(_TITLE_LINES + 1)):
        return False
    texts = [line.decode(errors="replace") for line in sample]
    if any(unwrap_line(text).envelope for text in texts):
        return True
    read = LogLines(flatten(plain(b"\n".join([*sample, b""]))), LineReadings(), Calendar(None))
    records = list(filter(None, map(_json_object, texts)))
    if len(records) * 2 > len(sample):
        return _are_log_records(records, read)
    if _is_delimited(sample, read):
        return False
    signs = [
        _is_log_line(read, at) for at, role in enumerate(read.roles) if role < Role.NAME or read.timed[at]
    ]
    unindented = ((read.roles <= Role.UNTIMED) | (read.roles == Role.NAME) | read.timed).sum()
    return any(signs) and sum(signs) >= MIN_SHARE * unindented


def _is_log_line(lines: LogLines, at: int) -> bool:
    reading: LineReading = lines.readings[lines.kinds[at]]
    says_more = reading.token != MASK and (reading.style != TEXT or len(reading.message.split()) > 1)
    if lines.timed[at] or reading.style == LOGFMT:
        return says_more
    if reading.style == JSON or STATUS_CLASS.search(reading.token):
        return reading.facts.level != NO_LEVEL or reading.style != JSON
    # `error handling` and `ERROR` may well be tokens.
    is_marked = not re.match(r"[A-Za-z][a-z]+ |\S+$", reading.message)
    return reading.facts.level != NO_LEVEL and is_marked


def _json_object(line: str) -> dict[str, Any] | None:
    try:
        record = json.loads(line) if line.startswith("{") else None
    except (ValueError, RecursionError):
        return None
    return record


def _are_log_records(records: list[dict[str, Any]], read: LogLines) -> bool:
    names = {name for record in records for name in record}
    has = {
        role: bool(set(map(simplify, names)) & set(map(simplify, STANDARD_NAMES[role])))
        for role in ("key", "token")
    }
    spelled = set(map(plain_name, names))
    if has["key"] and has["token"]:
        return False
    if has["token"]:
        return bool(spelled & _LEVEL_FIELDS)
    categories = {category.name for reading in read.readings for category in reading.categories}
    has_request = ROUTE in categories or bool(spelled & _REQUEST_FIELDS)
    return bool(spelled & (_MESSAGE_FIELDS | _LEVEL_FIELDS)) or (STATUS in categories and has_request)


def _is_delimited(sample: list[bytes], read: LogLines) -> bool:
    """Nearly all lines have as many cells, under a header or else with nothing but values in them."""
    rows = [_FRACTION.sub(b"", _QUOTED_CELL.sub(b"q", line)) for line in sample]
    for delimiter in (b",", b";", b"\t", b"|"):
        count = rows[0].count(delimiter)
        if count and sum(row.count(delimiter) == count for row in rows) >= 0.9 * len(rows):
            has_header = not read.timed[0] and all(map(_HEADER_CELL.fullmatch, rows[0].split(delimiter)))
            is_bare = delimiter in b",;" and not any(map(_NOT_BARE.search, rows))
            if (read.levels[0] == NO_LEVEL) and (has_header or is_bare):
                return True
    return False
