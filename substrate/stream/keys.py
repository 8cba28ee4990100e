"""The open keys, the tables that follow them, and how room is made among them."""

import math
from collections.abc import Iterator

import numpy as np

from reverie.substrate.compiled import Array, reserve
from reverie.substrate.limits import MAX_KEY_BYTES
from reverie.substrate.snapshot import Chunk, Reader, chunks_of, require
from reverie.substrate.stream import absent, strings
from reverie.substrate.stream.habits import are_held_up, fade, final_silence
from reverie.substrate.stream.intake import Tables
from reverie.substrate.stream.rows import SLICE_ROWS, bytes_of, move_down
from reverie.substrate.stream.string_chunks import load_strings, save_strings, split_text
from reverie.substrate.stream.texts import EMPTY_HASH

_SPARE_ROWS = 2048  # so that a few keys are not swept at every turn
CLOSED_DIVISOR = 8  # closed keys' rows are at most an eighth of what is allowed, once that is reached
_STEPS = 4  # keys take their capacity in steps, so that the learner can have what they do not need
_ROOM_DIVISOR = 4  # making room frees a quarter, by number and by size


class Keys:
    def __init__(self, tables: Tables) -> None:
        self._tables, self._counters, self._habits = tables, tables.counters[0], tables.habits[0]
        self._followers: dict[str, Array] = {}
        self.sweeps = 0
        self.capacity = int(self._counters["max_keys"])
        self.step = self.capacity // _STEPS
        self.capacities = range(self.step, self.capacity + 1, self.step)  # the learner may choose a lower one
        self._allow(1)
        # So many new keys, however long, take no more than the room that is made at a time.
        self.check_period = int(self._counters["max_key_bytes"]) // MAX_KEY_BYTES // _ROOM_DIVISOR
        self.sweep()

    def _allow(self, steps: int) -> None:
        self.allowed = self._counters["max_keys"] = steps * self.step

    def add_table(self, name: str, dtype: np.dtype[np.void]) -> Array:
        table = self._followers[name] = reserve(len(self._tables.contexts), dtype)
        return table

    @property
    def row_count(self) -> int:
        """Those of closed keys included, until they are swept up."""
        return len(strings.in_use(self._tables.keys))

    @property
    def _contexts(self) -> Array:
        return self._tables.contexts[: self.row_count]

    def open_rows(self) -> Array:
        return self._by_silence(self._contexts["length"] > 0)

    def named_rows(self, quiet_since: int | None = None) -> Array:
        contexts = self._contexts
        chosen = (contexts["length"] > 0) & ~contexts["own_stream"]
        if quiet_since is not None:
            chosen &= contexts["last_position"] < quiet_since
        return self._by_silence(chosen)

    def names(self, rows: Array) -> list[str]:
        return split_text(*strings.extract(self._tables.keys, rows)[1:])

    def _by_silence(self, chosen: Array) -> Array:
        rows = np.flatnonzero(chosen)
        return rows[np.argsort(self._contexts["last_position"][rows], kind="stable")]

    def room(self) -> int:
        """How many new keys are sure to fit."""
        counters = self._counters
        by_size = (counters["max_key_bytes"] - counters["open_key_bytes"]) // MAX_KEY_BYTES
        return int(min(self.capacity - counters["open_keys"], by_size))

    def rows_to_end(self) -> Array:
        """Keys that are surely over, and enough of them to make room if there are so many."""
        counters = self._counters
        silence = final_silence(self._habits, int(counters["open_keys"]))
        rows = self.named_rows(int(counters["position"]) - silence)
        return self._enough(rows[~are_held_up(self._habits, self._contexts["window"][rows, 0])])

    def _enough(self, rows: Array) -> Array:
        sizes, counters = np.cumsum(self._tables.keys.rows["size"][rows]), self._counters
        by_size = np.searchsorted(sizes, counters["open_key_bytes"] // _ROOM_DIVISOR)
        return rows[: max(counters["open_keys"] // _ROOM_DIVISOR, by_size) + 1]

    def note_absent(self, key_hashes: Array, fate: int) -> None:
        count = int(self._counters["absent"])
        self._counters["absent"] = absent.add(self._tables.absent, count, key_hashes, fate)

    def make_room(self) -> None:
        if self._counters["open_keys"] >= self.allowed and self.allowed < self.capacity:
            self._allow(self.allowed // self.step + 1)
        else:
            self._drop()

    def _drop(self) -> None:
        """Drop the longest quiet, with no END. Own streams go last, and the unkeyed one never."""
        contexts, hashes = self._contexts, self._tables.keys.rows["hash"]
        rows = self.open_rows()
        rows = rows[hashes[rows] != EMPTY_HASH]
        rows = self._enough(rows[np.argsort(contexts["own_stream"][rows], kind="stable")])
        contexts["length"][rows] = 0
        self._habits["dropped"] += np.count_nonzero(~contexts["resumed"][rows])
        fade(self._habits)
        self.note_absent(hashes[rows], absent.DROPPED)

    def forget(self, key_hashes: Array) -> None:
        self._contexts["length"][np.isin(strings.in_use(self._tables.keys)["hash"], key_hashes)] = 0
        self._counters["absent"] = absent.remove(self._tables.absent, self._counters["absent"], key_hashes)
        self.sweep()

    def sweep(self) -> None:
        """Drop the rows of closed keys. When this happens changes nothing but speed."""
        contexts, counters = self._contexts, self._counters
        rows = np.flatnonzero(contexts["length"])
        strings.keep(self._tables.keys, rows)
        for table in contexts, *self._followers.values():
            used = table[: len(contexts)]
            if table is contexts or bytes_of(used).max(initial=0):  # an unused table takes no memory
                move_down(used, rows)
        self.sweeps += 1
        counters["open_keys"], counters["own_streams"] = len(rows), np.count_nonzero(contexts["own_stream"])
        counters["open_key_bytes"] = self._tables.keys.head["text_bytes"][0]
        counters["max_key_rows"] = min(
            2 * len(rows) + _SPARE_ROWS, self.allowed + self.allowed // CLOSED_DIVISOR
        )

    def save(self) -> Iterator[Chunk]:
        tables, rows = self._tables, self.open_rows()
        yield from save_strings("keys", tables.keys, rows)
        for name, table in {"contexts": tables.contexts, **self._followers}.items():
            slices = [rows[start : start + SLICE_ROWS] for start in range(0, len(rows), SLICE_ROWS)]
            if any(table[field][some].any() for some in slices for field in table.dtype.names or ()):
                for some in slices:
                    yield from chunks_of(name, table[some])
        if bytes_of(tables.habits).any():
            yield from chunks_of("key_habits", tables.habits)
        yield from chunks_of("absent_keys", tables.absent[: self._counters["absent"]])
        if self.allowed > self.step:
            yield from chunks_of("allowed_keys", np.array([self._counters["max_keys"]]))

    def load(self, reader: Reader) -> None:
        tables, counters = self._tables, self._counters
        load_strings(reader, "keys", tables.keys, self.capacity)
        keys = self._contexts
        reader.into("contexts", keys)
        require((keys["length"] > 0).all() and (keys["length"] <= counters["position"]).all(), "key lengths")
        keys["own_stream"] |= strings.in_use(tables.keys)["hash"] == EMPTY_HASH  # format 1 has no such column
        for name, table in self._followers.items():
            if reader.has(name):
                reader.into(name, table[: len(keys)])
        if reader.has("key_habits"):
            reader.into("key_habits", tables.habits)
        require(self._habits["dropped"] >= 0, "count of dropped keys")
        for part in reader.parts("absent_keys", np.uint64, len(tables.absent)):
            tables.absent[counters["absent"] :][: len(part)] = part
            counters["absent"] += len(part)
        allowed = max([1, len(keys), *reader.table("allowed_keys", np.int64, 1).tolist()])
        self._allow(min(math.ceil(allowed / self.step), _STEPS))
        self.sweep()
