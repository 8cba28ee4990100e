"""Puts cells and slots into words."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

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


def describe(mask: int, window: Sequence[str], answer: str, copied: int = -1) -> str:
    """A template, oldest token first: `_` is any token, and `$x` is the one `copied + 1` back."""
    span = max((mask & WHOLE_WINDOW).bit_length(), copied + 1)
    words = ["$x" if back == copied else window[back] if mask >> back & 1 else "_" for back in range(span)]
    while words[-2:] == ["^", "^"]:
        words.pop()
    words += ["{counts so far}"] * bool(mask & COUNTS_BIT) + ["{set so far}"] * bool(mask & MEMBERS_BIT)
    return " ".join([*reversed(words), "→", "$x" if copied >= 0 else answer])


class _Vote(NamedTuple):
    token: int
    share: float
    kind: str
    mask: int
    copied: int  # the offset of a copy cell, or -1
    right: int
    total: int
    weight: float


def _votes(model: Model, recall: Record) -> Iterator[_Vote]:
    ballot = model.ballot[0]
    for token, count, _ in recall["follower"][: recall["followers"]].tolist():
        yield _Vote(
            token,
            math.inf,
            "replay",
            (1 << int(ballot["depth"])) - 1,
            -1,
            count,
            int(recall["occasions"]),
            0.0,
        )
    seated = [ORDERS + lookout for lookout in range(LOOKOUTS) if ballot["seated"] >> lookout & 1]
    for seat in *range(ballot["silent"], ballot["depth"]), *seated:
        cell = model.pool.cells[ballot["cell"][seat]]
        kind = int(cell["template"]) >> 56
        mask, offset = (2 << seat) - 1, 0
        if seat >= ORDERS:
            mask, offset = model.lookouts[["mask", "offset"]].item(seat - ORDERS)
        total = (int(cell["total"]) + int(cell["escape"])) // ONE - 2
        for place, connection, share in ballot["vote"][
            ballot["first_vote"][seat] : ballot["escape_vote"][seat]
        ].tolist():
            token = int(ballot["candidate"]["token"][place])
            mass = int(cell["masses"][cell["tokens"].tolist().index(COPIED if kind == COPY else token)])
            count, weight = (
                1 + math.ceil((mass - FIRST_MASS) / ONE),
                float(model.connections["weight"][connection]),
            )
            yield _Vote(
                token,
                share,
                KIND_NAMES[kind],
                mask,
                offset if kind == COPY else -1,
                count,
                max(count, total),
                weight,
            )


def explain(model: Model, stream: Stream, event: Record, recall: Record, tokens: list[int]) -> list[Evidence]:
    """The votes for these tokens in the workings that `rank` has just left, the weightiest first."""
    words = [word(stream, token) for token in event["window"].tolist()]
    votes = [vote for vote in _votes(model, recall) if vote.token in tokens]
    return [
        Evidence(
            stream.token(vote.token),
            vote.kind,
            describe(vote.mask, words, word(stream, vote.token), vote.copied),
            vote.right,
            vote.total,
            vote.weight,
        )
        for vote in sorted(votes, key=lambda vote: (tokens.index(vote.token), -vote.share))
    ]
