"""Plays the tasks to the plainest kind of learner: strings in, and the chance of each next string out."""

import math
from collections.abc import Mapping, Sequence
from typing import Protocol

from reverie.substrate.results import Prediction, Scores
from reverie.substrate.tokens import END, Token

END_TEXT = "<END>"  # stands for END
CONTEXT_TOKENS = 16  # as many as a substrate's window holds, unless the learner has `context_tokens`
_LEAST_CHANCE = 2.0**-32  # so that one surprise does not make the mean infinite


class PlainLearner(Protocol):
    """A context is the last tokens of one key, oldest first. It may also have `dream(ticks)`."""

    def predict(self, context: tuple[str, ...]) -> Mapping[str, float]: ...
    def learn(self, context: tuple[str, ...], token: str) -> None: ...


class PlainSubject:
    def __init__(self, learner: PlainLearner) -> None:
        self._learner = learner
        self._context_tokens: int = getattr(learner, "context_tokens", CONTEXT_TOKENS)
        self._contexts: dict[str, tuple[str, ...]] = {}
        self._known: set[str] = set()

    def observe(self, tokens: Sequence[Token], keys: Sequence[str] | None = None) -> Scores:
        scores = Scores.unknown(len(tokens))
        for at, (token, key) in enumerate(zip(tokens, keys or [""] * len(tokens), strict=True)):
            scores.fresh[at] = key not in self._contexts
            text, context = _text(token), self._contexts.pop(key, ())
            chances = self._chances(context)
            scores.hit[at] = max(chances, key=chances.__getitem__, default=None) == text
            scores.novel[at] = text not in self._known
            scores.surprise[at] = -math.log2(max(self._chance(chances, text), _LEAST_CHANCE))
            self._learner.learn(context, text)
            self._known.add(text)
            if token is not END:
                self._contexts[key] = self._recent((*context, text))
        return scores

    def predict(self, *, context: Sequence[Token] | None = None, top_k: int = 5) -> list[Prediction]:
        texts = self._contexts.get("", ()) if context is None else self._recent(tuple(map(_text, context)))
        best = sorted(self._chances(texts).items(), key=lambda pair: -pair[1])[:top_k]
        return [Prediction(END if text == END_TEXT else text, chance) for text, chance in best]

    def excite(self, ticks: int) -> int:
        """A dream that returns nothing has done all that it can."""
        return int(self._learner.dream(ticks) or 0) if hasattr(self._learner, "dream") else 0

    def _recent(self, texts: tuple[str, ...]) -> tuple[str, ...]:
        return texts[max(len(texts) - self._context_tokens, 0) :]

    def _chances(self, context: tuple[str, ...]) -> Mapping[str, float]:
        """Weights that add up to more than 1, such as counts, are scaled down."""
        weights = self._learner.predict(context) or {}
        if not isinstance(weights, Mapping):
            raise TypeError(f"predict must return a dict of tokens and chances, not {type(weights).__name__}")
        total = sum(weights.values())
        if not (total < math.inf and min(weights.values(), default=0) >= 0):
            raise ValueError("predict returned a chance that is negative or not finite")
        return {text: weight / total for text, weight in weights.items()} if total > 1 else weights

    def _chance(self, chances: Mapping[str, float], text: str) -> float:
        """What is left over is shared by the known tokens that were not named, and "something new"."""
        if text in chances:
            return chances[text]
        unnamed = len(self._known) - sum(named in self._known for named in chances)
        return (1 - sum(chances.values())) / (unnamed + 1)


def _text(token: Token) -> str:
    return END_TEXT if token is END else token
