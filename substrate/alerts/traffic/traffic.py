"""Runs the loop over each stride, and turns its news into notices."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from reverie.substrate.alerts.notices import Change, Notice
from reverie.substrate.alerts.phrases import duration, short_names
from reverie.substrate.alerts.traffic import beats, clock, cycles, table, wording
from reverie.substrate.alerts.traffic.cycles import DAY_SLOTS
from reverie.substrate.alerts.traffic.state import (
    FULL,
    GONE,
    MISSED_BEAT,
    NEVER,
    NEW_ERROR,
    NEWS,
    OPENED,
    RISE,
    SERIES,
    SILENT,
    STUDY,
)
from reverie.substrate.alerts.traffic.watch import MARK, watch
from reverie.substrate.compiled import Array, Record, reserve
from reverie.substrate.options import Options
from reverie.substrate.part import Part, Stride
from reverie.substrate.results import Slot
from reverie.substrate.snapshot import Chunk, Reader
from reverie.substrate.stream import strings
from reverie.substrate.stream.clock import STAMP
from reverie.substrate.stream.stream import STRIDE, Stream
from reverie.substrate.stream.texts import read

_NO_HASHES = np.zeros(0, np.uint64)
_RELEARNING_EVENTS = 10_000  # by then the usual errors have come again
_MAX_LISTED_BEATS = 50
_RATE_EVENTS = 10  # accepting fewer lines than this does not accept a flood of them
_DREAM_SLOTS = DAY_SLOTS // 4  # a dream looks again after six hours; with no dreams, it is done daily


class TrafficWatch(Part):
    def __init__(self, options: Options, stream: Stream) -> None:
        self._options, self._stream, self._state = options, stream, table.new_state(options)
        self._head = self._state.head[0]
        self.marks = reserve(STRIDE, MARK)
        self.notices: list[Notice] = []

    @property
    def sources(self) -> Array:
        return self._state.sources[: self._head["sources"]]

    @property
    def _series(self) -> Array:
        return self._state.series[: len(strings.in_use(self._state.names))]

    def observe(self, stride: Stride) -> None:
        count, first, attributes, levels = len(stride.rows), stride.first, stride.attributes, _NO_HASHES
        if "level" in attributes.names:
            levels = attributes.values[attributes.names.index("level"), first : first + count]
        sources = stride.sources if len(stride.sources) == 1 else stride.sources[first : first + count]
        columns = stride.rows, stride.stamps, sources, levels, self.marks
        done = 0
        while done < count:
            done = watch(self._state, *columns, done, stride.position, stride.learn, stride.normal)
            if done < 0 or done < count:
                at = -1 - done if done < 0 else done
                self._attend(stride.position + at, stride, first + at if done < 0 else None)
                done = abs(done)

    def advance(self, time: float) -> None:
        if not self._head["has_time"]:
            return
        stamps, position = np.array([(time, np.nan, np.nan)], STAMP), self._stream.position
        columns = self._stream.tables.staged[:0], stamps, _NO_HASHES, _NO_HASHES, self.marks
        while True:
            watch(self._state, *columns, 0, position, bool(self._head["learn"]), False)
            if not self._head["stop"]:
                return
            self._attend(position, None, None)

    def pause(self, sources: Sequence[str], lost: bool) -> None:
        paused = np.isin(self.sources["hash"], read(list(sources), "source").hashes)
        # One that was found silent while it was read stays so until it is heard again.
        paused &= self._state.series["trouble"][self.sources["whole"]] != SILENT
        pause = self.sources["pause"]
        pause[paused] = np.maximum(pause[paused], clock.LOST if lost else clock.PAUSED)
        self.notices += self.latest(paused)
        self._head["due"] = min(self._head["due"], self._head["now"])

    def start_afresh(self) -> None:
        self.notices += [
            notice._replace(change="resolve", since=None, lasting=True) for notice in self.latest()
        ]
        self._state = table.new_state(self._options)
        self._head, position = self._state.head[0], self._stream.position
        self._head["complete"] = not position
        self._head["quiet_position"] = position + min(position, _RELEARNING_EVENTS)

    def next_due(self) -> float | None:
        head = self._head
        due = min(head["due"], head["leap_time"] if head["leap_row"] >= 0 else NEVER)
        return float(due) if head["has_time"] and due < NEVER / 2 else None

    def _attend(self, position: int, stride: Stride | None, place: int | None) -> None:
        """See to whatever stopped the loop. `place` is that of the event, if the loop has taken it."""
        stop, self._head["stop"] = self._head["stop"], 0
        for row in np.flatnonzero(self._series["news"]).tolist() if stop & NEWS else ():
            series = self._state.series[row]
            token, line = self._token(series) if series["news"] == OPENED else "", 0
            if stride and place is not None and stride.events.tokens.hashes[place] == series["token"]:
                token = stride.events.tokens[place]
                line = 0 if stride.events.lines is None else int(stride.events.lines[place])
            changes: list[Change] = ["open"] if series["news"] == OPENED else []
            changes += ["resolve"] if not series["trouble"] else [] if changes else ["grow"]
            for change in changes:
                notice = self._notice(change, row, position, float(series["news_time"]))
                self.notices.append(notice._replace(token=token, line=line))
            series["news"] = 0
        if stop & STUDY:
            self._study(self._stale(DAY_SLOTS))
        if stop & FULL:
            table.make_room(self._state)

    def _token(self, series: Record) -> str:
        vocabulary = strings.in_use(self._stream.tables.vocabulary)
        found = np.flatnonzero(vocabulary["hash"] == series["token"])
        return str(self._stream.token(int(found[0]))) if len(found) and not series["whole"] else ""

    def _notice(self, change: Change, row: int, position: int, elapsed: float) -> Notice:
        # A dictionary is read much more quickly than a record.
        series, head = dict(zip(SERIES.names or (), self._state.series.item(row), strict=True)), self._head
        source = self._state.sources[series["source"]]
        # The event that leapt has not moved its source's time yet.
        shift = (head["leap_time"] if head["leap_row"] == row else source["time"]) - source["elapsed"]
        notice = wording.notice(change, series, source, position, elapsed, float(shift))
        kind = {NEW_ERROR: "token", GONE: "silence", SILENT: "silence", MISSED_BEAT: "silence"}
        subject = int(self._state.names.rows["hash"][row])
        return notice._replace(kind=kind.get(int(series["cause"]), "rate"), subject=subject)  # type: ignore[arg-type]

    def latest(self, sources: Array | None = None) -> Iterator[Notice]:
        """How each open episode stands now, of all sources or of those in a mask."""
        series = self._series
        for row in np.flatnonzero((series["trouble"] > 0) & ~series["muted"]).tolist():
            number = series["source"][row]
            if sources is None or sources[number]:
                elapsed = _in_python(clock.reached)(self._head["now"], self.sources[number])
                yield self._notice("grow", row, self._stream.position, max(elapsed, series["news_time"][row]))

    def accept(self, subject: int) -> None:
        for row in np.flatnonzero(strings.in_use(self._state.names)["hash"] == np.uint64(subject)):
            series = self._state.series[row]
            source = self._state.sources[series["source"]]
            count, span, seconds = wording.extent(series, source, max(source["elapsed"], series["news_time"]))
            if series["cause"] <= RISE:
                rate = count / max(span, 1.0) if count >= _RATE_EVENTS else 0.0
                series["accepted_rise"] = max(series["accepted_rise"], rate)
            elif series["cause"] == MISSED_BEAT:
                series["longest_beat"] = max(series["longest_beat"], seconds)
            else:
                series["accepted_fall"] = max(series["accepted_fall"], span)
            series["muted"] = True

    def _stale(self, slots: int) -> list[int]:
        return np.flatnonzero(_in_python(cycles.is_stale)(self.sources, slots)).tolist()

    def _study(self, numbers: list[int]) -> None:
        for number in numbers:
            source = self._state.sources[number]
            cycles.study(source, self._state.series[source["whole"]], self._state.cycles[number])
        self._head["due"] = min(self._head["due"], self._head["now"]) if numbers else self._head["due"]

    @property
    def rested(self) -> bool:
        return not (self._head["has_time"] and self._stale(_DREAM_SLOTS))

    def excite(self, ticks: int) -> int:
        """A tick looks for one source's cycle."""
        numbers = self._stale(_DREAM_SLOTS)[:ticks] if self._head["has_time"] else []
        self._study(numbers)
        return len(numbers)

    def slots(self, source_name: Callable[[int], str]) -> Iterator[Slot]:
        paths = [source_name(hashed) for hashed in self.sources["hash"].tolist()]
        names = [name or "the stream" for name in map(short_names(paths).get, paths)]
        for number in np.flatnonzero(self.sources["has_cycle"]):
            length = "weekly" if self._state.cycles["days"][number] > 1 else "daily"
            yield Slot("cycle", names[number], 0.0, f"its traffic has a {length} cycle")
        series = self._series
        regular = _in_python(beats.is_regular)(series) & (series["regular_seconds"] > series["last_time"] / 4)
        for one in series[np.flatnonzero(regular & ~series["whole"])[:_MAX_LISTED_BEATS]]:
            detail = f"it comes every {duration(one['period'])} in {names[one['source']]}"
            yield Slot("period", self._token(one), 0.0, detail)

    def save(self) -> Iterator[Chunk]:
        if self._stream.position:
            yield from table.save(self._state)

    def load(self, header: object, reader: Reader) -> None:
        if self._stream.position and not reader.has("traffic"):  # format 1 kept no rates
            self._head["complete"] = False
        table.load(self._state, reader)


def _in_python(compiled: Any) -> Any:
    return compiled.py_func
