"""The one type that carries events: from a format or a caller, to the engine, the journal and the wire."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from reverie.substrate.errors import InvalidInput
from reverie.substrate.stream.texts import END_HASH, Texts, read
from reverie.substrate.tokens import END

Lines = Sequence[int] | NDArray[np.int64]
EventColumn = Texts | NDArray[Any]


@dataclass(slots=True, eq=False)
class Events:
    """Columns of one length. Make one with `of`, which checks them; whoever is handed one need not."""

    tokens: Texts
    keys: Texts | None = None  # None: the unkeyed stream
    source: str = ""  # where they came from...
    lines: NDArray[np.int64] | None = None  # ...and where each starts there, counted from 1

    @classmethod
    def of(
        cls,
        tokens: Iterable[Any],
        keys: Iterable[Any] | None = None,
        source: str = "",
        lines: Lines | None = None,
    ) -> Self:
        events = cls(
            read(tokens, "token"),
            None if keys is None else read(keys, "key"),
            _source(source),
            None if lines is None else _lines(lines),
        )
        count = len(events.tokens.hashes)
        for name, column in events.columns().items() if keys is not None or lines is not None else ():
            if len(column) != count:
                raise InvalidInput(
                    f"there are {count} tokens but {len(column)} {name}: give one for each token"
                )
        return events

    @property
    def line_numbers(self) -> NDArray[np.int64]:
        """0 where it is not known."""
        return np.zeros(len(self), np.int64) if self.lines is None else self.lines

    def columns(self) -> dict[str, EventColumn]:
        """Those that it has, by the names that the journal gives them."""
        columns: dict[str, EventColumn | None] = {
            "tokens": self.tokens,
            "keys": self.keys,
            "lines": self.lines,
        }
        return {name: column for name, column in columns.items() if column is not None}

    def with_columns(self, columns: Mapping[str, Any]) -> "Events":
        return Events(source=self.source, **columns)

    def __len__(self) -> int:
        return len(self.tokens.hashes)

    def __getitem__(self, at: slice | NDArray[Any]) -> "Events":
        """Some of them: a slice, a mask, or an array of places."""
        return self.with_columns({name: column[at] for name, column in self.columns().items()})

    def ends(self) -> "Events":
        """An END for each of them, with its key and at its place."""
        tokens = Texts([END], np.zeros(len(self), np.int32), np.full(len(self), END_HASH))
        return replace(self, tokens=tokens)

    @staticmethod
    def join(parts: Sequence["Events"]) -> "Events":
        """End to end. They have one source, and the same columns."""
        tables = [part.columns() for part in parts]
        return parts[0].with_columns({name: _join([table[name] for table in tables]) for name in tables[0]})


def _join(parts: list[Any]) -> EventColumn:
    return Texts.join(parts) if isinstance(parts[0], Texts) else np.concatenate(parts)


def _source(source: str) -> str:
    if source != "":
        if not isinstance(source, str):
            raise InvalidInput("source must be a string")
        read([source], "source")
    return source


def _lines(lines: Lines) -> NDArray[np.int64]:
    numbers = np.asarray(lines)
    if numbers.ndim != 1 or (numbers.size and numbers.dtype.kind not in "iu"):
        raise InvalidInput("lines must be a sequence of whole numbers")
    return numbers.astype(np.int64)
