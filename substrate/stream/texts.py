"""Checks and hashes the caller's strings where they lie, through Python's stable C interface.

A Python loop or a dictionary over the tokens would take as long as learning them.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numpy.typing import NDArray

from reverie.substrate.arithmetic import GOLDEN, Hash, mix
from reverie.substrate.compiled import Array, gil_kernel, inline, operation, prefetch, signed
from reverie.substrate.errors import InvalidInput, LimitExceeded
from reverie.substrate.limits import MAX_ATTRIBUTE_BYTES, MAX_KEY_BYTES, MAX_TOKEN_BYTES
from reverie.substrate.tokens import END, END_INDEX, Column

END_HASH = np.uint64(2)
_RESERVED_HASHES = np.uint64(3)  # no text hashes below this
EMPTY_HASH = _RESERVED_HASHES  # of the empty string
NO_INDEXES = np.empty(0, np.int32)
_FEW = 32
_LONG_COLUMN = 256
_NOTHING = object()
# For each noun: what may stand in for a text, and has END_HASH; and the longest text.
_KINDS: dict[str, tuple[object, int]] = {
    "token": (END, MAX_TOKEN_BYTES),
    "key": (_NOTHING, MAX_KEY_BYTES),
    "source": (_NOTHING, MAX_TOKEN_BYTES),
    "value": (None, MAX_ATTRIBUTE_BYTES),
}

list_item = types.ExternalFunction("PyList_GetItem", types.intp(types.intp, types.intp))
_clear_error = types.ExternalFunction("PyErr_Clear", types.void())


@operation(lambda item: types.UniTuple(types.intp, 2)(types.intp))
def _utf8(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    word = arguments[0].type
    shape = ir.FunctionType(word, [word, word.as_pointer()])
    function = cgutils.get_or_insert_function(builder.module, shape, "PyUnicode_AsUTF8AndSize")
    size = cgutils.alloca_once_value(builder, word(0))
    address = builder.call(function, [arguments[0], size])
    return context.make_tuple(builder, signature.return_type, [address, builder.load(size)])


def _loader(bits: int) -> Any:
    @operation(lambda address: types.uint64(types.intp))
    def load(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value = builder.load(builder.inttoptr(arguments[0], ir.IntType(bits).as_pointer()), align=1)
        return builder.zext(value, ir.IntType(64))

    return load


byte_at, _word_at = _loader(8), _loader(64)


@inline
def utf8(item: int) -> tuple[int, int]:
    """The address and size of a Python string's bytes. The size is -1 for anything else."""
    address, size = _utf8(item) if item else (0, 0)
    if not address:
        _clear_error()
        return 0, -1
    return address, size


@inline
def _hash(address: int, size: int) -> Hash:
    """Part of the storage format."""
    state, last = np.uint64(size) * GOLDEN, np.uint64(0)
    if size < 8:
        for at in range(size):
            last |= byte_at(address + at) << np.uint64(8 * at)
    else:
        for at in range(0, size - 8, 8):
            state = mix(state ^ _word_at(address + at))
        last = _word_at(address + size - 8)
    return max(mix(state ^ last), _RESERVED_HASHES)


@gil_kernel
def _hash_items(items: int, end: int, max_bytes: int, hashes: Array) -> int:
    """Returns the place of the first bad item, or -1."""
    for at in range(len(hashes)):
        ahead = list_item(items, min(at + 12, len(hashes) - 1))  # strings are scattered over the heap
        prefetch(ahead)
        prefetch(ahead + 64)
        item = list_item(items, at)
        if item and item == end:
            hashes[at] = END_HASH
            continue
        address, size = utf8(item)
        if not 0 <= size <= max_bytes:
            return at
        hashes[at] = _hash(address, size)
    return -1


@dataclass(slots=True, eq=False)
class Texts(Sequence[Any]):
    """Checked strings. Text `i` is `items[indexes[i]]`, or `items[i]` if there are no indexes."""

    items: list[Any]
    indexes: Array
    hashes: Array

    def __len__(self) -> int:
        return len(self.hashes)

    def __getitem__(self, at: Any) -> Any:
        """One text; or, for a slice, a mask or an array of places, those texts."""
        if isinstance(at, int | np.integer):
            return self.items[self.indexes[at] if len(self.indexes) else at]
        if not len(self.indexes) and isinstance(at, slice):
            return Texts(self.items[at], NO_INDEXES, self.hashes[at])
        indexes = self._places()[at]
        return Texts(self.items if len(indexes) else [], indexes, self.hashes[at])

    def __iter__(self) -> Iterator[Any]:
        return map(self.items.__getitem__, self.indexes.tolist()) if len(self.indexes) else iter(self.items)

    def _places(self) -> Array:
        return self.indexes if len(self.indexes) else np.arange(len(self), dtype=np.int32)

    @property
    def ends(self) -> NDArray[np.bool_]:
        """Which are END or, of an attribute's values, missing."""
        return np.equal(self.hashes, END_HASH)

    def column(self) -> Column:
        """With each distinct text once, in order of appearance."""
        size = len(self.hashes)
        if size == 1 and self.hashes[0] != END_HASH:
            return Column([self[0]], np.zeros(1, np.int32))
        firsts, indexes = self._numbered(self.hashes)
        places = self.indexes[firsts] if len(self.indexes) else firsts
        return Column([self.items[at] for at in places.tolist()], indexes)

    def first_places(self) -> Array:
        """Where each distinct text first comes, in order."""
        return self._numbered(self.hashes)[0]

    def last_places(self) -> Array:
        """Where each distinct text comes for the last time, in order."""
        return len(self) - 1 - self._numbered(self.hashes[::-1])[0][::-1].astype(np.int64)

    def _numbered(self, hashes: Array) -> tuple[Array, Array]:
        """Where each distinct hash first comes, and the number of each in that order."""
        firsts, indexes = np.empty((2, len(hashes)), np.int32)
        table = np.zeros(2 << min(len(hashes), len(self.items)).bit_length(), np.int32)
        return firsts[: _number(np.ascontiguousarray(hashes), table, firsts, indexes)], indexes

    @staticmethod
    def repeat(text: Any, noun: str, count: int) -> "Texts":
        return Texts([text], np.zeros(count, np.int32), read([text], noun).hashes.repeat(count))

    @staticmethod
    def join(parts: Sequence["Texts"]) -> "Texts":
        items: list[Any] = []
        starts: dict[int, int] = {}  # slices of one list share its items
        for part in parts:
            if id(part.items) not in starts:
                starts[id(part.items)] = len(items)
                items += part.items
        places = [part._places() + np.int32(starts[id(part.items)]) for part in parts]
        return Texts(items, np.concatenate(places), np.concatenate([part.hashes for part in parts]))


def read(given: Iterable[Any], noun: str) -> Texts:
    """Check and hash tokens, keys, sources or an attribute's categories, as `noun` says."""
    if type(given) is list:
        return _read_list(given, noun)
    if type(given) is Texts:
        return given
    if isinstance(given, Column):
        return _read_column(given, noun)
    return read_arrow(given, noun) or _read_list(as_list(given, f"{noun}s"), noun)


def read_arrow(given: Any, noun: str) -> Texts | None:
    """A long pandas, polars or Arrow column of strings, without making an object of each. Else None."""
    is_arrow = hasattr(given, "__arrow_c_stream__") or hasattr(given, "__arrow_c_array__")
    if (
        not is_arrow
        or not hasattr(given, "__len__")
        or hasattr(given, "columns")
        or len(given) < _LONG_COLUMN
    ):
        return None
    import pyarrow as pa

    # The slow way says what is wrong, and where.
    with suppress(pa.ArrowException, InvalidInput, UnicodeError, OverflowError):
        column = pa.chunked_array([given] if isinstance(given, pa.Array) else given)
        kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
        if kind in (pa.string(), pa.large_string(), pa.string_view()):
            coded = column.dictionary_encode().combine_chunks()
            if coded.null_count <= (len(coded) - 1 if noun == "value" else 0):
                indexes = coded.indices.cast(pa.int32()).fill_null(END_INDEX).to_numpy()
                return _read_column(Column(coded.dictionary.to_pylist(), indexes), noun)
    return None


def as_list(given: Any, what: str) -> list[Any]:
    """The items of a sequence, an iterator or one column of a table."""
    kind = type(given).__name__
    if isinstance(given, str | bytes | bytearray) or not isinstance(given, Iterable):
        hint = ": write [text] for one, or list(text) for its characters" if isinstance(given, str) else ""
        raise InvalidInput(f"{what} must be a sequence of strings, not one {kind}{hint}")
    if isinstance(given, Mapping | set | frozenset):
        raise InvalidInput(f"{what} must be a sequence, in order, and not a {kind}")
    if hasattr(given, "columns") or getattr(given, "ndim", 1) != 1:
        hint = "pass one of its columns, or give the table to reverie.clients.observe_table"
        raise InvalidInput(f"{what} must be one sequence, and not a whole {kind}: {hint}")
    if hasattr(given, "to_pylist"):  # Arrow
        return list(given.to_pylist())
    return given.tolist() if hasattr(given, "tolist") else list(given)


def _read_list(items: list[Any], noun: str) -> Texts:
    hashes = np.empty(len(items), np.uint64)
    stand_in, max_bytes = _KINDS[noun]
    at = _hash_items(id(items), id(stand_in), max_bytes, hashes)
    if at < 0:
        return Texts(items, NO_INDEXES, hashes)
    item = items[at]
    if _is_integer(item):
        return _read_list([str(each) if _is_integer(each) else each for each in items], noun)
    if not isinstance(item, str):
        raise InvalidInput(
            f"{noun} {at} must be a string, not {'END' if item is END else type(item).__name__}"
        )
    if len(item.encode(errors="replace")) > max_bytes:
        raise LimitExceeded(f"{noun} {at} is longer than the limit of {max_bytes} bytes")
    raise InvalidInput(f"{noun} {at} is not valid Unicode: it holds a lone surrogate")


def _is_integer(item: object) -> bool:
    return isinstance(item, int | np.integer) and not isinstance(item, bool) and abs(int(item)) < 1 << 256


def _read_column(column: Column, noun: str) -> Texts:
    indexes = column.indexes
    if indexes.ndim != 1 or indexes.dtype.kind not in "iu":
        raise InvalidInput(f"{noun} indexes must be a flat array of integers")
    stand_in = _KINDS[noun][0]
    least = 0 if stand_in is _NOTHING else END_INDEX
    # For a few items, Python is quicker than numpy.
    bounds = indexes.tolist() if len(indexes) <= _FEW else [indexes.min(), indexes.max()]
    if bounds and not least <= min(bounds) <= max(bounds) < len(column.values):
        raise InvalidInput(f"a {noun} index is outside the table of {len(column.values)} {noun}s")
    if len(indexes) <= max(_FEW, len(column.values) - 1):  # do not read strings that a slice leaves out
        return _read_list([column.values[at] if at >= 0 else stand_in for at in indexes.tolist()], noun)
    values, indexes = _read_list(list(column.values), noun), indexes.astype(np.int32)
    hashes = np.append(values.hashes, END_HASH).take(indexes)
    indexes[indexes == END_INDEX] = len(values)
    return Texts([*values.items, stand_in], indexes, hashes)


@gil_kernel
def _number(hashes: Array, table: Array, firsts: Array, indexes: Array) -> int:
    """Number the distinct hashes in order of appearance, and return how many there are."""
    count, mask = 0, len(table) - 1
    for at in range(len(hashes)):
        if hashes[at] == END_HASH:
            indexes[at] = END_INDEX
            continue
        probe = signed(hashes[at] & np.uint64(mask))
        while table[probe] and hashes[firsts[table[probe] - 1]] != hashes[at]:
            probe = (probe + 1) & mask
        if not table[probe]:
            firsts[count] = at
            count += 1
            table[probe] = count
        indexes[at] = table[probe] - 1
    return count


def pack(given: Iterable[Any], noun: str = "token") -> Column:
    """Check tokens (or keys, with `noun="key"`), and hold each distinct one once."""
    return read(given, noun).column()
