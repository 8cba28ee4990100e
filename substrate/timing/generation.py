"""Samples a continuation."""

import random

from reverie.substrate.learner import Learner
from reverie.substrate.limits import MAX_TOP_K
from reverie.substrate.stream import intake
from reverie.substrate.stream.rows import END_ID
from reverie.substrate.stream.stream import Stream
from reverie.substrate.stream.texts import EMPTY_HASH, Texts
from reverie.substrate.timing.ahead import LookAhead

# A learner keeps a little probability for every token. Drawn, that would be noise and not what it learned.
_DRAWN_SHARE = 0.99
_FIRST_TOP_K = 32  # a short list is much quicker, and mostly enough


def sample_continuation(
    stream: Stream, learner: Learner, context: Texts, length: int, seed: int
) -> list[int]:
    """Up to `length` token ids, of which only the last can be END. No context means the unkeyed stream's."""
    if len(context):
        intake.stage_context(stream.tables, context.hashes)
    else:
        intake.stage_key(stream.tables, EMPTY_HASH)
    ahead = LookAhead(stream, learner, 1, of_key=not len(context))
    dice, tokens = random.Random(seed), list[int]()
    while len(tokens) < length and END_ID not in tokens[-1:]:
        [ranked], [chances] = ahead.predict(_FIRST_TOP_K)
        if chances[-1] and chances.sum() < _DRAWN_SHARE:
            [ranked], [chances] = ahead.predict(MAX_TOP_K)
        if not chances[0]:
            break
        totals = chances.cumsum()
        tokens.append(int(ranked[totals.searchsorted(dice.random() * min(totals[-1], _DRAWN_SHARE))]))
        ahead.move([0], tokens[-1:], 0)
    return tokens
