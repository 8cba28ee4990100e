"""Reads a request's query. A long list is shown a part at a time, and keeps its place in a parameter."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from reverie.substrate.errors import InvalidInput

Query = Mapping[str, str]
PAGE_ROWS = 25


class Paged(NamedTuple):
    rows: Sequence[Any]
    parameter: str
    first: int
    total: int
    size: int


def paged(rows: Sequence[Any], query: Query, parameter: str, size: int = PAGE_ROWS) -> Paged:
    """A list that has shrunk below the place shows its last part."""
    first = min(whole_number(query, parameter), max(len(rows) - 1, 0) // size * size)
    return Paged(rows[first : first + size], parameter, first, len(rows), size)


def whole_number(query: Query, name: str) -> int:
    text = query.get(name, "0")
    if not (text.isascii() and text.isdecimal() and len(text) < 19):  # so that it fits 64 bits
        raise InvalidInput(f"{name} must be a whole number")
    return int(text)


def one_of(choices: Mapping[str, Any], query: Query, name: str) -> str:
    """The first, unless the query says."""
    if (chosen := query.get(name) or next(iter(choices))) not in choices:
        raise InvalidInput(f"{name} must be one of {', '.join(choices)}")
    return chosen
