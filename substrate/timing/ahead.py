"""Asks a learner what it would expect after tokens that have not come. Nothing is changed."""

import numpy as np

from reverie.substrate.compiled import Array, gil_kernel
from reverie.substrate.learner import Learner
from reverie.substrate.stream.intake import advance_context, copy_context
from reverie.substrate.stream.rows import CONTEXT, KEY
from reverie.substrate.stream.stream import Stream


@gil_kernel
def _extend(contexts: Array, source: int, target: int, token: int, vocabulary: Array, events: Array) -> None:
    event, context, before = events[0], contexts[target], contexts[source]
    copy_context(before, event)
    copy_context(before, context)
    for word in range(len(context.seen)):
        context.seen[word] = before.seen[word]
    event.token, event.text, event.fresh = token, vocabulary[token].hash, event.length == 0
    advance_context(context, event)
    if event.length < 0:  # its start stays unknown
        context.counts, context.members, context.length = 0, 0, -1
    copy_context(context, event)
    event.fresh = False


class LookAhead:
    """Numbered contexts. Number 0 is the one that the stream has staged: a key's, or else a given one."""

    def __init__(self, stream: Stream, learner: Learner, count: int, of_key: bool) -> None:
        self._learner, self._vocabulary = learner, stream.tables.vocabulary.rows
        self._events, self._contexts = stream.tables.staged[:1].copy(), np.zeros(count, KEY)
        row = self._events["key_row"][0] if of_key else -1  # a given context is made in the last row
        self._contexts["seen"][0] = stream.tables.contexts["seen"][row]
        for field in CONTEXT:
            self._contexts[field][0] = self._events[field][0]

    def move(self, source: int, token: int, target: int) -> None:
        """Make context `target` that of `source` and then a token, and go there."""
        _extend(self._contexts, source, target, token, self._vocabulary, self._events)

    def predict(self, top_k: int) -> list[tuple[int, float]]:
        """In the context last moved to."""
        return self._learner.predict(self._events, top_k)
