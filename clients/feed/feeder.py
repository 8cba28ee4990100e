"""The feed itself: events go from the inputs into a substrate, and scores and alerts come out."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from queue import SimpleQueue

from reverie.clients.blocks import Block, Sink
from reverie.clients.feed.dreams import Dreams
from reverie.clients.feed.group import InputGroup, groups_of
from reverie.clients.feed.line_finder import LineFinder
from reverie.clients.feed.news import OwnNews
from reverie.clients.feed.options import Learning, Showing
from reverie.clients.feed.plan import InputPlan
from reverie.clients.feed.pump import Pump
from reverie.clients.feed.status import FeedCounts, Status
from reverie.clients.feed.target import Target
from reverie.clients.feed.warm_up import WarmUp
from reverie.clients.feed.writer import StoredPlaces
from reverie.clients.sinks.display import nearby, place
from reverie.clients.sinks.notifier import Notifier
from reverie.clients.sinks.printer import Printer
from reverie.services.hosting.clock import LiveClock
from reverie.services.hosting.host import CHORE_PERIOD_SECONDS
from reverie.substrate import Events, Scores
from reverie.substrate.alerts.tail import News

MAX_BATCH_TOKENS = 32_768  # one commit on a server, and too few to overflow the alert log
WAIT_SECONDS = 0.1
PAUSE_SECONDS = 0.5  # with nothing to read for this long, a live feed dreams
_NAMES_SHOWN = 3


class Feeder:
    def __init__(
        self,
        target: Target,
        plan: InputPlan,
        learning: Learning,
        showing: Showing,
        status: Status,
        sinks: Sequence[Sink],
        notifier: Notifier,
    ) -> None:
        first = plan.inputs[0]
        self.stopping = False  # set by a signal; the batch under way is finished first
        self.tally = FeedCounts()
        can_dream = learning.learn and target.substrate.dreams
        self.dreams = Dreams((lambda ticks: target.substrate.excite(ticks)) if can_dream else None)
        self.warm_up = WarmUp(target)
        self.live = any(each.live for each in plan.inputs)
        self._target, self._plan, self._learning = target, plan, learning
        self._status, self._sinks = status, sinks
        self._watched: set[str] = set()  # the sources whose clocks the group keeps
        self._notifier = notifier
        self._finder = LineFinder(first.format, first.encoding)
        self._news = OwnNews(target, lambda: [*self._watched, *(each.source for each in plan.inputs)])
        self.printer = Printer(
            showing.json, showing.alerts_only, status.clear, self._finder.text, first.is_typed
        )
        self._messages: SimpleQueue[str] = SimpleQueue()
        self._has_begun = False

    def run(self) -> None:
        for inputs in groups_of(self._plan):
            if not self.stopping:
                self._feed(
                    InputGroup(
                        inputs, self._plan, StoredPlaces(self._target, self._learning), self._messages.put
                    )
                )

    def _feed(self, group: InputGroup) -> None:
        self._group, self._clock, self._is_prepared, self._watched = group, LiveClock(), False, set[str]()
        if shown := [writer.shown for writer in group.writers if writer.shown is not None]:
            self.printer.news(self._news.owed(max(shown)))
        if group.first.follows and group.first.resumes and self._target.is_durable and self._target.host:
            # So that a log which stopped while nobody followed it is found silent, counting from now.
            self._clock.note(Events.of([""], times=[self._target.substrate.stats().time]), time.monotonic())
        live, names = group.first.live, [place(source) for source in group.sources]
        name = ", ".join(names) if len(names) <= _NAMES_SHOWN else f"{len(names):,} files"
        pump, fed_at, chores_at = Pump(group.blocks(self._finder.remember)), time.monotonic(), 0.0
        try:
            while pump.running and not self.stopping:
                block = pump.get(WAIT_SECONDS)
                self._say_messages()
                if block and block.idle_at is None:
                    self._learn(block)
                    fed_at = time.monotonic()
                elif block and block.idle_at is not None:
                    if time.monotonic() - chores_at >= CHORE_PERIOD_SECONDS:
                        chores_at = time.monotonic()
                        self._chores(block.idle_at)
                    self._dream(pump, time.monotonic() - fed_at)
                warming = ", warming up" if live and self.warm_up.waiting else ""
                self._status.update(name, group.progress, self.tally.brief() + warming)
        finally:
            self._say_messages()
        if not self.stopping and (last := group.first.last_block(group.writers[0].history)):
            self._learn(last)
        if not (group.first.follows and self._target.host):  # else no time passes until the next follower
            self._pause(sorted(self._watched))
        self._tell_news()
        self.printer.flush()
        self._store_places()

    def _say_messages(self) -> None:
        while not self._messages.empty():
            self._status.say(nearby(self._messages.get()))

    def _prepare(self) -> None:
        first, target = self._group.first, self._target
        target.prepare(first.settings, first.live)
        keys = max(first.most_open_keys, getattr(first.endings, "most_open_keys", 0))
        if keys and (memory_mb := target.make_room(keys)):
            self._status.say(f"{keys:,} keys are open at once, so the cap on memory is now {memory_mb:,} MB.")
        for sink in () if self._has_begun else self._sinks:
            sink.begin(target.substrate, self._learning.learn, first.settings)
        self._is_prepared = self._has_begun = True

    def _learn(self, block: Block) -> None:
        group = self._group
        has_news = len(block.events) or block.on_commit or block.bookmark or block.running is not None
        if not (self._is_prepared or has_news):
            return
        if not self._is_prepared and len(block.events):
            self._prepare()
        self._watch(block.events)
        self._clock.note(block.events, time.monotonic())
        for part in self._parts(block):
            self._pause([source for source in group.finished_sources() if source in self._watched])
            batch = group.batch(part, self._shown)
            self._show(part.events, self._target.substrate.observe_batch(batch))
            if (host := self._target.host) and (ended := host.stored.take_early_ends()):
                self._show_ends(*ended)
            self.dreams.count(part.events, group.first.format.settings["tokens"] == "table")
            if self.stopping and not group.first.live:  # a pipe cannot be read again
                break
        if block.on_commit:
            self._take_over()
            block.on_commit()

    def _parts(self, block: Block) -> Iterator[Block]:
        """In a finished input, a part stops where a dream is due, so that the blocks' sizes do not matter."""
        start, count, ends = 0, len(block.events), block.events.tokens.ends
        while True:
            size = min(count if self._group.first.follows else self.dreams.tokens_until_due, MAX_BATCH_TOKENS)
            stop = start + min(size, self._group.first_cut(block.part(start, start + size)))
            while stop < count and ends[stop]:
                stop += 1  # an END stays with its event, as bookmarks count only the events
            yield block.part(start, stop)
            if (start := stop) >= count:
                return

    def _watch(self, events: Events) -> None:
        """From its first time on, the feed keeps a source's clock. What a pipe carried before is unseen."""
        if events.times is None or not (new := set(events.sources.column().values) - self._watched):
            return
        substrate, first = self._target.substrate, self._group.first
        by_arrival = {each.source for each in self._plan.inputs if each.times_by_arrival}
        if first.is_pipe and first.follows and not self._watched:
            # A receiver, whose other senders have yet to return.
            new |= {each.source for each in substrate.templates() if not each.source.startswith("/")}
        lost = sorted(new if first.is_pipe else new & by_arrival)
        if lost or not self._watched:  # even with none, it tells a server to leave the time to us
            substrate.pause(lost, lost=True)
        self._watched |= new

    def _pause(self, sources: list[str]) -> None:
        if sources:
            self._target.substrate.pause(sources)

    @property
    def _shown(self) -> int:
        """Every alert up to this id has been printed."""
        return min(self._news.last_id, self.printer.first_held_id - 1)

    def _new(self) -> News:
        if not self._target.is_relearning:
            self._notifier.update(self._target.substrate)
        return self._news.new()

    def _show(self, events: Events, scores: Scores) -> None:
        self.tally.add(events, scores)
        for sink in self._sinks:
            sink.add(events, scores)
        news = self._new()
        self.tally.add_news(news, events)
        self.printer.batch(events, scores, news)

    def _show_ends(self, ends: Events, scores: Scores) -> None:
        self._show(replace(ends, source=self._group.sources[-1]), scores)

    def _chores(self, idle_at: float) -> None:
        """What a live feed does by the clock. It has caught up, so what has not come is missing."""
        target = self._target
        self._take_over()
        if due := self._clock.due_time(target.substrate, idle_at):
            target.substrate.advance(due)
        if target.host and (ended := target.host.do_chores()):
            self._show_ends(*ended)
        self.printer.go_live()
        self._tell_news()
        self._store_places()
        keyed = bool("key-pattern" in self._group.first.settings or self.tally.ends)
        if not self._learning.normal and (message := self.warm_up.news(keyed)):
            self._status.say(message)

    def _take_over(self) -> None:
        """With --relearn, a live feed has succeeded once it has events and has caught up."""
        if self._target.is_relearning and self.tally.tokens:
            self._target.finish_relearning()
            self._news.carry_over()

    def _tell_news(self) -> None:
        """What came with no batch of ours: by the clock, or as a server closed keys by itself."""
        news = self._new()
        self.tally.add_news(news)
        self.printer.news(news)

    def _dream(self, pump: Pump, quiet_seconds: float) -> None:
        """A server dreams by itself."""
        host = self._target.host
        if host and self._learning.learn and quiet_seconds >= PAUSE_SECONDS and host.pacer.is_idle:
            self.dreams.ticks += host.pacer.take_turn(lambda: pump.has_events)

    def _store_places(self) -> None:
        """Above all that alerts were printed, so that the next run does not repeat them."""
        if self._group.has_news(self._shown):
            self._target.substrate.observe_batch(self._group.batch(Block.idle(0.0), self._shown))
