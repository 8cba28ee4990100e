"""All that the rules make of one skeleton. They run once for each, however many lines share it."""

import re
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
from reverie.clients.formats.logs.levels import DEBUG, INFO, LEVEL_NAMES, NO_LEVEL, find_level
from reverie.clients.formats.logs.masking import MAX_TOKEN_CHARS, STATUS_CLASS, W3C_LINE, token_of
from reverie.clients.formats.logs.measures import (
    COUNT,
    LogMeasure,
    measures_of_groups,
    measures_of_text,
    name_measures,
    with_customary_units,
)
from reverie.clients.formats.logs.records import read_record, without_secrets
from reverie.clients.formats.logs.stamps import Stamp, find_stamp
from reverie.clients.formats.logs.syslog import find_header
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
from reverie.substrate.meanings import INSTANCE, ROUTE

TEXT, SYSLOG, JSON, LOGFMT = "text", "syslog", "JSON", "logfmt"
REPEATS = "repeats"
_CACHE_BYTES = 32 << 20
_ENTRY_BYTES = 600  # about what a reading takes, beside its texts

_AFTER_TIME = re.compile(r"[\s\]:|-]*")
_REPEATED = re.compile(r"message repeated (?P<count>\d+) times: \[ ?(?P<message>.*?)\]?$")  # by rsyslog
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
    text, _, later_lines = text.partition(LINE_BREAK)
    stamp = find_stamp(text)
    header = find_header(text, stamp)
    if repeated := _REPEATED.match(text, header.end):
        text, header = (
            text[: repeated.end("message")].rstrip(),
            header._replace(end=repeated.start("message")),
        )
    message, start = text[header.end :], header.end
    if not header.program and stamp.end and stamp.start <= start + 1:
        start = next(_AFTER_TIME.finditer(text, stamp.end)).end()
    secrets = secret_spans(text)
    before, fields = find_fields(text, start)
    speaker, heading, rest = header.program, header.program, message
    if fields:
        record = read_record(without_secrets(fields, secrets), header.program, before)
        level = record.level if record.level != NO_LEVEL else header.level
        token, measures, categories = with_level(record.words, level), record.measures, record.categories
        level = find_level(before, 0) if level == NO_LEVEL else level
        stamp = stamp if 0 < stamp.end <= fields[0].at else record.stamp or stamp
        role, is_timed, style = Role.RECORD, False, JSON if "{" in text[start:][: len(before) + 1] else LOGFMT
    else:
        token, measures, categories = _read_text(text, secrets, stamp, header.program, header.end)
        if (level := find_level(text, start)) == NO_LEVEL:
            token, level = with_level(token, header.level), header.level
        is_timed, style = bool(stamp.end or header.end), SYSLOG if header.end else TEXT
        has_own_start = is_timed or STATUS_CLASS.search(token) is not None
        role = role_of(message, has_own_start, level != NO_LEVEL, in_syslog=bool(header.end))
        if _SLOW_QUERY_START.match(text):
            token, is_timed = SLOW_QUERY, True
        elif role == Role.START and is_timed:
            role, heading, rest = role_after_header(text, start)
            speaker = speaker or str(level)
            if level in (DEBUG, INFO) and rest.lstrip().startswith("Traceback") and not header.end:
                role = Role.START  # the line before it tells of something else
    if exception := later_lines and exception_in(later_lines.replace(LINE_BREAK, "\n")):
        token += TRACE_MARK + token_of(exception)
    if repeated:
        measures.append(LogMeasure(REPEATS, COUNT, repeated.start("count"), 1))
    if header.host[0] >= 0:
        categories.insert(0, LogCategory(INSTANCE, *header.host))
    placed = tuple(
        each._replace(at=_bytes_before(text, each.at), end=_bytes_before(text, each.end))
        for each in best_categories(categories, secrets)
    )
    measures = [measure._replace(at=_bytes_before(text, measure.at)) for measure in measures]
    time = _bytes_before(text, stamp.at), stamp.layout, stamp.month, stamp.zone_seconds, stamp.half
    facts = LineFacts(role, level, is_timed, hash(speaker) & 0x7FFFFFFF, hash(heading) & 0x7FFFFFFF, *time)
    return LineReading(
        shorten(token, MAX_TOKEN_CHARS) or MASK,
        facts,
        name_measures(with_customary_units(measures, text)),
        placed,
        message,
        exception_named([rest]) if role >= Role.NAME else "",
        style,
    )


def _read_text(
    text: str, secrets: list[Span], stamp: Stamp, program: str, start: int
) -> tuple[str, list[LogMeasure], list[LogCategory]]:
    if access := W3C_LINE.match(text):
        found = [status_of_field("", access.start("status")), LogCategory(ROUTE, *access.span("route"))]
        return f"{access['method']} {MASK} {access['status']}xx", [*measures_of_groups(access)], found
    blanked = blank_spans(text, secrets)
    if stamp.start >= start and stamp.start < stamp.end:
        secrets = sorted([*secrets, (stamp.start, stamp.end)])
    if start:
        secrets = [(max(first - start, 0), end - start) for first, end in secrets if end > start]
    hidden = (program and hide_secrets(program, "0")) + hide_spans(text[start:], secrets, "0")
    token = token_of(hidden)
    return token, measures_of_text(blanked), categories_of_text(blanked, token)


def _bytes_before(text: str, at: int) -> int:
    return at if at < 0 or text.isascii() else len(text[:at].encode())
