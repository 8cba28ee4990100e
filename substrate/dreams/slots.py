"""The capped list of slots. A slot earns the bits that it saves, pays rent, and retires when in debt."""

import numpy as np

from reverie.substrate.engine.connections import FIRST_SELECTOR_ROLE, ROLE_SIZE
from reverie.substrate.engine.explaining import KIND_NAMES, describe
from reverie.substrate.engine.model import Model
from reverie.substrate.engine.templates import COPY, FIRST_SLOT, SELECTORS
from reverie.substrate.results import Slot
from reverie.substrate.stream.rows import WINDOW

_RENT_BITS = 0.001  # for each token, since every slot slows every token
_GRANT_BITS = 500.0  # savings are sampled, so a new slot could be unlucky
_MAX_CREDIT_BITS = 8000.0


def find_slot(model: Model, kind: int, mask: int, offset: int) -> int | None:
    """The selector with this template."""
    templates = model.selectors[["kind", "mask", "offset"]].tolist()
    return templates.index((kind, mask, offset)) if (kind, mask, offset) in templates else None


def add_slot(
    model: Model, kind: int, mask: int, offset: int, saved_bits: float, gain_bits: float = 0.0
) -> int | None:
    """Takes a free place, or that of the poorest slot if this one's trial saved more than it has."""
    slots = model.selectors[FIRST_SLOT:]
    wealth = np.where(slots["kind"] == 0, -np.inf, slots["credit_bits"])
    at = FIRST_SLOT + int(wealth.argmin())
    if wealth.min() >= saved_bits:
        return None
    retire(model, at)
    model.selectors[at] = kind, mask, offset, False, saved_bits + _GRANT_BITS, gain_bits, 0, 0
    model.totals["selectors"] |= 1 << at
    return at


def retire(model: Model, at: int) -> None:
    """Its cells are left for eviction."""
    model.selectors[at] = 0
    model.totals["selectors"] &= ~(1 << at)
    first = (FIRST_SELECTOR_ROLE + at) * ROLE_SIZE
    model.connections[first : first + ROLE_SIZE] = 0


def charge_rent(model: Model, tokens: int) -> None:
    for at in range(FIRST_SLOT, SELECTORS):
        slot = model.selectors[at]
        if slot["kind"]:
            slot["credit_bits"] = min(slot["credit_bits"] - _RENT_BITS * tokens, _MAX_CREDIT_BITS)
            if slot["credit_bits"] < 0:
                retire(model, at)


def list_slots(model: Model) -> tuple[Slot, ...]:
    slots = model.selectors[FIRST_SLOT:].tolist()
    return tuple(
        Slot(
            "relation" if related else KIND_NAMES[kind],
            describe(mask, "*" * WINDOW, "?", offset if kind == COPY else -1),
            gain_bits,
            f"inferred {inferences:,} facts from {facts:,}"
            if related
            else f"{credit_bits:,.0f} bits in credit",
        )
        for kind, mask, offset, related, credit_bits, gain_bits, facts, inferences in slots
        if kind
    )
