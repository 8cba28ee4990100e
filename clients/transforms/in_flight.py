"""Which keys at the end of a growing log may still go on, and which of those from earlier runs are over.

A key may go on if its last token has ever been followed by another, and keys have been quiet for as long as
it has before going on. Quiet is counted in events, so a log needs no times.
"""

import math
import struct
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from reverie.clients.transforms.spool import KeySpans, Spool
from reverie.substrate.stream.texts import EMPTY_HASH, read

STUDIED_EVENTS = 1_000_000  # the last ones of a run
ENOUGH_GAPS = 10_000  # a run with this many says all there is to know, and its very longest are outliers
MARGIN = 30  # over the root of the number of gaps: how much longer than all of them the next one may be
# The state is stored in a bookmark, so it is small and holds only hashes.
MAX_TOKENS = 1000
MAX_KEYS = 2000
_HEAD = struct.Struct("<qqH")  # the longest gap, how many were seen, and the number of tokens
_WAITING = np.dtype([("key", "<u4"), ("quiet", "<u4"), ("line", "<u4")])


class Earlier(NamedTuple):
    source: str
    state: bytes  # what `InFlight` left in the last run
    open_keys: Callable[[], list[str]]


class InFlight:
    def __init__(self, earlier: Earlier, spool: Spool, keys: KeySpans) -> None:
        state = earlier.state or _HEAD.pack(0, 0, 0)
        self._longest, self._gaps, tokens = _HEAD.unpack_from(state)
        self._followed = np.frombuffer(state, "<u4", tokens, _HEAD.size)
        self._study(spool)
        reach = self._longest * (1 + MARGIN / math.sqrt(max(self._gaps, 1)))
        quiet = spool.count - 1 - keys.lasts
        self.stays_open = (quiet <= reach) & np.isin(_short(keys.tokens), self._followed)

        old = np.frombuffer(state, _WAITING, offset=_HEAD.size + self._followed.nbytes)
        old = old[~np.isin(old["key"], _short(keys.hashes))]
        old["quiet"] += min(spool.count, 1 << 31)
        # A log that has not grown at all has nothing in flight.
        waits = (old["quiet"] <= reach) & (spool.count > 0)
        new = np.rec.fromarrays([_short(keys.hashes), quiet, keys.lines], dtype=_WAITING)[self.stays_open]
        waiting = np.concatenate([new[np.argsort(new["quiet"])], old[waits]])
        self.count = len(waiting)
        self.over = _named(old[~waits], earlier.open_keys) if not waits.all() else {}
        head = _HEAD.pack(self._longest, self._gaps, len(self._followed))
        self.state = head + self._followed.tobytes() + waiting[:MAX_KEYS].tobytes()

    def _study(self, spool: Spool) -> None:
        columns = [
            (events.keys.hashes, events.tokens.hashes)
            for _, events, *_ in spool.stretches(max(spool.count - STUDIED_EVENTS, 0))
            if events.keys is not None
        ]
        if not columns:
            return
        keys, tokens = map(np.concatenate, zip(*columns, strict=True))
        by_key = np.argsort(keys, kind="stable")
        goes_on = (np.diff(keys[by_key]) == 0) & (keys[by_key[1:]] != EMPTY_HASH)
        gaps = np.diff(by_key)[goes_on]
        if len(gaps) >= ENOUGH_GAPS:
            self._longest, self._gaps = int(np.quantile(gaps, 1 - 1 / ENOUGH_GAPS)), len(gaps)
        else:
            self._longest, self._gaps = int(gaps.max(initial=self._longest)), self._gaps + len(gaps)
        followed, counts = np.unique(_short(tokens[by_key[:-1][goes_on]]), return_counts=True)
        known = np.concatenate([followed[np.argsort(-counts)], np.setdiff1d(self._followed, followed)])
        self._followed = known[:MAX_TOKENS]


def _short(hashes: NDArray[np.uint64]) -> NDArray[np.uint32]:
    return hashes.astype("<u4")


def _named(waiting: NDArray[np.void], open_keys: Callable[[], list[str]]) -> dict[str, int]:
    """Each one's last line. Those that something else has ended since are left out."""
    lines, names = dict(waiting[["key", "line"]].tolist()), open_keys()
    hashes = _short(read(names, "key").hashes).tolist()
    return {name: lines[short] for name, short in zip(names, hashes, strict=True) if short in lines}
