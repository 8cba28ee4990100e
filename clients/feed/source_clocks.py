"""Tells a substrate which sources are being read and what time it is, so that it can tell a true silence."""

import time

from reverie.clients.feed.input import Input
from reverie.clients.feed.plan import InputPlan
from reverie.clients.feed.target import Target
from reverie.services.hosting.clock import LiveClock, reconnect_seconds
from reverie.substrate import Events

_EVERY_SOURCE = "*"
_LEAST_RETURN_SECONDS = 10.0  # senders gather their records for some seconds, even when nothing has failed


class SourceClocks:
    """For one group of inputs, of which `first` stands for all."""

    def __init__(self, target: Target, plan: InputPlan, first: Input) -> None:
        self.sources: set[str] = set()  # those that have had a time, and a receiver's earlier senders
        self._target, self._plan, self._first, self._clock = target, plan, first, LiveClock()
        self._started: set[str] = set()
        self._returns_until: float | None = None  # by `time.monotonic`, while senders may still come back
        self._tokens_before = 0
        if not (first.follows and target.is_durable):
            return
        self._tokens_before = (stats := target.substrate.stats()).tokens
        if stats.time is not None:
            if not first.resumes:
                self._await_senders(stats.time)
            elif target.host:
                # So that a log which stopped while nobody followed it is found silent, counting from now.
                self._clock.note(Events.of([""], times=[stats.time]), time.monotonic())

    def _await_senders(self, stream_time: float) -> None:
        """Each comes back in its own time after a restart. Those still away after that are silent."""
        substrate, now = self._target.substrate, time.monotonic()
        seconds = max(reconnect_seconds(time.time() - stream_time), _LEAST_RETURN_SECONDS)
        substrate.pause([_EVERY_SOURCE], lost=True)
        self._clock.restart(stream_time, seconds, now)
        self._returns_until = now + seconds
        self.sources |= {each.name for each in substrate.services(1) if not each.name.startswith("/")}
        if self._target.has_new_rules:  # which may give senders other names
            substrate.pause(sorted(self.sources), lost=True)

    def note(self, events: Events) -> None:
        """These are about to be observed."""
        self._stop_waiting()
        if events.times is not None and (new := set(events.sources.column().values) - self._started):
            self._start(new)
        self._clock.note(events, time.monotonic())

    def _start(self, new: set[str]) -> None:
        """What a pipe carried before is lost, and so are the times of what came with none."""
        by_arrival = {each.source for each in self._plan.inputs if each.times_by_arrival}
        lost = sorted(new if self._first.is_pipe else new & by_arrival)
        if lost or not self._started:  # even with none, it tells a server to leave the time to us
            self._target.substrate.pause(lost, lost=True)
        self._started |= new
        self.sources |= new

    def _stop_waiting(self) -> None:
        if self._returns_until is not None and time.monotonic() >= self._returns_until:
            self._returns_until = None
            self._target.substrate.advance(self._clock.latest)

    def advance(self, idle_at: float) -> None:
        """Nothing was waiting to be read at that `time.monotonic`."""
        self._stop_waiting()
        if (due := self._clock.due_time(self._target.substrate, idle_at)) and self._returns_until is None:
            self._target.substrate.advance(due)

    def pause(self, sources: list[str] | set[str]) -> None:
        if known := self.sources.intersection(sources):
            self._target.substrate.pause(sorted(known))

    def stop(self, own_tokens: int) -> None:
        """A follower that was alone pauses nothing, so that the next can find a source dead."""
        if (
            not (self._first.follows and self._target.is_durable)
            or self._target.substrate.stats().tokens > self._tokens_before + own_tokens
        ):
            self.pause(self.sources)
