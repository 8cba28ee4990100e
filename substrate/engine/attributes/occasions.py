"""Writes down what slots may ask about an event, and hashes it as one slot sees it."""

import numpy as np

from reverie.substrate.arithmetic import GOLDEN, Hash
from reverie.substrate.compiled import (
    Array,
    Record,
    at_most,
    count_bits,
    index,
    inline,
    kernel,
    lowest_bit,
    matches,
    signed,
)
from reverie.substrate.engine.attributes.tables import (
    CHANGES,
    LATEST,
    MAX_RANGES,
    SET_OF_BURST,
    SET_SO_FAR,
    TERMS,
    AttributeTables,
)
from reverie.substrate.engine.attributes.values import BODY, FLAGS, GIVEN, burst_size
from reverie.substrate.engine.model import LEADERS
from reverie.substrate.stream.rows import WINDOW

_HALF = np.uint64(32)
_TAG_HASH = 0xFFFFFFC0
# A token's recency, by how far back it is: it came last, just before, earlier, or not within the window.
_RECENCY = np.array([1, 2, 2, *[3] * (WINDOW - 3), 0], np.uint8)
_IN_BURST = 4
_MAX_TIMES = 6


@inline
def tag_of(tables: AttributeTables, token: int) -> int:
    """For a token that the key has not had."""
    return signed(tables.vocabulary[index(token)].hash * GOLDEN >> _HALF) & _TAG_HASH


@inline
def write_occasion(
    tables: AttributeTables, row: int, event: Record, shortlist: Record, values: Array
) -> None:
    occasion, total = tables.occasions[index(row)], np.uint64(0)
    for back in range(SET_SO_FAR - 1):
        total = (total + tables.vocabulary[event.window[back]].hash) * GOLDEN
        occasion.contexts[back + 1] = total >> _HALF
    occasion.contexts[SET_SO_FAR] = occasion.contexts[1] ^ np.uint32(event.members >> _HALF)
    burst, total = min(burst_size(values), WINDOW), np.uint64(0)
    for back in range(burst):
        token = event.window[index(back)]
        total += tables.vocabulary[token].hash * np.uint64(lowest_bit(matches(event.window, token)) == back)
    occasion.contexts[SET_OF_BURST] = total * GOLDEN >> _HALF

    for place in range(LEADERS):
        token = occasion.tokens[place] = shortlist.tokens[place]
        occasion.chances[place] = shortlist.chances[place]
        found = matches(event.window, token)
        back = min(lowest_bit(found), WINDOW)
        recency = _IN_BURST if 0 < back < burst else signed(_RECENCY[index(back)])
        occasion.tags[place] = tag_of(tables, token) | min(count_bits(found), _MAX_TIMES) << 3 | recency
    for column in range(min(len(values), len(tables.values))):
        tables.values[column, index(row)] = values[column]


@inline
def slot_hash(tables: AttributeTables, slot: Record, row: int) -> Hash:
    total = np.uint64(tables.occasions[index(row)].contexts[index(slot.context)])
    for term in range(TERMS):
        view = slot.views[term]
        if view:
            value = tables.values[index(slot.columns[term]), index(row)]
            seen = signed(value) & (FLAGS if view == CHANGES else BODY)
            if slot.ranges[term]:
                passed = at_most(slot.edges, value) >> term * MAX_RANGES & (1 << MAX_RANGES) - 1
                seen = count_bits(passed) * (value != 0)
            total = total * GOLDEN + np.uint64(seen * ((view != LATEST) | (value & GIVEN != 0)))
    return (total ^ total >> _HALF) * GOLDEN


@kernel
def mark_alike(tables: AttributeTables, number: int, marks: Array) -> None:
    """Mark the occasions that a slot cannot tell from the one in the spare row."""
    slot, wanted = tables.slots[number], np.uint64(0)
    for row in range(len(marks), -1, -1):
        hashed = slot_hash(tables, slot, len(tables.occasions) - 1 if row == len(marks) else row)
        if row == len(marks):
            wanted = hashed
        else:
            marks[row] = hashed == wanted
