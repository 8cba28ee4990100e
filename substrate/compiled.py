"""How kernels are compiled, and the few machine operations that numba has no name for.

Kernels allocate nothing, so they run without reference counts, which would cost more than the learning.
Nothing uses `fastmath`: every processor must reach the same state.
"""

import mmap
import re
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import DTypeLike, NDArray

import reverie.substrate.compiler.compiling  # noqa: F401  (it listens from its import on)
from reverie.substrate.compiler.bundles import Bundle as Bundle

Function = TypeVar("Function", bound=Callable[..., Any])
Array = NDArray[Any]
Record = Any  # one row of a structured array; kernels get it by reference

# Casts for kernels. numba checks a signed index for being negative, mixes signed and unsigned integers into a
# float, and compiles a function anew for each literal that it is given.
signed = cast(Callable[[Any], int], np.int64)
index = cast(Callable[[Any], int], np.uint64)
real = cast(Callable[[Any], float], np.float64)
flag = cast(Callable[[Any], bool], np.bool_)

_HUGE_PAGE_BYTES = 2 << 20
_MADV_POPULATE_WRITE = 23
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}

# Our pipeline and cache use numba's internals. Any other version gets numba's own, which compile more slowly.
_TESTED_NUMBA = "0.68."
if numba.__version__.startswith(_TESTED_NUMBA):
    from reverie.substrate.compiler.cache import enable_cache
    from reverie.substrate.compiler.pipeline import Pipeline

    _OPTIONS["pipeline_class"] = Pipeline
else:

    def enable_cache(kernel: Any) -> None:
        with suppress(RuntimeError):  # there is nowhere to write
            kernel.enable_caching()


_IMPORT = re.compile(r"^from (reverie[\w.]*) import (\([^)]*|.*)", re.MULTILINE)


@cache
def _source_and_imports(module: str) -> tuple[bytes, list[str]]:
    """Empty for a package, or for a name that is not a module's."""
    package, _, rest = module.removeprefix("reverie.").partition(".")
    path = Path(__file__).parents[1] / package / f"{rest.replace('.', '/')}.py"
    if not path.is_file():
        return b"", []
    source, imports = path.read_bytes(), []
    for parent, names in _IMPORT.findall(source.decode()):
        imports += [parent, *(f"{parent}.{name}" for name in re.findall(r"\b[a-z_]+\b", names))]
    return source, imports


@cache
def stamp_of(module: str) -> int:
    """A checksum of a module and of all that it imports from Reverie, at any remove.

    numba's cache watches only a kernel's own file, yet a kernel bakes in other files' code and constants.
    """
    found, waiting = set(), [module]
    while waiting:
        if (name := waiting.pop()) not in found:
            found.add(name)
            waiting += _source_and_imports(name)[1]
    return zlib.crc32(b"".join(_source_and_imports(name)[0] for name in sorted(found)))


def _entry(**options: bool) -> Callable[[Function], Function]:
    def decorate(function: Function) -> Function:
        function.__qualname__ += f"_{stamp_of(function.__module__):08x}"
        enable_cache(dispatcher := numba.njit(**_OPTIONS, **options)(function))
        return cast(Function, dispatcher)

    return decorate


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL."""
    return _entry(nogil=True)(function)


def gil_kernel(function: Function) -> Function:
    """Compile a function that Python calls and that keeps the GIL: it is brief, or reads Python objects."""
    return _entry()(function)


def inline(function: Function) -> Function:
    """Compile a function into the kernels that call it."""
    return cast(Function, numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function))


def routine(function: Function) -> Function:
    """Compile a function that kernels call, and that is too large or too seldom run to be worth inlining."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def reserve(rows: int, dtype: DTypeLike, in_order: bool = False) -> Array:
    """A zeroed, page-aligned array that takes memory only where it has been written.

    One that is used `in_order` gains nothing from huge pages, which a virtual machine is slow to supply.
    """
    size = max(1, rows * np.dtype(dtype).itemsize)
    memory = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
    if size > _HUGE_PAGE_BYTES and not in_order and Path("/sys/kernel/mm/transparent_hugepage").exists():
        # Huge pages make random access faster, but would make a small substrate large.
        memory.madvise(mmap.MADV_NOHUGEPAGE, 0, _HUGE_PAGE_BYTES)
        memory.madvise(mmap.MADV_HUGEPAGE, _HUGE_PAGE_BYTES)
    return np.frombuffer(memory, dtype, rows)


def page_in(table: Array) -> None:
    """Take all of a reserved table's memory now. Page by page, as hashes land, costs three times as much."""
    with suppress(OSError):  # only Linux knows how
        cast(Any, table.base).obj.madvise(_MADV_POPULATE_WRITE)


def give_back(table: Array, kept_rows: int) -> None:
    """Free the pages of a reserved table that lie past these rows."""
    start = -(-kept_rows * table.itemsize // mmap.PAGESIZE) * mmap.PAGESIZE
    if start < table.nbytes:
        cast(Any, table.base).obj.madvise(mmap.MADV_DONTNEED, start)


def layout(**fields: Any) -> np.dtype[Any]:
    """A structured dtype, aligned as C would."""
    return np.dtype(list(fields.items()), align=True)


def operation(signature: Callable[..., Any]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Turn `emit(context, builder, signature, arguments)` into a function that kernels can call.

    `signature` takes the types of the arguments, and gives the operation's numba signature.
    """

    def decorate(emit: Callable[..., Any]) -> Callable[..., Any]:
        def one(context: Any, first: Any) -> Any:
            return signature(first), emit

        def two(context: Any, first: Any, second: Any) -> Any:
            return signature(first, second), emit

        return cast(Callable[..., Any], intrinsic(one if signature.__code__.co_argcount == 1 else two))

    return decorate


def _comparison(relation: str) -> Callable[..., Any]:
    @operation(lambda array, value: types.int64(array, array.dtype))
    def compare(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array, lanes = signature.args[0], signature.args[0].nitems
        vector = ir.VectorType(arguments[1].type, lanes)
        data = context.make_array(array)(context, builder, arguments[0]).data
        items = builder.load(builder.bitcast(data, vector.as_pointer()), align=1)
        wanted = builder.insert_element(vector(ir.Undefined), arguments[1], ir.IntType(32)(0))
        wanted = builder.shuffle_vector(wanted, wanted, ir.VectorType(ir.IntType(32), lanes)([0] * lanes))
        bits = builder.bitcast(builder.icmp_unsigned(relation, items, wanted), ir.IntType(lanes))
        return builder.zext(bits, ir.IntType(64))

    return compare


# Each compares a record's fixed-size array with a value in one step, and gives a bit for each item.
matches, at_most = _comparison("=="), _comparison("<=")


@operation(lambda target, source: types.void(target, source))
def copy_items(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Copy one record's fixed-size array into another's, in one move. numba would go item by item."""
    target, source = (
        context.make_array(array)(context, builder, value).data
        for array, value in zip(signature.args, arguments, strict=True)
    )
    vector = ir.VectorType(context.get_data_type(signature.args[0].dtype), signature.args[0].shape[0])
    items = builder.load(builder.bitcast(source, vector.as_pointer()), align=1)
    builder.store(items, builder.bitcast(target, vector.as_pointer()), align=1)
    return context.get_dummy_value()


@operation(lambda bits: types.int64(types.int64))
def lowest_bit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """The place of the lowest set bit; 64 if there is none."""
    return builder.cttz(arguments[0], ir.IntType(1)(0))


@operation(lambda bits: types.int64(types.int64))
def count_bits(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.ctpop(arguments[0])


@operation(lambda record: types.void(record))
def prefetch(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Start to bring a record, or what is at an address, into the cache."""
    word, pointer = ir.IntType(32), ir.IntType(8).as_pointer()
    shape = ir.FunctionType(ir.VoidType(), [pointer, word, word, word])
    function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], shape)
    as_pointer = builder.inttoptr if isinstance(signature.args[0], types.Integer) else builder.bitcast
    builder.call(function, [as_pointer(arguments[0], pointer), word(0), word(3), word(1)])
    return context.get_dummy_value()


@operation(lambda value: types.int64(types.float64))
def float_bits(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.bitcast(arguments[0], ir.IntType(64))


@operation(lambda bits: types.float64(types.int64))
def bits_float(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.bitcast(arguments[0], ir.DoubleType())
