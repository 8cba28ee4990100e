"""Finds which of a table's events a stored substrate has learned already, from the bookmarks left by then."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from reverie.clients.blocks import Mask
from reverie.clients.feed.input import History
from reverie.clients.feed.table_loading import LoadedTable
from reverie.clients.feed.table_marks import Marker, TableMark, changed, count_learned, read_mark
from reverie.clients.feed.table_windows import Prints, Window, among, tally, total
from reverie.clients.sources.files import EditedFile

ENOUGH_SHARED_EVENTS = 20  # two tables that share this many, to the microsecond, are versions of one


class Learned(NamedTuple):
    """The masks are of the table's events, in order of time."""

    known: Mask
    completed: Mask  # those of the known ones that had no time when they were learned
    marker: Marker | Window  # describes all that was learned
    has_rolled: bool = False  # the table has dropped events that an earlier version had


class Match(NamedTuple):
    learned: Learned
    window: Window
    fits: bool  # no event is hidden among the known ones
    is_related: bool


def find_learned(table: LoadedTable, history: History, as_written: Callable[[], LoadedTable]) -> Learned:
    """Raises EditedFile if what is new cannot be told. `as_written` loads the table as format 1 saw it."""
    bookmarks, spool = [history.bookmark, *history.others()], table.spool
    own = Window.read(history.bookmark)
    if own and not table.is_timed:
        raise changed(own.events)
    if table.is_timed and (found := _by_windows(table, own, bookmarks[1:])):
        return found
    known, has_rolled = np.zeros(spool.count, np.bool_), False
    if marks := {mark for mark in map(read_mark, bookmarks) if mark}:
        has_rolled = _by_marks(table, read_mark(history.bookmark), marks, as_written, known)
    marker = Window() if table.is_timed else Marker()
    for stretch in spool.stretches() if known.any() else ():
        if (old := known[stretch.start : stretch.stop]).any():
            marker = marker.after(stretch.only(old))
    return Learned(known, np.zeros_like(known), marker, has_rolled)


def _by_marks(
    table: LoadedTable,
    own: TableMark | None,
    marks: set[TableMark],
    as_written: Callable[[], LoadedTable],
    known: Mask,
) -> bool:
    """Fills in `known`, and returns whether the table has rolled."""
    refusal, count, has_rolled = None, 0, False
    try:
        count, has_rolled = count_learned(table.spool, table.is_timed, own, marks)
        known[:count] = True
    except EditedFile as error:
        refusal = error
    if not count and table.differs_as_written:
        with as_written() as written:
            count, has_rolled = count_learned(written.spool, written.is_timed, own, marks)
            rows = [stretch.rows for stretch in written.spool.stretches(stop=count)]
        if rows:
            now = np.concatenate([stretch.rows for stretch in table.spool.stretches()])
            known[:] = np.isin(now, np.concatenate(rows))
    if refusal and not count:
        raise refusal
    return has_rolled


def _by_windows(table: LoadedTable, own: Window | None, others: list[bytes]) -> Learned | None:
    earliest, latest = ((time + 500) // 1000 for time in (table.spool.earliest, table.spool.latest))
    windows = [
        window
        for window in (own, *map(Window.read, others))
        if window
        and (not window.ties or (earliest <= window.latest and window.first_bucket << window.shift <= latest))
    ]
    if not windows:
        return None
    parts = [Prints.of(stretch) for stretch in table.spool.stretches()]
    prints = Prints._make(map(np.concatenate, zip(*parts, strict=True)))
    best = None
    for window in sorted(windows, key=lambda window: (window.latest, window.events), reverse=True):
        match = _match(window, prints)
        if match.is_related and match.fits and match.learned.known.all():
            return match.learned
        # An older bookmark that does not fit was overruled when the newer one was fed.
        if best is None and (match.is_related or (window is own and earliest < window.latest)):
            best = match
    if best and not (best.fits and best.is_related):
        raise changed(best.window.events)
    return best.learned if best else None


def _match(window: Window, prints: Prints) -> Match:
    ticks, timed = prints.ticks, prints.timed
    known, completed = np.zeros((2, len(ticks)), np.bool_)
    listed = timed & (ticks > window.horizon) & (ticks <= window.latest)
    known[listed] = among(prints.hashes[listed], window.recent["hash"])
    known[~timed] = among(prints.steps[~timed], window.untimed["hash"])
    shared, compared = int(known.sum()), int(listed.sum())
    known |= np.where(timed, ticks <= window.horizon, ticks <= window.untimed_horizon)
    fits = True
    if window.ties and window.horizon == window.latest:
        # Too many to list, so they must come first, as before.
        tied = np.flatnonzero(timed & (ticks == window.latest))
        known[tied[window.ties :]] = False
        fits = not len(tied) or total(prints.hashes[tied[: window.ties]]) == window.ties_sum
    left = window.untimed["hash"][~among(window.untimed["hash"], prints.steps[~timed])]
    completed[timed & ~known] = among(prints.steps[timed & ~known], left)
    fits &= not (timed & ~known & ~completed & (ticks < window.latest)).any()

    old = prints.only(known & timed)
    places = (old.ticks >> window.shift) - window.first_bucket
    now, then = tally(places[places >= 0], old.hashes[places >= 0], len(window.buckets)), window.buckets
    fits &= bool((places >= 0).all() and ((now == then) | (now["count"] < then["count"])).all())
    shared, compared = max(shared, int(now["count"][now == then].sum())), compared or len(places)
    is_related = shared >= min(ENOUGH_SHARED_EVENTS, max(compared / 2, 1))
    known |= completed
    return Match(
        Learned(known, completed, window, bool(known.sum() < window.events)), window, fits, is_related
    )
