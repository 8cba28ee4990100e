"""Ends each key of a finished text file after its last event."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from reverie.clients.sources.events import Events
from reverie.clients.sources.tables.endings import with_ends
from reverie.clients.sources.tables.rows import Rows
from reverie.clients.sources.tables.spool import Spool
from reverie.substrate.tokens import Column


def end_keys(blocks: Iterable[Events]) -> Iterator[Events]:
    """Reads all the blocks first. Events that stop short of a block's end have no bookmark."""
    ends: deque[tuple[int, str, bytes]] = (
        deque()
    )  # for each block: the events up to its end, source, bookmark
    with Spool() as spool:
        for block in blocks:
            if block.keys is not None and len(block.tokens):
                rows = Rows(
                    _arrow(block.keys), _arrow(block.tokens), pa.nulls(0), block.lines, block.lines[:0]
                )
                spool.add(rows, np.zeros_like(block.lines))
                ends.append((spool.count, block.source, block.bookmark))
        spool.seal()
        lasts = spool.last_positions()
        for run in spool.runs():
            keyed = np.fromiter(map(bool, run.keys.values), np.bool_)[run.keys.indexes]
            count, source, bookmark = ends[0]
            events = with_ends(source, run.keys, run.tokens, run.lines, run.among(lasts) & keyed)
            if run.start + len(run) == count:
                ends.popleft()
                events = replace(events, bookmark=bookmark)
            yield events


def _arrow(column: Column) -> pa.Array:
    return pa.DictionaryArray.from_arrays(column.indexes, pa.array(column.values, pa.large_string()))
