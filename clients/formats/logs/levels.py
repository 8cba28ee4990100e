"""Reads a log's many spellings of severity as five levels."""

import re

from reverie.clients.formats.dates import MONTH
from reverie.clients.formats.logs.byte_classes import KEEP

LEVEL_NAMES = ("debug", "info", "warning", "error", "fatal")
NO_LEVEL = -1
DEBUG, INFO, WARNING, ERROR, FATAL = range(len(LEVEL_NAMES))

_WORDS = {
    word: level
    for level, words in enumerate(
        [
            "debug trace verbose fine finer finest dbg dbug debu trc trac trce vrb silly",
            "info information informational notice note inf",
            "warning warn wrn warnung avertissement advertencia",
            "error err eror erro severe schwerwiegend fehler erreur",
            "fatal critical crit panic dpanic alert emerg emergency ftl fata pani crt",
        ]
    )
    for word in words.split()
}
_LETTERS = dict(zip("VDIWEF", (DEBUG, DEBUG, INFO, WARNING, ERROR, FATAL), strict=True))
_SEVERITIES = (FATAL, FATAL, FATAL, ERROR, WARNING, INFO, INFO, DEBUG)  # syslog's, from 0
_RISING = (DEBUG, INFO, WARNING, ERROR, FATAL)  # Nextcloud's and others', from 0
_REDIS_MARKS = {".": DEBUG, "-": DEBUG, "*": INFO, "#": WARNING}
_OTHERS = {"LOG": INFO, "fail": ERROR, "System": INFO, "http": INFO}  # PostgreSQL, .NET, MySQL and winston
_OTHERS |= {"Db": DEBUG, "In": INFO, "Wa": WARNING, "Er": ERROR, "Cr": FATAL}  # ESXi
SYSLOG_SCALES = ("severity", "short_message", "facility")
SCALES = ("severity_number", "levelno", *SYSLOG_SCALES, "req_id")  # the last is Nextcloud's
_HEADER_CHARS = 120  # further on, a level's word is part of the message

_ANY = f"(?i:{'|'.join(sorted(_WORDS, key=len, reverse=True))})"
_CAPITALS = "|".join(word.upper() for word in sorted(_WORDS, key=len, reverse=True))
_AT_START = re.compile(
    rf"(?:([IWEF]) 0 0:0:0"  # glog
    rf"|[\[<]?([DIWEF])(?:>| \[?)(?:0[-/ ]|{MONTH})"  # a letter before the time
    r"|0-0 0:0:0\.0 +(?:\d+ +\d+ )?([VDIWEF])[ /]"  # Android
    r"|\d+:[CMSX] 0 \w+ (?:0 )?0:0:0\.0 ([.*#-]) "  # Redis
    r"|(fail): )"
)
_SURE = "debug|info|warn|warning|error|fatal"  # `alert` or `trace` may well start a sentence
_FIRST_WORD = re.compile(rf"[\W\d]*+(?:({_ANY}|http)(?:[\]:|\t]|  )|({_SURE}) |((?i:{_SURE})) +[^a-z ])")
_LETTER = re.compile(r"([DIWEF])(?:! | +[|\[]| +[A-Z-]+ +\[|  )|(Db|In|Wa|Er|Cr)\(")
FACILITY = (
    rf"(?:kern|user|mail|daemon|auth|authpriv|syslog|lpr|news|uucp|cron|ftp|local0|(?<![\w.])0)\.({_ANY})\b"
)
_MARKED = re.compile(
    rf"(?<![A-Za-z0-9/_])(?:({_CAPITALS})(?![\w=])|(LOG):  "
    rf"|(?:level|lvl|severity)[=:] ?\"?({_ANY}\b|{KEEP}\d+))"
    rf"|[\[<|](?:\w*:)? *({_ANY}|System)0? *[\]>|]|\[([DIWEF])\] |/({_CAPITALS})\]"
    rf"|\b{FACILITY}(?![.(])|%[A-Z_]+-({KEEP}[0-7])-"
    rf"|(?:[:\]] | - |\bPHP (?:Parse |(?=Fatal)))((?i:{_SURE}))(?: error)?(?: *: | - )"
    rf"|\bPHP (Warning|Notice):|\bat=({_SURE}) "
)
_TELLS_OF_ERROR = re.compile(
    r"(?i)(?<![\w./=-])(?<!no )(?<!without )(?<!on )"
    r"(?:error|fatal|panic|segfault|out of memory|oom-kill(?:er)?|no space left|failed with result)"
    r"""(?![\w/-]|\.\w|=(?:<\*>|["']{2}|<?nil|null|none|false|\s|$)"""
    r"""| (?:rate|count|log|page|handler|code[ :=]*<\*>$))"""
)
_STRANGERS = re.compile(
    r"\bsshd.*(?:\[preauth\]|kex_|PAM: Auth|maximum authentication)"
    r"|^(?:\S+ ){0,2}(?<!ERROR )FATAL: (?:password authentication failed|no pg_hba)"  # PostgreSQL's own lines
)


def level_named(name: str, scale: str = "") -> int:
    """The level of a word, a letter or a number. `scale` is a field's name that tells what numbers mean."""
    name = name.strip().removeprefix(KEEP)
    if name.isascii() and name.isdigit() and len(name) <= 3:
        return _level_numbered(int(name), scale)
    return _WORDS.get(name.lower().rstrip("0+-"), _LETTERS.get(name, _OTHERS.get(name, NO_LEVEL)))


def _level_numbered(number: int, scale: str) -> int:
    """With no sign of the scale, 0 to 2 are not syslog's emergencies: other scales start with those."""
    if scale == "severity_number":  # OpenTelemetry's: four to a level, from 1 for trace
        return min(max((number - 1) // 4 - 1, DEBUG), FATAL) if number else NO_LEVEL
    if number < len(_RISING) and (scale == "req_id" or (number < ERROR and scale not in SYSLOG_SCALES)):
        return _RISING[number]
    if number < len(_SEVERITIES):
        return _SEVERITIES[number]
    # Info is 200 for Monolog, 20 for Python, and 30 for pino and bunyan.
    level = number // 100 - 1 if number >= 100 else number // 10 - (1 if scale == "levelno" else 2)
    return min(max(level, DEBUG), FATAL)


def level_of_priority(priority: int) -> int:
    """Syslog's priority is eight times the facility, plus the severity."""
    return _SEVERITIES[priority % len(_SEVERITIES)]


def find_level(skeleton: str, message_start: int) -> int:
    """The level of a line of text. At `message_start`, after its time, a level may be in small letters."""
    match = (
        _AT_START.match(skeleton)
        or _FIRST_WORD.match(skeleton, message_start)
        or (message_start and _LETTER.match(skeleton, message_start))
        or _MARKED.search(skeleton, 0, message_start + _HEADER_CHARS)
    )
    if not match:
        return NO_LEVEL
    found = match[match.lastindex or 0]
    if found in _REDIS_MARKS:
        return _REDIS_MARKS[found]
    return level_named(found, "severity" if match[0].startswith(("%", "severity")) else "")


def judged_level(stated: int, token: str) -> int:
    """A line that states no level may plainly tell of an error. What a stranger can cause at will is none."""
    if stated > WARNING or (stated == NO_LEVEL and _TELLS_OF_ERROR.search(token)):
        return WARNING if _STRANGERS.search(token) else stated if stated > WARNING else ERROR
    return stated
