"""The vocabulary, the keys and the replay buffer, each within its share of memory."""

from collections.abc import Iterator

import numpy as np

from reverie.substrate.compiled import Array, layout, reserve
from reverie.substrate.limits import MAX_KEY_BYTES
from reverie.substrate.mentions import Mentions
from reverie.substrate.part import Stride
from reverie.substrate.snapshot import Chunk, Reader, chunks_of, require
from reverie.substrate.stream import clock, intake, strings
from reverie.substrate.stream.habits import HABITS
from reverie.substrate.stream.keys import CLOSED_DIVISOR, Keys
from reverie.substrate.stream.rows import (
    END_ID,
    EVENT,
    FIRST_ID,
    KEY,
    REPLAYED,
    SETS,
    UNKNOWN,
    WINDOW,
    renumber_ids,
    renumber_rows,
)
from reverie.substrate.stream.string_chunks import load_strings, save_strings, split_text
from reverie.substrate.stream.texts import Texts
from reverie.substrate.tokens import END, Token

STRIDE = 4096  # events staged at a time: enough to hide the parts' Python, and few enough for the cache

# For each megabyte of `memory_mb`.
_TOKENS, _TOKEN_BYTES = 1024, 48 << 10
_KEYS, _KEY_BYTES, _ABSENT_KEYS = 640, 40 << 10, 4096
_REPLAY_EVENTS, _MAX_REPLAY_EVENTS = 512, 1 << 17
_GUEST_DIVISOR = 16  # of the vocabulary's rows, guests may have one in so many

_NO_TIMES = np.zeros(0)
_POSITIONS = layout(observed="i8", learned="i8")


class Stream:
    def __init__(self, scale_mb: int) -> None:
        self.max_tokens, max_keys = _TOKENS * scale_mb, _KEYS * scale_mb
        key_rows = max_keys + max_keys // CLOSED_DIVISOR
        counters = np.zeros(1, intake.COUNTERS)
        counters["max_keys"], counters["max_key_bytes"] = max_keys, _KEY_BYTES * scale_mb
        self.tables = intake.Tables(
            counters,
            strings.new_strings(self.max_tokens, _TOKEN_BYTES * scale_mb),
            reserve(self.max_tokens, np.uint16),
            reserve(self.max_tokens + strings.SPARE_ROWS, np.uint8),
            strings.new_strings(key_rows, _KEY_BYTES * scale_mb * 9 // 8 + 2 * MAX_KEY_BYTES),
            reserve(key_rows + 1, KEY),
            reserve(2 * STRIDE, EVENT),
            np.zeros(1, HABITS),
            reserve(_ABSENT_KEYS * scale_mb, np.uint64),
        )
        self.replay = reserve(min(_REPLAY_EVENTS * scale_mb, _MAX_REPLAY_EVENTS), REPLAYED, in_order=True)
        self.learned = 0  # events that have joined the replay buffer
        # While a batch is being observed, for a learner that uses times or attributes.
        self.stride: Stride | None = None
        self.keys = Keys(self.tables)
        self._clock, self._stamps = np.zeros(1, clock.CLOCK), reserve(2 * STRIDE, clock.STAMP)
        self._no_stamps, self._timed = self._stamps[:0], False
        self.key_times = self.key_table("key_times", clock.KEY_TIMES)
        self._counters = counters[0]
        self.visitors: dict[int, str] = {}  # unknown tokens of the last given context, by their passing ids
        reserved = np.arange(FIRST_ID, dtype=np.uint64)
        strings.fill(self.tables.vocabulary, reserved, np.zeros(FIRST_ID, np.int64), np.zeros(0, np.uint8))

    @property
    def position(self) -> int:
        return int(self._counters["position"])

    @property
    def time(self) -> float | None:
        """That of the latest event or `advance`."""
        return float(self._clock["now"][0]) if self._clock["believed"][0] else None

    @property
    def key_capacity(self) -> int:
        return self.keys.capacity

    @property
    def dropped_keys(self) -> int:
        return int(self.tables.habits["dropped"][0])

    @property
    def sweeps(self) -> int:
        """Rises whenever keys' rows move. It is not stored, so no result may depend on it."""
        return self.keys.sweeps

    def key_table(self, name: str, dtype: np.dtype[np.void]) -> Array:
        """Rows that are found by an event's `key_row`, and that move and are stored with the keys.

        Ask before the first event. Its user resets a row at each `fresh` event, once the table is in use.
        """
        return self.keys.add_table(name, dtype)

    def stamp(self, stride: Stride) -> Array:
        """The stamps of rows that have just been staged."""
        times, count = stride.events.times, len(stride.rows)
        if times is None and not self._timed:
            return self._no_stamps
        own = _NO_TIMES if times is None else np.ascontiguousarray(times[stride.first : stride.first + count])
        stamps = self._stamps[stride.place : stride.place + count]
        clock.stamp(self._clock, self.key_times, stride.rows, own, stamps)
        self._timed = self._timed or self.time is not None
        return stamps if self._timed else self._no_stamps

    def advance(self, time: float) -> bool:
        return clock.advance(self._clock[0], time)

    @property
    def token_ids(self) -> int:
        """Every token id is below this."""
        return len(strings.in_use(self.tables.vocabulary))

    @property
    def vocabulary_size(self) -> int:
        """How many distinct tokens it has learned."""
        return self.token_ids - FIRST_ID - int(self._counters["guests"])

    @property
    def open_key_count(self) -> int:
        return int(self._counters["open_keys"] - self._counters["own_streams"])

    def token(self, token_id: int) -> Token:
        if self.visitors and token_id >= self.token_ids:
            return self.visitors[token_id]
        return END if token_id == END_ID else strings.text_of(self.tables.vocabulary, token_id)

    def host_guests(self, wanted: bool) -> None:
        """Say whether tokens that are not learned need ids, so that the learner can answer with them."""
        self._counters["max_guests"] = wanted * self.max_tokens // _GUEST_DIVISOR

    def stage_context(self, context: Texts) -> None:
        """Stage the recent past of no key. Its unknown tokens may borrow the ids after the last in use."""
        intake.stage_context(self.tables, context.hashes)
        if not self._counters["max_guests"]:
            return
        window, ids = self.tables.staged["window"][0], dict[str, int]()
        for back, token in enumerate(window[: min(len(context), WINDOW)].tolist()):
            if token == UNKNOWN:
                window[back] = ids.setdefault(context[-1 - back], self.token_ids + len(ids))
                self.tables.vocabulary.rows["hash"][window[back]] = context.hashes[-1 - back]
        self.visitors = {token_id: text for text, token_id in ids.items()}

    def recent(self, count: int) -> Array:
        """A copy of the last learned events, oldest first. One whose token is UNKNOWN has been erased."""
        count = min(count, self.learned, len(self.replay))
        return self.replay.take(np.arange(self.learned - count, self.learned), mode="wrap")

    def open_rows(self) -> Array:
        """The rows of the open keys, own streams among them, longest quiet first."""
        return self.keys.open_rows()

    def named_rows(self) -> Array:
        """Those of them that are cases."""
        return self.keys.named_rows()

    def tidy(self) -> Array | None:
        """Make room for the event that staging stopped at. Returns the new ids if tokens were dropped."""
        blocked = self._counters["blocked"]
        if blocked == intake.VOCABULARY:
            return self._drop_tokens() if (new_ids := self._drop_guests()) is None else new_ids
        if blocked == intake.OPEN_KEYS:
            self.keys.make_room()
        self.keys.sweep()
        return None

    def forget(self, keys: Texts) -> None:
        self.keys.forget(keys.hashes)
        self.visitors = {}
        replay = self.replay[: self.learned]
        replay[np.isin(replay["key"], keys.hashes)] = np.zeros((), REPLAYED)

    def forget_tokens(self, mentions: Mentions) -> Array | None:
        """Drop the tokens that mention forgotten keys. Returns the new ids if there were any."""
        ids = np.arange(FIRST_ID, self.token_ids)
        texts = split_text(*strings.extract(self.tables.vocabulary, ids)[1:])
        kept = ids[np.array([not mentions.found_in(text) for text in texts], np.bool_)]
        return self._keep_tokens(kept) if len(kept) < len(ids) else None

    def _drop_guests(self) -> Array | None:
        """All but the newest of those that open keys have had of late. None if none can go."""
        if not self._counters["guests"]:
            return None
        going = self.tables.uses[: self.token_ids] == intake.GUEST
        contexts, wanted = self.tables.contexts[: self.keys.row_count], np.zeros_like(going)
        wanted[contexts["window"][contexts["length"] > 0]] = True
        going[np.flatnonzero(going & wanted)[::-1][: self._counters["max_guests"] // 2]] = False
        return self._keep_tokens(np.flatnonzero(~going)[FIRST_ID:]) if going.any() else None

    def _drop_tokens(self) -> Array:
        """Keep the most used half, by number and by size. Among equals, the newer stay."""
        vocabulary, count = self.tables.vocabulary, self.token_ids
        guests = self.tables.uses[:count] == intake.GUEST
        uses = np.where(guests, 0, self.tables.uses[:count])
        ranked = FIRST_ID + np.argsort(uses[FIRST_ID:], kind="stable")[::-1]
        fitting = np.searchsorted(np.cumsum(vocabulary.rows["size"][ranked]), len(vocabulary.text) // 2)
        kept = min(int(fitting), self.max_tokens // 2, len(ranked) - 1)
        # Those that stay pay for the best one that had to go, so old favourites do not stay for ever.
        price = max(int(uses[ranked[kept]]), 1) - 1
        self.tables.uses[:count] = np.where(guests, intake.GUEST, np.maximum(uses, price) - price)
        return self._keep_tokens(np.sort(ranked[:kept]))

    def _keep_tokens(self, kept: Array) -> Array:
        rows = np.concatenate([np.arange(FIRST_ID), kept])
        new_ids = np.full(self.token_ids, UNKNOWN, np.uint32)
        new_ids[rows] = np.arange(len(rows))
        self.tables.uses[: len(rows)] = self.tables.uses[rows]
        renumber_rows(self.tables.sets, new_ids)
        self.keys.sweep()
        strings.keep(self.tables.vocabulary, rows)
        self._count_guests()
        keys, replay = self.tables.contexts[: self._counters["open_keys"]], self.replay[: self.learned]
        for ids in _token_columns(keys, replay):
            renumber_ids(ids, new_ids)
        return new_ids

    def _count_guests(self) -> None:
        self._counters["guests"] = np.count_nonzero(self.tables.uses[: self.token_ids] == intake.GUEST)

    def save(self) -> Iterator[Chunk]:
        yield from chunks_of("positions", np.array([(self.position, self.learned)], _POSITIONS))
        yield from save_strings("tokens", self.tables.vocabulary, np.arange(FIRST_ID, self.token_ids))
        yield from chunks_of("token_uses", self.tables.uses[FIRST_ID : self.token_ids])
        if (sets := self.tables.sets[: self.token_ids]).any():
            yield from chunks_of("token_sets", sets)
        yield from self.keys.save()
        if self._timed:
            yield from chunks_of("clock", self._clock)
        newest = self.learned % len(self.replay)
        for part in self.replay[newest : self.learned], self.replay[:newest]:
            yield from chunks_of("replay", part)

    def load(self, reader: Reader) -> None:
        positions, tables = np.zeros(1, _POSITIONS), self.tables
        reader.into("positions", positions)
        self._counters["position"], self.learned = positions.item(0)
        require(0 <= self.learned <= self.position < 1 << 62, "positions")
        load_strings(reader, "tokens", tables.vocabulary, self.max_tokens - FIRST_ID)
        reader.into("token_uses", tables.uses[FIRST_ID : self.token_ids])
        self._count_guests()
        if reader.has("token_sets"):
            reader.into("token_sets", sets := tables.sets[: self.token_ids])
            require(not sets[:FIRST_ID].any() and sets.max() < 1 << SETS, "token sets")
        self.keys.load(reader)
        if reader.has("clock"):
            reader.into("clock", self._clock)
            self._timed = True
        replay = reader.table("replay", REPLAYED, min(self.learned, len(self.replay)))
        self.replay[np.arange(self.learned - len(replay), self.learned) % len(self.replay)] = replay
        for ids in _token_columns(tables.contexts[: self._counters["open_keys"]], replay):
            require(ids.max(initial=0) < self.token_ids, "token ids")


def _token_columns(keys: Array, replay: Array) -> tuple[Array, ...]:
    """All that hold token ids. Each is renumbered when tokens are dropped, and checked when loaded."""
    return keys["expected"], *(
        rows[field] for rows in (keys, replay) for field in ("window", "held", "token")
    )
