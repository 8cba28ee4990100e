"""How keys start and how long they pause, which tells those that are over from those that are only quiet."""

import numpy as np

from reverie.substrate.arithmetic import Hash
from reverie.substrate.compiled import Record, float_bits, index, inline, layout, real

_OCTAVES = 64
_START_PLACES = 1024
_MANTISSA_BITS, _EXPONENT_BIAS = 52, 1023  # of a float, whose exponent is an octave

HABITS = layout(
    gaps=("i8", _OCTAVES),  # how many steps within a key came after a gap of 1, 2-3, 4-7, ... positions
    starts=("u1", _START_PLACES),  # by a token's hash: whether a key has started with it
    dropped="i8",  # keys that got no true verdict, as they had to make room
)
ENDLESS_GAP = 1 << 62

_GAPS_PER_EXCEPTION = 1000  # a few keys that live for ever must not cost all the others their verdicts
_MARGIN = 4  # times the longest gap


@inline
def note_gap(habits: Record, positions: int) -> None:
    octave = (float_bits(real(positions)) >> _MANTISSA_BITS) - _EXPONENT_BIAS
    habits.gaps[index(octave & (_OCTAVES - 1))] += 1


@inline
def start_place(token_hash: Hash) -> int:
    return index(token_hash & np.uint64(_START_PLACES - 1))


def final_silence(habits: Record, open_keys: int) -> int:
    """After how many positions of silence a key is surely over."""
    at_least = np.cumsum(habits["gaps"][::-1])[::-1]
    if 2 * at_least[0] < open_keys:  # most keys have yet to show a second step
        return ENDLESS_GAP
    octaves = int(np.count_nonzero(at_least > at_least[0] // _GAPS_PER_EXCEPTION))
    return min(_MARGIN << octaves, ENDLESS_GAP)
