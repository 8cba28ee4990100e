"""Reads protobuf's wire format a column at a time: the same field of many messages at once.

The protobuf library makes a Python object of each value, which takes longer than learning from it. It also
refuses a whole request for one bad byte, and takes fifty times the size of a request full of empty records.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reverie.clients.blocks import Integers, Mask
from reverie.substrate.arithmetic import mix
from reverie.substrate.compiled import Array, gil_kernel, index, inline, signed
from reverie.substrate.errors import LimitExceeded

VARINT, FIXED_64, SIZED, FIXED_32 = 0, 1, 2, 5  # the wire types


@inline
def _varint(data: Array, at: int, end: int) -> tuple[int, int]:
    """Its value, and the place after it. That is past `end` if it is cut short."""
    value = shift = 0
    while at < end and shift < 64:
        byte = signed(data[index(at)])
        value |= (byte & 0x7F) << shift
        at, shift = at + 1, shift + 7
        if byte < 0x80:
            return value, at
    return 0, end + 1


@inline
def _fixed(data: Array, at: int, size: int) -> int:
    value = 0
    for place in range(size):
        value |= signed(data[index(at + place)]) << 8 * place
    return value


@inline
def _field(data: Array, at: int, end: int) -> tuple[int, int, int, int]:
    """Its number, its value if that is a number, and where its bytes start and end. Field 0 is damage."""
    tag, at = _varint(data, at, end)
    number, kind, value = max(tag >> 3, 0), tag & 7, 0
    if kind == SIZED:
        size, at = _varint(data, at, end)
        return (number, 0, at, at + size) if 0 <= size <= end - at else (0, 0, end, end)
    if kind == VARINT:
        value, at = _varint(data, at, end)
    elif kind == FIXED_64 and at + 8 <= end:
        value, at = _fixed(data, at, 8), at + 8
    elif kind == FIXED_32 and at + 4 <= end:
        value, at = _fixed(data, at, 4), at + 4
    else:
        at = end + 1
    return (number, value, at, at) if at <= end else (0, 0, end, end)


@gil_kernel
def _read_fields(data: Array, starts: Array, ends: Array, table: Array) -> None:
    """`table` is (value, start or end) by field number by message."""
    for row in range(len(starts)):
        at = starts[row]
        while at < ends[row]:
            number, value, start, at = _field(data, at, ends[row])
            if number < table.shape[1]:
                table[0, number, row], table[1, number, row], table[2, number, row] = value, start, at


@gil_kernel
def _read_repeated(data: Array, starts: Array, ends: Array, wanted: int, most: int, found: Array) -> int:
    """`found` is (owner, start or end) by item. Returns how many there are, or stops once they overflow."""
    count = 0
    for row in range(len(starts)):
        at, last = starts[row], count + most
        while at < ends[row] and count < last:
            number, _, start, at = _field(data, at, ends[row])
            if number == wanted:
                if count == found.shape[1]:
                    return count + 1
                found[0, count], found[1, count], found[2, count] = row, start, at
                count += 1
    return count


@gil_kernel
def _number(data: Array, starts: Array, ends: Array, table: Array, firsts: Array, indexes: Array) -> int:
    """Numbers the distinct parts. `table` is (hash or number + 1) by place. Returns how many there are."""
    count, mask = 0, table.shape[1] - 1
    for row in range(len(starts)):
        at, end = starts[row], ends[row]
        state = np.uint64(end - at)
        while at + 8 <= end:
            state, at = mix(state) ^ np.uint64(_fixed(data, at, 8)), at + 8
        code = signed(mix(mix(state) ^ np.uint64(_fixed(data, at, end - at))))
        probe = code & mask
        while table[1, probe] and table[0, probe] != code:
            probe = (probe + 1) & mask
        if not table[1, probe]:
            firsts[count] = row
            count += 1
            table[0, probe], table[1, probe] = code, count
        indexes[row] = table[1, probe] - 1
    return count


@dataclass(slots=True, eq=False)
class Parts:
    """Stretches of one buffer: messages of one type, or strings. One that is absent is empty."""

    raw: bytes
    starts: Integers
    ends: Integers

    @staticmethod
    def of(raws: list[bytes]) -> "Parts":
        bounds = np.cumsum([0, *map(len, raws)])
        return Parts(b"".join(raws), bounds[:-1], bounds[1:])

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, at: slice | NDArray[Any]) -> "Parts":
        return Parts(self.raw, self.starts[at], self.ends[at])

    @property
    def _arrays(self) -> tuple[Array, Integers, Integers]:
        return np.frombuffer(self.raw, np.uint8), self.starts, self.ends

    def fields(self, last: int) -> "Fields":
        """Those numbered up to `last`. Of one that is repeated, the last."""
        table = np.zeros((3, last + 1, len(self)), np.int64)
        _read_fields(*self._arrays, table)
        return Fields(self.raw, table)

    def repeated(self, number: int, each: int = 1 << 31, limit: int = 1 << 31) -> tuple["Parts", Integers]:
        """The first `each` items of a field in every message, and whose they are. Past `limit`, it raises."""
        room = min(16 * len(self) + 1024, each * len(self), limit)
        while (
            count := _read_repeated(*self._arrays, number, each, found := np.empty((3, room), np.int64))
        ) > room:
            if room == limit:
                raise LimitExceeded(f"a request may have at most {limit:,} records")
            room = min(8 * room, limit)
        return Parts(self.raw, found[1, :count], found[2, :count]), found[0, :count]

    def texts(self, most_bytes: int = 1 << 31) -> list[bytes]:
        raw, ends = self.raw, np.minimum(self.ends, self.starts + most_bytes)
        return [raw[start:end] for start, end in zip(self.starts.tolist(), ends.tolist(), strict=True)]

    def distinct(self) -> tuple["Parts", Integers]:
        """Each different one once, in order of appearance, and which of those each is."""
        firsts, indexes = np.empty((2, len(self)), np.int64)
        table = np.zeros((2, 2 << len(self).bit_length()), np.int64)
        return self[firsts[: _number(*self._arrays, table, firsts, indexes)]], indexes

    def ids(self, size: int) -> NDArray[np.uint8]:
        """A row of bytes for each. One of another size is no id, and gives zeros."""
        ids, fits = np.zeros((len(self), size), np.uint8), self.ends - self.starts == size
        if fits.any():
            windows = np.ndarray((len(self.raw) - size + 1, size), np.uint8, self.raw, strides=(1, 1))
            ids[fits] = windows[self.starts[fits]]
        return ids


@dataclass(slots=True, eq=False)
class Fields:
    """The fields of many messages, by number."""

    raw: bytes
    table: Integers

    @property
    def damaged(self) -> Mask:
        return self.has(0)

    def has(self, number: int) -> Mask:
        is_there: Mask = self.table[2, number] > 0
        return is_there

    def part(self, number: int) -> Parts:
        return Parts(self.raw, self.table[1, number], self.table[2, number])

    def integer(self, number: int) -> Integers:
        integers: Integers = self.table[0, number]
        return integers

    def double(self, number: int) -> NDArray[np.float64]:
        return self.integer(number).view(np.float64)
