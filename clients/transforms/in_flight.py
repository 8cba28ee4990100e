"""Which keys at the end of a growing log may still go on, and which of those from earlier runs are over.

A key may go on if its last token has ever been followed by another, and keys have been quiet for as long as
it has before going on. Quiet is counted in events, or by the clock while the log does not grow.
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
STALE_SECONDS = 86_400  # a log that ends this long ago is not being written, whatever its time zone
# The longest gap in events, how many gaps were seen, the longest in seconds, when the log was last seen to
# grow, and the number of tokens.
_HEAD = struct.Struct("<qqddH")
_WAITING = np.dtype([("key", "<u4"), ("quiet", "<u4"), ("line", "<u4")])


class Earlier(NamedTuple):
    source: str
    state: bytes  # what `InFlight` left in the last run
    open_keys: Callable[[], list[str]]
    now: float


class InFlight:
    def __init__(self, earlier: Earlier, spool: Spool, keys: KeySpans) -> None:
        state = earlier.state or _HEAD.pack(0, 0, 0, 0, 0)
        self._longest, self._gaps, self._longest_seconds, self._grew_at, tokens = _HEAD.unpack_from(state)
        self._followed = np.frombuffer(state, "<u4", tokens, _HEAD.size)
        old = np.frombuffer(state, _WAITING, offset=_HEAD.size + self._followed.nbytes)
        self._study(spool, earlier.now)
        margin = 1 + MARGIN / math.sqrt(max(self._gaps, 1))
        reach = self._longest * margin
        quiet = spool.count - 1 - keys.lasts
        self.stays_open = (quiet <= reach) & np.isin(_short(keys.tokens), self._followed)

        old = old[~np.isin(old["key"], _short(keys.hashes))]
        old["quiet"] += min(spool.count, 1 << 31)
        is_active = spool.count > 0 or earlier.now - self._grew_at < self._longest_seconds * margin
        waits = (old["quiet"] <= reach) & is_active
        new = np.rec.fromarrays([_short(keys.hashes), quiet, keys.lines], dtype=_WAITING)[self.stays_open]
        waiting = np.concatenate([new[np.argsort(new["quiet"])], old[waits]])
        self.count = len(waiting)
        self.over = _named(old[~waits], earlier.open_keys) if not waits.all() else {}
        head = _HEAD.pack(
            self._longest, self._gaps, self._longest_seconds, self._grew_at, len(self._followed)
        )
        self.state = head + self._followed.tobytes() + waiting[:MAX_KEYS].tobytes()

    def _study(self, spool: Spool, now: float) -> None:
        columns = [
            (
                events.keys.hashes,
                events.tokens.hashes,
                np.full(len(events), np.nan) if events.times is None else events.times,
            )
            for _, events, *_ in spool.stretches(max(spool.count - STUDIED_EVENTS, 0))
            if events.keys is not None
        ]
        if not columns:
            return
        keys, tokens, times = map(np.concatenate, zip(*columns, strict=True))
        by_key = np.argsort(keys, kind="stable")
        goes_on = (np.diff(keys[by_key]) == 0) & (keys[by_key[1:]] != EMPTY_HASH)
        gaps, waits = np.diff(by_key)[goes_on], np.nan_to_num(np.diff(times[by_key])[goes_on])
        self._longest_seconds = min(float(waits.max(initial=self._longest_seconds)), STALE_SECONDS)
        self._grew_at = now if (times > now - STALE_SECONDS).any() else 0.0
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
