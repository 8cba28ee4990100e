"""One token's path through the engine: plan its templates, hold the vote, score it, and learn from it."""

import numpy as np

from reverie.substrate.arithmetic import exp2, log2, mix
from reverie.substrate.compiled import Array, Record, inline, kernel, prefetch, routine
from reverie.substrate.engine import connections as wires
from reverie.substrate.engine.model import PLANS, Model
from reverie.substrate.engine.pool import ABSENT, credit, grow, is_crowded, locate, prefetch_cell, set_of
from reverie.substrate.engine.preferences import (
    COPIED,
    ONE,
    ONLINE_WORTH,
    count_miss,
    ensure,
    is_sure,
    reinforce,
    settle,
)
from reverie.substrate.engine.templates import (
    COPY,
    FIRST_SLOT,
    LOOKOUTS,
    MAX_SLOTS,
    ORDERS,
    fill_templates,
    inferred,
)
from reverie.substrate.engine.voting import close_vote, escape_rate, escaped_chance, hold_vote, novelty
from reverie.substrate.stream.events import END_ID, EXPECTED, UNKNOWN
from reverie.substrate.stream.texts import EMPTY_HASH

_CACHED_SETS = 1024  # a pool this small is in the processor's cache anyway
_NEW_ORDERS = 3  # how far past the deepest known context one sighting reaches
_SURE_CHANCE, _SURE_SAMPLE = 0.98, 8  # when this sure and right, train one time in 8, 8 times as hard
_AUDIT_SAMPLE = 32  # each slot's saving is measured on one token in 32
_MAX_COUNT = 1 << 31


@inline
def _note_expected(ballot: Record, event: Record) -> None:
    for rank in range(EXPECTED):
        event.expected[rank], event.chances[rank] = UNKNOWN, 0.0
    if not event.hit:
        for candidate in range(1, ballot.candidates):
            token, chance = ballot.token[candidate], np.float32(ballot.chance[candidate])
            for rank in range(EXPECTED):
                if chance > event.chances[rank]:
                    token, event.expected[rank] = event.expected[rank], token
                    chance, event.chances[rank] = event.chances[rank], chance


@inline
def _train_connections(model: Model, ballot: Record, actual: int, boost: float) -> None:
    for vote in range(ballot.votes):
        candidate, connection = ballot.vote_candidate[vote], ballot.vote_connection[vote]
        rate = wires.TOKEN_RATE if connection >= wires.FIRST_TOKEN_CONNECTION else wires.CELL_RATE
        wires.nudge(
            model.connections[connection], boost * ((candidate == actual) - ballot.chance[candidate]), rate
        )
    for seat in range(ORDERS, ORDERS + LOOKOUTS):
        if ballot.row[seat] >= 0:
            gradient = 0.0
            for vote in range(ballot.first_vote[seat], ballot.escape_vote[seat] + 1):
                candidate = ballot.vote_candidate[vote]
                error = (candidate == actual) - ballot.chance[candidate]
                gradient += error * ballot.vote_share[vote] / ballot.base[candidate]
            strength = model.connections[ballot.row[seat] + wires.STRENGTH]
            wires.nudge(strength, boost * gradient, wires.STRENGTH_RATE)


@routine
def _bits_saved(model: Model, seat: int, actual: int) -> float:
    """How much more surprising the token would have been without this seat's votes."""
    ballot = model.ballot[0]
    total, kept_of_actual = 1.0, 1.0
    for vote in range(ballot.first_vote[seat], ballot.escape_vote[seat] + 1):
        candidate = ballot.vote_candidate[vote]
        kept = max(1.0 - ballot.vote_share[vote] / ballot.base[candidate], 1e-6)
        kept *= exp2(-model.connections[ballot.vote_connection[vote]].weight)
        total += ballot.chance[candidate] * (kept - 1.0)
        if candidate == actual:
            kept_of_actual = kept
    return log2(max(total, 1e-9) / kept_of_actual)


@inline
def _teach_contexts(model: Model, event: Record, plan: Record, ballot: Record, chance: float) -> bool:
    """Returns whether any context cell knew the token."""
    pool, token, depth = model.pool, np.int64(event.token), ballot.depth
    top = min(depth + _NEW_ORDERS, ORDERS, event.length + 1)
    if depth and is_sure(pool.cells[np.uint64(ballot.cell[depth - 1])]) and event.hit:
        top = depth
    # Update exclusion: a context shorter than one that knew the token learns little, and the next nothing.
    known = 0
    for order in range(top - 1, -1, -1):
        if known < 2:
            at = ensure(pool, ballot.cell[order] if order < depth else ABSENT, plan.contexts[order])
            amount = int(0.3 * ONE * (1.0 - chance) + 0.5) if known else ONE
            known += reinforce(pool, model.vocabulary, at, token, amount)
            pool.cells[np.uint64(at)].trace = plan.trace
        else:
            at = ballot.cell[order] if order < depth else ABSENT
        # A cell is reached only through the shorter ones, so they share its credit.
        if known and at != ABSENT:
            credit(pool, at, 1, ONLINE_WORTH)
    return known > 0


@routine
def teach_lookout(model: Model, lookout: Record, event: Record, at: int, template: int) -> None:
    """`at` is where the cell was last seen, or ABSENT."""
    pool, token = model.pool, np.int64(event.token)
    if lookout.kind == COPY:
        if event.window[lookout.offset] != token:
            at = locate(pool, template)
            if at != ABSENT:
                count_miss(pool, at)
            return
        token = COPIED
    replaces_inference = at != ABSENT and pool.cells[at].template == inferred(template)
    at = ensure(pool, at, template)
    if replaces_inference:
        settle(pool.cells[at], token)
    elif reinforce(pool, model.vocabulary, at, token, ONE):
        credit(pool, at, 1, ONLINE_WORTH)


@inline
def _count_token(model: Model, token: int) -> None:
    totals, record = model.totals[0], model.tokens[token]
    if record.count < _MAX_COUNT:
        totals.known += record.count == 0
        totals.counts += 1
        record.count += 1
        if record.count > model.tokens[totals.favourite].count:
            totals.favourite = token


@inline
def _learn(model: Model, event: Record, plan: Record, actual: int, chance: float) -> None:
    ballot, totals = model.ballot[0], model.totals[0]
    totals.learned += 1
    dice = np.int64(mix(np.uint64(totals.learned)) >> np.uint64(32))
    audited = (dice >> 8) % _AUDIT_SAMPLE
    if audited < MAX_SLOTS and ballot.row[ORDERS + FIRST_SLOT + audited] >= 0:
        saved = _bits_saved(model, ORDERS + FIRST_SLOT + audited, actual)
        model.lookouts[FIRST_SLOT + audited].credit_bits += _AUDIT_SAMPLE * saved
    sure = ballot.chance[actual] > _SURE_CHANCE
    if not sure or dice % _SURE_SAMPLE == 0:
        _train_connections(model, ballot, actual, _SURE_SAMPLE if sure else 1.0)
    if not _teach_contexts(model, event, plan, ballot, chance) or model.tokens[event.token].count == 0:
        _count_token(model, event.token)
    for lookout in range(LOOKOUTS):
        if plan.lookouts[lookout]:
            teach_lookout(
                model, model.lookouts[lookout], event, ballot.cell[ORDERS + lookout], plan.lookouts[lookout]
            )
    if is_crowded(model.pool):
        grow(model.pool)


@inline
def _fetch_ahead(model: Model, sets_for: Record, cells_for: Record) -> None:
    """A cell is two dependent reads away: first its set's tags, then itself."""
    pool = model.pool
    for order in range(1, ORDERS):
        prefetch(pool.sets[np.uint64(set_of(pool, sets_for.contexts[order]))])
        prefetch_cell(pool, cells_for.contexts[order])
    for lookout in range(1, LOOKOUTS):
        if sets_for.lookouts[lookout]:
            prefetch(pool.sets[np.uint64(set_of(pool, sets_for.lookouts[lookout]))])
        if cells_for.lookouts[lookout]:
            prefetch_cell(pool, cells_for.lookouts[lookout])


@kernel
def observe(model: Model, events: Array, learn: bool) -> None:
    ballot, totals, planned = model.ballot[0], model.totals[0], 0
    for at in range(len(events)):
        while planned < min(at + 4, len(events)):
            fill_templates(model.vocabulary, model.lookouts, events[planned], model.plans[planned % PLANS])
            planned += 1
        if model.pool.size[0].sets > _CACHED_SETS:
            _fetch_ahead(model, model.plans[(at + 3) % PLANS], model.plans[(at + 1) % PLANS])

        event, plan = events[at], model.plans[at % PLANS]
        hold_vote(model, event, plan)
        record = model.tokens[event.token]
        actual = np.int64(record.candidate)
        if actual:
            chance = ballot.chance[actual]
        elif record.count:
            chance = escaped_chance(model, np.int64(event.token), escape_rate(model))
        else:
            chance = min(escape_rate(model) * ballot.floor * novelty(model), 1.0)
        event.surprise = max(-log2(max(chance, 1e-30)), 0.0)
        event.hit = actual != 0 and actual == ballot.best
        event.sure = ballot.best != 0 and ballot.chance[ballot.best] > _SURE_CHANCE
        _note_expected(ballot, event)
        close_vote(model)

        if learn:
            _learn(model, event, plan, actual, chance)
        if event.key == EMPTY_HASH:
            totals.unkeyed += 1
            if event.token > END_ID:
                record.last_unkeyed = totals.unkeyed
