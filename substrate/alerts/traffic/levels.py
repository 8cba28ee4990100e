"""Reads the `level` attribute."""

import numpy as np

from reverie.substrate.arithmetic import Hash
from reverie.substrate.compiled import Array, inline, layout, signed
from reverie.substrate.stream.texts import read

NO_LEVEL, ROUTINE, WARNING, ERROR = range(4)
_WORDS = {
    ROUTINE: "trace debug dbg verbose fine finer finest info inf information informational notice log d i",
    WARNING: "warn warning wrn w",
    ERROR: "error err eror severe fatal ftl critical crit alert emerg emergency panic dpanic exception e f",
}
_SPELLING = layout(hash="u8", level="u1")
_SLOTS = 1024  # several times the spellings, so that a probe is short


def _spellings() -> Array:
    table = np.zeros(_SLOTS, _SPELLING)
    for level, words in _WORDS.items():
        for hashed in read(f"{words} {words.upper()} {words.title()}".split(), "token").hashes.tolist():
            slot = hashed % _SLOTS
            while table["level"][slot]:
                slot = (slot + 1) % _SLOTS
            table[slot] = hashed, level
    return table


SPELLINGS = _spellings()


@inline
def level_of(table: Array, hashed: Hash) -> int:
    slot = signed(hashed & np.uint64(_SLOTS - 1))
    while table[slot].level and table[slot].hash != hashed:
        slot = (slot + 1) & (_SLOTS - 1)
    return signed(table[slot].level)
