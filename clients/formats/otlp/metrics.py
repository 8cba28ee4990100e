"""A metric's data point is an event with one number. Its token names the series."""

import math
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from reverie.clients.blocks import Integers
from reverie.clients.formats.dates import DAY_SECONDS
from reverie.clients.formats.otlp.attributes import (
    Categories,
    category,
    distinct_attributes,
    names_of,
    seconds_of,
)
from reverie.clients.formats.otlp.wire import Parts
from reverie.clients.formats.secrets import is_secret_name
from reverie.clients.formats.shortening import MASK, shorten
from reverie.clients.formats.units import IN_CELLS, SECONDS
from reverie.substrate import Events
from reverie.substrate.meanings import COUNTER, DURATION, LEVEL, VALUE
from reverie.substrate.stream.texts import read

Pairs = tuple[tuple[str, Any], ...]

MAX_SERIES = 100_000  # whose last point is remembered; past that, the longest silent lose one reading
_MAX_TOKEN_CHARS = 800

# The fields of a Metric, of its data, and of a point.
_NAME, _UNIT, _GAUGE, _SUM, _HISTOGRAM, _EXPONENTIAL, _SUMMARY = 1, 3, 5, 7, 9, 10, 11
_POINTS, _TEMPORALITY, _IS_MONOTONIC = 1, 2, 3
_START, _TIME, _AS_DOUBLE, _AS_INTEGER, _COUNT, _TOTAL = 2, 3, 4, 6, 4, 5
# Each kind of point has its attributes and flags in other fields.
_ATTRIBUTES_AND_FLAGS = {
    _GAUGE: (7, 8),
    _SUM: (7, 8),
    _HISTOGRAM: (9, 10),
    _EXPONENTIAL: (1, 10),
    _SUMMARY: (7, 8),
}
_DELTA, _NO_VALUE = 1, 1
_SECONDS = {name: unit.scale for name, unit in IN_CELLS.items() if unit.base == SECONDS} | {"d": DAY_SECONDS}
_UNIT_IN_NAME = re.compile(r"[._]([a-z]*seconds|ms)$")  # as Prometheus names them

# These say how or where a process is reached. They would give each new pod series of its own.
_OF_THE_PROCESS = re.compile(
    r"net\.(?:host|sock|protocol)\.|network\.(?:protocol|peer|local)\.|client\.(?:address|port)$"
    r"|http\.(?:server_name|scheme|flavor|client_ip|user_agent)$|url\.scheme$"
)
_OF_A_SERVER = "http.host", "server.address", "server.port", "net.peer.ip", "net.peer.port"


class _Metric(NamedTuple):
    name: str
    seconds: float  # in its unit; 0 if that is no time
    kind: int
    is_delta: bool
    is_monotonic: bool


class _Point(NamedTuple):
    start: int  # in nanoseconds, as is its time
    time: int
    total: float  # its value, or a distribution's sum; NaN if it has none
    observations: int


class _Reading(NamedTuple):
    """A number as a fraction, so that points which share a token can be added up."""

    column: str
    total: float
    divisor: float | None = None  # of a mean

    def plus(self, other: "_Reading") -> "_Reading":
        if math.isnan(self.total) or math.isnan(other.total):
            return other if math.isnan(self.total) else self
        divisor = None if self.divisor is None else self.divisor + (other.divisor or 0)
        return _Reading(self.column, self.total + other.total, divisor)

    @property
    def value(self) -> float:
        value = self.total if self.divisor is None else self.total / (max(self.divisor, 0) or math.nan)
        return value if math.isfinite(value) else math.nan


def points_of(metrics: Parts, limit: int) -> tuple[Parts, Integers]:
    """The data points of all kinds, and whose they are."""
    return _data(metrics)[1].repeated(_POINTS, limit=limit)


def _data(metrics: Parts) -> tuple[Integers, Parts]:
    """Which kind each is, and its message of that kind."""
    table, numbers = metrics.fields(_SUMMARY).table, np.array(list(_ATTRIBUTES_AND_FLAGS))
    kinds, rows = numbers[table[2, numbers].argmax(0)], np.arange(len(metrics))
    return kinds, Parts(metrics.raw, table[1, kinds, rows], table[2, kinds, rows])


def _described(metrics: Parts) -> list[_Metric]:
    (kinds, data), fields = _data(metrics), metrics.fields(_UNIT)
    names, units, about = (
        names_of(fields.part(_NAME)),
        names_of(fields.part(_UNIT)),
        data.fields(_IS_MONOTONIC),
    )
    are_deltas, are_monotonic = about.integer(_TEMPORALITY) == _DELTA, about.integer(_IS_MONOTONIC) != 0
    flags = kinds.tolist(), are_deltas.tolist(), are_monotonic.tolist()
    return list(map(_Metric, names, map(_seconds_in, names, units), *flags))


def _points(points: Parts, kind: int) -> Iterator[tuple[_Point, Pairs]]:
    """Of one kind, each with its attributes."""
    attributes, flags = _ATTRIBUTES_AND_FLAGS[kind]
    fields = points.fields(flags)
    if kind in (_GAUGE, _SUM):
        totals = np.where(fields.has(_AS_INTEGER), fields.integer(_AS_INTEGER), fields.double(_AS_DOUBLE))
        is_known = fields.has(_AS_INTEGER) | fields.has(_AS_DOUBLE)
    else:  # only a summary leaves out a sum for being 0
        totals, is_known = fields.double(_TOTAL), fields.has(_TOTAL) | (kind == _SUMMARY)
    totals = np.where(
        is_known & np.isfinite(totals) & (fields.integer(flags) & _NO_VALUE == 0), totals, np.nan
    )
    columns = fields.integer(_START), fields.integer(_TIME), totals, fields.integer(_COUNT)
    sets, which = distinct_attributes(points, attributes)
    pairs = [tuple(sorted(each.items())) for each in sets]
    return zip(
        map(_Point, *(each.tolist() for each in columns)), map(pairs.__getitem__, which.tolist()), strict=True
    )


class Metrics:
    """Remembers the last point of each series whose number depends on it."""

    def __init__(self, categories: Categories) -> None:
        self._categories = categories
        self._token = lru_cache(1 << 15)(self._make_token)
        self._last: dict[int, _Point] = {}  # the longest silent first

    def read(
        self, points: Parts, metrics: Parts, owners: Integers, senders: list[tuple[int, int]]
    ) -> tuple[Events, Integers]:
        """Events, and the point that each came from. `senders` are each point's process and request.

        An event has no number if its interval tells none, so that how many there are depends on no other.
        """
        used, owners = np.unique(owners, return_inverse=True)
        described, fields = _described(metrics[used]), points.fields(_TIME)
        kinds = np.where(fields.damaged, 0, np.array([each.kind for each in described])[owners])
        readings: dict[tuple[str, tuple[int, int], int], tuple[int, _Reading]] = {}
        for kind in _ATTRIBUTES_AND_FLAGS:
            at = np.flatnonzero(kinds == kind)
            for place, owner, (point, pairs) in zip(
                at.tolist(), owners[at].tolist(), _points(points[at], kind), strict=True
            ):
                metric, sender = described[owner], senders[place]
                reading = self._reading(metric, point, hash((sender[0], metric.name, pairs)))
                first = readings.get(key := (self._token(metric.name, pairs), sender, point.time))
                readings[key] = (first[0], first[1].plus(reading)) if first else (place, reading)

        found = sorted((place, token, reading) for (token, _, _), (place, reading) in readings.items())
        at = np.array([place for place, _, _ in found], np.int64)
        events = Events(
            read([token for _, token, _ in found], "token"), times=seconds_of(fields.integer(_TIME)[at])
        )
        values, columns = (
            np.array([each.value for _, _, each in found]),
            [each.column for _, _, each in found],
        )
        events.attributes = {name: np.where(np.equal(columns, name), values, np.nan) for name in set(columns)}
        if DURATION in columns:  # a histogram of failures may stop with no harm, as debug lines may
            events.attributes[LEVEL] = category(["debug"], np.where(np.equal(columns, DURATION), 0, -1))
        return events, at

    def _reading(self, metric: _Metric, point: _Point, series: int) -> _Reading:
        if metric.kind == _GAUGE or (metric.kind == _SUM and not metric.is_monotonic):
            return _Reading(VALUE, point.total)
        if metric.kind == _SUM and not metric.is_delta:
            return _Reading(COUNTER, point.total)
        if metric.kind == _SUM:
            start = point.start or (self._before(series, point) or point).time
            return _Reading(
                VALUE, point.total * 1e9 / (point.time - start) if start < point.time else math.nan
            )
        total, observations = point.total, point.observations
        if not metric.is_delta:
            if not (last := self._before(series, point)):
                total = math.nan
            elif observations >= last.observations and point.start < last.time:  # else it has begun again
                total, observations = total - last.total, observations - last.observations
        return _Reading(DURATION if metric.seconds else VALUE, total * (metric.seconds or 1), observations)

    def _before(self, series: int, point: _Point) -> _Point | None:
        """None for a series' first point, and for one that is late or has no value."""
        last = self._last.get(series)
        if math.isnan(point.total) or (last and point.time <= last.time):
            return None
        self._last.pop(series, None)
        self._last[series] = point
        if len(self._last) > MAX_SERIES:
            self._last = dict(list(self._last.items())[MAX_SERIES // 8 :])
        return last

    def _make_token(self, name: str, pairs: Pairs) -> str:
        safe, is_server = self._categories.safe, ".server." in name
        kept = [
            f"{safe(key)}={MASK if is_secret_name(key) else safe(value)}"
            for key, value in pairs
            if not (_OF_THE_PROCESS.match(key) or (is_server and key in _OF_A_SERVER))
        ]
        return shorten(f"{safe(name)}{{{', '.join(kept)}}}".removesuffix("{}"), _MAX_TOKEN_CHARS) or "metric"


def _seconds_in(name: str, unit: str) -> float:
    """0 if the metric's unit is no time."""
    return _SECONDS.get(unit or (named[1] if (named := _UNIT_IN_NAME.search(name)) else ""), 0.0)
