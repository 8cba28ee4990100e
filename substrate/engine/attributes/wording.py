"""Puts attribute slots, and their part in a prediction, into words."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from reverie.substrate.alerts.phrases import duration
from reverie.substrate.compiled import Array, Record
from reverie.substrate.engine.attributes import slots
from reverie.substrate.engine.attributes.categories import Categories
from reverie.substrate.engine.attributes.columns import Columns
from reverie.substrate.engine.attributes.occasions import mark_alike
from reverie.substrate.engine.attributes.rules import ABOVE, BELOW, EQUAL, Rules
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
from reverie.substrate.engine.attributes.values import (
    BODY,
    BURST,
    FIRST_ATTRIBUTE,
    GIVEN,
    HOUR,
    STEP,
    WEEKDAY,
    number_of,
)
from reverie.substrate.engine.explaining import in_prose, quoted, word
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
_USUAL_SHARE = 0.8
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


def _roundest(low: float, high: float) -> float:
    """The number with the fewest digits from `low` up to, but not, `high`."""
    for digits in range(-math.ceil(math.log10(max(abs(low), abs(high), 1e-30))) - 1, 32):
        for number in round((low + high) / 2, digits), round(low, digits):
            if low <= number < high:
                return number + 0.0
    return low


def _clause(columns: Columns, categories: Categories, column: int, tests: dict[int, list[int]]) -> str:
    """`tests` has the bounds of each of a rule's tests on this column."""
    name = columns.names[column]
    if column == BURST:
        return f"{tests[EQUAL][0] // STEP} events came together"
    if EQUAL in tests:
        text = categories.text_of(column, tests[EQUAL][0])
        return f"{name} has one particular value" if text is None else f"{name} is “{text}”"
    if column in (WEEKDAY, HOUR):
        first = int(number_of(tests[ABOVE][1])) if ABOVE in tests else 0
        last = int(number_of(tests[BELOW][0])) if BELOW in tests else 6 if column == WEEKDAY else 23
        days = " to ".join(dict.fromkeys([_DAYS[first % 7], _DAYS[last % 7]]))
        return f"it is {days}" if column == WEEKDAY else f"it is {first:02}:00 to {last:02}:59 UTC"
    limits = []
    for test, bounds in sorted(tests.items()):
        # A value is kept to about six digits, so 0.1 may have become a little more or less.
        cut = _roundest(*(float(f"{number_of(bound):.6g}") for bound in bounds))
        amount = duration(cut) if column < FIRST_ATTRIBUTE else f"{cut:,.12g}"
        limits.append(f"{'over' if test == ABOVE else 'at most'} {amount}")
    return f"{'the ' * (column < FIRST_ATTRIBUTE)}{name} is {' and '.join(limits)}"


def _sentence(columns: Columns, stream: Stream, categories: Categories, rule: Record) -> str:
    tests: dict[int, dict[int, list[int]]] = {}
    for column, test, bounds in zip(
        *(rule[field].tolist() for field in ("columns", "tests", "bounds")), strict=True
    ):
        if test:
            tests.setdefault(column, {})[test] = bounds
    clauses = " and ".join(_clause(columns, categories, *each) for each in tests.items())
    (right, count), (other_right, others) = rule["met"].tolist(), rule["unmet"].tolist()
    token, after = (quoted(stream, int(rule[field])) for field in ("token", "after"))
    verb = "comes next" if right >= _USUAL_SHARE * count else "is likelier"
    record = f"{right:,} of {count:,} times, against {other_right:,} of {others:,} otherwise"
    return f"When {clauses}, {token} {verb} after {after}: {record}."


def findings(
    tables: AttributeTables, columns: Columns, stream: Stream, rules: Rules, categories: Categories
) -> list[Slot]:
    """The slots, best first. A column's rules are told once: a slot with no new column joins a better one."""
    found: list[Slot] = []
    told: dict[int, int] = {}  # the place in `found` of each column
    said: set[tuple[int, ...]] = set()
    for number in sorted(slots.live(tables), key=(-slots.gains(tables)).__getitem__):
        if not (slot := describe_slot(tables, columns, number)):
            continue
        read = [column for column, _ in _terms(tables.slots[number])]
        new = [column for column in dict.fromkeys(read) if column not in told]
        if new or not len(rules.rows):
            told |= dict.fromkeys(new, len(found))
            sentences = []
            for rule in (rule for rule in rules.rows if rule["token"] and rule["columns"][0] in new):
                # A rule with two conditions may have been reached from either.
                if (sign := (rule["after"], rule["token"], *rule["met"])) not in said:
                    said.add(sign)
                    sentences.append(_sentence(columns, stream, categories, rule))
            found.append(replace(slot, rule=" ".join(sentences) or slot.detail))
        else:
            better = found[place := max(told[column] for column in read)]
            found[place] = replace(
                better,
                template=" | ".join(dict.fromkeys([*better.template.split(" | "), slot.template])),
                gain_bits=better.gain_bits + slot.gain_bits,
                attributes=tuple(dict.fromkeys(better.attributes + slot.attributes)),
            )
    return sorted(found, key=lambda slot: -slot.gain_bits)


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
