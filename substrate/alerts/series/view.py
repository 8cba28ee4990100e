"""A series as detectors see it: its row, its service, its names, its history and its recent harms."""

import math
from collections.abc import Iterable
from functools import cached_property

import numpy as np

from reverie.substrate.alerts.names import Names
from reverie.substrate.alerts.phrases import quoted, short_names
from reverie.substrate.alerts.series import clocks, evidence, history, tables
from reverie.substrate.alerts.series.history import Buckets
from reverie.substrate.alerts.series.levels import ERROR
from reverie.substrate.alerts.series.state import (
    ERRORS,
    EVENTS,
    FAILED,
    INSTANCE,
    NUMBER,
    READING,
    SLICE,
    TOKEN,
    WHOLE,
    SeriesState,
)
from reverie.substrate.alerts.units import DURATION, Unit, unit_of
from reverie.substrate.compiled import Array, Record
from reverie.substrate.limits import MAX_LINE_CHARACTERS
from reverie.substrate.meanings import INSTANCE as INSTANCE_NAME
from reverie.substrate.meanings import VALUE
from reverie.substrate.results import Line
from reverie.substrate.stream import strings
from reverie.substrate.stream.stream import Stream
from reverie.substrate.stream.texts import read

_RECENT_HARMS = 64
_GAP_EVENTS, _MAX_GAP_SECONDS = 50, 300.0


class Watched:
    """The tables, with the texts that their hashes stand for."""

    def __init__(self, state: SeriesState, stream: Stream, names: Names) -> None:
        self.state, self.head, self.stream = state, state.head[0], stream
        self.names = names
        self.position = 0  # of the event at which the loop has stopped, or else the stream's
        self.event_token = (0, "")  # that event's, which may be in no vocabulary
        self._short: tuple[int, dict[str, str]] = (-1, {})

    def series(self, key: int) -> "Series | None":
        row = tables.row_of(self.state.keys, np.uint64(key))
        return Series(self, row) if row >= 0 else None

    def token(self, hashed: int) -> str:
        vocabulary = self.stream.tables.vocabulary
        if hashed == self.event_token[0]:
            return self.event_token[1]
        row = tables.row_of(vocabulary, np.uint64(hashed)) if hashed else -1
        return strings.text_of(vocabulary, row) if row >= 0 else ""

    def is_error(self, token: str) -> bool:
        series = tables.series_of(self.state)
        errors = series["value"][series["level"] >= ERROR]
        return bool(len(errors) and read([token], "token").hashes[0] in errors)

    def service_of(self, source: int) -> str:
        """The service that a source belongs to, unless its events name several."""
        instances = tables.series_of(self.state)
        numbers = np.unique(
            instances["service"][(instances["value"] == source) & (instances["subject"] == INSTANCE)]
        )
        return self.names[int(self.state.services["name"][numbers[0]]) if len(numbers) == 1 else source]

    def short_name(self, service: str) -> str:
        if self._short[0] != self.head["services"] or service not in self._short[1]:
            names = (self.names[name] for name in tables.services_of(self.state)["name"].tolist())
            self._short = int(self.head["services"]), short_names(names)
        return self._short[1].get(service, service) or "the stream"

    def forget_short_names(self) -> None:
        self._short = (-1, {})


class Series:
    def __init__(self, watched: Watched, row: int) -> None:
        self.watched, self.row, self.own = watched, row, watched.state.series[row]
        self.service: Record = watched.state.services[self.own["service"]]
        self.subject, self.measure = int(self.own["subject"]), int(self.own["measure"])
        self.now = float(self.service["now"])  # on its service's clock

    def __getitem__(self, field: str) -> float:
        return float(self.own[field])

    @property
    def key(self) -> int:
        return int(self.watched.state.keys.rows["hash"][self.row])

    def at(self, row: int) -> "Series":
        """Another of the same service."""
        other = Series(self.watched, int(row))
        other.now = self.now
        return other

    @property
    def whole(self) -> "Series":
        return self.at(self.service["whole"])

    @property
    def parent(self) -> "Series":
        return self.at(self.own["parent"]) if self.own["parent"] >= 0 else self

    @property
    def base(self) -> "Series":
        """The one that counts its subject's events."""
        return self.at(self.own["kin"][EVENTS])

    @property
    def number(self) -> Record:
        return self.watched.state.numbers[self.base.own["number"]]

    @property
    def misses(self) -> float:
        return self.parent["count"] - self["count"]

    @property
    def is_error(self) -> bool:
        return bool(self.subject == TOKEN and self.own["level"] >= ERROR)

    @property
    def is_timed(self) -> bool:
        return bool(self.service["timed"])

    @property
    def usual_share(self) -> float:
        return self["usual_hits"] / max(self["usual_hits"] + self["usual_trials"], 1.0)

    @property
    def usual_pace(self) -> float:
        return self["usual_hits"] / max(self["usual_seconds"], 1.0)

    @property
    def gap_seconds(self) -> float:
        """How long its service may take to show a trouble that has begun."""
        return min(_GAP_EVENTS / max(self.whole.usual_pace, 1e-9), _MAX_GAP_SECONDS)

    def time_at(self, clock: float) -> float:
        """The stream's time at that clock. It means nothing for a service with no times."""
        return float(self.service["time"] + (clock - self.service["clock"]))

    def catch_up(self) -> None:
        """Look at it as late as its service has surely come, and not as of its last signal."""
        if self.is_timed and self.whole.own["paused"] == READING:
            self.now = max(self.now, clocks.reach.py_func(self.watched.head, self.service))  # type: ignore[attr-defined]

    def settle(self, keep: float = -1.0) -> None:
        """Drop its evidence. With `keep`, learn what it holds, and keep that share of the old usual."""
        evidence.settle(self.watched.state, self.row, keep)

    # Its relatives

    @cached_property
    def _family(self) -> tuple[Array, Array]:
        rows = np.flatnonzero(tables.series_of(self.watched.state)["service"] == self.own["service"])
        return rows, self.watched.state.series

    def relatives(self, subjects: Iterable[int], measure: int = EVENTS) -> Array:
        """The rows of its service's series of these kinds."""
        rows, table = self._family
        chosen = sum(1 << subject for subject in subjects) >> table["subject"][rows].astype(np.int64) & 1
        return rows[(chosen > 0) & (table["measure"][rows] == measure)]  # type: ignore[no-any-return]

    def column(self, field: str, rows: Array) -> Array:
        return self.watched.state.series[field][rows]

    def siblings(self) -> Array:
        """The slices of the same attribute, itself included."""
        rows = self.relatives([self.subject])
        return rows[self.column("name", rows) == self.own["name"]]  # type: ignore[no-any-return]

    # Names

    @property
    def service_name(self) -> str:
        return self.watched.names[int(self.service["name"])]

    @property
    def service_text(self) -> str:
        return self.watched.short_name(self.service_name)

    @property
    def attribute(self) -> str:
        return INSTANCE_NAME if self.subject == INSTANCE else self.watched.names[int(self.own["name"])]

    @property
    def token(self) -> str:
        return self.watched.token(int(self.own["value"])) if self.subject in (TOKEN, NUMBER) else ""

    @property
    def unit(self) -> Unit:
        """Of a number. A metric's token is its name."""
        return unit_of(self.token if self.attribute == VALUE else self.attribute)

    @property
    def where(self) -> dict[str, str]:
        if self.subject not in (INSTANCE, SLICE):
            return {}
        names = self.watched.names
        value = names[int(self.own["value"])]
        if self.subject == INSTANCE and value.startswith("/"):
            value = short_names(names[each] for each in self.column("value", self.siblings()).tolist())[value]
        return {self.attribute: value}

    def title(self, token: str) -> str:
        """As a sentence names it."""
        if self.subject == WHOLE:
            return self.service_text
        return f"{described(self.where) or quoted(token)} in {self.service_text}"

    # Its past

    @property
    def since(self) -> float:
        """The time from which its history is whole."""
        row = self.own["history"]
        return float(self.watched.state.histories["since"][row]) if row >= 0 else -math.inf

    def counts(self, buckets: Buckets) -> Array:
        """NaN where they are not known. For a number, the mean of its values."""
        if self.own["history"] < 0:
            return np.full(buckets.numbers.shape, math.nan)
        is_number = self.subject == NUMBER and self.measure == EVENTS
        values = history.read(self.watched.state.histories[self.own["history"]], buckets, is_number)
        return np.exp2(values) if is_number and self.number["kind"] == DURATION else values

    def harms(self, since: float, measure: int | None = None) -> Array:
        """Its last hits since that clock, oldest first, if they were harm and are still remembered."""
        harms = tables.harms_of(self.watched.state)
        bits = (
            1 << ERRORS | 1 << FAILED
            if self.is_error
            else 1 << (self.measure if measure is None else measure)
        )
        mine = (
            (harms["service"] == self.service["seed"])
            & (harms["clock"] >= since)
            & (harms["measures"] & bits > 0)
        )
        rows = np.flatnonzero(mine)
        if self.subject == TOKEN:
            rows = rows[harms["token"][rows] == self.own["value"]]
        elif self.subject == NUMBER:
            rows = rows[harms["kind"][rows] == self.base.key]
        elif self.subject != WHOLE:
            rows = rows[(harms["slices"][rows] == self.base.key).any(axis=1)]
        return harms.take(rows[np.argsort(harms["position"][rows])][-_RECENT_HARMS:])

    def line(self, harm: Record | None = None) -> Line:
        """That of one of its harms, or else of its last hit."""
        event = self.own if harm is None else harm
        text, source = self.watched.token(int(event["token"])), self.watched.names[int(event["file"])]
        return Line(
            text[:MAX_LINE_CHARACTERS], source, int(event["line"]), float(event["event_time"]) or None
        )


def described(where: dict[str, str]) -> str:
    return ", ".join(f"{name} {value}" for name, value in where.items())
