"""The keys that had to make room for others, so that one which comes back is not taken for a start.

Each is one number in a sorted array: the top of its hash, its age in rounds of making room, and its fate.
"""

import numpy as np

from reverie.substrate.arithmetic import Hash
from reverie.substrate.compiled import Array, index, routine, signed

NOT_ABSENT, DROPPED, ENDED = range(3)

_FATE_BITS, _AGE_BITS = 2, 14  # which leaves 48 of the hash: a million keys are mistaken once in 10^8 times
_FATE, _MAX_AGE = np.uint64((1 << _FATE_BITS) - 1), (1 << _AGE_BITS) - 1
_HASH = ~np.uint64((1 << _FATE_BITS + _AGE_BITS) - 1)


@routine
def take(entries: Array, count: int, key_hash: Hash) -> int:
    """What became of a key that has just come, and so is absent no more."""
    wanted, low, high = key_hash & _HASH, 0, count
    while low < high:
        middle = (low + high) >> 1
        if entries[index(middle)] < wanted:
            low = middle + 1
        else:
            high = middle
    if low == count or entries[index(low)] & _HASH != wanted:
        return signed(NOT_ABSENT)
    fate = entries[index(low)] & _FATE
    entries[index(low)] ^= fate
    return signed(fate)


def add(entries: Array, count: int, key_hashes: Array, fate: int) -> int:
    """The oldest rounds go if the new one does not fit. Returns the new count."""
    old = entries[:count]
    marks = old.astype(np.uint16)
    ages, still_absent = marks >> _FATE_BITS, marks & np.uint16(_FATE) != NOT_ABSENT
    up_to_age = np.cumsum(np.bincount(ages[still_absent]))
    too_old = min(int(np.searchsorted(up_to_age, len(entries) - len(key_hashes), "right")), _MAX_AGE)
    kept = old[still_absent & (ages < too_old)]
    count = len(kept) + len(key_hashes)
    np.add(kept, np.uint64(1 << _FATE_BITS), out=entries[: len(kept)])
    entries[len(kept) : count] = np.sort(key_hashes & _HASH | np.uint64(fate))
    entries[:count].sort(kind="stable")  # which only has to merge the two runs
    return count


def remove(entries: Array, count: int, key_hashes: Array) -> int:
    kept = entries[:count][~np.isin(entries[:count] & _HASH, key_hashes & _HASH)]
    entries[: len(kept)] = kept
    return len(kept)
