"""All of the engine's state, as kernels see it."""

import numpy as np

from reverie.substrate.compiled import Array, Bundle, layout, reserve
from reverie.substrate.engine.connections import CONNECTION, CONNECTIONS
from reverie.substrate.engine.pool import WIDTH, Pool, new_pool
from reverie.substrate.engine.templates import BUILT_IN, ORDERS, PLAN, SELECTOR, SELECTORS

TOTALS = layout(
    learned="i8",
    selectors="i8",  # a bit for each that is in use...
    related="i8",  # ...and for each that is a relation
    unkeyed="i8",  # tokens of the unkeyed stream, learned or not
    known="i8",  # tokens with a count
    counts="i8",  # the sum of their counts
    favourite="i8",  # the token with the highest
)
TOKEN = layout(
    count="u4",  # how often it came when no context cell expected it
    candidate="u4",  # its place among the candidates; 0 between votes
    last_unkeyed="i8",  # `unkeyed` just after that stream last had it; 0 if never
)

# Each cell that a token consults is a voter: the context cells by order, then the selectors.
VOTERS = ORDERS + SELECTORS
_CANDIDATES = VOTERS * WIDTH + 2
_VOTES = 2 * _CANDIDATES + VOTERS + 2

CANDIDATE = layout(
    base="f8",
    score="f8",  # the sum of its votes' weights
    chance="f8",
    token="u4",
    error="f4",  # whether it came, less its chance
)
VOTE = layout(candidate="u4", connection="u4", share="f8")  # share: what it added to the candidate's base

# The workings of one prediction.
WORKINGS = layout(
    depth="i8",  # how many context cells were found
    silent="i8",  # how many of the shortest did not vote
    sure="?",  # the deepest has never been wrong, so no other cell was consulted
    consulted="i8",  # a bit for each selector that has a template here...
    present="i8",  # ...and for each that also has a cell
    settled="i8",  # a bit for each relation that speaks with full strength
    infers="?",  # a relation has inferred this fact, which was never seen
    cell=("i8", VOTERS),  # where each voter's cell is
    scale=("f8", VOTERS),  # what one unit of its mass adds to a base
    row=("i8", VOTERS),  # its row of connections
    first_vote=("i8", VOTERS),  # its preferences' votes start here, and its vote for the escape follows them
    escape_vote=("i8", VOTERS),
    floor="f8",  # what one count of a token adds to a base
    best="i8",
    candidates="i8",
    votes="i8",
    candidate=(CANDIDATE, _CANDIDATES),  # the first is the escape: any token that is no candidate
    vote=(VOTE, _VOTES),
)

# A vote's likeliest candidates, which attributes may correct. The other tokens rise and fall together.
LEADERS = 4
SHORTLIST = layout(tokens=("u4", LEADERS), chances=("f4", LEADERS))

PLANS = 4  # templates are worked out ahead, so that their cells can be fetched in time


class Model(Bundle):
    pool: Pool
    connections: Array
    selectors: Array
    totals: Array
    tokens: Array
    vocabulary: Array  # the stream's rows, for their hashes
    plans: Array
    workings: Array


def new_model(vocabulary: Array, max_sets: int) -> Model:
    selectors = np.zeros(SELECTORS, SELECTOR)
    selectors[["kind", "mask"]][: len(BUILT_IN)] = list(BUILT_IN)
    totals = np.zeros(1, TOTALS)
    totals["selectors"] = (1 << len(BUILT_IN)) - 1
    return Model(
        new_pool(max_sets),
        reserve(CONNECTIONS, CONNECTION),
        selectors,
        totals,
        reserve(len(vocabulary), TOKEN),
        vocabulary,
        np.zeros(PLANS, PLAN),
        np.zeros(1, WORKINGS),
    )
