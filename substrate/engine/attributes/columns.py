"""Which attribute has which column, and the table in which keys keep their values."""

from collections.abc import Iterator

import numpy as np

from reverie.substrate.compiled import Array, layout
from reverie.substrate.engine.attributes.values import BURST, COLUMNS, FIRST_ATTRIBUTE, TIME_NAMES
from reverie.substrate.part import MISSING, Stride
from reverie.substrate.snapshot import Chunk, Reader, load_list, require, save_list
from reverie.substrate.stream.stream import Stream

Column = tuple[str, bool]  # a name, and whether it holds numbers. One name may have a column of each sort.

_TIMES: Column = ("", True)  # stands for all the columns that are made from times; no attribute has this name
WIDTHS = (8, 16, 32, 72)  # a key's row grows by steps, so that a few columns do not cost as much as many


class Columns:
    """Columns go to attributes as each first has a value. Those that come when all are taken are ignored."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._added: dict[Column, int] = {}
        self._limit = COLUMNS
        self.names = list(TIME_NAMES)
        self.numeric = [column != BURST for column in range(FIRST_ATTRIBUTE)]
        self.keys = self._key_table(WIDTHS[-1])  # wide enough for any file, until it is known what is needed

    @property
    def in_use(self) -> bool:
        return bool(self._added)

    @property
    def timed(self) -> bool:
        return _TIMES in self._added

    def _key_table(self, width: int) -> Array:
        steps = zip((0, *WIDTHS), WIDTHS[: WIDTHS.index(width) + 1], strict=False)
        fields = {f"to_{stop}": ("u4", stop - start) for start, stop in steps}
        return self._stream.key_table("key_values", layout(**fields)).view(np.uint32).reshape(-1, width)

    def _fit_keys(self) -> None:
        width = next(width for width in WIDTHS if width >= len(self.names))
        if width != self.keys.shape[1]:
            kept = self.keys[: self._stream.keys.row_count, :width]
            self.keys = self._key_table(width)
            self.keys[: len(kept), : kept.shape[1]] = kept

    def limit_width(self, width: int) -> None:
        self._limit = min(width, COLUMNS)

    def unwatched(self) -> tuple[str, ...]:
        if len(self.names) < self._limit or self._limit == COLUMNS:
            return ()
        count = len(self.names) - FIRST_ATTRIBUTE
        return (
            f"Predictions use only the first {count} attributes, as many open keys have taken the memory.",
        )

    def arrivals(self, stride: Stride) -> list[tuple[int, Column]]:
        """The new columns of a stride, each after the place of its first value, in order."""
        given: dict[Column, Array] = {}
        if len(stride.stamps) and not self.timed:
            given[_TIMES] = ~np.isnan(stride.stamps["time"])
        table = stride.attributes
        for number, column in enumerate(zip(table.names, table.numeric.tolist(), strict=True)):
            if column not in self._added and len(self.names) < self._limit:
                given[column] = (
                    table.values[number, stride.first : stride.first + len(stride.rows)] != MISSING
                )
        return sorted((int(marks.argmax()), column) for column, marks in given.items() if marks.any())

    def _enter(self, column: Column) -> None:
        if column == _TIMES:
            self._added[column] = 0
        elif len(self.names) < self._limit:
            self._added[column] = len(self.names)
            self.names.append(column[0])
            self.numeric.append(column[1])

    def add(self, column: Column) -> None:
        self._enter(column)
        self._fit_keys()

    def of(self, stride: Stride) -> Array:
        """The column of each of a stride's attributes, or 0."""
        columns = zip(stride.attributes.names, stride.attributes.numeric.tolist(), strict=True)
        return np.array([self._added.get(column, 0) for column in columns], np.int64)

    def save(self) -> Iterator[Chunk]:
        yield from save_list("attribute_columns", list[Column], list(self._added))

    def load(self, reader: Reader) -> None:
        columns = load_list("attribute_columns", list[Column], reader)
        self._limit = COLUMNS
        for column in columns:
            self._enter(column)
        require(len(columns) == len(self._added), "attribute columns")
        if columns:
            self._fit_keys()
