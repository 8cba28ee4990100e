"""Merges several inputs into one, by time."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from reverie.clients.blocks import Block
from reverie.substrate import Events
from reverie.substrate.columns import Numbers
from reverie.substrate.limits import MAX_ATTRIBUTES
from reverie.substrate.stream.texts import EMPTY_HASH, Texts

HELD_EVENTS = 1 << 15  # over all inputs
_LEAST_HELD_EVENTS = 64  # for each
_OUTLIERS = 2  # so many lines in a row may have a time that is far ahead, and hold up nothing


class _Lane:
    """One input's events that have been read and not yet passed on."""

    def __init__(self, blocks: Iterator[Block]) -> None:
        self._blocks = blocks
        self.events: list[Events] = []
        self.order: Numbers = np.zeros(0)
        self.reached = -math.inf
        self.idle_at: float | None = None
        self.is_over = False

    def fill(self, count: int) -> None:
        self.idle_at = None
        while len(self.order) < count and self.idle_at is None and not self.is_over:
            if (block := next(self._blocks, None)) is None:
                self.is_over = True
            elif len(block.events):
                self.events.append(block.events)
                self.order = np.append(self.order, self._order_of(block.events))
                self.reached = self.order[-1]
            else:
                self.idle_at = block.idle_at

    def _order_of(self, events: Events) -> Numbers:
        """Rising, so that the input keeps its own order. An event with no time follows the one before."""
        order = np.full(len(events), -math.inf)
        if events.times is not None and len(
            timed := np.flatnonzero(~(np.isnan(events.times) | events.tokens.ends))
        ):
            times = events.times[timed]
            for _ in range(_OUTLIERS):
                times[:-1] = np.minimum(times[:-1], times[1:])
            order[timed] = times
        return np.maximum.accumulate(np.maximum(order, self.reached))

    def take(self, horizon: float) -> tuple[Events, Numbers]:
        count, events = int(np.searchsorted(self.order, horizon, "right")), Events.join(self.events)
        self.events = [events[count:].compact()] if count < len(events) else []
        order, self.order = self.order[:count], self.order[count:]
        return events[:count], order


def merge(arrivals: Callable[[], list[Iterator[Block]] | None]) -> Iterator[Block]:
    """`arrivals` gives the inputs that are new since it was last called, or None if no more will come.

    A live input that has nothing to read holds up no other. When all are so, an idle block is given.
    """
    lanes: list[_Lane] = []
    names: set[str] = set()
    while (new := arrivals()) is not None or lanes:
        lanes += map(_Lane, new or ())
        for lane in lanes:
            lane.fill(max(HELD_EVENTS // len(lanes), _LEAST_HELD_EVENTS))
        busy = [lane.reached for lane in lanes if lane.idle_at is None and not lane.is_over]
        horizon = min(busy, default=math.inf)
        taken = [lane.take(horizon) for lane in lanes if len(lane.order) and lane.order[0] <= horizon]
        if taken:
            order = np.concatenate([order for _, order in taken])
            yield Block(
                Events.join([_within_limit(events, names) for events, _ in taken])[
                    np.argsort(order, kind="stable")
                ]
            )
        lanes = [lane for lane in lanes if len(lane.order) or not lane.is_over]
        if not busy and (lanes or new is not None):
            yield Block.idle(min((lane.idle_at for lane in lanes if lane.idle_at is not None), default=0.0))


def _within_limit(events: Events, names: set[str]) -> Events:
    """Keeps only the first attributes that any input had, as many as a batch may have."""
    names.update([name for name in events.attributes if name not in names][: MAX_ATTRIBUTES - len(names)])
    return replace(
        events, attributes={name: values for name, values in events.attributes.items() if name in names}
    )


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
