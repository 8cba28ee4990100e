"""All that the rules make of one skeleton. They run once for each, however many lines share it."""

import re
from typing import NamedTuple

from reverie.clients.formats.logs.fields import find_fields
from reverie.clients.formats.logs.levels import LEVEL_NAMES, NO_LEVEL, find_level
from reverie.clients.formats.logs.masking import MAX_TOKEN_CHARS, STATUS_CLASS, W3C_LINE, token_of
from reverie.clients.formats.logs.measures import (
    LogMeasure,
    measures_of_groups,
    measures_of_text,
    name_measures,
)
from reverie.clients.formats.logs.records import read_record
from reverie.clients.formats.logs.stamps import Stamp, find_stamp
from reverie.clients.formats.logs.syslog import find_header
from reverie.clients.formats.logs.traces import SLOW_QUERY, Role, role_of
from reverie.clients.formats.secrets import blank_spans, hide_secrets, hide_spans, secret_spans
from reverie.clients.formats.shortening import MASK, shorten

TEXT, SYSLOG, JSON, LOGFMT = "text", "syslog", "JSON", "logfmt"
_CACHE_BYTES = 32 << 20
_ENTRY_BYTES = 600  # about what a reading takes, beside its texts

_AFTER_TIME = re.compile(r"[\s\]:|-]*")
_SLOW_QUERY_START = re.compile(r"# (?:Time|User@Host): ")


class LineFacts(NamedTuple):
    """Numbers only, so that those of many lines make one array."""

    role: int
    level: int
    is_timed: bool  # even if the time cannot be read
    program: int  # a hash of its name in syslog's header, or 0
    time_offset: int
    layout: int
    month: int
    zone_seconds: int


class LineReading(NamedTuple):
    token: str
    facts: LineFacts
    measures: tuple[LogMeasure, ...]  # at offsets in bytes
    message: str  # the skeleton without syslog's header
    style: str


class LineReadings(dict[bytes, LineReading]):
    """A cache. Only speed depends on what it holds."""

    _bytes = 0

    def __missing__(self, skeleton: bytes) -> LineReading:
        if self._bytes > _CACHE_BYTES:
            self.clear()
            self._bytes = 0
        self._bytes += 3 * len(skeleton) + _ENTRY_BYTES
        reading = self[skeleton] = read_line(skeleton.decode(errors="ignore").rstrip())
        return reading


def with_level(token: str, level: int) -> str:
    return token if level == NO_LEVEL else f"{LEVEL_NAMES[level].upper()} {token}".rstrip()


def read_line(text: str) -> LineReading:
    stamp = find_stamp(text)
    header = find_header(text, stamp)
    message, start = text[header.end :], header.end
    if not header.program and stamp.end and stamp.start <= start + 1:
        start = next(_AFTER_TIME.finditer(text, stamp.end)).end()
    before, fields = find_fields(text, start)
    if fields:
        record = read_record(fields, header.program, before)
        level = record.level if record.level != NO_LEVEL else header.level
        token, measures = with_level(record.words, level), record.measures
        level = find_level(before, 0) if level == NO_LEVEL else level
        stamp = stamp if stamp.end else record.stamp or stamp
        role, is_timed, style = Role.RECORD, False, JSON if "{" in text[start:][: len(before) + 1] else LOGFMT
    else:
        token, measures = _read_text(text, stamp, header.program, header.end)
        if (level := find_level(text, start)) == NO_LEVEL:
            token, level = with_level(token, header.level), header.level
        is_timed, style = bool(stamp.end or header.end), SYSLOG if header.end else TEXT
        has_own_start = is_timed or STATUS_CLASS.search(token) is not None
        role = role_of(message, has_own_start, level != NO_LEVEL, in_syslog=bool(header.end))
        if _SLOW_QUERY_START.match(text):
            token, is_timed = SLOW_QUERY, True
    measures = [measure._replace(at=_bytes_before(text, measure.at)) for measure in measures]
    program = hash(header.program) & 0x7FFFFFFF
    time = _bytes_before(text, stamp.at), stamp.layout, stamp.month, stamp.zone_seconds
    facts = LineFacts(role, level, is_timed, program, *time)
    return LineReading(
        shorten(token, MAX_TOKEN_CHARS) or MASK, facts, name_measures(measures), message, style
    )


def _read_text(text: str, stamp: Stamp, program: str, start: int) -> tuple[str, list[LogMeasure]]:
    if access := W3C_LINE.match(text):
        return f"{access['method']} {MASK} {access['status']}xx", [*measures_of_groups(access)]
    secrets = secret_spans(text)
    measures = measures_of_text(blank_spans(text, secrets))
    if stamp.start >= start and stamp.start < stamp.end:
        secrets = sorted([*secrets, (stamp.start, stamp.end)])
    if start:
        secrets = [(max(first - start, 0), end - start) for first, end in secrets if end > start]
    hidden = (program and hide_secrets(program, "0")) + hide_spans(text[start:], secrets, "0")
    return token_of(hidden), measures


def _bytes_before(text: str, at: int) -> int:
    return at if at < 0 or text.isascii() else len(text[:at].encode())
