"""The fast first step of masking: reduce a block of log lines to skeletons.

A skeleton is a line with its numbers and paths flattened, so that a log has few distinct ones and the
slow rules of `masking` run once for each. Anything with a digit becomes `0` and a path becomes `/0`,
except where a rule needs more:

    status=503    status=500     a number that may be an HTTP status keeps its first digit
    password2=    password0=     a name keeps its letters
    /a?key=b      /0@            a path that may carry a secret is flagged
    "level":30    "level":·30    a numeric level is kept, behind the KEEP byte
    user=bob      user=0         the names of users and tenants would make many skeletons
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
from reverie.clients.formats.logs.words import flatten_path, flatten_word, is_hex_id, names_owner
from reverie.substrate.arithmetic import mix
from reverie.substrate.compiled import index, inline, kernel, signed

MAX_SKELETON_BYTES = 8192
_LONGEST_EMAIL_BYTES = 320
_MAX_KINDS_SHARED = 1 << 15  # of a block; it bounds the table that is cleared for each
HASHED_BYTES = 8  # at a time
_TAB, _NEWLINE, _SPACE, _SLASH, _LESS, _ZERO = b"\t\n /<0"


class Skeletons(NamedTuple):
    """Of a block of lines. Those of one kind share a skeleton."""

    text: bytes
    shapes: list[bytes]  # the skeleton of each kind, in order of appearance
    kinds: Places  # of each line
    # A piece is a flattened word or path. Each line starts with an empty one. Between two, text is as it was.
    origins: Places  # where each piece starts in the text, and then -1
    ends: Places  # where each ends; -1 if a control byte was dropped before the next
    first_pieces: Places  # for each line, the place among those of its first
    shape_starts: Places  # of each kind, in the shapes end to end
    piece_starts: Places  # there, for each piece of the first line of each kind...
    piece_ends: Places
    kinds_first_pieces: Places  # ...and for each kind, the place among those of its first

    def places(self, offsets: Places, lines: NDArray[np.int64] | slice = slice(None)) -> Places:
        """Where in the text each line has the number at its kind's offset. A negative offset is none."""
        pieces = np.searchsorted(self.piece_starts, self.shape_starts + offsets, "right") - 1
        numbers = (pieces - self.kinds_first_pieces).astype(np.int32)
        numbers = np.where(offsets < 0, -1, numbers).take(self.kinds[lines])
        return self.origins.take(np.where(numbers < 0, -1, self.first_pieces[lines] + numbers))

    def spans(self, offsets: Places, lines: NDArray[np.int64]) -> tuple[Places, Places]:
        """The same for any text, which starts at the first row of offsets and ends at the second."""
        at = self.shape_starts + np.maximum(offsets, 0)
        pieces = np.searchsorted(self.piece_ends, at, "right") - 1
        kinds, firsts = self.kinds[lines], self.first_pieces[lines]
        before = self.ends.take(firsts + (pieces - self.kinds_first_pieces).astype(np.int32).take(kinds, 1))
        starts, ends = before + (at - self.piece_ends[pieces]).take(kinds, 1)
        starts[(offsets[0] < 0).take(kinds) | (before[0] < 0) | (before[1] < 0)] = -1
        return starts, ends


def flatten(text: bytes) -> Skeletons:
    """`text` ends with a newline. Only the pages of these arrays that are written take memory."""
    size = 2 * len(text) + HASHED_BYTES  # at worst, a lone `/` becomes two bytes
    out, pieces = np.empty(size, np.uint8), np.empty((4, len(text) + 2), np.int32)
    lines = np.empty((4, len(text) + 1), np.int32)
    table = np.zeros(2 << min(len(text), _MAX_KINDS_SHARED).bit_length(), np.int32)
    count, kind_count, piece_count = _flatten(np.frombuffer(text, np.uint8), out, pieces, lines, table)
    origins, ends, piece_starts, piece_ends = pieces
    kinds, first_pieces, shape_starts, kinds_first_pieces = lines
    origins[piece_count] = -1
    return Skeletons(
        text,
        out[: shape_starts[kind_count]].tobytes().split(b"\n")[:-1],
        kinds[:count],
        origins[: piece_count + 1],
        ends[:piece_count],
        first_pieces[:count],
        shape_starts[:kind_count],
        piece_starts[: kinds_first_pieces[kind_count]],
        piece_ends[: kinds_first_pieces[kind_count]],
        kinds_first_pieces[:kind_count],
    )


@kernel
def _flatten(text: Bytes, out: Bytes, pieces: Places, lines: Places, table: Places) -> tuple[int, int, int]:
    """Counts the lines, kinds and pieces. Only the first skeleton of a kind stays in `out`."""
    origins, ends, piece_starts, piece_ends = pieces[0], pieces[1], pieces[2], pieces[3]
    kinds, first_pieces, shape_starts, kinds_first_pieces = lines[0], lines[1], lines[2], lines[3]
    at = size = line = count = kind_count = signed(0)  # `line` is its start in `out`
    piece = kept = signed(0)  # the latest, among those of the text and those of the shapes
    origins[0] = ends[0] = piece_starts[0] = piece_ends[0] = 0
    shape_starts[0] = first_pieces[0] = kinds_first_pieces[0] = 0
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
                copied = flatten_word(text, at, end, every, out, size, line)
            elif is_in(text[index(end)], LEADS) and names_owner(text, at, end):
                out[size], copied = _ZERO, size + 1
            else:
                at, size = end, copied
                continue
        elif byte == _SLASH and not (size > line and (is_in(out[size - 1], WORD) or out[size - 1] == _LESS)):
            end, copied = flatten_path(text, at, out, size)
        elif byte == _NEWLINE:
            if size - line > MAX_SKELETON_BYTES:
                size = line + MAX_SKELETON_BYTES
                earliest = size - _LONGEST_EMAIL_BYTES  # half an address would not be seen as one
                while size > earliest and not is_in(out[size], LEADS):
                    size -= 1
                while piece_ends[kept] > size:
                    kept -= 1
            out[size] = _NEWLINE
            shape_starts[kind_count + 1] = size + 1
            kinds[count] = kind_of(out, shape_starts, kind_count, table)
            if kinds[count] == kind_count:
                kind_count, line = kind_count + 1, size + 1
                kinds_first_pieces[kind_count] = kept + 1
            at, size, count, kept = at + 1, line, count + 1, signed(kinds_first_pieces[kind_count] - 1)
            end, copied, first_pieces[count] = at, size, piece + 1
        else:
            out[index(size)] = byte
            at += 1
            if byte >= _SPACE or byte == _TAB:
                size += 1
            elif text[index(at)] != _NEWLINE:
                ends[piece] = -1
            continue
        piece, kept = piece + 1, kept + 1
        origins[index(piece)], ends[index(piece)] = at, end
        piece_starts[index(kept)], piece_ends[index(kept)] = size, copied
        at, size = end, copied
    return count, kind_count, piece


@inline
def kind_of(out: Bytes, starts: Places, newest: int, table: Places) -> int:
    """The first kind with the newest skeleton. Once the table is half full, each further one is new."""
    start, size = signed(starts[newest]), signed(starts[newest + 1] - starts[newest])
    for at in range(start + size, start + size + HASHED_BYTES):
        out[index(at)] = 0
    state = np.uint64(0)
    for at in range(start, start + size, HASHED_BYTES):
        eight = np.uint64(0)
        for byte in range(HASHED_BYTES):  # which compiles to one load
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
