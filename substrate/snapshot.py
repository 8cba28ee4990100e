"""A substrate's logical state, as handed to and from storage."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from numpy.typing import NDArray

# Raise this whenever the same tokens and ticks would lead to another state.
ENGINE_VERSION = 1

Columns = dict[str, NDArray[Any]]  # plain numeric arrays with the same number of rows
Chunk = tuple[str, Columns]  # a table's name and a few megabytes of its rows


class Snapshot(NamedTuple):
    """`chunks` is read once, in order, so that neither saving nor loading holds a second copy of the pool.

    A snapshot taken from a substrate is lazy: read it through before the substrate changes.
    """

    header: dict[str, Any]  # JSON values only
    chunks: Iterable[Chunk]
