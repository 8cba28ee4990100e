"""What a substrate is waiting for by the clock, in a form that outlasts its sleep."""

import time
from bisect import bisect_left
from collections import deque
from copy import copy
from dataclasses import dataclass

from reverie.services.hosting.clock import LiveClock
from reverie.substrate.storage.stored import StoredSubstrate


@dataclass(frozen=True)
class SleepTimers:
    """Its times are by the `time.monotonic` of the machine that took it."""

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
