"""Reports overdue keys to the alert log, and keeps the index of their timers up to date."""

from collections.abc import Sequence

import numpy as np

from reverie.substrate.alerts.notices import OverdueKey
from reverie.substrate.compiled import Array, reserve
from reverie.substrate.part import Stride
from reverie.substrate.stream import strings
from reverie.substrate.stream.stream import Stream
from reverie.substrate.stream.texts import read
from reverie.substrate.timing.timers import NO_TIMER, PAUSED, RUNNING, Timers, Watch

_NAMED_KEYS = 20  # of those that fall due at one moment; the last one's count covers the rest


class Overdue:
    def __init__(self, stream: Stream, tables: Watch) -> None:
        self._stream, self._tables = stream, tables
        self._timers = Timers(np.zeros(0), reserve(len(tables.keys), np.int64))
        self._sweeps = -1
        self._paused = np.zeros(0, np.uint64)  # the sources of paused timers

    def _keys(self) -> Array:
        return self._tables.keys[: len(strings.in_use(self._stream.tables.keys))]

    def timers(self) -> Timers:
        """Made anew if the keys' rows have moved, or outgrown it."""
        keys = self._keys()
        if self._sweeps != self._stream.sweeps or 2 * len(keys) > len(self._timers.earliest):
            leaves = 2 << len(keys).bit_length()
            earliest, running = np.full(2 * leaves, np.inf), np.flatnonzero(keys["timer"] == RUNNING)
            earliest[leaves + running] = keys["due"][running]
            while len(running) and (leaves := leaves // 2):
                below = earliest[2 * leaves : 4 * leaves]
                np.minimum(below[::2], below[1::2], out=earliest[leaves : 2 * leaves])
            self._timers, self._sweeps = Timers(earliest, self._timers.fallen), self._stream.sweeps
            self._paused = np.unique(keys["source"][keys["timer"] == PAUSED])
        return self._timers

    def pause(self, sources: Sequence[str], lost: bool) -> None:
        """What is lost may be just the awaited events, so then the timers stop for good."""
        keys = self._keys()
        stopped = (keys["timer"] != NO_TIMER) & np.isin(keys["source"], read(sources, "source").hashes)
        keys["timer"][stopped] = NO_TIMER if lost else PAUSED
        keys["timed"][stopped] &= not lost
        self._sweeps = -1

    def resume(self, stride: Stride, row: int) -> int:
        """Find the next row that is a paused source's and has a time. If it is this one, restart its timers.

        Returns that row, or else the stride's end.
        """
        times = stride.stamps["time"] if len(self._paused) else None
        if times is None:
            return len(stride.stamps)
        sources = stride.sources.take(stride.first + np.arange(row, len(times)), mode="clip")
        ahead = np.flatnonzero(np.isin(sources, self._paused) & ~np.isnan(times[row:]))
        if len(ahead) and ahead[0] == 0:
            keys = self._keys()
            resumed = (keys["timer"] == PAUSED) & (keys["source"] == sources[0])
            keys["timer"][resumed] = RUNNING
            # It may have a backlog, which must get the time that it is behind the clock.
            keys["due"][resumed] += max(self._tables.head["clock"][0] - times[row], 0.0)
            self._sweeps = -1
        return row + int(ahead[0]) if len(ahead) else len(times)

    def notices(self, count: int, position: int) -> list[OverdueKey]:
        """For the keys that `expire` has just found."""
        tables, names, rows = self._tables, self._stream.tables, self._timers.fallen[:count]
        rows = rows[np.lexsort((names.keys.rows["hash"][rows], tables.keys["time"][rows]))]
        notices = []
        for row in rows[:_NAMED_KEYS].tolist():
            key = tables.keys[row]
            usual = float(tables.profiles["usual_seconds"][tables.profiles["token"] == key["token"]][0])
            waited = float(tables.head["clock"][0] - key["time"])
            ids = np.flatnonzero(strings.in_use(names.vocabulary)["hash"] == key["token"])
            token = strings.text_of(names.vocabulary, ids[0]) if len(ids) else ""  # it may have been dropped
            name, hashes = strings.text_of(names.keys, row), (int(key["token"]), int(key["source"]))
            notices.append(OverdueKey(position, name, token, *hashes, waited, usual, 1))
        return [*notices[:-1], notices[-1]._replace(count=count - len(notices) + 1)]
