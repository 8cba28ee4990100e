"""How a key is likely to go on and to end.

Following the top prediction can loop for ever. So this spreads the key's probability over its next steps,
then over theirs, and collects what reaches END. Unlikely routes are merged, so that they stay few.
"""

from collections import defaultdict
from typing import NamedTuple

from reverie.substrate.stream.rows import END_ID
from reverie.substrate.timing.ahead import LookAhead

MAX_WORK = 2048  # predictions for one search
FINISHED_CHANCE = 0.9  # when END is this likely to come next, it is the whole path
_WIDTH = 16  # routes that are followed in each round
_BRANCHES = 12  # next steps of a route
_NOISE = 0.005  # steps and outcomes less likely than this are the learner's doubt, and not routes
_UNSETTLED_SHARE = 0.01  # the search stops when no more than this has yet to end

Steps = tuple[int, "Steps"] | None  # a last token, and those before it


class Prospect(NamedTuple):
    """The path and the outcomes are empty if no way to END was found."""

    path: list[int]  # ends with END
    outcomes: list[tuple[int, float]]  # last tokens before END, likeliest first
    work: int


class _PathSoFar(NamedTuple):
    share: float  # its own chance, and that of the routes merged into it
    chance: float
    token: int
    context: int  # the one that it had before its token
    steps: Steps


def _merged(routes: list[_PathSoFar]) -> list[_PathSoFar]:
    """One for each last token: the likeliest, with the shares of all."""
    alike = defaultdict(list)
    for route in routes:
        alike[route.token].append(route)
    return [
        _PathSoFar(sum(route.share for route in group), *max(group, key=lambda route: route.chance)[1:])
        for group in alike.values()
    ]


def _branches(ahead: LookAhead, route: _PathSoFar, context: int) -> list[_PathSoFar]:
    ranked = ahead.predict(_BRANCHES)
    ranked = [each for each in ranked if each[1] >= _NOISE * ranked[0][1] or each[0] == END_ID]
    whole = sum(chance for _, chance in ranked)
    return [
        _PathSoFar(
            route.share * chance / whole, route.chance * chance / whole, token, context, (token, route.steps)
        )
        for token, chance in ranked
    ]


def _listed(steps: Steps) -> list[int]:
    tokens = []
    while steps:
        token, steps = steps
        tokens.append(token)
    return tokens[::-1]


def search(ahead: LookAhead, last_token: int, max_work: int) -> Prospect:
    """The path is the likeliest one to the likeliest outcome, given that a key which may go on does."""
    routes, work = _branches(ahead, _PathSoFar(1.0, 1.0, last_token, 0, None), 0), 1
    ends_now = sum(route.share for route in routes if route.token == END_ID)
    routes = [route for route in routes if route.token != END_ID]
    unsettled = _UNSETTLED_SHARE * max(1 - ends_now, 1 - FINISHED_CHANCE)
    ended: list[_PathSoFar] = []  # each with its last token before END
    while work < max_work and sum(route.share for route in routes) > unsettled:
        routes.sort(key=lambda route: route.share, reverse=True)
        # Those far behind the first can wait, and be merged.
        count = sum(
            route.share >= _NOISE * routes[0].share for route in routes[: min(_WIDTH, max_work - work)]
        )
        followed, routes = routes[:count], _merged(routes[count:])
        for route in followed:
            ahead.move(route.context, route.token, work)
            for branch in _branches(ahead, route, work):
                if branch.token == END_ID:
                    ended.append(branch._replace(token=route.token))
                else:
                    routes.append(branch)
            work += 1

    ended = _merged(ended)
    if ends_now >= FINISHED_CHANCE:
        path = [END_ID]
    elif ended:
        path = _listed(max(ended, key=lambda route: route.share).steps)
    else:
        return Prospect([], [], work)
    ended = _merged([*ended, _PathSoFar(ends_now, ends_now, last_token, 0, None)])
    ended.sort(key=lambda route: route.share, reverse=True)
    ended = [route for route in ended if route.share >= _NOISE * ended[0].share]
    whole = sum(route.share for route in ended)
    return Prospect(path, [(route.token, route.share / whole) for route in ended], work)
