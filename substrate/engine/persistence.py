"""The engine's state as tables, and its upkeep when the vocabulary drops tokens."""

from collections.abc import Iterator

import numpy as np

from reverie.substrate.compiled import Array, kernel, layout, lowest_bit, matches
from reverie.substrate.engine.model import Model
from reverie.substrate.engine.pool import (
    ABSENT,
    CELL,
    FIRST_SETS,
    SETS_AT_ONCE,
    WAYS,
    WIDTH,
    Pool,
    claim,
    credit,
    locate,
    set_of,
)
from reverie.substrate.engine.preferences import COPIED, MAX_ESCAPE, SPILLED
from reverie.substrate.engine.templates import (
    ASSOCIATION,
    BUILT_IN,
    CONTEXT,
    COPY,
    FIRST_SLOT,
    OVERFLOW,
    are_slot_templates,
)
from reverie.substrate.snapshot import Chunk, Reader, chunks_of, require
from reverie.substrate.stream.rows import UNKNOWN, renumber_rows

_STORED_CELL = layout(cell=CELL, worth="u1")
_FLAT_CELL = np.dtype(
    {
        "names": [*(CELL.names or ()), "worth"],
        "formats": [*(CELL[name] for name in CELL.names or ()), "u1"],
        "aligned": True,
    }
)
_TOKEN_FIELDS = ("count", "last_unkeyed")


@kernel
def _export(pool: Pool, first_set: int, stop_set: int, rows: Array) -> int:
    """Copy out these sets' cells, each set's by template, so that their places leave no mark."""
    count = 0
    for home in range(first_set, stop_set):
        first = count
        for way in range(WAYS):
            if pool.sets[home].tags[way]:
                cell, row = pool.cells[home * WAYS + way], count
                while row > first and rows[row - 1].cell.template > cell.template:
                    rows[row] = rows[row - 1]
                    row -= 1
                rows[row].cell, rows[row].worth = cell, pool.sets[home].worth[way]
                count += 1
    return count


@kernel
def _last_set(pool: Pool, templates: Array) -> int:
    last = 0
    for template in templates:
        last = max(last, set_of(pool, template))
    return last


@kernel
def _import(pool: Pool, rows: Array) -> None:
    for row in rows:
        at = locate(pool, row.cell.template)
        if at == ABSENT:
            at = claim(pool, row.cell.template, at)
        pool.cells[at] = row.cell
        credit(pool, at, row.worth, 255)


def save(model: Model, token_ids: int) -> Iterator[Chunk]:
    yield from chunks_of("totals", model.totals)
    yield from chunks_of("token_counts", model.tokens[:token_ids], _TOKEN_FIELDS)
    yield from chunks_of("selectors", model.selectors)
    # Most connections are never used.
    used = np.flatnonzero(model.connections.view(np.uint64))
    yield from chunks_of("connection_numbers", used)
    yield from chunks_of("connections", model.connections[used])
    sets = int(model.pool.size["sets"][0])
    yield from chunks_of("pool_size", model.pool.size, ("sets", "cells"))
    for first in range(0, sets, SETS_AT_ONCE):
        stop = min(first + SETS_AT_ONCE, sets)
        rows = np.empty((stop - first) * WAYS, _STORED_CELL)
        yield from chunks_of("cells", rows[: _export(model.pool, first, stop, rows)].view(_FLAT_CELL))


def load(model: Model, reader: Reader, token_ids: int) -> None:
    reader.into("totals", model.totals)
    reader.into("token_counts", model.tokens[:token_ids], _TOKEN_FIELDS)
    totals, counts = model.totals[0], model.tokens["count"][:token_ids]
    require(0 <= totals["favourite"] < token_ids and totals["counts"] == counts.sum(), "token counts")
    require(totals["known"] == np.count_nonzero(counts), "token counts")
    reader.into("selectors", model.selectors)
    selectors, slots = model.selectors, model.selectors[FIRST_SLOT:]
    require(tuple(selectors[["kind", "mask"]][:FIRST_SLOT].tolist()) == BUILT_IN, "selectors")
    require(not selectors["offset"][:FIRST_SLOT].any(), "selectors")
    require(are_slot_templates(slots), "slots")
    require(totals["selectors"] == sum(1 << at for at in np.flatnonzero(selectors["kind"])), "slots")

    used = reader.table("connection_numbers", np.int64, len(model.connections))
    require(((used >= 0) & (used < len(model.connections))).all(), "connections")
    connections = np.zeros(len(used), model.connections.dtype)
    reader.into("connections", connections)
    require((connections["squares"] >= 0).all() and (abs(connections["weight"]) < 1e6).all(), "connections")
    model.connections[used] = connections

    reader.into("pool_size", model.pool.size, ("sets", "cells"))
    sets, _, cells, max_sets = model.pool.size.item(0)
    require(FIRST_SETS <= sets <= min(len(model.pool.sets), max(cells, FIRST_SETS)), "pool size")
    model.pool.size[0] = sets, (1 << (sets - 1).bit_length()) - 1, 0, max_sets
    for rows in reader.parts("cells", _FLAT_CELL, sets * WAYS):
        # Cells come in the order of their sets and never thinly, so a small file cannot touch much memory.
        placed = int(model.pool.size["cells"][0]) + len(rows)
        require(_last_set(model.pool, rows["template"].copy()) <= 2 * placed + SETS_AT_ONCE, "cells")
        kinds = rows["template"] >> np.uint64(56)
        require(rows["tokens"].max(initial=0) < token_ids and rows["size"].max(initial=0) <= SPILLED, "cells")
        require(((kinds >= CONTEXT) & (kinds <= ASSOCIATION) & (rows["latest"] <= WIDTH)).all(), "cells")
        require(((rows["escape"] > 0) | (kinds == OVERFLOW)).all(), "cells")
        require(not (rows["tokens"][kinds != COPY] == COPIED).any(), "cells")
        _import(model.pool, rows.view(_STORED_CELL))
    require(model.pool.size["cells"][0] == cells, "number of cells")


@kernel
def _renumber_cells(pool: Pool, new_ids: Array) -> None:
    for at in range(pool.size[0].sets * WAYS):
        if not pool.sets[at // WAYS].tags[at % WAYS]:
            continue
        cell, kept = pool.cells[at], 0
        latest, cell.latest = cell.latest, WIDTH
        held = ~matches(cell.tokens, np.uint32(UNKNOWN)) & (1 << WIDTH) - 1
        while held:
            place = lowest_bit(held)
            held &= held - 1
            token, mass = new_ids[cell.tokens[place]], cell.masses[place]
            cell.tokens[place] = cell.masses[place] = 0
            if token == UNKNOWN:
                cell.total -= min(mass, cell.total)
                cell.escape = min(cell.escape + mass, MAX_ESCAPE)
            else:
                cell.tokens[kept], cell.masses[kept] = token, mass
                if place == latest:
                    cell.latest = kept
                kept += 1
        if cell.size != SPILLED:
            cell.size = kept
        if not kept:
            pool.sets[at // WAYS].worth[at % WAYS] = 0


def renumber(model: Model, new_ids: Array) -> None:
    _renumber_cells(model.pool, new_ids)
    renumber_rows(model.tokens, new_ids)
    totals, counts = model.totals[0], model.tokens["count"][: len(new_ids)]
    totals["known"], totals["counts"], totals["favourite"] = (
        np.count_nonzero(counts),
        counts.sum(),
        counts.argmax(),
    )
