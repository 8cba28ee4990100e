"""After a vote: counts the token that came into the cells of its context."""

from reverie.substrate.arithmetic import Hash
from reverie.substrate.compiled import Record, index, inline, lowest_bit, matches, routine, signed
from reverie.substrate.engine.model import Model
from reverie.substrate.engine.pool import ABSENT, credit
from reverie.substrate.engine.preferences import (
    COPIED,
    ONE,
    ONLINE_WORTH,
    count_miss,
    ensure,
    reinforce,
    settle,
)
from reverie.substrate.engine.templates import ASSOCIATION, COPY, ORDERS, association_template, inferred
from reverie.substrate.stream.rows import END_ID

_NEW_ORDERS = 3  # how far past the deepest known context one sighting reaches
_MAX_COUNT = 1 << 31
REACH = 6  # a token is associated with so many before it


@inline
def _teach_contexts(model: Model, event: Record, plan: Record, workings: Record, chance: float) -> bool:
    """Returns whether any context cell knew the token."""
    pool, token, depth = model.pool, signed(event.token), workings.depth
    order = depth if workings.sure and event.hit else min(depth + _NEW_ORDERS, ORDERS, event.length + 1)
    # Update exclusion: a context shorter than one that knew the token learns little, and the next nothing.
    known = 0
    while order and known < 2:
        order -= 1
        at = ensure(
            pool, workings.cell[index(order)] if order < depth else ABSENT, plan.contexts[index(order)]
        )
        amount = int(0.3 * ONE * (1.0 - chance) + 0.5) if known else ONE
        known += reinforce(pool, model.vocabulary, at, token, amount)
        pool.cells[index(at)].trace = plan.trace
        credit(pool, at, known > 0, ONLINE_WORTH)
    for shorter in range(min(order, depth)):
        at = workings.cell[index(shorter)]
        # A cell is reached only through the shorter ones, so they share its credit.
        credit(pool, at, 1, ONLINE_WORTH)
        cell = pool.cells[index(at)]
        cell.run += cell.size == 1 and cell.run < 255  # so that the shortest context that is sure can say so
    return known > 0


@routine
def _associate(model: Model, token: int, other: int, amount: int) -> None:
    at = ensure(model.pool, signed(ABSENT), association_template(model.vocabulary, token))
    credit(model.pool, at, reinforce(model.pool, model.vocabulary, at, other, amount), ONLINE_WORTH)


@inline
def is_associated(event: Record, back: int) -> bool:
    """Whether the event's token is to be associated with the one that far back. Each pair counts once."""
    other = event.window[index(back)]
    return bool(
        min(other, event.token) > END_ID
        and other != event.token
        and lowest_bit(matches(event.window, other)) == back
    )


@inline
def _teach_associations(model: Model, event: Record) -> None:
    for back in range(REACH):
        if is_associated(event, back):
            amount, other = 2 * ONE // (back + 2) - 1, signed(event.window[back])
            _associate(model, other, signed(event.token), amount)
            _associate(model, signed(event.token), other, amount)


@inline
def teach_selector(model: Model, selector: Record, event: Record, at: int, template: Hash) -> None:
    """`at` is where the vote found its cell, or ABSENT."""
    pool, token = model.pool, signed(event.token)
    if selector.kind == ASSOCIATION:
        if selector.offset == 0:  # the others read the same cells
            _teach_associations(model, event)
        return
    if selector.kind == COPY:
        if event.window[selector.offset] != token:
            if at != ABSENT and pool.cells[at].template == template:
                count_miss(pool, at)
            return
        token = COPIED
    replaces_inference = at != ABSENT and pool.cells[index(at)].template == inferred(template)
    at = ensure(pool, at, template)
    if replaces_inference:
        settle(pool.cells[at], token)
    else:
        credit(pool, at, reinforce(pool, model.vocabulary, at, token, ONE), ONLINE_WORTH)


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
def teach_cells(model: Model, event: Record, plan: Record, chance: float) -> None:
    workings = model.workings[0]
    if not _teach_contexts(model, event, plan, workings, chance) or model.tokens[event.token].count == 0:
        _count_token(model, event.token)
    consulted = workings.consulted
    while consulted:
        selector = index(lowest_bit(consulted))
        consulted &= consulted - 1
        at = workings.cell[selector + index(ORDERS)]
        teach_selector(model, model.selectors[selector], event, at, plan.selected[selector])
