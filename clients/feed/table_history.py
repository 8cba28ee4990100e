"""Finds which of a table's events a substrate has learned already, from the bookmarks left by then."""

from collections.abc import Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from reverie.clients.blocks import NO_ORDER, Integers, Mask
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
_MAX_TRIED = 100  # of the pairs that have it. Rows that are all alike make many.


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


def check_unlearned(tables: Sequence[tuple[LoadedTable, Learned]], stored: list[bytes]) -> None:
    """Raises EditedFile if the rows of an earlier table have been dealt out among these, and seem new."""
    windows = {each: window for each in stored if (window := Window.read(each)) and not window.has_readings}
    latest = max((window.latest for window in windows.values()), default=NO_ORDER)
    seem_new = {}
    for at, (table, learned) in enumerate(tables):
        if (
            table.is_timed
            and table.layout.token
            and table.spool.earliest // 1000 <= latest
            and not learned.known.all()
        ):
            seem_new[at] = _prints(table, False).hashes[~learned.known]
    hashes = np.sort(np.concatenate([np.zeros(0, np.uint32), *seem_new.values()]))
    for bookmark, window in windows.items() if len(hashes) else ():
        is_basis = len(tables) == 1 and tables[0][1].basis == bookmark
        if not is_basis and _count_recent(window, hashes) >= min(
            ENOUGH_SHARED_EVENTS, len(window.recent) / 2 + 1
        ):
            raise changed(window.events)


def _count_recent(window: Window, sorted_hashes: Hashes) -> int:
    """How many of its latest events are among these."""
    recent = window.recent["hash"]
    return int((sorted_hashes.take(sorted_hashes.searchsorted(recent), mode="clip") == recent).sum())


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
    prints_of, found = cache(partial(_prints, table)), list[tuple[Match, bytes]]()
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
        if is_related or (is_own and earliest < window.latest):
            found.append((match, bookmark))
    if not found:
        return None
    # The newest decides, as it overruled the others. But a table may also join several that came end to end.
    (best, bookmark), prints = found[0], prints_of(found[0][0].window.has_readings)
    start = (best.window.first_bucket + 1) << best.window.shift
    before = [each for each, _ in found[1:] if each.is_related and each.window.latest < start]
    if before:
        best = Match(windows[bookmark], prints, np.any([each.known for each in before], axis=0))
    if not (best.fits and best.is_related):
        raise changed(best.window.events)
    return best.learned(bookmark)


def _shares_nothing_recent(window: Window, ticks: Integers, sorted_hashes: Hashes) -> bool:
    """A quick look, as each of a table's many parts meets the bookmarks of all the others."""
    first, stop = ticks.searchsorted([window.horizon, window.latest], "right")
    has_many = stop - first >= min(ENOUGH_SHARED_EVENTS, len(ticks) / 2)
    return bool(has_many and len(window.recent) and not _count_recent(window, sorted_hashes))


class Match:
    """A table beside a window, which lists its latest events one by one and sums up the rest in buckets."""

    def __init__(self, window: Window, prints: Prints, elsewhere: Mask | None = None) -> None:
        """Other windows account for the events that are `elsewhere`."""
        self.window, self._prints, ticks, timed = window, prints, prints.ticks, prints.timed
        known, completed = np.zeros((2, len(ticks)), np.bool_)
        self.known, self.completed, self.fits, self.untold = known, completed, True, 0
        elsewhere = np.zeros_like(known) if elsewhere is None else elsewhere
        listed = timed & ~elsewhere & (ticks > window.horizon) & (ticks <= window.latest)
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

        old = np.flatnonzero(known & timed & ~elsewhere)
        places = (ticks[old] >> window.shift) - window.first_bucket
        known[old[places < 0]] = False
        old, places = old[places >= 0], places[places >= 0]
        now, then = tally(places, prints.hashes[old], len(window.buckets)), window.buckets
        shared, compared = max(shared, int(now["count"][now == then].sum())), compared or len(old)
        self.is_related = shared >= min(ENOUGH_SHARED_EVENTS, max(compared / 2, 1))
        differing = np.flatnonzero((now != then) & (now["count"] >= then["count"]))
        is_early = timed & ~completed & ~elsewhere & (ticks < window.latest)
        self.agrees = not len(differing) and known[is_early].all()
        if self.is_related:
            self._find_added(old, places, now, differing)
            self._find_changed(listed)
        # What is older than the window may have been learned from an export that it knows nothing of.
        too_early = int((is_early & (ticks < window.first_bucket << window.shift)).sum())
        self.fits &= self.untold + too_early <= max(FEW_UNTOLD_ROWS, MAX_UNTOLD_SHARE * len(old))
        self.late = is_early & ~known
        known |= completed | elsewhere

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
            if len(added := _with_sum(self._prints.only(rows), count, wanted % 2**32)):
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


def _with_sum(prints: Prints, count: int, wanted: int) -> Integers:
    """The places of so many rows whose hashes have this sum, or else none.

    Of all the choices, only the likely are tried: the file's last rows, or one or two runs of rows.
    A run is one row, or the rows of a key from one on.
    """
    last = np.argsort(prints.rows)[len(prints.rows) - count :]
    if total(prints.hashes[last]) == wanted:
        return last
    order = np.argsort(prints.keys, kind="stable")
    places, sums = np.arange(len(order)), np.append(np.uint32(0), np.cumsum(prints.hashes[order], dtype="u4"))
    ends = np.searchsorted(prints.keys[order], prints.keys[order], "right")
    is_long = ends > places + 1
    # The first run is empty, so that one alone makes a pair with it.
    starts, stops = np.r_[0, places, places[is_long]], np.r_[0, places + 1, ends[is_long]]
    runs = (stops - starts) << 32 | (sums[stops] - sums[starts])
    needs = (count - (stops - starts)) << 32 | (np.uint32(wanted) - (sums[stops] - sums[starts]))
    found = {}
    for one in np.flatnonzero(np.isin(needs, runs if len(order) <= _MAX_PAIRED_ROWS else 0))[:_MAX_TRIED]:
        other = np.flatnonzero(runs == needs[one])[-1]
        if (
            len(rows := np.union1d(order[starts[one] : stops[one]], order[starts[other] : stops[other]]))
            == count
        ):
            found[np.sort(prints.hashes[rows]).tobytes()] = rows
    return found.popitem()[1] if len(found) == 1 else np.zeros(0, np.int64)
