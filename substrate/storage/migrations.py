"""Brings a snapshot from an earlier format up to this release's, a step at a time, as it is read."""

from collections.abc import Callable

from reverie.substrate.snapshot import Snapshot

# Step `n` turns format `n + 1` into format `n + 2`. Steps are lazy, so that no second copy is held.
STEPS: list[Callable[[Snapshot], Snapshot]] = []
FORMAT_VERSION = 1 + len(STEPS)


def migrated(snapshot: Snapshot, version: int) -> Snapshot:
    for step in STEPS[version - 1 :]:
        snapshot = step(snapshot)
    return snapshot
