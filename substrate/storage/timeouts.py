"""Ends a substrate's keys if it has a key time-out: by the clock, by the events' times, or to make room."""

import math
from collections import deque

import numpy as np

from reverie.substrate import Substrate
from reverie.substrate.batch import Batch
from reverie.substrate.compiled import Array
from reverie.substrate.events import Events
from reverie.substrate.results import Scores
from reverie.substrate.stream import absent
from reverie.substrate.stream.stream import Stream
from reverie.substrate.tokens import END

Ended = tuple[Events, Scores]

LOOK_EVENTS = 128  # between two looks at the events' times
_ROUNDS = 8  # in each time-out. Keys end a round at a time, as a look costs as much as many events.
# A key that is further behind its source than both of these is another sender's, who may be backfilling.
_REACH_SECONDS, _REACH_TIMEOUTS = 86_400, 10


class QuietTimer:
    """Marks are not stored, so time that the substrate was not open does not count."""

    def __init__(self, now: float, position: int) -> None:
        self.marks = deque([(now, position)])  # (time, position), oldest first

    def quiet_since(self, now: float, position: int, timeout_seconds: float) -> int | None:
        """A position such that every earlier token is older than the timeout; None if there is no new one."""
        if not self.marks or now - self.marks[-1][0] >= timeout_seconds / 1000:
            self.marks.append((now, position))
        found = None
        while self.marks and now - self.marks[0][0] >= timeout_seconds:
            _, found = self.marks.popleft()
        return found


def ends_of(stream: Stream, rows: Array) -> list[Batch]:
    """An END for each of these keys, to be observed as its last event was."""
    contexts, batches = stream.tables.contexts, []
    unlearned, normal = contexts["unlearned"][rows], contexts["normal"][rows]
    for is_learned, is_normal in (True, True), (True, False), (False, True), (False, False):
        chosen = rows[(unlearned != is_learned) & (normal == is_normal)]
        if keys := stream.keys.names(chosen):
            batches.append(Batch(Events.of([END] * len(keys), keys), is_learned, is_normal))
    return batches


class EventTimer:
    """Times keys out by the times of their source's events, since a backfill brings days in seconds."""

    def __init__(self, stream: Stream, timeout_seconds: float) -> None:
        self.stream, self.timeout_seconds = stream, timeout_seconds
        self._oldest = (
            -math.inf
        )  # no open key's last time is earlier. It only spares looks that find nothing.

    def _due(self, last: Array | float) -> Array:
        step = self.timeout_seconds / _ROUNDS
        return np.asarray((np.floor(last / step) + _ROUNDS + 1) * step)

    def next_look(self, times: Array, skip: int = 0) -> int:
        """How many of the coming events, which have these times, can be observed first. At least `skip`."""
        self._oldest = np.fmin.reduce(times, initial=self._oldest)
        first = skip + -(self.stream.position + skip) % LOOK_EVENTS
        if first >= len(times) or not (is_due := times[first::LOOK_EVENTS] >= self._due(self._oldest)).any():
            return len(times)
        return first + LOOK_EVENTS * int(is_due.argmax())

    def look(self, coming: Events) -> Array:
        """The rows of the keys that have timed out before the first of these events.

        A source's time is the earliest among its latest events, so one clock that is ahead ends nothing.
        """
        stream = self.stream
        count = stream.keys.row_count
        contexts, times = stream.tables.contexts[:count], stream.key_times[:count]
        rows = np.flatnonzero((contexts["length"] > 0) & times["known"])
        sources, lasts = contexts["last_source"][rows], times["last"][rows]
        is_recent = contexts["last_position"][rows] >= stream.position - LOOK_EVENTS
        assert coming.times is not None
        latest = min(float(coming.times[0]), stream.time or 0.0)
        active, which = np.unique(np.append(sources[is_recent], coming.places.hashes[0]), return_inverse=True)
        clocks = np.full(len(active), latest)
        np.minimum.at(clocks, which[:-1], lasts[is_recent])
        places = np.searchsorted(active, sources).clip(max=len(active) - 1)
        reach = max(_REACH_SECONDS, _REACH_TIMEOUTS * self.timeout_seconds)
        is_over = (
            (active[places] == sources)
            & (self._due(lasts) <= clocks[places])
            & (clocks[places] <= lasts + reach)
        )
        is_case = ~contexts["own_stream"][rows]
        self._oldest = lasts[is_case & ~is_over].min(initial=math.inf)
        rows = rows[is_case & is_over]
        return np.take(rows, np.argsort(contexts["last_position"][rows], kind="stable"))


class EarlyEnds:
    """Ends keys before the clock does: by the events' times, or before others push them out with no verdict.

    It looks at fixed positions, so a replay of the journal ends the same keys, however it is batched.
    """

    def __init__(self) -> None:
        self._unreported: deque[Ended] = deque()
        self._count = 0  # of their events
        self._timer: EventTimer | None = None

    def take(self) -> list[Ended]:
        taken, self._unreported, self._count = self._unreported, deque(), 0
        return list(taken)

    def observe(self, substrate: Substrate, batch: Batch) -> Scores:
        stream, start, times = substrate.stream, 0, batch.events.times
        period, parts = stream.keys.check_period, list[Scores]()
        timer = self._timer_of(substrate)
        while True:
            before = stream.position
            if times is not None and start < len(batch) and not timer.next_look(times[start : start + 1]):
                self._end(substrate, timer.look(batch.events[start : start + 1]))
            may_look = before % period == 0 or stream.position > before  # those ENDs may pass such a position
            if start < len(batch) and may_look and stream.keys.room() < period:
                self._make_room(substrate)
            # No look up to this position could find room short.
            safe_until = stream.position + max(stream.keys.room() - period, 0)
            stop = start + (safe_until // period + 1) * period - stream.position
            if times is not None:
                stop = min(stop, start + timer.next_look(times[start:], skip=1))
            if not start and stop >= len(batch):
                return substrate.apply(batch)
            parts.append(substrate.apply(batch.part(start, stop)))
            if (start := stop) >= len(batch):
                return Scores.join(parts)

    def _timer_of(self, substrate: Substrate) -> EventTimer:
        timer, timeout_seconds = self._timer, substrate.options["key_timeout_seconds"]
        if timer is None or timer.stream is not substrate.stream or timer.timeout_seconds != timeout_seconds:
            timer = self._timer = EventTimer(substrate.stream, timeout_seconds)
        return timer

    def _make_room(self, substrate: Substrate) -> None:
        stream = substrate.stream
        if len(rows := stream.keys.rows_to_end()):
            hashes = stream.tables.keys.rows["hash"][rows]
            self._end(substrate, rows)
            stream.keys.note_absent(hashes, absent.ENDED)

    def _end(self, substrate: Substrate, rows: Array) -> None:
        if not len(rows):
            return
        stream = substrate.stream
        self._unreported += [(ends.events, substrate.apply(ends)) for ends in ends_of(stream, rows)]
        self._count += len(rows)
        while self._count > stream.key_capacity:  # nobody takes them
            self._count -= len(self._unreported.popleft()[0])
