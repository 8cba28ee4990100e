"""The bookmark of a table with no times: a digest of its first events.

A bookmark describes events, in the order in which they were fed, and not bytes. So an export is known again
under another name, or with other separators.
"""

import hashlib
import struct
import zlib
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from reverie.clients.sources.files import EditedFile
from reverie.clients.transforms.spool import Spool, Stretch
from reverie.substrate.stream.texts import Texts

MAGIC = b"table1"  # stored: a change to the layout or the hashes needs a new one beside it
LAYOUT = struct.Struct("<6sq16s16s?qQ")
OPENING_EVENTS = 100


class TableMark(NamedTuple):
    """Describes the first events of a table. It holds no text, because `forget` cannot look inside."""

    events: int
    digest: bytes  # of their keys and tokens
    opening: bytes  # the same, of the first OPENING_EVENTS
    timed: bool = False  # only `table_format_1` knows these three
    latest: int = 0
    last: int = 0


def read_mark(bookmark: bytes) -> TableMark | None:
    ours = len(bookmark) == LAYOUT.size and bookmark.startswith(MAGIC)
    return TableMark(*LAYOUT.unpack(bookmark)[1:]) if ours else None


class Marker:
    """Takes a table's events in order, and can make a bookmark after any run of them."""

    def __init__(self) -> None:
        self._digest, self._opening = hashlib.sha256(), hashlib.sha256()
        self.mark = TableMark(0, b"", b"")

    def after(self, stretch: Stretch) -> "Marker":
        hashes, after = hashes_of(stretch), Marker()
        after._digest, after._opening = self._digest.copy(), self._opening.copy()
        after._digest.update(hashes.tobytes())
        after._opening.update(hashes[: max(OPENING_EVENTS - self.mark.events, 0)].tobytes())
        digests = after._digest.digest()[:16], after._opening.digest()[:16]
        after.mark = TableMark(self.mark.events + len(hashes), *digests)
        return after

    def bookmark(self) -> bytes:
        return LAYOUT.pack(MAGIC, *self.mark)


def hashes_of(stretch: Stretch) -> NDArray[np.uint64]:
    keys, tokens = stretch.events.keys, stretch.events.tokens
    return (_checksums(tokens) | (0 if keys is None else _checksums(keys) << np.uint64(32))).astype("<u8")


def _checksums(texts: Texts) -> NDArray[np.uint64]:
    column = texts.column()
    return np.fromiter(map(zlib.crc32, map(str.encode, column.values)), np.uint64)[column.indexes]


def changed(events: int) -> EditedFile:
    return EditedFile(
        f"{events:,} events of an earlier version were learned, and this one does not just carry "
        "on from them: rows were changed or added among them, so nothing was fed"
    )


def compare(spool: Spool, marks: set[TableMark]) -> tuple[set[TableMark], set[TableMark]]:
    """The marks that describe the table's first events, and those of the rest that open as it does."""
    marker, fitting = Marker(), set()
    for stop in sorted(
        {min(mark.events, spool.count) for mark in marks} | {min(OPENING_EVENTS, spool.count)}
    ):
        for stretch in spool.stretches(marker.mark.events, stop):
            marker = marker.after(stretch)
        fitting |= {mark for mark in marks if mark.digest == marker.mark.digest}
    return fitting, {mark for mark in marks - fitting if mark.opening == marker.mark.opening}


def count_learned(spool: Spool, own: TableMark | None, marks: set[TableMark]) -> int:
    """How many of the table's first events were fed before. Raises EditedFile if those have changed."""
    fitting, alike = compare(spool, marks)
    learned = max((mark.events for mark in fitting), default=0)
    # A shorter mark that does not fit was overruled when the longer one that does was fed.
    longest = max((mark.events for mark in marks - fitting if mark == own or mark in alike), default=-1)
    if longest >= learned and learned < spool.count:
        raise changed(longest)
    return learned
