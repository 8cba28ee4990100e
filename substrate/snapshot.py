"""A substrate's logical state, as handed to and from storage."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray
from pydantic import TypeAdapter, ValidationError

from reverie.substrate.errors import DamagedFile

# Raise this whenever the same tokens and ticks would lead to another state.
ENGINE_VERSION = 4

_CHUNK_BYTES = 256 << 10

Columns = dict[str, NDArray[Any]]  # plain numeric arrays with the same number of rows
Chunk = tuple[str, Columns]  # a table's name and a few megabytes of its rows


class Snapshot(NamedTuple):
    """`chunks` is read once, in order, so that neither saving nor loading holds a second copy of the pool.

    A snapshot taken from a substrate is lazy: read it through before the substrate changes.
    """

    header: dict[str, Any]  # JSON values only
    chunks: Iterable[Chunk]


def chunks_of(name: str, rows: NDArray[Any], fields: Sequence[str] | None = None) -> Iterator[Chunk]:
    """A table, from a structured array. A plain array becomes one column, `value`."""
    step = max(1, _CHUNK_BYTES // rows.itemsize)
    for start in range(0, len(rows), step):
        part = rows[start : start + step]
        names = fields or rows.dtype.names
        yield (
            name,
            {field: np.ascontiguousarray(part[field]) for field in names} if names else {"value": part},
        )


def require(condition: Any, what: str) -> None:
    """Kernels check no bounds, so all that they index with is checked as it is loaded."""
    if not condition:
        raise DamagedFile(f"the stored substrate is damaged: bad {what}")


class Reader:
    """Reads tables back, in the order in which they were written. A table that is not next has no rows."""

    def __init__(self, chunks: Iterable[Chunk]) -> None:
        self._chunks = iter(chunks)
        self._next = next(self._chunks, None)

    def has(self, name: str) -> bool:
        """Whether this table is next."""
        return self._next is not None and self._next[0] == name

    def parts(
        self, name: str, dtype: DTypeLike, max_rows: int, fields: Sequence[str] | None = None
    ) -> Iterator[NDArray[Any]]:
        """Each chunk as an array like the one given to `chunks_of`. Fields that were left out are zero."""
        while self._next and self.has(name):
            columns = self._next[1]
            names = fields or np.dtype(dtype).names
            require(columns and set(columns) <= set(names or ["value"]), f"columns in {name}")
            count = len(np.atleast_1d(next(iter(columns.values()))))
            max_rows -= count
            require(max_rows >= 0, f"size of {name}")
            rows = np.zeros(count, dtype)
            for field, column in columns.items():
                target = rows[field] if names else rows
                require(column.shape == target.shape and column.dtype == target.dtype, f"{name}.{field}")
                require(column.dtype.kind != "f" or np.isfinite(column).all(), f"{name}.{field}")
                target[...] = column
            yield rows
            self._next = next(self._chunks, None)

    def table(
        self, name: str, dtype: DTypeLike, max_rows: int, fields: Sequence[str] | None = None
    ) -> NDArray[Any]:
        return np.concatenate([np.zeros(0, dtype), *self.parts(name, dtype, max_rows, fields)], dtype=dtype)

    def into(self, name: str, target: NDArray[Any], fields: Sequence[str] | None = None) -> None:
        """Read a table that has exactly the rows of `target`."""
        rows = self.table(name, target.dtype, len(target), fields)
        require(len(rows) == len(target), f"size of {name}")
        chosen = list(fields) if fields else ...
        target[chosen] = rows[chosen]

    def finish(self) -> None:
        require(self._next is None, "order of tables")


Item = TypeVar("Item")

_MAX_BYTES = 1 << 20


def save_list(name: str, kind: type[list[Item]], items: list[Item]) -> Iterator[Chunk]:
    if items:
        yield from chunks_of(name, np.frombuffer(TypeAdapter(kind).dump_json(items), np.uint8))


def load_list(name: str, kind: type[list[Item]], reader: Reader) -> list[Item]:
    if not reader.has(name):
        return []
    try:
        return TypeAdapter(kind).validate_json(reader.table(name, np.uint8, _MAX_BYTES).tobytes())
    except ValidationError:
        raise DamagedFile(f"the stored substrate is damaged: bad {name}") from None
