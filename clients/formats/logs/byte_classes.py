"""The classes of bytes by which the kernels read a log."""

import numpy as np
from numpy.typing import NDArray

from reverie.substrate.compiled import inline, signed

Bytes = NDArray[np.uint8]
Places = NDArray[np.int32]

KEEP = "\x01"  # guards the word after it from masking; no line can hold it, as control bytes are dropped
HIDDEN = "\x02"  # stands for a key or for what the user masks: flattened like a digit, but never read as one

DIGIT, LETTER, HEX, UNIT, ENDS_URL, ENDS_PATH, TRAILS, QUERY, LEADS, JOINS, CLOSES, GLOG = (
    signed(1 << bit) for bit in range(12)
)
ENDS_ROUTE, IN_NAMES = signed(1 << 12), signed(1 << 13)
WORD = DIGIT | LETTER
SMALL = 0x20  # the bit that makes a letter small


def _classify() -> NDArray[np.int32]:
    classes = np.zeros(256, np.int32)
    for flag, members in {
        DIGIT: b"0123456789" + HIDDEN.encode(),
        LETTER: [byte for byte in range(128) if chr(byte).isalpha()],
        HEX: b"0123456789abcdefABCDEF",
        UNIT: b"0123456789nmushecbikKMGTBZ",  # T and Z are for times
        ENDS_URL: [*(byte for byte in range(ord(" ") + 1) if byte != ord(HIDDEN)), *b'"<>'],
        ENDS_PATH: b",;|",
        TRAILS: b".,:;=')]}\\",  # punctuation after a path belongs to the sentence
        QUERY: b"?=@%",
        LEADS: b" \t\"'=:[(|,",  # what may stand before a value
        JOINS: b".,:/-_",  # what ties a number to a longer one
        CLOSES: b" \"'\\]",  # what may stand between a name and its = or :
        GLOG: b"IWEF",
        ENDS_ROUTE: b' \n?#;"\\',
        IN_NAMES: b"._-{}<>:*",  # in a route, with the marks of a router's own templates
    }.items():
        classes[list(members)] |= flag
    return classes


CLASSES = _classify()


@inline
def is_in(byte: int, flags: int) -> bool:
    return bool(CLASSES[byte] & flags)
