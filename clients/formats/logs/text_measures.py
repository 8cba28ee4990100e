"""Finds the measurements in a line of text: by their units, their names, or their places in an access log."""

import re
from collections.abc import Iterator

from reverie.clients.formats.logs.masking import METHODS
from reverie.clients.formats.logs.measures import (
    BARE_DURATION,
    BARE_SIZE,
    COUNT,
    DURATION,
    FIRST_ID,
    NUMBER,
    OTHER,
    SIZE,
    UNIT,
    UNITS,
    LogMeasure,
    measure_by_name,
)
from reverie.clients.formats.names import (
    last_gauge,
    last_name,
    names_no_quality,
    names_quantity,
    names_resource,
    plain_name,
)

_NAME_REACH_CHARS = 40
# Brackets that start a line, or follow others, hold the program's age, as in Java's `[12.3s][info]`.
_WITH_UNIT = re.compile(
    r"(?=\d)(?:(?<=[A-Za-z]:)|(?<![A-Za-z0-9_.:/-])(?<!\d,)(?<!\]\[)(?<!^\[)(?<!\d[分분]))"
    rf"{NUMBER} ?{UNIT}(?![A-Za-z0-9_=-]|/\D)",
    re.ASCII,
)
_BETWEEN_PARTS = re.compile(r",? (?:and )?")
# A time that is yet to pass, or that only grows, says nothing of how slow the program is.
_NO_WORK = re.compile(
    r"(?i)\b(?:(?:expires?|expiring|retry(?:ing)?|restarting|reconnecting|again|next \w+) in"
    r"|sleeping(?: for)?|every|(?:up|running) for) $"
)
_AS_CLOCK = re.compile(r"(?i)\b(?:in|took|after|elapsed|duration|taken|runtime)[:=]? ?(0:0:0)(?![:-])")
_NAMED = re.compile(
    r"""(?<![\w.-])(?P<name>[A-Za-z][\w.-]*+(?: ?[(\[][a-z]{1,7}[)\]])?)(?:["']?[=:] *["']?|(?<=\bsize) )"""
    r"(?P<at>\d+)(?P<fraction>\.0)?(?![\w:/%-]|\.\d)"
)
_PLAIN_NUMBER = re.compile(  # with what it counts, as in `1,200 rows` or `3 new files`
    r"(?<![^\s=:(\[])(?<!\d:)(?P<at>\d+)(?P<groups>(?:,0){0,3})(?P<fraction>\.0)?"
    r"(?:(?P<percent> ?%)|(?P<prefix>[KMG])\b"
    r"|(?: (?:new|old|[a-z]+ed))? (?P<things>[a-z]{2,}[a-hj-rtv-z](?:s|\(s\)))(?![\w=:-])"
    r"|(?=[,;.)\]]?(?:\s|$)))"
)
# After a noun, a number is an id and the next word a verb, as in `order 17 ships`.
_BEFORE_COUNT = re.compile(
    r".*(?:ed|ing)|wrote|read|sent|got|found|built|ran|kept|has|had|with|of|for|and|after"
)
_THINGS = re.compile(r"rows|records|files|items|entries|messages|events|objects|documents|lines|connections")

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
_ACCESS_UNITS = {
    "size": (SIZE, 1.0),
    "seconds": (DURATION, 1.0),
    "milliseconds": (DURATION, 1e-3),
    "unitless": (BARE_DURATION, 1.0),  # Apache's are microseconds, and Tomcat's may not be
}


def measures_of_text(skeleton: str) -> list[LogMeasure]:
    if " HTTP/" in skeleton:  # the referrer and the browser are the client's to choose
        skeleton = _CLIENTS_TEXT.sub(lambda match: f'"{"-" * len(match[1])}"', skeleton)
    found = {measure.at: measure for measure in _named(skeleton)}
    for match, measure in _with_units(skeleton):
        before = _words_before(match)
        name = last_name(before)
        found.pop(match.start(), None)
        if not (names_no_quality(name) or (measure.kind == DURATION and _NO_WORK.search(before))):
            name = last_gauge(before) or name if measure.kind == SIZE else name
            found[match.start()] = measure._replace(name=name)
    has_clock = skeleton.count("0:0:0") > skeleton.startswith("0-0-0 0:0:0")  # beside its own time
    for match in _AS_CLOCK.finditer(skeleton) if has_clock else ():
        found[match.start(1)] = LogMeasure("", DURATION, match.start(1), 1, True)
    if "/" in skeleton:
        for access in filter(None, (pattern.search(skeleton) for pattern in _ACCESS)):
            for measure in measures_of_groups(access):
                if measure.at not in found or found[measure.at].kind in (BARE_DURATION, BARE_SIZE):
                    found[measure.at] = measure
    for match in _PLAIN_NUMBER.finditer(skeleton):
        if match.start() not in found and (spoken := _in_words(match)):
            found[match.start()] = spoken
    return sorted(found.values(), key=lambda measure: measure.at)


def _with_units(skeleton: str) -> list[tuple[re.Match[str], LogMeasure]]:
    """With no names yet. The parts of `2 minutes and 3 seconds` are one."""
    found: list[tuple[re.Match[str], LogMeasure]] = []
    for match in reversed([*_WITH_UNIT.finditer(skeleton)]):
        (kind, scale), rest = UNITS[match["unit"]], None
        if kind == DURATION and scale > 1 and found and found[-1][1].kind == DURATION:
            later = found[-1][1]
            if later.scale < scale and _BETWEEN_PARTS.fullmatch(skeleton, match.end(), later.at):
                rest = found.pop()[1]
        found.append((match, LogMeasure("", kind, match.start(), scale, True, rest=rest)))
    return found


def measures_of_groups(match: re.Match[str]) -> Iterator[LogMeasure]:
    """Those in an access log's line, which have no names but those of the pattern's groups."""
    for group, text in match.groupdict().items():
        if text and group in _ACCESS_UNITS:
            kind, scale = _ACCESS_UNITS[group]
            yield LogMeasure("", kind, match.start(group), scale)


def _named(skeleton: str) -> Iterator[LogMeasure]:
    for match in _NAMED.finditer(skeleton):
        name = plain_name(match["name"])
        is_moment = name == "time" and not match["fraction"]
        found = measure_by_name(match["name"], match.start("at"), bool(match["fraction"]))
        if found and not (is_moment or names_no_quality(name)):
            yield found


def _in_words(match: re.Match[str]) -> LogMeasure | None:
    """As in `queue depth 17`, `disk 81%`, `rss=400M` or `wrote 1200 rows`."""
    at, before = match.start(), _words_before(match)
    word, name, things = last_name(before), last_gauge(before), match["things"]
    if match["percent"]:
        return LogMeasure(f"{name}_percent", OTHER, at, 1) if name else None
    if match["prefix"]:
        scale = UNITS[f"{match['prefix']}B"][1]
        return LogMeasure(name, SIZE, at, scale, True) if names_resource(name) else None
    if things and not before.endswith("=") and things not in UNITS:
        is_count = not before[-2:-1].isalpha() or _BEFORE_COUNT.fullmatch(word) or _THINGS.fullmatch(things)
        name = things.replace("(s)", "s") if is_count else name
    elif not name and before.endswith(("=", ": ")) and names_quantity(word) and not names_no_quality(word):
        name = word
    return LogMeasure(name, COUNT, at, 1, bool(match["groups"]), FIRST_ID) if name else None


def _words_before(number: re.Match[str]) -> str:
    """Back to the number before it."""
    return number.string[max(number.start() - _NAME_REACH_CHARS, 0) : number.start()].rpartition("0 ")[2]
