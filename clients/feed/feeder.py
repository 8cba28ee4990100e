"""The feed itself: events go from the inputs into a substrate, and their scores to the outlet."""

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from queue import Empty, Queue, SimpleQueue
from threading import Thread

from reverie.clients.blocks import Block
from reverie.clients.feed.dreams import Dreams
from reverie.clients.feed.group import InputGroup, groups_of
from reverie.clients.feed.held_file import HeldFile
from reverie.clients.feed.holding import Holding, Inputs, filled_folders, learn_held
from reverie.clients.feed.messages import MessageInput
from reverie.clients.feed.options import Learning
from reverie.clients.feed.outlet import Outlet
from reverie.clients.feed.places import StoredPlaces
from reverie.clients.feed.plan import InputPlan
from reverie.clients.feed.source_clocks import SourceClocks
from reverie.clients.feed.status import Status, WarmUp
from reverie.clients.feed.target import Target
from reverie.clients.sinks.display import nearby, place
from reverie.services.hosting.host import CHORE_PERIOD_SECONDS
from reverie.substrate import Events, Scores, warm_up

MAX_BATCH_TOKENS = 32_768  # one commit on a server, and too few to overflow the alert log
WAIT_SECONDS = 0.1
PAUSE_SECONDS = 0.5  # with nothing to read for this long, a live feed dreams
_NAMES_SHOWN = 3


class Pump:
    """Runs a reader in a thread, so that a quiet one holds nothing up and reading overlaps with learning."""

    def __init__(self, blocks: Iterator[Block]) -> None:
        self.running = True
        self.has_events = False  # some may be waiting
        self._queue: Queue[Block | Exception | None] = Queue(2)  # a fast reader waits here
        # A daemon, as nothing can interrupt a read from a pipe.
        Thread(target=self._read, args=[blocks], daemon=True).start()

    def _read(self, blocks: Iterator[Block]) -> None:
        try:
            for block in blocks:
                self.has_events |= bool(len(block.events))
                self._queue.put(block)
        except Exception as error:
            self._queue.put(error)
        else:
            self._queue.put(None)

    def get(self, wait_seconds: float) -> Block | None:
        """The next block, if one comes in time. Raises what the reader raised."""
        with suppress(Empty):
            item = self._queue.get(timeout=wait_seconds)
            self.has_events &= not self._queue.empty()
            if isinstance(item, Block):
                return item
            self.running = False
            if item:
                raise item
        return None


class Feeder:
    def __init__(
        self, target: Target, plan: InputPlan, learning: Learning, status: Status, outlet: Outlet
    ) -> None:
        self.stopping = False  # set by a signal; the batch under way is finished first
        self.live = any(each.live for each in plan.inputs)
        can_dream = learning.learn and target.substrate.dreams
        self.dreams = Dreams((lambda ticks: target.substrate.excite(ticks)) if can_dream else None)
        self.warm_up = WarmUp()
        self._target, self._plan, self._learning = target, plan, learning
        self._status, self._outlet = status, outlet
        self._messages: SimpleQueue[str] = SimpleQueue()  # from the reader's thread

    def run(self) -> None:
        places = StoredPlaces(self._target, self._learning)
        places.keep(self._plan.inputs)
        for inputs in groups_of(self._plan):
            if not self.stopping:
                self._feed(InputGroup(inputs, self._plan, places, self._messages.put))

    def _feed(self, group: InputGroup) -> None:
        self._group, self._is_prepared = group, False
        self._clocks = SourceClocks(self._target, self._plan, group.first)
        tokens_before = self._outlet.counts.tokens
        self._outlet.other_sources = self._clocks.sources
        if shown := [writer.shown for writer in group.writers if writer.shown is not None]:
            self._outlet.tell_owed(max(shown))
        if isinstance(group.first, MessageInput) and not group.first.resumes and self._target.host:
            warm_up()  # a sender that had to wait for the compiler would give up, and send its records twice
        holding = self._holding()
        try:
            self._read_all(holding)
            for block in holding.rest() if group.first.live or not self.stopping else ():
                self._learn(block)
        finally:
            holding.close()
            self._say_messages()
        if not self.stopping and (last := group.first.last_block(group.writers[0].history)):
            self._learn(last)
        if group.first.running and not self._target.host:
            self._outlet.counts.keys_left_open = group.first.running.count(self._target.substrate.open_keys())
        self._clocks.stop(self._outlet.counts.tokens - tokens_before)
        self._outlet.tell_news(everything=True)
        self._store_places()

    def _holding(self) -> Holding:
        """It goes on from one feed that held events. What any others left is learned at once."""
        group, target, say = self._group, self._target, self._status.say
        inputs = Inputs(group.first.live, group.most_events, group.last_events, self._clocks.pause)
        if not target.is_durable:
            return Holding(None, inputs, say)
        folder = target.location.held_folder(target.name)
        holding = Holding(lambda: HeldFile.first_free(folder, target.substrate.writers()), inputs, say)
        if filled_folders([folder]):
            holding.resume()
            learn_held(filled_folders([folder]), target.substrate, say)
        return holding

    def _read_all(self, holding: Holding) -> None:
        group, names = self._group, list(map(place, self._group.sources[: _NAMES_SHOWN + 1]))
        name = ", ".join(names) if len(names) <= _NAMES_SHOWN else f"{len(group.sources):,} files"
        pump, fed_at, chores_at = Pump(group.blocks(self._outlet.finder.remember)), time.monotonic(), 0.0
        while pump.running and not self.stopping:
            read = pump.get(WAIT_SECONDS)
            self._say_messages()
            group.tidy()
            for block in holding.passed(read) if read else ():
                if block.idle_at is None:
                    self._learn(block)
                    fed_at = time.monotonic()
                    continue
                if time.monotonic() - chores_at >= CHORE_PERIOD_SECONDS:
                    chores_at = time.monotonic()
                    self._chores(block.idle_at)
                self._dream(pump, time.monotonic() - fed_at)
            warming = ", warming up" if group.first.live and self.warm_up.waiting else ""
            self._status.update(name, group.progress, self._outlet.counts.brief() + warming)

    def _say_messages(self) -> None:
        while not self._messages.empty():
            self._status.say(nearby(self._messages.get()))

    def _prepare(self) -> None:
        first, target = self._group.first, self._target
        target.prepare(first.settings, first.live)
        keys = first.endings.most_open_keys if first.endings else 0
        if keys and (memory_mb := target.make_room_for_keys(keys)):
            self._status.say(f"{keys:,} keys are open at once, so the cap on memory is now {memory_mb:,} MB.")
        if memory_mb := target.make_room_for_sources(logs := len(self._group.sources)):
            self._status.say(f"{logs:,} logs are read at once, so the cap on memory is now {memory_mb:,} MB.")
        self._outlet.begin(self._learning.learn, first.settings)
        self._is_prepared = True

    def _learn(self, block: Block) -> None:
        group, target = self._group, self._target
        has_news = len(block.events) or block.on_commit or block.bookmark or block.running is not None
        if not (self._is_prepared or has_news or block.taken):
            return
        if not self._is_prepared and len(block.events):
            self._prepare()
        self._clocks.note(block.events)
        for part in [block] if block.taken else self._parts(block):
            batch = group.batch(part, self._outlet.shown)
            self._outlet.add(part.events, target.substrate.observe_batch(batch))
            if target.host and (ended := target.host.stored.take_early_ends()):
                self._show_ends(*ended)
            self.dreams.count(len(part.events))
            if self.stopping and not group.first.live:  # a pipe cannot be read again
                break
        if block.on_commit:
            self._take_over()
            block.on_commit()

    def _parts(self, block: Block) -> Iterator[Block]:
        """In a finished input, a part stops where a dream is due, so that the blocks' sizes do not matter.

        It also stops where one of several inputs does, which is paused there lest it be found silent.
        """
        start, count, ends = 0, len(block.events), block.events.tokens.ends
        finishing = sorted(self._group.last_events(block.events).items(), reverse=True)
        while True:
            while finishing and finishing[-1][0] <= start:
                self._clocks.pause(finishing.pop()[1])
            if start >= count > 0:
                return
            size = min(count if self._group.first.follows else self.dreams.tokens_until_due, MAX_BATCH_TOKENS)
            stop = min(start + size, finishing[-1][0] if finishing else count)
            stop = start + self._group.most_events(block.events[start:stop])
            while stop < count and ends[stop]:
                stop += 1  # an END stays with its event, as bookmarks count only the events
            yield block.part(start, stop)
            if not (start := stop):
                return

    def _show_ends(self, ends: Events, scores: Scores) -> None:
        self._outlet.add(replace(ends, source=self._group.sources[-1]), scores)

    def _chores(self, idle_at: float) -> None:
        """What a live feed does by the clock. It has caught up, so what has not come is missing."""
        target, outlet = self._target, self._outlet
        self._take_over()
        for sources in self._group.last_events(Block.idle(idle_at).events).values():
            self._clocks.pause(sources)
        self._clocks.advance(idle_at)
        if target.host and (ended := target.host.do_chores()):
            self._show_ends(*ended)
        outlet.printer.go_live()
        outlet.tell_news()
        self._store_places()
        keyed = bool("key-pattern" in self._group.first.settings or outlet.counts.ends)
        is_awaited = self._group.first.live and not self._learning.normal
        if is_awaited and (message := self.warm_up.news(target.substrate, keyed)):
            self._status.say(message)

    def _take_over(self) -> None:
        """With --relearn, a live feed has succeeded once it has events and has caught up."""
        if self._outlet.counts.tokens:
            self._outlet.finish_relearning()

    def _dream(self, pump: Pump, quiet_seconds: float) -> None:
        """A server dreams by itself."""
        host = self._target.host
        if host and self._learning.learn and quiet_seconds >= PAUSE_SECONDS and host.pacer.is_idle:
            self.dreams.ticks += host.pacer.take_turn(lambda: pump.has_events)

    def _store_places(self) -> None:
        """Above all that alerts were printed, so that the next run does not repeat them."""
        while self._group.has_news(self._outlet.shown):
            self._target.substrate.observe_batch(self._group.batch(Block.idle(0.0), self._outlet.shown))
