"""Every row of a file is a record: JSON fields and numeric arrays, under a checksum."""

import json
import math
import zlib
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeVar

import numpy as np

from reverie.substrate.snapshot import Columns

Fields = dict[str, Any]
T = TypeVar("T")

# Little-endian numbers only, so a file means the same on every machine and cannot hold objects.
DTYPES = {
    dtype.str: dtype
    for dtype in map(
        np.dtype, ["?", "i1", "u1", "<i2", "<u2", "<i4", "<u4", "<i8", "<u8", "<f2", "<f4", "<f8"]
    )
}

_to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False).encode


class Record(NamedTuple):
    head: bytes  # JSON: [fields, [[name, dtype, shape], ...]]
    body: bytes  # the arrays end to end, in C order
    crc: int

    @property
    def size_bytes(self) -> int:
        return len(self.head) + len(self.body)


def encode(fields: Fields, arrays: Mapping[str, Any] | None = None) -> Record:
    layout, parts = [], []
    for name, array in (arrays or {}).items():
        part = np.asarray(array, DTYPES[array.dtype.str.replace(">", "<")], order="C")
        layout.append((name, part.dtype.str, part.shape))
        parts.append(part.data)
    head, body = _to_json((fields, layout)).encode(errors="surrogatepass"), b"".join(parts)
    return Record(head, body, zlib.crc32(body, zlib.crc32(head)))


def decode(record: Record) -> tuple[Fields, Columns]:
    head, body, crc = record
    if zlib.crc32(body, zlib.crc32(head)) != crc:
        raise ValueError("a checksum does not match")
    fields, layout = json.loads(head)
    arrays, start = {}, 0
    for name, dtype, shape in layout:
        count = math.prod(map(natural, shape))
        # The copy is aligned and writable, as compiled code expects.
        arrays[typed(name, str)] = array = (
            np.frombuffer(body, DTYPES[dtype], count, start).reshape(shape).copy()
        )
        start += array.nbytes
    if start != len(body):
        raise ValueError("a record has bytes left over")
    return typed(fields, dict), arrays


def typed(value: Any, kind: type[T]) -> T:
    """Checks a value that was read from a file."""
    if type(value) is not kind:
        raise ValueError(f"found {type(value).__name__} in place of {kind.__name__}")
    return value


def natural(value: Any) -> int:
    """Checks a count or a position that was read from a file."""
    if not 0 <= typed(value, int) < 1 << 63:
        raise ValueError("a count is out of range")
    return int(value)
