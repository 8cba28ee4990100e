"""Puts cells and slots into words."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from reverie.substrate.compiled import Record
from reverie.substrate.engine import templates
from reverie.substrate.engine.model import Model
from reverie.substrate.engine.preferences import COPIED, FIRST_MASS, ONE
from reverie.substrate.engine.templates import (
    COPY,
    COUNTS_BIT,
    FIRST_HELD,
    MEMBERS_BIT,
    ORDERS,
    PARTS,
    SELECTORS,
    WHOLE_WINDOW,
)
from reverie.substrate.results import Evidence
from reverie.substrate.stream.rows import END_ID, START, UNKNOWN, WINDOW
from reverie.substrate.stream.stream import Stream

KIND_NAMES = {
    templates.CONTEXT: "context",
    templates.MATCH: "match",
    templates.BAG: "bag",
    templates.SKIP: "skip",
    templates.COPY: "copy",
    templates.RELATION: "relation",
    templates.ASSOCIATION: "association",
}


def word(stream: Stream, token: int) -> str:
    return "?" if token == UNKNOWN else "^" if token == START else str(stream.token(token))


def quoted(stream: Stream, token: int) -> str:
    return "the key's end" if token == END_ID else f"“{word(stream, token)}”"


def words_of(stream: Stream, context: Record) -> list[str]:
    """One for each part, as a mask numbers them."""
    tokens = [*context["window"].tolist(), *[UNKNOWN] * (FIRST_HELD - WINDOW), *context["held"].tolist()]
    return [word(stream, token) for token in tokens]


def in_prose(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def describe(mask: int, window: Sequence[str], answer: str, copied: int = -1) -> str:
    """A template, oldest token first: `_` is any token, and `$x` is the one `copied + 1` back.

    `window` has a word for each part of a context. A held token is followed by `…`, for a gap of any length.
    """
    span = max((mask & WHOLE_WINDOW).bit_length(), copied + 1)
    words = ["$x" if back == copied else window[back] if mask >> back & 1 else "_" for back in range(span)]
    while words[-2:] == ["^", "^"]:
        words.pop()
    words += ["{counts so far}"] * bool(mask & COUNTS_BIT) + ["{set so far}"] * bool(mask & MEMBERS_BIT)
    words += [f"{window[part]} …" for part in range(FIRST_HELD, PARTS) if mask >> part & 1]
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


def _sightings(stream: Stream, event: Record, mask: int, token: int) -> tuple[int, int]:
    """A fact's cell is made sure at once, so its masses are no count. The replay buffer has the truth."""
    replay, backs = stream.replay[: stream.learned], [back for back in range(WINDOW) if mask >> back & 1]
    held = [part - FIRST_HELD for part in range(FIRST_HELD, PARTS) if mask >> part & 1]
    alike = (replay["window"][:, backs] == event["window"][backs]).all(axis=1)
    answers = replay["token"][alike & (replay["held"][:, held] == event["held"][held]).all(axis=1)]
    count = max(int(np.count_nonzero(answers == token)), 1)
    return count, max(count, len(answers))


def _votes(model: Model, stream: Stream, event: Record, recall: Record) -> Iterator[_Vote]:
    workings = model.workings[0]
    for token, count, _ in recall["follower"][: recall["followers"]].tolist():
        yield _Vote(
            token,
            math.inf,
            "replay",
            (1 << int(workings["depth"])) - 1,
            -1,
            count,
            int(recall["occasions"]),
            0.0,
        )
    present = [ORDERS + selector for selector in range(SELECTORS) if workings["present"] >> selector & 1]
    for voter in *range(workings["silent"], workings["depth"]), *present:
        cell = model.pool.cells[workings["cell"][voter]]
        kind = int(cell["template"]) >> 56
        mask, offset = (2 << voter) - 1, 0
        if voter >= ORDERS:
            mask, offset = model.selectors[["mask", "offset"]].item(voter - ORDERS)
        total = (int(cell["total"]) + int(cell["escape"])) // ONE - 2
        for place, connection, share in workings["vote"][
            workings["first_vote"][voter] : workings["escape_vote"][voter]
        ].tolist():
            token = int(workings["candidate"]["token"][place])
            mass = int(cell["masses"][cell["tokens"].tolist().index(COPIED if kind == COPY else token)])
            count, weight = (
                1 + math.ceil((mass - FIRST_MASS) / ONE),
                float(model.connections["weight"][connection]),
            )
            if kind == templates.RELATION:
                count = total = 0
            elif voter >= ORDERS and model.selectors["related"][voter - ORDERS]:
                count, total = _sightings(stream, event, mask, token)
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
    words = words_of(stream, event)
    votes = [vote for vote in _votes(model, stream, event, recall) if vote.token in tokens]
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
