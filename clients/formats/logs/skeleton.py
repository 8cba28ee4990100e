"""The fast first step of masking: reduce a block of log lines to skeletons.

A skeleton is a line with its numbers and paths flattened, so that a log has few distinct ones and the
slow rules of `masking` run once for each. Anything with a digit becomes `0` and a path becomes `/0`,
except where a rule needs more:

    status=503    status=500     a number that may be an HTTP status keeps its first digit
    password2=    password0=     a name keeps its letters
    /a?key=b      /0@            a path that may carry a secret is flagged
    "level":30    "level":·30    a numeric level is kept, behind the KEEP byte
    1m30s         0m0s           a number keeps its unit
    /bin/curl     /0/curl        a program keeps its name, which tells what its options mean
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from reverie.substrate.compiled import inline, kernel, routine

Bytes = NDArray[np.uint8]
Places = NDArray[np.int32]

KEEP = "\x01"  # guards the word after it from masking; no line can hold it, as control bytes are dropped
HIDDEN = "\x02"  # stands for a key or for what the user masks: flattened like a digit, but never read as one
MAX_SKELETON_BYTES = 8192
_LONGEST_EMAIL_BYTES = 320
_MAX_UNIT_LETTERS = 4  # as in `secs`; more would keep the letters of random ids

_KEEP = ord(KEEP)
_TAB, _NEWLINE, _SPACE = b"\t\n "
_ZERO, _ONE, _THREE, _FOUR, _FIVE, _SLASH, _COLON, _EQUALS, _DASH, _DOT, _AT, _LESS = b"01345/:=-.@<"
_BYTES_UNIT = ord("B")
_LEVEL = np.frombuffer(b"level", np.uint8)
_PROGRAMS = np.frombuffer(b"bin/", np.uint8)
# In UTF-8, Chinese, Japanese and Korean start at this byte. They put no spaces between words.
_NOT_ASCII, _FIRST_UNSPACED = 0x80, 0xE3

_DIGIT, _LETTER, _HEX, _UNIT, _ENDS_URL, _ENDS_PATH, _TRAILS, _QUERY, _LEADS, _JOINS, _CLOSES, _GLOG = (
    1 << bit for bit in range(12)
)
_WORD = _DIGIT | _LETTER


def _classify() -> NDArray[np.int32]:
    classes = np.zeros(256, np.int32)
    for flag, members in {
        _DIGIT: b"0123456789" + HIDDEN.encode(),
        _LETTER: [byte for byte in range(128) if chr(byte).isalpha()],
        _HEX: b"0123456789abcdefABCDEF",
        _UNIT: b"0123456789nmushecbikKMGTBZ",  # T and Z are for times
        _ENDS_URL: [*(byte for byte in range(_SPACE + 1) if byte != ord(HIDDEN)), *b'"<>'],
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


class Skeletons(NamedTuple):
    lines: list[bytes]
    starts: Places  # of each line, in all the skeletons end to end
    origins: Places  # for each number there, where it is in the text

    def places(self, offsets: Places, lines: NDArray[np.int64] | slice = slice(None)) -> Places:
        """Where the number at an offset of each line's skeleton is in the text. A negative offset is none."""
        return np.where(offsets < 0, -1, self.origins[self.starts[lines] + np.maximum(offsets, 0)]).astype(
            np.int32
        )


def flatten(text: bytes) -> Skeletons:
    """`text` ends with a newline, unless it is empty."""
    out = np.empty(2 * len(text), np.uint8)  # at worst, a lone `/` becomes two bytes
    starts, origins = np.empty(len(text), np.int32), np.empty(len(out), np.int32)
    size = _flatten(np.frombuffer(text, np.uint8), out, starts, origins)
    lines = out[:size].tobytes().split(b"\n")[:-1]
    return Skeletons(lines, starts[: len(lines)], origins)


@inline
def _is(byte: int, flags: int) -> bool:
    return bool(_CLASSES[byte] & flags)


@kernel
def _flatten(text: Bytes, out: Bytes, starts: Places, origins: Places) -> int:
    at = size = count = line = 0  # `line` is where the current line starts in `out`
    while at < len(text):
        byte = text[at]
        if _is(byte, _WORD):
            at, size = _word(text, at, out, size, line, origins)
        elif byte == _SLASH and not (size > line and (_is(out[size - 1], _WORD) or out[size - 1] == _LESS)):
            at, size = _path(text, at, out, size)
        else:
            if byte == _NEWLINE:
                if size - line > MAX_SKELETON_BYTES:
                    size = line + MAX_SKELETON_BYTES
                    earliest = size - _LONGEST_EMAIL_BYTES  # half an address would not be seen as one
                    while size > earliest and not _is(out[size], _LEADS):
                        size -= 1
                starts[count] = line
                count += 1
                line = size + 1
            if byte >= _SPACE or byte in (_NEWLINE, _TAB):
                out[size] = byte
                size += 1
            at += 1
    return size


@inline
def _word(text: Bytes, start: int, out: Bytes, size: int, line: int, origins: Places) -> tuple[int, int]:
    """Flatten the letters and digits at `start`. Returns where they end, in `text` and in `out`."""
    end, copied = start, size
    some, every = 0, _WORD | _HEX | _UNIT  # the classes of some and of all of its bytes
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
    origins[size] = start
    if every & _DIGIT:
        if length <= 3 and _follows_level(out, size, line):
            out[size] = _KEEP
            for at in range(length):
                out[size + 1 + at] = max(text[start + at], _ZERO)
            return end, copied + 1
        if length == 3 and _may_be_status(text, start):
            out[size + 1] = out[size + 2] = _ZERO
            return end, copied
    elif size == line and length == 5 and _is(text[start], _GLOG) and text[end] == _SPACE:
        out[size + 1] = _SPACE  # glog's header, such as E0102, is a level and a date
        size += 2
        origins[size] = start + 1
    elif every & _UNIT and _is(text[start], _DIGIT) and (not every & _HEX or text[end - 1] == _BYTES_UNIT):
        return end, _keep_units(out, size, copied)
    elif length >= 6 and not every & _HEX and _is(text[start], _LETTER) and _is_name(text, end):
        for at in range(size, copied):
            if _is(out[at], _DIGIT):
                out[at] = _ZERO
        return end, copied
    out[size] = _ZERO
    return end, size + 1


@inline
def _keep_units(out: Bytes, start: int, end: int) -> int:
    """Flatten each run of digits in a word that has been copied to `out`. Returns where it then ends."""
    out[start], size, letters = _ZERO, start + 1, 0
    for at in range(start + 1, end):
        is_letter = _is(out[at], _LETTER)
        letters += is_letter
        if is_letter or out[size - 1] != _ZERO:
            out[size] = out[at] if is_letter else _ZERO
            size += 1
    return size if letters <= _MAX_UNIT_LETTERS else start + 1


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
    if text[start] == text[start + 1] == _FOUR and text[start + 2] == _THREE:  # the port of HTTPS
        return False
    ends_a_number = _is(text[start - 1], _JOINS) and _is(text[start - 2], _DIGIT)
    starts_a_number = text[start + 3] in (_DOT, _COLON, _SLASH) and _is(text[start + 4], _DIGIT)
    return not (ends_a_number or starts_a_number)


@routine
def _path(text: Bytes, start: int, out: Bytes, size: int) -> tuple[int, int]:
    """Flatten the path, or the part of a URL from its `//`, at `start`."""
    enders = _ENDS_URL if text[start + 1] == _SLASH else _ENDS_URL | _ENDS_PATH
    end, flagged = start + 1, False
    while not _is(text[end], enders) and not (text[end] >= _FIRST_UNSPACED and _words_resume(text, end)):
        if _is(text[end], _QUERY):
            enders, flagged = _ENDS_URL, True
        end += 1
    while _is(text[end - 1], _TRAILS):
        end -= 1
    out[size], out[size + 1] = _SLASH, _ZERO
    if flagged:
        out[size + 2] = _AT
        return end, size + 3
    name = end
    while _is(text[name - 1], _LETTER) or text[name - 1] == _DASH:
        name -= 1
    is_program = start + len(_PROGRAMS) < name < end and text[end] == _SPACE
    for at in range(len(_PROGRAMS)):
        is_program = is_program and text[name - len(_PROGRAMS) + at] == _PROGRAMS[at]
    if not is_program:
        return end, size + 2
    out[size + 2] = _SLASH
    return name, size + 3


@inline
def _words_resume(text: Bytes, at: int) -> bool:
    """Whether the unspaced character at `at` is the sentence going on, and no part of the path before it."""
    if (text[at] == 0xE3 and text[at + 1] == 0x80) or (text[at] == 0xEF and text[at + 1] == 0xBC):
        return True  # the blocks of ideographic and full-width punctuation
    if not _is(text[at - 1], _WORD):
        return False
    while text[at] >= _NOT_ASCII:
        at += 1
    return not (text[at] == _SLASH or (text[at] == _DOT and _is(text[at + 1], _LETTER)))
