"""Lists the likeliest tokens of a vote, those off the ballot too."""

from reverie.substrate.compiled import Array, gil_kernel, inline, routine, signed
from reverie.substrate.engine.model import SEATS, Model
from reverie.substrate.engine.pool import ABSENT, locate
from reverie.substrate.engine.preferences import ANNEXES, SPILLED, annex_template
from reverie.substrate.engine.templates import make_plan
from reverie.substrate.engine.voting import (
    close_vote,
    escape_ceiling,
    escape_rate,
    escaped_chance,
    hold_vote,
    seats_taken,
)
from reverie.substrate.stream.events import END_ID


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


@gil_kernel
def rank(model: Model, events: Array, ranked: Array) -> None:
    """Fill the zeroed rows of `ranked` for the context of `events[0]`. The ballot stays for `explain`."""
    ballot, pool = model.ballot[0], model.pool
    make_plan(model.vocabulary, events[0], model.plans[0])
    hold_vote(model, events[0], model.plans[0])
    for candidate in range(1, ballot.candidates):
        _offer(ranked, signed(ballot.candidate[candidate].token), ballot.candidate[candidate].chance)
    if escape_ceiling(ballot) > ranked[-1, 1]:
        rate = escape_rate(model)
        for seat in range(SEATS):
            if seats_taken(ballot) >> seat & 1:
                cell = pool.cells[ballot.cell[seat]]
                for part in range(-1, ANNEXES if cell.size == SPILLED else 0):
                    holder = ballot.cell[seat] if part < 0 else locate(pool, annex_template(cell, part))
                    if holder != ABSENT:
                        for token in pool.cells[holder].tokens:
                            _offer_escaped(model, ranked, signed(token), rate)
        # The rest have only their counts. The ids in use have no gaps but for reserved ones.
        totals, per_count = model.totals[0], rate * ballot.floor
        if per_count * model.tokens[totals.favourite].count > ranked[-1, 1]:
            for other in range(END_ID, min(END_ID + 1 + totals.known, len(model.tokens))):
                if per_count * model.tokens[other].count > ranked[-1, 1]:
                    _offer_escaped(model, ranked, other, rate)
    close_vote(model)
