"""A back-off n-gram: the plainest model that learns a stream, and the one to beat."""

import math
from collections.abc import Sequence
from itertools import repeat

import numpy as np

from reverie.substrate.results import Prediction, Scores
from reverie.substrate.tokens import END, Token

Context = tuple[Token, ...]
START: Context = (END,)  # END never occurs inside a key, so it can mark the start of one


class Followers(dict[Token, int]):
    """How often each token came after one context."""

    __slots__ = ("favourite", "total")
    favourite: Token  # the commonest; of equals, the latest
    total: int


class NGram:
    """Predicts the commonest follower of the longest context that it has seen, up to `order` tokens.

    Probabilities are Witten-Bell: each context passes a share to the next shorter one, and the empty
    context passes it to "something new". Once it holds `max_counts` counts it adds no new ones.
    """

    def __init__(self, order: int = 4, max_counts: int = 1_000_000) -> None:
        self.order = order
        self.room = max_counts
        self.followers: dict[Context, Followers] = {}
        self.contexts: dict[str, Context] = {}

    def observe(
        self, tokens: Sequence[Token], keys: Sequence[str] | None = None, learn: bool = True
    ) -> Scores:
        rows = []
        for token, key in zip(tokens, repeat("") if keys is None else keys, strict=False):
            fresh = key not in self.contexts
            context = self.recent(START) if fresh else self.contexts[key]
            seen = self.seen(context)
            hit = bool(seen) and seen[-1].favourite == token
            novel = not seen or token not in seen[0]
            rows.append((-math.log2(probability(seen, token, novel)), hit, novel, fresh))
            if learn:
                self.count(context, seen, token)
            if token is END:
                self.contexts.pop(key, None)
            else:
                self.contexts[key] = self.recent((*context, token))
        surprise, *flags = np.array(rows, dtype=np.float32).reshape(-1, 4).T
        hits, novels, freshes = (flag.astype(bool) for flag in flags)
        return Scores(surprise, hits, novels, freshes, np.zeros(len(rows), bool), [])

    def predict(self, context: Sequence[Token] | None = None, top_k: int = 5) -> list[Prediction]:
        """The followers of the longest known context, commonest first."""
        seen = self.seen(self.recent(self.contexts.get("", START) if context is None else tuple(context)))
        if not seen:
            return []
        longest = seen[-1]
        best = sorted(longest, key=lambda token: (token != longest.favourite, -longest[token]))
        return [Prediction(token, probability(seen, token, False)) for token in best[:top_k]]

    def excite(self, ticks: int) -> int:
        return 0

    def recent(self, tokens: Context) -> Context:
        return tokens[max(0, len(tokens) - self.order) :]

    def seen(self, context: Context) -> list[Followers]:
        """The followers of each known suffix of the context, shortest first."""
        found = []
        for start in range(len(context), -1, -1):
            followers = self.followers.get(context[start:])
            if followers is None:
                break
            found.append(followers)
        return found

    def count(self, context: Context, seen: list[Followers], token: Token) -> None:
        for followers in seen:
            if token not in followers:
                if self.room <= 0:
                    return
                self.room -= 1
            followers[token] = count = followers.get(token, 0) + 1
            followers.total += 1
            if count >= followers[followers.favourite]:
                followers.favourite = token
        for start in range(len(context) - len(seen), -1, -1):
            if self.room <= 0:
                return
            self.room -= 1
            followers = self.followers[context[start:]] = Followers({token: 1})
            followers.favourite, followers.total = token, 1


def probability(seen: list[Followers], token: Token, novel: bool) -> float:
    result = float(novel)
    for followers in seen:
        result = (followers.get(token, 0) + len(followers) * result) / (followers.total + len(followers))
    return result
