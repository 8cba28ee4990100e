"""Tells a substrate which sources are being read and what time it is, so that it can tell a true silence."""

import time

from reverie.clients.feed.input import Input
from reverie.clients.feed.plan import InputPlan
from reverie.clients.feed.target import Target
from reverie.services.hosting.clock import LiveClock
from reverie.substrate import Events


class SourceClocks:
    """For one group of inputs, of which `first` stands for all."""

    def __init__(self, target: Target, plan: InputPlan, first: Input) -> None:
        self.sources: set[str] = set()  # those that have had a time
        self._target, self._plan, self._first, self._clock = target, plan, first, LiveClock()
        if first.follows and first.resumes and target.is_durable and target.host:
            # So that a log which stopped while nobody followed it is found silent, counting from now.
            self._clock.note(Events.of([""], times=[target.substrate.stats().time]), time.monotonic())

    def note(self, events: Events) -> None:
        """These are about to be observed."""
        if events.times is not None and (new := set(events.sources.column().values) - self.sources):
            self._start(new)
        self._clock.note(events, time.monotonic())

    def _start(self, new: set[str]) -> None:
        """What a pipe carried before is lost, and so are the times of what came with none."""
        substrate, first = self._target.substrate, self._first
        by_arrival = {each.source for each in self._plan.inputs if each.times_by_arrival}
        if first.is_pipe and first.follows and not self.sources:
            # A receiver, whose other senders have yet to return.
            new |= {each.source for each in substrate.templates() if not each.source.startswith("/")}
        lost = sorted(new if first.is_pipe else new & by_arrival)
        if lost or not self.sources:  # even with none, it tells a server to leave the time to us
            substrate.pause(lost, lost=True)
        self.sources |= new

    def advance(self, idle_at: float) -> None:
        """Nothing was waiting to be read at that `time.monotonic`."""
        if due := self._clock.due_time(self._target.substrate, idle_at):
            self._target.substrate.advance(due)

    def pause(self, sources: list[str] | set[str]) -> None:
        if known := self.sources.intersection(sources):
            self._target.substrate.pause(sorted(known))

    def stop(self) -> None:
        if not (self._first.follows and self._target.host):  # else no time passes until the next follower
            self.pause(self.sources)
