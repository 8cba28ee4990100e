"""How keys start, pause and stop, which tells those that are over from those that are only quiet."""

import numpy as np

from reverie.substrate.arithmetic import Hash
from reverie.substrate.compiled import Array, Record, float_bits, index, inline, layout, real

_OCTAVES = 64
_PLACES = 1024  # tokens share them; these are only hints
_MANTISSA_BITS, _EXPONENT_BIAS = 52, 1023  # of a float, whose exponent is an octave

HABITS = layout(
    gaps=("i8", _OCTAVES),  # how many steps within a key came after a gap of 1, 2-3, 4-7, ... positions
    starts=("u1", _PLACES),  # by a token's hash: whether a key has started with it
    went_on=("i8", _PLACES),  # by a token's id: how often a key had more after it...
    stopped=("i8", _PLACES),  # ...and how often END
    dropped="i8",  # keys that got no true verdict, as they had to make room
)
ENDLESS_GAP = 1 << 62

_GAPS_PER_EXCEPTION = 1000  # a few keys that live for ever must not cost all the others their verdicts
_MARGIN = 4  # times the longest gap
_SELDOM = 10  # one time in so many, or fewer


@inline
def note_gap(habits: Record, positions: int) -> None:
    octave = (float_bits(real(positions)) >> _MANTISSA_BITS) - _EXPONENT_BIAS
    habits.gaps[index(octave & (_OCTAVES - 1))] += 1


@inline
def note_step(habits: Record, before: int, is_end: bool) -> None:
    counts = habits.stopped if is_end else habits.went_on
    counts[index(before & (_PLACES - 1))] += 1


def fade(habits: Record) -> None:
    """Else what keys once did could keep them from being ended for ever."""
    for counts in "gaps", "went_on", "stopped":
        habits[counts] //= 2


@inline
def start_place(token_hash: Hash) -> int:
    return index(token_hash & np.uint64(_PLACES - 1))


def final_silence(habits: Record, open_keys: int) -> int:
    """After how many positions of silence a key is surely over."""
    at_least = np.cumsum(habits["gaps"][::-1])[::-1]
    if 2 * at_least[0] < open_keys:  # most keys have yet to show a second step
        return ENDLESS_GAP
    octaves = int(np.count_nonzero(at_least > at_least[0] // _GAPS_PER_EXCEPTION))
    return min(_MARGIN << octaves, ENDLESS_GAP)


def are_held_up(habits: Record, last_tokens: Array) -> Array:
    """Which silent keys are a backlog: more than a few of them wait where keys are known to go on."""
    places = last_tokens & (_PLACES - 1)
    midway = (habits["stopped"][places] * _SELDOM < habits["went_on"][places]) & habits["stopped"].any()
    return midway & (np.count_nonzero(midway) * _SELDOM > len(midway))  # type: ignore[no-any-return]
