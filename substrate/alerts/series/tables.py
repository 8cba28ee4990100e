"""Makes, thins out, stores and checks the tables of series."""

from collections.abc import Iterator

import numpy as np

from reverie.substrate.alerts.series import state as layouts
from reverie.substrate.alerts.series.admission import MAX_VALUES, may_be_missed
from reverie.substrate.alerts.series.levels import ERROR, SPELLINGS
from reverie.substrate.alerts.series.state import (
    ATTRIBUTE,
    CALL_FIELDS,
    EVENTS,
    HEAD,
    HOURS,
    INSTANCE,
    MAX_SLICES,
    MEASURES,
    NEVER,
    SLICE,
    VIEWS,
    WHOLE,
    SeriesState,
)
from reverie.substrate.compiled import Array, gil_kernel, reserve
from reverie.substrate.limits import INSTANCES_PER_MB
from reverie.substrate.snapshot import Chunk, Reader, chunks_of, require
from reverie.substrate.stream import strings
from reverie.substrate.stream.rows import move_down

# Rows for each megabyte of the cap, of which they take about a tenth together.
_SERIES_PER_MB, _NUMBERS_PER_MB, _HISTORIES_PER_MB, _HARMS_PER_MB = 64, 16, 8, 8
_LEAST_MB, _MOST_MB = 8, 4096
_MAX_HARMS = 4096
_SIGHTINGS, _SIGNALS = 1024, 512
_KEPT_SHARE = 0.6  # of a table that was full
_IDLE_EVENTS = 100  # for each hit that a series has had, it keeps its row for so many events without one
_MAX_IDLE_HITS = 1000
_SAVED_HEAD = tuple(name for name in HEAD.names or () if name not in CALL_FIELDS)


def new_state(scale_mb: int, key_shapes: Array) -> SeriesState:
    size = min(max(scale_mb, _LEAST_MB), _MOST_MB)
    head = np.zeros(1, HEAD)
    head["last"], head["learn"], head["due"], head["other_time"] = -1, True, NEVER, -NEVER
    return SeriesState(
        head,
        strings.new_strings(_SERIES_PER_MB * size, 1),
        reserve(_SERIES_PER_MB * size, layouts.SERIES),
        reserve(INSTANCES_PER_MB * size, layouts.SERVICE),
        reserve(_NUMBERS_PER_MB * size, layouts.NUMBER_ROW),
        reserve(_HISTORIES_PER_MB * size, layouts.HISTORY),
        reserve(min(_HARMS_PER_MB * size, _MAX_HARMS), layouts.HARM),
        np.zeros(_SIGHTINGS, np.uint64),
        key_shapes,
        SPELLINGS,
        np.zeros(_SIGNALS, layouts.SIGNAL),
        np.zeros(MAX_SLICES + 2, layouts.BIRTH),
        np.zeros(MAX_SLICES + 2, np.int64),
    )


@gil_kernel
def row_of(table: strings.Strings, hashed: np.uint64) -> int:
    return strings.find(table, hashed)


def series_of(state: SeriesState) -> Array:
    return state.series[: state.keys.head["count"][0]]


def services_of(state: SeriesState) -> Array:
    return state.services[: state.head["services"][0]]


def harms_of(state: SeriesState) -> Array:
    """In no order."""
    return state.harms[: state.head["harms"][0]]


def make_room(state: SeriesState, position: int, followed: Array) -> None:
    """Drop subjects that have long been idle, the rarest first. The `followed` rows have episodes, and stay.

    Those in use stay too: if too many took turns in the tables, none would ever learn anything.
    """
    series, services, head = series_of(state), services_of(state), state.head[0]
    subjects = np.where(series["measure"] == EVENTS, np.arange(len(series)), series["kin"][:, EVENTS])
    held = np.zeros(len(series), np.bool_)
    held[subjects[followed]] = held[subjects[series["parent"][followed]]] = held[
        services["whole"][series["service"][followed]]
    ] = True
    is_gone = series["missing"] | (series["paused"] > 0)
    patience = _IDLE_EVENTS * np.minimum(series["count"], _MAX_IDLE_HITS)
    patience *= np.where(series["level"] >= ERROR, _IDLE_EVENTS, 1)
    idle = np.where(is_gone, np.inf, (position - series["position"]) / np.maximum(patience, 1))
    # An instance or a service that is still expected must stay, or its death would go untold.
    is_expected = (series["subject"] <= INSTANCE) & (series["wait"] < NEVER) & ~is_gone
    idle[
        held | is_expected | (series["subject"] == ATTRIBUTE) | (series["runs"] > 1) & (series["job_due"] > 0)
    ] = 0
    idle = idle[subjects]

    is_whole = series["subject"] == WHOLE
    dropped = _idlest(idle, ~is_whole, len(state.series)) | _idlest(
        idle, series["number"] >= 0, len(state.numbers)
    )
    dropped |= _idlest(idle, series["parent"] < 0, len(state.services))
    dropped = dropped[subjects] | dropped[services["whole"][series["service"]]]
    dropped |= dropped[series["parent"]] & (series["parent"] >= 0)
    keep(state, np.flatnonzero(~dropped))
    head["tidy_position"] = position + len(state.series) // 2


def _idlest(idle: Array, among: Array, capacity: int) -> Array:
    rows = np.flatnonzero(among)
    rows = rows[np.argsort(-idle[rows], kind="stable")][: max(len(rows) - int(_KEPT_SHARE * capacity), 0)]
    chosen = np.zeros(len(idle), np.bool_)
    chosen[rows[idle[rows] > 1]] = True
    return chosen


def keep(state: SeriesState, rows: Array) -> None:
    """Keep only these series, which rise and include all their own parents."""
    head, series = state.head[0], series_of(state)
    new_rows = _renumbered(rows, len(series))
    numbers = np.unique(series["service"][rows])
    new_numbers = _renumbered(numbers, int(head["services"]))
    strings.keep(state.keys, rows)
    move_down(series, rows)
    move_down(services_of(state), numbers)
    head["services"], head["last"] = len(numbers), new_numbers[head["last"]]
    series, services = series_of(state), services_of(state)
    series["service"], services["whole"] = new_numbers[series["service"]], new_rows[services["whole"]]
    series["parent"], series["kin"] = new_rows[series["parent"]], new_rows[series["kin"]]
    for column, name, table in (
        ("number", "numbers", state.numbers),
        ("history", "histories", state.histories),
    ):
        used = np.sort(series[column][series[column] >= 0])
        move_down(table[: head[name]], used)
        series[column], head[name] = _renumbered(used, int(head[name]))[series[column]], len(used)
    _link(series, services)
    for attribute in np.flatnonzero((series["subject"] == ATTRIBUTE) & (series["count"] > MAX_VALUES)):
        same = (series["service"] == series["service"][attribute]) & (
            series["name"] == series["name"][attribute]
        )
        values = np.count_nonzero(same & (series["subject"] == SLICE) & (series["measure"] == EVENTS))
        series["count"][attribute] = values if values < MAX_VALUES else series["count"][attribute]


def _renumbered(kept: Array, count: int) -> Array:
    """Each row's new place, or -1. The last entry is for -1 itself."""
    places = np.full(count + 1, -1)
    places[kept] = np.arange(len(kept))
    return places


def _link(series: Array, services: Array) -> None:
    """Chain the series of each service that may be missed, newest first."""
    rows = np.flatnonzero(may_be_missed.py_func(series))  # type: ignore[attr-defined]
    rows = rows[np.argsort(series["service"][rows], kind="stable")]
    numbers = series["service"][rows]
    series["next"], services["first"] = -1, -1
    series["next"][rows[1:]] = np.where(numbers[1:] == numbers[:-1], rows[:-1], -1)
    np.maximum.at(services["first"], numbers, rows.astype(np.int32))


def save(state: SeriesState) -> Iterator[Chunk]:
    head, harms = state.head[0], harms_of(state)
    if not (head["services"] or head["first_position"]):
        return
    yield from chunks_of("series_head", state.head, _SAVED_HEAD)
    yield from chunks_of("series_keys", np.ascontiguousarray(strings.in_use(state.keys)["hash"]))
    yield from chunks_of("series", series_of(state))
    yield from chunks_of("services", services_of(state))
    yield from chunks_of("numbers", state.numbers[: head["numbers"]])
    yield from chunks_of("histories", state.histories[: head["histories"]])
    yield from chunks_of("harms", harms[np.argsort(harms["position"])])
    yield from chunks_of("sightings", state.sightings)


def load(state: SeriesState, reader: Reader) -> None:
    stored = reader.table("series_head", HEAD, 1, _SAVED_HEAD)
    if not len(stored):
        return
    state.head[list(_SAVED_HEAD)] = stored[list(_SAVED_HEAD)]
    head, keys = state.head[0], reader.table("series_keys", np.uint64, len(state.series))
    require(len(np.unique(keys)) == len(keys), "keys of series")
    strings.fill(state.keys, keys, np.zeros(len(keys), np.int64), np.zeros(0, np.uint8))
    reader.into("series", series := series_of(state))
    for name in "services", "numbers", "histories":
        require(0 <= head[name] <= len(getattr(state, name)), f"size of {name}")
        reader.into(name, getattr(state, name)[: head[name]])
    harms = reader.table("harms", layouts.HARM, len(state.harms))
    require(len(harms) <= head["harms"] < 1 << 62, "size of harms")
    if len(harms) < len(state.harms):
        head["harms"] = len(harms)
    state.harms[np.arange(head["harms"] - len(harms), head["harms"]) % len(state.harms)] = harms
    reader.into("sightings", state.sightings)
    services, numbers = services_of(state), state.numbers[: head["numbers"]]
    for column, least, limit in (
        (stored["last"], -1, len(services)),
        (services["whole"], 0, len(series)),
        (series["service"], 0, len(services)),
        (series["parent"], -1, len(series)),
        (series["kin"], -1, len(series)),
        (series["measure"], 0, MEASURES),
        (series["subject"], 0, ATTRIBUTE + 1),
        (series["history"], -1, head["histories"]),
        (series["number"], -1, head["numbers"]),
        (series["number"][(series["subject"] == layouts.NUMBER) & (series["measure"] == EVENTS)], 0, 1 << 31),
        (numbers["sampled"], 0, 1 << 62),
        (numbers["hour"], 0, HOURS),
        (numbers["view"], 0, VIEWS),
    ):
        require(((least <= column) & (column < limit)).all(), "series")
    _link(series, services)
