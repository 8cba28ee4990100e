"""The bookmark of a table with no times: a digest of its first events. Format 1 has these for timed ones too.

A bookmark describes events, in the order in which they were fed, and not bytes. So an export is known again
under another name, or with other separators.
"""

import hashlib
import struct
import zlib
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from reverie.clients.formats.tables.times import EARLIEST_EPOCH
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
    timed: bool
    latest: int  # the last one's time...
    last: int  # ...and its hash


def read_mark(bookmark: bytes) -> TableMark | None:
    ours = len(bookmark) == LAYOUT.size and bookmark.startswith(MAGIC)
    return TableMark(*LAYOUT.unpack(bookmark)[1:]) if ours else None


class Marker:
    """Takes a table's events in order, and can make a bookmark after any run of them."""

    def __init__(self) -> None:
        self._digest, self._opening = hashlib.sha256(), hashlib.sha256()
        self.mark = TableMark(0, b"", b"", False, 0, 0)

    def after(self, stretch: Stretch) -> "Marker":
        hashes, after = _hashes(stretch), Marker()
        after._digest, after._opening = self._digest.copy(), self._opening.copy()
        after._digest.update(hashes.tobytes())
        after._opening.update(hashes[: max(OPENING_EVENTS - self.mark.events, 0)].tobytes())
        digests = after._digest.digest()[:16], after._opening.digest()[:16]
        count = self.mark.events + len(hashes)
        after.mark = TableMark(count, *digests, False, int(stretch.order[-1]), int(hashes[-1]))
        return after

    def bookmark(self) -> bytes:
        return LAYOUT.pack(MAGIC, *self.mark)


def _hashes(stretch: Stretch) -> NDArray[np.uint64]:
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


def count_learned(
    spool: Spool, timed: bool, own: TableMark | None, marks: set[TableMark]
) -> tuple[int, bool]:
    """How many of the table's first events were fed before, and whether older ones have been dropped since.

    Raises EditedFile if the table has changed in another way.
    """

    def dated(mark: TableMark) -> bool:
        return timed and mark.timed and (mark.latest > EARLIEST_EPOCH) == (spool.latest > EARLIEST_EPOCH)

    marks = {mark for mark in marks if not (dated(mark) and spool.earliest > mark.latest)}
    if not marks:
        return 0, False
    marker, learned = Marker(), 0
    anchors: dict[TableMark, int] = {}  # how many events there are up to each one's last
    for stop in sorted({min(mark.events, spool.count) for mark in marks} | {spool.count}):
        for stretch in spool.stretches(marker.mark.events, stop):
            marker = marker.after(stretch)
            for mark in marks:
                if dated(mark) and stretch.order[0] <= mark.latest <= stretch.order[-1]:
                    found = np.flatnonzero((_hashes(stretch) == mark.last) & (stretch.order == mark.latest))
                    if len(found):
                        anchors[mark] = stretch.start + int(found[-1]) + 1
        same = {mark for mark in marks if mark.digest == marker.mark.digest}
        if any(mark == own or mark in anchors or not dated(mark) for mark in same):
            learned = stop
        marks -= same
    alike = {mark for mark in marks if mark.opening == marker.mark.opening}
    related = [
        mark for mark in marks if mark == own or mark in anchors or (mark in alike and not dated(mark))
    ]
    # A shorter mark that does not fit was overruled when the longer one that does was fed.
    newest = max(related, key=lambda mark: (mark.latest, mark.events), default=None)
    if newest is None or newest.events < learned or learned == spool.count:
        return learned, False
    if newest not in alike and anchors.get(newest, newest.events) < newest.events:
        return anchors[newest], True
    raise changed(newest.events)
