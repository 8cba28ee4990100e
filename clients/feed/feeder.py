"""The feed itself: events go from the inputs into a substrate, and scores and alerts come out."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from queue import SimpleQueue
from typing import Protocol

import numpy as np

from reverie.clients.feed.alert_log import AlertLog
from reverie.clients.feed.display import nearby, place
from reverie.clients.feed.dreams import Dreams
from reverie.clients.feed.inputs import Input
from reverie.clients.feed.options import Learning, Showing
from reverie.clients.feed.printer import Printer
from reverie.clients.feed.pump import Pump
from reverie.clients.feed.status import Status, Tally
from reverie.clients.feed.warm_up import WarmUp
from reverie.clients.feed.writer import Target, Writer, part
from reverie.clients.sources.events import Events
from reverie.substrate.results import Scores
from reverie.substrate.storage.stored import StoredSubstrate
from reverie.substrate.tokens import END_INDEX, Column

MAX_BATCH_TOKENS = 32_768  # one commit on a server, and too few to overflow the alert log
WAIT_SECONDS = 0.1
CHORE_SECONDS = 0.5
REPEAT_SECONDS = 10.0


class Sink(Protocol):
    def add(self, events: Events, scores: Scores) -> None: ...


class Feeder:
    """With `durable`, the substrate outlives this run, so files keep bookmarks in it."""

    def __init__(
        self,
        target: Target,
        inputs: list[Input],
        learning: Learning,
        showing: Showing,
        status: Status,
        sinks: Sequence[Sink],
        durable: bool,
    ) -> None:
        self.stopping = False  # set by a signal; the batch under way is finished first
        self.tally = Tally()
        self.dreams = Dreams(target, learning.learn)
        self.log = AlertLog(target, (each.source for each in inputs))
        self.warm_up = WarmUp(target)
        self._target, self._inputs, self._learning = target, inputs, learning
        self._local = target if isinstance(target, StoredSubstrate) else None
        self._status, self._sinks, self._durable = status, sinks, durable
        self._printer = Printer(showing, status, typed=any(each.is_typed for each in inputs))
        self._messages: SimpleQueue[str] = SimpleQueue()
        self._repeats_told_at = time.monotonic()

    def run(self) -> None:
        """Finished files go one after another, and followed ones together."""
        for each in self._inputs:
            if not (each.follows or self.stopping):
                first_position = self._local.tokens if self._local else 0
                self._feed([each])
                if each.is_pipe and each.reading.key_pattern and not self.stopping:
                    self._end_keys_since(first_position)
        if (followed := [each for each in self._inputs if each.follows]) and not self.stopping:
            self._feed(followed)
        self._tell_repeats()

    def _feed(self, group: list[Input]) -> None:
        pump: Pump[tuple[Input, Writer]] = Pump()
        writers = [Writer(self._target, each, self._learning, self._durable) for each in group]
        for each, writer in zip(group, writers, strict=True):
            if writer.shown is not None:
                self._printer.alerts(self.log.owed(each.source, writer.shown))
            pump.start((each, writer), writer.unlearned(each.events(writer.past, self._messages.put)))
        live = group[0].live
        # Unkeyed files need a context each, and on a server another follower may be at work.
        separate = len(group) > 1 or (group[0].follows and not self._local)
        name = ", ".join(place(each.source) for each in group)
        fed_at, chores_at, dreaming = time.monotonic(), 0.0, False

        while pump.running and not self.stopping:
            item = pump.get(0 if dreaming else WAIT_SECONDS)
            while not self._messages.empty():
                self._status.say(nearby(self._messages.get()))
            if item:
                (each, writer), events = item
                if separate and events.keys is None:
                    events = replace(events, keys=_one_key(each.source, len(events.tokens)))
                for batch in self._batches(events, exact=not each.follows):
                    self._show(batch, writer.observe(batch, self.log.shown))
                    self.dreams.count(len(batch.tokens))
                    if self.stopping and not live:  # a pipe cannot be read again
                        break
                fed_at = time.monotonic()
            dreaming = live and not item and self.dreams.in_pause(time.monotonic() - fed_at)
            if live and time.monotonic() - chores_at >= CHORE_SECONDS:
                chores_at = time.monotonic()
                self._chores(caught_up=not pump.has_backlog)
            for writer in writers if live else ():
                writer.acknowledge(self.log.shown)
            if not dreaming:
                warming = ", warming up" if live and self.warm_up.waiting else ""
                self._status.update(name, group[0].progress, self.tally.brief() + warming)
        for writer in writers:
            writer.acknowledge(self.log.shown)

    def _batches(self, events: Events, exact: bool) -> Iterator[Events]:
        """With `exact`, a batch stops where a dream is due, so that the blocks' sizes do not matter."""
        start, count = 0, len(events.tokens)
        while True:
            stop = start + min(self.dreams.tokens_until_due if exact else count, MAX_BATCH_TOKENS)
            while stop < count and events.tokens.indexes[stop] == END_INDEX:
                stop += 1  # an END stays with its event, as bookmarks count only the events
            yield part(events, start, stop)
            if (start := stop) >= count:
                return

    def _show(self, events: Events, scores: Scores) -> None:
        alerts, shown = self.log.new() if scores.alert.any() else ([], self.log.shown)
        self.tally.add(events, scores)
        for sink in self._sinks:
            sink.add(events, scores)
        self._printer.batch(events, scores, alerts)
        self.log.shown = shown

    def _chores(self, caught_up: bool) -> None:
        """What a live feed does by the clock. While lines wait to be read, no key is known to be quiet."""
        if self._local and caught_up and (closed := self._local.close_quiet_keys()):
            self._show(self._ends(closed[0]), closed[1])
        alerts, shown = self.log.new()  # a server closes quiet keys by itself
        self.tally.alerts += len(alerts)
        self._printer.alerts(alerts)
        self.log.shown = shown
        keyed = bool(self._inputs[0].reading.key_pattern or self.tally.ends)
        if not self._learning.normal and (message := self.warm_up.news(keyed)):
            self._status.say(message)
        if time.monotonic() - self._repeats_told_at >= REPEAT_SECONDS:
            self._tell_repeats()

    def _tell_repeats(self) -> None:
        self._printer.repeats(self.log.repeated())
        self._repeats_told_at = time.monotonic()

    def _end_keys_since(self, position: int) -> None:
        """A pipe has closed. A server may have other feeders, so there its keys are left to time out."""
        if not self._local:
            return
        older = set(self._local.open_keys(quiet_since=position))
        if keys := [key for key in self._local.open_keys() if key not in older]:
            ends = self._ends(keys)
            learn, normal = self._learning.learn, self._learning.normal
            self._show(ends, self._target.observe(ends.tokens, ends.keys, learn=learn, normal=normal))

    def _ends(self, keys: list[str]) -> Events:
        tokens = Column([], np.full(len(keys), END_INDEX, np.int32))
        column = Column(keys, np.arange(len(keys), dtype=np.int32))
        return Events(self._inputs[-1].source, tokens, column, np.zeros(len(keys), np.int64))


def _one_key(source: str, count: int) -> Column:
    return Column([source.encode(errors="replace").decode()[-250:]], np.zeros(count, np.int32))
