"""Makes, thins out, stores and checks the tables of series and sources."""

from collections.abc import Iterator

import numpy as np

from reverie.substrate.alerts.traffic import levels
from reverie.substrate.alerts.traffic.state import (
    CYCLE,
    HEAD,
    MAX_TIMERS,
    MISSED_BEAT,
    SERIES,
    SOURCE,
    TrafficState,
)
from reverie.substrate.compiled import Array, reserve
from reverie.substrate.options import Options
from reverie.substrate.snapshot import Chunk, Reader, chunks_of, require
from reverie.substrate.stream import strings
from reverie.substrate.stream.rows import move_down

# Together about 6% of the memory, and no more than anybody needs.
_SERIES_PER_MB, _MIN_SERIES, _MAX_SERIES = 32, 256, 1 << 16
SOURCES_PER_MB, _MIN_SOURCES, MAX_SOURCES = 4, 16, 1 << 12
_SIGHTINGS = 256
_SAVED_HEAD = tuple(name for name in HEAD.names or () if name not in ("tokens_alert", "normal", "stop"))


def new_state(options: Options) -> TrafficState:
    scale_mb = options.scale_mb
    series = min(max(_SERIES_PER_MB * scale_mb, _MIN_SERIES), _MAX_SERIES)
    sources = min(max(SOURCES_PER_MB * scale_mb, _MIN_SOURCES), MAX_SOURCES)
    head = np.zeros(1, HEAD)
    head["leap_row"], head["complete"], head["learn"] = -1, True, True
    head["tokens_alert"] = options.token_alert_budget > 0
    return TrafficState(
        head,
        strings.new_strings(series, 1),
        reserve(series, SERIES),
        reserve(sources, SOURCE),
        reserve(sources, CYCLE),
        np.zeros(_SIGHTINGS, np.uint64),
        levels.SPELLINGS,
    )


def make_room(state: TrafficState) -> None:
    """Keep half of the series, and of the sources if they are full: the troubled, then the most used."""
    head, series = state.head[0], state.series[: len(strings.in_use(state.names))]
    sources = state.sources[: head["sources"]]
    numbers = np.arange(len(sources))
    if len(sources) == len(state.sources):
        order = np.lexsort((sources["count"], sources["time"], sources["episodes"] > 0))
        numbers = np.sort(order[len(sources) // 2 :])
    rows = np.flatnonzero(np.isin(series["source"], numbers))
    ranks = (
        series["usual_count"] + series["held_count"],
        series["has_timer"],
        series["trouble"] > 0,
        series["whole"],
    )
    rows = np.sort(rows[np.lexsort([rank[rows] for rank in ranks])[-(len(state.series) // 2) :]])
    new_rows = np.full(len(series) + 1, -1)  # the last is for -1
    new_rows[rows] = np.arange(len(rows))

    strings.keep(state.names, rows)
    series, sources = _keep(series, rows), _keep(sources, numbers)
    _keep(state.cycles[: head["sources"]], numbers)
    head["sources"], head["leap_row"], head["complete"] = len(numbers), new_rows[head["leap_row"]], False
    series["source"] = np.searchsorted(numbers, series["source"])
    sources["whole"] = new_rows[sources["whole"]]
    sources["episodes"] = np.bincount(series["source"], series["trouble"] > 0, len(sources))
    for source in sources:
        timers = new_rows[source["timers"][: source["timer_count"]]]
        timers = timers[timers >= 0]
        source["timers"][: len(timers)], source["timer_count"] = timers, len(timers)
    _link(series, sources)


def _keep(rows: Array, kept: Array) -> Array:
    if len(kept) < len(rows):
        move_down(rows, kept)
    return rows[: len(kept)]


def _link(series: Array, sources: Array) -> None:
    """Chain the tokens of each source, newest first."""
    rows = np.flatnonzero(~series["whole"])
    rows = rows[np.argsort(series["source"][rows], kind="stable")]
    numbers = series["source"][rows]
    series["next"], sources["first"] = -1, -1
    series["next"][rows[1:]] = np.where(numbers[1:] == numbers[:-1], rows[:-1], -1)
    np.maximum.at(sources["first"], numbers, rows.astype(np.int32))
    sources["size"] = np.bincount(numbers, minlength=len(sources))


def save(state: TrafficState) -> Iterator[Chunk]:
    names, count = strings.in_use(state.names), state.head["sources"][0]
    yield from chunks_of("traffic", state.head, _SAVED_HEAD)
    yield from chunks_of("traffic_names", np.ascontiguousarray(names["hash"]))
    yield from chunks_of("traffic_series", state.series[: len(names)])
    yield from chunks_of("traffic_sources", state.sources[:count])
    yield from chunks_of("traffic_cycles", state.cycles[np.flatnonzero(state.sources["has_time"][:count])])
    yield from chunks_of("traffic_sightings", state.sightings)


def load(state: TrafficState, reader: Reader) -> None:
    stored = reader.table("traffic", HEAD, 1, _SAVED_HEAD)
    if not len(stored):
        return
    state.head[list(_SAVED_HEAD)] = stored[list(_SAVED_HEAD)]
    hashes, count = reader.table("traffic_names", np.uint64, len(state.series)), stored["sources"][0]
    require(len(np.unique(hashes)) == len(hashes) and 0 <= count <= len(state.sources), "series")
    strings.fill(state.names, hashes, np.zeros(len(hashes), np.int64), np.zeros(0, np.uint8))
    series, sources = state.series[: len(hashes)], state.sources[:count]
    reader.into("traffic_series", series)
    reader.into("traffic_sources", sources)
    timed = np.flatnonzero(sources["has_time"])
    cycles = reader.table("traffic_cycles", CYCLE, len(timed))
    require(len(cycles) == len(timed), "size of traffic_cycles")
    state.cycles[timed] = cycles
    reader.into("traffic_sightings", state.sightings)
    for column, least, limit in (
        (stored["leap_row"], -1, len(series)),
        (series["source"], 0, count),
        (series["trouble"], 0, MISSED_BEAT + 1),
        (series["points"], 0, 1 << 62),
        (sources["whole"], 0, len(series)),
        (sources["timers"], 0, len(state.series)),
        (sources["timer_count"], 0, MAX_TIMERS + 1),
    ):
        require(((least <= column) & (column < limit)).all(), "series")
    _link(series, sources)
