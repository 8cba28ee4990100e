"""Finds how much of a table a stored substrate has learned already, from the bookmarks left by then.

A bookmark describes events, in the order in which they were fed, and not bytes. So an export is known again
under another name, with other separators, or with later events between its old rows.
"""

import hashlib
import struct
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from reverie.clients.sources.events import Events
from reverie.clients.sources.tables.spool import Run, Spool
from reverie.substrate.errors import InvalidInput
from reverie.substrate.tokens import END_INDEX, Column

MAGIC = b"table1"  # stored: a change to the layout or the hashes needs a new one beside it
LAYOUT = struct.Struct("<6sq16s16s?qQ")
OPENING_EVENTS = 100


class ChangedFile(InvalidInput):
    """The table has events that were learned before, and they cannot be told from the new ones."""


@dataclass(frozen=True)
class Earlier:
    """What a stored substrate knows of earlier feeds."""

    bookmark: bytes  # left by the file of this name
    others: Iterable[bytes]  # left by any other source
    open_keys: Callable[[], Iterable[str]]


class Mark(NamedTuple):
    """Describes the first events of a table. It holds no text, because `forget` cannot look inside."""

    events: int
    digest: bytes  # of their keys and tokens
    opening: bytes  # the same, of the first OPENING_EVENTS
    timed: bool
    latest: int  # the last one's time...
    last: int  # ...and its hash


def read_mark(bookmark: bytes) -> Mark | None:
    ours = len(bookmark) == LAYOUT.size and bookmark.startswith(MAGIC)
    return Mark(*LAYOUT.unpack(bookmark)[1:]) if ours else None


class Marker:
    """Takes a table's events in order, and can make a bookmark after any run of them."""

    def __init__(self, timed: bool) -> None:
        self.digest, self.opening = hashlib.sha256(), hashlib.sha256()
        self.mark = Mark(0, b"", b"", timed, 0, 0)

    def add(self, run: Run) -> NDArray[np.uint64]:
        hashes = (checksums(run.keys) << np.uint64(32) | checksums(run.tokens)).astype("<u8")
        self.digest.update(hashes.tobytes())
        self.opening.update(hashes[: max(OPENING_EVENTS - run.start, 0)].tobytes())
        digests = self.digest.digest()[:16], self.opening.digest()[:16]
        self.mark = Mark(run.start + len(run), *digests, self.mark.timed, int(run.times[-1]), int(hashes[-1]))
        return hashes

    def bookmark(self) -> bytes:
        return LAYOUT.pack(MAGIC, *self.mark)

    def copy(self) -> "Marker":
        twin = Marker(self.mark.timed)
        twin.digest, twin.opening, twin.mark = self.digest.copy(), self.opening.copy(), self.mark
        return twin

    def stamp(self, run: Run, events: Events) -> Events:
        """Adds the run, and gives its events a bookmark for wherever the feeder may cut them."""
        before = self.copy()
        self.add(run)

        def bookmark_at(stop: int) -> bytes:
            marker = before.copy()
            marker.add(run.head(int((events.tokens.indexes[:stop] != END_INDEX).sum())))
            return marker.bookmark()

        return replace(events, bookmark=self.bookmark(), bookmark_at=bookmark_at)


def checksums(texts: Column) -> NDArray[np.uint64]:
    return np.fromiter(map(zlib.crc32, map(str.encode, texts.values)), np.uint64)[texts.indexes]


def count_learned(spool: Spool, timed: bool, earlier: Earlier) -> int:
    """How many of the table's first events were fed before. Raises ChangedFile if that is not all of them."""
    own = read_mark(earlier.bookmark)
    marks = {mark for mark in (own, *map(read_mark, earlier.others)) if mark}
    marks = {mark for mark in marks if not (timed and mark.timed and spool.earliest > mark.latest)}
    if not marks:
        return 0
    marker = Marker(timed)
    learned, overlapping = 0, {own} & marks
    for stop in sorted({min(mark.events, spool.count) for mark in marks} | {spool.count}):
        for run in spool.runs(marker.mark.events, stop):
            hashes = marker.add(run)
            near = (mark for mark in marks if timed and run.times[0] <= mark.latest <= run.times[-1])
            overlapping |= {mark for mark in near if mark.last in hashes[run.times == mark.latest]}
        same = {mark for mark in marks if mark.digest == marker.mark.digest}
        if same:
            learned, marks = stop, marks - same
    overlapping |= {mark for mark in marks if mark.opening == marker.mark.opening}
    # A shorter mark that does not fit was overruled when the longer one that does was fed.
    changed = [mark.events for mark in marks & overlapping if mark.events >= learned]
    if changed and learned < spool.count:
        raise ChangedFile(
            f"{max(changed):,} events of an earlier version were learned, and this one does not just carry "
            "on from them: rows were changed, removed or added among them, so nothing was fed"
        )
    return learned
