"""All the detector's state: how it is laid out, saved, and checked when it is loaded."""

from collections.abc import Iterator

import numpy as np

from reverie.substrate.alerts.values.gauges import GAUGE, HOURS, VIEWS
from reverie.substrate.alerts.values.series import EPISODES, FIRST_VIEW, SERIES, WAYS, SeriesTable, first_way
from reverie.substrate.compiled import Array, Bundle, layout, reserve
from reverie.substrate.limits import MAX_ATTRIBUTES
from reverie.substrate.snapshot import Chunk, Reader, chunks_of, require

_SERIES_PER_MB, _MIN_SERIES = 8, 64  # about 4 kB each, so 3% of the memory
_MAX_COUNT = 1 << 62

REQUEST = layout(row="i8", source_row="i8", column="i8")  # `source_row` is -1 if there is none
PROGRESS = layout(requests="i8", due_time="f8", due_position="i8")


class ValueTables(Bundle):
    table: SeriesTable
    gauges: Array  # beside the series...
    gauges_before: Array  # ...and each as it was before its last reading or its episode
    gauge_words: Array  # those two, as plain words
    gauge_words_before: Array
    requests: Array
    progress: Array


def new_tables(scale_mb: int) -> ValueTables:
    rows = max(_SERIES_PER_MB << (scale_mb.bit_length() - 1), _MIN_SERIES)
    series, gauges, before = reserve(rows, SERIES), reserve(rows, GAUGE), reserve(rows, GAUGE)
    table = SeriesTable(reserve(rows, "u8"), series, _words(series))
    requests = np.zeros(2 * MAX_ATTRIBUTES, REQUEST)  # an attribute has two series
    return ValueTables(table, gauges, before, _words(gauges), _words(before), requests, np.zeros(1, PROGRESS))


def _words(rows: Array) -> Array:
    return rows.view("i8").reshape(len(rows), -1)


def _gauge_rows(tables: ValueTables, rows: Array) -> Array:
    return rows[tables.table.series["readings"][rows] > 0]


def saved(tables: ValueTables) -> Iterator[Chunk]:
    rows = np.flatnonzero(tables.table.subjects)
    yield from chunks_of("value subjects", tables.table.subjects[rows])
    yield from chunks_of("value series", tables.table.series[rows])
    yield from chunks_of("gauges", tables.gauges[_gauge_rows(tables, rows)])
    yield from chunks_of("gauges before", tables.gauges_before[_gauge_rows(tables, rows)])


def load_into(tables: ValueTables, reader: Reader) -> set[int]:
    """Returns the rows that are in an episode. The tables may be larger than those that were saved."""
    subjects = tables.table.subjects
    stored = reader.table("value subjects", "u8", len(subjects))
    require(stored.all() and len(np.unique(stored)) == len(stored), "subjects of values")
    rows = np.zeros(len(stored), np.int64)
    for at, subject in enumerate(stored):
        first = first_way.py_func(subject, len(subjects))  # type: ignore[attr-defined]
        rows[at] = first + np.count_nonzero(subjects[first : first + WAYS])
        require(rows[at] < first + WAYS, "places of series")
        subjects[rows[at]] = subject
    series = reader.table("value series", SERIES, len(rows))
    require(len(series) == len(rows), "number of series")
    _require_counts(series, cause=FIRST_VIEW + VIEWS, episode_count=EPISODES + 1, request=1)
    require((series["count"] > 0).all(), "counts of series")
    require((series["first_count"] < series["count"]).all(), "episodes of series")
    tables.table.series[rows] = series
    gauge_rows = _gauge_rows(tables, rows)
    for name, target in ("gauges", tables.gauges), ("gauges before", tables.gauges_before):
        gauges = np.zeros(len(gauge_rows), GAUGE)
        reader.into(name, gauges)
        _require_counts(gauges, hour=HOURS)
        target[gauge_rows] = gauges
    return set(rows[series["troubled"]].tolist())


def _require_counts(rows: Array, **limits: int) -> None:
    for name in rows.dtype.names or ():
        if rows[name].dtype == np.int64:
            require(
                ((rows[name] >= 0) & (rows[name] < limits.get(name, _MAX_COUNT))).all(), f"values' {name}"
            )
