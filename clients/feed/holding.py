"""Holds a feed's OTLP events while their requests come together, and says what to commit meanwhile."""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from reverie.clients.blocks import Block, Link, Notify, counted
from reverie.clients.feed.held_file import EMPTY_NOW, SUFFIX, WRITER, HeldFile
from reverie.clients.transforms.requests import HOLD_SECONDS, Requests
from reverie.substrate import Events, NamedSubstrate
from reverie.substrate.batch import Batch

_SPARE_EVENTS, _MOST_WASTE = 20_000, 8  # a file is written anew when it has this many times what waits
_FILE_SECONDS = 60.0  # and at this age, so that no event stays in it for long
_HELD_UP_SECONDS = 3.0
_PATIENCE_SECONDS, _LOOK_SECONDS = 30.0, 0.1  # for a running feed to empty its file
_NOTHING = Block(Events.of([], lines=[]))


class Inputs(NamedTuple):
    """What it needs of the inputs that are fed together."""

    are_live: bool
    most_events: Callable[[Events], int] = len  # as `InputGroup` has them
    last_events: Callable[[Events], dict[int, list[str]]] = lambda _: {}
    pause: Callable[[list[str]], None] = lambda _: None  # those that have ended, lest they be found silent


class Holding:
    """Blocks with no OTLP in them pass as they are, unless events are waiting.

    `open_file` is None if the substrate is not stored.
    """

    def __init__(self, open_file: Callable[[], HeldFile] | None, inputs: Inputs, notify: Notify) -> None:
        self._open_file, self._inputs, self._notify = open_file, inputs, notify
        self._is_live = inputs.are_live
        self._ending: dict[int, list[str]] = {}  # the inputs that end with the event of each number
        self._requests = Requests()
        self._file: HeldFile | None = None
        self._steady = self._still_until = self._begun_at = time.time()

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

    def resume(self) -> None:
        """Takes the file, with what an earlier feed left in it."""
        if self._file or not self._open_file:
            return
        self._file, requests = self._open_file(), self._requests
        if held := self._file.read(self._notify):
            requests.resume(held, self._now)
            if requests.count:
                self._notify(f"Going on with {counted(requests.count, 'event')} that the last feed held.")
        requests.next_number = self._file.next_number

    def passed(self, block: Block) -> Iterator[Block]:
        """What to commit for this block, in order. Each must be committed before the next is asked for."""
        if self._file and self._file.request_to_empty.exists():
            yield from self.rest(keeps_nothing=True)
            self._file.request_to_empty.unlink(missing_ok=True)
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
        self.resume()
        for count, sources in ending.items():
            self._ending.setdefault(requests.next_number + max(count - 1, 0), []).extend(sources)
        file, added = self._file, requests.add(block.events, self._now)
        yield replace(block, events=_NOTHING.events, taken=block, waiting=file.add(added) if file else None)
        yield from self._released()

    def rest(self, keeps_nothing: bool = False) -> Iterator[Block]:
        """All that waits. What tells of a request whose parts may yet come is kept, unless asked."""
        yield from self._released(everything=True)
        if keeps_nothing:
            self._requests.clear()
        if self._file:
            yield from self._written_anew(self._file)

    def close(self) -> None:
        if self._file:
            self._file.close()

    def _released(self, everything: bool = False) -> Iterator[Block]:
        file = self._file
        for events, gone in self._requests.release(self._steady_now(), everything, self._ending):
            yield Block(events, taken=_NOTHING, waiting=file.remove(gone) if file else None)
            for number in self._ending.keys() & gone.tolist() if self._ending else ():
                self._inputs.pause(self._ending.pop(number))
        is_stale = time.time() - self._begun_at > _FILE_SECONDS
        if file and file.count > (0 if is_stale else _MOST_WASTE * self._requests.count + _SPARE_EVENTS):
            yield from self._written_anew(file)

    def _written_anew(self, file: HeldFile) -> Iterator[Block]:
        yield replace(_NOTHING, taken=_NOTHING, waiting=file.begin(self._requests.table))
        file.delete_others()
        self._begun_at = time.time()


def learn_held(folders: Iterable[Path], substrate: NamedSubstrate, notify: Notify) -> list[Path]:
    """Learns what feeds that have ended left in these folders. Returns those of running feeds."""
    running = []
    for folder in folders:
        writers = substrate.writers()
        if (folder / WRITER).read_text() not in writers:  # it is of another substrate with the same name
            continue
        with closing(Holding(partial(HeldFile, folder, writers), Inputs(False), notify)) as holding:
            try:
                holding.resume()
            except BlockingIOError:
                running.append(folder)
                continue
            for block in holding.rest(keeps_nothing=True):
                substrate.observe_batch(with_waiting(Batch(block.events), block))
    return running


def empty_held(folders: list[Path], substrate: NamedSubstrate, notify: Notify) -> list[Path]:
    """Has all that waits in them learned, so that `forget` reaches it. Returns those that stay full."""
    running, deadline = learn_held(folders, substrate, notify), time.monotonic() + _PATIENCE_SECONDS
    for folder in running:
        (folder / EMPTY_NOW).touch()
    while running and time.monotonic() < deadline:
        time.sleep(_LOOK_SECONDS)
        running = learn_held([each for each in running if (each / EMPTY_NOW).exists()], substrate, notify)
    return running


def filled_folders(parents: Iterable[Path]) -> list[Path]:
    return sorted({file.parent for parent in parents for file in parent.glob(f"*/*{SUFFIX}")})


def with_waiting(batch: Batch, block: Block) -> Batch:
    """The block's batch, with the bookmark that says what is held after it."""
    if not block.waiting:
        return batch
    writer, bookmark = block.waiting
    if batch.writer is None:
        return replace(batch, writer=writer, bookmark=bookmark)
    return replace(batch, other_bookmarks=(batch.other_bookmarks or {}) | {writer: bookmark})
