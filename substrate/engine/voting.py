"""One prediction: the cells of a context vote on the next token.

1. Context cells are interpolated from the longest to the shortest, down to the tokens' plain counts, and the
   other cells add their shares. That gives each token a base.
2. The preferences of the deepest cells and of the lookouts become candidates. All else is the escape.
3. Each candidate's base is multiplied by the connections of its votes, and the results are normalised.
"""

import numpy as np

from reverie.substrate.arithmetic import exp2, half_octaves
from reverie.substrate.compiled import Record, inline, lowest_bit, matches, routine
from reverie.substrate.engine import connections as wires
from reverie.substrate.engine.model import SEATS, Model
from reverie.substrate.engine.pool import ABSENT, WIDTH, locate
from reverie.substrate.engine.preferences import COPIED, ONE, SPILLED, annexed_mass, is_sure, own_mass
from reverie.substrate.engine.templates import FIRST_SLOT, LOOKOUTS, ORDERS, inferred
from reverie.substrate.stream.events import END_ID, UNKNOWN, WINDOW
from reverie.substrate.stream.texts import EMPTY_HASH

# Shorter contexts still add to the bases, but stop voting past this many candidates or below this much mass.
_ENOUGH_CANDIDATES = 5
_NEGLIGIBLE_MASS = 0.02
_LOOKOUT_STRENGTH, _RELATION_STRENGTH = 0.4, 4.0


@inline
def _find_cells(model: Model, event: Record, plan: Record, ballot: Record) -> None:
    pool, depth = model.pool, 0
    # Further back than a key's start there is nothing to tell contexts apart; a sure cell needs no help.
    while depth < (ORDERS if event.length < 0 else min(ORDERS, event.length + 1)):
        at = ballot.cell[depth] = locate(pool, plan.contexts[depth])
        if at == ABSENT:
            break
        depth += 1
        if is_sure(pool.cells[np.uint64(at)]):
            break
    ballot.depth = depth
    if depth < ORDERS or pool.cells[ballot.cell[ORDERS - 1]].size < 2:
        plan.lookouts[0] = 0  # the match cell is for when even the longest context is ambiguous
    for lookout in range(LOOKOUTS):
        template = plan.lookouts[lookout]
        ballot.cell[ORDERS + lookout] = locate(pool, template) if template else ABSENT


@inline
def _candidate(model: Model, ballot: Record, token: int) -> int:
    """The token's place on the ballot. It is added without a branch, which could not be predicted."""
    count, record = ballot.candidates, model.tokens[np.uint64(token)]
    ballot.token[np.uint64(count)] = token
    ballot.base[np.uint64(count)] = ballot.score[np.uint64(count)] = 0.0
    new = np.int64(record.candidate == 0)
    record.candidate += count * new
    ballot.candidates = count + new
    return int(record.candidate)


@inline
def _vote(model: Model, ballot: Record, candidate: int, connection: int, share: float) -> None:
    vote, place = np.uint64(ballot.votes), np.uint64(candidate)
    ballot.vote_candidate[vote], ballot.vote_connection[vote] = candidate, connection
    ballot.vote_share[vote] = share
    ballot.votes += 1
    ballot.base[place] += share
    ballot.score[place] += model.connections[np.uint64(connection)].weight


@inline
def _hear_lookout(model: Model, event: Record, plan: Record, ballot: Record, lookout: int) -> None:
    seat, voice = ORDERS + lookout, wires.FIRST_LOOKOUT_VOICE + lookout
    ballot.row[seat] = -1
    if ballot.cell[seat] == ABSENT and lookout >= FIRST_SLOT and model.lookouts[lookout].related:
        ballot.cell[seat], voice = locate(model.pool, inferred(plan.lookouts[lookout])), wires.RELATION_VOICE
    if ballot.cell[seat] == ABSENT:
        return
    cell = model.pool.cells[np.uint64(ballot.cell[seat])]
    row = wires.row_of(voice, cell)
    whole, top = np.float64(cell.total) + np.float64(cell.escape), np.float64(cell.masses[0])
    # A cell that is nearly always right must outweigh the contexts before its connections have learned.
    strength = _RELATION_STRENGTH if voice == wires.RELATION_VOICE else _LOOKOUT_STRENGTH
    strength *= exp2(model.connections[row + wires.STRENGTH].weight)
    scale = strength * (1.0 + 0.1 * top / (max(whole - top, 0.0) + ONE)) / whole
    ballot.row[seat], ballot.scale[seat], ballot.first_vote[seat] = row, scale, ballot.votes
    rest = np.int64(cell.total)
    for place in range(min(np.int64(cell.size), WIDTH)):
        token = cell.tokens[place]
        if token == COPIED:
            token = event.window[model.lookouts[lookout].offset]
        rest -= cell.masses[place]
        if token >= END_ID:
            connection = wires.preference_connection(row, cell, place)
            _vote(model, ballot, _candidate(model, ballot, token), connection, scale * cell.masses[place])
    ballot.escape_vote[seat] = ballot.votes
    _vote(model, ballot, 0, row + wires.ESCAPE, scale * max(rest, 0))


@inline
def _hear_contexts(model: Model, plan: Record, ballot: Record) -> float:
    """Returns the mass that is left for the tokens' plain counts."""
    remaining, depth, voting = 1.0, ballot.depth, True
    for order in range(depth - 1, -1, -1):
        cell = model.pool.cells[np.uint64(ballot.cell[order])]
        scale = ballot.scale[order] = remaining / (np.float64(cell.total) + np.float64(cell.escape))
        rest = np.int64(cell.total)
        if voting:
            row = ballot.row[order] = wires.row_of(wires.context_voice(order, depth), cell)
            ballot.first_vote[order] = ballot.votes
            for place in range(min(np.int64(cell.size), WIDTH)):
                if cell.tokens[place] != UNKNOWN:
                    candidate = _candidate(model, ballot, cell.tokens[place])
                    connection = wires.preference_connection(row, cell, place)
                    _vote(model, ballot, candidate, connection, scale * cell.masses[place])
                    rest -= cell.masses[place]
            ballot.escape_vote[order] = ballot.votes
            _vote(model, ballot, 0, row + wires.ESCAPE, scale * max(rest, 0))
            if order == depth - 1 and cell.latest < min(np.int64(cell.size), WIDTH):
                latest = model.tokens[cell.tokens[cell.latest]].candidate
                _vote(model, ballot, latest, wires.match_connection(depth, cell, plan.trace), 0.0)
        else:
            ballot.row[order] = -1
            for candidate in range(1, ballot.candidates):
                mass = own_mass(cell, ballot.token[candidate])
                ballot.base[candidate] += scale * mass
                rest -= mass
            ballot.base[0] += scale * max(rest, 0)
        remaining = scale * cell.escape
        voting &= ballot.candidates <= _ENOUGH_CANDIDATES and remaining > _NEGLIGIBLE_MASS
    if voting and model.totals[0].favourite != UNKNOWN:
        _candidate(model, ballot, model.totals[0].favourite)
    return remaining


@inline
def _gap(model: Model, event: Record, token: int) -> int:
    """How long ago the key last had this token, as a level. For END, how long the key is."""
    if token == END_ID:
        return 0 if event.length < 0 else min(1 + half_octaves(event.length + 1.0), wires.GAPS - 2)
    back = min(lowest_bit(matches(event.window, np.uint32(token))), WINDOW)
    if event.key != EMPTY_HASH:
        return int(back)
    # Only the unkeyed stream, being one, can afford to remember further back than its window.
    gap = np.float64(max(model.totals[0].unkeyed - model.tokens[np.uint64(token)].last_unkeyed, WINDOW))
    return int(back if back < WINDOW else min(WINDOW - 7 + half_octaves(gap), wires.GAPS - 2))


@inline
def novelty(model: Model) -> float:
    """What "something new" has, beside the tokens' counts."""
    return float(0.5 * model.totals[0].known + 1.0)


@routine
def hold_vote(model: Model, event: Record, plan: Record) -> None:
    """Fill in the ballot. Call `close_vote` when done with it."""
    ballot = model.ballot[0]
    ballot.candidates, ballot.votes = 1, 0
    ballot.base[0] = ballot.score[0] = 0.0
    _find_cells(model, event, plan, ballot)
    for lookout in range(LOOKOUTS):
        _hear_lookout(model, event, plan, ballot, lookout)
    remaining = _hear_contexts(model, plan, ballot)

    rest = model.totals[0].counts + novelty(model)
    floor = ballot.floor = remaining / rest
    total, best, best_chance = 0.0, 0, 0.0
    for candidate in range(1, ballot.candidates):
        token = ballot.token[candidate]
        count = model.tokens[token].count
        rest -= count
        connection = wires.token_connection(model.vocabulary[token].hash, _gap(model, event, token))
        _vote(model, ballot, candidate, connection, floor * count)
        chance = ballot.chance[candidate] = ballot.base[candidate] * exp2(ballot.score[candidate])
        total += chance
        if chance > best_chance:
            best, best_chance = candidate, chance
    previous = model.vocabulary[event.window[0]].hash
    _vote(model, ballot, 0, wires.token_connection(previous, wires.GAPS - 1), floor * rest)
    ballot.chance[0] = ballot.base[0] * exp2(ballot.score[0])
    normaliser = 1.0 / (total + ballot.chance[0])
    for candidate in range(ballot.candidates):
        ballot.chance[candidate] *= normaliser
    ballot.best = best


@inline
def close_vote(model: Model) -> None:
    ballot = model.ballot[0]
    for candidate in range(1, ballot.candidates):
        model.tokens[ballot.token[candidate]].candidate = 0


@inline
def is_seated(ballot: Record, seat: int) -> bool:
    return bool(seat < ballot.depth or (seat >= ORDERS and ballot.cell[seat] != ABSENT))


@routine
def escape_rate(model: Model) -> float:
    """The probability that a token off the ballot gets for each unit of its base."""
    ballot = model.ballot[0]
    base = ballot.base[0]
    # Candidates' masses in annexes were not looked up for the vote, and so were left with the escape.
    for seat in range(SEATS):
        if is_seated(ballot, seat) and model.pool.cells[ballot.cell[seat]].size == SPILLED:
            cell = model.pool.cells[ballot.cell[seat]]
            for candidate in range(1, ballot.candidates):
                token = ballot.token[candidate]
                if not own_mass(cell, token):
                    mass = annexed_mass(model.pool, cell, token, model.vocabulary[token].hash)
                    base -= ballot.scale[seat] * mass
    return float(ballot.chance[0] / max(base, ballot.floor * novelty(model)))


@routine
def escaped_chance(model: Model, token: int, rate: float) -> float:
    """The probability of a known token that is off the ballot. It never tops the best candidate's."""
    ballot = model.ballot[0]
    base = ballot.floor * model.tokens[token].count
    for seat in range(SEATS):
        if is_seated(ballot, seat):
            cell = model.pool.cells[ballot.cell[seat]]
            mass = own_mass(cell, token) or annexed_mass(
                model.pool, cell, token, model.vocabulary[token].hash
            )
            base += ballot.scale[seat] * mass
    return float(min(base * rate, ballot.chance[0], 0.999 * ballot.chance[ballot.best]))
