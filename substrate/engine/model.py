"""All of the engine's state, as kernels see it."""

from typing import NamedTuple

import numpy as np

from reverie.substrate.compiled import Array, layout, reserve
from reverie.substrate.engine.connections import CONNECTION, CONNECTIONS
from reverie.substrate.engine.pool import WIDTH, Pool, new_pool
from reverie.substrate.engine.templates import BUILT_IN, LOOKOUT, LOOKOUTS, ORDERS, PLAN

TOTALS = layout(
    learned="i8",
    unkeyed="i8",  # tokens of the unkeyed stream, learned or not
    known="i8",  # tokens with a count
    counts="i8",  # the sum of their counts
    favourite="i8",  # the token with the highest
)
TOKEN = layout(
    count="u4",  # how often it came when no context cell expected it
    candidate="u4",  # its place on the ballot; 0 between votes
    last_unkeyed="i8",  # `unkeyed` just after that stream last had it; 0 if never
)

# Each cell that a token consults has a seat: the context cells by order, then the lookouts.
SEATS = ORDERS + LOOKOUTS
_CANDIDATES = SEATS * WIDTH + 2
_VOTES = 2 * _CANDIDATES + SEATS

# The workings of one prediction. Candidate 0 is the escape: any token that is not on the ballot.
BALLOT = layout(
    depth="i8",  # how many context cells were found
    cell=("i8", SEATS),  # where each seat's cell is, or ABSENT
    scale=("f8", SEATS),  # what one unit of its mass adds to a base
    row=("i8", SEATS),  # its row of connections; -1 if it did not vote
    first_vote=("i8", SEATS),  # its preferences' votes start here, and its vote for the escape follows them
    escape_vote=("i8", SEATS),
    floor="f8",  # what one count of a token adds to a base
    candidates="i8",
    best="i8",
    token=("u4", _CANDIDATES),
    base=("f8", _CANDIDATES),
    score=("f8", _CANDIDATES),  # the sum of its votes' weights
    chance=("f8", _CANDIDATES),
    votes="i8",
    vote_candidate=("u4", _VOTES),
    vote_connection=("u4", _VOTES),
    vote_share=("f8", _VOTES),  # what it added to its candidate's base
)

PLANS = 8  # templates are worked out ahead, so that their cells can be fetched in time


class Model(NamedTuple):
    pool: Pool
    connections: Array
    lookouts: Array
    totals: Array
    tokens: Array
    vocabulary: Array  # the stream's rows, for their hashes
    plans: Array
    ballot: Array


def new_model(vocabulary: Array, max_sets: int) -> Model:
    lookouts = np.zeros(LOOKOUTS, LOOKOUT)
    lookouts[["kind", "mask"]][: len(BUILT_IN)] = list(BUILT_IN)
    return Model(
        new_pool(max_sets),
        reserve(CONNECTIONS, CONNECTION),
        lookouts,
        np.zeros(1, TOTALS),
        reserve(len(vocabulary), TOKEN),
        vocabulary,
        np.zeros(PLANS, PLAN),
        np.zeros(1, BALLOT),
    )
