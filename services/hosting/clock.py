"""What a substrate waits for by the clock, awake or asleep: a silence, or the time-out of a key."""

import time
from bisect import bisect_left
from collections import deque
from copy import copy
from dataclasses import dataclass

import numpy as np

from reverie.substrate import AnySubstrate, Events
from reverie.substrate.storage.stored import StoredSubstrate

LEAST_DELAY_SECONDS = 1.5  # many logs give only whole seconds
_DELAY_MARGIN = 2.0  # times the longest delay seen of late
_DELAY_HALF_LIFE_SECONDS = 3600.0
MAX_DELAY_SECONDS = 600.0  # an event that is later than this is a stray, and no sign of buffering
_LONGEST_RECONNECT_SECONDS = 120.0  # gRPC's clients wait the longer the longer an outage lasts, up to this


def reconnect_seconds(outage_seconds: float) -> float:
    """How long senders may take to come back."""
    return min(max(outage_seconds, 0.0), _LONGEST_RECONNECT_SECONDS)


class LiveClock:
    """Carries a live stream's time on while no event comes, so that a silence can be noticed.

    It runs behind by more than events have been late, as programs and shippers buffer their lines.

    `now` is always by `time.monotonic`, so the stream's own clock may be in any zone.
    """

    def __init__(self) -> None:
        self.latest: float | None = None  # the time of the last event...
        self._seen_at = 0.0  # ...and when it came
        self._delay = 0.0
        self._was_idle = False

    def restart(self, stream_time: float, outage_seconds: float, now: float) -> None:
        """Go on from where the stream stood, once its senders have had the time to come back."""
        self.latest, self._was_idle = stream_time, False
        self._seen_at = now + reconnect_seconds(outage_seconds)

    def note(self, events: Events, now: float) -> None:
        if events.times is None or not len(times := events.times[~np.isnan(events.times)]):
            return
        elapsed = max(now - self._seen_at, 0.0)
        self._delay *= 0.5 ** (elapsed / _DELAY_HALF_LIFE_SECONDS)
        if self.latest is not None and self._was_idle and elapsed:
            delay = self.latest + elapsed - float(times.min())
            self._delay = max(self._delay, delay if delay <= MAX_DELAY_SECONDS else 0.0)
        self.latest, self._seen_at, self._was_idle = float(times[-1]), now, False

    @property
    def _lag_seconds(self) -> float:
        return max(LEAST_DELAY_SECONDS, _DELAY_MARGIN * self._delay)

    def seconds_until(self, due: float, now: float) -> float:
        """How long it will take to reach that time of the stream, if no event comes."""
        return max(due - (self.latest or 0.0), 0.0) + self._lag_seconds - (now - self._seen_at)

    def shift(self, seconds: float) -> None:
        """Go on where `now` reads this much later. Nothing was waiting to be read meanwhile."""
        self._seen_at += seconds
        self._was_idle = True

    def due_time(self, substrate: AnySubstrate, now: float) -> float | None:
        """Nothing was waiting to be read `now`. Gives the time to advance to, if anything is due."""
        if self.latest is None:
            return None
        self._was_idle = True
        time = self.latest + now - self._seen_at - self._lag_seconds
        due = substrate.stats().due if time > self.latest else None
        return time if due is not None and due <= time else None


@dataclass(frozen=True)
class SleepTimers:
    """What outlasts a sleep. Its times are by the `time.monotonic` of the machine that took it."""

    taken_at: float
    tokens: int
    quiet_marks: list[tuple[float, int]]  # when the stream stood at each position
    clock: LiveClock | None  # if the host keeps the stream's time
    due_seconds: float | None  # from `taken_at` until a key times out, or the stream's time must move

    @staticmethod
    def take(stored: StoredSubstrate, clock: LiveClock | None) -> "SleepTimers":
        """Nothing else may be using the substrate."""
        now = time.monotonic()
        marks = _pending_marks(stored, now)
        dues = [marks[0][0] + stored.options["key_timeout_seconds"] - now] if marks else []
        if clock and (due := stored.stats().due) is not None:
            dues.append(clock.seconds_until(due, now))
        return SleepTimers(now, stored.tokens, marks, clock, min(dues, default=None))

    def resume(self, stored: StoredSubstrate, slept_seconds: float) -> LiveClock | None:
        """Go on as if the substrate had stayed awake. Gives the clock to go on with."""
        if stored.tokens != self.tokens:  # its file was swapped meanwhile
            return None
        shift_seconds = time.monotonic() - slept_seconds - self.taken_at
        if self.quiet_marks:
            stored.quiet_timer.marks = deque((at + shift_seconds, place) for at, place in self.quiet_marks)
        if clock := copy(self.clock):
            clock.shift(shift_seconds)
        return clock


def _pending_marks(stored: StoredSubstrate, now: float) -> list[tuple[float, int]]:
    """The marks from the first that will end a key, each position once."""
    if not stored.awaits_timeouts:
        return []
    first_seen: dict[int, float] = {}
    for at, position in *stored.quiet_timer.marks, (now, stored.tokens):
        first_seen.setdefault(position, at)
    marks = [(at, position) for position, at in first_seen.items()]
    return marks[bisect_left(marks, True, key=lambda mark: bool(stored.open_keys(mark[1]))) :]
