"""The fast first step of masking: reduce a block of log lines to skeletons.

A skeleton is a line with its numbers and paths flattened, so that a log has few distinct ones and the
slow rules of `masking` run once for each. Anything with a digit becomes `0` and a path becomes `/0`,
except where a rule needs more:

    status=503    status=500     a number that may be an HTTP status keeps its first digit
    password2=    password0=     a name keeps its letters
    /a?key=b      /0@            a path that may carry a secret is flagged
    "level":30    "level":·30    a numeric level is kept, behind the KEEP byte
"""

import numpy as np
from numpy.typing import NDArray

from reverie.substrate.compiled import inline, kernel

Bytes = NDArray[np.uint8]

KEEP = "\x01"  # guards the word after it from masking; no line can hold it, as control bytes are dropped
MAX_SKELETON_BYTES = 8192

_KEEP = ord(KEEP)
_TAB, _NEWLINE, _ESCAPE, _SPACE = b"\t\n\x1b "
_ZERO, _ONE, _FIVE, _SLASH, _COLON, _EQUALS, _DASH, _DOT, _AT, _LESS, _BRACKET = b"015/:=-.@<["
_LEVEL = np.frombuffer(b"level", np.uint8)

_DIGIT, _LETTER, _HEX, _ENDS_URL, _ENDS_PATH, _TRAILS, _QUERY, _LEADS, _JOINS, _CLOSES, _GLOG = (
    1 << bit for bit in range(11)
)
_WORD = _DIGIT | _LETTER


def _classify() -> NDArray[np.int32]:
    classes = np.zeros(256, np.int32)
    for flag, members in {
        _DIGIT: b"0123456789",
        _LETTER: [byte for byte in range(128) if chr(byte).isalpha()],
        _HEX: b"0123456789abcdefABCDEF",
        _ENDS_URL: [*range(33), *b'"<>'],
        _ENDS_PATH: b",;|",
        _TRAILS: b".,:;=')]}\\",  # punctuation after a path belongs to the sentence
        _QUERY: b"?=@%",
        _LEADS: b" \t\"'=:[(|,",  # what may stand before a value
        _JOINS: b".,:/-_",  # what ties a number to a longer one
        _CLOSES: b" \"'\\]",  # what may stand between a name and its = or :
        _GLOG: b"IWEF",
    }.items():
        classes[list(members)] |= flag
    return classes


_CLASSES = _classify()


def skeletons(lines: bytes) -> list[bytes]:
    """The skeleton of each line. `lines` ends with a newline."""
    out = np.empty(2 * len(lines), np.uint8)  # at worst, a lone `/` becomes two bytes
    size = _flatten(np.frombuffer(lines, np.uint8), out)
    return out[:size].tobytes().split(b"\n")[:-1]


@inline
def _is(byte: int, flags: int) -> bool:
    return bool(_CLASSES[byte] & flags)


@kernel
def _flatten(text: Bytes, out: Bytes) -> int:
    at = size = line = 0  # `line` is where the current line starts in `out`
    while at < len(text):
        byte = text[at]
        if _is(byte, _WORD):
            at, size = _word(text, at, out, size, line)
        elif byte == _SLASH and not (size > line and (_is(out[size - 1], _WORD) or out[size - 1] == _LESS)):
            at, size = _path(text, at, out, size)
        elif byte == _ESCAPE and text[at + 1] == _BRACKET:  # a terminal colour
            at += 2
            while _SPACE <= text[at] < _AT:
                at += 1
            if text[at] != _NEWLINE:
                at += 1
        else:
            if byte == _NEWLINE:
                if size - line > MAX_SKELETON_BYTES:
                    size = line + MAX_SKELETON_BYTES
                    while size > line + MAX_SKELETON_BYTES - 320 and not _is(out[size], _LEADS):
                        size -= 1  # half an e-mail address would not be seen as one
                line = size + 1
            if byte >= _SPACE or byte in (_NEWLINE, _TAB):
                out[size] = byte
                size += 1
            at += 1
    return size


@inline
def _word(text: Bytes, start: int, out: Bytes, size: int, line: int) -> tuple[int, int]:
    """Flatten the letters and digits at `start`. Returns where they end, in `text` and in `out`."""
    end, copied = start, size
    some, every = 0, _WORD | _HEX  # the classes of some and of all of its bytes
    while _is(text[end], _WORD):
        some |= _CLASSES[text[end]]
        every &= _CLASSES[text[end]]
        out[copied] = text[end]
        copied += 1
        end += 1
    length = end - start

    if not some & _DIGIT:
        in_uuid = length == 4 and size - line > 1 and out[size - 1] == _DASH and out[size - 2] == _ZERO
        if not (every & _HEX and (length >= 8 or in_uuid)):
            return end, copied
    elif every & _DIGIT:
        if length <= 3 and _follows_level(out, size, line):
            out[size] = _KEEP
            for at in range(length):
                out[size + 1 + at] = text[start + at]
            return end, copied + 1
        if length == 3 and _may_be_status(text, start):
            out[size + 1] = out[size + 2] = _ZERO
            return end, copied
    elif size == line and length == 5 and _is(text[start], _GLOG) and text[end] == _SPACE:
        out[size + 1] = _SPACE  # glog's header, such as E0102, is a level and a date
        size += 2
    elif length >= 6 and not every & _HEX and _is(text[start], _LETTER) and _is_name(text, end):
        for at in range(size, copied):
            if _is(out[at], _DIGIT):
                out[at] = _ZERO
        return end, copied
    out[size] = _ZERO
    return end, size + 1


@inline
def _is_name(text: Bytes, end: int) -> bool:
    """Whether a value is assigned to the word that ends at `end`."""
    while _is(text[end], _CLOSES):
        end += 1
    return text[end] in (_EQUALS, _COLON)


@inline
def _follows_level(out: Bytes, size: int, line: int) -> bool:
    if size - line == 1 and out[line] == _LESS:  # syslog's priority
        return True
    name_end = size
    while name_end > max(line, size - 4) and _is(out[name_end - 1], _LEADS):
        name_end -= 1
    if (
        name_end - line < len(_LEVEL)
        or name_end == size
        or (name_end == size - 1 and out[size - 1] == _SPACE)
    ):
        return False
    start = name_end - len(_LEVEL)
    for at in range(len(_LEVEL)):
        if out[start + at] | 0x20 != _LEVEL[at]:  # in either case
            return False
    return start == line or (_is(out[start - 1], _LEADS | _JOINS) and out[start - 1] != ord("_"))


@inline
def _may_be_status(text: Bytes, start: int) -> bool:
    if not _ONE <= text[start] <= _FIVE or start < 2 or not _is(text[start - 1], _LEADS):
        return False
    ends_a_number = _is(text[start - 1], _JOINS) and _is(text[start - 2], _DIGIT)
    starts_a_number = text[start + 3] in (_DOT, _COLON, _SLASH) and _is(text[start + 4], _DIGIT)
    return not (ends_a_number or starts_a_number)


@inline
def _path(text: Bytes, start: int, out: Bytes, size: int) -> tuple[int, int]:
    """Flatten the path, or the part of a URL from its `//`, at `start`."""
    enders = _ENDS_URL if text[start + 1] == _SLASH else _ENDS_URL | _ENDS_PATH
    end, flagged = start + 1, False
    while not _is(text[end], enders):
        if _is(text[end], _QUERY):
            enders, flagged = _ENDS_URL, True
        end += 1
    while _is(text[end - 1], _TRAILS):
        end -= 1
    out[size] = _SLASH
    out[size + 1] = _ZERO
    if flagged:
        out[size + 2] = _AT
        size += 1
    return end, size + 2
