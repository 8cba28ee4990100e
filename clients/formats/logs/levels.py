"""Reads a log's many spellings of severity as five levels."""

import re

from reverie.clients.formats.logs.byte_classes import KEEP

LEVEL_NAMES = ("debug", "info", "warning", "error", "fatal")
NO_LEVEL = -1
DEBUG, INFO, WARNING, ERROR, FATAL = range(len(LEVEL_NAMES))

_WORDS = {
    word: level
    for level, words in enumerate(
        [
            "debug trace verbose fine finer finest dbg dbug trc trce vrb silly",
            "info information informational notice note inf",
            "warning warn wrn",
            "error err eror severe",
            "fatal critical crit panic dpanic alert emerg emergency ftl",
        ]
    )
    for word in words.split()
}
_LETTERS = dict(zip("VDIWEF", (DEBUG, DEBUG, INFO, WARNING, ERROR, FATAL), strict=True))
_SEVERITIES = (FATAL, FATAL, FATAL, ERROR, WARNING, INFO, INFO, DEBUG)  # syslog's, from 0
_REDIS_MARKS = {".": DEBUG, "-": DEBUG, "*": INFO, "#": WARNING}
_OTHERS = {"LOG": INFO, "fail": ERROR, "System": INFO, "http": INFO}  # PostgreSQL, .NET, MySQL and winston
_HEADER_CHARS = 120  # further on, a level's word is part of the message

_ANY = f"(?i:{'|'.join(sorted(_WORDS, key=len, reverse=True))})"
_CAPITALS = "|".join(word.upper() for word in sorted(_WORDS, key=len, reverse=True))
_AT_START = re.compile(
    r"(?:([IWEF]) 0 0:0:0"  # glog
    r"|0-0 0:0:0\.0 +(?:\d+ +\d+ )?([VDIWEF])[ /]"  # Android
    r"|\d+:[CMSX] 0 \w+ (?:0 )?0:0:0\.0 ([.*#-]) "  # Redis
    r"|(fail): )"
)
_SURE = "debug|info|warn|warning|error|fatal"  # `alert` or `trace` may well start a sentence
_FIRST_WORD = re.compile(rf"[\W\d]*+(?:({_ANY}|http)(?:[\]:|\t]|  )|({_SURE}) |((?i:{_SURE})) [^a-z])")
_MARKED = re.compile(
    rf"(?<![A-Za-z0-9/_])(?:({_CAPITALS})(?![\w=])|(LOG):  "
    rf"|(?:level|lvl|severity)[=:] ?\"?({_ANY}\b|{KEEP}\d+))"
    rf"|[\[<|](?:\w*:)? *({_ANY}|System)0? *[\]>|]"
)


def level_named(name: str) -> int:
    """The level of a field's value: a word, a letter, or a number of syslog, pino or bunyan."""
    name = name.removeprefix(KEEP)
    if name.isascii() and name.isdigit() and len(name) <= 3:
        number = int(name)
        if number < len(_SEVERITIES):
            return _SEVERITIES[number]
        return min(max(number // 10 - 2, DEBUG), FATAL) if number < 100 else NO_LEVEL  # 30 is info
    return _WORDS.get(name.lower().rstrip("0"), _LETTERS.get(name, _OTHERS.get(name, NO_LEVEL)))


def level_of_priority(priority: int) -> int:
    """Syslog's priority is eight times the facility, plus the severity."""
    return _SEVERITIES[priority % len(_SEVERITIES)]


def find_level(skeleton: str, message_start: int) -> int:
    """The level of a line of text. At `message_start`, after its time, a level may be in small letters."""
    match = (
        _AT_START.match(skeleton)
        or _FIRST_WORD.match(skeleton, message_start)
        or _MARKED.search(skeleton, 0, message_start + _HEADER_CHARS)
    )
    if not match:
        return NO_LEVEL
    found = match[match.lastindex or 0]
    return _REDIS_MARKS[found] if found in _REDIS_MARKS else level_named(found)
