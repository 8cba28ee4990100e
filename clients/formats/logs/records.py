"""Makes a short token of a structured record: its level, its message, and its fields that have few values.

Names and looks decide which those are. Counting values would change a record's token as the log went on.
"""

import re
from collections.abc import Collection
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

from reverie.clients.blocks import TRACE_MARK
from reverie.clients.formats.logs.categories import (
    LogCategory,
    categories_of_fields,
    categories_of_text,
    status_of_field,
)
from reverie.clients.formats.logs.fields import LogField, unescaped
from reverie.clients.formats.logs.levels import LEVEL_NAMES, NO_LEVEL, SCALES, find_level, level_named
from reverie.clients.formats.logs.masking import METHODS, token_of
from reverie.clients.formats.logs.measures import LogMeasure, measure_of_field
from reverie.clients.formats.logs.stamps import Stamp, stamp_of_value
from reverie.clients.formats.logs.text_measures import measures_of_text
from reverie.clients.formats.logs.traces import exception_in, headline
from reverie.clients.formats.names import plain_name
from reverie.clients.formats.secret_forms import Span
from reverie.clients.formats.secrets import blank_secrets, hide_secrets, secret_spans
from reverie.clients.formats.shortening import MASK, shorten

MAX_KEPT_FIELDS = 6  # beside a message
MAX_VALUE_CHARS = 80
_CACHED = 4096  # names and values, which many skeletons share
_EMPTY_VALUES = ("=", f"={MASK}")

# Best first, and spelled as `plain_name` gives them.
MESSAGE_NAMES = (
    *("message_template", "mt", "msg", "message", "short_message", "m", "fields_message", "event"),
    *("body", "text", "text_payload", "log", "record_message", "log_message"),
    *(f"{outer}_{name}" for outer in ("json_payload", "data") for name in ("message", "msg")),
)
LEVEL_FIELDS = (
    *("level_name", "levelname", "level", "lvl", "severity", "severity_text", "log_level", "loglevel"),
    *("l", "s", "record_level_name", "error_severity", "severity_number", "levelno"),
    *("json_payload_level", "data_level"),
)
_PERHAPS_LEVELS = "status", "type", "log_type", "priority"  # only the plainest words count there
_TIME_NAMES = (
    *("timestamp", "ts", "time", "t", "t_date", "datetime", "date", "asctime", "time_local", "time_iso"),
    *("event_time", "start_utc", "start_time", "time_millis", "time_unix_nano", "created", "msec"),
    *("instant_epoch_second", "timestamp_seconds", "record_time_timestamp"),
)
_OTHER_TIME_NAME = re.compile(
    r"^(?!.*(?:expir|next|last|due))"
    r".*(?:time_?stamp|time$|time_epoch|time_generated|^(?:started|logged|received|occurred)_at$)"
)

_STATUS_NAME = re.compile(r"(?:^|_)(?:status|status_code|statuscode)$|(?:^|(?:http|res|resp|response)_)code$")
_OUTCOME_NAME = re.compile(
    r"(?:^|_)(?:method|verb|action|op|operation|event(?:_name)?|result|outcome|state|status|phase|stage|step|reason|cause"
    r"|decision|verdict|err|error|error_message|err_message|exception|code|type|kind|category)$"
)
_PART_NAME = re.compile(  # which part of the system speaks, or is spoken of
    r"(?:^|_)(?:logger|component|module|subsystem|service|app|controller|handler|queue|sensor|metric|channel"
    r"|source_context)(?:_name)?$"
)
_TRACE_NAME = re.compile(r"(?:^|_)(?:stack|stacktrace|stack_trace|traceback|exc_info|exception|x)$")
_OUTCOME = re.compile(
    r"(?i)true|false|yes|no|ok|up|down|on|off|hit|miss|done|success|failure|fail|error|timeout|open|start|stop|ready"
    r"|(?:un)?healthy|allow|deny|(?-i:[a-z]{4,}ed|[A-Z]{4,}ED)|(?:runn|pend|wait|start|stopp|fail)ing"
)
_REQUEST = re.compile(rf"({METHODS}) ")
_METHOD = re.compile(rf"(?:{METHODS})\b")
_HTTP_CODE = re.compile(r"[1-5]00(?:\.0)?")


class Rank(IntEnum):
    """What a field tells, best first."""

    STATUS = 0
    NAMED_OUTCOME = 1  # as `result` or `error`
    OUTCOME = 2  # any field that is `paused` or `false`
    PART = 3
    OTHER = 4


class LogRecord(NamedTuple):
    words: str  # the token, but for the level
    level: int
    stamp: Stamp | None
    measures: list[LogMeasure]
    categories: list[LogCategory]


def read_record(fields: list[LogField], program: str, text_before: str) -> LogRecord:
    """Text that stands before the fields is part of the message."""
    named = {plain_name(field.name): field for field in sorted(fields) if field.value not in ("", "null")}
    level, stamp = _take_level(named), _take_stamp(named)
    message = next((named.pop(name) for name in MESSAGE_NAMES if name in named), None)
    measures = [measure for field in named.values() if (measure := _measure(field))]
    said = unescaped(message.value) if message else ""
    if message:
        level = find_level(said, 0) if level == NO_LEVEL else level
        kinds = {measure.kind for measure in measures}
        spoken = _measures_of_message(message.value)
        measures += (each._replace(at=each.at + message.at) for each in spoken if each.kind not in kinds)
    first_line, _, exception = headline(said).partition(TRACE_MARK)
    says_before = text_before.strip() and level_named(text_before.strip(" \t[]:|")) == NO_LEVEL
    kept = _kept(named.values(), has_message=bool(first_line or says_before))
    words = " ".join([_masked(f"{program}{text_before} {first_line}"), *kept]).strip()
    traces = (unescaped(field.value) for name, field in named.items() if _TRACE_NAME.search(name))
    exception = exception or next(filter(None, map(exception_in, traces)), "")
    words += TRACE_MARK + _masked(exception) if exception else ""
    return LogRecord(words, level, stamp, measures, _categories(named.values(), message, words))


def without_secrets(fields: list[LogField], secrets: list[Span]) -> list[LogField]:
    """Another field may show that a value is a secret, as in `{"name": "PASSWORD", "value": "a"}`."""
    if not secrets:
        return fields
    return [
        field._replace(value="0 0")
        if any(start <= field.at and field.at + len(field.value) <= end for start, end in secrets)
        and not _OUTCOME.fullmatch(field.value)
        else field
        for field in fields
    ]


def _categories(fields: Collection[LogField], message: LogField | None, words: str) -> list[LogCategory]:
    """An outcome is none: that all failures have `result=failed` would explain nothing."""
    ranked = [(_rank(field.name, field.value), field) for field in fields]
    found = [status_of_field(field.name, field.at) for rank, field in ranked if rank == Rank.STATUS]
    is_request = bool(found) or any(_METHOD.match(field.value) for field in fields)
    others = [field for rank, field in ranked if rank >= Rank.PART or field.name == "request"]
    found += categories_of_fields(others, is_request)
    if message:
        spoken = categories_of_text(message.value, words)
        found += (each.moved(message.at) for each in spoken)
    return found


def _take_level(named: dict[str, LogField]) -> int:
    scale = next((name for name in SCALES if name in named), "")
    for name in LEVEL_FIELDS:
        if name in named and (level := level_named(named[name].value, scale)) != NO_LEVEL:
            del named[name]
            return level
    said = (named[name].value.lower() for name in _PERHAPS_LEVELS if name in named)
    return next((level_named(each) for each in said if each in (*LEVEL_NAMES, "warn", "err")), NO_LEVEL)


def _take_stamp(named: dict[str, LogField]) -> Stamp | None:
    """A spelled time is surer than a number, which may be a duration."""
    found = [(name, stamp) for name in _TIME_NAMES if name in named and (stamp := _stamp(named[name].value))]
    if not found:
        others = sorted(filter(_OTHER_TIME_NAME.search, named), key=lambda name: "start" not in name)
        found = [(name, stamp) for name in others if (stamp := _stamp(named[name].value))]
        found = [(name, stamp) for name, stamp in found if stamp.end or not name.endswith("time")]
    if not found:
        return None
    name, stamp = min(found, key=lambda each: not each[1].end)
    return stamp._replace(at=stamp.at + named.pop(name).at)


_stamp = lru_cache(maxsize=_CACHED)(stamp_of_value)


@lru_cache(maxsize=_CACHED)
def _measures_of_message(message: str) -> list[LogMeasure]:
    return measures_of_text(blank_secrets(message))


def _measure(field: LogField) -> LogMeasure | None:
    measure = _measure_at_start(field.name, field.value) if field.value[:1] in "-012345" else None
    return measure and measure._replace(at=measure.at + field.at)


@lru_cache(maxsize=_CACHED)
def _measure_at_start(name: str, value: str) -> LogMeasure | None:
    measure = measure_of_field(name, value, 0)
    return None if measure and secret_spans(f"{name}={value}") else measure


@lru_cache(maxsize=_CACHED)
def _masked(text: str) -> str:
    return token_of(hide_secrets(text, "0"))


def _kept(fields: Collection[LogField], has_message: bool) -> list[str]:
    """With no message, the names tell which event it is; with no outcome either, so do single words."""
    ranked = [(_rank(field.name, field.value), field) for field in fields]
    if has_message:
        spelled = [(rank, _spelled(*field[:2])) for rank, field in ranked if rank != Rank.OTHER]
        telling = sorted((rank, text) for rank, text in spelled if not text.endswith(_EMPTY_VALUES))
        return sorted(text for _, text in telling[:MAX_KEPT_FIELDS])
    has_outcome = any(rank <= Rank.NAMED_OUTCOME for rank, _ in ranked)
    return sorted(
        _spelled(
            field.name, "0" if rank == Rank.OTHER and (has_outcome or " " in field.value) else field.value
        )
        for rank, field in ranked
    )


@lru_cache(maxsize=_CACHED)
def _rank(name: str, value: str) -> Rank:
    plain = plain_name(name)
    if _STATUS_NAME.search(plain) and _HTTP_CODE.fullmatch(value):
        return Rank.STATUS
    is_trace = _TRACE_NAME.search(plain) and "\\n" in value
    if (_OUTCOME_NAME.search(plain) and not is_trace) or (plain == "request" and _REQUEST.match(value)):
        return Rank.NAMED_OUTCOME
    if _OUTCOME.fullmatch(value) and not plain.endswith("name"):
        return Rank.OUTCOME
    return Rank.PART if _PART_NAME.search(plain) else Rank.OTHER


@lru_cache(maxsize=_CACHED)
def _spelled(name: str, value: str) -> str:
    if _rank(name, value) == Rank.STATUS:
        return f"{_masked(name)}={value[0]}xx"
    if name == "request" and (request := _REQUEST.match(value)):
        value = request[1]
    text = unescaped(value).strip().partition("\n")[0].replace('"', "'")
    masked = _masked(f'{name}="{text}"' if " " in text else f"{name}={text}").partition("=")[2]
    masked = shorten(masked.strip('"'), MAX_VALUE_CHARS)
    return f'{_masked(name)}="{masked}"' if " " in masked else f"{_masked(name)}={masked}"
