"""Brings a snapshot from an earlier format up to this release's, a step at a time, as it is read."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import chain

import numpy as np

from reverie.substrate.snapshot import Chunk, Columns, Snapshot
from reverie.substrate.storage import old_alerts
from reverie.substrate.storage.old_forecasts import with_precedents
from reverie.substrate.storage.records import Fields
from reverie.substrate.stream.texts import read

_RENAMED_IN_2 = {"lookout": "selector", "lookouts": "selectors"}
_EVENTS_FOR_A_ROUND = 2048  # with so many that it has not seen, a dream starts at once


def _format_2(snapshot: Snapshot, host: Fields) -> Snapshot:
    """Most of what format 2 adds starts empty, and so is simply absent."""
    log = snapshot.header["alerts"]["log"]
    groups: dict[object, Fields] = {}
    for entry in log.get("entries", ()):  # each odd key gets an incident, and so does each other alert
        first = {"id": len(groups) + 1, "alerts": [], "first_position": entry["position"]}
        group = groups.setdefault(entry["key"] or entry["id"], first)
        group["alerts"].append(entry["id"])
        entry["incident"], group["last_position"] = group["id"], entry["position"]
        entry["revision"] = group["revision"] = log["revision"] = entry["id"]
    log |= {"groups": list(groups.values()), "last_incident_id": len(groups)}

    def chunks() -> Iterator[Chunk]:
        uses = []
        for table, columns in snapshot.chunks:
            if table == "contexts" and host.get("learning") is False:  # it was one flag for all keys
                columns["unlearned"] = np.ones(np.shape(columns.get("length", ())), np.bool_)
            renamed = {_RENAMED_IN_2.get(name, name): column for name, column in columns.items()}
            yield _RENAMED_IN_2.get(table, table), renamed
            if table == "token_uses":  # these stopped at a limit, but are the only counts that it had
                uses.append(columns["value"].astype(np.int64))
            if table == "tally" and uses:
                yield "templates", {"count": np.concatenate(uses)}

    return Snapshot(snapshot.header, chunks())


def _format_3(snapshot: Snapshot, host: Fields) -> Snapshot:
    """Each source becomes a service. Detectors' evidence, and dreams that were half done, start over."""

    def chunks() -> Iterator[Chunk]:
        parts: dict[str, list[Columns]] = defaultdict(list)
        names = read(old_alerts.NUMBER_NAMES, "source").hashes
        for table, columns in chain(snapshot.chunks, [("", {})]):
            if table in old_alerts.TABLES:
                parts[table].append(columns)
                continue
            if parts:  # the header's alerts are brought up to date here too, which is before they are loaded
                yield from old_alerts.upgraded(
                    snapshot.header, {name: _joined(each) for name, each in parts.items()}, names
                )
                parts.clear()
            if table == "timing_attributes":
                names = np.union1d(names, columns["name"])
            if table == "discovery" and np.any(columns.get("stage")):
                columns["stage"][...] = 0
                columns["stop"] = np.maximum(columns["first"], columns["stop"] - _EVENTS_FOR_A_ROUND)
            if table and not table.startswith(("discovery_", "relations")):
                yield table, columns

    return with_precedents(Snapshot(snapshot.header, chunks()))


def _joined(parts: list[Columns]) -> Columns:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


# Step `n` turns format `n + 1` into format `n + 2`. Steps are lazy, so that no second copy is held.
STEPS: list[Callable[[Snapshot, Fields], Snapshot]] = [_format_2, _format_3]
FORMAT_VERSION = 1 + len(STEPS)


def migrated(snapshot: Snapshot, host: Fields, version: int) -> Snapshot:
    for step in STEPS[version - 1 :]:
        snapshot = step(snapshot, host)
    return snapshot
