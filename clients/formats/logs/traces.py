"""Tells the lines of a stack trace, or of any message on several lines, from those that start an event."""

import re
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from reverie.clients.formats.logs.masking import LEVELS

MAX_INDENTED_LINES = 200  # a longer run with no trace in it is a log that indents its own lines


class Role(IntEnum):
    START = 0
    BLANK = 1
    INDENTED = 2
    NAME = 3  # such as `Error: refused`, which belongs to a trace only if a frame is beside it
    TRACE = 4
    FRAME_AFTER_NAME = 5  # Java, JavaScript, .NET
    FRAME_BEFORE_NAME = 6  # Python


_NAME = re.compile(
    r'(?:Exception in thread "[^"]*" |Caused by: |Unhandled exception\. )?'
    r"((?:[\w$]+\.)*[A-Z][\w$]*[a-z]|(?:\w+\.)+(?:timeout|\w*error))(?:: |:?$)"
)
_PATTERNS = {
    Role.FRAME_AFTER_NAME: r"\s+at ",
    Role.FRAME_BEFORE_NAME: r'\s+File "',
    Role.TRACE: (
        r"(?:[\w$]+\.)+[A-Z][\w$]*(?:Exception|Error)(?::|$)|Caused by: |\s+\.\.\. \d"
        r"|Traceback \(most recent|During handling of the above|The above exception was"
        r"|goroutine \d+ \[|created by \S+(?: in goroutine \d+)?$|\[signal |exit status \d+$"
        r"|(?:panic|[\w/-]+\.[\w./()*\[\]-]+)\([0, {}?._]*\)$"
        r"|#0 +/?0|Stack trace:|stack backtrace:|[}\])]+[,;]?$"
    ),
    Role.NAME: _NAME.pattern,
    Role.START: rf"\s+\[?\s*(?:(?:{LEVELS})\b|0[:/-]0[:/-]0)",  # a level or time that is aligned
    Role.INDENTED: r"[ \t]",
    Role.BLANK: r"$",
}
_ROLE = re.compile("|".join(f"(?P<{role.name}>{pattern})" for role, pattern in _PATTERNS.items()))


def role_of(skeleton: str) -> Role:
    match = _ROLE.match(skeleton.rstrip())
    return Role[match.lastgroup] if match and match.lastgroup else Role.START


def join(
    roles: NDArray[np.int8], skeletons: list[bytes], unfinished: bool
) -> tuple[NDArray[np.intp], dict[int, str]]:
    """The lines that start events and, for those with a trace after them, the exception that it names."""
    roles = _settle_names(roles, unfinished)
    starts = roles == Role.START
    exceptions = {}
    edges = np.flatnonzero(np.diff(starts, prepend=True, append=True)).tolist()
    for first, end in zip(edges[::2], edges[1::2], strict=True):
        run = roles[first:end].tolist()
        if max(run) < Role.TRACE:
            if first == 0 or len(run) > MAX_INDENTED_LINES:
                starts[first:end] = roles[first:end] != Role.BLANK
            continue
        head = first - 1 if first else next(at for at, role in enumerate(run) if role != Role.BLANK)
        starts[head] = True
        traced = (skeletons[at] for at, role in enumerate(run, first) if role == Role.TRACE and at != head)
        names = (_NAME.match(line.decode(errors="replace").rstrip()) for line in traced)
        if name := next(filter(None, names), None):
            exceptions[head] = name[1][-100:]
    return np.flatnonzero(starts), exceptions


def _settle_names(roles: NDArray[np.int8], unfinished: bool) -> NDArray[np.int8]:
    """Each NAME becomes part of a trace or a start. If more lines may come, a frame may be the next."""
    before_frame = np.append(roles[1:] == Role.FRAME_AFTER_NAME, unfinished)
    unindented = np.maximum.accumulate(np.where(roles == Role.INDENTED, 0, np.arange(len(roles))))
    after_frame = np.append(False, roles[unindented[:-1]] == Role.FRAME_BEFORE_NAME)
    settled = np.where(before_frame | after_frame, Role.TRACE, Role.START)
    return np.where(roles == Role.NAME, settled, roles).astype(np.int8)
