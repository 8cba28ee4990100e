"""Makes events of a block's lines, once it is settled which lines start them."""

import re
from functools import lru_cache
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from reverie.clients.blocks import TRACE_MARK, Integers
from reverie.clients.formats.logs.attributes import AttributeNames, attributes_of
from reverie.clients.formats.logs.levels import ERROR, INFO, NO_LEVEL
from reverie.clients.formats.logs.lines import LogLines
from reverie.clients.formats.logs.masking import LEVELS, MAX_TOKEN_CHARS
from reverie.clients.formats.logs.reading import LineReading
from reverie.clients.formats.logs.traces import SLOW_QUERY, Role
from reverie.clients.formats.secrets import hide_spans, secret_spans
from reverie.clients.formats.shortening import MASK, shorten
from reverie.clients.formats.text import column, distinct
from reverie.substrate import Events
from reverie.substrate.tokens import Column

MAX_MESSAGE_LINES = 3  # enough for a query's verb, table and condition; more would spell out dumps of data

# A line that ends with a mark, a logger or a level, or is all in brackets, has yet to say what happened.
_HEADING = re.compile(
    rf"(?::|\[\[|=|\s[-|]|^(?:[^\w\[]|\[[^\]]*\])++|\w\[<\*>\]|\b(?:{LEVELS})\]?|^{SLOW_QUERY}|^<\*>)$"
)
_LITERAL = re.compile(r"(?<!\w)'[^']*'|(?<=: )\"[^\"]*\"")


class Continued(NamedTuple):
    """An event of several lines: its token and level, and which lines hold the rest, from its first."""

    token: str
    level: int
    time_line: int
    measures_line: int


def events_of(lines: LogLines, starts: Integers, end: int, names: AttributeNames) -> Events:
    """Each event goes on to the next one's start, and the last to `end`."""
    texts, chosen = [reading.token for reading in lines.readings], lines.kinds[starts]
    levels, parts = lines.levels[starts], np.zeros((2, len(starts)), np.int64)
    ends = np.append(starts[1:], end)[: len(starts)]
    if len(long := np.flatnonzero(ends - starts > 1)):
        continued, kinds = _read_long(lines, starts[long], ends[long])
        chosen[long] = len(texts) + kinds
        texts += (each.token for each in continued)
        levels[long], parts[0, long], parts[1, long] = np.array([each[1:] for each in continued]).T[:, kinds]
    time_lines, measures_lines = parts + starts
    values, value_of_text = distinct(texts)
    times = lines.times[time_lines]
    return Events.of(
        Column(values, value_of_text[chosen]),
        None if lines.keys is None else column([lines.keys[at] for at in starts.tolist()]),
        times=None if np.isnan(times).all() else times,
        attributes=attributes_of(lines, starts, levels, measures_lines, names),
    )


def _read_long(lines: LogLines, starts: Integers, ends: Integers) -> tuple[list[Continued], np.ndarray]:
    """Events whose lines have the same kinds and roles are read once. Returns those, and which each is."""
    pairs = np.stack([lines.kinds, lines.roles], 1).astype(np.int32)
    packed, width = pairs.tobytes(), 2 * pairs.itemsize
    spans = zip((starts * width).tolist(), (ends * width).tolist(), strict=True)
    shapes, kinds = distinct([packed[start:end] for start, end in spans])
    rows = (np.frombuffer(shape, np.int32).tolist() for shape in shapes)
    return [read_continued([lines.readings[kind] for kind in row[::2]], row[1::2]) for row in rows], kinds


def read_continued(lines: list[LineReading], roles: list[int]) -> Continued:
    untraced = [0, *takewhile(lambda at: roles[at] < Role.TRACE, range(1, len(lines)))]
    counted = [Role.UNTIMED, Role.SECOND_HALF, *([Role.INDENTED] if _HEADING.search(lines[0].token) else [])]
    said = [lines[at].token for at in untraced[1:] if roles[at] in counted and lines[at].token != SLOW_QUERY]
    message = _LITERAL.sub(MASK, _without_secrets(lines[0].token, " ".join(said[:MAX_MESSAGE_LINES])))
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


@lru_cache(maxsize=1024)
def _without_secrets(first: str, message: str) -> str:
    """A secret's name may be on one line and its value on the next, as in YAML or a multipart form."""
    before = f"{first} " if first.endswith((":", "=", '"')) else ""
    spans = secret_spans(before + message) if message else []
    return hide_spans(
        message, [(max(start - len(before), 0), end - len(before)) for start, end in spans], MASK
    )
