"""Connections: learned weights that say how far each sort of evidence is to be trusted.

A weight is a power of two by which a candidate's probability is multiplied. All start at zero and follow the
gradient of the log loss, by AdaGrad. Their numbering is part of the storage format.
"""

import numpy as np

from reverie.substrate.arithmetic import Hash
from reverie.substrate.compiled import Record, inline, layout, signed
from reverie.substrate.engine.templates import ORDERS, SELECTORS

CONNECTION = layout(weight="f4", squares="f4")

# A cell votes in one of these roles: 4 orders at 3 distances from the deepest cell, then the selectors.
FIRST_SELECTOR_ROLE = 12
RELATION_ROLE = FIRST_SELECTOR_ROLE + SELECTORS

# A cell's row is chosen by its role, its total and its number of tokens. In the row, a preference's
# connection is chosen by its count and by whether it came last.
_LEVELS = 10
_LEVEL = np.searchsorted([1, 2, 3, 4, 5, 7, 11, 20, 48], np.arange(64), side="right").astype(np.uint8)
ESCAPE, STRENGTH, _ROW = 20, 21, 22
# A level counts sightings, and a mass is in sixteenths of one. These turn the one into the other.
_UNSIGHTED_MASS = 27  # a new cell's escape of 35, less half a sighting to round by
_DISCOUNTED_MASS = 19  # what a preference's first two sightings gave to the escape
_TWICE_SEEN_MASS = 12  # a preference that has come twice has more than this
_MATCH_ROW = 9  # three lengths of match, by three histories of the cell
ROLE_SIZE = _LEVELS * 4 * _ROW

_FIRST_MATCH = (RELATION_ROLE + 1) * ROLE_SIZE
FIRST_TOKEN_CONNECTION = _FIRST_MATCH + ORDERS * _MATCH_ROW
_TOKEN_CONNECTIONS = 1 << 16
GAPS = 64
CONNECTIONS = FIRST_TOKEN_CONNECTION + _TOKEN_CONNECTIONS + GAPS

CELL_RATE, TOKEN_RATE, STRENGTH_RATE = 0.12, 0.26, 0.9


@inline
def _level(mass: int) -> int:
    return int(_LEVEL[min(mass >> 4, 63)])


@inline
def context_role(order: int, depth: int) -> int:
    return min(order, 3) * 3 + min(depth - 1 - order, 2)


@inline
def row_of(role: int, cell: Record) -> int:
    total = _level(max(signed(cell.total) + signed(cell.escape) - _UNSIGHTED_MASS, 0))
    return int(role * ROLE_SIZE + (total * 4 + min(max(signed(cell.size), 1), 4) - 1) * _ROW)


def undivided_strengths(role: int) -> list[int]:
    """The strength connections of a role's cells that have had one token only, at least seven times."""
    return [role * ROLE_SIZE + level * 4 * _ROW + STRENGTH for level in range(_LEVEL[7], _LEVELS)]


@inline
def preference_connection(row: int, cell: Record, place: int) -> int:
    return int(row + 2 * _level(signed(cell.masses[place]) + _DISCOUNTED_MASS) + (place == cell.latest))


@inline
def match_connection(depth: int, cell: Record, trace: Hash) -> int:
    """For the token that came last in the deepest cell, by how far back that occasion matches this one."""
    differences = signed(cell.trace) ^ signed(trace)
    length = 0 if differences & 15 else 1 if differences else 2
    history = 2 if cell.size > 1 else 1 if cell.masses[0] > _TWICE_SEEN_MASS else 0
    return _FIRST_MATCH + (depth - 1) * _MATCH_ROW + length * 3 + history


@inline
def token_connection(hashed: Hash, gap: int) -> int:
    """For one token, by how long ago its key last had it; or for a pair of tokens."""
    return int(FIRST_TOKEN_CONNECTION + (signed(hashed >> np.uint64(20)) & (_TOKEN_CONNECTIONS - 1)) + gap)


@inline
def nudge(connection: Record, gradient: float, rate: float) -> None:
    step = np.float32(gradient)
    connection.squares += step * step
    connection.weight += np.float32(rate) * step / np.sqrt(connection.squares + np.float32(1))
