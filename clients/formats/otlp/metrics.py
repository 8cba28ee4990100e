"""A metric's data point is an event with one number. Its token names the series."""

import math
import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from reverie.clients.blocks import Integers
from reverie.clients.formats.otlp.attributes import Categories, dictionaries, hidden_value, names_of
from reverie.clients.formats.otlp.links import seconds_of
from reverie.clients.formats.otlp.wire import Parts
from reverie.clients.formats.shortening import shorten
from reverie.substrate import Events
from reverie.substrate.meanings import COUNTER, DURATION, VALUE
from reverie.substrate.stream.texts import read

MAX_SERIES = 100_000  # whose last count is remembered; past that, the longest silent lose one reading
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
_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1.0, "min": 60.0, "h": 3600.0, "d": 86400.0}
_SECONDS |= {"nanoseconds": 1e-9, "microseconds": 1e-6, "milliseconds": 1e-3, "seconds": 1.0}
_UNIT_IN_NAME = re.compile(r"[._]([a-z]*seconds|ms)$")  # as Prometheus names them

# These say how or where a process is reached. They would give each new pod series of its own.
_OF_THE_PROCESS = re.compile(
    r"net\.host\.|network\.protocol\.|http\.(?:server_name|scheme|flavor)$|url\.scheme$"
)
_OF_A_SERVER = "http.host", "server.address", "server.port"


@dataclass(slots=True)
class _Reading:
    """Of the points that share a token, an instance and a time."""

    at: int  # the first of them
    name: str
    total: float = math.nan
    count: float = 0.0  # that a mean divides by
    is_mean: bool = False

    def add(self, total: float, count: float) -> None:
        if math.isfinite(total):
            self.total, self.count = (
                total + (0.0 if math.isnan(self.total) else self.total),
                self.count + count,
            )

    @property
    def value(self) -> float:
        return self.total if not self.is_mean else self.total / self.count if self.count > 0 else math.nan


def points_of(metrics: Parts, limit: int) -> tuple[Parts, Integers]:
    """The data points of all kinds, and whose they are."""
    return _data(metrics)[1].repeated(_POINTS, limit=limit)


def _data(metrics: Parts) -> tuple[Integers, Parts]:
    """Which kind each is, and its message of that kind."""
    table, numbers = metrics.fields(_SUMMARY).table, np.array(list(_ATTRIBUTES_AND_FLAGS))
    kinds, rows = numbers[table[2, numbers].argmax(0)], np.arange(len(metrics))
    return kinds, Parts(metrics.raw, table[1, kinds, rows], table[2, kinds, rows])


class Metrics:
    """Remembers the last count and sum of each cumulative histogram."""

    def __init__(self, categories: Categories) -> None:
        self._categories = categories
        self._token = lru_cache(1 << 15)(self._make_token)
        self._last: dict[Any, tuple[int, int, int, float]] = {}  # its start, time, count and sum

    def read(
        self, points: Parts, metrics: Parts, owners: Integers, senders: list[tuple[int, int]]
    ) -> tuple[Events, Integers]:
        """An event for each whole point, and which those are. One has no number if its interval tells none.

        `senders` are each point's process and request.
        """
        used, owners = np.unique(owners, return_inverse=True)
        (kinds, data), described = _data(metrics[used]), metrics[used].fields(_UNIT)
        names, units = names_of(described.part(_NAME)), names_of(described.part(_UNIT))
        about = data.fields(_IS_MONOTONIC)
        shapes = list(
            zip(
                names,
                map(_seconds_in, names, units),
                kinds.tolist(),
                (about.integer(_TEMPORALITY) == _DELTA).tolist(),
                about.integer(_IS_MONOTONIC).tolist(),
                strict=True,
            )
        )

        fields, own, is_void = points.fields(10), [{}] * len(points), np.zeros(len(points), np.bool_)
        for kind in set(kinds.tolist()):
            attributes, flags = _ATTRIBUTES_AND_FLAGS[kind]
            at = np.flatnonzero(kinds[owners] == kind)
            is_void[at] = fields.integer(flags)[at] & _NO_VALUE
            for place, each in zip(at.tolist(), dictionaries(points[at], attributes), strict=True):
                own[place] = each
        numbers = np.where(fields.has(_AS_INTEGER), fields.integer(_AS_INTEGER), fields.double(_AS_DOUBLE))
        numbers[is_void | ~(fields.has(_AS_INTEGER) | fields.has(_AS_DOUBLE))] = np.nan
        # Only a summary's sum may be left out for being 0.
        totals = np.where(
            is_void | ~(fields.has(_TOTAL) | (kinds[owners] == _SUMMARY)), np.nan, fields.double(_TOTAL)
        )
        columns = (
            owners,
            fields.integer(_START),
            fields.integer(_TIME),
            numbers,
            fields.integer(_COUNT),
            totals,
        )
        rows = list(zip(*(column.tolist() for column in columns), strict=True))

        readings: dict[tuple[str, Any, int], _Reading] = {}
        for place in np.flatnonzero(~fields.damaged).tolist():
            owner, start, time, number, count, total = rows[place]
            name, seconds, kind, is_delta, is_monotonic = shapes[owner]
            pairs = tuple(own[place].items())
            if is_mean := kind not in (_GAUGE, _SUM):
                if not is_delta:
                    count, total = self._interval((senders[place][0], name, pairs), start, time, count, total)
                column, number = (DURATION, total * seconds) if seconds else (VALUE, total)
            elif kind == _SUM and is_delta and is_monotonic:
                column, number = VALUE, number * 1e9 / (time - start) if 0 < start < time else math.nan
            else:
                column = COUNTER if kind == _SUM and is_monotonic else VALUE
            series = self._token(name, pairs), senders[place], time
            readings.setdefault(series, _Reading(place, column, is_mean=is_mean)).add(number, count)

        at = np.array([each.at for each in readings.values()], np.int64)
        values = np.array([each.value for each in readings.values()])
        named = np.array([each.name for each in readings.values()])
        attributes_ = {name: np.where(named == name, values, np.nan) for name in set(named.tolist())}
        tokens = read([token for token, _, _ in readings], "token")
        return Events(tokens, times=seconds_of(fields.integer(_TIME)[at]), attributes=attributes_), at

    def _interval(self, series: Any, start: int, time: int, count: int, total: float) -> tuple[int, float]:
        """What a cumulative point has gained since the one before."""
        last = self._last.pop(series := hash(series), None)
        if not math.isfinite(total) or (last and time <= last[1]):
            self._last |= {series: last} if last else {}
            return 0, math.nan
        self._last[series] = start, time, count, total
        if len(self._last) > MAX_SERIES:
            self._last = dict(list(self._last.items())[MAX_SERIES // 8 :])
        if last is None:
            return 0, math.nan
        began_again = count < last[2] or start > last[1]
        return (count, total) if began_again else (count - last[2], total - last[3])

    def _make_token(self, name: str, pairs: tuple[tuple[str, Any], ...]) -> str:
        safe, is_server = self._categories.safe, ".server." in name
        kept = [
            f"{safe(key)}={safe(hidden_value(key, value))}"
            for key, value in sorted(pairs)
            if not (_OF_THE_PROCESS.match(key) or (is_server and key in _OF_A_SERVER))
        ]
        return shorten(f"{safe(name)}{{{', '.join(kept)}}}".removesuffix("{}"), _MAX_TOKEN_CHARS) or "metric"


def _seconds_in(name: str, unit: str) -> float:
    """0 if the metric's unit is no time."""
    return _SECONDS.get(unit or (named[1] if (named := _UNIT_IN_NAME.search(name)) else ""), 0.0)
