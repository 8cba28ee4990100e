"""Lists the likeliest tokens of a vote, candidates or not."""

import numpy as np

from reverie.substrate.compiled import (
    Array,
    Bundle,
    Record,
    bits_float,
    float_bits,
    index,
    inline,
    layout,
    lowest_bit,
    reserve,
    routine,
    signed,
)
from reverie.substrate.engine.model import LEADERS, VOTERS, Model
from reverie.substrate.engine.pool import ABSENT, WIDTH, locate
from reverie.substrate.engine.preferences import OVERFLOWS, SPILLED, overflow_template
from reverie.substrate.engine.recall import RECALL, recall_followers
from reverie.substrate.engine.voting import escape_ceiling, escape_rate, escaped_chance, present_voters
from reverie.substrate.stream.rows import END_ID, UNKNOWN

RANK = layout(token="i8", chance="f8")

# The tokens that the cells hold, but that are no candidates. They are marked as candidates past this place.
_FIRST_OTHER = 256
_OTHER = layout(token="i8", base="f8")


class Ranker(Bundle):
    """What a ranking needs beside the model."""

    others: Array
    recall: Array
    replay: Array
    marks: Array  # by token. Only those whose mark equals UNKNOWN's are listed.


def new_ranker(replay: Array, token_ids: int) -> Ranker:
    others = np.zeros(VOTERS * (OVERFLOWS + 1) * WIDTH, _OTHER)
    return Ranker(others, np.zeros(1, RECALL), replay, reserve(token_ids, np.bool_))


@inline
def offer(ranked: Array, token: int, chance: float) -> None:
    """`ranked` has rows of RANK, best first. Of equals, the first offered stays ahead."""
    place = len(ranked) - 1
    if chance > ranked[index(place)].chance:
        while place > 0 and chance > ranked[index(place - 1)].chance:
            ahead, behind = ranked[index(place - 1)], ranked[index(place)]
            behind.token, behind.chance = ahead.token, ahead.chance
            place -= 1
        ranked[index(place)].token, ranked[index(place)].chance = token, chance


@inline
def _offer_if_allowed(ranker: Ranker, ranked: Array, token: int, chance: float) -> None:
    offer(ranked, token, chance * (ranker.marks[index(token)] == ranker.marks[UNKNOWN]))


@inline
def _gather_others(model: Model, others: Array) -> int:
    """Sum their bases, as `escaped_chance` would for each. Returns how many there are."""
    workings, pool, count = model.workings[0], model.pool, 0
    voters = present_voters(workings)
    while voters:
        voter = index(lowest_bit(voters))
        voters &= voters - 1
        cell = pool.cells[index(workings.cell[voter])]
        for part in range(-1, OVERFLOWS if cell.size == SPILLED else 0):
            at = workings.cell[voter] if part < 0 else locate(pool, overflow_template(cell, part))
            holder = pool.cells[index(max(at, 0))]
            for place in range(0 if at == ABSENT else min(signed(cell.size), WIDTH)):
                token = holder.tokens[index(place)]
                record = model.tokens[token]
                if token >= END_ID and not record.candidate:
                    record.candidate, others[index(count)].token = _FIRST_OTHER + count, token
                    others[index(count)].base = workings.floor * record.count
                    count += 1
                if record.candidate >= _FIRST_OTHER:
                    mass = holder.masses[index(place)]
                    others[index(record.candidate - _FIRST_OTHER)].base += workings.scale[voter] * mass
    return count


@inline
def _offer_the_rest(model: Model, ranker: Ranker, ranked: Array) -> None:
    """The tokens that are no candidates: those that the cells hold, then those with only a count."""
    workings, totals, rate, others = model.workings[0], model.totals[0], escape_rate(model), ranker.others
    count, ceiling, last = _gather_others(model, others), escape_ceiling(workings), ranked[len(ranked) - 1]
    for number in range(count):
        other = others[index(number)]
        _offer_if_allowed(ranker, ranked, other.token, min(other.base * rate, ceiling))
    per_count = rate * workings.floor
    highest = min(per_count * model.tokens[totals.favourite].count, ceiling)
    token, left = END_ID, totals.known
    while left and highest > last.chance:
        record = model.tokens[index(token)]
        chance = min(per_count * record.count, ceiling) * (record.candidate == 0)
        _offer_if_allowed(ranker, ranked, token, chance)
        token, left = token + 1, left - (record.count > 0)
    for number in range(count):
        model.tokens[index(others[index(number)].token)].candidate = 0


@routine
def _add_followers(model: Model, ranker: Ranker, ranked: Array) -> None:
    """Those that are listed already move up, and the others may come in."""
    workings, rate, recall = model.workings[0], escape_rate(model), ranker.recall[0]
    for number in range(recall.followers):
        follower = recall.follower[number]
        place = model.tokens[follower.token].candidate
        voted = workings.candidate[place].chance if place else escaped_chance(model, follower.token, rate)
        stop = 1
        while stop < len(ranked) and ranked[stop - 1].token != follower.token:
            stop += 1
        _offer_if_allowed(ranker, ranked[:stop], follower.token, voted + follower.chance / recall.rest)
    for place in range(len(ranked)):
        ranked[place].chance *= recall.rest


@routine
def rank(model: Model, ranker: Ranker, event: Record, ranked: Array) -> None:
    """Fill the zeroed rows of `ranked` from the open vote for `event`. The workings stay for `explain`."""
    workings, recall = model.workings[0], ranker.recall[0]
    for place in range(1, workings.candidates):
        candidate = workings.candidate[index(place)]
        _offer_if_allowed(ranker, ranked, signed(candidate.token), candidate.chance)
    if escape_ceiling(workings) > ranked[len(ranked) - 1].chance:
        _offer_the_rest(model, ranker, ranked)
    recall_followers(model, event, ranker.replay, model.totals[0].learned, recall)
    if recall.followers:
        _add_followers(model, ranker, ranked)


_PLACE = 255


@inline
def find_leaders(workings: Record) -> tuple[int, int, int, int]:
    """Sorts without branches: a positive float orders as its bits do, and its low bits can carry a place."""
    first = second = third = fourth = 0
    for place in range(1, workings.candidates):
        entry = float_bits(workings.candidate[index(place)].chance) & ~_PLACE | place
        first, entry = max(first, entry), min(first, entry)
        second, entry = max(second, entry), min(second, entry)
        third, entry = max(third, entry), min(third, entry)
        fourth = max(fourth, entry)
    return first, second, third, fourth


@inline
def leader(workings: Record, entry: int) -> tuple[int, float]:
    """The token and chance of an entry of `find_leaders`. An empty one has the escape's token, UNKNOWN."""
    return workings.candidate[index(entry & _PLACE)].token, bits_float(entry)


@inline
def list_leaders(workings: Record, shortlist: Record) -> None:
    leaders = find_leaders(workings)
    for rank in range(LEADERS):
        shortlist.tokens[rank], shortlist.chances[rank] = leader(workings, leaders[rank])
