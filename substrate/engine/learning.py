"""One token's path through the engine: plan its templates, hold the vote, score it, and learn from it."""

import numpy as np

from reverie.substrate.arithmetic import log2, mix
from reverie.substrate.compiled import (
    Array,
    Record,
    index,
    inline,
    kernel,
    lowest_bit,
    prefetch,
    real,
    signed,
)
from reverie.substrate.engine import ranking
from reverie.substrate.engine.model import PLANS, Model
from reverie.substrate.engine.pool import grow, is_crowded, prefetch_cell, set_of
from reverie.substrate.engine.queries import is_answered_next, ranking_of
from reverie.substrate.engine.ranking import find_leaders, leader, list_leaders
from reverie.substrate.engine.teaching import teach_cells
from reverie.substrate.engine.templates import ORDERS, make_plan, planned_template
from reverie.substrate.engine.training import audit_slot, train_connections
from reverie.substrate.engine.voting import close_vote, escape_rate, escaped_chance, hold_vote, novelty
from reverie.substrate.stream.rows import END_ID, EXPECTED, UNKNOWN
from reverie.substrate.stream.texts import EMPTY_HASH

_CACHED_SETS = 8192  # the busy cells of a pool this small stay in the processor's cache
# A likely token moves the connections little. So above each of these chances they are trained half as often,
# and twice as hard; but only above the last, while they are young.
_FAIR_CHANCE, _GOOD_CHANCE, _HIGH_CHANCE, _SURE_CHANCE = 0.55, 0.75, 0.92, 0.98
_SURE_HALVINGS, _YOUNG_TOKENS = 3, 8192


@inline
def _note_expected(workings: Record, event: Record) -> None:
    leaders = find_leaders(workings)
    for rank in range(EXPECTED):
        event.expected[rank], event.chances[rank] = leader(workings, leaders[rank])


@inline
def _score(model: Model, event: Record, workings: Record, actual: int) -> float:
    """Returns the probability that the token had."""
    if actual:
        chance = workings.candidate[index(actual)].chance
    elif model.tokens[event.token].count:
        chance = escaped_chance(model, signed(event.token), escape_rate(model))
    else:
        chance = min(escape_rate(model) * workings.floor * novelty(model), 1.0)
    event.surprise = max(0.0 - log2(max(chance, 1e-30)), 0.0)
    event.hit = actual != 0 and actual == workings.best
    for rank in range(EXPECTED):
        event.expected[rank], event.chances[rank] = UNKNOWN, 0.0
    # Only alerts ask what was expected, and a likely token raises none.
    if chance <= 0.5 or not actual:
        _note_expected(workings, event)
    return float(chance)


@inline
def _learn(model: Model, event: Record, plan: Record, actual: int, chance: float) -> None:
    workings, totals = model.workings[0], model.totals[0]
    totals.learned += 1
    dice = signed(mix(np.uint64(totals.learned)) >> np.uint64(32))
    audit_slot(model, dice >> 8, actual)
    voted = workings.candidate[index(actual)].chance
    halvings = (voted > _FAIR_CHANCE) + (voted > _GOOD_CHANCE) + (voted > _HIGH_CHANCE)
    sample = 1 << (halvings if totals.learned > _YOUNG_TOKENS else _SURE_HALVINGS * (voted > _SURE_CHANCE))
    if dice & (sample - 1) == 0:
        train_connections(model, actual, real(sample))
    teach_cells(model, event, plan, chance)
    if is_crowded(model.pool):
        grow(model.pool)


@inline
def _fetch_sets(model: Model, event: Record, plan: Record, selectors: int) -> None:
    """A cell is two dependent reads away: first its set's tags, and then, in `_fetch_cells`, itself."""
    for order in range(1, ORDERS):
        prefetch(model.pool.sets[index(set_of(model.pool, plan.contexts[order]))])
    while selectors:
        template = planned_template(model.vocabulary, model.selectors, lowest_bit(selectors), event, plan)
        prefetch(model.pool.sets[index(set_of(model.pool, template))])
        selectors &= selectors - 1


@inline
def _fetch_cells(model: Model, plan: Record, selectors: int) -> None:
    for order in range(1, ORDERS):
        prefetch_cell(model.pool, plan.contexts[order])
    selectors &= plan.known
    while selectors:
        prefetch_cell(model.pool, plan.selected[index(lowest_bit(selectors))])
        selectors &= selectors - 1


@kernel
def observe(
    model: Model, events: Array, learn: bool, shortlists: Array, ranker: ranking.Ranker, ranked: Array
) -> None:
    """`shortlists` has a row to fill for each event, or none at all. Some events may be queries."""
    workings, totals, plans, planned = model.workings[0], model.totals[0], model.plans, 0
    lately = 0  # the selectors that were consulted of late, and so are worth fetching
    is_open = False  # the last row was a query, and its vote holds for this one
    for at in range(len(events)):
        while planned < min(at + 4, len(events)):
            make_plan(model.vocabulary, events[index(planned)], plans[index(planned & (PLANS - 1))])
            planned += 1
        if model.pool.size[0].sets > _CACHED_SETS and at + 3 < len(events):
            _fetch_sets(model, events[index(at + 3)], plans[index((at + 3) & (PLANS - 1))], lately)
            _fetch_cells(model, plans[index((at + 1) & (PLANS - 1))], lately)

        event, plan = events[at], plans[index(at & (PLANS - 1))]
        if not is_open:
            hold_vote(model, event, plan)
        lately = workings.consulted | (lately if at & 3 else 0)
        event.sure = workings.sure
        if len(shortlists) and not workings.sure:
            list_leaders(workings, shortlists[at])
        query = ranking_of(events, at, ranked)
        if query >= 0:
            ranking.rank(model, ranker, event, ranked[query])
            is_open = is_answered_next(events, at, ranked)
            if is_open:
                plans[index((at + 1) & (PLANS - 1))] = plan  # with the templates that the vote worked out
            else:
                close_vote(model)
            continue
        is_open = False
        actual = signed(model.tokens[event.token].candidate)
        chance = _score(model, event, workings, actual)
        close_vote(model)
        if learn:
            _learn(model, event, plan, actual, chance)
        if event.key == EMPTY_HASH:
            totals.unkeyed += 1
            if event.token > END_ID:
                model.tokens[event.token].last_unkeyed = totals.unkeyed
