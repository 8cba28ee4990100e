"""Says in plain words what a skip, copy or relation slot has found."""

from reverie.substrate.compiled import Array, Record
from reverie.substrate.engine.explaining import KIND_NAMES, describe, in_prose, word
from reverie.substrate.engine.templates import ASSOCIATION, COPY, COUNTS_BIT, MEMBERS_BIT
from reverie.substrate.results import Slot
from reverie.substrate.stream.rows import UNKNOWN, WINDOW
from reverie.substrate.stream.stream import Stream


def _parts(mask: int) -> list[str]:
    distances = [str(back + 1) for back in reversed(range(WINDOW)) if mask >> back & 1]
    parts = ["how often the key has had each token"] * bool(mask & COUNTS_BIT)
    parts += ["which tokens the key has had"] * bool(mask & MEMBERS_BIT)
    if distances == ["1"]:
        parts.append("the last token")
    elif distances:
        parts.append(f"the token{'s' * (len(distances) > 1)} {in_prose(distances)} back")
    return parts


def describe_slot(stream: Stream, selector: Record, examples: Array) -> Slot:
    kind, mask, offset, related, _, gain_bits, facts, inferences, _ = selector.item()
    template, parts = (
        describe(mask, "*" * WINDOW, "?", offset if kind == COPY else -1),
        in_prose(_parts(mask)),
    )
    if kind == COPY:
        detail = f"The token {offset + 1} back comes again" + (f", depending on {parts}." if parts else ".")
    elif kind == ASSOCIATION:
        detail = f"What comes next has often been near {parts} in a key, before or after it."
    elif not related:
        detail = f"What comes next depends on {parts or 'how common each token has been of late'}."
    elif inferences:
        detail = (
            f"A table, looked up by {parts}. From {facts:,} facts seen, {inferences:,} more were inferred."
        )
    else:
        detail = f"A table, looked up by {parts}. Its {facts:,} facts were all seen: none was inferred."
    inferred = tuple(
        describe(mask, [word(stream, token) for token in window.tolist()], word(stream, answer))
        for window, answer in examples.tolist()
        if related and answer != UNKNOWN
    )
    return Slot("relation" if related else KIND_NAMES[kind], template, gain_bits, detail, examples=inferred)
