"""Tells finished keys from running ones, and closes the finished ones with END. For logs and tables alike."""

from collections import OrderedDict, deque
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from reverie.clients.blocks import Block, Integers, Mask, counted
from reverie.clients.transforms.calendar import MAX_LEAP, NO_ORDER, Years
from reverie.clients.transforms.in_flight import Earlier, InFlight
from reverie.clients.transforms.spool import KeySpans, Spool
from reverie.substrate import END, Events
from reverie.substrate.stream.texts import Texts, read

MAX_RUNNING_KEYS = 2_000_000  # older ones are let go, and get no END when the input closes


class Endings:
    """A key has finished if it stops at an end token or went quiet long ago. With neither rule, all have.

    `within` is how long ago, in the units of the events' order.
    """

    def __init__(self, end_tokens: Collection[str] = (), within: int | None = None) -> None:
        self.within = within
        self.ended = 0
        self.in_flight = 0  # keys of a log that were left for a later run
        self.most_open_keys = 0  # at once; known before the first block of a finished input
        self._end_hashes = read(list(end_tokens), "token").hashes
        self._unseen = dict(zip(self._end_hashes.tolist(), end_tokens, strict=True))

    @property
    def has_unseen_tokens(self) -> bool:
        return bool(self._unseen)

    def at_end_token(self, tokens: NDArray[np.uint64]) -> Mask:
        found = np.isin(tokens, self._end_hashes)
        for seen in np.unique(tokens[found]).tolist():
            self._unseen.pop(seen, None)
        return found

    def by_time(self, order: Integers, latest: int) -> Mask:
        """Whether keys that were last seen at these times have finished, whatever their last token."""
        if self.within is None:
            return np.full(len(order), not len(self._end_hashes))
        return order < latest - self.within

    def finished(self, keys: KeySpans, latest: int) -> Mask:
        return self.at_end_token(keys.tokens) | self.by_time(keys.order, latest)

    def notes(self, running: int) -> list[str]:
        if not len(self._end_hashes) and self.within is None:
            note = "Each key ends after its last event; --end-token or --open-within keep running ones open."
            return [note] if self.ended else []
        notes = [f"{counted(self.ended, 'key')} finished, and {running:,} still running."]
        return notes + [f"No event has the end token {token!r}." for token in sorted(self._unseen.values())]

    @property
    def log_note(self) -> str:
        if not self.in_flight:
            return "Each key ends after its last event."
        left = f"{counted(self.in_flight, 'key')} near the end may be in flight"
        return f"{left}; a later feed of this log will end them."


def with_ends(events: Events, ends: Mask) -> Events:
    """The events, with END after each one that `ends` marks. An END has the place of the event before it."""
    if not len(lasts := np.flatnonzero(ends)):
        return events
    places = np.insert(np.arange(len(events)), lasts + 1, len(events) + np.arange(len(lasts)))
    return Events.join([events, events[lasts].ends()])[places]


def only_ends(source: str, lines: dict[str, int]) -> Events:
    """An END for each key, at the line of its last event."""
    return Events.of([END] * len(lines), list(lines), source, list(lines.values()))


def end_finished(
    blocks: Iterable[Block], endings: Endings, earlier: Earlier | None = None
) -> Iterator[Block]:
    """Reads all the blocks first. Events that stop short of a block's end have no bookmark.

    With `earlier`, the log may grow and be fed again, so keys that may be in flight are left open till then.
    """
    bookmarks: deque[tuple[int, bytes]] = deque()  # each with the number of events up to it
    with Spool() as spool:
        for block in blocks:
            if len(block.events):
                spool.add(block.events)
                bookmarks.append((spool.count, block.bookmark))
        keys = spool.key_spans()
        finished, running = endings.finished(keys, spool.latest), None
        flight = InFlight(earlier, spool, keys) if earlier else None
        if flight:
            finished, running = finished & ~flight.stays_open, flight.state
            endings.in_flight = flight.count
        endings.ended, endings.most_open_keys = int(finished.sum()), keys.most_open(finished)
        if earlier and flight and flight.over:
            yield Block(only_ends(earlier.source, flight.over))
        ends = np.sort(keys.lasts[finished])
        for stretch in spool.stretches():
            bookmark = bookmarks.popleft()[1] if stretch.stop == bookmarks[0][0] else b""
            yield Block(with_ends(stretch.events, stretch.among(ends)), bookmark, running=running)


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
            given = np.where(
                np.isnan(events.times), NO_ORDER, (np.nan_to_num(events.times) * 1e9).astype(np.int64)
            )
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
            before = np.flatnonzero(~events.tokens.ends)[list(rows)]
            places = np.insert(np.arange(len(events)), before, len(events) + np.arange(len(rows)))
            events = Events.join([events, overdue])[places]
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
