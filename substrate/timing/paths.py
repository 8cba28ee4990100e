"""How a key is likely to go on and to end.

Following the top prediction can loop for ever. So this spreads the key's probability over its next steps,
then over theirs, and collects what reaches END. Unlikely routes are merged, so that they stay few.
"""

from typing import NamedTuple

import numpy as np

from reverie.substrate.compiled import Array
from reverie.substrate.stream.rows import END_ID
from reverie.substrate.timing.ahead import LookAhead

MAX_WORK = 2048  # predictions for one search
FINISHED_CHANCE = 0.9  # when END is this likely to come next, it is the whole path
_WIDTH = 16  # routes that are followed in each round
_BRANCHES = 12  # next steps of a route
_NOISE = 0.005  # steps and outcomes less likely than this are the learner's doubt, and not routes
_UNSETTLED_SHARE = 0.01  # the search stops when no more than this has yet to end

# Routes are the columns of an array with these rows. A share is a route's own chance and that of the routes
# merged into it. A context is the number of the one that it had before its last token.
_SHARE, _CHANCE, _TOKEN, _CONTEXT = range(4)


class Prospect(NamedTuple):
    """The path and the outcomes are empty if no way to END was found."""

    path: list[int]  # ends with END
    outcomes: list[tuple[int, float]]  # last tokens before END, likeliest first
    work: int


def _merged(routes: Array) -> Array:
    """One for each last token: the likeliest, with the shares of all."""
    if not routes.size:
        return routes
    routes = routes[:, np.lexsort((-routes[_CHANCE], routes[_TOKEN]))]
    firsts = np.append(True, routes[_TOKEN, 1:] != routes[_TOKEN, :-1]).nonzero()[0]
    merged = routes[:, firsts]
    merged[_SHARE] = np.add.reduceat(routes[_SHARE], firsts)
    return merged


def _ranked(routes: Array) -> Array:
    return routes[:, (-routes[_SHARE]).argsort(kind="stable")]


def _branches(ahead: LookAhead, routes: Array, first_context: int) -> Array:
    """Of routes that have just been moved to the contexts from `first_context` on."""
    tokens, chances = ahead.predict(_BRANCHES)
    chances = chances * ((chances >= _NOISE * chances[:, :1]) | (tokens == END_ID))
    parents, ranks = chances.nonzero()
    shares = routes[:_TOKEN, parents] * (chances[parents, ranks] / chances.sum(axis=1)[parents])
    return np.array([*shares, tokens[parents, ranks], first_context + parents])


def _path(taken: Array, context: int) -> list[int]:
    tokens = [END_ID]
    while context:
        tokens.append(int(taken[_TOKEN, context]))
        context = int(taken[_CONTEXT, context])
    return tokens[::-1]


def search(ahead: LookAhead, last_token: int, max_work: int) -> Prospect:
    """The path is the likeliest one to the likeliest outcome, given that a key which may go on does."""
    taken, work = np.empty((_CONTEXT + 1, max_work)), 1  # the route that led to each context
    taken[:, 0] = 1.0, 1.0, last_token, 0
    routes = _branches(ahead, taken, 0)
    ends_now = float(routes[_SHARE, routes[_TOKEN] == END_ID].sum())
    unsettled, ends = _UNSETTLED_SHARE * max(1 - ends_now, 1 - FINISHED_CHANCE), []
    while True:
        ends.append(routes[:, (ending := routes[_TOKEN] == END_ID)])
        routes = _ranked(routes[:, ~ending])
        if work >= max_work or routes[_SHARE].sum() <= unsettled:
            break
        # Those far behind the first can wait, and be merged.
        shares = routes[_SHARE, : min(_WIDTH, max_work - work)]
        count = int(np.count_nonzero(shares >= _NOISE * shares[0]))
        followed = taken[:, work : work + count] = routes[:, :count]
        ahead.move(followed[_CONTEXT], followed[_TOKEN], work)
        routes = np.concatenate([_merged(routes[:, count:]), _branches(ahead, followed, work)], axis=1)
        work += count

    ended = np.concatenate(ends, axis=1)
    ended[_TOKEN] = taken[_TOKEN, ended[_CONTEXT].astype(np.int64)]  # each by its last token before END
    later = _ranked(_merged(ended[:, ended[_CONTEXT] > 0]))
    if ends_now < FINISHED_CHANCE and not later.size:
        return Prospect([], [], work)
    path = _path(taken, 0 if ends_now >= FINISHED_CHANCE else int(later[_CONTEXT, 0]))
    shares, _, tokens, _ = _ranked(_merged(ended))
    shares = shares[shares >= _NOISE * shares[0]]
    outcomes = zip(tokens.astype(np.int64).tolist(), (shares / shares.sum()).tolist(), strict=False)
    return Prospect(path, list(outcomes), work)
