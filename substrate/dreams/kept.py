"""Tables of facts that are kept after their events have left the replay buffer.

A table says where its facts stand: which tokens are fixed (its guards), and which two or three parts of a
context are its operands. It gathers every event that fits, and is dropped if they contradict each other.
"""

from collections.abc import Iterator

import numpy as np

from reverie.substrate.arithmetic import GOLDEN
from reverie.substrate.compiled import Array, Record, index, inline, kernel, layout
from reverie.substrate.engine.templates import BAGS, PARTS, token_at
from reverie.substrate.snapshot import Chunk, Reader, chunks_of, require
from reverie.substrate.stream.rows import END_ID, START, UNKNOWN, WINDOW
from reverie.substrate.stream.stream import Stream

# A fact is a row of numbers: its operands, its answer, and its lead as in a running majority vote.
# An operand that a table lacks is UNKNOWN. A fact with no lead was never seen, but inferred.
OPERANDS = 3
ANSWER, LEAD = OPERANDS, OPERANDS + 1
_MAX_LEAD = 8

# How a table's gaps were filled.
UNEXPLAINED, BY_SYMMETRY, BY_RECTANGLES, BY_GROUPS, BY_SWAPPING, BY_NESTING = range(6)

HEAD = layout(
    guards=("u4", WINDOW),  # UNKNOWN where any token will do
    arity="i8",
    operands=("i8", OPERANDS),  # parts of a context, as in a template's mask, farthest first
    gathered="i8",  # how many of the stream's events it has looked at
    # Events of late that agreed with a fact seen before, and that did not.
    repeats="i8",
    clashes="i8",
    news="i8",  # facts that came or changed since it was last examined, and that it had not inferred
    rows="i8",
    seen="i8",  # of those rows
    method="i8",
    is_full="?",  # enough of it is known to explain other tables by
    follows_fact="?",  # its nearest operand is another table's answer, so it may be a mere echo of that one
    mask="i8",  # of the slot that it was last written to, or 0
)

# Operands are taken to decide an answer while one repeat in so many at most has another, give or take luck.
CLASH_WEIGHT, LUCK = 8, 16

MAX_TABLES = 24
_ROWS_PER_EVENT = 2  # of the replay buffer
_REMEMBERED_EVENTS, _MANY_ROWS = 256, 48
_GATHERED_AT_ONCE = 8192
_MAX_STORED_ROWS = 1 << 20


def keys_of(operands: Array) -> Array:
    """One number for each row of two or three operands."""
    keys: Array = operands[:, 0] * GOLDEN + operands[:, 1]
    return keys * GOLDEN + operands[:, 2] if operands.shape[1] == OPERANDS else keys * GOLDEN


@inline
def _fits(head: Record, event: Record) -> bool:
    for back in range(WINDOW):
        if head.guards[back] and head.guards[back] != event.window[back]:
            return False
    for number in range(head.arity):
        if token_at(event, head.operands[number]) < END_ID:
            return False
    return bool(event.token >= END_ID)


@kernel
def _read_facts(replay: Array, rows: Array, heads: Array, facts: Array) -> None:
    """Write down the fact of each of these events. It gets a lead of 1 if it fits the table, and else 0."""
    head = heads[0]
    for at in range(len(rows)):
        event = replay[index(rows[at])]
        if _fits(head, event):
            for number in range(head.arity):
                facts[at, number] = token_at(event, head.operands[number])
            facts[at, ANSWER], facts[at, LEAD] = event.token, 1


@kernel
def _vote(heads: Array, facts: Array, places: Array, answers: Array) -> None:
    head = heads[0]
    for at in range(len(places)):
        place, lead = places[at], facts[places[at], LEAD]
        agrees = facts[place, ANSWER] == answers[at]
        head.repeats += lead > 0 and agrees
        head.clashes += lead > 0 and not agrees
        head.seen += lead == 0
        if agrees or lead > 1:
            facts[place, LEAD] = min(lead + 1, _MAX_LEAD) if agrees else lead - 1
        else:
            facts[place, ANSWER], facts[place, LEAD] = answers[at], 1
            head.news += 1
        if head.repeats + head.clashes > _REMEMBERED_EVENTS:
            head.repeats, head.clashes = head.repeats // 2, head.clashes // 2


class Table:
    def __init__(self, heads: Array, facts: Array | None = None) -> None:
        self.heads, self.head = heads, heads[0]
        self.set_facts(np.zeros((0, LEAD + 1), np.uint32) if facts is None else facts)

    def set_facts(self, facts: Array) -> None:
        """Of rows with the same operands, the first stands."""
        self._keys, firsts = np.unique(keys_of(facts[:, :OPERANDS]), return_index=True)
        self.facts = facts[firsts]
        self.head["rows"], self.head["seen"] = len(self.facts), np.count_nonzero(self.facts[:, LEAD])

    @property
    def operands(self) -> list[int]:
        return list(self.head["operands"][: self.head["arity"]].tolist())

    @property
    def seen(self) -> Array:
        seen: Array = self.facts[self.facts[:, LEAD] > 0]
        return seen

    @property
    def inferences(self) -> int:
        return int(self.head["rows"] - self.head["seen"])

    @property
    def is_of_use(self) -> bool:
        return bool(self.head["mask"] or self.head["method"])

    @property
    def is_well_known(self) -> bool:
        """Small tables are often full by chance."""
        return bool(self.head["is_full"] and self.head["rows"] >= _MANY_ROWS and not self.head["clashes"])

    @property
    def is_disproved(self) -> bool:
        return bool(CLASH_WEIGHT * self.head["clashes"] > self.head["repeats"] + LUCK)

    def disprove(self) -> None:
        self.head["clashes"] = _REMEMBERED_EVENTS

    def is_watched_by(self, mask: int) -> bool:
        return all(mask >> part & 1 for part in self.operands)

    def may_overlap(self, other: "Table") -> bool:
        """Whether one event could be the same fact in both."""
        own, others = self.head["guards"], other.head["guards"]
        return self.operands == other.operands and not ((own != others) & (own > 0) & (others > 0)).any()

    def look_up(self, operands: Array) -> Array:
        """The answer for each row of operands, or UNKNOWN."""
        keys = keys_of(operands)
        places = np.minimum(self._keys.searchsorted(keys), len(self._keys) - 1)
        return np.where(self._keys[places] == keys, self.facts[places, ANSWER], np.uint32(UNKNOWN))

    def read(self, replay: Array, rows: Array) -> Array:
        facts = np.zeros((len(rows), LEAD + 1), np.uint32)
        _read_facts(replay, rows, self.heads, facts)
        return facts

    def gather(self, replay: Array, stop: int) -> None:
        facts = self.read(replay, np.arange(self.head["gathered"], stop) % len(replay))
        self.head["gathered"], facts = stop, facts[facts[:, LEAD] > 0]
        if not len(facts):
            return
        if len(new := facts[self.look_up(facts[:, :OPERANDS]) == UNKNOWN] if len(self.facts) else facts):
            new = new * (np.arange(LEAD + 1) < OPERANDS)
            self.set_facts(np.concatenate([self.facts, new]))
        places = self._keys.searchsorted(keys_of(facts[:, :OPERANDS]))
        _vote(self.heads, self.facts, places, np.ascontiguousarray(facts[:, ANSWER]))


class KeptTables(list[Table]):
    """Oldest first. Any dream may add one, but only `trim` takes one out."""

    def __init__(self, stream: Stream) -> None:
        self._stream, self.max_rows = stream, _ROWS_PER_EVENT * len(stream.replay)
        self.settled_at = -1  # how many events the stream had when none needed work; -1 if one has changed

    def fitting(self, rows: Array) -> Array:
        """Which of these replayed events are facts of a table that has proved to be of use."""
        fits = np.zeros(len(rows), np.bool_)
        for table in self:
            if table.is_of_use and not table.is_disproved:
                fits |= table.read(self._stream.replay, rows)[:, LEAD] > 0
        return fits

    @property
    def is_behind(self) -> bool:
        learned = self._stream.learned
        return any(table.head["gathered"] < learned for table in self)

    def gather(self) -> int:
        """Take the table that is most behind some way on. Returns how many events it read."""
        table, replay, learned = (
            min(self, key=lambda each: each.head["gathered"]),
            self._stream.replay,
            self._stream.learned,
        )
        first = table.head["gathered"] = max(int(table.head["gathered"]), learned - len(replay))
        table.gather(replay, stop := min(first + _GATHERED_AT_ONCE, learned))
        return stop - first

    @property
    def is_overfull(self) -> bool:
        """One table may be as large as it likes."""
        return len(self) > MAX_TABLES or (
            len(self) > 1 and sum(len(each.facts) for each in self) > self.max_rows
        )

    def trim(self) -> None:
        """Drop those that are disproved, and then the least useful until the rest fit."""
        self[:] = [table for table in self if not table.is_disproved]
        while self.is_overfull:
            self.remove(min(self, key=self._usefulness))

    def _usefulness(self, table: Table) -> tuple[bool, bool, int]:
        is_likely = not table.head["follows_fact"] and (
            self.is_compact(table) or table.operands[-1] >= WINDOW
        )
        return table.is_of_use, is_likely, int(table.head["seen"])

    def mask_of(self, table: Table) -> int:
        """The template of its slot. A prompt may leave out a fixed token that stands before the operands,
        so such a token counts only if it is the only one, or tells this table from another."""
        guards, operands = table.head["guards"], table.operands
        near = [part for part in operands if part < WINDOW]
        span = max(near) if len(near) == len(operands) else WINDOW
        if not guards[: span + 1].any() and guards.any():
            return sum(1 << part for part in (*operands, int(guards.astype(bool).argmax())))
        for other in self:
            differs = np.flatnonzero((guards != other.head["guards"]) & (guards > START))
            if other.operands == operands and len(differs) and other.head["guards"][differs[0]] > START:
                span = max(span, int(differs[0]))
        return sum(1 << part for part in (*operands, *np.flatnonzero(guards[: span + 1] > START).tolist()))

    def is_compact(self, table: Table) -> bool:
        """Whether its facts come just before their answers, with no other tokens among them."""
        mask = self.mask_of(table)
        return not mask & (mask + 1)

    def renumber(self, new_ids: Array) -> None:
        self.settled_at = -1
        for table in self:
            guards, facts = table.head["guards"], table.facts
            if (new_ids[guards] == UNKNOWN)[guards > 0].any():
                table.disprove()
            guards[:], facts[:, :LEAD] = new_ids[guards], new_ids[facts[:, :LEAD]]
            table.set_facts(facts[facts[:, [*range(table.head["arity"]), ANSWER]].all(axis=1)])
            table.head["is_full"] &= bool(len(table.facts))

    def save(self) -> Iterator[Chunk]:
        if self:
            yield from chunks_of("kept_tables", np.concatenate([table.heads for table in self]))
        for number, table in enumerate(self):
            yield from chunks_of(f"kept_facts_{number}", table.facts.ravel())

    def load(self, reader: Reader) -> None:
        heads, stream = reader.table("kept_tables", HEAD, MAX_TABLES + 1), self._stream
        operands = heads["operands"]
        require(
            np.isin(heads["arity"], (2, OPERANDS)).all() and ((operands >= 0) & (operands < PARTS)).all(),
            "tables",
        )
        require(
            not (1 << operands & BAGS).any() and heads["guards"].max(initial=0) < stream.token_ids, "tables"
        )
        require(((heads["gathered"] >= 0) & (heads["gathered"] <= stream.learned)).all(), "tables")
        require(((heads["method"] >= 0) & (heads["method"] <= BY_NESTING)).all(), "tables")
        for number in range(len(heads)):
            facts = reader.table(f"kept_facts_{number}", np.uint32, (LEAD + 1) * _MAX_STORED_ROWS)
            require(len(facts) == (LEAD + 1) * heads["rows"][number], "kept facts")
            facts = facts.reshape(-1, LEAD + 1)
            require(
                facts[:, :LEAD].max(initial=0) < stream.token_ids and (facts[:, ANSWER] >= END_ID).all(),
                "kept facts",
            )
            self.append(Table(heads[number : number + 1].copy(), facts))
