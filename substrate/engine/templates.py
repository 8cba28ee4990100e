"""Templates: hashes of the parts of a context that a cell attends to. They are part of the storage format.

They are made from the tokens' own hashes, as ids change when the vocabulary drops tokens.
"""

import numpy as np

from reverie.substrate.arithmetic import GOLDEN, Hash, mix
from reverie.substrate.compiled import Array, Record, index, inline, layout, lowest_bit
from reverie.substrate.stream.rows import END_ID, HELD, SET_DEPTH, WINDOW

# Kinds of cell.
CONTEXT, MATCH, BAG, SKIP, COPY, RELATION, OVERFLOW, ASSOCIATION = range(1, 9)

ORDERS = 7  # context cells look at the last 1 to 7 tokens
_TRACE_DEPTHS = 10, 14

# A mask names the parts of a context: bit `n` is the token `n + 1` back, then come these two bags,
# and last the tokens that the key holds.
COUNTS_BIT, MEMBERS_BIT = 1 << WINDOW, 2 << WINDOW
WHOLE_WINDOW, BAGS = COUNTS_BIT - 1, COUNTS_BIT | MEMBERS_BIT
FIRST_HELD = WINDOW + 2
PARTS = FIRST_HELD + HELD
MAX_BAG_LENGTH = 128  # past this, a key's bag says little, and would only fill the pool

# Besides the context cells, a token consults one cell for each selector: two built in, then the slots.
SELECTOR = layout(
    kind="i8",  # 0 if there is none
    mask="i8",
    offset="i8",  # a copy slot predicts window[offset], and an association slot what goes with it
    related="?",  # a skip slot whose unseen cells a relation fills in
    credit_bits="f8",  # what it has saved, less its rent
    # For people: what its trial saved on each token, or the size of the last table that it completed.
    gain_bits="f8",
    facts="i8",
    inferences="i8",
    muted="u8",  # a bit for each `last_token_group` after which its trial did harm
)
LAST_TOKEN_GROUPS = 64
BUILT_IN = ((MATCH, WHOLE_WINDOW), (BAG, COUNTS_BIT | 1))
FIRST_SLOT = len(BUILT_IN)
MAX_SLOTS = 8
SELECTORS = FIRST_SLOT + MAX_SLOTS

PLAN = layout(
    contexts=("u8", ORDERS),
    trace="u8",  # four bits each of the hashes of two longer contexts
    known="i8",  # a bit for each selector whose template has been worked out
    selected=("u8", SELECTORS),
)

NO_TEMPLATE = np.uint64(0)
_FACTORS = np.array([pow(int(GOLDEN), 2 * part + 3, 1 << 64) for part in range(PARTS)], np.uint64)
_MATCH_SALT = np.uint64(WHOLE_WINDOW * WINDOW * int(GOLDEN) % (1 << 64))  # as in `masked_hash`
_BODY = np.uint64((1 << 56) - 1)


def are_slot_templates(rows: Array) -> bool:
    """Whether loaded rows have kinds, masks and offsets that kernels can use for slots."""
    known = np.isin(rows["kind"], (0, SKIP, COPY, ASSOCIATION)).all() and not (rows["mask"] >> PARTS).any()
    return bool(known and ((rows["offset"] >= 0) & (rows["offset"] < WINDOW)).all())


def parts_of_set(number: int) -> int:
    """The mask of the tokens that a key holds of one learned set."""
    return (1 << SET_DEPTH) - 1 << FIRST_HELD + number * SET_DEPTH


@inline
def token_at(event: Record, part: int) -> int:
    return int(event.window[index(part)] if part < WINDOW else event.held[index(part - FIRST_HELD)])


@inline
def seal(kind: int, total: Hash) -> Hash:
    return ((total ^ (total >> np.uint64(29))) & _BODY) | (np.uint64(kind) << np.uint64(56))


@inline
def _term(vocabulary: Array, event: Record, back: int) -> Hash:
    return (vocabulary[event.window[index(back)]].hash + GOLDEN) * _FACTORS[index(back)]


@inline
def applies(mask: int, event: Record) -> bool:
    return bool(not mask & BAGS or 0 < event.length < MAX_BAG_LENGTH)


@inline
def masked_hash(vocabulary: Array, event: Record, mask: int, offset: int) -> Hash:
    total = np.uint64(mask * WINDOW + offset) * GOLDEN
    total += event.counts * _FACTORS[WINDOW] * np.uint64(mask >> WINDOW & 1)
    total += event.members * _FACTORS[WINDOW + 1] * np.uint64(mask >> WINDOW + 1 & 1)
    mask &= ~BAGS
    while mask:
        part = lowest_bit(mask)
        total += (vocabulary[index(token_at(event, part))].hash + GOLDEN) * _FACTORS[index(part)]
        mask &= mask - 1
    return total


@inline
def association_template(vocabulary: Array, token: int) -> Hash:
    """Of the cell that counts what comes near a token, before or after it. Slots of that kind share it."""
    return seal(ASSOCIATION, mix(vocabulary[index(token)].hash)) if token > END_ID else NO_TEMPLATE


@inline
def last_token_group(vocabulary: Array, event: Record) -> Hash:
    return vocabulary[event.window[0]].hash % np.uint64(LAST_TOKEN_GROUPS)


@inline
def selector_template(vocabulary: Array, selector: Record, event: Record) -> Hash:
    if selector.muted and selector.muted >> last_token_group(vocabulary, event) & np.uint64(1):
        return NO_TEMPLATE
    if selector.kind == ASSOCIATION:
        return association_template(vocabulary, int(event.window[index(selector.offset)]))
    if not selector.kind or not applies(selector.mask, event):
        return NO_TEMPLATE
    return seal(selector.kind, masked_hash(vocabulary, event, selector.mask, selector.offset))


@inline
def inferred(template: Hash) -> Hash:
    """The relation cell that stands in for a skip cell which has not been seen."""
    return (template & _BODY) | (np.uint64(RELATION) << np.uint64(56))


@inline
def make_plan(vocabulary: Array, event: Record, plan: Record) -> None:
    """Work out an event's context templates, and with them the match's."""
    total = np.uint64(0)
    for order in range(ORDERS):
        total += _term(vocabulary, event, order)
        plan.contexts[order] = seal(CONTEXT, total)
    for back in range(ORDERS, _TRACE_DEPTHS[0]):
        total += _term(vocabulary, event, back)
    plan.trace = total >> np.uint64(60)
    for back in range(_TRACE_DEPTHS[0], _TRACE_DEPTHS[1]):
        total += _term(vocabulary, event, back)
    plan.trace |= (total >> np.uint64(60)) << np.uint64(4)
    for back in range(_TRACE_DEPTHS[1], WINDOW):
        total += _term(vocabulary, event, back)
    plan.selected[0], plan.known = seal(MATCH, total + _MATCH_SALT), 1


@inline
def planned_template(vocabulary: Array, selectors: Array, selector: int, event: Record, plan: Record) -> Hash:
    if not plan.known >> selector & 1:
        plan.selected[index(selector)] = selector_template(vocabulary, selectors[index(selector)], event)
        plan.known |= 1 << selector
    return plan.selected[index(selector)]
