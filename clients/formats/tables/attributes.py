"""Makes attributes of a finished table's other columns. Each is judged whole, so they wait in a file."""

import hashlib
import tempfile
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from reverie.clients.blocks import Integers
from reverie.clients.formats.tables import kinds
from reverie.clients.formats.tables.cells import clean
from reverie.clients.formats.tables.columns import names_hindsight
from reverie.clients.formats.tables.layout import Layout
from reverie.clients.formats.tables.rows import Rows, equals, lengths
from reverie.substrate.columns import Attribute
from reverie.substrate.limits import MAX_ATTRIBUTES
from reverie.substrate.stream.texts import Texts, read

MEMORY_BYTES = 16 << 20  # more than this moves to a temporary file
_KEY, _TOKEN = "\0key", "\0token"
_SCHEMA = pa.schema([("cells", pa.string())])


class _Chunk(NamedTuple):
    """Some rows of a column, in the file: their distinct values, and then the number of each row's."""

    first_row: int
    rows: int
    offset: int
    values_bytes: int


class FinishedAttributes(kinds.ColumnChoices):
    def __init__(self) -> None:
        super().__init__()
        self._file = tempfile.SpooledTemporaryFile(MEMORY_BYTES)  # noqa: SIM115
        self.count = 0  # of rows
        self._chunks: dict[str, list[_Chunk]] = defaultdict(list)
        self._chosen: dict[str, tuple[Attribute, NDArray[Any]]] = {}  # distinct values, and each row's number

    def close(self) -> None:
        self._file.close()

    def add(self, rows: Rows, layout: Layout) -> dict[str, Attribute]:
        """Nothing can be told before the last row."""
        columns = {_KEY: rows.keys, _TOKEN: rows.tokens} if rows.others or self._chunks else {}
        for name, cells in (columns | rows.others).items():
            distinct = cells.dictionary_encode()  # so that a long text that repeats is held once
            data = pa.record_batch([distinct.dictionary], schema=_SCHEMA).serialize()
            codes = _narrow(np.asarray(distinct.indices), len(distinct.dictionary))
            self._chunks[name].append(_Chunk(self.count, len(codes), self._file.tell(), data.size))
            self._file.writelines([data, codes.data])
        self.count += len(rows.lines)
        return {}

    def choose(self, layout: Layout) -> None:
        if not self._chunks:
            return
        keys = self._load(_KEY)[1] if layout.key else None
        seen = {_digest(*self._load(name)) for name in (_KEY, _TOKEN)}
        for name in layout.others:
            if name in layout.other_times:
                continue
            reason = kinds.TOO_MANY if self.is_full(layout) else kinds.fault_of_name(name)
            if reason := reason or self._consider(name, layout, keys, seen):
                self.left_out[name] = reason
        self.close()

    def at(self, rows: Integers) -> dict[str, Attribute]:
        """Those of the rows at these places in the file."""
        return {name: values[codes[rows]] for name, (values, codes) in sorted(self._chosen.items())}

    def _consider(self, name: str, layout: Layout, keys: Integers | None, seen: set[bytes]) -> str | None:
        """Takes the column, or says why not."""
        values, codes = self._load(name)
        blank, digest = equals(values, ""), _digest(values, codes)
        numbers = None if name in layout.requests.values() else kinds.as_numbers(name, values)
        if not layout.is_wanted(name):
            if len(values) == 1:
                return kinds.CONSTANT
            if digest in seen:
                return kinds.COPY
            by_key = None if keys is None else kinds.keys_with_each(keys, codes, ~blank[codes])
            if fault := kinds.fault_of_values(
                name, values, np.bincount(codes) if by_key is None else by_key, numbers
            ):
                return fault
            if by_key is not None and names_hindsight(name):
                return kinds.HINDSIGHT
            self.per_key += [name] * (by_key is not None)
        seen.add(digest)
        self.used[name] = numbers is not None
        self._chosen[layout.renamed.get(name, name)] = (
            categories(values) if numbers is None else numbers,
            _set_aside(codes, len(values)),
        )
        return None

    def _load(self, name: str) -> tuple[pa.Array, Integers]:
        """A column's distinct values, in order of appearance, and the number of each row's."""
        values, codes, count, rows = [], np.zeros(self.count, np.int32), 0, 0
        for chunk in [*self._chunks[name], _Chunk(self.count, 0, 0, 0)]:
            if chunk.first_row > rows:  # these rows lack the column
                values.append(pa.array([""]))
                codes[rows : chunk.first_row], count = count, count + 1
            if chunk.rows:
                self._file.seek(chunk.offset)
                own = pa.ipc.read_record_batch(
                    pa.py_buffer(self._file.read(chunk.values_bytes)), _SCHEMA
                ).column(0)
                kind, rows = np.min_scalar_type(len(own)), chunk.first_row + chunk.rows
                codes[chunk.first_row : rows] = np.frombuffer(
                    self._file.read(chunk.rows * kind.itemsize), kind
                )
                codes[chunk.first_row : rows] += count
                values.append(own)
                count += len(own)
        encoded = pa.chunked_array(values).cast(pa.large_string()).dictionary_encode()
        return encoded.chunks[-1].dictionary, np.concatenate([each.indices for each in encoded.chunks])[codes]


def _narrow(codes: Integers, distinct: int) -> NDArray[Any]:
    return codes.astype(np.min_scalar_type(distinct))


def categories(values: pa.Array) -> Texts:
    return read([text or None for text in clean(values.to_pylist(), "attribute")], "value")


def _digest(values: pa.Array, codes: Integers) -> bytes:
    digest = hashlib.sha256(codes.tobytes() + lengths(values).tobytes())
    digest.update(values.buffers()[2] or b"")
    return digest.digest()


def _set_aside(codes: Integers, distinct: int) -> NDArray[Any]:
    """As small as they can be; and those of a large table in a file, so that its width costs no memory."""
    narrow = _narrow(codes, distinct)
    if narrow.nbytes * MAX_ATTRIBUTES <= MEMORY_BYTES:
        return narrow
    with tempfile.TemporaryFile() as file:
        narrow.tofile(file)
        return np.memmap(file, narrow.dtype, "r").view(np.ndarray)
