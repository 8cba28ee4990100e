"""What followed a short context of late, read from the replay buffer.

A short context's cell counts only what the longer ones missed. That is right as their fallback, but wrong
for a caller who gives nothing longer.
"""

import numpy as np

from reverie.substrate.compiled import Array, Record, index, inline, layout, matches
from reverie.substrate.engine.model import Model
from reverie.substrate.engine.templates import FIRST_SLOT, ORDERS, WHOLE_WINDOW
from reverie.substrate.stream.rows import HELD, UNKNOWN

_OCCASIONS, _MAX_EVENTS = 128, 1 << 15
_VOTE_OCCASIONS = 4.0  # the cells' vote counts as this many

FOLLOWER = layout(token="i8", count="i8", chance="f8")
RECALL = layout(
    occasions="i8",
    followers="i8",
    rest="f8",  # the share of the probability that is left to the vote
    follower=(FOLLOWER, _OCCASIONS),
)


@inline
def _is_cut_short(model: Model, event: Record) -> bool:
    """Whether a caller's context ran out while its cell was still in doubt."""
    workings = model.workings[0]
    if (
        event.key
        or event.length >= 0
        or not 0 < workings.depth < ORDERS
        or event.window[workings.depth] != UNKNOWN
    ):
        return False
    # An unknown token may hide known ones before it, by which a slot can answer.
    known = ~matches(event.window, np.uint32(UNKNOWN)) & WHOLE_WINDOW
    holds = matches(event.held, np.uint32(UNKNOWN)) != (1 << HELD) - 1
    if workings.present >> FIRST_SLOT and (known >> workings.depth or holds):
        return False
    return bool(model.pool.cells[workings.cell[workings.depth - 1]].size > 1)


@inline
def recall_followers(model: Model, event: Record, replay: Array, learned: int, recall: Record) -> None:
    """Call it after the vote. Later occasions weigh more."""
    recall.occasions = recall.followers = 0
    depth, total, row = model.workings[0].depth, 0.0, learned % len(replay)
    for _ in range(min(learned, len(replay), _MAX_EVENTS) if _is_cut_short(model, event) else 0):
        row = (row or len(replay)) - 1
        past, back = replay[index(row)], 0
        while back < depth and past.window[index(back)] == event.window[index(back)]:
            back += 1
        if back < depth or past.token == UNKNOWN:
            continue
        place = 0
        while place < recall.followers and recall.follower[place].token != past.token:
            place += 1
        follower, weight = recall.follower[place], 1.0 / (recall.occasions + 8)
        if place == recall.followers:
            follower.token, follower.count, follower.chance = past.token, 0, 0.0
            recall.followers += 1
        follower.count += 1
        follower.chance += weight
        total += weight
        recall.occasions += 1
        if recall.occasions == _OCCASIONS:
            break
    recall.rest = _VOTE_OCCASIONS / (recall.occasions + _VOTE_OCCASIONS)
    for place in range(recall.followers):
        recall.follower[place].chance *= (1.0 - recall.rest) / total
