"""One correction: the slots change the chances of a vote's leaders.

1. Each habit takes a share of the probability, and its token may push the weakest leader out.
2. Each leader's chance is multiplied by its weights, and the results are normalised.
"""

import numpy as np

from reverie.substrate.arithmetic import Hash, exp2
from reverie.substrate.compiled import Array, Record, float_bits, index, inline, lowest_bit, matches, signed
from reverie.substrate.engine.attributes.occasions import slot_hash, tag_of
from reverie.substrate.engine.attributes.tables import (
    COUNT_BITS,
    COUNT_WEIGHTS,
    HABITS,
    POWERS,
    RECENCY_BITS,
    RECENCY_WEIGHTS,
    TRIAL,
    AttributeTables,
)
from reverie.substrate.engine.model import LEADERS
from reverie.substrate.stream.rows import UNKNOWN

LEAST_REST = 1e-6  # a sum of 32-bit chances cannot tell a smaller rest from none
_FIRST_SHARE, _MAX_SHARE = 0.05, 0.998
_BELOW_BEST, _ROUNDING = 0.999, 1.0001
_BITS_TO_OCTAVES = 2.0**-52  # a float's bits are nearly its logarithm


@inline
def place_in(table: Array, hashed: Hash) -> int:
    return index(hashed >> np.uint64(40) & np.uint64(table.shape[1] - 1))


@inline
def habit_of(tables: AttributeTables, number: int) -> Record:
    return tables.habits[index(number), place_in(tables.habits, tables.correction[0].hashes[index(number)])]


@inline
def check_of(hashed: Hash) -> np.uint16:
    return np.uint16(hashed >> np.uint64(24))


@inline
def level_of(habit: Record) -> int:
    return index(2 * habit.lead + habit.missed)


@inline
def power_of(tables: AttributeTables, row: int, slots: int) -> Record:
    return tables.powers[index(slots >> TRIAL), tables.occasions[index(row)].contexts[1] & (POWERS - 1)]


@inline
def habit_share(slot: Record, habit: Record, hashed: Hash) -> float:
    if habit.token == UNKNOWN or habit.check != check_of(hashed):
        return 0.0
    level = level_of(habit)
    return float(min((slot.earned[level] + _FIRST_SHARE) / (slot.tries[level] + 1.0), _MAX_SHARE))


@inline
def _follow_habit(tables: AttributeTables, number: int) -> None:
    work, slot, habit = tables.correction[0], tables.slots[index(number)], habit_of(tables, number)
    share = work.shares[index(number)] = habit_share(slot, habit, work.hashes[index(number)])
    if not share:
        return
    work.habitual[index(number)] = habit.token
    place = lowest_bit(matches(work.tokens, habit.token))
    if place >= LEADERS:
        place = 0
        for other in range(1, LEADERS):
            place = other if work.chances[other] < work.chances[index(place)] else place
        if work.chances[place] >= share:
            return
        work.rest += work.chances[place]
        work.tokens[place], work.chances[place], work.tags[place] = (
            habit.token,
            0.0,
            tag_of(tables, habit.token),
        )
    for other in range(LEADERS):
        work.chances[other] *= 1.0 - share
    work.chances[index(place)] += share
    work.rest *= 1.0 - share
    work.scale *= 1.0 - share


@inline
def ignored_bits(form: int) -> int:
    """Of a leader's tag."""
    return int(RECENCY_BITS * (form != RECENCY_WEIGHTS) | COUNT_BITS * (form != COUNT_WEIGHTS))


@inline
def log_odds(chance: float, rest: float) -> float:
    return float((float_bits(max(chance, LEAST_REST)) - float_bits(rest)) * _BITS_TO_OCTAVES)


@inline
def _add_weights(tables: AttributeTables, number: int) -> None:
    work, ignored = tables.correction[0], ignored_bits(tables.slots[index(number)].form)
    first, last = signed(place_in(tables.weights, work.hashes[index(number)])), tables.weights.shape[1] - 1
    for place in range(LEADERS):
        at = work.places[index(number), place] = (first + (work.tags[place] & ~ignored)) & last
        work.scores[place] += tables.weights[index(number), index(at)].weight


@inline
def correct(tables: AttributeTables, row: int, slots: int) -> None:
    """Work out the correction of an occasion by the slots whose bits are given."""
    work, occasion, rest, top = tables.correction[0], tables.occasions[index(row)], 1.0, 0.0
    for place in range(LEADERS):
        work.tokens[place], work.tags[place] = occasion.tokens[place], occasion.tags[place]
        work.chances[place] = occasion.chances[place]
        rest -= occasion.chances[place]
        top = max(top, occasion.chances[place])
    work.top, work.rest, work.scale = top, max(rest, LEAST_REST), 1.0
    weighing, power = 0, power_of(tables, row, slots).weight
    while slots:
        number = lowest_bit(slots)
        slots &= slots - 1
        work.hashes[index(number)] = slot_hash(tables, tables.slots[index(number)], row)
        if tables.slots[index(number)].form == HABITS:
            _follow_habit(tables, number)
        else:
            weighing |= 1 << number

    for place in range(LEADERS):
        work.odds[place] = log_odds(work.chances[place], work.rest)
        work.scores[place] = power * work.odds[place]
    while weighing:
        _add_weights(tables, lowest_bit(weighing))
        weighing &= weighing - 1
    total = work.rest
    for place in range(LEADERS):
        work.chances[place] *= exp2(work.scores[place])
        total += work.chances[place]
    normaliser = 1.0 / total
    for place in range(LEADERS):
        work.chances[place] *= normaliser
    work.rest *= normaliser
    work.scale *= normaliser


@inline
def best_place(work: Record) -> int:
    best = 0
    for place in range(1, LEADERS):
        best = place if work.chances[place] > work.chances[index(best)] else best
    return index(best)


@inline
def corrected_chance(work: Record, token: int, chance: float) -> float:
    """For a token that had `chance` in the vote. No other tops the best leader, so a hit is known at once."""
    place = lowest_bit(matches(work.tokens, np.uint32(token)))
    if place < LEADERS and token != UNKNOWN:
        return float(work.chances[index(place)])
    # Only "something new" can have been ahead of the leaders, and it is never a hit.
    ceiling = _BELOW_BEST * work.chances[best_place(work)] if chance <= _ROUNDING * work.top else 1.0
    return float(min(chance * work.scale, ceiling))
