"""Turns what formats 1 and 2 knew of paths and times into precedents. It is a part of `migrations.py`.

Paths come from the replay buffer, which has no times. Times come from the two sorted samples that each token
had: a pair of them becomes a made-up key, whose steps between that token and END are unknown.
"""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from reverie.substrate.compiled import Array
from reverie.substrate.errors import DamagedFile
from reverie.substrate.part import NO_ATTRIBUTES
from reverie.substrate.presets import parse_options
from reverie.substrate.snapshot import Chunk, Columns, Snapshot, chunks_of, require
from reverie.substrate.stream import strings
from reverie.substrate.stream.clock import STAMP
from reverie.substrate.stream.rows import EVENT, FIRST_ID, UNKNOWN
from reverie.substrate.stream.string_chunks import split_text
from reverie.substrate.stream.texts import EMPTY_HASH, END_HASH, read
from reverie.substrate.timing import precedents
from reverie.substrate.timing.situations import FIRST_ATTRIBUTE, Attributes
from reverie.substrate.timing.timers import HEAD, KEY_TIMING, PROFILE

_FIRST_TABLES = ("positions", "token", "keys_", "contexts", "key_times", "key_values", "key_timing")
_NEXT_TABLES = ("key_", "absent_keys", "allowed_keys", "clock", "replay")
_MEDIAN_THRESHOLD = 7


def with_precedents(snapshot: Snapshot) -> Snapshot:
    return Snapshot(snapshot.header, _chunks(snapshot))


def _chunks(snapshot: Snapshot) -> Iterator[Chunk]:
    """The stream's tables are held back, as the open keys' new one lies among them."""
    chunks, held, rest = iter(snapshot.chunks), list[Chunk](), list[Chunk]()
    for chunk in chunks:
        if not chunk[0].startswith((*_FIRST_TABLES, *_NEXT_TABLES, "timing")):
            rest.append(chunk)
            break
        held.append(chunk)
    try:
        scale_mb = parse_options(snapshot.header["preset"], snapshot.header["options"]).scale_mb
        converted = list(_convert(held, scale_mb))
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise DamagedFile(f"the stored substrate is damaged: {type(error).__name__}") from error
    yield from chain(converted, rest, chunks)


def _table(held: list[Chunk], name: str) -> Columns:
    parts = [columns for table, columns in held if table == name]
    return {field: np.concatenate([part[field] for part in parts]) for field in (parts[0] if parts else ())}


def _hashes(held: list[Chunk], name: str) -> Array:
    sizes, text = (
        _table(held, f"{name}_{part}").get("value", np.zeros(0, np.uint8)) for part in ("sizes", "text")
    )
    return read(split_text(sizes, text), name.removesuffix("s")).hashes


def _kept(columns: Columns, dtype: np.dtype[np.void]) -> Columns:
    return {name: column for name, column in columns.items() if name in (dtype.names or ())}


def _convert(held: list[Chunk], scale_mb: int) -> Iterator[Chunk]:
    head, profiles, timers = (_table(held, name) for name in ("timing", "timing_profiles", "key_timing"))
    size = precedents.ring_rows(scale_mb)
    made_up = (
        _made_up(profiles, float(head["clock"][0]), size // 3) if head else np.zeros(0, precedents.PRECEDENT)
    )
    known, keys = _replayed(held, size, size * 3 // 4 - len(made_up))
    _finish(known, made_up)
    if head:
        known.head["now"] = head["clock"]
    if named := _table(held, "timing_attributes"):
        known.named[: len(named["name"])] = list(zip(named["name"], named["numbers.seen"] > 0, strict=True))
    if timers:
        keys["codes"][:, FIRST_ATTRIBUTE:] = timers["codes"][:, FIRST_ATTRIBUTE:]

    stream = [chunk for chunk in held if not chunk[0].startswith("timing")]
    place = max((at + 1 for at, chunk in enumerate(stream) if chunk[0] in _FIRST_TABLES[3:]), default=0)
    for table, columns in stream[:place]:
        yield table, _kept(columns, KEY_TIMING) if table == "key_timing" else columns
    yield from chunks_of("key_situations", keys)
    yield from stream[place:]
    if head:
        usual = profiles["estimators.0.durations.thresholds"][:, _MEDIAN_THRESHOLD].astype(np.float64)
        yield "timing", _kept(head, HEAD)
        if steps := _table(held, "timing_profile_steps"):  # the last profile was shared by rare tokens
            columns = _kept(profiles, PROFILE) | {"usual_seconds": usual}
            yield "timing_profile_steps", steps
            yield "timing_profiles", {name: column[:-1] for name, column in columns.items()}
    yield from precedents.save(known)


def _replayed(held: list[Chunk], size: int, room: int) -> tuple[precedents.Precedents, Array]:
    """Precedents of the latest events that fit, and the situations of the open keys."""
    replay, open_keys = _table(held, "replay"), _hashes(held, "keys")
    hashes = np.append(np.arange(FIRST_ID, dtype=np.uint64), _hashes(held, "tokens"))
    rows = np.flatnonzero(replay["token"] != UNKNOWN) if replay else np.zeros(0, np.int64)
    events = np.zeros(len(rows), EVENT)
    for field in ("window", "members", "length", "key", "token") if replay else ():
        events[field] = replay[field][rows]
    require(events["window"].max(initial=0) < len(hashes), "token ids")
    events["text"], events["fresh"] = hashes[events["token"]], events["length"] == 0
    events["own_stream"] = events["key"] == EMPTY_HASH
    events = events[(1 + events["fresh"][::-1]).cumsum()[::-1] <= room]
    names, key_rows = np.unique(np.append(open_keys, events["key"]), return_inverse=True)
    events["key_row"], vocabulary = (
        key_rows[len(open_keys) :],
        np.zeros(len(hashes), strings.new_strings(1, 1).rows.dtype),
    )
    vocabulary["hash"] = hashes
    known = precedents.new_precedents(size, np.zeros(len(names), precedents.KEY_SITUATION), vocabulary)
    inputs = precedents.Inputs(
        events, np.zeros(0, STAMP), 0, Attributes(*NO_ATTRIBUTES[1:], np.zeros(0, np.int64))
    )
    precedents.record(known, inputs, True, np.zeros(0, precedents.SITUATION))
    return known, known.keys[key_rows[: len(open_keys)]]


def _made_up(profiles: Columns, now: float, room: int) -> Array:
    seen = [profiles[f"estimators.{target}.durations.seen"][:-1] for target in range(2)]
    samples = [profiles[f"estimators.{target}.durations.sample"] for target in range(2)]
    sizes = np.minimum(seen, samples[0].shape[1])
    counts = np.minimum(np.maximum(sizes[0], profiles["ends"][:-1]), room // 3 // max(len(seen[0]), 1))
    owners = np.arange(len(counts)).repeat(counts)
    levels = (np.arange(len(owners)) - (counts.cumsum() - counts)[owners] + 0.5) / counts[owners]
    order = np.argsort(np.arange(len(owners)) * 0.6180339887 % 1)  # as later rows count for more
    owners, levels = owners[order], levels[order]
    waits, remaining = (
        np.where(size[owners] > 0, sample[owners, (levels * size[owners]).astype(np.int64)], 0.0)
        for sample, size in zip(samples, sizes, strict=True)
    )
    remaining = np.maximum(waits, remaining)
    rows = np.zeros((len(owners), 3), precedents.PRECEDENT)
    rows["token"][:, 0], rows["token"][:, 2] = profiles["token"][owners], END_HASH
    rows["time"] = (
        now - remaining.max(initial=0) + np.column_stack([0 * waits, waits, remaining]).astype(np.float64)
    )
    rows["ahead"][:, 0], rows["ahead"][:, 1] = np.where(sizes[0][owners], 1, 2), sizes[1][owners] > 0
    return rows.ravel()


def _finish(known: precedents.Precedents, made_up: Array) -> None:
    """Blank rows follow, up to a checkpoint, so that all of it is in use at once."""
    head = known.head[0]
    known.ring[head["rows"] + 1 :][: len(made_up)] = made_up
    head["rows"] += len(made_up)
    head["started"] |= len(made_up) > 0
    _, last, following = precedents.checkpoints(known)
    head["rows"] = following if last < head["rows"] else last
