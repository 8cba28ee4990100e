"""The feed itself: events go from the inputs into a substrate, and scores and alerts come out."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from queue import SimpleQueue

import numpy as np

from reverie.clients.blocks import Block, Sink
from reverie.clients.feed.alert_log import ShownAlerts
from reverie.clients.feed.dreams import Dreams
from reverie.clients.feed.input import Input
from reverie.clients.feed.line_finder import LineFinder
from reverie.clients.feed.options import Learning, Showing
from reverie.clients.feed.pump import Pump
from reverie.clients.feed.status import Status, Tally
from reverie.clients.feed.warm_up import WarmUp
from reverie.clients.feed.writer import Writer
from reverie.clients.location import Opened
from reverie.clients.sinks.display import nearby, place
from reverie.clients.sinks.printer import Printer
from reverie.services.hosting.host import CHORE_PERIOD_SECONDS
from reverie.substrate import Events
from reverie.substrate.results import Scores
from reverie.substrate.stream.texts import read
from reverie.substrate.tokens import Column

MAX_BATCH_TOKENS = 32_768  # one commit on a server, and too few to overflow the alert log
WAIT_SECONDS = 0.1
PAUSE_SECONDS = 0.5  # with nothing to read for this long, a live feed dreams
REPEAT_SECONDS = 10.0


class Feeder:
    """With `durable`, the substrate outlives this run, so files keep bookmarks in it."""

    def __init__(
        self,
        opened: Opened,
        inputs: list[Input],
        learning: Learning,
        showing: Showing,
        status: Status,
        sinks: Sequence[Sink],
        durable: bool,
    ) -> None:
        target, self._host = opened
        self.stopping = False  # set by a signal; the batch under way is finished first
        self.tally = Tally()
        self.dreams = Dreams(target, learning.learn)
        self.log = ShownAlerts(target, (each.source for each in inputs))
        self.warm_up = WarmUp(target)
        self._target, self._inputs, self._learning = target, inputs, learning
        self._finder = LineFinder()
        self._status, self._sinks, self._durable = status, sinks, durable
        self._printer = Printer(
            showing.json,
            showing.alerts_only,
            status.clear,
            self._finder.text,
            typed=any(each.is_typed for each in inputs),
        )
        self._messages: SimpleQueue[str] = SimpleQueue()
        self._repeats_told_at = time.monotonic()

    def run(self) -> None:
        """Finished files go one after another, and followed ones together."""
        for each in self._inputs:
            if not (each.follows or self.stopping):
                self._feed([each])
        if (followed := [each for each in self._inputs if each.follows]) and not self.stopping:
            self._feed(followed)
        self._tell_repeats()

    def _feed(self, group: list[Input]) -> None:
        pump: Pump[tuple[Input, Writer]] = Pump()
        writers = [Writer(self._target, each, self._learning, self._durable) for each in group]
        for each, writer in zip(group, writers, strict=True):
            if writer.shown is not None:
                self._printer.alerts(self.log.owed(each.source, writer.shown))
            pump.start((each, writer), writer.unlearned(each.blocks(writer.history, self._messages.put)))
        live, host = group[0].live, self._host
        # Unkeyed files need a context each, and on a server another follower may be at work.
        separate = len(group) > 1 or (group[0].follows and not host)
        name = ", ".join(place(each.source) for each in group)
        fed_at, chores_at, dreaming = time.monotonic(), 0.0, False
        while pump.running and not self.stopping:
            item = pump.get(0 if dreaming else WAIT_SECONDS)
            while not self._messages.empty():
                self._status.say(nearby(self._messages.get()))
            if item:
                (each, writer), block = item
                if separate and block.events.keys is None:
                    block = replace(block, events=_with_one_key(block.events, each.source))
                self._learn(block, writer, each)
                fed_at = time.monotonic()
            paused = live and self._learning.learn and time.monotonic() - fed_at >= PAUSE_SECONDS
            if dreaming := bool(paused and host and host.pacer.is_idle):
                self.dreams.ticks += host.pacer.take_turn(pump.has_block) if host else 0
            if live and time.monotonic() - chores_at >= CHORE_PERIOD_SECONDS:
                chores_at = time.monotonic()
                self._chores(caught_up=not pump.has_backlog)
            for writer in writers if live else ():
                writer.acknowledge(self.log.shown)
            warming = ", warming up" if live and self.warm_up.waiting else ""
            self._status.update(name, group[0].progress, self.tally.brief() + warming)
        for each, writer in zip(group, writers, strict=True):
            if not self.stopping and (last := each.last_block(writer.history)):
                self._learn(last, writer, each)
            writer.acknowledge(self.log.shown)

    def _learn(self, block: Block, writer: Writer, origin: Input) -> None:
        self._finder.remember(str(block.events.source), block.first_line, block.text)
        for part in self._parts(block, exact=not origin.follows):
            self._show(part.events, self._target.observe_batch(writer.batch(part, self.log.shown)))
            self.dreams.count(len(part.events))
            if self.stopping and not origin.live:  # a pipe cannot be read again
                break

    def _parts(self, block: Block, exact: bool) -> Iterator[Block]:
        """With `exact`, a part stops where a dream is due, so that the blocks' sizes do not matter."""
        start, count, ends = 0, len(block.events), block.events.tokens.ends
        while True:
            stop = start + min(self.dreams.tokens_until_due if exact else count, MAX_BATCH_TOKENS)
            while stop < count and ends[stop]:
                stop += 1  # an END stays with its event, as bookmarks count only the events
            yield block.part(start, stop)
            if (start := stop) >= count:
                return

    def _show(self, events: Events, scores: Scores) -> None:
        self.tally.add(events, scores)
        for sink in self._sinks:
            sink.add(events, scores)
        self._printer.batch(events, scores, self.log.new() if scores.alert.any() else [])

    def _chores(self, caught_up: bool) -> None:
        """What a live feed does by the clock. While lines wait to be read, no key is known to be quiet."""
        if self._host and caught_up and (ended := self._host.do_chores()):
            ends, scores = ended
            self._show(replace(ends, source=self._inputs[-1].source), scores)
        alerts = self.log.new()  # a server closes quiet keys by itself
        self.tally.alerts += len(alerts)
        self._printer.alerts(alerts)
        keyed = bool("key-pattern" in self._inputs[0].format.settings or self.tally.ends)
        if not self._learning.normal and (message := self.warm_up.news(keyed)):
            self._status.say(message)
        if time.monotonic() - self._repeats_told_at >= REPEAT_SECONDS:
            self._tell_repeats()

    def _tell_repeats(self) -> None:
        self._printer.repeats(self.log.repeated())
        self._repeats_told_at = time.monotonic()


def _with_one_key(events: Events, source: str) -> Events:
    key = Column([source.encode(errors="replace").decode()[-250:]], np.zeros(len(events), np.int32))
    return replace(events, keys=read(key, "key"))
