"""One prediction: the cells of a context vote on the next token.

1. Context cells are interpolated from the longest to the shortest, down to the tokens' plain counts, and the
   lookouts' cells add their shares. That gives each token a base.
2. The preferences of the deepest context cells and of the lookouts are candidates. The rest is the escape.
3. Each candidate's base is multiplied by the connections of its votes, and the results are normalised.
"""

import numpy as np

from reverie.substrate.arithmetic import GOLDEN, exp2, half_octaves
from reverie.substrate.compiled import Record, index, inline, lowest_bit, matches, real, routine, signed
from reverie.substrate.engine import connections as wires
from reverie.substrate.engine.model import Model
from reverie.substrate.engine.pool import ABSENT, WIDTH, locate
from reverie.substrate.engine.preferences import (
    COPIED,
    ONE,
    SPILLED,
    annexed_mass,
    is_settled,
    is_sure,
    own_mass,
)
from reverie.substrate.engine.templates import ORDERS, inferred, lookout_template
from reverie.substrate.stream.events import END_ID, UNKNOWN, WINDOW
from reverie.substrate.stream.texts import EMPTY_HASH

# Shorter contexts still add to the bases, but stop voting past this many candidates or below this much mass.
_ENOUGH_CANDIDATES = 3
_NEGLIGIBLE_MASS = 0.05
_LOOKOUT_STRENGTH, _RELATION_STRENGTH = 0.25, 32.0


@inline
def _find_contexts(model: Model, event: Record, plan: Record, ballot: Record) -> None:
    """Nothing before a key's start tells contexts apart, and a sure cell needs no help."""
    pool, depth, sure = model.pool, 0, False
    deepest = ORDERS if event.length < 0 else min(ORDERS, event.length + 1)
    while depth < deepest and not sure:
        at = ballot.cell[index(depth)] = locate(pool, plan.contexts[index(depth)])
        if at == ABSENT:
            break
        depth += 1
        sure = is_sure(pool.cells[index(at)])
    ballot.depth, ballot.sure = depth, sure


@inline
def _find_lookouts(model: Model, event: Record, plan: Record, ballot: Record) -> None:
    pool, consulted, seated = model.pool, 0, 0
    lookouts = 0 if ballot.sure else model.totals[0].lookouts
    if ballot.depth < ORDERS or pool.cells[index(ballot.cell[ORDERS - 1])].size < 2:
        lookouts &= ~1  # the match cell is for when even the longest context is ambiguous
    while lookouts:
        lookout = index(lowest_bit(lookouts))
        bit = lookouts & -lookouts
        lookouts ^= bit
        template = ballot.template[lookout] = lookout_template(
            model.vocabulary, model.lookouts[lookout], event
        )
        if template:
            at = locate(pool, template)
            if at == ABSENT and model.lookouts[lookout].related:
                at = locate(pool, inferred(template))
            ballot.cell[lookout + index(ORDERS)] = at
            consulted |= bit
            seated |= 0 if at == ABSENT else bit
    ballot.consulted, ballot.seated = consulted, seated


@inline
def _candidate(model: Model, ballot: Record, token: int) -> int:
    """The token's place on the ballot. It is added without a branch, which could not be predicted."""
    count, record = ballot.candidates, model.tokens[index(token)]
    new = ballot.candidate[index(count)]
    new.token, new.base, new.score = token, 0.0, 0.0
    place = signed(record.candidate)
    ballot.candidates = count + (place == 0)
    place = record.candidate = place if place else count
    return int(place)


@inline
def _vote(model: Model, ballot: Record, place: int, connection: int, share: float) -> None:
    vote, candidate = ballot.vote[index(ballot.votes)], ballot.candidate[index(place)]
    vote.candidate, vote.connection, vote.share = place, connection, share
    ballot.votes += 1
    candidate.base += share
    candidate.score += model.connections[index(connection)].weight


@inline
def _hear(model: Model, ballot: Record, seat: int, row: int, scale: float, copied: int) -> None:
    """A cell votes for each of its preferences, and for the escape with the mass of its annexes."""
    cell, rest = model.pool.cells[index(ballot.cell[index(seat)])], 0
    ballot.row[index(seat)], ballot.scale[index(seat)], ballot.first_vote[index(seat)] = (
        row,
        scale,
        ballot.votes,
    )
    for place in range(min(signed(cell.size), WIDTH)):
        token, mass = cell.tokens[index(place)], cell.masses[index(place)]
        token = signed(copied) if token == COPIED else signed(token)
        rest -= mass
        if token >= END_ID:
            connection = wires.preference_connection(row, cell, place)
            _vote(model, ballot, _candidate(model, ballot, token), connection, scale * mass)
    ballot.escape_vote[index(seat)] = ballot.votes
    _vote(model, ballot, 0, row + wires.ESCAPE, scale * max(rest + cell.total, 0))


@inline
def _hear_contexts(model: Model, plan: Record, ballot: Record) -> float:
    """Returns the mass that they leave for shorter contexts."""
    remaining, depth = 1.0, ballot.depth
    order = depth
    while order and ballot.candidates <= _ENOUGH_CANDIDATES and remaining > _NEGLIGIBLE_MASS:
        order -= 1
        cell = model.pool.cells[index(ballot.cell[index(order)])]
        scale = remaining / (signed(cell.total) + signed(cell.escape))
        _hear(
            model,
            ballot,
            order,
            wires.row_of(wires.context_voice(order, depth), cell),
            scale,
            signed(UNKNOWN),
        )
        remaining = scale * cell.escape
        if order == depth - 1 and cell.latest < min(signed(cell.size), WIDTH):
            latest = model.tokens[cell.tokens[cell.latest]].candidate
            _vote(model, ballot, latest, wires.match_connection(depth, cell, plan.trace), 0.0)
        if ballot.sure:
            break
    ballot.silent = order
    favourite = model.totals[0].favourite
    if favourite and not order and not ballot.sure and ballot.candidates <= _ENOUGH_CANDIDATES:
        _candidate(model, ballot, favourite)
    return remaining


@inline
def _hear_lookouts(model: Model, event: Record, ballot: Record) -> None:
    seated = ballot.seated
    while seated:
        lookout = lowest_bit(seated)
        seated &= seated - 1
        cell = model.pool.cells[index(ballot.cell[index(ORDERS + lookout)])]
        settled = model.lookouts[lookout].related and is_settled(cell)
        row = wires.row_of(wires.RELATION_VOICE if settled else wires.FIRST_LOOKOUT_VOICE + lookout, cell)
        strength = _RELATION_STRENGTH if settled else _LOOKOUT_STRENGTH
        strength *= exp2(model.connections[index(row + wires.STRENGTH)].weight)
        # A cell that is nearly always right must outweigh the contexts before its connections have learned.
        whole, top = signed(cell.total) + signed(cell.escape), signed(cell.masses[0])
        doubt = max(whole - top, 0) + ONE
        scale = strength * (doubt + 0.2 * top) / (doubt * whole)
        _hear(
            model, ballot, ORDERS + lookout, row, scale, event.window[index(model.lookouts[lookout].offset)]
        )


@inline
def _add_silent_contexts(model: Model, ballot: Record, remaining: float) -> float:
    """Returns the mass that is left for the tokens' plain counts."""
    for order in range(ballot.silent - 1, -1, -1):
        cell = model.pool.cells[index(ballot.cell[index(order)])]
        scale = ballot.scale[index(order)] = remaining / (signed(cell.total) + signed(cell.escape))
        rest = signed(cell.total)
        for place in range(1, ballot.candidates):
            candidate = ballot.candidate[index(place)]
            mass = own_mass(cell, candidate.token)
            candidate.base += scale * mass
            rest -= mass
        ballot.candidate[0].base += scale * max(rest, 0)
        remaining = scale * cell.escape
    return remaining


@inline
def _gap(model: Model, event: Record, token: int) -> int:
    """How long ago the key last had this token, as a level. For END, how long the key is."""
    back = min(lowest_bit(matches(event.window, np.uint32(token))), WINDOW)
    if event.key == EMPTY_HASH:
        # Only the unkeyed stream, being one, can afford to remember further back than its window.
        gap = max(model.totals[0].unkeyed - model.tokens[index(token)].last_unkeyed, WINDOW)
        back += (back == WINDOW) * (half_octaves(real(gap)) - 7)
    length = (event.length >= 0) * (1 + half_octaves(abs(event.length) + 1.0))
    return int(min(length if token == END_ID else back, wires.GAPS - 2))


@inline
def novelty(model: Model) -> float:
    """What "something new" has, beside the tokens' counts."""
    return float(0.5 * model.totals[0].known + 1.0)


@inline
def _count_votes(model: Model, event: Record, ballot: Record, remaining: float) -> None:
    rest = model.totals[0].counts + novelty(model)
    floor = ballot.floor = remaining / rest
    total, best, best_chance = 0.0, 0, 0.0
    previous, escape = model.vocabulary[event.window[0]].hash, ballot.candidate[0]
    # The leaders may owe their place to chance in a long context. What follows the last token is the check.
    for place in range(1, min(ballot.candidates, 3)):
        leader = model.vocabulary[ballot.candidate[index(place)].token].hash
        _vote(model, ballot, place, wires.token_connection(previous * GOLDEN + leader, 0), 0.0)
    for place in range(1, ballot.candidates):
        candidate = ballot.candidate[index(place)]
        token = candidate.token
        count = model.tokens[token].count
        rest -= count
        connection = wires.token_connection(model.vocabulary[token].hash, _gap(model, event, token))
        _vote(model, ballot, place, connection, floor * count)
        chance = candidate.chance = candidate.base * exp2(candidate.score)
        total += chance
        best = place if chance > best_chance else best
        best_chance = max(chance, best_chance)
    _vote(model, ballot, 0, wires.token_connection(previous, wires.GAPS - 1), floor * rest)
    escape.chance = escape.base * exp2(escape.score)
    normaliser = 1.0 / (total + escape.chance)
    for place in range(ballot.candidates):
        ballot.candidate[index(place)].chance *= normaliser
    ballot.best = best


@inline
def hold_vote(model: Model, event: Record, plan: Record) -> None:
    """Fill in the ballot. Call `close_vote` when done with it."""
    ballot = model.ballot[0]
    ballot.candidates, ballot.votes = 1, 0
    ballot.candidate[0].base = ballot.candidate[0].score = 0.0
    _find_contexts(model, event, plan, ballot)
    _find_lookouts(model, event, plan, ballot)
    remaining = _hear_contexts(model, plan, ballot)
    _hear_lookouts(model, event, ballot)
    _count_votes(model, event, ballot, _add_silent_contexts(model, ballot, remaining))


@inline
def close_vote(model: Model) -> None:
    ballot = model.ballot[0]
    for place in range(1, ballot.candidates):
        model.tokens[ballot.candidate[index(place)].token].candidate = 0


@inline
def seats_taken(ballot: Record) -> int:
    """A bit for each seat that has a cell."""
    return int((1 << ballot.depth) - 1 | ballot.seated << ORDERS)


@routine
def escape_rate(model: Model) -> float:
    """The probability that a token off the ballot gets for each unit of its base."""
    ballot = model.ballot[0]
    base, seats = ballot.candidate[0].base, seats_taken(ballot)
    # Candidates' masses in annexes were not looked up for the vote, and so were left with the escape.
    while seats:
        seat = lowest_bit(seats)
        seats &= seats - 1
        cell = model.pool.cells[ballot.cell[seat]]
        for place in range(1, ballot.candidates if cell.size == SPILLED else 0):
            token = ballot.candidate[place].token
            if not own_mass(cell, token):
                base -= ballot.scale[seat] * annexed_mass(
                    model.pool, cell, token, model.vocabulary[token].hash
                )
    return float(ballot.candidate[0].chance / max(base, ballot.floor * novelty(model)))


@inline
def escape_ceiling(ballot: Record) -> float:
    """No token off the ballot tops the best candidate, so a hit is known without looking at them."""
    return float(min(ballot.candidate[0].chance, 0.999 * ballot.candidate[ballot.best].chance))


@routine
def escaped_chance(model: Model, token: int, rate: float) -> float:
    """The probability of a known token that is off the ballot."""
    ballot = model.ballot[0]
    base, seats = ballot.floor * model.tokens[token].count, seats_taken(ballot)
    while seats:
        seat = lowest_bit(seats)
        seats &= seats - 1
        cell = model.pool.cells[ballot.cell[seat]]
        mass = own_mass(cell, token) or annexed_mass(model.pool, cell, token, model.vocabulary[token].hash)
        base += ballot.scale[seat] * mass
    return min(float(base * rate), escape_ceiling(ballot))
