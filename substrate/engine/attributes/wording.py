"""Puts attribute slots, and their part in a prediction, into words."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from reverie.substrate.alerts.phrases import duration
from reverie.substrate.compiled import Array, Record
from reverie.substrate.engine.attributes import slots
from reverie.substrate.engine.attributes.columns import Columns
from reverie.substrate.engine.attributes.occasions import mark_alike
from reverie.substrate.engine.attributes.tables import (
    CHANGES,
    COUNT_WEIGHTS,
    HABITS,
    LATEST,
    RECENCY_WEIGHTS,
    SET_OF_BURST,
    SET_SO_FAR,
    WEIGHTS,
    AttributeTables,
)
from reverie.substrate.engine.attributes.values import BODY, FIRST_ATTRIBUTE, GIVEN, WEEKDAY, number_of
from reverie.substrate.engine.explaining import in_prose, word
from reverie.substrate.results import Evidence, Slot
from reverie.substrate.stream.stream import Stream

_EFFECTS = {
    HABITS: "The usual next token depends on {}.",
    WEIGHTS: "Each token's odds depend on {}.",
    RECENCY_WEIGHTS: "Each token's odds depend on {}, and on how lately the key had it.",
    COUNT_WEIGHTS: "Each token's odds depend on {}, and on how often the key had it.",
}
_CONTEXTS = (
    (),
    ("the last token",),
    ("the last two tokens",),
    ("the last three tokens",),
    ("the last token", "which tokens the key has had"),
    ("which tokens came together last",),
)
_DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_DURATIONS = ("gap", "last pause", "key's age")


def _terms(slot: Record) -> list[tuple[int, int]]:
    """Its columns, each with its view."""
    return [term for term in zip(slot["columns"].tolist(), slot["views"].tolist(), strict=True) if term[1]]


def _kind(slot: Record) -> str:
    return "attribute" if any(column >= FIRST_ATTRIBUTE for column, _ in _terms(slot)) else "time"


def _subject(columns: Columns, column: int, view: int) -> str:
    return f"changes of {columns.names[column]}" if view == CHANGES else columns.names[column]


def _template(slot: Record, window: Sequence[str], terms: Sequence[str], answer: str) -> str:
    sets = {SET_SO_FAR: ["{set so far}", window[0]], SET_OF_BURST: ["{set of the last burst}"]}
    context = sets.get(int(slot["context"]), reversed(window[: slot["context"]]))
    return " ".join([*context, *(f"{{{term}}}" for term in terms), "→", answer])


def describe_slot(tables: AttributeTables, columns: Columns, number: int) -> Slot | None:
    """None for a slot with no term, which only steadies the cells' vote."""
    slot = tables.slots[number]
    if not (subjects := [_subject(columns, *term) for term in _terms(slot)]):
        return None
    named = (subject.replace("key's age", "the key's age") for subject in subjects)
    causes = in_prose([*named, *_CONTEXTS[slot["context"]]])
    return Slot(
        _kind(slot),
        _template(slot, "***", subjects, "?"),
        float(slots.gains(tables)[number]),
        _EFFECTS[slot["form"]].format(causes),
        tuple({columns.names[column]: 0 for column, _ in _terms(slot) if column >= FIRST_ATTRIBUTE}),
    )


def _condition(columns: Columns, column: int, view: int, values: Array) -> str:
    """`values` are those that the slot takes as one, the key's own first. A category's text is not kept."""
    name = columns.names[column]
    if view == CHANGES:
        return f"these changes of {name}"
    if not values[0] & BODY or (view == LATEST and not values[0] & GIVEN):
        return f"no {name}"
    if not columns.numeric[column]:
        return f"this {name}"
    ends = [number_of(int(value)) for value in (values.min(), values.max())]
    words = [_DAYS[int(end)] if column == WEEKDAY else f"{end:.5g}" for end in ends]
    if column < FIRST_ATTRIBUTE and name in _DURATIONS:
        words = [duration(end) for end in ends]
    zone = " UTC" if column < FIRST_ATTRIBUTE and name == "hour" else ""
    return f"{name} {' to '.join(dict.fromkeys(words))}{zone}"


def _effects(tables: AttributeTables, number: int) -> Iterator[tuple[int, float]]:
    """Tokens, and the bits that the slot added to their odds in the last correction."""
    work = tables.correction[0]
    if tables.slots["form"][number] != HABITS:
        weights = tables.weights["weight"][number][work["places"][number]]
        yield from zip(work["tokens"].tolist(), weights.tolist(), strict=True)
    elif work["shares"][number]:
        yield int(work["habitual"][number]), -math.log2(1.0 - work["shares"][number])


def explain(
    tables: AttributeTables, columns: Columns, stream: Stream, event: Record, tokens: list[int]
) -> Iterator[Evidence]:
    """The slots' parts in the correction just made. Counts are of the like occasions that are remembered."""
    window = [word(stream, token) for token in event["window"].tolist()]
    spare = len(tables.occasions) - 1
    marks = np.zeros(slots.kept_occasions(tables), np.bool_)
    for number in slots.live(tables):
        slot = tables.slots[number]
        mark_alike(tables, number, marks)
        rows = np.flatnonzero(marks)
        came = tables.occasions["token"][rows]
        conditions = [
            _condition(columns, column, view, tables.values[column][np.append(spare, rows)])
            for column, view in _terms(slot)
        ]
        for token, bits in _effects(tables, number):
            if conditions and bits and token in tokens and came.any():
                template = _template(slot, window, conditions, word(stream, token))
                counts = int(np.count_nonzero(came == token)), int(np.count_nonzero(came))
                yield Evidence(stream.token(token), _kind(slot), template, *counts, bits)
