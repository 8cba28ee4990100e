"""Tells finished keys from running ones, and closes the finished ones with END. For logs and tables alike.

`Endings` is the one rule. A finished input is read whole, and a `Closer` then puts in its ENDs. A live one
applies the rule event by event, in `running`. Only a time-out ends keys elsewhere, inside the substrate.
"""

from collections import deque
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from reverie.clients.blocks import Block, Integers, Mask, counted
from reverie.clients.transforms.in_flight import Earlier, InFlight
from reverie.clients.transforms.spool import KeySpans, Spool
from reverie.substrate import END, Events
from reverie.substrate.stream.texts import read

CROWD_KEYS = 1000  # this many keys begin before any ends as usual only if they move in step, as a batch does
USUAL_SHARE = 0.01  # of the finished keys, that stop at a usual last token


class Endings:
    """A key has finished if it stops at an end token or went quiet long ago. With neither rule, all have.

    `within` is how long ago, in the units of the events' order.
    """

    def __init__(self, end_tokens: Collection[str] = (), within: int | None = None) -> None:
        self.within = within
        self.ended = 0
        self.in_flight = 0  # keys of a log that were left for a later run
        self.most_open_keys = 0  # at once; known before the first block of a finished input
        self._decided: NDArray[np.uint64] | None = None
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
        if self._decided is not None:
            return np.isin(keys.hashes, self._decided)
        return self.at_end_token(keys.tokens) | self.by_time(keys.order, latest)

    def decide(self, keys: KeySpans, latest: int) -> Mask:
        """Once and for all, from more than will be fed: a table's old rows, or all of its parts."""
        finished = self.finished(keys, latest)
        self._decided, self.ended = keys.hashes[finished], int(finished.sum())
        return finished

    def closer(self, keys: KeySpans, finished: Mask) -> "Closer":
        closer = Closer(keys, finished)
        self.ended, self.most_open_keys = int(finished.sum()), closer.most_open_keys
        return closer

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


def with_ends(events: Events, ends: Mask, kept: Collection[str] = ()) -> Events:
    """With END after each event that `ends` marks. An END has that one's place, and its `kept` attributes."""
    if not len(at := np.flatnonzero(ends)):
        return events
    lasts = events[at]
    attributes = {name: column for name, column in lasts.attributes.items() if name in kept}
    return inserted(events, at + 1, replace(lasts.ends(), attributes=attributes))


def inserted(events: Events, before: Integers, others: Events) -> Events:
    places = np.insert(np.arange(len(events)), before, len(events) + np.arange(len(others)))
    return Events.join([events, others])[places]


def only_ends(source: str, lines: dict[str, int]) -> Events:
    """An END for each key, at the line of its last event."""
    return Events.of([END] * len(lines), list(lines), source, list(lines.values()))


class Closer:
    """Puts END after the last event of each finished key of a spool.

    When a crowd of keys moves in step, one that stops halfway would end before any other had gone on, and
    could not be told from a whole one. Its END is held until half of the others have ended.
    """

    def __init__(self, keys: KeySpans, finished: Mask) -> None:
        tokens, counts = np.unique(keys.tokens[finished], return_counts=True)
        is_usual = finished & np.isin(keys.tokens, tokens[counts >= USUAL_SHARE * finished.sum()])
        usual = np.sort(keys.lasts[is_usual])
        is_crowd = len(usual) and (keys.firsts < usual[0]).sum() >= CROWD_KEYS
        is_held = finished & (keys.lasts < (usual[0] if is_crowd else 0))
        self.most_open_keys = keys.most_open(finished & ~is_held)
        self._ends, self._late_ends = np.sort(keys.lasts[finished & ~is_held]), np.sort(keys.lasts[is_held])
        # Spread out, since a run of them would soon be expected.
        self._releases = usual[np.linspace(len(usual) // 2, len(usual) - 1, is_held.sum(), dtype=np.int64)]
        self._held = Events.of([], [])

    def closed(self, events: Events, positions: Integers) -> Events:
        """`positions` are those of the events in the spool."""
        if (is_late := _among(positions, self._late_ends)).any():
            late = replace(events[is_late].ends(), times=None)
            self._held = Events.join([self._held, late]) if len(self._held) else late
        closed = with_ends(events, _among(positions, self._ends))
        if not len(self._held) or not len(due := self._releases[np.isin(self._releases, positions)]):
            return closed
        released, self._held = self._held[: len(due)], self._held[len(due) :]
        own_ends = np.flatnonzero(~closed.tokens.ends)[np.searchsorted(positions, due)] + 1
        return inserted(closed, own_ends + 1, released)


def _among(positions: Integers, chosen: Integers) -> Mask:
    """Both are sorted."""
    low, high = np.searchsorted(chosen, [positions[0], positions[-1] + 1]) if len(positions) else (0, 0)
    return np.isin(positions, chosen[low:high], kind="table" if high > low else None)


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
        closer = endings.closer(keys, finished)
        if earlier and flight and flight.over:
            yield Block(only_ends(earlier.source, flight.over))
        for stretch in spool.stretches():
            bookmark = bookmarks.popleft()[1] if stretch.stop == bookmarks[0][0] else b""
            yield Block(closer.closed(stretch.events, stretch.positions), bookmark, running=running)
