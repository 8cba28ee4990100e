"""Finds syslog's header (RFC 3164 and RFC 5424) in a line's skeleton."""

import re
from typing import NamedTuple

from reverie.clients.formats.logs.byte_classes import KEEP
from reverie.clients.formats.logs.levels import FACILITY, NO_LEVEL, level_named, level_of_priority
from reverie.clients.formats.logs.stamps import Stamp

_PRIORITY = re.compile(rf"<(?:{KEEP}(\d{{1,3}})>|>(?=\S*: ?))")  # journald's may be empty
_ELEMENT = r'\[(?:[^"\]]++|"(?:[^"\\]++|\\.)*+")*+\]'
# The version, time, host, program, process, type of message, and structured data.
_RFC_5424 = re.compile(
    rf"0 \S+ (?P<host>\S+) (?P<program>\S+) \S+ (?P<type>\S+) (?:-|(?:{_ELEMENT})++)(?: \ufeff?|$)"
)
_TAG = re.compile(r"(\S*):(?: |$)")
_PRIORITY_IN_WORDS = re.compile(rf" <?{FACILITY}>?(?= )")  # BusyBox's and BSD's, before or after the host
_HOST_AND_TAG = re.compile(
    rf"(?:{_PRIORITY_IN_WORDS.pattern})? "
    rf"(?:(?![A-Z]+ )(?P<host>[\w.-]+)(?:{_PRIORITY_IN_WORDS.pattern})? )?"
    r"(?P<program>[^\s\[:]+(?:(?P<process>\[\d+\]):?|:))(?: |$)"
)
# In a skeleton, a host such as `web1` looks like a year after the clock.
_ENDS_IN_NUMBER = re.compile(r"\w+ +0 0:0:0(?:\.0)? 0")


class SyslogHeader(NamedTuple):
    program: str = ""  # as in `sshd[0]: `
    level: int = NO_LEVEL
    end: int = 0  # where the message starts
    host: tuple[int, int] = (-1, -1)  # its span


def find_header(skeleton: str, stamp: Stamp) -> SyslogHeader:
    """Files mostly leave out the priority, and a local sender leaves out the host."""
    priority = _PRIORITY.match(skeleton)
    level = level_of_priority(int(priority[1])) if priority and priority[1] else NO_LEVEL
    start = priority.end() if priority else 0
    if priority and (match := _RFC_5424.match(skeleton, start)):
        program = "" if match["program"] == "-" else f"{match['program']}: "
        kind = f"{match['type']} " if match["type"][0].isalpha() else ""
        return SyslogHeader(program + kind, level, match.end(), _host(match))
    if stamp.end and stamp.start == start and "," not in skeleton[start : stamp.end]:
        match = _HOST_AND_TAG.match(skeleton, stamp.end)
        if _ENDS_IN_NUMBER.fullmatch(skeleton, start, stamp.end) and not (match and match["host"]):
            match = _HOST_AND_TAG.match(skeleton, stamp.end - len(" 0")) or match
        if match and not _names_level(match["host"] or "", match["program"].partition("[")[0].rstrip(":")):
            if words := _PRIORITY_IN_WORDS.search(skeleton, stamp.end, match.start("program")):
                level = level_named(words[1])
            if priority or words or match["host"] or match["process"]:
                return SyslogHeader(f"{match['program']} ", level, match.end(), _host(match))
    elif priority and (match := _TAG.match(skeleton, start)):
        return SyslogHeader(match[1] and f"{match[1]}: ", level, match.end())
    return SyslogHeader("", level, start)


def _host(match: re.Match[str]) -> tuple[int, int]:
    return (-1, -1) if match["host"] == "-" else match.span("host")


def _names_level(*words: str) -> bool:
    return any(len(word) > 1 and word.isalpha() and level_named(word) != NO_LEVEL for word in words)
