"""Inputs that are fed together: one alone, or several merged by time."""

import base64
import resource
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial

import numpy as np

from reverie.clients.blocks import Block, Notify
from reverie.clients.feed.extents import Extents
from reverie.clients.feed.holding import with_waiting
from reverie.clients.feed.input import Input
from reverie.clients.feed.periods import has_times
from reverie.clients.feed.places import StoredPlaces, fitting_count
from reverie.clients.feed.plan import InputPlan
from reverie.clients.feed.writer import InputWriter
from reverie.clients.sources.marks import MovedMarks, copied_from
from reverie.clients.sources.reader import POLL_SECONDS, storable
from reverie.clients.transforms.merge import merge, with_own_keys
from reverie.substrate import Events, InvalidInput
from reverie.substrate.batch import Batch
from reverie.substrate.storage import limits

SEARCH_SECONDS = 1.0  # between looks for new files
_LEAST_WAITS_IN_A_ROUND = 4  # so that polling many quiet files takes a fifth of a core at most
_LONGEST_REST_SECONDS = 0.5
_KEEPING_SHARE = (
    0.05  # of a substrate's writers may come, before the places of those present are stored again
)


def groups_of(plan: InputPlan) -> list[list[Input]]:
    """In the order to feed them: those fed alone, then tables or timed logs, then those to follow."""
    followed = [each for each in plan.inputs if each.follows]
    logs = [each for each in plan.inputs if each.resumes and each.files and each.settings["tokens"] == "log"]
    timed = dict.fromkeys(each for each in logs if not each.follows and len(logs) > 1 and _has_times(each))
    tables = dict.fromkeys(each for each in plan.inputs if each.resumes and each.bookmark_kind == "table")
    alone = [[each] for each in plan.inputs if not (each.follows or each in timed or each in tables)]
    return alone + [list(group) for group in (tables, timed, followed) if group]


def _has_times(log: Input) -> bool:
    return any(has_times(file, log.format, log.encoding) for file in reversed(log.files))


class InputGroup:
    """`blocks` runs on a thread of its own, and the rest on the feeder's."""

    def __init__(self, inputs: list[Input], plan: InputPlan, places: StoredPlaces, notify: Notify) -> None:
        self.first = inputs[0]
        self.writers = [InputWriter(each, places) for each in inputs]
        self._offset = self.writers[0].offset
        self.first.meet(inputs, [writer.history for writer in self.writers])
        self._plan, self._places, self._notify = plan, places, notify
        self._is_watching = plan.is_watching and self.first.follows
        self._is_merged = len(inputs) > 1 or self._is_watching
        self._by_source = {storable(writer.input.source): writer for writer in self.writers}
        self._finished: set[InputWriter] = set()  # all of whose events have been learned
        self._ended: set[InputWriter] = set()  # that are read no more
        self._lock = threading.Lock()  # over which inputs there are
        self._extents = Extents()
        self._arrived = 0  # inputs, since the places of those present were last kept
        if places.revive(self._main.name, self._main.bookmark):
            notify(f"The substrate has forgotten its place in {self.first.source}, so all of it is read.")
        self._shown = min((writer.shown for writer in self.writers if writer.shown is not None), default=0)

    @property
    def sources(self) -> list[str]:
        return [storable(each.input.source) for each in self.writers]

    @property
    def _main(self) -> InputWriter:
        """Batches are sent in its name. It is made anew if its file goes and comes back."""
        return self._by_source[storable(self.first.source)]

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
            blocks = map(
                with_own_keys, first.ended(merge(lambda: next(arrivals, None), self._notify), history)
            )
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
            yield [self._lane(writer, remember) for writer in self._not_renamed(new)]
            if not self._is_watching:
                return
            new = []
            if time.monotonic() - searched_at >= SEARCH_SECONDS:
                new = [InputWriter(each, self._places) for each in self._plan.new_inputs()]
                with self._lock:
                    self._by_source |= {storable(each.input.source): each for each in new}
                    self.writers = self.writers + new
                self._arrived, searched_at = self._arrived + len(new), time.monotonic()

    def _not_renamed(self, new: list[InputWriter]) -> list[InputWriter]:
        """A file that was found may be another input's under a new name, or packed. That one reads it."""
        found = [each for each in new if each.input.until_removed and not each.history.bookmark]
        if not found:
            return new
        inputs, moved, renamed = {}, MovedMarks(), set()
        for each in self.writers:
            if each not in self._ended:
                inputs[each.input.source] = each.input
                moved.add(each.input.source, each.input.bookmark or each.history.bookmark)
        left = cache(partial(moved.left_by_owners, files_of=lambda owner: inputs[owner].files))
        for each in found:
            for path in each.input.files:
                mark = moved.find(path) if str(path) == each.input.source else None
                if (mark := mark or copied_from(path, left)) and mark[0] != each.input.source:
                    inputs[mark[0]].files[:0] = each.input.files
                    renamed.add(each)
                    break
        return [each for each in new if each not in renamed]

    def _lane(self, writer: InputWriter, remember: Callable[[Block], Block]) -> Iterator[Block]:
        blocks = writer.input.read(writer.history, self._notify, len(self.writers))
        if not writer.input.follows:
            blocks = self._extents.watch(writer.input, blocks)
        try:
            yield from map(remember, writer.unlearned(blocks, is_merged=True))
        except (InvalidInput, OSError) as error:
            if not (writer.input.until_removed and writer.input.follows):
                raise
            self._notify(f"Stopped following a file: {error}")  # one bad file of many must not end the feed
        with self._lock:
            self._ended.add(writer)
        self._plan.let_go(writer.input)

    # Committing

    def last_events(self, events: Events) -> dict[int, list[str]]:
        """The merged inputs that end within these events or before, by how many events come first.

        One that others go on without is left out, as its end is news.
        """
        self._finished = {each for each in self._finished if each.is_read}
        ending = [each for each in self.writers if each.is_read and each not in self._finished]
        shares, found = self._shares(events) if ending else {}, defaultdict(list)
        for writer in ending:
            count, last = shares.get(writer, (0, -1))
            if count >= writer.events_left:
                self._finished.add(writer)
                if writer.input not in self._extents.outlived:
                    found[last + 1].append(storable(writer.input.source))
        return found

    def most_events(self, events: Events) -> int:
        """How many of them one batch can take, with the bookmarks that they move."""
        if not (self._is_merged and self.writers[0].name and len(events)):
            return len(events)
        sources = events.sources.column()
        count = fitting_count(self._by_source[source].bookmark_bytes for source in sources.values)
        return len(events) if count == len(sources.values) else int(np.argmax(sources.indexes == count))

    def tidy(self) -> None:
        """Lets go of the inputs that have gone, and keeps the places of the rest from being forgotten."""
        with self._lock:
            done = [
                each for each in self._ended & self._finished if each.is_committed and each is not self._main
            ]
            for gone in done:
                self._ended.remove(gone)
                self._finished.remove(gone)
                if self._by_source[source := storable(gone.input.source)] is gone:
                    del self._by_source[source]
            if done:
                self.writers = [each for each in self.writers if each not in done]
        if self._arrived > limits.MAX_WRITERS * _KEEPING_SHARE:
            self._arrived = 0
            self._places.keep(self._plan.inputs)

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
        taken = (block.taken or block).events
        learning, main, moved = self._places.learning, self._main, self._shares(taken)
        if not len(taken):
            waiting = [each for each in self.writers if each.has_waiting_bookmark]
            count = fitting_count(each.bookmark_bytes for each in waiting)
            moved |= dict.fromkeys(waiting[:count], (0, -1))
        for writer, (count, last) in moved.items():
            writer.move(taken, count, last, b"" if self._is_merged else block.bookmark)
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
                offset=self._offset,
                bookmark=main.bookmark.encode(),
                other_bookmarks=others,
            )
            self._offset, self._shown = self._offset + len(block.events), shown
            self._places.note(batch)
        return with_waiting(batch, block)

    def has_news(self, shown: int) -> bool:
        """Whether an empty batch would store something: that alerts were printed, or an empty file's mark."""
        main = self._main
        has_place = bool(main.bookmark.place or main.bookmark.beyond) or self._is_merged
        return bool(main.name) and (
            (shown > self._shown and has_place) or any(each.has_waiting_bookmark for each in self.writers)
        )
