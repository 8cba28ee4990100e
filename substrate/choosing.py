"""Predicts among some tokens only."""

import numpy as np

from reverie.substrate.compiled import Array, gil_kernel
from reverie.substrate.learner import Chooses, Learner
from reverie.substrate.stream.stream import Stream
from reverie.substrate.stream.strings import Strings, find
from reverie.substrate.stream.texts import Texts


@gil_kernel
def _look_up(vocabulary: Strings, hashes: Array, ids: Array) -> None:
    for at in range(len(hashes)):
        ids[at] = find(vocabulary, hashes[at])


def _ids_of(stream: Stream, texts: Texts) -> Array:
    """Of those that have one."""
    vocabulary, ids = stream.tables.vocabulary, np.empty(len(texts), np.int64)
    _look_up(vocabulary, np.ascontiguousarray(texts.hashes), ids)
    visitors = [each for each in stream.visitors if vocabulary.rows["hash"][each] in texts.hashes]
    return np.concatenate([ids[ids >= 0], np.array(visitors, np.int64)])


def predict_among(
    learner: Learner, stream: Stream, top_k: int, among: Texts | None, exclude: Texts | None
) -> list[tuple[int, float]]:
    """The likeliest allowed tokens in the staged context, best first, each with its chance among all."""
    events, only = stream.tables.staged, among is not None
    if (named := exclude if among is None else among) is None:
        return learner.predict(events, top_k)
    ids = _ids_of(stream, named)
    if only and exclude is not None:
        ids = ids[~np.isin(ids, _ids_of(stream, exclude))]
    if isinstance(learner, Chooses):
        return learner.predict_chosen(events, top_k, ids, only)
    chosen = set(ids.tolist())
    return [pair for pair in learner.predict(events, stream.token_ids) if (pair[0] in chosen) == only][:top_k]
