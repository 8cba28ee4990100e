"""The capped list of attribute slots. One that saves less than its rent retires, and so does the poorest
when a better one needs its place."""

import numpy as np

from reverie.substrate.compiled import Array, Record
from reverie.substrate.engine.attributes.tables import (
    CHANGES,
    CONTEXTS,
    FORMS,
    HABITS,
    KEPT,
    MAX_RANGES,
    RATES,
    SET_OF_BURST,
    TEMPLATE_FIELDS,
    TRIAL,
    AttributeTables,
)
from reverie.substrate.engine.attributes.values import BODY, CHANGED, FIRST_ATTRIBUTE, STEP

RENT_BITS = 0.0002  # for each occasion, since every slot slows them all
_REMEMBERED_OCCASIONS = 1 << 15  # savings are sampled, so fewer would be noisy; more would be slow to change
_EDGE_SAMPLE = 1024
_STEADY_SHARE = 0.02  # of events, which may change a value that is still called steady


def live(tables: AttributeTables) -> list[int]:
    return list(np.flatnonzero(tables.slots["form"][:TRIAL]).tolist())


def note_live(tables: AttributeTables) -> None:
    numbers = live(tables)
    tables.counts["live"] = sum(1 << number for number in numbers)
    tables.counts["steady"] = sum(1 << number for number in numbers if tables.slots["steady"][number])


def kept_occasions(tables: AttributeTables) -> int:
    return min(int(tables.counts["recorded"][0]), len(tables.occasions) - 1)


def gains(tables: AttributeTables) -> Array:
    """The bits that each slot saves on an occasion."""
    slots = tables.slots[:TRIAL]
    gain: Array = slots["saved_bits"] / np.maximum(slots["occasions"], 1.0)
    return gain


def review(tables: AttributeTables) -> list[int]:
    """Let old savings fade. Returns the slots that do not pay their rent, even allowing for luck."""
    slots = tables.slots[:TRIAL]
    kept = _REMEMBERED_OCCASIONS / np.maximum(slots["occasions"], _REMEMBERED_OCCASIONS)
    slots["saved_bits"] *= kept
    slots["occasions"] *= kept
    slots["variance"] *= kept * kept
    unpaid = slots["saved_bits"] + np.sqrt(slots["variance"]) < RENT_BITS * slots["occasions"]
    return [number for number in live(tables) if unpaid[number]]


def poorest(tables: AttributeTables) -> tuple[int, float]:
    """A free place, or else that of the slot that saves least, and what it saves."""
    worth = np.where(tables.slots["form"][:TRIAL], gains(tables), -np.inf)
    return int(worth.argmin()), float(worth.min())


def table_of(tables: AttributeTables, number: int) -> Array:
    """A slot's habits or weights, as plain words. It never reads the other kind."""
    table = tables.habits if tables.slots["form"][number] == HABITS else tables.weights
    words: Array = table[number].view(np.uint64)
    return words


def clear(tables: AttributeTables, number: int) -> None:
    if tables.slots["form"][number]:
        table_of(tables, number)[:] = 0
    tables.slots[number] = 0
    if number != TRIAL:
        note_live(tables)


def _edges(tables: AttributeTables, column: int, ranges: int) -> Array:
    """Ranges of about equal share. An edge lies midway between two values, and so is no key's own."""
    values = tables.values[column, : kept_occasions(tables)]
    values = np.sort(values[:: len(values) // _EDGE_SAMPLE + 1]).astype(np.int64) & BODY
    values = values[values.searchsorted(1) :]
    if not len(values):
        return values
    below = values[np.arange(1, ranges) * len(values) // ranges]
    # Where the highest value is the common one, the cut goes under it.
    cuts = np.minimum(values.searchsorted(below, "right"), values.searchsorted(values[-1]))
    edges: Array = (values[np.maximum(cuts - 1, 0)] + values[cuts] + STEP) // 2 & BODY
    return edges


def set_templates(tables: AttributeTables, blank_slots: Array, templates: Array) -> None:
    for field in TEMPLATE_FIELDS:
        blank_slots[field] = templates[field]
    columns, ranges = templates["columns"], templates["ranges"]
    for column, count in {*zip(columns[ranges > 0].tolist(), ranges[ranges > 0].tolist(), strict=True)}:
        edges = _edges(tables, column, count)
        blank_slots["edges"][(columns == column) & (ranges == count), : len(edges)] = edges


def start_trial(tables: AttributeTables, templates: Array) -> None:
    """Takes an array of one template."""
    clear(tables, TRIAL)
    tables.powers[1].view(np.uint64)[:] = 0
    set_templates(tables, tables.slots[TRIAL:], templates)


def _is_steady(tables: AttributeTables, slot: Record) -> bool:
    terms = slot["views"] != 0
    if (slot["views"][terms] != KEPT).any() or (slot["columns"][terms] < FIRST_ATTRIBUTE).any():
        return False
    changes = tables.values[slot["columns"][terms], : kept_occasions(tables)] & CHANGED
    return bool(slot["context"] != SET_OF_BURST and np.count_nonzero(changes) <= _STEADY_SHARE * changes.size)


def promote_trial(tables: AttributeTables, number: int) -> None:
    """Put the trial slot, with all that it has learned, in a free place."""
    tables.slots[number] = tables.slots[TRIAL]
    table_of(tables, number)[:] = table_of(tables, TRIAL)
    tables.slots["steady"][number] = _is_steady(tables, tables.slots[number])
    powers, tried = tables.powers
    powers["weight"] += tried["weight"]
    powers["squares"] = np.maximum(powers["squares"], tried["squares"])
    note_live(tables)


def are_templates(rows: Array, columns: int) -> bool:
    """Whether loaded rows have templates that kernels can use."""
    limits = {
        "context": CONTEXTS,
        "pace": len(RATES),
        "columns": columns,
        "views": CHANGES + 1,
        "ranges": MAX_RANGES + 1,
    }
    within = all(((rows[field] >= 0) & (rows[field] < limit)).all() for field, limit in limits.items())
    return bool(within and np.isin(rows["form"], (0, *FORMS)).all())
