"""Finds which of a table's events a substrate has learned already, from the bookmarks left by then."""

from functools import cache, partial
from typing import NamedTuple

import numpy as np

from reverie.clients.blocks import Integers, Mask
from reverie.clients.feed import table_format_1
from reverie.clients.feed.table_loading import LoadedTable
from reverie.clients.feed.table_marks import Marker, changed, count_learned, read_mark
from reverie.clients.feed.table_windows import Hashes, Prints, Window, among, tally, total
from reverie.clients.sources.files import EditedFile

ENOUGH_SHARED_EVENTS = 20  # two tables that share this many, to the microsecond, are versions of one
# A table is refused if more rows than these two allow were changed, or added where they cannot be told apart.
FEW_UNTOLD_ROWS = 20
MAX_UNTOLD_SHARE = 0.02
_MAX_PAIRED_ROWS = 10_000  # among more, two hashes may have the right sum by chance


class Learned(NamedTuple):
    """The masks are of the table's events, in order of time."""

    known: Mask
    completed: Mask  # those of the known ones that had no time when they were learned
    marker: Marker | Window  # describes all that was learned
    late: Mask  # those of the others that are from before the latest time learned
    has_rolled: bool = False  # the table has dropped events that an earlier version had
    untold: int = 0  # of the known ones, about so many were changed, or added where they cannot be told apart
    basis: bytes = b""  # the bookmark that showed all this, if the table has times


def find_learned(table: LoadedTable, bookmark: bytes, others: list[bytes], planned: list[bytes]) -> Learned:
    """Raises EditedFile if what is new cannot be told.

    `bookmark` is of a table of this name. The `planned` ones will be left by other parts of the same feed.
    """
    spool, own = table.spool, Window.read(bookmark)
    if own and not table.is_timed:
        raise changed(own.events)
    if spool.count and table.is_timed and (found := _by_windows(table, bookmark, others + planned)):
        if isinstance(found.marker, Window) and found.marker.has_readings == bool(table.layout.metrics):
            return found
        return found._replace(marker=marker_of(table, found.known & ~found.completed))
    own_mark, stored = read_mark(bookmark), set(filter(None, map(read_mark, [bookmark, *others])))
    marks = {mark for mark in (*stored, *map(read_mark, planned)) if mark and not mark.timed}
    known, has_rolled, refusal = np.zeros(spool.count, np.bool_), False, None
    try:
        known[: count_learned(spool, own_mark, marks) if marks else 0] = True
    except EditedFile as error:
        refusal = error
    if not known.any():
        known, has_rolled = table_format_1.find_known(table, own_mark, stored)
    if refusal and not known.any():
        raise refusal
    return Learned(known, np.zeros_like(known), marker_of(table, known), np.zeros_like(known), has_rolled)


def marker_of(table: LoadedTable, chosen: Mask, before: Marker | Window | None = None) -> Marker | Window:
    marker = before or (Window(has_readings=bool(table.layout.metrics)) if table.is_timed else Marker())
    for stretch in table.spool.stretches() if chosen.any() else ():
        if (some := chosen[stretch.start : stretch.stop]).any():
            marker = marker.after(stretch.only(some))
    return marker


def _prints(table: LoadedTable, has_readings: bool) -> Prints:
    parts = [Prints.of(stretch, has_readings) for stretch in table.spool.stretches()]
    return Prints._make(map(np.concatenate, zip(*parts, strict=True)))


def _by_windows(table: LoadedTable, own: bytes, others: list[bytes]) -> Learned | None:
    earliest, latest = ((time + 500) // 1000 for time in (table.spool.earliest, table.spool.latest))
    windows = {
        bookmark: window
        for bookmark in (own, *others)
        if (window := Window.read(bookmark))
        # One that knows no numbers could be any machine's, so it serves only for want of the table's own.
        and (window.has_readings == bool(table.layout.metrics) or bookmark == own or not own)
        and (not window.ties or (earliest <= window.latest and window.first_bucket << window.shift <= latest))
    }
    prints_of, best = cache(partial(_prints, table)), None
    sorted_hashes = cache(lambda has_readings: np.sort(prints_of(has_readings).hashes))
    if (window := windows.get(own)) and (match := Match(window, prints_of(window.has_readings))).is_whole:
        return match.learned(own)
    for bookmark, window in sorted(
        windows.items(), key=lambda each: (each[1].latest, each[1].events), reverse=True
    ):
        prints, is_own = prints_of(window.has_readings), bookmark == own
        if not is_own and _shares_nothing_recent(window, prints.ticks, sorted_hashes(window.has_readings)):
            continue
        match = Match(window, prints)
        # Idle machines agree on most of their readings, so another's bookmark must agree on all.
        is_related = match.is_related and (is_own or not table.layout.metrics or match.agrees)
        if is_related and match.is_whole:
            return match.learned(bookmark)
        # An older bookmark that does not fit was overruled when the newer one was fed.
        if best is None and (is_related or (is_own and earliest < window.latest)):
            best = match, bookmark
    if best and not (best[0].fits and best[0].is_related):
        raise changed(best[0].window.events)
    return best[0].learned(best[1]) if best else None


def _shares_nothing_recent(window: Window, ticks: Integers, sorted_hashes: Hashes) -> bool:
    """A quick look, as each of a table's many parts meets the bookmarks of all the others."""
    first, stop = ticks.searchsorted([window.horizon, window.latest], "right")
    recent = window.recent["hash"]
    is_shared = sorted_hashes.take(sorted_hashes.searchsorted(recent), mode="clip") == recent
    return bool(
        stop - first >= min(ENOUGH_SHARED_EVENTS, len(ticks) / 2) and len(recent) and not is_shared.any()
    )


class Match:
    """A table beside a window, which lists its latest events one by one and sums up the rest in buckets."""

    def __init__(self, window: Window, prints: Prints) -> None:
        self.window, self._prints, ticks, timed = window, prints, prints.ticks, prints.timed
        known, completed = np.zeros((2, len(ticks)), np.bool_)
        self.known, self.completed, self.fits, self.untold = known, completed, True, 0
        listed = timed & (ticks > window.horizon) & (ticks <= window.latest)
        known[listed] = among(prints.hashes[listed], window.recent["hash"])
        known[~timed] = among(prints.steps[~timed], window.untimed["hash"])
        shared, compared = int(known.sum()), int(listed.sum())
        known |= np.where(timed, ticks <= window.horizon, ticks <= window.untimed_horizon)
        if window.ties and window.horizon == window.latest:
            # Too many to list, so they must come first, as before.
            tied = np.flatnonzero(timed & (ticks == window.latest))
            known[tied[window.ties :]] = False
            self.fits = not len(tied) or total(prints.hashes[tied[: window.ties]]) == window.ties_sum
        left = window.untimed["hash"][~among(window.untimed["hash"], prints.steps[~timed])]
        completed[timed & ~known] = among(prints.steps[timed & ~known], left)

        old = np.flatnonzero(known & timed)
        places = (ticks[old] >> window.shift) - window.first_bucket
        known[old[places < 0]] = False
        old, places = old[places >= 0], places[places >= 0]
        now, then = tally(places, prints.hashes[old], len(window.buckets)), window.buckets
        shared, compared = max(shared, int(now["count"][now == then].sum())), compared or len(old)
        self.is_related = shared >= min(ENOUGH_SHARED_EVENTS, max(compared / 2, 1))
        differing = np.flatnonzero((now != then) & (now["count"] >= then["count"]))
        is_early = timed & ~completed & (ticks < window.latest)
        self.agrees = not len(differing) and known[is_early].all()
        if self.is_related:
            self._find_added(old, places, now, differing)
            self._find_changed(listed)
        self.fits &= self.untold <= max(FEW_UNTOLD_ROWS, MAX_UNTOLD_SHARE * len(old))
        self.late = is_early & ~known
        known |= completed

    @property
    def is_whole(self) -> bool:
        return self.is_related and self.fits and not self.untold and bool(self.known.all())

    def _find_added(self, old: Integers, places: Integers, now: np.ndarray, differing: Integers) -> None:
        """A bucket's surplus is in the difference of its sums. If not found, it is accepted as it is now."""
        buckets = self.window.buckets.copy()
        for place in differing:
            rows = old[slice(*np.searchsorted(places, [place, place + 1]))]
            count, wanted = (
                int(now[place][field]) - int(buckets[place][field]) for field in ("count", "sum")
            )
            if len(added := _with_sum(self._prints.hashes[rows], count, wanted % 2**32)):
                self.known[rows[added]] = False
            else:
                self.untold, buckets[place] = self.untold + max(count, 1), now[place]
        self.window = self.window._replace(buckets=buckets)

    def _find_changed(self, listed: Mask) -> None:
        """A row that stands where a learned one of the same time has gone is that one, changed."""
        window, prints = self.window, self._prints
        gone = window.recent["tick"][~among(window.recent["hash"], prints.hashes[listed])]
        # More events may come with the latest time, but a reading that differs there has been revised.
        rows = np.flatnonzero(
            listed & ~self.known & ~self.completed & (prints.ticks < window.latest + window.has_readings)
        )
        if len(rows := rows[among(prints.ticks[rows], gone)]):
            self.known[rows], self.untold = True, self.untold + len(rows)
            self.window = window.with_timed(prints.only(rows))

    def learned(self, bookmark: bytes) -> Learned:
        has_rolled = bool(self.known.sum() < self.window.events)
        return Learned(self.known, self.completed, self.window, self.late, has_rolled, self.untold, bookmark)


def _with_sum(hashes: Hashes, count: int, wanted: int) -> Integers:
    """The places of one or two hashes that have this sum, or else none."""
    if count == 1:
        return np.flatnonzero(hashes == wanted)[-1:]
    if count == 2 and len(hashes) <= _MAX_PAIRED_ROWS:
        pair = np.flatnonzero(np.isin(np.uint32(wanted) - hashes, hashes))
        if len(pair) == 2 and total(hashes[pair]) == wanted:
            return pair
    return np.zeros(0, np.int64)
