"""What the page says of open keys. Their scores and steps are read from a copy of the substrate."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from reverie.clients.sinks.forecasts import LIKELY_RISK, highest_first, triage
from reverie.clients.sinks.reasons import ReasonWriter
from reverie.clients.sinks.report.odd_keys import Steps
from reverie.substrate import Substrate
from reverie.substrate.compiled import Array
from reverie.substrate.oddness.reasons import ODD_BITS
from reverie.substrate.stream.rows import FIRST_ID, START
from reverie.substrate.stream.texts import read


class OpenKey(NamedTuple):
    key: str
    score: float
    reason: str  # empty if nothing stands out
    steps: Steps  # its latest


class OpenKeys(NamedTuple):
    """The lists of a copy's open keys."""

    substrate: Substrate
    latest: list[str]  # all of them, the last to have had a step first
    overdue: list[str]  # longest waiting first
    at_risk: list[str]  # of missing their deadlines, riskiest first
    missed: list[str]  # furthest past their deadlines first
    odd: Array  # their places, oddest first


def list_open_keys(substrate: Substrate) -> OpenKeys:
    keys = substrate.open_keys()
    is_finished, is_late, waited, left, risks = triage(substrate, keys)

    def named(places: Array) -> list[str]:
        return [keys[at] for at in places.tolist()]

    overdue = named(highest_first(is_late, waited))
    at_risk = named(highest_first((risks >= LIKELY_RISK) & (left >= 0), risks))
    missed = named(highest_first(~is_finished & (left < 0), -left))
    scores = substrate.oddness.open_keys()[1]["score"]
    places = np.argsort(-scores, kind="stable")
    return OpenKeys(substrate, keys[::-1], overdue, at_risk, missed, places[scores[places] >= ODD_BITS])


def open_key(substrate: Substrate, tokens: Sequence[str], key: str) -> OpenKey | None:
    places = np.flatnonzero(substrate.oddness.open_keys()[0] == read([key], "key").hashes[0])
    return next(iter(describe_keys(substrate, tokens, places)), None)


def describe_keys(substrate: Substrate, tokens: Sequence[str], places: Array) -> list[OpenKey]:
    """`tokens` are those that it knows."""
    stream, wording, described = substrate.stream, ReasonWriter(), []
    # Of the attributes, a substrate keeps the names of only those that its dreams chose.
    wording.learn_tokens([*tokens, *(name for slot in substrate.stats().slots for name in slot.attributes)])
    rows, states = stream.named_rows()[places], substrate.oddness.open_keys()[1][places]
    for at, (key, window) in enumerate(
        zip(stream.keys.names(rows), stream.tables.contexts["window"][rows], strict=True)
    ):
        score = float(states["score"][at])
        reasons = wording.reasons(states[at : at + 1]) if score >= ODD_BITS and states["reason"][at] else ()
        steps: Steps = [
            stream.token(token) if token >= FIRST_ID else None
            for token in window[::-1].tolist()
            if token != START
        ]
        earlier: Steps = [None] * int(window[-1] != START)
        described.append(
            OpenKey(key, score, "".join(f"{kind}: {words}" for kind, words in reasons), earlier + steps)
        )
    return described
