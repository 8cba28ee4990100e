"""A cell's preferences over the next token.

A cell holds its eight strongest. One that has seen more keeps the rest in up to eight overflow cells, picked
by the token's hash, so that short contexts get long lists and long contexts stay one cache line.
"""

import numpy as np

from reverie.substrate.arithmetic import GOLDEN, Hash, mix
from reverie.substrate.compiled import (
    Array,
    Record,
    flag,
    index,
    inline,
    lowest_bit,
    matches,
    routine,
    signed,
)
from reverie.substrate.engine.pool import ABSENT, WIDTH, Pool, claim, credit, locate, prefetch_cell
from reverie.substrate.engine.templates import OVERFLOW, seal
from reverie.substrate.stream.rows import START, UNKNOWN

ONE = 16  # the mass of one sighting
FIRST_MASS = 4  # the rest of a first sighting is discounted: it goes to the escape
_SECOND_MASS = 9
_PRIOR_ESCAPE = 35
MAX_MASS = 40 * ONE  # a cell halves here, so the recent past counts for more
MAX_ESCAPE = 240 * ONE
_SETTLED_MASS = 15 * ONE
_SURE_RUN = 24
ONLINE_WORTH = 31  # only dreams raise a cell's worth above this

OVERFLOWS = 8
SPILLED = WIDTH + 1
COPIED = START  # a copy cell's one preference: whatever token is at its offset


@inline
def place_of(cell: Record, token: int) -> int:
    """WIDTH or more if the cell itself does not hold it."""
    return int(lowest_bit(matches(cell.tokens, np.uint32(token))))


@inline
def own_mass(cell: Record, token: int) -> int:
    place = place_of(cell, token)
    return int(signed(cell.masses[place & (WIDTH - 1)]) * (place < WIDTH))


@inline
def overflow_template(cell: Record, hashed: Hash) -> Hash:
    return seal(OVERFLOW, mix(cell.template + (np.uint64(hashed) % np.uint64(OVERFLOWS)) * GOLDEN))


@inline
def overflow_mass(pool: Pool, cell: Record, token: int, hashed: Hash) -> int:
    at = locate(pool, overflow_template(cell, hashed)) if cell.size == SPILLED else ABSENT
    return 0 if at == ABSENT else own_mass(pool.cells[at], token)


@inline
def is_sure(cell: Record) -> bool:
    return bool(cell.size == 1 and cell.run >= _SURE_RUN)


@routine
def _rescale(pool: Pool, at: int, keep_overflows: bool) -> None:
    """Halve a cell's masses, toward those of first sightings; or only empty its overflow cells."""
    cell = pool.cells[at]
    total = count = 0
    for part in range(-1 if keep_overflows else 0, OVERFLOWS if cell.size == SPILLED else 0):
        holder = at if part < 0 else locate(pool, overflow_template(cell, part))
        if holder != ABSENT:
            tokens, masses = pool.cells[holder].tokens, pool.cells[holder].masses
            for place in range(WIDTH):
                if not keep_overflows:
                    tokens[place] = masses[place] = 0
                elif tokens[place] != UNKNOWN:
                    masses[place] = (masses[place] + FIRST_MASS) // 2
                    total, count = total + masses[place], count + 1
    if keep_overflows:
        cell.total = total
        cell.escape = (cell.escape + count * (ONE - FIRST_MASS)) // 2


@routine
def _put_in_overflow(pool: Pool, at: int, token: int, hashed: Hash, mass: int) -> None:
    cell = pool.cells[at]
    template = overflow_template(cell, hashed)
    overflow_at = locate(pool, template)
    if overflow_at == ABSENT:
        overflow_at = claim(pool, template, at)
    overflow = pool.cells[overflow_at]
    place = place_of(overflow, token)
    if place < WIDTH:
        credit(pool, overflow_at, 1, ONLINE_WORTH)
    else:
        place = 0
        for other in range(1, WIDTH):
            if overflow.masses[other] < overflow.masses[place]:
                place = other
        dropped = min(overflow.masses[place], cell.total)
        cell.total -= dropped
        cell.escape += dropped
    overflow.tokens[place], overflow.masses[place] = token if mass else UNKNOWN, mass


@inline
def _raised(cell: Record, mass: int, amount: int) -> int:
    """A preference's mass after one more sighting. The cell's sums follow."""
    gain = FIRST_MASS if mass == 0 else _SECOND_MASS if amount == ONE and mass < ONE - 3 else amount
    cell.total += gain
    cell.escape += (ONE if mass == 0 else amount) - gain
    return mass + gain


@routine
def _count_past_width(pool: Pool, vocabulary: Array, at: int, token: int, amount: int) -> tuple[int, int]:
    """Count a token that a full cell does not hold. Returns its old mass, and its new one if it moves in."""
    cell, hashed = pool.cells[at], vocabulary[token].hash
    if cell.size != SPILLED:
        cell.size = SPILLED
        _rescale(pool, at, flag(False))  # an evicted cell of this template may have left some behind
    weakest = signed(cell.tokens[WIDTH - 1])
    prefetch_cell(pool, overflow_template(cell, vocabulary[weakest].hash))
    old = overflow_mass(pool, cell, token, hashed)
    new = _raised(cell, old, amount)
    if new < cell.masses[WIDTH - 1]:
        _put_in_overflow(pool, at, token, hashed, new)
        return old, 0
    if old:
        _put_in_overflow(pool, at, token, hashed, signed(0))
    if weakest != UNKNOWN:
        _put_in_overflow(pool, at, weakest, vocabulary[weakest].hash, signed(cell.masses[WIDTH - 1]))
    return old, new


@inline
def reinforce(pool: Pool, vocabulary: Array, at: int, token: int, amount: int) -> bool:
    """Count a sighting of `token`: `amount` if the cell knew it, else a whole one. Returns whether it did."""
    cell = pool.cells[index(at)]
    place = place_of(cell, token)
    cell.run = min(cell.run + 1, 255) if place == cell.latest else 0
    if place < WIDTH or cell.size < WIDTH:
        if place >= WIDTH:
            place = signed(cell.size)
            cell.size += 1
        old = signed(cell.masses[place])
        new = _raised(cell, old, amount)
    else:
        old, new = _count_past_width(pool, vocabulary, at, token, amount)
        place = WIDTH - 1 if new else WIDTH
    if place < WIDTH:
        if cell.run >= 2 and amount == ONE:
            _doubt_favourites(cell, place, new)
        while place > 0 and cell.masses[place - 1] <= new:
            cell.tokens[place], cell.masses[place] = cell.tokens[place - 1], cell.masses[place - 1]
            place -= 1
        cell.tokens[place], cell.masses[place] = token, new
    cell.latest = place
    if new > MAX_MASS or cell.escape > MAX_ESCAPE:
        _rescale(pool, at, flag(True))
    return old > 0


@inline
def _doubt_favourites(cell: Record, place: int, mass: int) -> None:
    """A weaker token keeps coming, so the world may have changed: mark down those far ahead of it."""
    for ahead in range(place - 1, -1, -1):
        if cell.masses[ahead] > 2 * mass + ONE:
            floor = cell.masses[ahead + 1] if ahead + 1 < place else 0
            loss = min(signed(cell.masses[ahead] >> 2), signed(cell.masses[ahead]) - signed(floor))
            cell.masses[ahead] -= loss
            cell.total -= loss


@inline
def count_miss(pool: Pool, at: int) -> None:
    """For a copy cell, when the token at its offset did not come."""
    cell = pool.cells[at]
    cell.escape += ONE
    cell.latest, cell.run = WIDTH, 0
    if cell.escape > MAX_ESCAPE:
        _rescale(pool, at, flag(True))


@inline
def settle(cell: Record, token: int) -> None:
    """Make a cell sure of one token, as if it had come many times."""
    cell.tokens[0], cell.masses[0] = token, max(cell.masses[0], _SETTLED_MASS)
    cell.total, cell.escape, cell.size, cell.latest = cell.masses[0], ONE, 1, 0


@inline
def is_settled(cell: Record) -> bool:
    return bool(cell.size == 1 and cell.escape <= ONE)


@inline
def ensure(pool: Pool, at: int, template: Hash) -> int:
    """The cell with this template, made if need be. `at` is where it was last seen, or ABSENT."""
    if at == ABSENT or pool.cells[index(at)].template != template:
        at = locate(pool, template)
        if at == ABSENT:
            at = claim(pool, template, at)
            pool.cells[index(at)].escape = _PRIOR_ESCAPE
    return at
