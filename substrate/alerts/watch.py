"""Runs the loop over each stride, and hands what it signals to the episodes."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from reverie.substrate import meanings
from reverie.substrate.alerts.episodes import Episodes
from reverie.substrate.alerts.series import clocks, counting, hits, tables, timers, values
from reverie.substrate.alerts.series.admission import MAX_VALUES, may_be_missed
from reverie.substrate.alerts.series.state import (
    ATTRIBUTE,
    EVENTS,
    LOST,
    MAX_SLICES,
    NEVER,
    NUMBER,
    PAUSED,
    SHAPE,
    SLICE,
    TOKEN,
)
from reverie.substrate.alerts.series.view import Series, Watched
from reverie.substrate.alerts.units import DURATION, LABEL, unit_of
from reverie.substrate.compiled import Array, reserve
from reverie.substrate.part import Stride
from reverie.substrate.stream.stream import STRIDE
from reverie.substrate.stream.texts import read

_NO_LINES = np.zeros(0, np.int64)
# These slices are harm if they vanish. With the others that are listed, they get an event's first places.
_NEEDED = (meanings.ROUTE, meanings.TENANT, "region")
_FIRST = (*_NEEDED, meanings.VERSION, meanings.CALLEE, meanings.CALLER)
_NO_SLICES = (meanings.SERVICE, meanings.INSTANCE, meanings.LEVEL, meanings.STATUS, meanings.SPAN)
_DUE_SLACK_SECONDS = 1e-3  # so that rounding cannot leave a caller just short of it
_NAMED_ATTRIBUTES = 5
EVERY_SOURCE = "*"  # pauses them all, but only until the next `advance`...
_LONGEST_EXCUSE_SECONDS = 240.0  # ...or for so long, by the events' times


class Watch:
    def __init__(self, watched: Watched, episodes: Episodes) -> None:
        self._watched = watched
        self._state = watched.state
        self._head = watched.head
        self._episodes = episodes
        self.marks = reserve(STRIDE, counting.MARK)
        self._names: list[str] | None = None
        self._numeric = b""

    def observe(self, stride: Stride) -> None:
        head, given, lines = self._head, stride.attributes, stride.events.lines
        if given.names != self._names or given.numeric.tobytes() != self._numeric:
            self._names, self._numeric = given.names, given.numeric.tobytes()
            meant, slicings, numberings = _columns(tuple(given.names), self._numeric)
            self._columns = counting.Columns(meant, slicings, numberings, np.zeros(1, hits.EVENT))
            self._watched.names.add(given.names)
        head["learn"], head["normal"] = stride.learn, stride.normal
        lines = _NO_LINES if lines is None else np.ascontiguousarray(lines)
        arrays = stride.rows, stride.stamps, given.values, stride.sources, stride.files, lines, self.marks
        done = 0
        while done < len(stride.rows):
            done = counting.count(self._state, self._columns, *arrays, stride.first, stride.position, done)
            if head["stopped"]:
                self._attend(stride, done if head["is_heard"] else done - 1)

    def _attend(self, stride: Stride, at: int) -> None:
        """See to whatever stopped the loop, at or just before this event of the stride."""
        watched, head, events = self._watched, self._head, stride.events
        watched.position = stride.position + at
        watched.event_token = int(stride.rows["text"][at]), str(events.tokens[stride.first + at])
        if births := self._state.births[: head["births"]].tolist():
            names = stride.attributes.names
            watched.names.add(
                events.source_at(place)
                if column == counting.SOURCE_COLUMN
                else str(events.attributes[names[column]][place])
                for _, place, column in births
            )
            watched.forget_short_names()
        head["births"], head["stopped"] = 0, False
        self._answer_signals()
        if not head["is_heard"] and counting.is_scan_due.py_func(head, watched.position):  # type: ignore[attr-defined]
            head["scan_time"] = head["elapsed"]
            head["scan_position"] = watched.position
            head["scan_values"] = 0
            self._episodes.scan()
        if head["is_full"]:
            head["is_full"] = False
            tables.make_room(self._state, watched.position, self._followed_rows())
            watched.forget_short_names()
        watched.event_token = (0, "")

    def _answer_signals(self) -> None:
        signals, self._head["signals"] = self._state.signals[: self._head["signals"]].tolist(), 0
        for row, why in signals:
            self._episodes.answer(Series(self._watched, row), why)

    def _followed_rows(self) -> Array:
        keys = (np.uint64(episode.trouble.series) for episode in self._episodes)
        return np.array([tables.row_of(self._state.keys, key) for key in keys], np.int64)

    def advance(self, time: float) -> None:
        self._watched.position = self._watched.stream.position
        self._head["excused"] = 0.0
        while self._head["last"] >= 0:
            timers.advance(self._state, time)
            if not self._head["signals"]:
                return
            self._answer_signals()

    def time_at(self, elapsed: float) -> float | None:
        """The time that a caller must `advance` to, for so much to have passed."""
        if elapsed >= NEVER or self._head["last"] < 0:
            return None
        service = self._state.services[self._head["last"]]
        return clocks.spoken_time.py_func(service) + elapsed - float(service["place"]) + _DUE_SLACK_SECONDS  # type: ignore[attr-defined,no-any-return]

    def pause(self, sources: Sequence[str], lost: bool) -> None:
        """What was found missing while it was being read stays so, until it is heard again."""
        if EVERY_SOURCE in sources:
            self._head["excused"] = self._head["elapsed"] + _LONGEST_EXCUSE_SECONDS
        series = tables.series_of(self._state)
        chosen = np.isin(series["source"], read(list(sources), "source").hashes) & ~series["missing"]
        chosen &= may_be_missed.py_func(series)  # type: ignore[attr-defined]
        series["paused"][chosen] = np.maximum(series["paused"][chosen], LOST if lost else PAUSED)

    def start_afresh(self) -> None:
        """What is known of services and slices still holds. That of tokens does not."""
        self._watched.position = self._head["first_position"] = self._watched.stream.position
        series = tables.series_of(self._state)
        series["first_count"] = np.where(series["parent"] < 0, series["count"], 0.0)
        services = tables.services_of(self._state)
        services["recut"] = services["clock"]
        of_tokens = (TOKEN, SHAPE, NUMBER)
        self._episodes.end_where(lambda series: series.subject in of_tokens)
        tables.keep(
            self._state, np.flatnonzero(~np.isin(tables.series_of(self._state)["subject"], of_tokens))
        )

    def calls(self) -> set[tuple[str, str]]:
        """Which service has been seen to call which."""
        series, names, found = tables.series_of(self._state), self._watched.names, set()
        for name, order in (meanings.CALLER, 1), (meanings.CALLEE, -1):
            chosen = (series["name"] == read([name], "source").hashes[0]) & (series["subject"] == SLICE)
            own = self._state.services["name"][series["service"][chosen]].tolist()
            pairs = zip(series["value"][chosen].tolist(), own, strict=True)
            found |= {(names[pair[::order][0]], names[pair[::order][1]]) for pair in pairs}
        return found

    def unwatched(self) -> tuple[str, ...]:
        head, names, state = self._head, self._watched.names, self._state
        limits = {
            "unwatched_services": f"Only {len(state.services):,} services fit",
            "unwatched_series": f"Only {len(state.series):,} slices, tokens and instances fit",
            "unwatched_numbers": f"Only {len(state.numbers):,} kinds of number fit",
        }
        notes = [
            f"{text}: raise the cap on memory to watch the rest."
            for field, text in limits.items()
            if head[field]
        ]
        if head["crowded_attributes"]:
            series = tables.series_of(state)
            crowded = (
                (series["subject"] == ATTRIBUTE)
                & (series["count"] > MAX_VALUES)
                & (series["measure"] == EVENTS)
            )
            if listed := sorted({names[name] for name in series["name"][crowded].tolist()})[
                :_NAMED_ATTRIBUTES
            ]:
                notes.append(f"Only {MAX_VALUES} values of {', '.join(listed)} are watched in each service.")
        return tuple(notes)


@lru_cache(maxsize=64)
def _columns(names: tuple[str, ...], numeric: bytes) -> tuple[Array, Array, Array]:
    """What these attributes mean, which of them slice a service, and which are numbers to watch."""
    hashes = read(names, "source").hashes.tolist()
    categories = {name: at for at, name in enumerate(names) if not numeric[at]}
    units = {
        at: unit_of(name) for at, name in enumerate(names) if numeric[at] and unit_of(name).kind != LABEL
    }
    durations = sorted(
        (names[at] != meanings.DURATION, at) for at, unit in units.items() if unit.kind == DURATION
    )
    status = names.index(meanings.STATUS) if meanings.STATUS in names else -1
    found = {name: categories.get(name, -1) for name in (*_NO_SLICES, meanings.ROUTE)}
    found |= {
        "status": status,
        "numeric_status": status >= 0 and numeric[status],
        "duration": durations[0][1] if durations else -1,
    }
    slicing = sorted(
        categories.keys() - _NO_SLICES,
        key=lambda name: (_FIRST.index(name) if name in _FIRST else len(_FIRST), name),
    )
    is_reading = {at: names[at] in (meanings.VALUE, meanings.COUNTER) for at in units}
    return (
        np.array([tuple(found[name] for name in counting.MEANINGS.names or ())], counting.MEANINGS),
        np.array(
            [
                (categories[name], hashes[categories[name]], name in _NEEDED)
                for name in slicing[: 2 * MAX_SLICES]
            ],
            counting.SLICING,
        ),
        np.array(
            [(at, hashes[at], unit.kind, unit.noise, is_reading[at]) for at, unit in units.items()],
            values.NUMBERING,
        ),
    )
