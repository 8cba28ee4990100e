"""Inputs that are fed together: one alone, or several merged by time."""

import base64
import resource
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from reverie.clients.blocks import Block, Notify
from reverie.clients.feed.input import Input
from reverie.clients.feed.plan import InputPlan
from reverie.clients.feed.writer import InputWriter, StoredPlaces
from reverie.clients.sources.marks import moved_mark
from reverie.clients.sources.reader import POLL_SECONDS, storable
from reverie.clients.sources.streams import top_of
from reverie.clients.transforms.merge import merge, with_own_keys
from reverie.substrate import Events, InvalidInput
from reverie.substrate.batch import Batch

SEARCH_SECONDS = 1.0  # between looks for new files
_LEAST_WAITS_IN_A_ROUND = 4  # so that polling many quiet files takes a fifth of a core at most
_LONGEST_REST_SECONDS = 0.5
_FIRST_LOOK_BYTES = 1024  # mostly show a time, and spare hundreds of files a longer look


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
    for start in top[:_FIRST_LOOK_BYTES], top:
        times = chosen.cut(start[: chosen.whole(start)], 1, hold=False).events.times
        if times is not None and not np.isnan(times).all():
            return True
    return False


class InputGroup:
    """`blocks` runs on a thread of its own, and the rest on the feeder's."""

    def __init__(self, inputs: list[Input], plan: InputPlan, places: StoredPlaces, notify: Notify) -> None:
        self.first = inputs[0]
        self.writers = [InputWriter(each, places) for each in inputs]
        self._plan, self._places, self._notify = plan, places, notify
        self._is_watching = plan.is_watching and self.first.follows
        self._is_merged = len(inputs) > 1 or self._is_watching
        self._by_source = {storable(writer.input.source): writer for writer in self.writers}
        self._finished: set[InputWriter] = set()
        self._shown = min((writer.shown for writer in self.writers if writer.shown is not None), default=0)

    @property
    def sources(self) -> list[str]:
        return list(self._by_source)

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
                rest_seconds = _LEAST_WAITS_IN_A_ROUND * (time.monotonic() - woke_at)
                time.sleep(min(max(rest_seconds, POLL_SECONDS), _LONGEST_REST_SECONDS))
                woke_at = time.monotonic()
            elif first.follows:
                woke_at = time.monotonic()

    def _arrivals(self, remember: Callable[[Block], Block]) -> Iterator[list[Iterator[Block]]]:
        new, searched_at = list(self.writers), time.monotonic()
        while True:
            marks = self._marks() if new else []
            yield [self._lane(writer, remember) for writer in new if not _is_renamed(writer, marks)]
            if not self._is_watching:
                return
            new = []
            if time.monotonic() - searched_at >= SEARCH_SECONDS:
                new = [InputWriter(each, self._places) for each in self._plan.new_inputs()]
                self._by_source |= {storable(each.input.source): each for each in new}
                self.writers, searched_at = self.writers + new, time.monotonic()

    def _marks(self) -> list[bytes]:
        """Of the files that are still there."""
        marks = ((each.input, each.input.bookmark or each.history.bookmark) for each in self.writers)
        return [mark for each, mark in marks if mark and Path(each.source).exists()]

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

    def last_events(self, events: Events) -> dict[int, list[str]]:
        """The merged inputs that end within these events or before, by how many events come first."""
        ending = [each for each in self.writers if each.is_read and each not in self._finished]
        shares, found = self._shares(events) if ending else {}, defaultdict(list)
        for writer in ending:
            count, last = shares.get(writer, (0, -1))
            if count >= writer.events_left:
                self._finished.add(writer)
                found[last + 1].append(storable(writer.input.source))
        return found

    def _shares(self, events: Events) -> dict[InputWriter, tuple[int, int]]:
        """How many of the events each input has, ENDs aside, and the place of its last."""
        places = np.flatnonzero(~events.tokens.ends)
        if not self._is_merged:
            return {self.writers[0]: (len(places), int(places.max(initial=-1)))}
        sources = events.sources[places].column()
        lasts = np.zeros(len(sources.values), np.int64)
        np.maximum.at(lasts, sources.indexes, places)
        shares = zip(np.bincount(sources.indexes).tolist(), lasts.tolist(), strict=True)
        return dict(zip(map(self._by_source.__getitem__, sources.values), shares, strict=True))

    def batch(self, block: Block, shown: int) -> Batch:
        """The block's events, with every bookmark that they move. `shown` is the last alert printed."""
        learning, main, moved = self._places.learning, self.writers[0], self._shares(block.events)
        if not len(block.events):
            moved |= {each: (0, -1) for each in self.writers if each.has_waiting_bookmark}
        for writer, (count, last) in moved.items():
            writer.move(block.events, count, last, b"" if self._is_merged else block.bookmark)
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


def _is_renamed(writer: InputWriter, marks: list[bytes]) -> bool:
    """Whether a file that was found is another input under a new name, which that one will finish."""
    with suppress(OSError):
        is_new = writer.input.until_removed and not writer.history.bookmark
        return is_new and bool(moved_mark(Path(writer.input.source), marks))
    return False
