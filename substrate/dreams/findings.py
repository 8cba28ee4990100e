"""Says in plain words what a slot for tokens has found."""

from collections.abc import Sequence

import numpy as np

from reverie.substrate.arithmetic import GOLDEN
from reverie.substrate.compiled import Array, Record, layout
from reverie.substrate.dreams import kept
from reverie.substrate.engine.explaining import KIND_NAMES, describe, in_prose, quoted, word, words_of
from reverie.substrate.engine.templates import (
    ASSOCIATION,
    BAGS,
    COPY,
    COUNTS_BIT,
    FIRST_HELD,
    MEMBERS_BIT,
    PARTS,
)
from reverie.substrate.results import Slot
from reverie.substrate.stream.rows import END_ID, HELD, SET_DEPTH, SETS, START, UNKNOWN, WINDOW
from reverie.substrate.stream.stream import Stream

# Of a relation, a fact that it inferred. Of another slot, its most telling case.
EXAMPLE = layout(window=("u4", WINDOW), held=("u4", HELD), token="u4", right="i8", total="i8")

_NAMED_MEMBERS = 3
_ORDINALS = ("", "second ", "third ", "fourth ")
_REASONS = {
    kept.BY_SYMMETRY: "the order of A and B makes no difference",
    kept.BY_RECTANGLES: "all keep to one pattern, as sums do",
    kept.BY_GROUPS: "A and B each fall into a few groups, whose members behave alike",
    kept.BY_SWAPPING: "they are another table's facts with the roles swapped",
    kept.BY_NESTING: "the answer of one table is looked up in a table again",
}


def _column(events: Array, part: int) -> Array:
    return events["window"][:, part] if part < WINDOW else events["held"][:, part - FIRST_HELD]


def most_telling_case(events: Array, kind: int, mask: int, offset: int) -> Array:
    """An EXAMPLE, or none: the cell of this template that has a usual answer where it was most surprising."""
    cells = np.zeros(len(events), np.uint64)
    is_named = ~events["sure"] & (events["token"] != UNKNOWN) & (not mask & BAGS)
    for part in (part for part in range(PARTS) if (mask & ~BAGS) >> part & 1):
        cells, is_named = (
            cells * GOLDEN + _column(events, part),
            is_named & (_column(events, part) != UNKNOWN),
        )
    copies = events["token"] == events["window"][:, offset]
    answers = np.where(copies, START, UNKNOWN) if kind == COPY else events["token"]
    worth = events["surprise"] * (
        copies if kind == COPY else ~copies & (answers > END_ID) if kind == ASSOCIATION else 1
    )
    rows = np.flatnonzero(is_named)
    _, cell_of, totals = np.unique(cells[rows], return_inverse=True, return_counts=True)
    _, firsts, pair_of, rights = np.unique(
        cell_of << 32 | answers[rows], return_index=True, return_inverse=True, return_counts=True
    )
    totals = totals[cell_of[firsts]]
    merits = np.bincount(pair_of, worth[rows], len(firsts)) * (rights - 1) / totals
    example = np.zeros(int(merits.any()), EXAMPLE)
    if len(example):
        best = merits.argmax()
        event = events[rows[firsts[best]]]
        for part in (part for part in range(PARTS) if mask >> part & 1):
            _column(example, part)[:] = _column(event[np.newaxis], part)
        example["token"], example["right"], example["total"] = (
            answers[rows[firsts[best]]],
            rights[best],
            totals[best],
        )
    return example


def _set_names(stream: Stream, mask: int) -> list[str]:
    names = ["a set of tokens"] * SETS
    for number in range(SETS if mask >> FIRST_HELD else 0):
        members = np.flatnonzero(stream.tables.sets[: stream.token_ids] >> number & 1).tolist()
        more = [f"{len(members) - _NAMED_MEMBERS:,} more"] * (len(members) > _NAMED_MEMBERS)
        names[number] = in_prose([*(quoted(stream, token) for token in members[:_NAMED_MEMBERS]), *more])
    return names


def _parts(mask: int, set_names: Sequence[str]) -> str:
    parts = ["how often the key has had each token"] * bool(mask & COUNTS_BIT)
    parts += ["which tokens the key has had"] * bool(mask & MEMBERS_BIT)
    for number, name in enumerate(set_names):
        held = mask >> FIRST_HELD + number * SET_DEPTH
        if places := [f"the {_ORDINALS[back]}latest" for back in range(SET_DEPTH) if held >> back & 1]:
            parts.append(f"{in_prose(places)} (however far back) of {name}")
    distances = [str(back + 1) for back in reversed(range(WINDOW)) if mask >> back & 1]
    if distances == ["1"]:
        parts.append("the last token")
    elif distances:
        parts.append(f"the token{'s' * (len(distances) > 1)} {in_prose(distances)} back")
    return ", and on ".join(parts)


def _gist(selector: Record, set_names: Sequence[str]) -> str:
    parts = _parts(int(selector["mask"]), set_names)
    if selector["kind"] == COPY:
        copied = f"The token {selector['offset'] + 1} back" if selector["offset"] else "The last token"
        return f"{copied} comes again" + (f", depending on {parts}." if parts else ".")
    if selector["kind"] == ASSOCIATION:
        return f"What comes next has often been near {parts} in a key, before or after it."
    if not selector["related"]:
        return f"What comes next depends on {parts or 'how common each token has been of late'}."
    facts, inferences = selector["facts"], selector["inferences"]
    if inferences:
        return f"A table, looked up by {parts}. From {facts:,} facts seen, {inferences:,} more were inferred."
    return f"A table, looked up by {parts}. Its {facts:,} facts were all seen: none was inferred."


def _prompt(mask: int, words: Sequence[str], copied: int = -1) -> str:
    """As `describe` has it, but with words for a key's start and a copied token."""
    prompt = describe(mask, words, "", copied).rpartition(" →")[0]
    prompt = f"(start){prompt[1:]}" if prompt.startswith("^") else prompt
    return prompt if copied < 0 else prompt.replace("$x", words[copied] if mask >> copied & 1 else "X", 1)


def _case(stream: Stream, selector: Record, example: Record) -> str:
    is_copy, offset, mask = selector["kind"] == COPY, int(selector["offset"]), int(selector["mask"])
    answer = quoted(stream, int(example["token"]))
    if is_copy:
        answer = quoted(stream, int(example["window"][offset])) if mask >> offset & 1 else "X"
    prompt = _prompt(mask, words_of(stream, example), offset if is_copy else -1)
    return (
        f" For example, after “{prompt}” came {answer}, {example['right']:,} of {example['total']:,} times."
    )


def _table_rule(stream: Stream, table: kept.Table) -> str:
    head, letters = table.head, "ABC"[: len(table.operands)]
    words = [word(stream, token) for token in head["guards"].tolist()] + ["?"] * (PARTS - WINDOW)
    for part, letter in zip(table.operands, letters, strict=True):
        words[part] = letter
    rule = f"In “{_prompt(int(head['mask']), words)}”, {in_prose(letters)} decide what comes next."
    if not table.inferences:
        return f"{rule} {head['seen']:,} such facts are known by heart."
    reason = _REASONS[int(head["method"])]
    return (
        f"{rule} From {head['seen']:,} facts seen, {table.inferences:,} more were inferred, because {reason}."
    )


def describe_slot(stream: Stream, selector: Record, examples: Array, tables: Sequence[kept.Table]) -> Slot:
    """Only its rule and examples name tokens."""
    kind, mask, offset, related, _, gain_bits, *_ = selector.item()
    template = describe(mask, "*" * PARTS, "?", offset if kind == COPY else -1)
    detail, rule = _gist(selector, _set_names(stream, 0)), _gist(selector, _set_names(stream, mask))
    examples = examples[examples["token"] != UNKNOWN]
    if not related:
        rule += "".join(_case(stream, selector, example) for example in examples if example["total"])
        return Slot(KIND_NAMES[kind], template, gain_bits, detail, rule=rule)
    rule = " ".join(_table_rule(stream, table) for table in tables if table.head["mask"] == mask) or rule
    inferred = tuple(
        describe(mask, words_of(stream, each), word(stream, int(each["token"]))) for each in examples
    )
    return Slot("relation", template, gain_bits, detail, examples=inferred, rule=rule)
