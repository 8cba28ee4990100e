"""The vocabulary, the keys and the replay buffer, each within its share of memory."""

from collections.abc import Iterator

import numpy as np

from reverie.substrate.compiled import Array, layout, reserve
from reverie.substrate.limits import MAX_KEY_BYTES, MAX_TOKEN_BYTES
from reverie.substrate.part import Stride
from reverie.substrate.snapshot import Chunk, Reader, chunks_of, require
from reverie.substrate.stream import clock, intake, strings
from reverie.substrate.stream.rows import CONTEXT, END_ID, EVENT, FIRST_ID, KEY, UNKNOWN
from reverie.substrate.stream.texts import EMPTY_HASH, Texts, read
from reverie.substrate.tokens import END, Token

STRIDE = 1024  # events staged at a time: they stay in the processor's cache

# For each megabyte of `memory_mb`.
_TOKENS, _TOKEN_BYTES = 1024, 48 << 10
_KEYS, _KEY_BYTES = 512, 32 << 10
_REPLAY_EVENTS, _MAX_REPLAY_EVENTS = 512, 1 << 17

_REPLAY_FIELDS = (*CONTEXT, "key", "token", "surprise", "sure")
_NO_TIMES = np.zeros(0)
_POSITIONS = layout(observed="i8", learned="i8")


class Stream:
    def __init__(self, scale_mb: int) -> None:
        self.max_tokens, max_keys = _TOKENS * scale_mb, _KEYS * scale_mb
        key_rows = max_keys + max_keys // 8
        counters = np.zeros(1, intake.COUNTERS)
        counters["max_keys"], counters["max_key_bytes"] = max_keys, _KEY_BYTES * scale_mb
        self.tables = intake.Tables(
            counters,
            strings.new_strings(self.max_tokens, _TOKEN_BYTES * scale_mb),
            reserve(self.max_tokens, np.uint16),
            strings.new_strings(key_rows, _KEY_BYTES * scale_mb * 9 // 8 + 2 * MAX_KEY_BYTES),
            reserve(key_rows + 1, KEY),
            reserve(STRIDE, EVENT),
        )
        self.replay = reserve(min(_REPLAY_EVENTS * scale_mb, _MAX_REPLAY_EVENTS), EVENT)
        self.learned = 0  # events that have joined the replay buffer
        self.sweeps = 0  # rises whenever keys' rows move. It is not stored, so no result may depend on it.
        self.dropped_keys = 0
        self.stride: Stride | None = (
            None  # while a batch is being observed, for a learner that uses times or attributes
        )
        self._key_tables: dict[str, Array] = {}
        self._clock, self._stamps = np.zeros(1, clock.CLOCK), reserve(STRIDE, clock.STAMP)
        self._no_stamps, self._timed = self._stamps[:0], False
        self.key_times = self.key_table("key_times", clock.KEY_TIMES)
        self._counters = counters[0]
        reserved = np.arange(FIRST_ID, dtype=np.uint64)
        strings.fill(self.tables.vocabulary, reserved, np.zeros(FIRST_ID, np.int64), np.zeros(0, np.uint8))
        self._sweep_keys()

    @property
    def position(self) -> int:
        return int(self._counters["position"])

    @property
    def time(self) -> float | None:
        """That of the latest event or `advance`."""
        return float(self._clock["now"][0]) if self._clock["believed"][0] else None

    @property
    def key_capacity(self) -> int:
        return int(self._counters["max_keys"])

    def key_table(self, name: str, dtype: np.dtype[np.void]) -> Array:
        """Rows that are found by an event's `key_row`, and that move and are stored with the keys.

        Ask before the first event. Its user resets a row at each `fresh` event, once the table is in use.
        """
        table = self._key_tables[name] = reserve(len(self.tables.contexts), dtype)
        return table

    def stamp(self, rows: Array, times: Array | None, first: int) -> Array:
        """The stamps of staged rows, which start at `times[first]`."""
        if times is None and not self._timed:
            return self._no_stamps
        own = _NO_TIMES if times is None else np.ascontiguousarray(times[first : first + len(rows)])
        clock.stamp(self._clock, self.key_times, rows, own, self._stamps)
        self._timed = self._timed or self.time is not None
        return self._stamps[: len(rows)] if self._timed else self._no_stamps

    def advance(self, time: float) -> bool:
        return clock.advance(self._clock[0], time)

    @property
    def token_ids(self) -> int:
        """Every token id is below this."""
        return len(strings.in_use(self.tables.vocabulary))

    @property
    def open_key_count(self) -> int:
        return int(self._counters["open_keys"]) - (not intake.stage_key(self.tables, EMPTY_HASH))

    def token(self, token_id: int) -> Token:
        return END if token_id == END_ID else strings.text_of(self.tables.vocabulary, token_id)

    def recent(self, count: int) -> Array:
        """A copy of the last learned events, oldest first. One whose token is UNKNOWN has been erased."""
        count = min(count, self.learned, len(self.replay))
        return self.replay.take(np.arange(self.learned - count, self.learned), mode="wrap")

    def open_rows(self) -> Array:
        """The rows of the open keys, the unkeyed stream among them, longest quiet first."""
        contexts = self.tables.contexts[: len(strings.in_use(self.tables.keys))]
        rows = np.flatnonzero(contexts["length"])
        return rows[np.argsort(contexts["last_position"][rows], kind="stable")]

    def named_rows(self) -> Array:
        rows = self.open_rows()
        return rows[self.tables.keys.rows["hash"][rows] != EMPTY_HASH]  # type: ignore[no-any-return]

    def tidy(self) -> Array | None:
        """Make room for the event that `admit` stopped at. Returns the new ids if tokens were dropped."""
        blocked = self._counters["blocked"]
        if blocked == intake.VOCABULARY:
            return self._drop_tokens()
        if blocked == intake.OPEN_KEYS:
            rows = self.named_rows()
            sizes = np.cumsum(self.tables.keys.rows["size"][rows])
            count = max(len(rows) // 4, np.searchsorted(sizes, sizes[-1] // 4)) + 1
            self.tables.contexts["length"][rows[:count]] = 0
        self._sweep_keys()
        return None

    def forget(self, keys: Texts) -> None:
        rows = strings.in_use(self.tables.keys)
        self.tables.contexts["length"][np.flatnonzero(np.isin(rows["hash"], keys.hashes))] = 0
        self._sweep_keys()
        replay = self.replay[: self.learned]
        replay[np.isin(replay["key"], keys.hashes)] = np.zeros((), EVENT)

    def _sweep_keys(self) -> None:
        """Drop the rows of closed keys. When this happens changes nothing but speed."""
        keys, contexts = self.tables.keys, self.tables.contexts
        count = len(strings.in_use(keys))
        rows = np.flatnonzero(contexts["length"][:count])
        strings.keep(keys, rows)
        for table in contexts, *self._key_tables.values():
            whole_rows = table[:count].view(np.uint8).reshape(count, table.itemsize)  # not field by field
            if table is contexts or whole_rows.max(initial=0):  # an unused table takes no memory
                whole_rows[: len(rows)] = whole_rows.take(rows, axis=0)
                whole_rows[len(rows) :] = 0
        self.sweeps += 1
        self._counters["open_keys"] = len(rows)
        self._counters["open_key_bytes"] = keys.head["text_bytes"][0]
        self._counters["max_key_rows"] = 2 * len(rows) + 2048

    def _drop_tokens(self) -> Array:
        """Keep the most used half, by number and by size. Among equals, the newer stay."""
        vocabulary, count = self.tables.vocabulary, self.token_ids
        uses = self.tables.uses[:count]
        ranked = FIRST_ID + np.argsort(uses[FIRST_ID:], kind="stable")[::-1]
        fitting = np.searchsorted(np.cumsum(vocabulary.rows["size"][ranked]), len(vocabulary.text) // 2)
        kept = min(int(fitting), self.max_tokens // 2, len(ranked) - 1)
        rows = np.concatenate([np.arange(FIRST_ID), np.sort(ranked[:kept])])
        new_ids = np.full(count, UNKNOWN, np.uint32)
        new_ids[rows] = np.arange(len(rows))
        # Those that stay pay for the best one that had to go, so old favourites do not stay for ever.
        price = max(int(uses[ranked[kept]]), 1) - 1
        uses[: len(rows)] = np.maximum(uses[rows], price) - price
        self._sweep_keys()
        strings.keep(vocabulary, rows)
        keys, replay = self.tables.contexts[: self._counters["open_keys"]], self.replay[: self.learned]
        for ids in _token_columns(keys, replay):
            ids[...] = new_ids.take(ids)
        return new_ids

    def save(self) -> Iterator[Chunk]:
        yield from chunks_of("positions", np.array([(self.position, self.learned)], _POSITIONS))
        yield from _save_strings("tokens", self.tables.vocabulary, np.arange(FIRST_ID, self.token_ids))
        yield from chunks_of("token_uses", self.tables.uses[FIRST_ID : self.token_ids])
        rows = self.open_rows()
        yield from _save_strings("keys", self.tables.keys, rows)
        for start in range(0, len(rows), 1024):
            yield from chunks_of("contexts", self.tables.contexts[rows[start : start + 1024]])
        for name, table in self._key_tables.items():
            if any(table[field][rows].any() for field in table.dtype.names or ()):
                for start in range(0, len(rows), 1024):
                    yield from chunks_of(name, table[rows[start : start + 1024]])
        if self._timed:
            yield from chunks_of("clock", self._clock)
        newest = self.learned % len(self.replay)
        for part in self.replay[newest : self.learned], self.replay[:newest]:
            yield from chunks_of("replay", part, _REPLAY_FIELDS)

    def load(self, reader: Reader) -> None:
        positions, tables = np.zeros(1, _POSITIONS), self.tables
        reader.into("positions", positions)
        self._counters["position"], self.learned = positions.item(0)
        require(0 <= self.learned <= self.position < 1 << 62, "positions")
        _load_strings(reader, "tokens", tables.vocabulary, self.max_tokens - FIRST_ID)
        reader.into("token_uses", tables.uses[FIRST_ID : self.token_ids])
        _load_strings(reader, "keys", tables.keys, int(self._counters["max_keys"]))
        keys = tables.contexts[: len(strings.in_use(tables.keys))]
        reader.into("contexts", keys)
        require((keys["length"] > 0).all() and (keys["length"] <= self.position).all(), "key lengths")
        for name, table in self._key_tables.items():
            if reader.has(name):
                reader.into(name, table[: len(keys)])
        if reader.has("clock"):
            reader.into("clock", self._clock)
            self._timed = True
        self._sweep_keys()
        replay = reader.table("replay", EVENT, min(self.learned, len(self.replay)), _REPLAY_FIELDS)
        self.replay[np.arange(self.learned - len(replay), self.learned) % len(self.replay)] = replay
        for ids in _token_columns(keys, replay):
            require(ids.max(initial=0) < self.token_ids, "token ids")


def _token_columns(keys: Array, replay: Array) -> tuple[Array, ...]:
    """All that hold token ids. Each is renumbered when tokens are dropped, and checked when loaded."""
    return keys["window"], keys["token"], keys["expected"], replay["window"], replay["token"]


def _save_strings(name: str, table: strings.Strings, rows: Array) -> Iterator[Chunk]:
    _, sizes, text = strings.extract(table, rows)
    yield from chunks_of(f"{name}_sizes", sizes)
    yield from chunks_of(f"{name}_text", text)


def _load_strings(reader: Reader, name: str, table: strings.Strings, max_rows: int) -> None:
    """Append stored strings to a new table. Their hashes follow from their text."""
    sizes = reader.table(f"{name}_sizes", np.int64, max_rows)
    text = reader.table(f"{name}_text", np.uint8, len(table.text))
    require(((sizes >= 0) & (sizes <= MAX_TOKEN_BYTES)).all() and sizes.sum() == len(text), name)
    ends, data = np.cumsum(sizes).tolist(), text.tobytes()
    items = [data[start:end].decode() for start, end in zip([0, *ends], ends, strict=False)]
    before = strings.in_use(table)
    hashes = np.concatenate([before["hash"], read(items, name.removesuffix("s")).hashes])
    require(len(np.unique(hashes)) == len(hashes), name)
    strings.fill(table, hashes, np.concatenate([before["size"], sizes]), text)
