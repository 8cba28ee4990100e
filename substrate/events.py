"""The one type that carries events: from a format or a caller, to the engine, the journal and the wire."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from reverie.substrate.columns import Attribute, Numbers, read_attributes, read_lines, read_times
from reverie.substrate.errors import InvalidInput
from reverie.substrate.stream.texts import Texts, read
from reverie.substrate.tokens import END

Lines = Sequence[int] | NDArray[np.int64]
EventColumn = Texts | NDArray[Any]
ATTRIBUTE = "attribute "  # before an attribute's name, among the other columns


@dataclass(slots=True, eq=False)
class Events:
    """Columns of one length. Make one with `of`, which checks them; whoever is handed one need not."""

    tokens: Texts
    keys: Texts | None = None  # None: the unkeyed stream
    source: str | Texts = ""  # where they came from, or where each did...
    lines: NDArray[np.int64] | None = None  # ...and where each starts there, counted from 1
    times: Numbers | None = None  # epoch seconds
    attributes: dict[str, Attribute] = field(default_factory=dict)  # in order of name
    files: Texts | None = None  # the file that has each line, if not the source itself: say, a log's rotation

    @classmethod
    def of(
        cls,
        tokens: Iterable[Any],
        keys: Iterable[Any] | None = None,
        source: str | Iterable[str] = "",
        lines: Lines | None = None,
        times: Any = None,
        attributes: Mapping[str, Any] | None = None,
        files: Iterable[str] | None = None,
    ) -> Self:
        events = cls(read(tokens, "token"))
        if keys is not None:
            events.keys = events._fitting("keys", read(keys, "key"))
        if not isinstance(source, str):
            named = str(source) if hasattr(source, "__fspath__") else None
            events.source = named or events._fitting("sources", read(source, "source"))
        elif source:
            events.source = read([source], "source")[0]
        if lines is not None:
            events.lines = events._fitting("lines", read_lines(lines))
        if times is not None:
            events.times = events._fitting("times", read_times(times))
        if attributes is not None:
            for name, values in read_attributes(attributes).items():
                events.attributes[name] = events._fitting(f"values of {name!r}", values)
        if files is not None:
            events.files = events._fitting("files", read(files, "source"))
        return events

    def _fitting(self, name: str, column: Any) -> Any:
        if len(column) != len(self):
            raise InvalidInput(
                f"there are {len(self)} tokens but {len(column)} {name}: give one for each token"
            )
        return column

    def columns(self) -> dict[str, EventColumn]:
        """Those that it has, by the names that the journal gives them."""
        columns = {
            name: column for name in _PLAIN if not isinstance(column := getattr(self, name), str | None)
        }
        return columns | {ATTRIBUTE + name: values for name, values in self.attributes.items()}

    @staticmethod
    def fields_of(columns: Mapping[str, Any]) -> dict[str, Any]:
        """The way back from `columns`, to the arguments of `Events` or of `of`."""
        fields = {name: columns[name] for name in _PLAIN if name in columns}
        named = sorted(name for name in columns if name not in fields)
        return fields | {"attributes": {name.removeprefix(ATTRIBUTE): columns[name] for name in named}}

    def __len__(self) -> int:
        return len(self.tokens.hashes)

    def __getitem__(self, at: slice | NDArray[Any]) -> "Events":
        """Some of them: a slice, a mask, or an array of places."""
        return replace(self, **self.fields_of({name: column[at] for name, column in self.columns().items()}))

    def compact(self) -> "Events":
        """The same, holding no text of the events that they were cut from."""
        texts = {
            name: _compact(column) for name, column in self.columns().items() if isinstance(column, Texts)
        }
        return replace(self, **self.fields_of(self.columns() | texts))

    @property
    def sources(self) -> Texts:
        return Texts.repeat(self.source, "source", len(self)) if isinstance(self.source, str) else self.source

    @property
    def places(self) -> Texts:
        """The file that each line number counts in."""
        return self.sources if self.files is None else self.files

    def source_at(self, at: int) -> str:
        return self.source if isinstance(self.source, str) else str(self.source[at])

    @property
    def line_numbers(self) -> NDArray[np.int64]:
        """0 where it is not known."""
        return np.zeros(len(self), np.int64) if self.lines is None else self.lines

    def ends(self) -> "Events":
        """An END for each of them, with its key, place and time."""
        return replace(self, tokens=Texts.repeat(END, "token", len(self)), attributes={})

    @staticmethod
    def join(parts: Sequence["Events"]) -> "Events":
        """End to end. Where a part lacks a column, its values are unknown."""
        if len(parts) == 1:
            return parts[0]
        tables = [part.columns() for part in parts]
        if any(part.source != parts[0].source for part in parts):
            tables = [table | {"source": part.sources} for table, part in zip(tables, parts, strict=True)]
        if any(part.files is not None for part in parts):
            tables = [table | {"files": part.places} for table, part in zip(tables, parts, strict=True)]
        names = dict.fromkeys(name for table in tables for name in table)
        columns = {name: _join(name, [table.get(name) for table in tables], parts) for name in names}
        return replace(parts[0], **Events.fields_of(columns))


_PLAIN = ("tokens", "keys", "source", "lines", "times", "files")


def _compact(texts: Texts) -> Texts:
    if not len(texts.indexes):
        return texts
    is_used = np.zeros(len(texts.items), np.bool_)
    is_used[texts.indexes] = True
    items = [texts.items[at] for at in np.flatnonzero(is_used).tolist()]
    return Texts(items, (np.cumsum(is_used, dtype=np.int32) - 1)[texts.indexes], texts.hashes)


def _join(name: str, columns: list[Any], parts: Sequence[Events]) -> EventColumn:
    """An attribute that is text in some parts and numbers in others is text."""
    if not any(isinstance(column, Texts) for column in columns):
        unknown = 0 if name == "lines" else np.nan
        filled = (
            np.full(len(part), unknown) if own is None else own
            for own, part in zip(columns, parts, strict=True)
        )
        return np.concatenate(list(filled))
    texts = []
    for column, part in zip(columns, parts, strict=True):
        if column is None:
            column = (
                Texts.repeat("", "key", len(part))
                if name == "keys"
                else Texts.repeat(None, "value", len(part))
            )
        elif not isinstance(column, Texts):
            column = read([None if np.isnan(number) else f"{number:.15g}" for number in column], "value")
        texts.append(column)
    return Texts.join(texts)
