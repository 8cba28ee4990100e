"""Lists the likeliest tokens of a vote, candidates or not."""

from reverie.substrate.compiled import Array, Record, gil_kernel, inline, routine, signed
from reverie.substrate.engine.leaders import list_leaders
from reverie.substrate.engine.model import VOTERS, Model
from reverie.substrate.engine.pool import ABSENT, locate
from reverie.substrate.engine.preferences import OVERFLOWS, SPILLED, overflow_template
from reverie.substrate.engine.recall import recall_followers
from reverie.substrate.engine.templates import make_plan
from reverie.substrate.engine.voting import (
    close_vote,
    escape_ceiling,
    escape_rate,
    escaped_chance,
    hold_vote,
    present_voters,
)
from reverie.substrate.stream.rows import END_ID


@routine
def _offer(ranked: Array, token: int, chance: float) -> None:
    """`ranked` has (token, chance) rows, best first. Of equals, the first offered stays ahead."""
    place = len(ranked)
    while place > 0 and chance > ranked[place - 1, 1]:
        place -= 1
    for ahead in range(place):
        if ranked[ahead, 0] == token:
            return
    for behind in range(len(ranked) - 1, place, -1):
        ranked[behind, 0], ranked[behind, 1] = ranked[behind - 1, 0], ranked[behind - 1, 1]
    if place < len(ranked):
        ranked[place, 0], ranked[place, 1] = token, chance


@inline
def _offer_escaped(model: Model, ranked: Array, token: int, rate: float) -> None:
    if token >= END_ID and not model.tokens[token].candidate:
        chance = escaped_chance(model, token, rate)
        if chance > ranked[-1, 1]:
            _offer(ranked, token, chance)


@inline
def _offer_the_rest(model: Model, ranked: Array) -> None:
    """The tokens that are no candidates: those that the cells hold, then those with only a count."""
    workings, pool, totals, rate = model.workings[0], model.pool, model.totals[0], escape_rate(model)
    for voter in range(VOTERS):
        if present_voters(workings) >> voter & 1:
            cell = pool.cells[workings.cell[voter]]
            for part in range(-1, OVERFLOWS if cell.size == SPILLED else 0):
                holder = workings.cell[voter] if part < 0 else locate(pool, overflow_template(cell, part))
                if holder != ABSENT:
                    for token in pool.cells[holder].tokens:
                        _offer_escaped(model, ranked, signed(token), rate)
    per_count = rate * workings.floor
    if per_count * model.tokens[totals.favourite].count > ranked[-1, 1]:
        # The ids in use have no gaps but for the reserved ones.
        for other in range(END_ID, min(END_ID + 1 + totals.known, len(model.tokens))):
            if per_count * model.tokens[other].count > ranked[-1, 1]:
                _offer_escaped(model, ranked, other, rate)


@inline
def _offer_followers(model: Model, recall: Record, ranked: Array) -> None:
    """In the vote's own scale. They go first, so that an offer without their share finds them listed."""
    workings, rate = model.workings[0], escape_rate(model)
    for number in range(recall.followers):
        follower = recall.follower[number]
        place = model.tokens[follower.token].candidate
        voted = workings.candidate[place].chance if place else escaped_chance(model, follower.token, rate)
        _offer(ranked, follower.token, voted + follower.chance / recall.rest)


@gil_kernel
def rank(
    model: Model, events: Array, replay: Array, learned: int, recalls: Array, shortlists: Array, ranked: Array
) -> None:
    """Fill the zeroed rows of `ranked` for the context of `events[0]`. The workings stay for `explain`."""
    workings, recall = model.workings[0], recalls[0]
    make_plan(model.vocabulary, events[0], model.plans[0])
    hold_vote(model, events[0], model.plans[0])
    list_leaders(workings, shortlists[0])
    recall_followers(model, events[0], replay, learned, recall)
    if recall.followers:
        _offer_followers(model, recall, ranked)
    for place in range(1, workings.candidates):
        _offer(ranked, signed(workings.candidate[place].token), workings.candidate[place].chance)
    if escape_ceiling(workings) > ranked[-1, 1]:
        _offer_the_rest(model, ranked)
    close_vote(model)
    for place in range(len(ranked)):
        ranked[place, 1] *= recall.rest
