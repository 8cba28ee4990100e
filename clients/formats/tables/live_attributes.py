"""Makes attributes of a live table's other columns. Each is used from the row that shows it to be fit."""

import numpy as np
import pyarrow as pa

from reverie.clients.formats.tables import kinds
from reverie.clients.formats.tables.attributes import categories
from reverie.clients.formats.tables.layout import Layout
from reverie.clients.formats.tables.numbers import POINT, read_numbers
from reverie.clients.formats.tables.rows import Rows, lengths
from reverie.substrate.columns import Attribute

JUDGED_CELLS = 1000  # a column is judged by its first filled cell, and again by this many


class LiveColumn:
    def __init__(self, name: str, layout: Layout) -> None:
        self.name, self._is_named = name, layout.is_wanted(name)
        self._is_text = name in layout.requests.values()
        self.fault = kinds.fault_of_name(name)
        self.is_numbers = False
        self._style = POINT
        self._sample = self._sample_keys = pa.array([], pa.string())

    def read(self, cells: pa.Array, keys: pa.Array) -> Attribute | None:
        wanted = np.flatnonzero(lengths(cells) > 0)[: JUDGED_CELLS - len(self._sample)]
        if len(wanted):
            is_first = not len(self._sample)
            self._sample = pa.concat_arrays([self._sample, cells.take(wanted)])
            self._sample_keys = pa.concat_arrays([self._sample_keys, keys.take(wanted)])
            self._judge(self._sample[:1] if is_first and len(self._sample) < JUDGED_CELLS else None)
        if self.fault or not len(self._sample):
            return None
        encoded = cells.dictionary_encode()
        values: Attribute
        if self.is_numbers:
            values, self._style = read_numbers(encoded.dictionary, self._style)
        else:
            values = categories(encoded.dictionary)
        by_row: Attribute = values[np.asarray(encoded.indices)]
        return by_row

    def _judge(self, first: pa.Array | None) -> None:
        encoded = self._sample.dictionary_encode()
        values, codes = encoded.dictionary, np.asarray(encoded.indices)
        numbers = None if self._is_text else kinds.as_numbers(self.name, values)
        self.is_numbers = numbers is not None
        if self._is_named:
            return
        if first is not None:
            self.fault = kinds.fault_of_values(self.name, first, np.ones(1, np.int64), None)
        elif len(codes) == JUDGED_CELLS:
            keys = np.asarray(self._sample_keys.dictionary_encode().indices)
            by_key = kinds.keys_with_each(keys, codes, np.ones(len(codes), np.bool_))
            counts = np.bincount(codes) if by_key is None else by_key
            self.fault = kinds.fault_of_values(self.name, values, counts, numbers)


class LiveAttributes(kinds.ColumnChoices):
    """A row that is read as it is written holds no hindsight, so no column is left out for that."""

    def __init__(self) -> None:
        super().__init__()
        self._columns: dict[str, LiveColumn] = {}

    def add(self, rows: Rows, layout: Layout) -> dict[str, Attribute]:
        attributes = {}
        for name, cells in rows.others.items():
            if name in layout.other_times:
                continue
            if name not in self._columns:
                self._columns[name] = LiveColumn(name, layout)
            each = self._columns[name]
            if self.is_full(layout) and name not in self.used:
                each.fault = each.fault or kinds.TOO_MANY
            if each.fault or (values := each.read(cells, rows.keys)) is None:
                self.used.pop(name, None)
                self.left_out[name] = each.fault or kinds.CONSTANT
            else:
                self.left_out.pop(name, None)
                attributes[layout.renamed.get(name, name)], self.used[name] = values, each.is_numbers
        return attributes
