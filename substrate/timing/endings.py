"""By which routes keys come to their ends. Tokens are hashes here."""

from typing import NamedTuple

import numpy as np

from reverie.substrate.compiled import Array
from reverie.substrate.stream.texts import END_HASH
from reverie.substrate.timing import forest
from reverie.substrate.timing.history import NONE, History
from reverie.substrate.timing.precedents import START_HASH

_EVIDENCE = 8.0


class Prospect(NamedTuple):
    """How the keys that were like one have ended."""

    may_end_now: bool  # some had no further event
    outcomes: dict[int, float]  # of the others: the weight of each last token
    routes: dict[int, int]  # for each of those, the row whose later events are the likeliest way to it


class Endings:
    def __init__(self, grove: forest.Grove, history: History) -> None:
        self._grove, self._history, finals = grove, history, history.finals
        usable = history.ends[finals] & history.is_whole & (history.is_step | (history.tokens == START_HASH))
        rows, tokens, bounds = history.by_token(np.flatnonzero(usable))
        routes, lengths = history.routes()
        rows = rows[np.argsort(forest.owners(bounds) << 32 | (routes[rows] >> 32).astype(np.int64))]
        last_steps = history.ahead(history.ends[history.following] & (history.following != NONE))[rows]
        self._outcomes = history.tokens[np.where(last_steps == NONE, finals[rows], last_steps)]
        answers = history.answers(rows, finals[rows])
        answers["target"] = self._outcomes
        self._question = forest.new_question(history.kinds, answers, bounds, _EVIDENCE, labelled=True)
        self._tokens = {token: at for at, token in enumerate(tokens.tolist())}
        self._rows, self._routes, self._lengths = rows, routes[rows], lengths[rows]
        self._next_tokens, self._waits = history.tokens[history.following[rows]], answers["wait"].copy()

    def after_wait(self, token: int, waited: float, next_tokens: Array, chances: Array) -> Array:
        """The chances of next tokens, corrected by how often each came so late. The first ones are named."""
        if not waited or token not in self._tokens:
            return chances
        span = slice(*self._question.bounds[self._tokens[token] :][:2])
        waiting = ~(self._waits[span] < waited)
        if not waiting.any():
            waiting = self._waits[span] >= forest.ANY_WAIT
        share = np.count_nonzero(waiting) / len(waiting)
        if share in (0, 1):
            return chances
        matches, named = self._next_tokens[span] == next_tokens[:, None], chances[: len(next_tokens)]
        moved = named * ((matches & waiting).sum(axis=1) / share + 1) / (matches.sum(axis=1) + 1)
        return np.asarray(np.append(moved, chances[len(named) :]) / (1 + moved.sum() - named.sum()))

    def prospect(
        self, token: int, codes: Array, waited: float, next_tokens: Array, chances: Array
    ) -> Prospect:
        """The next tokens and their chances are the learner's. If it is the surer, routes follow it."""
        if token not in self._tokens:
            return Prospect(False, {}, {})
        asked = np.array([(self._tokens[token], waited, codes)], forest.ASKED)
        first, stop, total, _ = forest.weigh_one(self._grove, self._question, asked)
        places = self._grove.weights[: stop - first].nonzero()[0]
        answers = self._grove.pool["answer"][first + places]
        routes = self._routes[answers]  # equal ones lie together
        starts = np.append(True, routes[1:] != routes[:-1]).nonzero()[0]
        weights = np.add.reduceat(self._grove.weights[places], starts, dtype=np.float64) / total
        answers = answers[starts]

        matches = self._next_tokens[answers] == next_tokens[:, None]
        shares = (matches * weights).sum(axis=1)
        if chances.max(initial=0) > shares.max(initial=0):
            others = max(1 - chances.sum(), 1e-9) / max(1 - shares.sum(), 1e-9)
            factors = chances / np.maximum(shares, 1e-9)
            weights *= np.where(matches.any(axis=0), factors[matches.argmax(axis=0)], others)

        # Where every route is rare, a short one has the fewest chances to be wrong.
        order = np.argsort(weights / self._lengths[answers], kind="stable")
        outcomes, lasts = dict[int, float](), self._outcomes[answers[order]].tolist()
        for outcome, weight in zip(lasts, weights[order].tolist(), strict=True):
            outcomes[outcome] = outcomes.get(outcome, 0.0) + weight
        likeliest = dict(zip(lasts, self._rows[answers[order]].tolist(), strict=True))
        return Prospect(outcomes.pop(int(END_HASH), None) is not None, outcomes, likeliest)

    def route(self, row: int) -> list[int]:
        history, tokens = self._history, []
        while (row := history.following.item(row)) != NONE:
            tokens.append(history.tokens.item(row))
        return tokens
