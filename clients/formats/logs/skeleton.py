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

from reverie.clients.formats.logs.byte_classes import (
    CLASSES,
    DIGIT,
    HEX,
    LEADS,
    UNIT,
    WORD,
    Bytes,
    Places,
    is_in,
)
from reverie.clients.formats.logs.words import flatten_path, flatten_word, is_hex_id
from reverie.substrate.arithmetic import mix
from reverie.substrate.compiled import index, inline, kernel, signed

MAX_SKELETON_BYTES = 8192
_LONGEST_EMAIL_BYTES = 320
_MAX_KINDS_SHARED = 1 << 15  # of a block; it bounds the table that is cleared for each
_MAX_DIGIT_OFFSET = 2  # in a flattened word, as in glog's `E 0`
_HASHED_BYTES = 8  # at a time
_TAB, _NEWLINE, _SPACE, _SLASH, _LESS = b"\t\n /<"


class Skeletons(NamedTuple):
    """Of a block of lines. Those of one kind share a skeleton."""

    text: bytes
    shapes: list[bytes]  # the skeleton of each kind, in order of appearance
    kinds: Places  # of each line
    origins: Places  # where each flattened word is in the text, and then -1
    first_words: Places  # for each line, the place among those of its first
    word_numbers: Places  # for each flattened word in the shapes end to end, its number in its line
    shape_starts: Places

    def places(self, offsets: Places, lines: NDArray[np.int64] | slice = slice(None)) -> Places:
        """Where in the text each line has the number at its kind's offset. A negative offset is none."""
        words = self.word_numbers[self.shape_starts + np.maximum(offsets, 0)]
        words = np.where(offsets < 0, -1, words).take(self.kinds[lines])
        return np.where(
            words < 0, np.int32(-1), self.origins.take(self.first_words[lines] + words, mode="clip")
        )


def flatten(text: bytes) -> Skeletons:
    """`text` ends with a newline. Only the pages of these arrays that are written take memory."""
    size = 2 * len(text) + _HASHED_BYTES  # at worst, a lone `/` becomes two bytes
    out, (origins, word_numbers) = np.empty(size, np.uint8), np.empty((2, size), np.int32)
    kinds, first_words, shape_starts = np.empty((3, len(text) + 1), np.int32)
    table = np.zeros(2 << min(len(text), _MAX_KINDS_SHARED).bit_length(), np.int32)
    count, kind_count, words = _flatten(
        np.frombuffer(text, np.uint8), out, origins, word_numbers, kinds, first_words, shape_starts, table
    )
    origins[words] = -1
    shapes = out[: shape_starts[kind_count]].tobytes().split(b"\n")[:-1]
    return Skeletons(
        text,
        shapes,
        kinds[:count],
        origins[: words + 1],
        first_words[:count],
        word_numbers,
        shape_starts[:kind_count],
    )


@kernel
def _flatten(
    text: Bytes,
    out: Bytes,
    origins: Places,
    word_numbers: Places,
    kinds: Places,
    first_words: Places,
    shape_starts: Places,
    table: Places,
) -> tuple[int, int, int]:
    """Counts the lines, kinds and flattened words. Only the first skeleton of a kind stays in `out`."""
    at = size = line = count = kind_count = words = first_word = signed(0)  # `line` is its start in `out`
    shape_starts[0] = 0
    while at < len(text):
        byte = text[index(at)]
        if is_in(byte, WORD):
            end, copied, some, every = at, size, 0, WORD | HEX | UNIT  # the classes of its bytes
            while is_in(text[index(end)], WORD):
                some |= CLASSES[text[index(end)]]
                every &= CLASSES[text[index(end)]]
                out[index(copied)] = text[index(end)]
                copied += 1
                end += 1
            if some & DIGIT or (every & HEX and is_hex_id(out, line, size, copied)):
                origins[index(words)] = at
                for digit in range(size, size + _MAX_DIGIT_OFFSET + 1):
                    word_numbers[index(digit)] = words - first_word
                words += 1
                copied = flatten_word(text, at, end, every, out, size, line)
            at, size = end, copied
        elif byte == _SLASH and not (size > line and (is_in(out[size - 1], WORD) or out[size - 1] == _LESS)):
            at, size = flatten_path(text, at, out, size)
        elif byte == _NEWLINE:
            if size - line > MAX_SKELETON_BYTES:
                size = line + MAX_SKELETON_BYTES
                earliest = size - _LONGEST_EMAIL_BYTES  # half an address would not be seen as one
                while size > earliest and not is_in(out[size], LEADS):
                    size -= 1
            out[size] = _NEWLINE
            shape_starts[kind_count + 1] = size + 1
            kinds[count], first_words[count] = _kind(out, shape_starts, kind_count, table), first_word
            if kinds[count] == kind_count:
                kind_count, line = kind_count + 1, size + 1
            at, size, count, first_word = at + 1, line, count + 1, words
        else:
            out[index(size)] = byte
            size += byte >= _SPACE or byte == _TAB
            at += 1
    return count, kind_count, words


@inline
def _kind(out: Bytes, starts: Places, newest: int, table: Places) -> int:
    """The first kind with the newest skeleton. Once the table is half full, each further one is new."""
    start, size = signed(starts[newest]), signed(starts[newest + 1] - starts[newest])
    for at in range(start + size, start + size + _HASHED_BYTES):
        out[index(at)] = 0
    state = np.uint64(0)
    for at in range(start, start + size, _HASHED_BYTES):
        eight = np.uint64(0)
        for byte in range(_HASHED_BYTES):  # which compiles to one load
            eight |= np.uint64(out[index(at + byte)]) << np.uint64(8 * byte)
        state = mix(state ^ eight)
    probe = signed(state & np.uint64(len(table) - 1))
    while table[probe]:
        other, differences = signed(starts[table[probe] - 1]), 0
        for at in range(size):  # an earlier skeleton that is shorter differs at its newline
            differences |= out[index(other + at)] ^ out[index(start + at)]
        if not differences:
            return signed(table[probe] - 1)
        probe = (probe + 1) & (len(table) - 1)
    if 2 * (newest + 1) < len(table):
        table[probe] = newest + 1
    return newest
