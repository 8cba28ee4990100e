"""Asks a learner what it would expect after tokens that have not come. Nothing is changed."""

from typing import Any

import numpy as np

from reverie.substrate.compiled import Array, copy_items, gil_kernel
from reverie.substrate.engine.ranking import RANK
from reverie.substrate.learner import Learner, PredictsAlong
from reverie.substrate.stream.intake import advance_context, copy_context
from reverie.substrate.stream.rows import CONTEXT, KEY
from reverie.substrate.stream.stream import Stream


@gil_kernel
def _extend(contexts: Array, steps: Array, first_target: int, vocabulary: Array, events: Array) -> None:
    for at in range(len(events)):
        event, context, before = events[at], contexts[first_target + at], contexts[steps[0, at]]
        copy_context(before, event)
        copy_context(before, context)
        copy_items(context.seen, before.seen)
        event.token, event.text, event.fresh = steps[1, at], vocabulary[steps[1, at]].hash, event.length == 0
        advance_context(context, event)
        if event.length < 0:  # its start stays unknown
            context.counts, context.members, context.length = 0, 0, -1
        copy_context(context, event)
        event.fresh = False


class LookAhead:
    """Numbered contexts. Number 0 is the one that the stream has staged: a key's, or else a given one."""

    def __init__(self, stream: Stream, learner: Learner, count: int, of_key: bool) -> None:
        self._learner, self._vocabulary = learner, stream.tables.vocabulary.rows
        self._along = learner if isinstance(learner, PredictsAlong) else None
        self._events, self._contexts = stream.tables.staged[:1].copy(), np.zeros(count, KEY)
        row = self._events["key_row"][0] if of_key else -1  # a given context is made in the last row
        self._contexts["seen"][0] = stream.tables.contexts["seen"][row]
        for field in CONTEXT:
            self._contexts[field][0] = self._events[field][0]

    def move(self, sources: Any, tokens: Any, first_target: int) -> None:
        """Add a token to each of these contexts, and go to the results, numbered from `first_target` on."""
        if len(self._events) != len(tokens):
            self._events = self._events.take(np.zeros(len(tokens), np.int64))
        steps = np.array([sources, tokens], np.int64)
        _extend(self._contexts, steps, first_target, self._vocabulary, self._events)

    def predict(self, top_k: int) -> tuple[Array, Array]:
        """A row of tokens for each of the contexts last moved to, and one of chances, padded with 0."""
        if self._along:
            return self._along.predict_each(self._events, top_k)
        ranked = np.zeros((len(self._events), top_k), RANK)
        for at, row in enumerate(ranked):
            likeliest = self._learner.predict(self._events[at : at + 1], top_k)
            row[: len(likeliest)] = likeliest
        return ranked["token"], ranked["chance"]
