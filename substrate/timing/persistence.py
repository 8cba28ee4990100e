"""Saves and loads the timing tables. Each row says where it lay, in a way that holds in a larger table."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from reverie.substrate.compiled import Array
from reverie.substrate.snapshot import Chunk, Reader, chunks_of, require
from reverie.substrate.timing.estimator import MAX_USES
from reverie.substrate.timing.features import MAX_NAMED_FEATURES
from reverie.substrate.timing.profiles import PLACES
from reverie.substrate.timing.state import TimingTables

_MAX_COUNT = 1 << 60
_MAX_CLOCK_SECONDS = 1e12  # far beyond this, adding seconds would not move a timer


def _columns(dtype: np.dtype[Any], name: str = "", offset: int = 0) -> Iterator[tuple[str, Any, int]]:
    if dtype.fields:
        for field, (part, start, *_) in dtype.fields.items():
            yield from _columns(part, f"{name}.{field}" if name else field, offset + start)
    elif dtype.base.fields:
        for at in range(dtype.shape[0]):
            yield from _columns(dtype.base, f"{name}.{at}", offset + at * dtype.base.itemsize)
    else:
        yield name, dtype, offset


def _flat(rows: Array) -> Array:
    """A view with no nested records, which a stored table cannot have."""
    names, formats, offsets = zip(*_columns(rows.dtype), strict=True)
    return rows.view({"names": names, "formats": formats, "offsets": offsets, "itemsize": rows.itemsize})


def _first_places(tables: TimingTables, tokens: Array) -> Array:
    return (tokens >> 1).astype(np.int64) & (len(tables.profiles) - 2)


def save(tables: TimingTables) -> Iterator[Chunk]:
    profiles, labels = tables.profiles, tables.weights.labels
    yield from chunks_of("timing", tables.head)
    yield from chunks_of("timing_attributes", _flat(tables.named[: tables.head["attributes"][0]]))
    places = np.flatnonzero(profiles["uses"][:-1])
    steps = (places - _first_places(tables, profiles["token"][places])) & (len(profiles) - 2)
    yield from chunks_of("timing_profile_steps", steps)
    yield from chunks_of("timing_profiles", _flat(profiles[[*places, -1]]))
    places = np.flatnonzero(labels["tag"])
    yield from chunks_of("timing_row_steps", (places & 1).astype(np.uint8))
    yield from chunks_of("timing_row_labels", labels[places])
    yield from chunks_of("timing_rows", tables.weights.rows[places].ravel())
    yield from chunks_of("timing_samples", tables.samples[tables.samples["number"] != 0])


def _require_counts(*columns: Array) -> None:
    require(all(((column >= 0) & (column < _MAX_COUNT)).all() for column in columns), "counts in timing")


def load(tables: TimingTables, reader: Reader) -> None:
    head, profiles, weights = tables.head, tables.profiles, tables.weights
    reader.into("timing", head)
    _require_counts(head["events"], head["samples"], head["behind"])
    require(abs(head["clock"][0]) < _MAX_CLOCK_SECONDS, "clock of timing")
    require(0 <= head["attributes"][0] <= MAX_NAMED_FEATURES, "number of timing attributes")
    named = tables.named[: head["attributes"][0]]
    reader.into("timing_attributes", _flat(named))
    _require_counts(named["numbers"]["seen"])

    steps = reader.table("timing_profile_steps", np.int64, len(profiles) - 1)
    stored = np.zeros(len(steps) + 1, profiles.dtype)
    reader.into("timing_profiles", _flat(stored))
    durations = stored["estimators"]["durations"]
    _require_counts(stored["uses"], durations["seen"], durations["thresholds"], durations["sample"])
    require(((steps >= 0) & (steps < PLACES)).all(), "places of timing profiles")
    profiles[[*(_first_places(tables, stored["token"][:-1]) + steps) & (len(profiles) - 2), -1]] = stored

    steps = reader.table("timing_row_steps", np.uint8, len(weights.labels))
    labels, rows = np.zeros(len(steps), weights.labels.dtype), np.zeros_like(weights.rows[: len(steps)])
    reader.into("timing_row_labels", labels)
    reader.into("timing_rows", rows.reshape(-1))
    require((steps <= 1).all() and (labels["uses"] <= MAX_USES).all(), "timing rows")
    places = (labels["tag"] & (len(weights.labels) - 2)) + steps
    weights.labels[places], weights.rows[places] = labels, rows

    samples = reader.table("timing_samples", tables.samples.dtype, len(tables.samples))
    _require_counts(samples["number"], samples["chance"], samples["age_seconds"])
    tables.samples[samples["number"] & (len(tables.samples) - 1)] = samples
