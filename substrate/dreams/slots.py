"""The capped list of slots. A slot earns the bits that it saves, pays rent, and retires when in debt."""

from collections.abc import Iterator

import numpy as np

from reverie.substrate.compiled import Array, layout
from reverie.substrate.dreams.findings import describe_slot
from reverie.substrate.engine.connections import FIRST_SELECTOR_ROLE, ROLE_SIZE
from reverie.substrate.engine.model import Model
from reverie.substrate.engine.retirement import DISPLACED, UNPAID, Retired
from reverie.substrate.engine.templates import COPY, FIRST_SLOT, SELECTORS
from reverie.substrate.results import Slot
from reverie.substrate.snapshot import Chunk, Reader, chunks_of, require
from reverie.substrate.stream.rows import SETS, WINDOW, renumber_ids
from reverie.substrate.stream.stream import Stream

_RENT_BITS = 0.001  # for each token, since every slot slows every token
_GRANT_BITS = 500.0  # savings are sampled, so a new slot could be unlucky
_MAX_CREDIT_BITS = 8000.0

EXAMPLES = 8  # of the facts that a relation has inferred, kept for people to check
_EXAMPLE = layout(window=("u4", WINDOW), token="u4")


class Slots:
    def __init__(self, model: Model, stream: Stream, retired: Retired) -> None:
        self._model, self._stream, self._retired = model, stream, retired
        self.examples = np.zeros((SELECTORS, EXAMPLES), _EXAMPLE)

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
        model.totals["selectors"] |= 1 << at
        self._note_change()
        return at

    def _describe(self, at: int) -> Slot:
        return describe_slot(self._stream, self._model.selectors[at], self.examples[at])

    def _retire(self, at: int, reason: str) -> None:
        """Its cells are left for eviction."""
        self._retired.add(self._describe(at), reason)
        self._model.selectors[at] = self.examples[at] = 0
        self._model.totals["selectors"] &= ~(1 << at)
        first = (FIRST_SELECTOR_ROLE + at) * ROLE_SIZE
        self._model.connections[first : first + ROLE_SIZE] = 0
        self._note_change()

    def _note_change(self) -> None:
        self._stream.host_guests(COPY in self._model.selectors["kind"])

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
        ids = self.examples.view(np.uint32)
        renumber_ids(ids, new_ids)

    def save(self) -> Iterator[Chunk]:
        if self.examples["token"].any():
            yield from chunks_of("inferred_examples", self.examples.ravel())

    def load(self, reader: Reader) -> None:
        self._note_change()
        if reader.has("inferred_examples"):
            reader.into("inferred_examples", self.examples.ravel())
            require(self.examples.view(np.uint32).max() < self._stream.token_ids, "inferred examples")
