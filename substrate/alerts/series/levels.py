"""Reads an event's `level`, `status` and `span`."""

import numpy as np

from reverie.substrate.arithmetic import Hash
from reverie.substrate.compiled import Array, inline, layout, signed
from reverie.substrate.stream.texts import read

NO_LEVEL, DEBUG, ROUTINE, WARNING, ERROR, FATAL = range(6)
ENTRY = 6  # of a span by which a request comes into its service
LEAST_STATUS, PAST_STATUS = 100, 600
_WORDS = {
    DEBUG: "trace debug dbg verbose fine finer finest d",
    ROUTINE: "info inf information informational notice log i",
    WARNING: "warn warning wrn w",
    ERROR: "error err eror severe exception e",
    ENTRY: "server consumer",
    FATAL: "fatal ftl critical crit alert emerg emergency panic dpanic f",
}
_SPELLING = layout(hash="u8", code="i8")
_PLACES = 4096  # several times the spellings, so that a probe is short


def _spellings() -> Array:
    codes = {str(status): status for status in range(LEAST_STATUS, PAST_STATUS)}
    for level, words in _WORDS.items():
        codes |= dict.fromkeys(f"{words} {words.upper()} {words.title()}".split(), level)
    table = np.zeros(_PLACES, _SPELLING)
    for hashed, code in zip(read(list(codes), "token").hashes.tolist(), codes.values(), strict=True):
        place = hashed % _PLACES
        while table["code"][place]:
            place = (place + 1) % _PLACES
        table[place] = hashed, code
    return table


SPELLINGS = _spellings()


@inline
def code_of(table: Array, hashed: Hash) -> int:
    """The level, HTTP status or kind of span that a category spells, or 0."""
    place = signed(hashed & np.uint64(_PLACES - 1))
    while table[place].code and table[place].hash != hashed:
        place = (place + 1) & (_PLACES - 1)
    return signed(table[place].code)
