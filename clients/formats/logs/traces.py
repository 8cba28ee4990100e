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
MAX_TRACE_GAP_SECONDS = 2  # between two lines of a trace that each have a header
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
    SOURCE = 8  # indented after a header: the code of the frame before it, or else a message that is aligned
    NAME = 9  # such as `Error: refused`, which belongs to a trace only if a frame is beside it
    TRACE = 10
    FRAME_AFTER_NAME = 11  # Java, JavaScript, .NET, Go
    FRAME_BEFORE_NAME = 12  # Python


_NAME = re.compile(
    r'(?:Exception in thread "[^"]*" |Caused by: |Unhandled exception\. )?'
    r"((?:[\w$]+\.)*[A-Z][\w$]*[a-z]|(?:\w+\.)+(?:timeout|\w*error))(?:: |:?$| \(\w+\): )"
)
_PATTERNS = {
    Role.FRAME_AFTER_NAME: r"\s+at |\t(?:/0@?|\S+\.go:\d+)$",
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
    Role.NAME: rf"{_NAME.pattern}|[\w/@-]++\.[\w./@()*\[\]-]++$",  # or a function of Go
    Role.START: rf"\s++\[?\s*+(?:(?:{LEVELS})\b|0[:/-]0[:/-]0)",  # a level or time that is aligned
    Role.INDENTED: r"[ \t]",
    Role.BLANK: r"$|#(?:Software|Version|Date|Fields): ",  # or a directive of a W3C log
}
_ROLE = re.compile("|".join(f"(?P<{role.name}>{pattern})" for role, pattern in _PATTERNS.items()))
_FRAME = re.compile(r'^\s+(?:at |File ")', re.MULTILINE)

# After a time: brackets, numbers, marks, a level with the word after it, and the names of loggers.
_HEADER = (
    r"(?:\s*+(?>\[[^\]]*\]:?|\([^)]*\):?|\{[^}]*\}|\d[\d.,:/TZ+-]*(?!\S)|[-|:>]+(?!\S)"
    rf"|(?:(?i:{LEVELS})|[VDIWEF])\b:?(?: [a-z]+(?= [\[A-Z ]|$))?"
    r"|(?!\S*(?:Error|Exception):)(?:[\w$/-]+[.:_][\w$/.:\[\]-]*+)(?![^\s]))){0,12}"
)
_PATTERNS_AFTER_HEADER = {
    Role.FRAME_AFTER_NAME: r"\s+at (?:[\w$.<>/`\[\] -]+\([^()]*\)(?: ~?\[.*\]| in /0.*)?|\S*/0\S*)$",
    Role.FRAME_BEFORE_NAME: r'\s+File "[^"]*", line \d',
    Role.TRACE: (
        r"\s*(?:Traceback \(most recent call last\):$|During handling of the above|The above exception was"
        r"|Caused by: |\.\.\. \d+ (?:more|common frames)|--- End of )"
    ),
    Role.INDENTED: r"\s+~*\^[~^]*$",  # Python points at the code
    Role.PADDED: "$",
}
_HEADER_ALONE = re.compile(_HEADER)
_SURELY_TRACE = re.compile(
    f"{_HEADER}(?:{'|'.join(f'(?P<{role.name}>{each})' for role, each in _PATTERNS_AFTER_HEADER.items())})"
)
_PERHAPS_TRACE = re.compile(rf"{_HEADER}(?:(?P<SOURCE>\s{{4}})|\s*(?P<NAME>{_NAME.pattern}))")


def role_of(message: str, has_own_start: bool, has_level: bool, in_syslog: bool) -> Role:
    """Syslog gives every line a header, so there only a trace goes on from the line before."""
    match = _ROLE.match(message)
    role = Role[match.lastgroup] if match and match.lastgroup else Role.UNTIMED
    if in_syslog and role < Role.NAME:
        return Role.PADDED if role in (Role.INDENTED, Role.BLANK) else Role.START
    if role != Role.UNTIMED:
        return role
    return Role.START if has_own_start else Role.SECOND_HALF if has_level else role


def role_after_header(line: str, start: int) -> tuple[Role, str, str]:
    """Some programs give each line of a trace a header. Returns the role, the header, and what follows."""
    match = _SURELY_TRACE.match(line, start) or _PERHAPS_TRACE.match(line, start)
    if match and match.lastgroup:
        role, end = Role[match.lastgroup], match.start(match.lastgroup)
    else:
        role, end = Role.START, next(_HEADER_ALONE.finditer(line, start)).end()
    return role, line[:end].rstrip(), line[end:]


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


def settle(roles: NDArray[np.int32], timed: Mask, apart: Mask, together: Mask, unfinished: bool) -> Mask:
    """Which lines start events. A NAME or a SOURCE in `roles` becomes what its neighbours make it.

    A line's header may show that it is `apart` from the line before, or was written `together` with it.

    Only a NAME and a long run depend on later lines, so holding back the last event is enough to give the
    same events wherever a block ends.
    """
    places = np.arange(len(roles))
    if (sources := roles == Role.SOURCE).any():
        after_frame = np.append(False, roles[:-1] == Role.FRAME_BEFORE_NAME)
        roles[sources] = np.where(after_frame, Role.INDENTED, Role.START)[sources]
    _settle_names(roles, timed, unfinished)
    last_traced = np.maximum.accumulate(np.where(roles >= Role.TRACE, places, -1))
    in_message = ((roles == Role.START) | (roles == Role.PADDED)) & (last_traced >= _last(~together))
    roles[in_message] = Role.INDENTED  # the later lines of an exception's message
    starts = roles <= Role.SECOND_HALF
    starts[1:] &= (roles[1:] != Role.SECOND_HALF) | (roles[:-1] != Role.FIRST_HALF)
    starts |= np.append(timed[0], apart[1:])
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
