"""Tells finished keys from running ones, and closes the finished ones with END. For logs and tables alike."""

from collections import OrderedDict, deque
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

import numpy as np

from reverie.clients.blocks import Block, Integers, Mask, counted
from reverie.clients.transforms.spool import Spool, Stretch
from reverie.substrate import END, Events
from reverie.substrate.stream.texts import EMPTY_HASH, read

MAX_RUNNING_KEYS = 500_000  # older ones are let go, and get no END when the input closes


class Endings:
    """A key has finished if it stops at an end token or went quiet long ago. With neither rule, all have.

    `within` is how long ago, in the units of the events' order.
    """

    def __init__(self, end_tokens: Collection[str] = (), within: int | None = None) -> None:
        self.within = within
        self.ended = 0
        self._end_hashes = read(list(end_tokens), "token").hashes
        self._unseen = dict(zip(self._end_hashes.tolist(), end_tokens, strict=True))

    def at_end_token(self, events: Events) -> Mask:
        found = np.isin(events.tokens.hashes, self._end_hashes)
        for seen in np.unique(events.tokens.hashes[found]).tolist():
            self._unseen.pop(seen, None)
        return found

    def by_time(self, order: Integers, latest: int) -> Mask:
        """Whether keys that were last seen at these times have finished, whatever their last token."""
        if self.within is None:
            return np.full(len(order), not len(self._end_hashes))
        return order < latest - self.within

    def finished(self, stretch: Stretch, lasts: Integers, latest: int) -> Mask:
        """Which events of a spool are the last of a finished key."""
        if (keys := stretch.events.keys) is None:
            return np.zeros(len(stretch.order), np.bool_)
        found = self.at_end_token(stretch.events) | self.by_time(stretch.order, latest)
        found &= stretch.among(lasts) & (keys.hashes != EMPTY_HASH)
        self.ended += int(found.sum())
        return found

    def notes(self, running: int) -> list[str]:
        if not len(self._end_hashes) and self.within is None:
            note = "Each key ends after its last event; --end-token or --open-within keep running ones open."
            return [note] if self.ended else []
        notes = [f"{counted(self.ended, 'key')} finished, and {running:,} still running."]
        return notes + [f"No event has the end token {token!r}." for token in sorted(self._unseen.values())]


def with_ends(events: Events, ends: Mask) -> Events:
    """The events, with END after each one that `ends` marks. An END has the place of the event before it."""
    if not len(lasts := np.flatnonzero(ends)):
        return events
    places = np.insert(np.arange(len(events)), lasts + 1, len(events) + np.arange(len(lasts)))
    return Events.join([events, events[lasts].ends()])[places]


def only_ends(source: str, lines: dict[str, int]) -> Events:
    """An END for each key, at the line of its last event."""
    return Events.of([END] * len(lines), list(lines), source, list(lines.values()))


def end_finished(blocks: Iterable[Block], endings: Endings) -> Iterator[Block]:
    """Reads all the blocks first. Events that stop short of a block's end have no bookmark."""
    bookmarks: deque[tuple[int, bytes]] = deque()  # each with the number of events up to it
    with Spool() as spool:
        for block in blocks:
            if len(block.events):
                spool.add(block.events)
                bookmarks.append((spool.count, block.bookmark))
        lasts = spool.last_positions()
        for stretch in spool.stretches():
            events = with_ends(stretch.events, endings.finished(stretch, lasts, spool.latest))
            yield Block(events, bookmarks.popleft()[1] if stretch.stop == bookmarks[0][0] else b"")


class Running:
    """The keys of a live input, from their first event to their END."""

    def __init__(self, endings: Endings) -> None:
        self._endings = endings
        self._keys: OrderedDict[str, tuple[int, int]] = OrderedDict()  # each one's last line and time
        self._latest: int | None = None
        self._source = ""
        self._late_rows = 0

    def add(self, block: Block) -> Block:
        """An end token ends its key at once."""
        events, order = block.events, block.order
        if events.keys is None or not len(events):
            return block
        self._source, ends = events.source_at(0), self._endings.at_end_token(events)
        self._endings.ended += int(ends.sum())
        if order is None:
            order = np.full(len(events), self._latest or 0)
        else:
            self._count_late(events.keys.hashes, order)
            self._latest = int(order.max(initial=self._latest or order[0]))
        lasts = events.keys.last_places()
        facts = (column[lasts].tolist() for column in (events.line_numbers, order, ends))
        for key, line, time, ended in zip(events.keys[lasts], *facts, strict=True):
            self._late_rows += time < self._keys.pop(key, (0, time))[1]
            if key and not ended:
                self._keys[key] = line, time
        while len(self._keys) > MAX_RUNNING_KEYS:
            self._keys.popitem(last=False)
        return replace(block, events=with_ends(events, ends), order=None)

    def _count_late(self, keys: np.ndarray, order: Integers) -> None:
        by_key = np.argsort(keys, kind="stable")
        self._late_rows += int(((np.diff(keys[by_key]) == 0) & (np.diff(order[by_key]) < 0)).sum())

    def close(self, still_open: Collection[str]) -> Events:
        """The input is over: END for the keys that have finished, unless a time-out has ended them."""
        times = np.array([time for _, time in self._keys.values()], np.int64)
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
