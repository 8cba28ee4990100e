"""One prediction: the cells of a context vote on the next token.

1. Context cells are interpolated from the longest to the shortest, down to the tokens' plain counts, and the
   selectors' cells add their shares. That gives each token a base.
2. The preferences of the deepest context cells and of the selectors are candidates. The rest is the escape.
3. Each candidate's base is multiplied by the connections of its votes, and the results are normalised.
"""

import numpy as np

from reverie.substrate.arithmetic import GOLDEN, exp2, half_octaves
from reverie.substrate.compiled import Record, index, inline, lowest_bit, matches, real, routine, signed
from reverie.substrate.engine import connections
from reverie.substrate.engine.model import Model
from reverie.substrate.engine.pool import ABSENT, WIDTH, locate
from reverie.substrate.engine.preferences import (
    COPIED,
    ONE,
    SPILLED,
    is_settled,
    is_sure,
    overflow_mass,
    own_mass,
)
from reverie.substrate.engine.templates import ORDERS, SELECTORS, inferred, planned_template
from reverie.substrate.stream.rows import END_ID, UNKNOWN, WINDOW
from reverie.substrate.stream.texts import EMPTY_HASH

# Shorter contexts still add to the bases, but stop voting past this many candidates or below this much mass.
_ENOUGH_CANDIDATES = 4
_NEGLIGIBLE_MASS = 0.15
_STEADY_RUN = 8  # a cell that has had one token this many times in a row is not in doubt
SELECTOR_STRENGTH, _RELATION_STRENGTH = 0.25, 32.0


@inline
def _find_contexts(model: Model, event: Record, plan: Record, workings: Record) -> None:
    """Nothing before a key's start tells contexts apart, and a sure cell needs no help."""
    pool, depth, sure = model.pool, 0, False
    deepest = ORDERS if event.length < 0 else min(ORDERS, event.length + 1)
    while depth < deepest and not sure:
        at = workings.cell[index(depth)] = locate(pool, plan.contexts[index(depth)])
        if at == ABSENT:
            break
        depth += 1
        sure = is_sure(pool.cells[index(at)])
    workings.depth, workings.sure = depth, sure


@routine
def _settled_relations(model: Model, workings: Record) -> int:
    """A bit for each relation that is sure of an answer, unless one that attends to more is too."""
    settled = 0
    for selector in range(SELECTORS):
        if (workings.present & model.totals[0].related) >> selector & 1:
            settled |= is_settled(model.pool.cells[workings.cell[ORDERS + selector]]) << selector
    for selector in range(SELECTORS):
        for other in range(SELECTORS if settled >> selector & 1 else 0):
            mask, wider = model.selectors[selector].mask, model.selectors[other].mask
            if settled >> other & 1 and wider != mask and wider & mask == mask:
                settled &= ~(1 << selector)
    return settled


@inline
def _find_selectors(model: Model, event: Record, plan: Record, workings: Record) -> None:
    pool, consulted, present, workings.infers = model.pool, 0, 0, False
    selectors = model.totals[0].related if workings.sure else model.totals[0].selectors
    longest = pool.cells[index(workings.cell[ORDERS - 1] * (workings.depth == ORDERS))]
    if workings.depth < ORDERS or longest.size < 2 or longest.run >= _STEADY_RUN:
        selectors &= ~1  # the match cell is for when even the longest context is in doubt
    while selectors:
        selector = index(lowest_bit(selectors))
        bit = selectors & -selectors
        selectors ^= bit
        template = planned_template(model.vocabulary, model.selectors, signed(selector), event, plan)
        if template:
            at = locate(pool, template)
            if at == ABSENT and model.selectors[selector].related:
                at = locate(pool, inferred(template))
                workings.infers |= at != ABSENT
            workings.cell[selector + index(ORDERS)] = at
            consulted |= bit
            present |= 0 if at == ABSENT else bit
    workings.sure &= not workings.infers  # a context would be sure only because it has never met this fact
    workings.consulted, workings.present = (0, 0) if workings.sure else (consulted, present)
    workings.settled = (
        _settled_relations(model, workings) if workings.present & model.totals[0].related else 0
    )


@inline
def _candidate(model: Model, workings: Record, token: int) -> int:
    """The token's place among the candidates. It is added without a branch, which could not be predicted."""
    count, record = workings.candidates, model.tokens[index(token)]
    new = workings.candidate[index(count)]
    new.token, new.base, new.score = token, 0.0, 0.0
    place = signed(record.candidate)
    workings.candidates = count + (place == 0)
    place = record.candidate = place if place else count
    return int(place)


@inline
def _vote(model: Model, workings: Record, place: int, connection: int, share: float) -> None:
    vote, candidate = workings.vote[index(workings.votes)], workings.candidate[index(place)]
    vote.candidate, vote.connection, vote.share = place, connection, share
    workings.votes += 1
    candidate.base += share
    candidate.score += model.connections[index(connection)].weight


@inline
def _add_cell_votes(model: Model, workings: Record, voter: int, row: int, scale: float, copied: int) -> None:
    """A cell votes for each of its preferences, and for the escape with the mass of its overflow cells."""
    cell, rest = model.pool.cells[index(workings.cell[index(voter)])], 0
    workings.row[index(voter)], workings.scale[index(voter)], workings.first_vote[index(voter)] = (
        row,
        scale,
        workings.votes,
    )
    for place in range(min(signed(cell.size), WIDTH)):
        token, mass = cell.tokens[index(place)], cell.masses[index(place)]
        token = signed(copied) if token == COPIED else signed(token)
        rest -= mass
        if token >= END_ID:
            connection = connections.preference_connection(row, cell, place)
            _vote(model, workings, _candidate(model, workings, token), connection, scale * mass)
    workings.escape_vote[index(voter)] = workings.votes
    _vote(model, workings, 0, row + connections.ESCAPE, scale * max(rest + cell.total, 0))


@inline
def _add_context_votes(model: Model, plan: Record, workings: Record) -> float:
    """Returns the mass that they leave for shorter contexts."""
    remaining, depth = 1.0, workings.depth
    order, enough = depth, 0 if workings.infers else _ENOUGH_CANDIDATES  # none votes against an inference
    while order and workings.candidates <= enough and remaining > _NEGLIGIBLE_MASS:
        order -= 1
        cell = model.pool.cells[index(workings.cell[index(order)])]
        scale = remaining / (signed(cell.total) + signed(cell.escape))
        _add_cell_votes(
            model,
            workings,
            order,
            connections.row_of(connections.context_role(order, depth), cell),
            scale,
            signed(UNKNOWN),
        )
        remaining = scale * cell.escape
        if order == depth - 1 and cell.latest < min(signed(cell.size), WIDTH):
            latest = model.tokens[cell.tokens[cell.latest]].candidate
            _vote(model, workings, latest, connections.match_connection(depth, cell, plan.trace), 0.0)
        if workings.sure:
            break
    workings.silent = order
    favourite = model.totals[0].favourite
    if favourite and not order and not workings.sure and workings.candidates <= _ENOUGH_CANDIDATES:
        _candidate(model, workings, favourite)
    return remaining


@inline
def _add_selector_votes(model: Model, event: Record, workings: Record) -> None:
    present = workings.present
    while present:
        selector = lowest_bit(present)
        present &= present - 1
        cell = model.pool.cells[index(workings.cell[index(ORDERS + selector)])]
        settled = workings.settled >> selector & 1
        row = connections.row_of(
            connections.RELATION_ROLE if settled else connections.FIRST_SELECTOR_ROLE + selector, cell
        )
        strength = _RELATION_STRENGTH if settled else SELECTOR_STRENGTH
        strength *= exp2(model.connections[index(row + connections.STRENGTH)].weight)
        # A cell that is nearly always right must outweigh the contexts before its connections have learned.
        whole, top = signed(cell.total) + signed(cell.escape), signed(cell.masses[0])
        doubt = max(whole - top, 0) + ONE
        scale = strength * (doubt + 0.2 * top) / (doubt * whole)
        _add_cell_votes(
            model,
            workings,
            ORDERS + selector,
            row,
            scale,
            event.window[index(model.selectors[selector].offset)],
        )


@inline
def _add_silent_contexts(model: Model, workings: Record, remaining: float) -> float:
    """Returns the mass that is left for the tokens' plain counts."""
    for order in range(workings.silent - 1, -1, -1):
        cell = model.pool.cells[index(workings.cell[index(order)])]
        scale = workings.scale[index(order)] = remaining / (signed(cell.total) + signed(cell.escape))
        rest = signed(cell.total)
        for place in range(1, workings.candidates):
            candidate = workings.candidate[index(place)]
            mass = own_mass(cell, candidate.token)
            candidate.base += scale * mass
            rest -= mass
        workings.candidate[0].base += scale * max(rest, 0)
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
    return int(min(length if token == END_ID else back, connections.GAPS - 2))


@inline
def novelty(model: Model) -> float:
    """What "something new" has, beside the tokens' counts."""
    return float(0.5 * model.totals[0].known + 1.0)


@inline
def _count_votes(model: Model, event: Record, workings: Record, remaining: float) -> None:
    rest = model.totals[0].counts + novelty(model)
    floor = workings.floor = remaining / rest
    total, best, best_chance = 0.0, 0, 0.0
    previous, escape = model.vocabulary[event.window[0]].hash, workings.candidate[0]
    # The leaders may owe their place to chance in a long context. What follows the last token is the check.
    for place in range(1, min(workings.candidates, 3)):
        leader = model.vocabulary[workings.candidate[index(place)].token].hash
        _vote(model, workings, place, connections.token_connection(previous * GOLDEN + leader, 0), 0.0)
    for place in range(1, workings.candidates):
        candidate = workings.candidate[index(place)]
        token = candidate.token
        count = model.tokens[token].count
        rest -= count
        connection = connections.token_connection(model.vocabulary[token].hash, _gap(model, event, token))
        _vote(model, workings, place, connection, floor * count)
        chance = candidate.chance = candidate.base * exp2(candidate.score)
        total += chance
        best = place if chance > best_chance else best
        best_chance = max(chance, best_chance)
    _vote(model, workings, 0, connections.token_connection(previous, connections.GAPS - 1), floor * rest)
    escape.chance = escape.base * exp2(escape.score)
    normaliser = 1.0 / (total + escape.chance)
    for place in range(workings.candidates):
        workings.candidate[index(place)].chance *= normaliser
    workings.best = best


@inline
def hold_vote(model: Model, event: Record, plan: Record) -> None:
    """Fill in the workings. Call `close_vote` when done with it."""
    workings = model.workings[0]
    workings.candidates, workings.votes = 1, 0
    workings.candidate[0].base = workings.candidate[0].score = 0.0
    _find_contexts(model, event, plan, workings)
    _find_selectors(model, event, plan, workings)
    remaining = _add_context_votes(model, plan, workings)
    _add_selector_votes(model, event, workings)
    _count_votes(model, event, workings, _add_silent_contexts(model, workings, remaining))


@inline
def close_vote(model: Model) -> None:
    workings = model.workings[0]
    for place in range(1, workings.candidates):
        model.tokens[workings.candidate[index(place)].token].candidate = 0


@inline
def present_voters(workings: Record) -> int:
    """A bit for each voter that has a cell."""
    return int((1 << workings.depth) - 1 | workings.present << ORDERS)


@routine
def escape_rate(model: Model) -> float:
    """The probability that a token that is no candidate gets for each unit of its base."""
    workings = model.workings[0]
    base, voters = workings.candidate[0].base, present_voters(workings)
    # Candidates' masses in overflow cells were not looked up for the vote, and so were left with the escape.
    while voters:
        voter = lowest_bit(voters)
        voters &= voters - 1
        cell = model.pool.cells[workings.cell[voter]]
        for place in range(1, workings.candidates if cell.size == SPILLED else 0):
            token = workings.candidate[place].token
            if not own_mass(cell, token):
                base -= workings.scale[voter] * overflow_mass(
                    model.pool, cell, token, model.vocabulary[token].hash
                )
    return float(workings.candidate[0].chance / max(base, workings.floor * novelty(model)))


@inline
def escape_ceiling(workings: Record) -> float:
    """No other token tops the best candidate, so a hit is known without looking at them."""
    return float(min(workings.candidate[0].chance, 0.999 * workings.candidate[workings.best].chance))


@routine
def escaped_chance(model: Model, token: int, rate: float) -> float:
    """The probability of a known token that is no candidate."""
    workings = model.workings[0]
    base, voters = workings.floor * model.tokens[token].count, present_voters(workings)
    while voters:
        voter = lowest_bit(voters)
        voters &= voters - 1
        cell = model.pool.cells[workings.cell[voter]]
        mass = own_mass(cell, token) or overflow_mass(model.pool, cell, token, model.vocabulary[token].hash)
        base += workings.scale[voter] * mass
    return min(float(base * rate), escape_ceiling(workings))
