"""Reads the bookmarks that format 1 left for tables. A migration cannot, as it does not have the table.

Format 1 took keys and tokens as they were written, looked for times only under standard names, and marked a
table with times as it did one without, adding the time and the hash of its last event.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from reverie.clients.blocks import Block, Cut, Mask
from reverie.clients.feed.table_loading import LoadedTable, load_tables
from reverie.clients.feed.table_marks import TableMark, changed, compare, count_learned, hashes_of
from reverie.clients.formats.tables.cells import clean
from reverie.clients.formats.tables.format import TableFormat
from reverie.clients.formats.tables.layout import NONE
from reverie.clients.formats.tables.options import TableOptions
from reverie.clients.formats.tables.times import EARLIEST_EPOCH
from reverie.clients.transforms.spool import Spool


def find_known(table: LoadedTable, own: TableMark | None, marks: set[TableMark]) -> tuple[Mask, bool]:
    """Which of its events were learned, and whether older ones have been dropped since."""
    layout, count, has_rolled = table.layout, 0, False
    if not marks or not layout.token:
        return np.zeros(table.spool.count, np.bool_), False

    def start(options: TableOptions) -> tuple[TableFormat, Iterable[Block | Cut]]:
        rows, pieces = table.start(options)
        rows.clean = lambda texts, *_: texts
        return rows, pieces

    options = replace(table.options, key="+".join(layout.key) or NONE, open_within=None)
    with load_tables({"": start}, replace(options, time=NONE) if layout.time_is_guessed else options) as [
        written
    ]:
        spool = written.spool
        is_epoch = spool.latest > EARLIEST_EPOCH
        dated = {
            each
            for each in marks
            if written.is_timed and each.timed and (each.latest > EARLIEST_EPOCH) == is_epoch
        }
        if recent := {each for each in dated if each.latest >= spool.earliest}:
            count, has_rolled = _count_by_times(spool, own, recent)
        count = count or count_learned(spool, own, marks - dated)
        return np.isin(_rows(table.spool), _rows(spool)[:count]), has_rolled


def _rows(spool: Spool) -> np.ndarray:
    return np.concatenate([np.zeros(0, np.int64), *(stretch.rows for stretch in spool.stretches())])


def _count_by_times(spool: Spool, own: TableMark | None, marks: set[TableMark]) -> tuple[int, bool]:
    anchors: dict[TableMark, int] = {}  # how many events there are up to each one's last
    for stretch in spool.stretches():
        for mark in marks:
            if stretch.order[0] <= mark.latest <= stretch.order[-1]:
                found = np.flatnonzero((hashes_of(stretch) == mark.last) & (stretch.order == mark.latest))
                if len(found):
                    anchors[mark] = stretch.start + int(found[-1]) + 1
    related = {mark for mark in marks if mark == own or mark in anchors}
    fitting, alike = compare(spool, related)
    learned = max((mark.events for mark in fitting), default=0)
    newest = max(related - fitting, key=lambda mark: (mark.latest, mark.events), default=None)
    if newest is None or newest.events < learned or learned == spool.count:
        return learned, False
    if newest not in alike and anchors.get(newest, newest.events) < newest.events:
        return anchors[newest], True
    raise changed(newest.events)


def old_names(open_keys: list[str], column: str) -> dict[str, str]:
    """Format 1 hid no keys, and one that is open goes on under its old name. These are by their new ones."""
    hidden = zip(clean(open_keys, "key", column), open_keys, strict=True)
    renamed = {new: old for new, old in hidden if new != old}
    return {new: renamed[new] for new in renamed.keys() - set(open_keys)}
