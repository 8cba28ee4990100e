"""Merges several inputs into one, by time."""

import heapq
import math
import time
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, field, replace
from itertools import count
from typing import NamedTuple

import numpy as np

from reverie.clients.blocks import FLUSH_SECONDS, Block, Integers, Link, Notify
from reverie.substrate import Events, meanings
from reverie.substrate.columns import Numbers
from reverie.substrate.limits import MAX_ATTRIBUTES
from reverie.substrate.stream.texts import EMPTY_HASH, Texts

ROUND_EVENTS = 1 << 14  # are read between two sorts, or half as many as are held, if that is more
_BLOCK_EVENTS = 1 << 15  # several blocks wait for the substrate, each a copy
_BACKLOG_SECONDS = 2.0  # events that come together and span more than this were not written just now
_OUTLIERS = 2  # so many lines in a row may have a time that is far ahead, and hold up nothing
_MEANT = {
    value
    for names in (meanings, Link)
    for name, value in vars(names).items()
    if name.isupper() and isinstance(value, str)
}


@dataclass(order=True)
class _Lane:
    """One input. Its further events will sort no earlier than it does itself."""

    reached: float
    number: int  # which settles ties, so that the result does not depend on where blocks end
    blocks: Iterator[Block] = field(compare=False)

    def order_of(self, events: Events) -> Numbers:
        """Rising, so that the input keeps its own order. An event with no time follows the one before."""
        order = np.full(len(events), self.reached)
        if events.times is not None:
            timed = ~(np.isnan(events.times) | events.tokens.ends)
            times = events.times[timed]
            for _ in range(_OUTLIERS):
                times[:-1] = np.minimum(times[:-1], times[1:])
            order[timed] = np.maximum(times, self.reached)
        return np.maximum.accumulate(order)


class _Held(NamedTuple):
    """Events that have been read and not yet passed on."""

    events: Events
    order: Numbers
    lanes: Integers


def merge(
    arrivals: Callable[[], list[Iterator[Block]] | None], notify: Notify = lambda _: None
) -> Iterator[Block]:
    """`arrivals` gives the inputs that are new since it was last called, or None if no more will come.

    A live input that has nothing to read holds up no other. When all are so, an idle block is given.
    """
    lanes, held, names, numbers = list[_Lane](), list[_Held](), _Names(notify), count()
    has_waited = False
    while (new := arrivals()) is not None or lanes:
        lanes += (_Lane(-math.inf, next(numbers), blocks) for blocks in new or ())
        heapq.heapify(lanes)
        idle: list[tuple[Block, _Lane]] = []
        wanted = max(ROUND_EVENTS, sum(len(each.order) for each in held) // 2)
        while lanes and wanted > 0:
            lane = heapq.heappop(lanes)
            if (block := next(lane.blocks, None)) is None:
                continue
            if len(events := block.events):
                order = lane.order_of(events)
                held.append(_Held(names.within_limit(events), order, np.full(len(order), lane.number)))
                lane.reached, wanted = float(order[-1]), wanted - len(order)
            if block.idle_at is None:
                heapq.heappush(lanes, lane)
            else:
                idle.append((block, lane))
        slowest, holders = lanes[0] if lanes else None, [lane for block, lane in idle if block.holds_back]
        if has_waited := not has_waited and _would_pass(held, slowest, holders):
            time.sleep(FLUSH_SECONDS)
        else:
            held = yield from _pass_on(held, slowest)
            if not lanes and (idle or new is not None):
                yield Block.idle(min((block.idle_at or 0.0 for block, _ in idle), default=0.0))
        lanes += (lane for _, lane in idle)


def _would_pass(held: list[_Held], slowest: _Lane | None, holders: list[_Lane]) -> bool:
    """Whether a backlog would overtake the last event of one of these. That may be the cause of the rest."""
    if not (held and holders):
        return False
    latest = min(max(each.order[-1] for each in held), slowest.reached if slowest else math.inf)
    earliest = max(min(each.order[0] for each in held), min(holders).reached)
    return bool(latest > earliest + _BACKLOG_SECONDS)


def _pass_on(held: list[_Held], slowest: _Lane | None) -> Generator[Block, None, list[_Held]]:
    """Gives in order those that the slowest input can no longer precede, and returns the rest."""
    if not held:
        return held
    order = np.concatenate([each.order for each in held])
    lanes = np.concatenate([each.lanes for each in held])
    is_due = np.ones(len(order), np.bool_)
    if slowest:
        is_due = (order < slowest.reached) | ((order == slowest.reached) & (lanes <= slowest.number))
    events, due, later = Events.join([each.events for each in held]), np.flatnonzero(is_due), ~is_due
    held.clear()
    due = due[np.lexsort((lanes[due], order[due]))]
    for start in range(0, len(due), _BLOCK_EVENTS):
        yield Block(events[due[start : start + _BLOCK_EVENTS]])
    return [_Held(events[later].compact(), order[later], lanes[later])] if later.any() else []


class _Names:
    """The attributes that are kept, as many as a batch may have: those with a meaning, and then the first."""

    def __init__(self, notify: Notify) -> None:
        self._kept, self._notify, self._has_said = set(_MEANT), notify, False

    def within_limit(self, events: Events) -> Events:
        new = [name for name in events.attributes if name not in self._kept]
        room = MAX_ATTRIBUTES - len(self._kept)
        self._kept.update(new[:room])
        if not new[room:]:
            return events
        if not self._has_said:
            self._has_said = True
            self._notify(
                f"The files have too many attributes together. Some are left out, such as {new[room]!r}."
            )
        kept = {name: values for name, values in events.attributes.items() if name in self._kept}
        return replace(events, attributes=kept)


def with_own_keys(block: Block) -> Block:
    """Events with no key get their source as one, so that each source has a context of its own."""
    events = block.events
    if not len(events):
        return block
    own = events.sources
    if events.keys is not None:
        unkeyed = events.keys.hashes == EMPTY_HASH
        own = Texts.join([events.keys, own])[np.arange(len(events)) + len(events) * unkeyed]
    return replace(block, events=replace(events, keys=own))
