"""Holds a feed's OTLP events while their requests come together, and says what to commit meanwhile."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from reverie.clients.blocks import Block, Link, Notify, counted
from reverie.clients.feed.held_file import SUFFIX, HeldFile
from reverie.clients.feed.target import Target
from reverie.clients.formats.shortening import fingerprint
from reverie.clients.transforms.requests import HOLD_SECONDS, Requests
from reverie.substrate import Events
from reverie.substrate.batch import Batch

_SPARE_EVENTS, _MOST_WASTE = 20_000, 8  # a file is written anew when it has this many times what waits
_HELD_UP_SECONDS = 3.0
_NOTHING = Block(Events.of([], lines=[]))


class Inputs(NamedTuple):
    """What it needs of the inputs that are fed together."""

    are_live: bool
    most_events: Callable[[Events], int] = len  # as `InputGroup` has them
    last_events: Callable[[Events], dict[int, list[str]]] = lambda _: {}
    pause: Callable[[list[str]], None] = lambda _: None  # those that have ended, lest they be found silent


class Holding:
    """Blocks with no OTLP in them pass as they are, unless events are waiting."""

    def __init__(self, target: Target, inputs: Inputs, notify: Notify) -> None:
        self._target, self._inputs, self._is_live, self._notify = target, inputs, inputs.are_live, notify
        self._ending: dict[int, list[str]] = {}  # the inputs that end with the event of each number
        self._requests = Requests()
        self._file: HeldFile | None = None
        self._steady = self._still_until = time.time()
        if target.is_durable and any(self._folder.glob(f"*/*{SUFFIX}")):
            self._open()

    @property
    def _folder(self) -> Path:
        location = self._target.location
        return location.folder / "held" / f"{self._target.name}-{fingerprint(str(location.server).encode())}"

    @property
    def _now(self) -> float:
        return time.time() if self._is_live else math.inf

    def _steady_now(self) -> float:
        """It stands still for a while after the feed has been held up, so that senders can catch up."""
        now = self._now
        if self._is_live and now >= self._still_until:
            if now - self._steady > _HELD_UP_SECONDS and self._still_until <= self._steady:
                self._still_until = now + HOLD_SECONDS / 2
            else:
                self._steady = now
        return min(self._steady, now) if self._is_live else now

    def _open(self) -> HeldFile:
        self._file = HeldFile(self._folder, self._target.substrate.writers())
        if held := self._file.read(self._notify):
            self._requests.resume(held, self._now)
            if self._requests.count:
                self._notify(
                    f"Going on with {counted(self._requests.count, 'event')} that the last feed held."
                )
        self._requests.next_number = self._file.next_number
        return self._file

    def passed(self, block: Block) -> Iterator[Block]:
        """What to commit for this block, in order. Each must be committed before the next is asked for."""
        requests, events = self._requests, block.events
        if block.idle_at is not None:
            yield from self._released()
            # What waits has yet to be seen, so the stream has got no further than that.
            yield Block.idle(block.idle_at - max(time.time() - requests.waiting_since, 0))
        elif len(events) and (requests.count or Link.IS_OTLP in events.attributes):
            while (size := self._inputs.most_events(block.events)) < len(block.events):
                yield from self._taken(block.part(0, size))
                block = block.part(size)
            yield from self._taken(block)
        else:
            yield block

    def _taken(self, block: Block) -> Iterator[Block]:
        requests, ending = self._requests, self._inputs.last_events(block.events)
        if not (ending or requests.must_hold(block.events)):
            yield replace(block, events=requests.unheld(block.events), taken=block)
            return
        for count, sources in ending.items():
            self._ending.setdefault(requests.next_number + max(count - 1, 0), []).extend(sources)
        file = self._file or (self._open() if self._target.is_durable else None)
        added = requests.add(block.events, self._now)
        yield replace(block, events=_NOTHING.events, taken=block, waiting=file.add(added) if file else None)
        yield from self._released()

    def rest(self) -> Iterator[Block]:
        """When no more will come."""
        yield from self._released(everything=True)
        if self._file:
            yield from self._written_anew(self._file)
            self._file.close()

    def _released(self, everything: bool = False) -> Iterator[Block]:
        file = self._file
        for events, gone in self._requests.release(self._steady_now(), everything, self._ending):
            yield Block(events, taken=_NOTHING, waiting=file.remove(gone) if file else None)
            for number in self._ending.keys() & gone.tolist() if self._ending else ():
                self._inputs.pause(self._ending.pop(number))
        if file and file.count > _MOST_WASTE * self._requests.count + _SPARE_EVENTS:
            yield from self._written_anew(file)

    def _written_anew(self, file: HeldFile) -> Iterator[Block]:
        yield replace(_NOTHING, taken=_NOTHING, waiting=file.begin(self._requests.table))
        file.delete_others()


def with_waiting(batch: Batch, block: Block) -> Batch:
    """The block's batch, with the bookmark that says what is held after it."""
    if not block.waiting:
        return batch
    writer, bookmark = block.waiting
    if batch.writer is None:
        return replace(batch, writer=writer, bookmark=bookmark)
    return replace(batch, other_bookmarks=(batch.other_bookmarks or {}) | {writer: bookmark})
