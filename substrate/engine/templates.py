"""Templates: hashes of the parts of a context that a cell attends to. They are part of the storage format.

They are made from the tokens' own hashes, as ids change when the vocabulary drops tokens.
"""

import numpy as np

from reverie.substrate.arithmetic import GOLDEN, Hash
from reverie.substrate.compiled import Array, Record, inline, layout, lowest_bit
from reverie.substrate.stream.events import WINDOW

# Kinds of cell.
CONTEXT, MATCH, BAG, SKIP, COPY, RELATION, ANNEX = range(1, 8)

ORDERS = 7  # context cells look at the last 1 to 7 tokens

# A mask names the parts of a context: bit `n` is the token `n + 1` back, and these two follow.
COUNTS_BIT, MEMBERS_BIT = 1 << WINDOW, 2 << WINDOW
WHOLE_WINDOW = COUNTS_BIT - 1
PARTS = WINDOW + 2
MAX_BAG_LENGTH = 128  # past this, a key's bag says little, and would only fill the pool

# Besides the context cells, a token consults one cell for each lookout: three built in, then the slots.
LOOKOUT = layout(
    kind="i8",  # 0 if there is none
    mask="i8",
    offset="i8",  # a copy slot predicts window[offset]
    related="?",  # a skip slot whose unseen cells a relation fills in
    gain_bits="f8",  # what its trial saved on each token
    credit_bits="f8",  # what it has saved since, less its rent
)
BUILT_IN = ((MATCH, WHOLE_WINDOW), (BAG, COUNTS_BIT | 1), (BAG, MEMBERS_BIT | 1))
FIRST_SLOT = len(BUILT_IN)
MAX_SLOTS = 8
LOOKOUTS = FIRST_SLOT + MAX_SLOTS

NO_TEMPLATE = np.uint64(0)
_FACTORS = np.array([pow(int(GOLDEN), 2 * part + 3, 1 << 64) for part in range(PARTS)], np.uint64)
_BODY = np.uint64((1 << 56) - 1)


@inline
def seal(kind: int, total: Hash) -> Hash:
    return ((total ^ (total >> np.uint64(29))) & _BODY) | (np.uint64(kind) << np.uint64(56))


@inline
def term(part: int, hashed: Hash) -> Hash:
    return hashed * _FACTORS[part]


@inline
def part_term(vocabulary: Array, event: Record, part: int) -> Hash:
    if part < WINDOW:
        return term(part, vocabulary[event.window[part]].hash + GOLDEN)
    return term(part, event.counts if part == WINDOW else event.members)


@inline
def fill_terms(vocabulary: Array, event: Record, terms: Array) -> None:
    """What each part of the context adds to the hash of a template that includes it."""
    for part in range(PARTS):
        terms[part] = part_term(vocabulary, event, part)


@inline
def applies(mask: int, event: Record) -> bool:
    return bool(mask < COUNTS_BIT or 0 < event.length < MAX_BAG_LENGTH)


@inline
def masked_sum(terms: Array, mask: int, offset: int) -> Hash:
    total = np.uint64(mask * WINDOW + offset) * GOLDEN
    while mask:
        total += terms[lowest_bit(mask)]
        mask &= mask - 1
    return total


@inline
def lookout_template(lookout: Record, event: Record, terms: Array) -> Hash:
    if not lookout.kind or not applies(lookout.mask, event):
        return NO_TEMPLATE
    return seal(lookout.kind, masked_sum(terms, lookout.mask, lookout.offset))


@inline
def inferred(template: Hash) -> Hash:
    """The relation cell that stands in for a skip cell which has not been seen."""
    return (template & _BODY) | (np.uint64(RELATION) << np.uint64(56))


@inline
def fill_templates(vocabulary: Array, lookouts: Array, event: Record, plan: Record) -> None:
    """Work out all the templates of one event."""
    fill_terms(vocabulary, event, plan.terms)
    total = np.uint64(0)
    for order in range(ORDERS):
        total += plan.terms[order]
        plan.contexts[order] = seal(CONTEXT, total)
    for back in range(ORDERS, WINDOW):
        total += plan.terms[back]
        if back == 9:
            plan.trace = total >> np.uint64(60)
    plan.trace |= (total >> np.uint64(60)) << np.uint64(4)
    plan.lookouts[0] = seal(MATCH, total)
    for at in range(1, LOOKOUTS):
        plan.lookouts[at] = lookout_template(lookouts[at], event, plan.terms)


PLAN = layout(
    terms=("u8", PARTS),
    contexts=("u8", ORDERS),
    lookouts=("u8", LOOKOUTS),
    trace="u8",  # four bits each of the hashes of the last 10 and the last 16 tokens
)
