"""A table that numbers strings as they come. It holds the vocabulary, and the keys.

Strings are told apart by their 64-bit hashes. Rows are only appended; `keep` drops and renumbers them.
"""

import numpy as np

from reverie.substrate.arithmetic import Hash
from reverie.substrate.compiled import (
    Array,
    Bundle,
    gil_kernel,
    index,
    inline,
    layout,
    prefetch,
    reserve,
    routine,
    signed,
)
from reverie.substrate.stream.texts import byte_at

_ROW = layout(hash="u8", start="i8", size="i8")
_HEAD = layout(count="i8", text_bytes="i8", index_size="i8")
_LEAST_INDEX_SIZE = 256
SPARE_ROWS = 16  # past the last that can be added, for passing use


class Strings(Bundle):
    head: Array
    rows: Array
    text: Array  # the UTF-8 of all rows, end to end
    lookup: Array  # open addressing; holds a row plus one. Only its first `index_size` entries are in use.


def new_strings(rows: int, text_bytes: int) -> Strings:
    head = np.array([(0, 0, _LEAST_INDEX_SIZE)], _HEAD)
    lookup = reserve(max(_LEAST_INDEX_SIZE, 4 << rows.bit_length()), np.uint32)
    return Strings(head, reserve(rows + SPARE_ROWS, _ROW), reserve(text_bytes, np.uint8), lookup)


@inline
def _probe(strings: Strings, wanted: Hash) -> int:
    mask = strings.head[0].index_size - 1
    probe = signed(wanted & np.uint64(mask))
    while strings.lookup[probe] and strings.rows[strings.lookup[probe] - 1].hash != wanted:
        probe = (probe + 1) & mask
    return int(probe)


@inline
def find(strings: Strings, wanted: Hash) -> int:
    """The row with this hash, or -1."""
    return int(signed(strings.lookup[_probe(strings, wanted)]) - 1)


@inline
def fetch(strings: Strings, wanted: Hash) -> None:
    """Prepare for a `find` that is to come."""
    prefetch(strings.lookup.ctypes.data + (wanted & index(strings.head[0].index_size - 1)) * index(4))


@gil_kernel
def _reindex(strings: Strings) -> None:
    head = strings.head[0]
    while head.index_size < 3 * head.count:
        head.index_size *= 2
    for probe in range(head.index_size):
        strings.lookup[probe] = 0
    for row in range(head.count):
        strings.lookup[_probe(strings, strings.rows[row].hash)] = row + 1


@inline
def has_room(strings: Strings, size: int) -> bool:
    head = strings.head[0]
    return bool(head.count + SPARE_ROWS < len(strings.rows) and head.text_bytes + size <= len(strings.text))


@routine
def add(strings: Strings, hashed: Hash, address: int, size: int) -> int:
    """Append a string for which there is room, and return its row."""
    head = strings.head[0]
    row = strings.rows[head.count]
    row.hash, row.start, row.size = hashed, head.text_bytes, size
    for at in range(size):
        strings.text[row.start + at] = byte_at(address + at)
    head.text_bytes += size
    head.count += 1
    strings.lookup[_probe(strings, hashed)] = head.count
    if 3 * head.count > head.index_size:
        _reindex(strings)
    return int(head.count - 1)


@gil_kernel
def _gather(strings: Strings, rows: Array, text: Array) -> None:
    end = 0
    for row in rows:
        for at in range(strings.rows[row].size):
            text[end + at] = strings.text[strings.rows[row].start + at]
        end += strings.rows[row].size


def in_use(strings: Strings) -> Array:
    return strings.rows[: strings.head["count"][0]]


def text_of(strings: Strings, row: int) -> str:
    _, start, size = strings.rows.item(row)
    return str(strings.text.data[start : start + size], "utf-8")


def extract(strings: Strings, rows: Array) -> tuple[Array, Array, Array]:
    """The hashes, sizes and joined text of these rows."""
    sizes = strings.rows["size"][rows]
    text = np.empty(sizes.sum(), np.uint8)
    _gather(strings, rows, text)
    return strings.rows["hash"][rows], sizes, text


def fill(strings: Strings, hashes: Array, sizes: Array, text: Array) -> None:
    """Make these the table's only rows."""
    rows = strings.rows[: len(hashes)]
    rows["hash"], rows["size"], rows["start"] = hashes, sizes, np.cumsum(sizes) - sizes
    strings.text[: len(text)] = text
    strings.head[0] = len(hashes), len(text), _LEAST_INDEX_SIZE
    _reindex(strings)


def keep(strings: Strings, rows: Array) -> None:
    """`rows` must rise, so that the text can move down where it lies."""
    _gather(strings, rows, strings.text)
    sizes = strings.rows["size"][rows]
    fill(strings, strings.rows["hash"][rows], sizes, strings.text[: sizes.sum()])
