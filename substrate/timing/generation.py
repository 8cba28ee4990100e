"""Samples a continuation, by asking the learner what it would expect after tokens that have not come."""

import random

import numpy as np

from reverie.substrate.compiled import Array, gil_kernel, signed
from reverie.substrate.learner import Learner
from reverie.substrate.limits import MAX_TOP_K
from reverie.substrate.stream import intake
from reverie.substrate.stream.rows import CONTEXT, END_ID, KEY
from reverie.substrate.stream.stream import Stream
from reverie.substrate.stream.texts import EMPTY_HASH, Texts

# A learner keeps a little probability for every token. Drawn, that would be noise and not what it learned.
_DRAWN_SHARE = 0.99
_FIRST_TOP_K = 32  # a short list is much quicker, and mostly enough


@gil_kernel
def _extend(contexts: Array, events: Array, token: int, tables: intake.Tables) -> None:
    event, context = events[0], contexts[0]
    event.token, event.text, event.fresh = token, tables.vocabulary.rows[token].hash, event.length == 0
    intake.advance_context(context, event)
    intake.hold(context.held, token, signed(tables.sets[token]))
    if event.length < 0:  # its start stays unknown
        context.counts, context.members, context.length = 0, 0, -1
    intake.copy_context(context, event)
    event.fresh = False


def sample_continuation(
    stream: Stream, learner: Learner, context: Texts, length: int, seed: int
) -> list[int]:
    """Up to `length` token ids, of which only the last can be END. No context means the unkeyed stream's."""
    if len(context):
        intake.stage_context(stream.tables, context.hashes)
    else:
        intake.stage_key(stream.tables, EMPTY_HASH)
    events, contexts = stream.tables.staged[:1].copy(), np.zeros(1, KEY)
    row = -1 if len(context) else events["key_row"][0]  # a given context is made in the last row
    contexts["seen"] = stream.tables.contexts["seen"][row]
    for field in CONTEXT:
        contexts[field] = events[field]
    dice, tokens = random.Random(seed), list[int]()
    while len(tokens) < length and END_ID not in tokens[-1:]:
        ranked = learner.predict(events, _FIRST_TOP_K)
        if len(ranked) == _FIRST_TOP_K and sum(chance for _, chance in ranked) < _DRAWN_SHARE:
            ranked = learner.predict(events, MAX_TOP_K)
        if not ranked:
            break
        totals = np.cumsum([chance for _, chance in ranked])
        tokens.append(ranked[totals.searchsorted(dice.random() * min(totals[-1], _DRAWN_SHARE))][0])
        _extend(contexts, events, tokens[-1], stream.tables)
    return tokens
