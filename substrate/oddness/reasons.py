"""The codes of `Scores.key_reason`."""

from enum import IntEnum

ODD_BITS = 4.0  # a key that scores less has no reason: what comes once in 16 times is not worth a look


class KeyReason(IntEnum):
    """What is oddest about a key so far."""

    NONE = 0  # nothing stands out
    WRONG_STEP = 1  # a token that seldom comes there
    MISSING_STEP = 2  # a usual token was skipped, or the key ended before it
    ODD_ATTRIBUTE = 3  # a value that seldom goes with its token
    LONG_WAIT = 4
    REPEATED_STEP = 5  # a token came again where it seldom does
    EARLY_STEP = 6  # a token came before one that usually goes first
    RARE_STEPS = 7  # no one step is very odd, but few keys have this set of tokens
