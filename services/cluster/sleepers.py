"""What the scheduler remembers of sleeping substrates, and when each must be woken."""

import threading
import time
from dataclasses import dataclass, replace

from reverie.services.cluster.awake import Sleep

_LEAST_SLEEP_SECONDS = 1.0  # before an alarm, so that keys that time out in a row share a wake
_QUICK_RETURN_SECONDS = 1.0


@dataclass(frozen=True)
class Sleeper:
    sleep: Sleep
    since: float

    @property
    def slept_seconds(self) -> float:
        return time.monotonic() - self.since


class Sleepers:
    """None of it is stored: a substrate that it does not know is simply woken to be asked."""

    def __init__(self) -> None:
        self.is_cut_off = False  # no gateway is running, so the streams' clocks stand
        self._sleepers: dict[str, Sleeper] = {}
        self._alarms: dict[str, float] = {}
        self._dreamers: dict[str, None] = {}  # that had to make room before they were rested, in order
        self._came_back_quickly: set[str] = set()
        self._changed = threading.Condition()

    def get(self, name: str) -> Sleeper | None:
        return self._sleepers.get(name)

    def add(self, name: str, sleep: Sleep, made_room: bool) -> None:
        with self._changed:
            self._sleepers[name] = Sleeper(sleep, time.monotonic())
            if self.is_cut_off:  # it was closed just before its clock would have been stopped
                self.stop_clocks()
            if sleep.timers.due_seconds is not None:
                self.set_alarm(name, max(sleep.timers.due_seconds, _LEAST_SLEEP_SECONDS))
            if sleep.wants_to_dream and made_room:
                self._dreamers[name] = None

    def remove(self, name: str) -> Sleeper | None:
        with self._changed:
            self._alarms.pop(name, None)
            self._dreamers.pop(name, None)
            return self._sleepers.pop(name, None)

    def note_request(self, name: str) -> bool:
        """A request wakes it. Says whether, for the second time running, it had only just gone to sleep."""
        sleeper, did_before = self.get(name), name in self._came_back_quickly
        if sleeper and sleeper.slept_seconds < _QUICK_RETURN_SECONDS:
            self._came_back_quickly.add(name)
            return did_before
        self._came_back_quickly.discard(name)
        return False

    def set_alarm(self, name: str, seconds: float) -> None:
        with self._changed:
            self._alarms[name] = time.monotonic() + seconds
            self._changed.notify()

    def next_alarm(self, seconds: float) -> str | None:
        """The substrate that is most overdue, if one is within `seconds`. Its alarm is then off."""
        deadline = time.monotonic() + seconds
        with self._changed:
            while True:
                name, now = min(self._alarms, key=self._alarms.__getitem__, default=""), time.monotonic()
                if (due := self._alarms.get(name, float("inf"))) <= now:
                    del self._alarms[name]
                    return name
                if now >= deadline:
                    return None
                self._changed.wait(min(due, deadline) - now)

    def next_dreamer(self) -> str | None:
        with self._changed:
            if name := next(iter(self._dreamers), None):
                del self._dreamers[name]
            return name

    def stop_clocks(self) -> None:
        with self._changed:
            self.is_cut_off = True
            for name, sleeper in self._sleepers.items():
                sleep = replace(sleeper.sleep, timers=replace(sleeper.sleep.timers, clock=None))
                self._sleepers[name] = replace(sleeper, sleep=sleep)
