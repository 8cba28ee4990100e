"""Brings a snapshot from an earlier format up to this release's, a step at a time, as it is read."""

from collections.abc import Callable, Iterator

import numpy as np

from reverie.substrate.snapshot import Chunk, Snapshot
from reverie.substrate.storage.records import Fields

_RENAMED_IN_2 = {"lookout": "selector", "lookouts": "selectors"}
_EVENTS_FOR_A_ROUND = 2048  # with so many that it has not seen, a dream starts at once


def _format_2(snapshot: Snapshot, host: Fields) -> Snapshot:
    """Most of what format 2 adds starts empty, and so is simply absent. Half-done dreams start over."""

    def chunks() -> Iterator[Chunk]:
        for table, columns in snapshot.chunks:
            if table in ("discovery", "relations") and np.any(columns.get("stage")):
                for progress in columns.keys() & {"stage", "marked"}:
                    columns[progress][...] = 0
                columns["stop"] = np.maximum(columns["first"], columns["stop"] - _EVENTS_FOR_A_ROUND)
            if table == "contexts" and host.get("learning") is False:  # it was one flag for all keys
                columns["unlearned"] = np.ones(np.shape(columns.get("length", ())), np.bool_)
            if not table.startswith(("discovery_", "relations_")):
                renamed = {_RENAMED_IN_2.get(name, name): column for name, column in columns.items()}
                yield _RENAMED_IN_2.get(table, table), renamed

    return Snapshot(snapshot.header, chunks())


def _format_3(snapshot: Snapshot, host: Fields) -> Snapshot:
    """A table that format 3 adds starts empty, and so is simply absent."""
    return snapshot


# Step `n` turns format `n + 1` into format `n + 2`. Steps are lazy, so that no second copy is held.
STEPS: list[Callable[[Snapshot, Fields], Snapshot]] = [_format_2, _format_3]
FORMAT_VERSION = 1 + len(STEPS)


def migrated(snapshot: Snapshot, host: Fields, version: int) -> Snapshot:
    for step in STEPS[version - 1 :]:
        snapshot = step(snapshot, host)
    return snapshot
