"""What the later lines of an event add to its first: an exception, a message, a level, a time or numbers."""

import re
from itertools import takewhile
from typing import NamedTuple

from reverie.clients.blocks import TRACE_MARK
from reverie.clients.formats.logs.levels import ERROR, INFO, NO_LEVEL
from reverie.clients.formats.logs.masking import LEVELS, MAX_TOKEN_CHARS
from reverie.clients.formats.logs.reading import LineReading
from reverie.clients.formats.logs.traces import SLOW_QUERY, Role
from reverie.clients.formats.shortening import MASK, shorten

MAX_MESSAGE_LINES = 3  # enough for a query's verb, table and condition; more would spell out dumps of data

# A line that ends with a mark, a logger or a level, or is all in brackets, has yet to say what happened.
_HEADING = re.compile(
    rf"(?::|\[\[|=|\s[-|]|^(?:[^\w\[]|\[[^\]]*\])++|\w\[<\*>\]|\b(?:{LEVELS})\]?|^{SLOW_QUERY}|^<\*>)$"
)
_LITERAL = re.compile(r"(?<!\w)'[^']*'|(?<=: )\"[^\"]*\"")


class Continued(NamedTuple):
    """Its token and level, and which of its lines hold the rest, counted from its first."""

    token: str
    level: int
    time_line: int
    measures_line: int


def read_continued(lines: list[LineReading], roles: list[int]) -> Continued:
    untraced = [0, *takewhile(lambda at: roles[at] < Role.TRACE, range(1, len(lines)))]
    counted = [Role.UNTIMED, Role.SECOND_HALF, *([Role.INDENTED] if _HEADING.search(lines[0].token) else [])]
    said = [lines[at].token for at in untraced[1:] if roles[at] in counted and lines[at].token != SLOW_QUERY]
    message = _LITERAL.sub(MASK, " ".join(said[:MAX_MESSAGE_LINES]))
    named = (line.exception for line, role in zip(lines[1:], roles[1:], strict=True) if role == Role.TRACE)
    exception = next(filter(None, named), "")
    token = shorten(TRACE_MARK.join(filter(None, [lines[0].token, message])), MAX_TOKEN_CHARS)
    own = [at for at in untraced if at == 0 or roles[at] in (Role.SECOND_HALF, Role.ASIDE)]
    level = next((lines[at].facts.level for at in own if lines[at].facts.level != NO_LEVEL), NO_LEVEL)
    return Continued(
        token + TRACE_MARK + exception if exception else token,
        ERROR if exception and level in (NO_LEVEL, INFO) else level,  # a crash follows whatever came last
        next((at for at in own if lines[at].facts.time_offset >= 0), 0),
        next((at for at in untraced if lines[at].measures), 0),
    )
