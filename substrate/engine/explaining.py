"""Puts cells and slots into words."""

from collections.abc import Callable

from reverie.substrate.compiled import Record
from reverie.substrate.engine import templates
from reverie.substrate.engine.model import Model
from reverie.substrate.engine.preferences import COPIED, FIRST_MASS, ONE
from reverie.substrate.engine.templates import COPY, COUNTS_BIT, LOOKOUTS, MEMBERS_BIT, ORDERS, WHOLE_WINDOW
from reverie.substrate.results import Evidence
from reverie.substrate.stream.events import START, UNKNOWN
from reverie.substrate.stream.stream import Stream

KIND_NAMES = {
    templates.CONTEXT: "context",
    templates.MATCH: "match",
    templates.BAG: "bag",
    templates.SKIP: "skip",
    templates.COPY: "copy",
    templates.RELATION: "relation",
}


def word(stream: Stream, token: int) -> str:
    return "?" if token == UNKNOWN else "^" if token == START else str(stream.token(token))


def describe(mask: int, word_at: Callable[[int], str], answer: str, copied: int = -1) -> str:
    """A template, oldest token first: `_` is any token, and `$x` is the one `copied + 1` back."""
    span = max((mask & WHOLE_WINDOW).bit_length(), copied + 1)
    words = ["$x" if back == copied else word_at(back) if mask >> back & 1 else "_" for back in range(span)]
    while words[-2:] == ["^", "^"]:
        words.pop()
    words += ["{counts so far}"] * bool(mask & COUNTS_BIT) + ["{set so far}"] * bool(mask & MEMBERS_BIT)
    return " ".join([*reversed(words), "→", "$x" if copied >= 0 else answer])


def explain(model: Model, stream: Stream, event: Record, tokens: list[int]) -> list[Evidence]:
    """The votes for these tokens on the ballot that `rank` has just left, the weightiest first."""
    ballot, window = model.ballot[0], event["window"].tolist()
    found = []
    seated = [ORDERS + lookout for lookout in range(LOOKOUTS) if ballot["seated"] >> lookout & 1]
    for seat in *range(ballot["silent"], ballot["depth"]), *seated:
        cell = model.pool.cells[ballot["cell"][seat]]
        kind = int(cell["template"]) >> 56
        mask, offset = (2 << seat) - 1, 0
        if seat >= ORDERS:
            mask, offset = model.lookouts[["mask", "offset"]].item(seat - ORDERS)
        for vote in ballot["vote"][ballot["first_vote"][seat] : ballot["escape_vote"][seat]]:
            token = int(ballot["candidate"]["token"][vote["candidate"]])
            if token not in tokens:
                continue
            mass = cell["masses"][cell["tokens"].tolist().index(COPIED if kind == COPY else token)]
            count = -((FIRST_MASS - int(mass)) // ONE) + 1
            evidence = Evidence(
                stream.token(token),
                KIND_NAMES[kind],
                describe(
                    mask,
                    lambda back: word(stream, window[back]),
                    word(stream, token),
                    offset if kind == COPY else -1,
                ),
                count,
                max(count, (int(cell["total"]) + int(cell["escape"])) // ONE - 2),
                float(model.connections["weight"][vote["connection"]]),
            )
            found.append((tokens.index(token), -vote["share"], evidence))
    return [evidence for *_, evidence in sorted(found, key=lambda entry: entry[:2])]
