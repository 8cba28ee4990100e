"""The capped list of slots. A slot earns the bits that it saves, pays rent, and retires when in debt."""

import math
from collections.abc import Iterator

import numpy as np

from reverie.substrate.compiled import Array
from reverie.substrate.dreams.findings import EXAMPLE, describe_slot
from reverie.substrate.dreams.kept import ANSWER, LEAD, KeptTables
from reverie.substrate.engine.connections import FIRST_SELECTOR_ROLE, ROLE_SIZE, undivided_strengths
from reverie.substrate.engine.model import Model
from reverie.substrate.engine.retirement import DISPLACED, DISPROVED, UNPAID, Retired
from reverie.substrate.engine.templates import COPY, FIRST_HELD, FIRST_SLOT, SELECTORS, SKIP
from reverie.substrate.results import Slot
from reverie.substrate.snapshot import Chunk, Reader, chunks_of, require
from reverie.substrate.stream.rows import SETS, WINDOW, renumber_ids
from reverie.substrate.stream.stream import Stream

_RENT_BITS = 0.001  # for each token, since every slot slows every token
_GRANT_BITS = 500.0  # savings are sampled, so a new slot could be unlucky
_MAX_CREDIT_BITS = 8000.0
_RELIABLE_STRENGTH = 3.0  # as a power of two

EXAMPLES = 8  # of the facts that a relation has inferred, kept for people to check
_TOKEN_FIELDS = ("window", "held", "token")


class Slots:
    def __init__(self, model: Model, stream: Stream, retired: Retired) -> None:
        self._model, self._stream, self._retired = model, stream, retired
        self.examples = np.zeros((SELECTORS, EXAMPLES), EXAMPLE)
        self.tables = KeptTables(stream)

    def find(self, kind: int, mask: int, offset: int) -> int | None:
        """The selector with this template."""
        templates = self._model.selectors[["kind", "mask", "offset"]].tolist()
        return templates.index((kind, mask, offset)) if (kind, mask, offset) in templates else None

    def learned_sets(self) -> list[int]:
        """The numbers of the sets of tokens that dreams have learned, whether or not a slot uses them."""
        bits = int(np.bitwise_or.reduce(self._stream.tables.sets[: self._stream.token_ids]))
        return [number for number in range(SETS) if bits >> number & 1]

    def add(self, kind: int, mask: int, offset: int, saved_bits: float, gain_bits: float = 0.0) -> int | None:
        """Takes a free place, or that of the poorest slot if this one's trial saved more than it has."""
        model, slots = self._model, self._model.selectors[FIRST_SLOT:]
        wealth = np.where(slots["kind"] == 0, -np.inf, slots["credit_bits"])
        at = FIRST_SLOT + int(wealth.argmin())
        if wealth.min() >= saved_bits:
            return None
        if model.selectors["kind"][at]:
            self._retire(at, DISPLACED)
        model.selectors[at] = kind, mask, offset, False, saved_bits + _GRANT_BITS, gain_bits, 0, 0, 0
        self._note_change()
        for table in self.tables:
            if not table.head["mask"] and table.is_watched_by(mask):  # it may have been waiting for this
                table.head["news"], self.tables.settled_at = table.head["seen"], -1
        return at

    def strengthen(self, at: int) -> None:
        """Let a new slot's undivided cells outweigh the contexts at once, before its connections learn to."""
        self._model.connections["weight"][undivided_strengths(FIRST_SELECTOR_ROLE + at)] = _RELIABLE_STRENGTH

    def note_tables(self, at: int) -> None:
        """For people: how much the tables of a relation's slot hold, and some of what they inferred."""
        slot, examples = self._model.selectors[at], self.examples[at]
        tables = [table for table in self.tables if table.head["mask"] == slot["mask"]]
        slot["facts"] = sum(table.head["seen"] for table in tables)
        slot["inferences"], examples[:] = sum(table.inferences for table in tables), 0
        inferring = [table for table in tables if table.inferences]
        for number, table in enumerate(inferring):
            new, facts = (
                examples[number :: len(inferring)][: table.inferences],
                table.facts[table.facts[:, LEAD] == 0],
            )
            new["window"], new["token"] = table.head["guards"], facts[: len(new), ANSWER]
            for operand, part in enumerate(table.operands):
                column = new["window"][:, part] if part < WINDOW else new["held"][:, part - FIRST_HELD]
                column[:] = facts[: len(new), operand]
            # It saves a guess among the answers. That is rounded, as logarithms differ between processors.
            slot["gain_bits"] = round(math.log2(len(np.unique(table.facts[:, ANSWER]))), 2)

    def _describe(self, at: int) -> Slot:
        return describe_slot(self._stream, self._model.selectors[at], self.examples[at], self.tables)

    def _retire(self, at: int, reason: str) -> None:
        """Its cells are left for eviction."""
        self._retired.add(self._describe(at), reason)
        self._model.selectors[at] = self.examples[at] = 0
        first = (FIRST_SELECTOR_ROLE + at) * ROLE_SIZE
        self._model.connections[first : first + ROLE_SIZE] = 0
        self._note_change()

    def _note_change(self) -> None:
        selectors, totals = self._model.selectors, self._model.totals
        totals["selectors"], totals["related"] = (
            sum(1 << at for at in np.flatnonzero(selectors[field]).tolist()) for field in ("kind", "related")
        )
        self._stream.host_guests(COPY in selectors["kind"])

    def relate(self, at: int, related: bool) -> None:
        """Make a skip slot a relation, or a plain one again."""
        self._model.selectors["related"][at] = related
        self._note_change()

    def trim_tables(self) -> None:
        """A relation goes with its last table, if the events have disproved that."""
        doubtful = {int(table.head["mask"]) for table in self.tables if table.is_disproved}
        self.tables.trim()
        for mask in doubtful - {int(table.head["mask"]) for table in self.tables}:
            if (at := self.find(SKIP, mask, 0)) is not None:
                self._retire(at, DISPROVED)

    def charge_rent(self, tokens: int) -> None:
        for at in range(FIRST_SLOT, SELECTORS):
            slot = self._model.selectors[at]
            if slot["kind"]:
                slot["credit_bits"] = min(slot["credit_bits"] - _RENT_BITS * tokens, _MAX_CREDIT_BITS)
                if slot["credit_bits"] < 0:
                    self._retire(at, UNPAID)

    def listed(self) -> list[Slot]:
        return [
            self._describe(at) for at in range(FIRST_SLOT, SELECTORS) if self._model.selectors["kind"][at]
        ]

    def renumber(self, new_ids: Array) -> None:
        for field in _TOKEN_FIELDS:
            renumber_ids(self.examples[field], new_ids)
        self.tables.renumber(new_ids)

    def save(self) -> Iterator[Chunk]:
        if self.examples["token"].any():
            yield from chunks_of("inferred_examples", self.examples.ravel())
        yield from self.tables.save()

    def load(self, reader: Reader) -> None:
        self._note_change()
        if reader.has("inferred_examples"):
            reader.into("inferred_examples", self.examples.ravel())
            require(
                max(self.examples[field].max() for field in _TOKEN_FIELDS) < self._stream.token_ids,
                "inferred examples",
            )
        self.tables.load(reader)
