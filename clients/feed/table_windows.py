"""The bookmark of a table with times: a summary of every event learned from it and its earlier versions.

A later export may have dropped any of those, as "the last 90 days" does. What comes after the latest of them
is new. The rest is checked against the summary, to find the rows that were added among them.
"""

import struct
import zlib
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from reverie.clients.blocks import NO_ORDER, Integers, Mask
from reverie.clients.transforms.spool import Stretch
from reverie.substrate.arithmetic import GOLDEN
from reverie.substrate.meanings import COUNTER, INSTANCE, SERVICE, VALUE
from reverie.substrate.stream.texts import Texts

# Stored: a change to the layout or the hashes needs a new one beside them. The second hashes readings too.
MAGICS = b"table2", b"table3"
# A substrate has room for 16 MB of bookmarks, so one is kept to about 3 KB.
BUCKETS = 128
RECENT_EVENTS = 256
MAX_LISTED_EVENTS = 1500  # of those that share the latest time, and of those that have none
_HEAD = struct.Struct("<8q3H")
_LISTED = np.dtype([("tick", "<i8"), ("hash", "<u4")])
_BUCKET = np.dtype([("count", "<u4"), ("sum", "<u4")])

Hashes = NDArray[np.uint32]


class Prints(NamedTuple):
    """What tells events apart."""

    ticks: Integers  # microseconds: a time that is written as a float has no more
    timed: Mask
    steps: Hashes  # of the key and token
    hashes: Hashes  # of those and the time
    keys: Hashes
    rows: Integers  # their places in the file

    @classmethod
    def of(cls, stretch: Stretch, has_readings: bool) -> "Prints":
        """Two machines may have the same metrics at the same times, so readings count their numbers too."""
        events, ticks = stretch.events, (stretch.order + 500) // 1000
        steps = _mixed(events.tokens.hashes)
        steps = steps if events.keys is None else _mixed(steps ^ events.keys.hashes)
        if has_readings:
            numbers = np.zeros(len(ticks))
            for name in (SERVICE, INSTANCE, VALUE, COUNTER):
                if isinstance(column := events.attributes.get(name), Texts):
                    steps = _mixed(steps ^ column.hashes)
                elif column is not None:
                    numbers += np.nan_to_num(column)
            steps = _mixed(steps ^ numbers.view(np.uint64))
        hashes = _mixed(steps ^ ticks.view(np.uint64)).astype("<u4")
        keys = (events.tokens if events.keys is None else events.keys).hashes.astype("<u4")
        return cls(ticks, stretch.timed, steps.astype("<u4"), hashes, keys, stretch.rows)

    def only(self, at: Mask | Integers | slice) -> "Prints":
        return Prints._make(column[at] for column in self)


def _mixed(hashes: NDArray[np.uint64]) -> NDArray[np.uint64]:
    for _ in range(2):
        hashes = (hashes ^ (hashes >> np.uint64(29))) * GOLDEN
    return hashes ^ (hashes >> np.uint64(32))


class Window(NamedTuple):
    events: int = 0
    latest: int = NO_ORDER
    ties: int = 0  # how many events have the latest time...
    ties_sum: int = 0  # ...and the sum of their hashes
    horizon: int = NO_ORDER  # `recent` lists every event after this
    untimed_horizon: int = NO_ORDER  # likewise for `untimed`
    shift: int = 0  # a bucket spans 2 ** shift ticks...
    first_bucket: int = 0  # ...and the first one starts this many spans after 1970
    buckets: NDArray[np.void] = np.zeros(0, _BUCKET)
    recent: NDArray[np.void] = np.zeros(0, _LISTED)
    untimed: NDArray[np.void] = np.zeros(0, _LISTED)
    has_readings: bool = False

    def bookmark(self) -> bytes:
        *numbers, buckets, recent, untimed, has_readings = self
        head = _HEAD.pack(*numbers, len(buckets), len(recent), len(untimed))
        return MAGICS[has_readings] + zlib.compress(
            head + buckets.tobytes() + recent.tobytes() + untimed.tobytes()
        )

    @classmethod
    @lru_cache(maxsize=4096)  # each part of a table looks at the bookmarks of all
    def read(cls, bookmark: bytes) -> "Window | None":
        if not bookmark.startswith(MAGICS):
            return None
        data = zlib.decompress(bookmark[len(MAGICS[0]) :])
        *numbers, buckets, recent, _ = _HEAD.unpack_from(data)
        listed = np.frombuffer(data, _LISTED, offset=_HEAD.size + buckets * _BUCKET.itemsize)
        counts = np.frombuffer(data, _BUCKET, buckets, _HEAD.size)
        return cls._make([*numbers, counts, listed[:recent], listed[recent:], bookmark.startswith(MAGICS[1])])

    def after(self, stretch: Stretch, completed: Mask | None = None) -> "Window":
        """With these events too. Those that are `completed` were counted before, when they had no time."""
        prints, untimed = Prints.of(stretch, self.has_readings), self.untimed
        if completed is not None:
            untimed = untimed[~among(untimed["hash"], prints.steps[completed])]
        blank = prints.only(~prints.timed)
        untimed, horizon = _listed(untimed, blank.ticks, blank.steps, MAX_LISTED_EVENTS, self.untimed_horizon)
        events = self.events + len(prints.ticks) - (0 if completed is None else int(completed.sum()))
        window = self._replace(events=events, untimed=untimed, untimed_horizon=horizon)
        return window.with_timed(prints.only(prints.timed)) if prints.timed.any() else window

    def with_timed(self, prints: Prints) -> "Window":
        latest = max(self.latest, int(prints.ticks[-1]))
        ties, ties_sum = (self.ties, self.ties_sum) if latest == self.latest else (0, 0)
        tied = prints.hashes[prints.ticks == latest]
        ties, ties_sum = ties + len(tied), (ties_sum + total(tied)) % 2**32
        most = min(RECENT_EVENTS + ties, MAX_LISTED_EVENTS)
        recent, horizon = _listed(self.recent, prints.ticks, prints.hashes, most, self.horizon)
        starts = (self.first_bucket + np.arange(len(self.buckets))) << self.shift
        earliest, shift = int(starts.min(initial=prints.ticks[0])), self.shift
        while (latest >> shift) - (earliest >> shift) >= BUCKETS:
            shift += 1
        first = earliest >> shift
        buckets = tally((prints.ticks >> shift) - first, prints.hashes, (latest >> shift) - first + 1)
        for field in ("count", "sum"):
            np.add.at(buckets[field], (starts >> shift) - first, self.buckets[field])
        window = self._replace(latest=latest, ties=ties, ties_sum=ties_sum, recent=recent, horizon=horizon)
        return window._replace(shift=shift, first_bucket=first, buckets=buckets)


def _listed(
    old: NDArray[np.void], ticks: Integers, hashes: Hashes, most: int, horizon: int
) -> tuple[NDArray[np.void], int]:
    """The latest `most` of the old and the new, and the latest time of any that was ever left off."""
    new = np.rec.fromarrays([ticks[-most - 1 :], hashes[-most - 1 :]], dtype=_LISTED).view(np.ndarray)
    both = np.concatenate([old, new.astype(_LISTED)])
    both = both[np.argsort(both["tick"], kind="stable")]
    return both[-most:], int(both["tick"][:-most].max(initial=horizon))


def total(hashes: Hashes) -> int:
    return int(hashes.sum(dtype=np.uint32))


def tally(places: Integers, hashes: Hashes, count: int) -> NDArray[np.void]:
    sums, buckets = np.zeros(count, np.uint32), np.zeros(count, _BUCKET)
    np.add.at(sums, places, hashes)
    buckets["count"], buckets["sum"] = np.bincount(places, minlength=count), sums
    return buckets


def among(hashes: NDArray[np.integer], pool: NDArray[np.integer]) -> Mask:
    """Which have a twin in the pool. Each of the pool's stands for one of them, the earliest first."""
    found = np.isin(hashes, pool)
    places = np.flatnonzero(found)
    places, pool = places[np.argsort(hashes[places], kind="stable")], np.sort(pool)
    ordered = hashes[places]
    twins = np.searchsorted(pool, ordered, "right") - np.searchsorted(pool, ordered)
    found[places] = np.arange(len(places)) - np.searchsorted(ordered, ordered) < twins
    return found
