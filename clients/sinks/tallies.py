"""Counting by hashes, for the sinks that look at whole keys. Arrow's hash tables are quicker than sorting."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reverie.substrate.arithmetic import GOLDEN
from reverie.substrate.compiled import Array


def numbered(values: Array) -> tuple[Array, Array]:
    """The distinct values in order of appearance, and the number of each value among them."""
    encoded = pa.array(values).dictionary_encode()
    return encoded.dictionary.to_numpy(), encoded.indices.to_numpy()


def places_in(values: Array, wanted: Array) -> Array:
    """Where each value first comes among the wanted ones; or, if it does not, their length."""
    places: Array = pc.index_in(pa.array(values), pa.array(wanted)).fill_null(len(wanted)).to_numpy()
    return places


def joint(first: Array, second: Array) -> Array:
    """A hash of each pair."""
    mixed: Array = (first.astype(np.uint64) + GOLDEN) * GOLDEN
    mixed ^= (mixed >> np.uint64(32)) ^ second.astype(np.uint64)
    mixed *= GOLDEN
    mixed ^= mixed >> np.uint64(32)
    return mixed


def groups(numbers: Array, values: Array, count: int) -> list[Array]:
    """The values that have each number below `count`, in their order."""
    order = np.argsort(numbers.astype(np.min_scalar_type(count)), kind="stable")
    return np.split(values[order], np.cumsum(np.bincount(numbers, minlength=count)[:count]))[:count]
