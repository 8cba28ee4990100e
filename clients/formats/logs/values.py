"""Takes the values of a category out of a block's text, so that Python sees each distinct one once."""

import numpy as np

from reverie.clients.formats.logs.byte_classes import (
    DIGIT,
    ENDS_ROUTE,
    HEX,
    HIDDEN,
    IN_NAMES,
    LETTER,
    SMALL,
    Bytes,
    Places,
    is_in,
)
from reverie.clients.formats.logs.skeleton import HASHED_BYTES, kind_of
from reverie.substrate.compiled import inline, kernel, signed
from reverie.substrate.tokens import END_INDEX

MAX_VALUE_BYTES = 200  # a longer text is no category
MAX_ROUTE_PARTS = 6
_LONGEST_PART_BYTES = 32
_SHORTEST_RANDOM_BYTES = 8
_LONGEST_VERSION_BYTES = len("v2.1")
_NEWLINE, _SPACE, _SLASH, _COLON, _V, _HIDDEN = b"\n /:v" + HIDDEN.encode()


def read_values(text: bytes, starts: Places, ends: Places, are_routes: bool) -> tuple[list[bytes], Places]:
    """The distinct texts in those spans, and which each is. A route has HIDDEN in place of each id."""
    ends = ends.clip(max=len(text))
    longest = int((ends - starts).clip(0, MAX_VALUE_BYTES).sum())
    out = np.empty(longest + 4 * len(starts) + HASHED_BYTES, np.uint8)
    indexes, value_starts = np.empty((2, len(starts) + 1), np.int32)
    table = np.zeros(4 << len(starts).bit_length(), np.int32)
    bytes_ = np.frombuffer(text, np.uint8)
    count = _read_values(bytes_, starts, ends, are_routes, out, value_starts, table, indexes)
    return out[: value_starts[count]].tobytes().split(b"\n")[:-1], indexes[:-1]


@kernel
def _read_values(
    text: Bytes,
    starts: Places,
    ends: Places,
    are_routes: bool,
    out: Bytes,
    value_starts: Places,
    table: Places,
    indexes: Places,
) -> int:
    count = value_starts[0] = signed(0)
    for line in range(len(starts)):
        start, end, size = signed(starts[line]), signed(ends[line]), signed(value_starts[count])
        indexes[line] = END_INDEX
        if start < 0 or end <= start or (end - start > MAX_VALUE_BYTES and not are_routes):
            continue
        size = _copy_route(text, start, end, out, size) if are_routes else _copy(text, start, end, out, size)
        out[size] = _NEWLINE
        value_starts[count + 1] = size + 1
        indexes[line] = kind_of(out, value_starts, count, table)
        count += indexes[line] == count
    return count


@inline
def _copy(text: Bytes, start: int, end: int, out: Bytes, size: int) -> int:
    for at in range(end - start):
        out[size + at] = text[start + at] if text[start + at] != _NEWLINE else _SPACE
    return size + end - start


@inline
def _copy_route(text: Bytes, start: int, end: int, out: Bytes, size: int) -> int:
    """Without its query, or a slash at its end. A URL keeps its `://host`, which the secret rules need."""
    at, last = start, min(end, start + MAX_VALUE_BYTES)
    while at < last and (is_in(text[at], LETTER) or text[at] == _COLON):
        at += 1
    if at + 1 < last and text[at] == _SLASH and text[at + 1] == _SLASH:
        start = at + 2
        while start < last and text[start] != _SLASH and not is_in(text[start], ENDS_ROUTE):
            start += 1
        out[size] = _COLON
        size = _copy(text, at, start, out, size + 1)
    first = size
    for _ in range(MAX_ROUTE_PARTS):
        leads = start < last and text[start] == _SLASH
        while start < last and text[start] == _SLASH:
            start += 1
        at = start
        while at < last and text[at] != _SLASH and not is_in(text[at], ENDS_ROUTE):
            at += 1
        if at == start:
            break
        out[size] = _SLASH
        size += leads
        if at == last < end or _is_id(text, start, at):
            out[size] = _HIDDEN
            size += 1
        else:
            size = _copy(text, start, at, out, size)
        start = at
    if size == first:
        out[size] = _SLASH
        size += 1
    return size


@inline
def _is_id(text: Bytes, start: int, end: int) -> bool:
    """Whether a part of a path has a digit, looks random, or holds what no name does. `v2` is a name."""
    length, digits, capitals, hexes = end - start, 0, 0, 0
    for at in range(start, end):
        if not is_in(text[at], DIGIT | LETTER | IN_NAMES) or text[at] == _HIDDEN:
            return True
        digits += is_in(text[at], DIGIT)
        capitals += is_in(text[at], LETTER) and not text[at] & SMALL
        hexes += is_in(text[at], HEX)
    if digits:
        return not (
            1 < length <= _LONGEST_VERSION_BYTES and text[start] == _V and is_in(text[start + 1], DIGIT)
        )
    is_random = hexes == length or 4 * capitals > length
    return length > _LONGEST_PART_BYTES or (is_random and length >= _SHORTEST_RANDOM_BYTES)
