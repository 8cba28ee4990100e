"""Ends the keys of a live input."""

from collections import OrderedDict
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from reverie.clients.blocks import NO_ORDER, Block, Integers, Mask, counted, order_of
from reverie.clients.transforms.calendar import MAX_LEAP, Years
from reverie.clients.transforms.endings import Endings, inserted, only_ends, with_ends
from reverie.substrate import END, Events
from reverie.substrate.stream.texts import Texts

MAX_RUNNING_KEYS = 2_000_000  # older ones are let go, and get no END when the input closes


class Running:
    """The keys of a live input, from their first event to their END."""

    def __init__(self, endings: Endings) -> None:
        self._endings = endings
        # Each one's last line, its time, and the latest time of any key by then. The quietest is first.
        self._keys: OrderedDict[str, tuple[int, int, int]] = OrderedDict()
        self._years = Years()
        self._latest: int | None = None
        self._source = ""
        self._late_rows = 0

    def resume(self, keys: Collection[str]) -> None:
        """Keys that an earlier run left open. They count as quiet from the first time that this one sees."""
        self._keys.update(dict.fromkeys(filter(None, keys), (0, 0, 0)))

    def add(self, block: Block) -> Block:
        """An end token ends its key at once, and a row's time ends the keys that were quiet for too long."""
        events = block.events
        if (keys := events.keys) is None or not len(events):
            return block
        self._source, ends = events.source_at(0), self._endings.at_end_token(events.tokens.hashes)
        self._endings.ended += int(ends.sum())
        given = block.order
        if given is None and events.times is not None and self._endings.within is not None:  # merged tables
            given = order_of(events.times)
        order, clock = self._times(given, len(events))
        by_key = np.argsort(keys.hashes, kind="stable") if given is not None else order[:0]
        self._late_rows += int(((np.diff(keys.hashes[by_key]) == 0) & (np.diff(order[by_key]) < 0)).sum())
        quiet = self._follow(keys, events.line_numbers, order, clock, ends)
        while len(self._keys) > MAX_RUNNING_KEYS:
            self._keys.popitem(last=False)
        events = with_ends(events, ends)
        if quiet:
            rows, names, lines = zip(*quiet, strict=True)
            overdue = Events.of([END] * len(rows), names, self._source, lines)
            events = inserted(events, np.flatnonzero(~events.tokens.ends)[list(rows)], overdue)
            self._endings.ended += len(rows)
        return replace(block, events=events, order=None)

    def _times(self, order: Integers | None, count: int) -> tuple[Integers, Integers]:
        """Each row's time, and the latest one so far. A row with none, or an absurd one, has the latest."""
        if order is not None and self._endings.within is not None:
            self._years.add(order)
            order = self._years.without_absurd(order)
        if order is None or not (known := order != NO_ORDER).any():
            return (same := np.full(count, self._latest or 0)), same
        first = int(order[known.argmax()])
        if self._latest is None or abs(first - self._latest) > MAX_LEAP:  # the times before were no times
            self._keys = OrderedDict((key, (line, first, first)) for key, (line, _, _) in self._keys.items())
            self._latest = first
        clock = np.maximum.accumulate(np.maximum(order, self._latest))
        self._latest = int(clock[-1])
        return np.where(known, order, clock), clock

    def _follow(
        self, keys: Texts, lines: Integers, order: Integers, clock: Integers, ends: Mask
    ) -> list[tuple[int, str, int]]:
        """Returns the keys that went quiet, each with the row that showed it and its own last line."""
        within, running, quiet = self._endings.within, self._keys, []
        rows = keys.last_places() if within is None else np.arange(len(keys))
        facts = (column[rows].tolist() for column in (lines, order, clock, ends))
        due = NO_ORDER  # no key can be too quiet before this
        for row, key, line, time, now, ended in zip(rows.tolist(), keys[rows], *facts, strict=True):
            while within is not None and now > due and running:
                if now > (due := next(iter(running.values()))[2] + within):
                    name, (last_line, _, _) = running.popitem(last=False)
                    quiet.append((row, name, last_line))
            before = running.pop(key, None)
            self._late_rows += before is not None and time < before[1] and before[0] < lines[0]
            if key and not ended:
                running[key] = line, time, now
        return quiet

    def count(self, keys: Collection[str]) -> int:
        """How many of these are its own."""
        return sum(key in self._keys for key in keys)

    def close(self, still_open: Collection[str]) -> Events:
        """The input is over: END for the keys that have finished, unless a time-out has ended them."""
        times = np.array([time for _, time, _ in self._keys.values()], np.int64)
        finished = self._endings.by_time(times, self._latest or 0)
        lines = {
            key: self._keys.pop(key)[0] for key, ends in zip(list(self._keys), finished, strict=True) if ends
        }
        self._endings.ended += len(lines)
        return only_ends(self._source, {key: line for key, line in lines.items() if key in still_open})

    @property
    def notes(self) -> list[str]:
        late = f"{counted(self._late_rows, 'row')} came after a later one of the same key."
        notes = [f"{late} Only a finished file is sorted."] if self._late_rows else []
        return self._endings.notes(len(self._keys)) + notes
