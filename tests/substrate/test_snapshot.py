"""Restoring: into more memory, and from tables that someone has tampered with."""

import random

import numpy as np
import pytest
from streams import medley, noise

from reverie.substrate import DamagedFile, InvalidInput, Snapshot, Substrate


def test_a_full_substrate_loads_whole_into_a_larger_one():
    small = Substrate(memory_mb=5)
    small.observe(noise(60_000, 40))
    small.observe(*medley())
    small.excite(40)
    large = Substrate.restore(small.snapshot(), memory_mb=13)
    assert large.stats().cells == small.stats().cells
    for context in ["n1", "n2"], ["3", "+", "4", "="], ["place"]:
        assert large.predict(context, top_k=20) == small.predict(context, top_k=20)
    assert large.excite(10**6) and large.rested
    large.observe(noise(60_000, 40, seed=1))
    assert large.stats().cells > 2 * small.stats().cell_capacity
    with pytest.raises(InvalidInput, match="not shrink"):
        Substrate.restore(large.snapshot(), memory_mb=5)


def tampered(snapshot, rng):
    chunks = [
        (name, {field: rows.copy() for field, rows in table.items()}) for name, table in snapshot.chunks
    ]
    _, table = rng.choice(chunks)
    column = rng.choice(list(table.values())).reshape(-1)
    if column.dtype.kind in "iu":
        limits = np.iinfo(column.dtype)
        value = rng.choice([0, 1, 9, min(5000, limits.max), limits.max, limits.min, limits.max // 2])
    else:
        value = rng.choice([0, 1, -1e30, 1e30, np.nan])
    column[slice(None) if rng.random() < 0.5 else rng.randrange(len(column))] = value
    return Snapshot(snapshot.header, chunks)


@pytest.mark.parametrize("ticks", [0, 4, 9, 15, 40, 10**6])
def test_tampered_tables_are_refused_or_harmless(ticks):
    rng, original, (tokens, keys) = random.Random(ticks), Substrate(memory_mb=4), medley()
    original.observe(tokens, keys)
    original.excite(ticks)
    refused = 0
    for _ in range(60):
        try:
            substrate = Substrate.restore(tampered(original.snapshot(), rng))
        except DamagedFile:
            refused += 1
            continue
        substrate.excite(8)
        assert len(substrate.observe(tokens[1200:], keys[1200:])) == len(tokens) - 1200
        assert len(substrate.predict(explain=True)) <= 5
    assert 10 < refused < 60


def test_missing_and_extra_tables_are_refused():
    substrate = Substrate()
    substrate.observe(*medley())
    header, chunks = substrate.snapshot().header, list(substrate.snapshot().chunks)
    for wrong in chunks[1:], chunks[:-1], [*chunks, chunks[0]], chunks[::-1]:
        with pytest.raises(DamagedFile):
            Substrate.restore(Snapshot(header, wrong))
    for name in header:
        with pytest.raises(DamagedFile):
            Substrate.restore(Snapshot(header | {name: None}, chunks))
