"""By which routes keys come to their ends. Tokens are hashes here."""

from typing import NamedTuple

import numpy as np

from reverie.substrate.arithmetic import GOLDEN, Hash
from reverie.substrate.compiled import (
    Array,
    Bundle,
    Record,
    float_bits,
    index,
    inline,
    kernel,
    layout,
    real,
    routine,
    signed,
)
from reverie.substrate.stream.texts import END_HASH
from reverie.substrate.timing import forest
from reverie.substrate.timing.history import NONE, History
from reverie.substrate.timing.precedents import START_HASH

RANKED = 16  # next tokens that are set against the precedents
_EVIDENCE, _HALF_LIFE = 8.0, 0.25
_NOISE = 0.005  # of the likeliest outcome: rarer ones are left out
_PRECEDENTS_SAY = 0.05
_LOW_HALF = np.uint64(0xFFFFFFFF)
_ROUTE = layout(hash="u8", next_token="u8", row="i4", length="i4", outcome="i4")
_WEIGHED = layout(answer="i8", rank="i8", weight="f8")  # a route; the rank is that of its next token
_OUTCOME = layout(token="u8", weight="f8", row="i8", merit="f8")  # the last two are of its likeliest route


class Prospect(NamedTuple):
    """How the keys that were like one have ended."""

    may_end_now: bool  # some had no further event
    # Of the others: each last token, its weight, and the row whose later events are the likeliest way to it.
    outcomes: list[tuple[int, float, int, float]]


class Routes(Bundle):
    routes: Array  # of the question's answers. Equal ones lie together.
    waits: Array  # in order: a hash of a token and of the next or none, and in the low half the wait between
    outcomes: Array  # blank between calls
    # Room for one key's workings.
    weighed: Array
    shares: Array  # by rank, and last of all other tokens
    found: Array


@inline
def _count_waits(waits: Array, token: Hash, next_token: Hash, least: float) -> int:
    pair = (token + next_token * GOLDEN) & ~_LOW_HALF
    first = np.searchsorted(waits, pair | index(float_bits(least) >> 32))
    return signed(np.searchsorted(waits, pair | _LOW_HALF) - first)


@routine
def _allow_for_wait(waits: Array, token: Hash, waited: float, next_tokens: Array, chances: Array) -> None:
    """Correct the chances of next tokens, by how often each came so late."""
    least = waited if _count_waits(waits, token, np.uint64(0), waited) else forest.ANY_WAIT
    all_late = _count_waits(waits, token, np.uint64(0), least)
    share, total = all_late / _count_waits(waits, token, np.uint64(0), 0.0), 1.0
    if not 0 < share < 1:
        return
    for at, each in enumerate(next_tokens):
        late, ever = _count_waits(waits, token, each, least), _count_waits(waits, token, each, 0.0)
        factor = (late / share + 1) / (ever + 1)
        total, chances[at] = total + chances[at] * (factor - 1), chances[at] * factor
    # As far as the wait has proved the learner wrong, the precedents have a say of their own.
    say = _PRECEDENTS_SAY * max(1 - total, 0.0) / all_late
    for at, each in enumerate(next_tokens):
        added = say * _count_waits(waits, token, each, least)
        total, chances[at] = total + added, chances[at] + added
    for at in range(len(chances)):
        chances[at] /= total


@inline
def _gather_routes(routes: Routes, pool: Array, weights: Array, total: int, next_tokens: Array) -> int:
    count = 0
    routes.shares[:] = 0.0
    for at in range(len(pool)):
        if weights[at]:
            route, last = routes.routes[pool[at].answer], routes.weighed[count - 1]
            if not count or route.hash != routes.routes[last.answer].hash:
                last, count = routes.weighed[count], count + 1
                last.answer, last.weight, last.rank = pool[at].answer, 0.0, 0
                while last.rank < len(next_tokens) and next_tokens[last.rank] != route.next_token:
                    last.rank += 1
            last.weight += weights[at] / total
            routes.shares[last.rank] += weights[at] / total
    return count


@inline
def _add_to_outcome(outcome: Record, route: Record, weight: float) -> None:
    outcome.weight += weight
    # Where every route is rare, a short one has the fewest chances to be wrong.
    if weight / route.length >= outcome.merit:
        outcome.merit, outcome.row = weight / route.length, route.row


@kernel
def _find_outcomes(
    grove: forest.Grove,
    question: forest.Question,
    routes: Routes,
    asked: Array,
    token: Hash,
    next_tokens: Array,
    chances: Array,
) -> tuple[bool, int]:
    """Returns whether the key may end now, and how many outcomes it has `found`."""
    key, ranks = asked[0], len(next_tokens)
    if key.waited:
        _allow_for_wait(routes.waits, token, key.waited, next_tokens, chances)
    first, stop, total, _ = forest.weigh(grove, question, key, key.waited)
    pool = grove.pool[first:stop]
    weighed = routes.weighed[: _gather_routes(routes, pool, grove.weights, total, next_tokens)]
    others, best_chance, best_share = 1.0, 0.0, 0.0
    for rank in range(ranks):
        others -= chances[rank]
        best_chance, best_share = max(best_chance, chances[rank]), max(best_share, routes.shares[rank])
    is_surer, others = best_chance > best_share, max(others, 1e-9)
    most, count, may_end_now = 0.0, 0, False
    for each in weighed:
        route, chance = routes.routes[each.answer], chances[each.rank] if each.rank < ranks else others
        outcome = routes.outcomes[route.outcome]
        _add_to_outcome(
            outcome, route, each.weight * (chance / routes.shares[each.rank] if is_surer else 1.0)
        )
        may_end_now |= outcome.token == END_HASH
        most = max(most, real(outcome.weight) * (outcome.token != END_HASH))
    for each in weighed:
        outcome = routes.outcomes[routes.routes[each.answer].outcome]
        if outcome.weight > _NOISE * most and outcome.token != END_HASH:
            routes.found[count] = outcome
            count += 1
        outcome.weight = outcome.merit = 0.0
    return may_end_now, count


class Endings:
    def __init__(self, grove: forest.Grove, history: History) -> None:
        self._grove, self._history, finals = grove, history, history.finals
        usable = history.ends[finals] & history.is_whole & (history.is_step | (history.tokens == START_HASH))
        rows, tokens, bounds = history.by_token(np.flatnonzero(usable))
        hashes, lengths = history.routes()
        rows = rows[np.argsort(forest.owners(bounds) << 32 | (hashes[rows] >> 32).astype(np.int64))]
        last_steps = history.ahead(history.ends[history.following] & (history.following != NONE))[rows]
        lasts = history.tokens[np.where(last_steps == NONE, finals[rows], last_steps)]
        answers = history.answers(rows, finals[rows], _HALF_LIFE)
        answers["target"] = lasts
        self._question = forest.new_question(history.kinds, answers, bounds, _EVIDENCE, labelled=True)
        self._tokens = {token: at for at, token in enumerate(tokens.tolist())}

        routes, (distinct, numbers) = np.empty(len(rows), _ROUTE), np.unique(lasts, return_inverse=True)
        routes["hash"], routes["next_token"] = hashes[rows], history.tokens[history.following[rows]]
        routes["row"], routes["length"], routes["outcome"] = rows, lengths[rows], numbers
        outcomes, room = np.zeros(len(distinct), _OUTCOME), len(grove.weights)
        outcomes["token"] = distinct
        waits = np.abs(np.nan_to_num(history.waits[rows], nan=np.inf).clip(0.0)).view(np.uint64) >> 32
        pairs = history.tokens[rows] + np.stack([0 * routes["next_token"], routes["next_token"] * GOLDEN])
        workings = np.zeros(room, _WEIGHED), np.zeros(RANKED + 1), outcomes.copy()
        self._routes = Routes(routes, np.sort(pairs & ~_LOW_HALF | waits, axis=None), outcomes, *workings)

    def prospect(
        self, token: int, codes: Array, waited: float, next_tokens: Array, chances: Array
    ) -> Prospect:
        """The learner's `chances` are corrected for the wait so far. If it is the surer, routes follow it.

        `next_tokens` names the first of them, and RANKED at most.
        """
        if token not in self._tokens:
            return Prospect(False, [])
        asked = np.array([(self._tokens[token], waited, codes)], forest.ASKED)
        may_end_now, count = _find_outcomes(
            self._grove, self._question, self._routes, asked, np.uint64(token), next_tokens, chances
        )
        return Prospect(may_end_now, self._routes.found[:count].tolist())

    def route(self, row: int) -> list[int]:
        history, tokens = self._history, []
        while (row := history.following.item(row)) != NONE:
            tokens.append(history.tokens.item(row))
        return tokens
