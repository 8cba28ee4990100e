"""Predicts among some tokens only."""

from reverie.substrate.learner import Learner
from reverie.substrate.limits import MAX_TOP_K
from reverie.substrate.stream.stream import Stream
from reverie.substrate.stream.texts import Texts


def predict_among(
    learner: Learner, stream: Stream, top_k: int, among: Texts | None, exclude: Texts | None
) -> list[tuple[int, float]]:
    """The likeliest allowed tokens in the staged context, best first."""
    if among is None and exclude is None:
        return learner.predict(stream.tables.staged, top_k)
    allowed, barred = None if among is None else set(among), set(exclude or ())
    ranked = (
        (token, stream.token(token), chance)
        for token, chance in learner.predict(stream.tables.staged, MAX_TOP_K)
    )
    return [
        (token, chance)
        for token, text, chance in ranked
        if text not in barred and (allowed is None or text in allowed)
    ][:top_k]
