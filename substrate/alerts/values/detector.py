"""Runs the kernel over each stride, hands on its verdicts, and ends episodes whose values have stopped."""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from reverie.substrate.alerts.notices import Notice
from reverie.substrate.alerts.values import episodes, verdicts
from reverie.substrate.alerts.values.names import meaning_of
from reverie.substrate.alerts.values.tables import load_into, new_tables, saved
from reverie.substrate.alerts.values.usual import ATTRIBUTE, LABEL, NEVER
from reverie.substrate.alerts.values.watch import NumberColumns, watch
from reverie.substrate.compiled import Array, Record
from reverie.substrate.options import Options
from reverie.substrate.part import Part, Stride
from reverie.substrate.snapshot import Chunk, Reader
from reverie.substrate.stream.stream import Stream
from reverie.substrate.stream.texts import read

_IDLE_SECONDS, _IDLE_GAPS = 30.0, 10  # an episode ends if it gets no value for both of these...
_IDLE_POSITIONS, _TIMED_IDLE_POSITIONS = 10_000, 10_000_000  # ...or for this many events
_NO_POSITION = np.iinfo(np.int64).max


class Values(Part):
    def __init__(self, options: Options, stream: Stream) -> None:
        self._tables = new_tables(options.scale_mb)
        self._stream = stream
        self._troubled: set[int] = set()  # the rows that are in an episode
        self.notices: list[Notice] = []
        self._schedule()

    def observe(self, stride: Stride) -> None:
        names, numeric = stride.attributes.names, stride.attributes.numeric
        if not (self._troubled or (names and numeric.any())):
            return
        watched = _watched(tuple(names), numeric.tobytes())
        numbers = NumberColumns(watched, stride.attributes.values, stride.sources, stride.first)
        given, at = (self._tables, numbers, stride.rows, stride.stamps, stride.position, stride.learn), -1
        while (at := watch(*given, at + 1)) < len(stride.rows):
            for request in self._tables.requests[: self._tables.progress["requests"][0]].tolist():
                row, source_row, column = request
                occasion = _occasion(stride, at, names[column])
                self._note(row, verdicts.decide(self._tables, row, source_row, occasion))
            time = float(stride.stamps["time"][at]) if len(stride.stamps) else math.nan
            self._end_idle(time, stride.position + at)

    def advance(self, time: float) -> None:
        for row, due in self._advance_dues().items():
            if time >= due:
                self._note(row, verdicts.end(self._tables, row, self._stream.position, False, True))
        self._schedule()

    def next_due(self) -> float | None:
        return min(self._advance_dues().values(), default=None)

    def _advance_dues(self) -> dict[int, float]:
        troubled = {row: self._tables.table.series[row] for row in sorted(self._troubled)}
        return {
            row: float(series["time"]) + 2 * _idle_seconds(series)
            for row, series in troubled.items()
            if series["timed"]
        }

    def start_afresh(self) -> None:
        """New rules may find a source's numbers in other lines."""
        for row in np.flatnonzero(self._tables.table.subjects).tolist():
            if row not in self._troubled:
                verdicts.relearn(self._tables.table.series[row])

    def accept(self, subject: int) -> None:
        for row in np.flatnonzero(self._tables.table.subjects == np.uint64(subject)):
            series = self._tables.table.series[row]
            if series["troubled"]:
                series["announced"], series["accepted"] = False, True
            elif series["episode_count"]:
                series["past_outcome"][series["episode_count"] - 1] = episodes.ACCEPTED

    def _note(self, row: int, notice: Notice | None) -> None:
        self.notices += [notice] if notice else []
        series = self._tables.table.series[row]
        if not series["troubled"]:
            self._troubled.discard(row)
        elif row not in self._troubled:
            self._troubled.add(row)
            _ask_again(series, 0, math.nan, series["position"])

    def _end_idle(self, time: float, position: int) -> None:
        """Idleness is measured between two askings, as the clock of another source may be far ahead."""
        progress = self._tables.progress[0]
        for row in sorted(self._troubled) if _is_due(progress, time, position) else ():
            series = self._tables.table.series[row]
            if _is_due(series, time, position):
                if series["count"] == series["asked_count"]:
                    self._note(row, verdicts.end(self._tables, row, position, False, True))
                else:
                    _ask_again(series, series["count"], time, position)
        self._schedule()

    def _schedule(self) -> None:
        rows, progress = list(self._troubled), self._tables.progress
        progress["due_time"] = self._tables.table.series["due_time"][rows].min(initial=NEVER)
        progress["due_position"] = self._tables.table.series["due_position"][rows].min(initial=_NO_POSITION)

    def save(self) -> Iterator[Chunk]:
        return saved(self._tables)

    def load(self, header: dict[str, Any], reader: Reader) -> None:
        self._troubled = load_into(self._tables, reader)
        self._schedule()


def _idle_seconds(series: Record) -> float:
    return float(max(_IDLE_SECONDS, _IDLE_GAPS * series["clock"] / series["count"]))


def _ask_again(series: Record, count: int, time: float, position: int) -> None:
    timed, now = series["timed"], series["time"] if math.isnan(time) else time
    series["asked_count"] = count
    series["due_time"] = now + _idle_seconds(series) if timed else NEVER
    series["due_position"] = position + (_TIMED_IDLE_POSITIONS if timed else _IDLE_POSITIONS)


def _is_due(record: Record, time: float, position: int) -> bool:
    return bool(time >= record["due_time"] or position >= record["due_position"])


@lru_cache(maxsize=64)
def _watched(names: tuple[str, ...], numeric: bytes) -> Array:
    hashes = read(names, "source").hashes
    meanings = ((at, meaning_of(name)) for at, name in enumerate(names) if numeric[at])
    return np.array([(hashes[at], at, m.kind, m.noise) for at, m in meanings if m.kind != LABEL], ATTRIBUTE)


def _occasion(stride: Stride, at: int, name: str) -> verdicts.Occasion:
    events, place = stride.events, stride.first + at
    return verdicts.Occasion(
        position=stride.position + at,
        name=name,
        token=str(events.tokens[place]),
        source=int(stride.sources[place if len(stride.sources) > 1 else 0]),
        line=0 if events.lines is None else int(events.lines[place]),
        learn=stride.learn,
        normal=stride.normal,
    )
