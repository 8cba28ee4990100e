"""Runs one stored substrate: its commits, its dreams and what it does by the clock.

An actor has one, and so has a feed that opened the substrate itself.
"""

import time

from reverie.services.hosting.clock import MAX_DELAY_SECONDS, LiveClock, SleepTimers
from reverie.services.hosting.commits import GroupCommit
from reverie.services.hosting.pacing import DreamPacer
from reverie.services.hosting.traffic import Traffic
from reverie.substrate import Events, Scores
from reverie.substrate.batch import Batch
from reverie.substrate.storage.stored import StoredSubstrate

CHORE_PERIOD_SECONDS = 0.5
CHECKPOINT_IDLE_SECONDS = 30.0


class Host:
    def __init__(self, stored: StoredSubstrate, traffic: Traffic | None = None) -> None:
        self.stored = stored
        self.traffic = traffic or Traffic()
        self.pacer = DreamPacer(stored, self.traffic)
        self._commits = GroupCommit(stored)
        self._saved_at: float | None = None
        self._clock = LiveClock()
        self._is_live = False  # its last events were of the present, and not history
        self._is_clock_stopped = False

    def observe(self, batch: Batch) -> tuple[Scores, int]:
        """The scores, and the offset at which the batch's writer now stands."""
        answer = self._commits.observe(batch)
        self.traffic.note_batch()
        if batch.events.times is not None:
            self._clock.note(batch.events, time.monotonic())
            self._is_live = abs(time.time() - (self._clock.latest or 0)) <= MAX_DELAY_SECONDS
            self._is_clock_stopped = False
        return answer

    @property
    def is_live(self) -> bool:
        """Whether it falls to the host to move the stream's time."""
        return self._is_live and self.stored.dreams and not self.stored.caller_keeps_time

    @is_live.setter
    def is_live(self, was_live: bool) -> None:
        """For a stream that it has not seen itself. Its time stands until `restart_clock`."""
        self._is_live, self._is_clock_stopped = was_live, True

    @property
    def _keeps_time(self) -> bool:
        return self.is_live and not self._is_clock_stopped

    def stop_clock(self) -> None:
        """Until the next event, or `restart_clock`. While none can get here, its absence is no silence."""
        self._is_clock_stopped = True

    def restart_clock(self) -> None:
        """Events can get here again. If none does, the silence counts from now."""
        if self.is_live and self._is_clock_stopped and (stream_time := self.stored.stats().time) is not None:
            self._clock.restart(stream_time, time.time() - stream_time, time.monotonic())
            self._is_clock_stopped = False

    def timers(self) -> SleepTimers:
        """For the host that will wake the substrate next."""
        return SleepTimers.take(self.stored, self._clock if self._keeps_time else None)

    def resume(self, timers: SleepTimers, slept_seconds: float) -> None:
        if clock := timers.resume(self.stored, slept_seconds):
            self._clock, self._is_live, self._is_clock_stopped = clock, True, False

    def do_chores(self) -> tuple[Events, Scores] | None:
        """Call it every `CHORE_PERIOD_SECONDS`. Returns the ENDs of the keys that timed out."""
        try:
            is_waiting = self._keeps_time and not self.traffic.requests
            if is_waiting and (due := self._clock.due_time(self.stored, time.monotonic())):
                self.stored.advance(due, by_caller=False)
        finally:  # keys time out even if the stream's time cannot move
            ended = self.stored.close_quiet_keys()
        changed_at = max(self.traffic.last_batch, self.pacer.last_dream)
        if changed_at != self._saved_at and time.monotonic() - changed_at > CHECKPOINT_IDLE_SECONDS:
            self._saved_at = changed_at
            self.stored.checkpoint()
        return ended
