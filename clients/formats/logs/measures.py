"""Finds the durations, sizes and other measurements in a line's skeleton, and names them."""

import math
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from reverie.clients.formats.logs.masking import METHODS
from reverie.clients.formats.units import BYTES, SECONDS, TIMES_AND_SIZES, unit_of_name

# The kinds of measurement. A name gives the unit only if the log does, so that no alert states a wrong one.
DURATION, SIZE, BARE_DURATION, BARE_SIZE = "duration_seconds", "size_bytes", "duration", "size"
COUNT, OTHER = "count", ""  # these always keep their own names
MAX_NAME_CHARS = 60  # of any width, so within a substrate's limit in bytes
_FIRST_MOMENT = 1e9  # in seconds since 1970
_FIRST_ID = 1e14  # a number of 15 digits is an id, or a card's

_KINDS = {SECONDS: DURATION, BYTES: SIZE}
_UNITS = {name: (_KINDS[unit.base], unit.scale) for name, unit in TIMES_AND_SIZES.items()}
_UNITS_BY_CUSTOM = {"responseTime": 1e-3, "Elapsed": 1e-3, "event.duration": 1e-9}  # pino, Serilog and ECS
_UNITS_BY_CUSTOM["latencies.request"] = 1e-3  # Kong
# nginx and MySQL, which always write a fraction. Other programs write whole milliseconds under these names.
_SECONDS_BY_CUSTOM = re.compile(r"u?rt|request_time|reqtime|upstream_\w+_time|(?:Query|Lock)_time")
# These state no unit either, and are known by another word of their line.
_UNITS_BESIDE = {
    # Caddy, Traefik, Envoy and Rails
    "duration": {"resp_headers": 1, "OriginDuration": 1e-9, "response_flags": 1e-3, " view=": 1e-3},
    "elapsed": {"jid": 1},  # Sidekiq
    "delay": {"delays=": 1},  # Postfix
}

_NUMBER = r"(?P<at>\d+)(?:[hm]0){0,2}(?:,\d+){0,3}(?:\.0)?"
_UNIT = f"(?P<unit>{'|'.join(sorted(_UNITS, key=len, reverse=True))})"
_WITH_UNIT = re.compile(
    rf"(?<![A-Za-z0-9_.:/-])(?<!\d,)(?<!\]\[)(?<!\d[分분]){_NUMBER} ?{_UNIT}(?![A-Za-z0-9_/=-])", re.ASCII
)
_AFTER_COLON = re.compile(rf"(?<=[A-Za-z]:){_NUMBER} ?{_UNIT}(?![A-Za-z0-9_/=-])", re.ASCII)
_AS_CLOCK = re.compile(r"(?i)\b(?:in|took|after|elapsed|duration|taken|runtime)[:=]? ?(0:0:0)(?![:-])")
_NAMED = re.compile(
    r"""(?<![\w.-])(?P<name>[A-Za-z][\w.-]*+)(?:["']?[=:] *["']?|(?<=\bsize) )"""
    r"(?P<at>\d+)(?P<fraction>\.0)?(?![\w:/%-]|\.\d)"
)
_VALUE = re.compile(rf"(?P<sign>-)?{_NUMBER}(?:[+-]0)?(?: ?{_UNIT})?")
_WORD_BEFORE = re.compile(r"""([A-Za-z][\w.-]*)[\s=:("'~]*$""")
_NAME_REACH_CHARS = 40
_PLAIN_NUMBER = re.compile(  # with what it counts, as in `1,200 rows` or `3 new files`
    r"(?<![^\s=:(\[])(?<!\d:)(?P<at>\d+)(?P<groups>(?:,0){0,3})(?P<fraction>\.0)?"
    r"(?:(?P<percent> ?%)|(?P<prefix>[KMG])\b"
    r"|(?: (?:new|old|[a-z]+ed))? (?P<things>[a-z]{2,}[a-hj-rtv-z](?:s|\(s\)))(?![\w=:-])"
    r"|(?=[,;.)\]]?(?:\s|$)))"
)
_SUBJECT = re.compile(
    r"""(?<![\w.-])(?:([A-Za-z]+) )?([A-Za-z][A-Za-z_.-]*)(?: (?:is|was|at|now|of))*[\s=:("']+$"""
)
_GAUGE = re.compile(
    r"(?:^|_)(?:depth|lag|backlog|pending|queued|active|idle|used|free|usage|load|cpu|mem|memory|heap|rss|disk"
    r"|cache|swap|count|total|temp|temperature|queue_(?:size|length|len))$"
)
_RESOURCE = re.compile(r"heap|mem|memory|rss|disk|cache|swap|cpu|queue|pool|buffer|replication|consumer")
# After a noun, a number is an id and the next word a verb, as in `order 17 ships`.
_BEFORE_COUNT = re.compile(
    r".*(?:ed|ing)|wrote|read|sent|got|found|built|ran|kept|has|had|with|of|for|and|after"
)
_THINGS = re.compile(r"rows|records|files|items|entries|messages|events|objects|documents|lines|connections")
_WHOLE_TIME = re.compile(  # of the work, and not of a part of it
    r"(?:(?:attr|event|http|request)_)?(?:duration|dur|elapsed|latency|took|rt|(?:request|response|total|elapsed)(?:_time|_duration)?|time"
    r"|time_taken|service|completed|query_time)"
)
_ACCESS = [
    re.compile(
        r' HTTP/[0.]+" [1-5]00 (?:(?P<size>\d+)|-)(?: "[^"]*")*?'
        r'(?:(?: \d+)? "?(?P<seconds>0\.0)"?(?!\S)| (?P<unitless>\d+)$|(?! "))'
    ),
    re.compile(r" 0\.0 (?P<seconds>0\.0) 0\.0 \d00 \S+ \d+ (?P<size>\d+) \""),  # AWS's load balancers
    re.compile(r"\thttps?\t\d+\t(?P<seconds>0\.0)\t"),  # CloudFront
    re.compile(r"^0\.0 +(?P<milliseconds>\d+) \S+ [A-Z_]+/\d+ (?P<size>\d+) "),  # Squid
    re.compile(r'" status: \d+ +len: (?P<size>\d+)(?: time: (?P<seconds>0\.0))?'),  # Python's eventlet
    re.compile(r" -?\d+(?:/-?0){1,3}/\+?(?P<milliseconds>0) (?:-?\d+ )?\+?(?P<size>\d+) [\w-]"),  # HAProxy
    re.compile(rf"\b(?:{METHODS}) \S+ [1-5]00 \S+ ms - (?P<size>\d+)"),  # morgan
    re.compile(  # Envoy: its flags, Istio's details, the bytes received and sent, and the time taken
        r' HTTP/[0.]+" \d+ [A-Z,-]+(?: \S+ \S+ "[^"]*")? \d+ (?P<size>\d+) (?P<milliseconds>\d+) (?:\d+|-) "'
    ),
]
_CLIENTS_TEXT = re.compile(r'(?<=[\d"-] )"((?![A-Z]+ (?:https?:)?/|0\.0"$)[^"]*)"')
_ACCESS_UNITS = {"size": (SIZE, 1.0), "seconds": (DURATION, 1.0), "milliseconds": (DURATION, 1e-3)}
_ACCESS_UNITS["unitless"] = (BARE_DURATION, 1.0)  # Apache's are microseconds, and Tomcat's may not be

_NAME_PARTS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W\d_]+")
_DURATION_NAME = re.compile(
    r"(?:^|_)(?:duration|dur|elapsed|latency|took|u?rt|rtt|time|time_taken|runtime|reqtime)$|^delay$|^latencies_request$"
)
_SIZE_NAME = re.compile(
    r"(?:^|_)bytes(?:_|$)|(?:content|body|file|payload|re[qs]|resp|request|response)_(?:size|len|length)$"
)
_NOT_MEASURED = re.compile(
    r"(?:^|_)(?:[ptugs]?id|ids|uuid|port|version|ver|v|code|status|line|lineno|timestamp|ts|epoch|date|at"
    r"|(?:start|end|event|create|update|expire)d?_time|expires|timeout|ttl|interval|limit|ip|address|process"
    r"|class|number|no|seq|offset|index|lat|lon|latitude|longitude|proto|protocol)(?:_(?:ms|ns|us|s|seconds))?$"
    r"|^(?:log_)?level|^(?:msecs?|time_millis)$|created$|epoch_|of_second$"
)
_QUANTITY = re.compile(  # a whole number under any other name is as likely to be an id
    r"(?:^|_)(?:count|cnt|num|n|total|sum|size|len|length|depth|lag|backlog|pending|queued|active|idle|used|free"
    r"|usage|load|cpu|mem|memory|heap|rss|percent|pct|ratio|rate|temp|temperature|humidity|pressure|voltage"
    r"|amount|revenue|price|cost|quantity|qty|score|value|attempt|retry|age|written|processed|exported|imported|copied|skipped|scanned)(?:_|$)"
    r"|(?:^|_)rows_|[a-z]{2}[^s_]s$"
)
_NOT_A_NAME = frozenset(("in", "after", "of", "for", "is", "was", "to", "at", "and", "with", "took", "about"))


class LogMeasure(NamedTuple):
    name: str
    kind: str
    at: int  # of its first digit
    scale: float
    with_unit: bool = False
    limit: float = math.inf  # a number this large, as written, is something else


def measures_of_text(skeleton: str) -> list[LogMeasure]:
    if " HTTP/" in skeleton:  # the referrer and the browser are the client's to choose
        skeleton = _CLIENTS_TEXT.sub(lambda match: f'"{"-" * len(match[1])}"', skeleton)
    found = {measure.at: measure for measure in _named(skeleton)}
    for match in (*_WITH_UNIT.finditer(skeleton), *_AFTER_COLON.finditer(skeleton)):
        word = _WORD_BEFORE.search(skeleton, max(match.start() - _NAME_REACH_CHARS, 0), match.start())
        name, (kind, scale) = plain_name(word[1]) if word else "", _UNITS[match["unit"]]
        found.pop(match.start(), None)
        if not _NOT_MEASURED.search(name) or name in _NOT_A_NAME:
            name = _gauge_before(skeleton, match.start()) or name if kind == SIZE else name
            found[match.start()] = LogMeasure(name, kind, match.start(), scale, True)
    for match in _AS_CLOCK.finditer(skeleton) if "0:0:0" in skeleton else ():
        found[match.start(1)] = LogMeasure("", DURATION, match.start(1), 1, True)
    if "/" in skeleton:
        for access in filter(None, (pattern.search(skeleton) for pattern in _ACCESS)):
            for measure in measures_of_groups(access):
                if measure.at not in found or found[measure.at].kind in (BARE_DURATION, BARE_SIZE):
                    found[measure.at] = measure
    for match in _PLAIN_NUMBER.finditer(skeleton):
        if match.start() not in found and (measure := _in_words(match)):
            found[match.start()] = measure
    return sorted(found.values(), key=lambda measure: measure.at)


def _in_words(match: re.Match[str]) -> LogMeasure | None:
    """As in `queue depth 17`, `disk 81%` or `wrote 1200 rows`."""
    at, before = match.start(), match.string[max(match.start() - _NAME_REACH_CHARS, 0) : match.start()]
    gauge = _gauge_before(match.string, at)
    if match["percent"]:
        return LogMeasure(f"{gauge}_percent", OTHER, at, 1) if gauge else None
    if match["prefix"]:
        return (
            LogMeasure(gauge, SIZE, at, _UNITS[f"{match['prefix']}B"][1], True)
            if _is_resource(gauge)
            else None
        )
    word = _WORD_BEFORE.search(before)
    name = plain_name(word[1]) if word else ""
    if (things := match["things"]) and not before.endswith("=") and things not in _UNITS:
        follows_word = before[-2:-1].isalpha()
        is_id = follows_word and not (_BEFORE_COUNT.fullmatch(name) or _THINGS.fullmatch(things))
        return (
            None
            if is_id
            else LogMeasure(things.replace("(s)", "s"), COUNT, at, 1, bool(match["groups"]), _FIRST_ID)
        )
    if not gauge and before.endswith(("=", ": ")) and _QUANTITY.search(name) and not names_no_quality(name):
        gauge = name
    return LogMeasure(gauge, COUNT, at, 1, bool(match["groups"]), _FIRST_ID) if gauge else None


def _gauge_before(skeleton: str, at: int) -> str:
    """The name of what is measured there, if it is a level that rises and falls: `heap`, `queue_depth`."""
    if not (words := _SUBJECT.search(skeleton, max(at - _NAME_REACH_CHARS, 0), at)):
        return ""
    first, name = (words[1] or "").lower(), plain_name(words[2])
    if name in ("is", "was", "at", "now", "of"):
        first, name = "", first
    if _RESOURCE.fullmatch(first) and (_GAUGE.search(name) or name in ("size", "length", "len")):
        return f"{first}_{name}"
    return name if _GAUGE.search(name) else ""


def measures_of_groups(match: re.Match[str]) -> Iterator[LogMeasure]:
    """Those in an access log's line, which have no names but those of the pattern's groups."""
    for group, text in match.groupdict().items():
        if text and group in _ACCESS_UNITS:
            kind, scale = _ACCESS_UNITS[group]
            yield LogMeasure("", kind, match.start(group), scale)


def measure_of_field(name: str, value: str, at: int) -> LogMeasure | None:
    """`name` is as it was written, and `at` is where the value starts."""
    if not (match := _VALUE.fullmatch(value)) or _NOT_MEASURED.search(plain := plain_name(name)):
        return None
    at, sign = at + match.start("at"), -1 if match["sign"] else 1
    if match["unit"]:
        kind, scale = _UNITS[match["unit"]]
        return LogMeasure(plain, kind, at, sign * scale, True)
    if not value.replace(".", "").strip("-").replace("-", "").replace("+", "").isdigit():
        return None
    if measure := _by_name(name, at, "." in value):
        return measure if sign > 0 else None  # -1 stands for none
    is_quantity = plain and ("." in value or _QUANTITY.search(plain))
    kind = OTHER if "." in value else COUNT
    return LogMeasure(plain, kind, at, sign, limit=_FIRST_ID) if is_quantity else None


def names_no_quality(name: str) -> bool:
    """Whether it names an id, a port, a time, a setting or the like, which would tell a substrate nothing."""
    return _NOT_MEASURED.search(plain_name(name)) is not None


def with_customary_units(measures: list[LogMeasure], skeleton: str) -> list[LogMeasure]:
    for at, measure in enumerate(measures):
        for word, scale in _UNITS_BESIDE.get(measure.name, {}).items():
            if measure.kind == BARE_DURATION and word in skeleton:
                measures[at] = measure._replace(kind=DURATION, scale=scale)
    return measures


def name_measures(measures: list[LogMeasure]) -> tuple[LogMeasure, ...]:
    """A line's only measurement of a kind is named for that. Several keep their names: `sync_seconds`."""
    named: dict[str, LogMeasure] = {}
    kinds = [measure.kind for measure in measures]
    for measure in measures:
        name, kind = measure.name[:MAX_NAME_CHARS], measure.kind
        if kind not in (COUNT, OTHER):
            noun, _, unit = kind.partition("_")
            name = name.rpartition("_")[0] if unit_of_name(name.split("_")) else name.removeprefix("bytes_")
            is_alone = kinds.count(kind) == 1 and not (kind == SIZE and _is_resource(name))
            is_main = is_alone or name in ("", noun) or name in _NOT_A_NAME
            is_main |= noun == BARE_DURATION and kind not in named and bool(_WHOLE_TIME.fullmatch(name))
            name = kind if is_main else f"{name}_{unit}" if unit else name
        named.setdefault(name, measure._replace(name=name))
    return tuple(named.values())


def _is_resource(name: str) -> bool:
    return any(map(_RESOURCE.fullmatch, name.split("_")))


@lru_cache(maxsize=4096)
def plain_name(name: str) -> str:
    """`durationMs`, `Duration-MS` and `duration.ms` are all `duration_ms`."""
    return "_".join(_NAME_PARTS.findall(name)).lower()


def _named(skeleton: str) -> Iterator[LogMeasure]:
    for match in _NAMED.finditer(skeleton):
        name = plain_name(match["name"])
        is_moment = name == "time" and not match["fraction"]
        found = _by_name(match["name"], match.start("at"), bool(match["fraction"]))
        if found and not (is_moment or _NOT_MEASURED.search(name)):
            yield found


def _by_name(written: str, at: int, has_fraction: bool) -> LogMeasure | None:
    name = plain_name(written)
    if unit := unit_of_name(name.split("_")):
        return LogMeasure(name, _KINDS[unit.base], at, unit.scale)
    if _DURATION_NAME.search(name):
        limit = _FIRST_MOMENT if name.endswith("time") else math.inf
        scale = 1 if has_fraction and _SECONDS_BY_CUSTOM.fullmatch(written) else _UNITS_BY_CUSTOM.get(written)
        return LogMeasure(name, DURATION if scale else BARE_DURATION, at, scale or 1, limit=limit)
    if name in ("size", "len", "length"):
        return LogMeasure(name, BARE_SIZE, at, 1)
    return LogMeasure(name, SIZE, at, 1) if _SIZE_NAME.search(name) and "_per_" not in name else None
