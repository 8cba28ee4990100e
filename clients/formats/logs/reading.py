"""All that the rules make of one skeleton. They run once for each, however many lines share it."""

import re
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import NamedTuple

from reverie.clients.blocks import TRACE_MARK
from reverie.clients.formats.logs.categories import (
    LogCategory,
    best_categories,
    categories_of_text,
    status_of_field,
)
from reverie.clients.formats.logs.escapes import LINE_BREAK
from reverie.clients.formats.logs.fields import find_fields
from reverie.clients.formats.logs.levels import (
    DEBUG,
    ERROR,
    INFO,
    LEVEL_NAMES,
    NO_LEVEL,
    find_level,
    judged_level,
)
from reverie.clients.formats.logs.masking import MAX_TOKEN_CHARS, STATUS_CLASS, W3C_LINE, token_of
from reverie.clients.formats.logs.measures import COUNT, LogMeasure, name_measures, with_customary_units
from reverie.clients.formats.logs.records import read_record, without_secrets
from reverie.clients.formats.logs.stamps import Stamp, find_stamp, zone_after
from reverie.clients.formats.logs.syslog import SyslogHeader, find_header
from reverie.clients.formats.logs.text_measures import measures_of_groups, measures_of_text
from reverie.clients.formats.logs.traces import (
    SLOW_QUERY,
    Role,
    exception_in,
    exception_named,
    role_after_header,
    role_of,
)
from reverie.clients.formats.secret_forms import Span
from reverie.clients.formats.secrets import blank_spans, hide_secrets, hide_spans, secret_spans
from reverie.clients.formats.shortening import MASK, shorten
from reverie.substrate.meanings import INSTANCE, ROUTE, STATUS

TEXT, SYSLOG, JSON, LOGFMT = "text", "syslog", "JSON", "logfmt"
REPEATS = "repeats"
_CACHE_BYTES = 32 << 20
_ENTRY_BYTES = 1000  # about what a reading takes, beside its texts

_AFTER_TIME = re.compile(r"[\s\]:|-]*")
_REPEATED = re.compile(r"message repeated (?P<count>\d+) times: \[ ?(?P<inner>.*?)\]?$")  # by rsyslog
_SLOW_QUERY_START = re.compile(r"# (?:Time|User@Host): ")


class LineFacts(NamedTuple):
    """Numbers only, so that those of many lines make one array."""

    role: int
    level: int
    is_timed: bool  # even if the time cannot be read
    speaker: int  # a hash of the program in syslog's header, or of the level in another; or 0
    header: int  # a hash of all of its header, or 0
    time_offset: int
    layout: int
    month: int
    zone_seconds: int
    half: int


class LineReading(NamedTuple):
    token: str
    facts: LineFacts
    measures: tuple[LogMeasure, ...]  # at offsets in bytes
    categories: tuple[LogCategory, ...]  # these too
    message: str  # the skeleton without syslog's header
    exception: str  # which it names, if it proves to be part of a trace
    style: str
    zone: str  # if its time names one, such as Europe/Paris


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


@dataclass(slots=True)
class _Draft:
    """What a line says, at offsets in characters."""

    token: str
    level: int
    stamp: Stamp
    measures: list[LogMeasure]
    categories: list[LogCategory]
    style: str
    role: Role = Role.RECORD
    is_timed: bool = False
    speaker: str = ""
    header: str = ""
    exception: str = ""


def read_line(text: str) -> LineReading:
    text, _, later_lines = text.partition(LINE_BREAK)
    stamp = find_stamp(text)
    header = find_header(text, stamp)
    if repeated := _REPEATED.match(text, header.end):
        text, header = text[: repeated.end("inner")].rstrip(), header._replace(end=repeated.start("inner"))
    start, secrets = header.end, secret_spans(text)
    if not header.program and stamp.end and stamp.start <= start + 1:
        start = next(_AFTER_TIME.finditer(text, stamp.end)).end()
    line = _as_record(text, start, stamp, header, secrets) or _as_text(text, start, stamp, header, secrets)
    if later_lines and (exception := exception_in(later_lines.replace(LINE_BREAK, "\n"))):
        line.token += TRACE_MARK + token_of(exception)
        line.level = ERROR if line.level in (NO_LEVEL, INFO) else line.level
    if repeated:
        line.measures.append(LogMeasure(REPEATS, COUNT, repeated.start("count"), 1))
    if header.host[0] >= 0:
        line.categories.insert(0, LogCategory(INSTANCE, *header.host))
    line.categories = best_categories(line.categories, secrets)
    if not any(each.name == STATUS for each in line.categories):  # which tells how a request went
        line.level = judged_level(line.level, line.token)
    return _finished(line, text, text[header.end :])


def _as_record(
    text: str, start: int, stamp: Stamp, header: SyslogHeader, secrets: list[Span]
) -> _Draft | None:
    before, fields = find_fields(text, start)
    if not fields:
        return None
    record = read_record(without_secrets(fields, secrets), header.program, before)
    level = record.level if record.level != NO_LEVEL else header.level
    return _Draft(
        with_level(record.words, level),
        find_level(before, 0) if level == NO_LEVEL else level,
        stamp if 0 < stamp.end <= fields[0].at else record.stamp or stamp,
        record.measures,
        record.categories,
        JSON if text.startswith("{", start + len(before)) else LOGFMT,
        speaker=header.program,
    )


def _as_text(text: str, start: int, stamp: Stamp, header: SyslogHeader, secrets: list[Span]) -> _Draft:
    token, measures, categories = _words_and_values(text, stamp, header, secrets)
    if (level := find_level(text, start)) == NO_LEVEL:
        token, level = with_level(token, header.level), header.level
    line = _Draft(token, level, stamp, measures, categories, SYSLOG if header.end else TEXT)
    line.is_timed, line.speaker, line.header = bool(stamp.end or header.end), header.program, header.program
    rest, has_own_start = text[header.end :], line.is_timed or STATUS_CLASS.search(token) is not None
    line.role = role_of(rest, has_own_start, level != NO_LEVEL, in_syslog=bool(header.end))
    if _SLOW_QUERY_START.match(text):
        line.token, line.is_timed = SLOW_QUERY, True
    elif line.role == Role.START and line.is_timed:
        line.role, line.header, rest = role_after_header(text, start)
        line.speaker = header.program or str(level)
        if level in (DEBUG, INFO) and rest.lstrip().startswith("Traceback") and not header.end:
            line.role = Role.START  # the line before it tells of something else
    line.exception = exception_named([rest]) if line.role >= Role.NAME else ""
    return line


def _words_and_values(
    text: str, stamp: Stamp, header: SyslogHeader, secrets: list[Span]
) -> tuple[str, list[LogMeasure], list[LogCategory]]:
    if access := W3C_LINE.match(text):
        found = [status_of_field("", access.start("status")), LogCategory(ROUTE, *access.span("route"))]
        return f"{access['method']} {MASK} {access['status']}xx", [*measures_of_groups(access)], found
    blanked, start = blank_spans(text, secrets), header.end
    hidden = [*secrets, (stamp.start, stamp.end)] if stamp.start >= start else secrets
    hidden = [(max(first - start, 0), end - start) for first, end in hidden if end > start]
    token = token_of(_without_secrets(header.program) + hide_spans(text[start:], hidden, "0"))
    return token, measures_of_text(blanked), categories_of_text(blanked, token)


@lru_cache(maxsize=1024)
def _without_secrets(program: str) -> str:
    return hide_secrets(program, "0")


def _finished(line: _Draft, text: str, message: str) -> LineReading:
    measures, categories, stamp = with_customary_units(line.measures, text), line.categories, line.stamp
    if not text.isascii():
        place = partial(_bytes_before, text)
        measures = [each._replace(at=place(each.at)) for each in measures]
        categories = [each._replace(at=place(each.at), end=place(each.end)) for each in categories]
        stamp = stamp._replace(at=place(stamp.at))
    hashes = hash(line.speaker) & 0x7FFFFFFF, hash(line.header) & 0x7FFFFFFF
    time = stamp.at, stamp.layout, stamp.month, stamp.zone_seconds, stamp.half
    return LineReading(
        shorten(line.token, MAX_TOKEN_CHARS) or MASK,
        LineFacts(line.role, line.level, line.is_timed, *hashes, *time),
        name_measures(measures),
        tuple(categories),
        message,
        line.exception,
        line.style,
        zone_after(text, stamp),
    )


def _bytes_before(text: str, at: int) -> int:
    return at if at < 0 else len(text[:at].encode())
