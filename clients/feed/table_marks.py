"""Finds how much of a table a stored substrate has learned already, from the bookmarks left by then.

A bookmark describes events, in the order in which they were fed, and not bytes. So an export is known again
under another name, with other separators, or with later events between its old rows.
"""

import hashlib
import struct
import zlib
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from reverie.clients.blocks import Block
from reverie.clients.feed.input import History
from reverie.clients.sources.files import EditedFile
from reverie.clients.transforms.spool import Spool, Stretch
from reverie.substrate import Events
from reverie.substrate.stream.texts import Texts

MAGIC = b"table1"  # stored: a change to the layout or the hashes needs a new one beside it
LAYOUT = struct.Struct("<6sq16s16s?qQ")
OPENING_EVENTS = 100


class TableMark(NamedTuple):
    """Describes the first events of a table. It holds no text, because `forget` cannot look inside."""

    events: int
    digest: bytes  # of their keys and tokens
    opening: bytes  # the same, of the first OPENING_EVENTS
    timed: bool
    latest: int  # the last one's time...
    last: int  # ...and its hash


def read_mark(bookmark: bytes) -> TableMark | None:
    ours = len(bookmark) == LAYOUT.size and bookmark.startswith(MAGIC)
    return TableMark(*LAYOUT.unpack(bookmark)[1:]) if ours else None


class Marker:
    """Takes a table's events in order, and can make a bookmark after any run of them."""

    def __init__(self, timed: bool) -> None:
        self.digest, self.opening = hashlib.sha256(), hashlib.sha256()
        self.mark = TableMark(0, b"", b"", timed, 0, 0)

    def add(self, stretch: Stretch) -> NDArray[np.uint64]:
        keys, tokens = stretch.events.keys, stretch.events.tokens
        hashes = (checksums(tokens) | (0 if keys is None else checksums(keys) << np.uint64(32))).astype("<u8")
        self.digest.update(hashes.tobytes())
        self.opening.update(hashes[: max(OPENING_EVENTS - stretch.start, 0)].tobytes())
        digests = self.digest.digest()[:16], self.opening.digest()[:16]
        self.mark = TableMark(
            stretch.stop, *digests, self.mark.timed, int(stretch.order[-1]), int(hashes[-1])
        )
        return hashes

    def bookmark(self) -> bytes:
        return LAYOUT.pack(MAGIC, *self.mark)

    def copy(self) -> "Marker":
        twin = Marker(self.mark.timed)
        twin.digest, twin.opening, twin.mark = self.digest.copy(), self.opening.copy(), self.mark
        return twin

    def stamp(self, stretch: Stretch, events: Events) -> Block:
        """Adds the stretch, and gives its events a bookmark for wherever the feeder may cut them."""
        before = self.copy()
        self.add(stretch)

        def bookmark_at(stop: int) -> bytes:
            marker = before.copy()
            marker.add(stretch.head(int((~events.tokens.ends[:stop]).sum())))
            return marker.bookmark()

        return Block(events, self.bookmark(), bookmark_at)


def checksums(texts: Texts) -> NDArray[np.uint64]:
    column = texts.column()
    return np.fromiter(map(zlib.crc32, map(str.encode, column.values)), np.uint64)[column.indexes]


def count_learned(spool: Spool, timed: bool, history: History) -> int:
    """How many of the table's first events were fed before. Raises EditedFile if that is not all of them."""
    own = read_mark(history.bookmark)
    marks = {mark for mark in (own, *map(read_mark, history.others())) if mark}
    marks = {mark for mark in marks if not (timed and mark.timed and spool.earliest > mark.latest)}
    if not marks:
        return 0
    marker = Marker(timed)
    learned, overlapping = 0, {own} & marks
    for stop in sorted({min(mark.events, spool.count) for mark in marks} | {spool.count}):
        for stretch in spool.stretches(marker.mark.events, stop):
            hashes = marker.add(stretch)
            near = (mark for mark in marks if timed and stretch.order[0] <= mark.latest <= stretch.order[-1])
            overlapping |= {mark for mark in near if mark.last in hashes[stretch.order == mark.latest]}
        same = {mark for mark in marks if mark.digest == marker.mark.digest}
        if same:
            learned, marks = stop, marks - same
    overlapping |= {mark for mark in marks if mark.opening == marker.mark.opening}
    # A shorter mark that does not fit was overruled when the longer one that does was fed.
    changed = [mark.events for mark in marks & overlapping if mark.events >= learned]
    if changed and learned < spool.count:
        raise EditedFile(
            f"{max(changed):,} events of an earlier version were learned, and this one does not just carry "
            "on from them: rows were changed, removed or added among them, so nothing was fed"
        )
    return learned
