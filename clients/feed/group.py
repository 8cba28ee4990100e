"""Inputs that are fed together: one alone, or several merged by time."""

import base64
import resource
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from reverie.clients.blocks import Block, Mask, Notify
from reverie.clients.feed.input import Input
from reverie.clients.feed.plan import InputPlan
from reverie.clients.feed.writer import InputWriter, StoredPlaces
from reverie.clients.sources.marks import moved_mark
from reverie.clients.sources.reader import POLL_SECONDS, storable
from reverie.clients.sources.streams import top_of
from reverie.clients.transforms.merge import merge, with_own_keys
from reverie.substrate import InvalidInput
from reverie.substrate.batch import Batch
from reverie.substrate.stream.texts import read

SEARCH_SECONDS = 1.0  # between looks for new files
_LEAST_WAITS_IN_A_ROUND = 4  # so that polling many quiet files takes a fifth of a core at most


def groups_of(plan: InputPlan) -> list[list[Input]]:
    """In the order to feed them: finished inputs and pipes, then timed logs, then those to follow."""
    followed = [each for each in plan.inputs if each.follows]
    logs = [each for each in plan.inputs if each.resumes and each.files and each.settings["tokens"] == "log"]
    timed = [each for each in logs if not each.follows and len(logs) > 1 and _has_times(each)]
    alone = [[each] for each in plan.inputs if not each.follows and each not in timed]
    return alone + [group for group in (timed, followed) if group]


def _has_times(log: Input) -> bool:
    top = top_of(str(log.files[-1])).decode(log.encoding, "replace").encode()
    chosen = log.format.for_file(b"", log.files[-1].stat().st_mtime)
    times = chosen.cut(top[: chosen.whole(top)], 1, hold=False).events.times
    return times is not None and not np.isnan(times).all()


class InputGroup:
    """`blocks` runs on a thread of its own, and the rest on the feeder's."""

    def __init__(self, inputs: list[Input], plan: InputPlan, places: StoredPlaces, notify: Notify) -> None:
        self.first = inputs[0]
        self.writers = [InputWriter(each, places) for each in inputs]
        self._plan, self._places, self._notify = plan, places, notify
        self._is_watching = plan.is_watching and self.first.follows
        self._is_merged = len(inputs) > 1 or self._is_watching
        self._paused: set[InputWriter] = set()
        self._shown = min((writer.shown for writer in self.writers if writer.shown is not None), default=0)

    @property
    def sources(self) -> list[str]:
        return [storable(writer.input.source) for writer in self.writers]

    @property
    def progress(self) -> float | None:
        shares = [writer.input.progress for writer in self.writers]
        return None if self.first.live else sum(share or 0 for share in shares) / len(shares)

    # Reading

    def blocks(self, remember: Callable[[Block], Block]) -> Iterator[Block]:
        first, history = self.first, self.writers[0].history
        if self._is_merged:
            limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
            resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit))
            arrivals = self._arrivals(remember)
            blocks = map(with_own_keys, first.ended(merge(lambda: next(arrivals, None)), history))
        else:
            blocks = map(remember, self.writers[0].unlearned(first.blocks(history, self._notify)))
            if first.follows and not self._places.target.host:  # on a server, another follower may be at work
                blocks = map(with_own_keys, blocks)
        woke_at = time.monotonic()
        for block in blocks:
            yield block
            if block.idle_at is not None and first.follows and first.files:
                time.sleep(
                    max(POLL_SECONDS, min(_LEAST_WAITS_IN_A_ROUND * (time.monotonic() - woke_at), 0.5))
                )
                woke_at = time.monotonic()
            elif first.follows:
                woke_at = time.monotonic()

    def _arrivals(self, remember: Callable[[Block], Block]) -> Iterator[list[Iterator[Block]]]:
        new, searched_at = list(self.writers), time.monotonic()
        while True:
            yield [self._lane(writer, remember) for writer in new if not self._is_renamed(writer)]
            if not self._is_watching:
                return
            new = []
            if time.monotonic() - searched_at >= SEARCH_SECONDS:
                new = [InputWriter(each, self._places) for each in self._plan.new_inputs()]
                self.writers, searched_at = self.writers + new, time.monotonic()

    def _is_renamed(self, writer: InputWriter) -> bool:
        """Whether a file that was found is another input under a new name, which that one will finish."""
        if writer.history.bookmark or not writer.input.until_removed:
            return False
        others = (each for each in self.writers if each is not writer and Path(each.input.source).exists())
        with suppress(OSError):
            bookmarks = [mark for each in others if (mark := each.input.bookmark or each.history.bookmark)]
            return bool(moved_mark(Path(writer.input.source), bookmarks))
        return False

    def _lane(self, writer: InputWriter, remember: Callable[[Block], Block]) -> Iterator[Block]:
        blocks = writer.input.read(writer.history, self._notify, len(self.writers))
        try:
            yield from map(remember, writer.unlearned(writer.noted(blocks)))
        except (InvalidInput, OSError) as error:
            if not (writer.input.until_removed and writer.input.follows):
                raise
            self._notify(f"Stopped following a file: {error}")  # one bad file of many must not end the feed
        self._plan.let_go(writer.input)

    # Committing

    def first_cut(self, block: Block) -> int:
        """How many of a block's events may go before a merged input ends, after which it must be paused."""
        cut = len(block.events)
        ending = [(writer, left) for writer in self.writers if 0 < (left := writer.events_left or 0) <= cut]
        for writer, left in ending:
            if len(own := np.flatnonzero(self._owned(block, writer) & ~block.events.tokens.ends)) >= left:
                cut = min(cut, own[left - 1] + 1)
        return int(cut)

    def finished_sources(self) -> list[str]:
        """Of the merged inputs whose last event has been committed since this was last asked."""
        done = [writer for writer in self.writers if writer not in self._paused and writer.events_left == 0]
        self._paused.update(done)
        return [storable(writer.input.source) for writer in done]

    def _owned(self, block: Block, writer: InputWriter) -> Mask:
        own = read([storable(writer.input.source)], "source").hashes[0]
        owned: Mask = block.events.sources.hashes == own
        return owned

    def batch(self, block: Block, shown: int) -> Batch:
        """The block's events, with every bookmark that they move. `shown` is the last alert printed."""
        moved, learning, main = [], self._places.learning, self.writers[0]
        if not self._is_merged:
            main.move(block.events, block.bookmark)
        else:
            present = set(block.events.sources.column().values)
            for writer in self.writers:
                if writer.has_waiting_bookmark or storable(writer.input.source) in present:
                    writer.move(block.events[self._owned(block, writer)])
                    moved.append(writer)
        if block.running is not None:
            main.bookmark = replace(main.bookmark, running=base64.b64encode(block.running).decode())
        batch = Batch(block.events, learning.learn, learning.normal)
        if main.name:
            for writer in main, *moved:
                writer.bookmark = replace(writer.bookmark, shown=shown)
            others = {each.name: each.bookmark.encode() for each in moved if each.name and each is not main}
            batch = replace(
                batch,
                writer=main.name,
                offset=main.offset,
                bookmark=main.bookmark.encode(),
                other_bookmarks=others,
            )
            main.offset, self._shown = main.offset + len(block.events), shown
        return batch

    def has_news(self, shown: int) -> bool:
        """Whether an empty batch would store something: that alerts were printed, or an empty file's mark."""
        main = self.writers[0]
        has_place = bool(main.bookmark.place or main.bookmark.beyond) or self._is_merged
        return bool(main.name) and (
            (shown > self._shown and has_place) or any(each.has_waiting_bookmark for each in self.writers)
        )
