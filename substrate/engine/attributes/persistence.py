"""The attribute slots' state as tables, and its upkeep when tokens are dropped or keys forgotten."""

from collections.abc import Iterator

import numpy as np

from reverie.substrate.compiled import Array, layout
from reverie.substrate.engine.attributes import slots
from reverie.substrate.engine.attributes.tables import HABITS, MAX_LEAD, OCCASION, AttributeTables
from reverie.substrate.snapshot import Chunk, Reader, chunks_of, require
from reverie.substrate.stream.rows import START, UNKNOWN, renumber_ids

_SIZES = layout(recorded="i8", places="i8")
_MAX_WEIGHT = 1e6


def _kept(tables: AttributeTables) -> Array:
    occasions: Array = tables.occasions[: slots.kept_occasions(tables)]
    return occasions


def _rows(tables: AttributeTables, count: int) -> Array:
    """Where the newest occasions are, oldest first."""
    recorded = int(tables.counts["recorded"][0])
    return np.arange(recorded - count, recorded) % (len(tables.occasions) - 1)


def _slot_tables(tables: AttributeTables) -> Iterator[tuple[int, Array]]:
    for number in np.flatnonzero(tables.slots["form"]).tolist():
        yield number, (tables.habits if tables.slots["form"][number] == HABITS else tables.weights)[number]


def _token_columns(tables: AttributeTables) -> list[Array]:
    habits = [table["token"] for _, table in _slot_tables(tables) if table.dtype == tables.habits.dtype]
    return [_kept(tables)["token"], _kept(tables)["tokens"], *habits]


def save(tables: AttributeTables, columns: int) -> Iterator[Chunk]:
    sizes = np.array([(tables.counts["recorded"][0], tables.weights.shape[1])], _SIZES)
    yield from chunks_of("attribute_sizes", sizes)
    yield from chunks_of("attribute_slots", tables.slots)
    yield from chunks_of("attribute_powers", tables.powers.ravel())
    for number, table in _slot_tables(tables):
        used = np.flatnonzero(table.view(np.uint64))
        yield from chunks_of(f"attribute_places_{number}", used)
        yield from chunks_of(f"attribute_entries_{number}", table[used])
    rows = _rows(tables, len(_kept(tables)))
    yield from chunks_of("occasions", tables.occasions[rows])
    for column in range(columns):
        yield from chunks_of(f"occasion_values_{column}", tables.values[column][rows])


def _are_connections(rows: Array) -> bool:
    return bool((rows["squares"] >= 0).all() and (abs(rows["weight"]) < _MAX_WEIGHT).all())


def _load_slots(tables: AttributeTables, reader: Reader, columns: int, places: int) -> None:
    reader.into("attribute_slots", tables.slots)
    earned, tries = tables.slots["earned"], tables.slots["tries"]
    require(slots.are_templates(tables.slots, columns) and (earned >= 0).all(), "attribute slots")
    require((tries >= 0).all() and (tables.slots["variance"] >= 0).all(), "attribute slots")
    slots.note_live(tables)
    reader.into("attribute_powers", tables.powers.ravel())
    require(_are_connections(tables.powers), "attribute powers")
    for number, table in _slot_tables(tables):
        used = reader.table(f"attribute_places_{number}", np.int64, places)
        entries = np.zeros(len(used), table.dtype)
        reader.into(f"attribute_entries_{number}", entries)
        require(((used >= 0) & (used < places)).all(), "attribute places")
        if tables.slots["form"][number] == HABITS:
            require((entries["lead"] <= MAX_LEAD).all() and (entries["missed"] <= 1).all(), "habits")
        else:
            require(_are_connections(entries), "attribute weights")
        # A larger table uses more bits of each hash, so an entry goes to each place that it may be sought in.
        table.reshape(-1, places)[:, used] = entries


def load(tables: AttributeTables, reader: Reader, columns: int, token_ids: int) -> None:
    sizes = np.zeros(1, _SIZES)
    reader.into("attribute_sizes", sizes)
    recorded, places = sizes.item(0)
    require(
        0 <= recorded < 1 << 62 and places > 0 and tables.weights.shape[1] % places == 0, "attribute sizes"
    )
    tables.counts["recorded"] = recorded
    _load_slots(tables, reader, columns, places)
    occasions = reader.table("occasions", OCCASION, len(_kept(tables)))
    require(((occasions["chances"] >= 0) & (occasions["chances"] <= 1)).all(), "occasions")
    require(((occasions["chance"] > 0) | (occasions["token"] == UNKNOWN)).all(), "occasions")
    rows, values = _rows(tables, len(occasions)), np.zeros(len(occasions), np.uint32)
    tables.occasions[rows] = occasions
    for column in range(columns):
        reader.into(f"occasion_values_{column}", values)
        tables.values[column][rows] = values
    for ids in _token_columns(tables):
        require(ids.max(initial=0) < token_ids and not (ids == START).any(), "occasions' tokens")


def renumber(tables: AttributeTables, new_ids: Array) -> None:
    for ids in _token_columns(tables):
        renumber_ids(ids, new_ids)


def forget(tables: AttributeTables, columns: int, keys: Array) -> None:
    rows = np.append(np.flatnonzero(np.isin(_kept(tables)["key"], keys)), len(tables.occasions) - 1)
    tables.occasions[rows] = np.zeros((), OCCASION)
    tables.values[:columns, rows] = 0
