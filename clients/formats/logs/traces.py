"""Tells the lines of a stack trace, or of any message on several lines, from those that start an event."""

import re
from collections.abc import Iterable
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from reverie.clients.blocks import TRACE_MARK, Mask
from reverie.clients.formats.logs.masking import LEVELS

# A longer run with no trace in it is a log that indents or does not time its lines.
MAX_CONTINUING_LINES = 200
MAX_EXCEPTION_CHARS = 100
SLOW_QUERY = "slow query"  # stands for the comments that start an entry of MySQL's slow log


class Role(IntEnum):
    RECORD = -1  # starts an event, and is whole: only a trace or an indented line goes on from it
    START = 0
    FIRST_HALF = 1  # a header whose next line is its own
    SECOND_HALF = 2  # starts an event, unless it follows a first half
    UNTIMED = 3  # goes on from a timed event, and else starts one
    PADDED = 4  # indented after syslog's header, which goes on only from a trace
    BLANK = 5
    ASIDE = 6  # goes on from the line before, and its words do not count
    INDENTED = 7
    NAME = 8  # such as `Error: refused`, which belongs to a trace only if a frame is beside it
    TRACE = 9
    FRAME_AFTER_NAME = 10  # Java, JavaScript, .NET
    FRAME_BEFORE_NAME = 11  # Python


_NAME = re.compile(
    r'(?:Exception in thread "[^"]*" |Caused by: |Unhandled exception\. )?'
    r"((?:[\w$]+\.)*[A-Z][\w$]*[a-z]|(?:\w+\.)+(?:timeout|\w*error))(?:: |:?$| \(\w+\): )"
)
_PATTERNS = {
    Role.FRAME_AFTER_NAME: r"\s+at ",
    Role.FRAME_BEFORE_NAME: r'\s+File "',
    Role.TRACE: (
        r"\s*(?:[\w$]+\.)+(?:[A-Z][\w$]*)?(?:Exception|Error)(?::|$| \(\w+\): )|Caused by: |\s+\.\.\. \d"
        r"|Traceback \(most recent|During handling of the above|The above exception was|\s*--- End of "
        r"|goroutine \d+ \[|created by \S+(?: in goroutine \d+)?$|\[signal |exit status \d+$"
        r"|(?:panic|[\w/-]+\.[\w./()*\[\]-]+)\([0, {}?._]*\)$"
        r"|#0 +/?0|Stack trace:|stack backtrace:|[}\])]+[,;]?$"
    ),
    Role.FIRST_HALF: r"# Time: |\S+ 0, 0 0:0:0 [AP]M [\w.$]+ [\w$<>]+$",  # MySQL, and java.util.logging
    Role.SECOND_HALF: r"# User@Host: ",
    Role.ASIDE: r"# [A-Z]\w+: |SET timestamp=|use \S+;$",
    Role.NAME: _NAME.pattern,
    Role.START: rf"\s++\[?\s*+(?:(?:{LEVELS})\b|0[:/-]0[:/-]0)",  # a level or time that is aligned
    Role.INDENTED: r"[ \t]",
    Role.BLANK: r"$|#(?:Software|Version|Date|Fields): ",  # or a directive of a W3C log
}
_ROLE = re.compile("|".join(f"(?P<{role.name}>{pattern})" for role, pattern in _PATTERNS.items()))
_FRAME = re.compile(r'^\s+(?:at |File ")', re.MULTILINE)


def role_of(message: str, has_own_start: bool, has_level: bool, in_syslog: bool) -> Role:
    """Syslog gives every line a header, so there only a trace goes on from the line before."""
    match = _ROLE.match(message)
    role = Role[match.lastgroup] if match and match.lastgroup else Role.UNTIMED
    if in_syslog and role < Role.NAME:
        return Role.PADDED if role in (Role.INDENTED, Role.BLANK) else Role.START
    if role != Role.UNTIMED:
        return role
    return Role.START if has_own_start else Role.SECOND_HALF if has_level else role


def exception_named(lines: Iterable[str]) -> str:
    name = next(filter(None, (_NAME.match(line.strip()) for line in lines)), None)
    return name[1][-MAX_EXCEPTION_CHARS:] if name else ""


def exception_in(text: str) -> str:
    """The exception of a trace that is all in one text."""
    return (
        exception_named(line for line in text.split("\n") if line[:1].strip()) if _FRAME.search(text) else ""
    )


def headline(message: str) -> str:
    """The first line of a message, with the exception of any trace in the rest."""
    first, _, rest = message.strip().partition("\n")
    exception = exception_in(rest) if rest else ""
    return first + TRACE_MARK + exception if exception else first


def settle(roles: NDArray[np.int32], timed: Mask, programs: NDArray[np.int32], unfinished: bool) -> Mask:
    """Which lines start events. A NAME in `roles` becomes what its neighbours make it.

    Only a NAME and a long run depend on later lines, so holding back the last event is enough to give the
    same events wherever a block ends.
    """
    if roles.max(initial=Role.START) == Role.START:
        return np.ones(len(roles), np.bool_)
    places = np.arange(len(roles))
    _settle_names(roles, timed, unfinished)
    starts = roles <= Role.SECOND_HALF
    starts[1:] &= (roles[1:] != Role.SECOND_HALF) | (roles[:-1] != Role.FIRST_HALF)
    starts[1:] |= (programs[1:] != programs[:-1]) & (programs[1:] != 0) & (programs[:-1] != 0)
    starts |= (roles == Role.PADDED) & (roles[_last(roles != Role.PADDED)] < Role.TRACE)
    head, is_open = _last(starts), timed & starts & (roles != Role.RECORD)
    starts |= (roles == Role.UNTIMED) & (~is_open[head] | (places - head > MAX_CONTINUING_LINES))

    head, traces = _last(starts), np.cumsum(roles >= Role.TRACE)
    untraced = traces == np.append(0, traces)[head]
    is_long = np.bincount(head[untraced], minlength=len(roles)) > MAX_CONTINUING_LINES
    is_long[0] |= not starts[0]
    filled = roles != Role.BLANK
    starts |= is_long[head] & untraced & filled
    starts[filled.argmax()] |= filled.any()
    return starts


def _last(chosen: Mask) -> NDArray[np.intp]:
    """For each line, the last chosen one up to it, or the first line."""
    return np.maximum.accumulate(np.where(chosen, np.arange(len(chosen)), 0))


def _settle_names(roles: NDArray[np.int32], timed: Mask, unfinished: bool) -> None:
    """If more lines may come, a frame may be the next."""
    if (names := roles == Role.NAME).any():
        before_frame = np.append(roles[1:] == Role.FRAME_AFTER_NAME, unfinished)
        unindented = _last((roles != Role.INDENTED) & (roles != Role.PADDED))
        after_frame = np.append(False, roles[unindented[:-1]] == Role.FRAME_BEFORE_NAME)
        alone = np.where(timed, Role.START, Role.UNTIMED)
        roles[names] = np.where(before_frame | after_frame, Role.TRACE, alone)[names]
