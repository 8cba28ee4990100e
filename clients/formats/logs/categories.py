"""Finds the categories in a line's skeleton, such as its status, route and instance, and names them."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from reverie.clients.formats.logs.masking import METHODS, STATUS_CLASS, status_at
from reverie.clients.formats.names import MAX_NAME_CHARS, NAMES_OF, names_no_quality, plain_name
from reverie.clients.formats.secret_forms import Span
from reverie.clients.formats.secrets import is_secret_name
from reverie.substrate.meanings import INSTANCE, ROUTE, SERVICE, STATUS, TENANT

REGION = "region"
STATUS_DIGITS = 3

_FIELDS = NAMES_OF | {REGION: "region cloud_region aws_region datacenter"}
_MEANINGS = {
    field: (name, rank) for name, fields in _FIELDS.items() for rank, field in enumerate(fields.split())
}
_LAST = len(_MEANINGS)
USUAL_NAMES = (STATUS, *_FIELDS)

_CONTEXT = re.compile(r"^(?:fields|labels|context|ctx|extra|mdc|properties|attributes|resource|dd|meta)_")
_PATH_NAME = re.compile(r"(?:^|_)(?:path|uri|url|uri_stem|target|request)$")
_NOT_OWN = re.compile(r"upstream|backend|origin_|refer|redirect|file|log_")
_PERSONAL = re.compile(  # or else free text, or the place in a program's source
    r"(?:^|_)(?:user|username|login|name|email|mail|phone|owner|author|actor|subject|from|to|sender|recipient"
    r"|session|request|req|trace|span|correlation|txn?|key|hash|addr|agent|query|q|search|title|text|comment"
    r"|street|file|filename|caller|source|func|function|thread|logger|stream|time|method|level|host|result|outcome|error|err|code|referr?er)$|^[a-z]$"
    r"|^(?:user|code_|thread_|exception_|telemetry_|otel_|log_)"
)
_WORD = re.compile(r"[^\W\d_][\w.:-]{0,39}")
_NAME = re.compile(r"[\w][\w.:+/ -]*")
_UUID = re.compile(r"0(?:-0){4}")
_SITE = re.compile(r"^[^0.]*\.[a-z]|:|localhost")  # a machine's own name mostly has a number
_NUMBERED = re.compile(r"upstream(?:_addr|_host)?|backend|server|shard|partition|zone|az")
_TENANT = re.compile(r"""(?:(?<=for )tenant |\btenant(?:: | (?=["']|[\w-]*0)))["']?([\w.-]*\w)""")
_PATH = re.compile(r"(?:https?:)?/0")
_REQUEST = re.compile(  # some put a scheme and a host before the path
    rf"""\b(?:{METHODS}|[A-Z]+(?= /0@? HTTP/))\b[\s\\"':|]+(?:https? )?(?:[\w-]+\.[\w.-]+\s\\?"?)?"""
    r"(?:https?:)?(/0@?)"
)
_METHOD = re.compile(rf"\b(?:{METHODS})\b")
# After a preposition, a host is another's.
_PAIR = re.compile(
    r"""(?<![^\s,;|(\[{])(?<!\bto )(?<!from )([A-Za-z][\w.-]*+)=(?:\\?["'])?([^\s,;|)\]}"'\\]*[\w@])"""
)


class LogCategory(NamedTuple):
    name: str
    at: int
    end: int
    rank: int = 0  # of two with one name, the lower is taken

    def moved(self, by: int) -> "LogCategory":
        return LogCategory(self.name, self.at + by, self.end + by, self.rank)


def categories_of_text(skeleton: str, token: str) -> list[LogCategory]:
    """`skeleton` has had its secrets blanked."""
    found = []
    if STATUS_CLASS.search(token) and (at := status_at(skeleton)) >= 0:
        found.append(LogCategory(STATUS, at, at + STATUS_DIGITS, _LAST))
    if "/0" in skeleton and (request := _REQUEST.search(skeleton)):
        found.append(LogCategory(ROUTE, *request.span(1), _LAST))
    if "=" in skeleton:
        pairs = [(pair[1], pair[2], pair.start(2)) for pair in _PAIR.finditer(skeleton)]
        named = categories_of_fields(pairs, is_request=bool(found or _METHOD.search(skeleton)))
        is_request = bool(found)  # other lines of text have too many pairs, and few failures to explain
        found += (each for each in named if each.name != SERVICE and (is_request or each.name in _FIELDS))
    if "tenant" in skeleton and (tenant := _TENANT.search(skeleton)):
        found.append(LogCategory(TENANT, *tenant.span(1), _LAST))
    return found


def categories_of_fields(fields: Sequence[tuple[str, str, int]], is_request: bool) -> Iterator[LogCategory]:
    """Each field is its name, its value's skeleton, and where that starts."""
    has_port = any(name == "port" for name, _, _ in fields)
    for name, value, at in fields:
        if name.endswith("host") and (has_port or value == "0.0.0.0" or (is_request and _SITE.search(value))):
            continue  # the other end of a connection, or the site that was asked for
        if found := _category(name, value, is_request):
            yield found.moved(at)


def status_of_field(name: str, at: int) -> LogCategory:
    """A proxy's own status comes before that of the server behind it."""
    return LogCategory(STATUS, at, at + STATUS_DIGITS, bool(_NOT_OWN.search(plain_name(name))))


def best_categories(found: list[LogCategory], secrets: list[Span]) -> list[LogCategory]:
    """One of each name, and none that is part of a secret."""
    best: dict[str, LogCategory] = {}
    for each in sorted(found, key=lambda each: each.rank):
        if not (secrets and any(start < each.end and each.at < end for start, end in secrets)):
            best.setdefault(each.name, each)
    return list(best.values())


@lru_cache(maxsize=4096)
def _category(written: str, value: str, is_request: bool) -> LogCategory | None:
    plain = _CONTEXT.sub("", plain_name(written))
    name, rank = _MEANINGS.get(plain, ("", _LAST))
    if name == ROUTE or (is_request and _PATH_NAME.search(plain) and not _NOT_OWN.search(plain)):
        if request := _REQUEST.match(value):
            return LogCategory(ROUTE, *request.span(1), rank)
        is_route = _PATH.match(value) or (name and _WORD.fullmatch(value))
        return LogCategory(ROUTE, 0, len(value), rank) if is_route else None
    if name:
        is_name = _NAME.fullmatch(value) and not (name == INSTANCE and _UUID.fullmatch(value))
        return LogCategory(name, 0, len(value), rank) if is_name and not written.startswith("@") else None
    is_other = plain not in USUAL_NAMES and _WORD.fullmatch(value) and may_name_category(plain)
    is_part = _NUMBERED.fullmatch(plain) and _NAME.fullmatch(value)
    return LogCategory(plain, 0, len(value)) if is_other or is_part else None


@lru_cache(maxsize=4096)
def may_name_category(plain: str) -> bool:
    """Not if it names an id, a secret, a person or free text."""
    is_unfit = names_no_quality(plain) or is_secret_name(plain) or _PERSONAL.search(plain)
    return 0 < len(plain) <= MAX_NAME_CHARS and not is_unfit
