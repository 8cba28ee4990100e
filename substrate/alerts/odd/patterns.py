"""A bounded table of what has been seen or has alerted: sets of tokens, and single steps."""

import numpy as np

from reverie.substrate.arithmetic import Hash
from reverie.substrate.compiled import Array, gil_kernel, inline, layout, signed

PATTERN = layout(signature="u8", last_seen="i8", recent="f4", alerts="u2", state="u1")
# In order of how much it matters to keep them. A suspect alerts again as the budget allows; a fault, always.
FREE, FAMILIAR, SUSPECT, FAULT, ACCEPTED = range(5)
_WAYS = 8


@inline
def _first_way(patterns: Array, signature: Hash) -> int:
    return int((signed(signature >> np.uint64(8)) * _WAYS) & (len(patterns) - 1))


@inline
def find(patterns: Array, signature: Hash) -> int:
    """Its row, or -1."""
    first = _first_way(patterns, signature)
    for at in range(first, first + _WAYS):
        if patterns[at].signature == signature and patterns[at].state != FREE:
            return at
    return -1


@gil_kernel
def mark(patterns: Array, signature: Hash, state: int) -> int:
    """Give a pattern this state, making it if need be in place of the least important of its set."""
    at = find(patterns, signature)
    if at < 0:
        at = first = _first_way(patterns, signature)
        for other in range(first + 1, first + _WAYS):
            old, least = patterns[other], patterns[at]
            if (old.state, old.last_seen, old.signature) < (least.state, least.last_seen, least.signature):
                at = other
        new = patterns[at]
        new.signature, new.last_seen, new.recent, new.alerts = signature, 0, 0.0, 0
    patterns[at].state = state
    return at
