"""Makes attributes of a live table's other columns. Each is used from the row that shows it to be fit."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reverie.clients.blocks import Integers, Mask
from reverie.clients.formats.tables import kinds
from reverie.clients.formats.tables.attributes import categories
from reverie.clients.formats.tables.layout import Layout
from reverie.clients.formats.tables.numbers import POINT, read_numbers
from reverie.clients.formats.tables.rows import Rows, column, lengths
from reverie.substrate.columns import Attribute
from reverie.substrate.limits import MAX_ATTRIBUTES, MAX_TOKEN_BYTES
from reverie.substrate.stream.texts import read

JUDGED_CELLS = 1000  # a column is judged by its first filled cell, and again by this many
WATCHED_KEYS = 1 << 17  # keys share this many places, and a newcomer takes its place over
# A value that is followed by a blank this much more often than by itself is an event's own.
BLANKS_TO_TELL = 20


class LiveColumn:
    def __init__(self, name: str, is_named: bool, is_keyed: bool) -> None:
        self.name, self._is_named = name, is_named
        self.fault: str | None = None
        self.is_numbers = False
        self._style = POINT
        self._sample = pa.array([], pa.string())
        self.may_be_per_key = is_keyed and not is_named
        self._last = np.zeros((2, WATCHED_KEYS), np.int64)  # the hashes of a key, and of its last cell
        self._blanks = 0

    def read(self, cells: pa.Array, keys: Integers) -> Attribute | None:
        filled = lengths(cells) > 0
        wanted = np.flatnonzero(filled)[: JUDGED_CELLS - len(self._sample)]
        if len(wanted):
            is_first = not len(self._sample)
            self._sample = pa.concat_arrays([self._sample, cells.take(wanted)])
            self._judge(self._sample[:1] if is_first and len(self._sample) < JUDGED_CELLS else None)
        start = self._first_change(cells, keys, filled) if self.may_be_per_key and not self.fault else 0
        if self.fault or self.may_be_per_key or not len(self._sample):
            return None
        encoded = pc.if_else(np.arange(len(cells)) >= start, cells, "").dictionary_encode()
        values: Attribute
        if self.is_numbers:
            values, self._style = read_numbers(encoded.dictionary, self._style)
        else:
            values = categories(encoded.dictionary)
        by_row: Attribute = values[np.asarray(encoded.indices)]
        return by_row

    def _judge(self, first: pa.Array | None) -> None:
        counted = self._sample.value_counts()
        values, counts = counted.field("values"), np.asarray(counted.field("counts"))
        numbers = kinds.as_numbers(self.name, values)
        self.is_numbers = numbers is not None
        if self._is_named:
            return
        if first is not None:
            self.fault = kinds.fault_of_values(self.name, first, np.ones(1, np.int64), None)
        elif len(self._sample) == JUDGED_CELLS:
            self.fault = kinds.fault_of_values(self.name, values, counts, numbers)

    def _first_change(self, cells: pa.Array, keys: Integers, filled: Mask) -> int:
        """The row that shows the column to describe events, and not whole keys."""
        now = np.stack([keys, _hashes(cells) * filled])
        by_place = np.argsort(now[0] % WATCHED_KEYS, kind="stable")
        now = now[:, by_place]
        places = now[0] % WATCHED_KEYS
        is_first = np.diff(places, prepend=-1) > 0
        before = np.where(is_first, self._last[:, places], np.roll(now, 1, axis=1))
        is_last = np.roll(is_first, -1)
        self._last[:, places[is_last]] = now[:, is_last]
        follows = (before[0] == now[0]) & (before[1] != 0)
        steps = np.select([~follows, now[1] == 0, now[1] == before[1]], [0, 1, -1], 2)[np.argsort(by_place)]
        blanks = self._blanks + np.cumsum(steps)
        told = (steps == 2) | (blanks >= BLANKS_TO_TELL)
        self._blanks, self.may_be_per_key = int(blanks[-1]), not told.any()
        return int(told.argmax())


def _hashes(texts: pa.Array) -> Integers:
    starts = pc.utf8_slice_codeunits(texts, 0, MAX_TOKEN_BYTES // 4)  # in characters of any width
    return read(column(starts), "token").hashes.view(np.int64)


class LiveAttributes(kinds.ColumnChoices):
    def __init__(self) -> None:
        super().__init__()
        self._columns: dict[str, LiveColumn] = {}

    def add(self, rows: Rows, layout: Layout) -> dict[str, Attribute]:
        if not layout.token or not rows.others:
            return {name: read_numbers(cells)[0] for name, cells in rows.others.items()}
        attributes, keys = {}, _hashes(rows.keys)
        for name, cells in rows.others.items():
            if name not in self._columns:
                self._columns[name] = LiveColumn(name, name in layout.named, bool(layout.key))
                self._columns[name].fault = kinds.fault_of_name(name)
            each = self._columns[name]
            if len(self.used) == MAX_ATTRIBUTES and name not in self.used:
                each.fault = each.fault or kinds.TOO_MANY
            if each.fault or (values := each.read(cells, keys)) is None:
                self.used.pop(name, None)
                self.left_out[name] = each.fault or (kinds.PER_KEY if each.may_be_per_key else kinds.CONSTANT)
            else:
                self.left_out.pop(name, None)
                attributes[name], self.used[name] = values, each.is_numbers
        return dict(sorted(attributes.items()))
