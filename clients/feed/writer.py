"""Keeps each input's place in the substrate, so that its events are learned once however the feeder ends."""

import base64
import math
import time
from collections import Counter, deque
from collections.abc import Generator, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np

from reverie.clients.blocks import Block
from reverie.clients.feed.input import History, Input
from reverie.clients.feed.places import Bookmark, StoredPlaces
from reverie.clients.formats.shortening import fingerprint
from reverie.clients.sources.files import EditedFile
from reverie.substrate import Events

_PATIENCE_SECONDS = 2.0  # for a followed file to give all that it holds
_MOST_EVENTS_TRIED = 200_000


class InputWriter:
    """One input's bookmark. For a pipe, or a substrate that is not stored, it has no name and keeps none."""

    def __init__(self, source: Input, places: StoredPlaces) -> None:
        self.input, self._places, target = source, places, places.target
        self.name = source.writer if target.is_durable and source.resumes else None
        self.offset, stored = places.positions.get(self.name or "", (0, b""))
        self.bookmark = Bookmark(source.bookmark_kind)
        self.shown: int | None = None  # what an earlier run had printed
        self._ahead: deque[tuple[int, bytes]] = deque()  # each block read: how many events, and its bookmark
        self.is_read = False
        if stored and not places.learning.again:
            self.bookmark = Bookmark.decode(stored)
            self.shown = self.bookmark.shown
            if self.bookmark.kind != source.bookmark_kind:
                how = "without" if source.follows else "with"
                raise EditedFile(
                    f"{source.source} was fed {how} --follow before, which keeps its place another way"
                )
        self.history = History(
            base64.b64decode(self.bookmark.place),
            lambda: places.others(self.name, source.bookmark_kind) if self.name else [],
            lambda: target.substrate.open_keys(),
            target.settings,
            bool(self.name),
            base64.b64decode(self.bookmark.running),
            partial(places.moved, source, self.name),
            was_cut_short=self.bookmark.beyond > 0,
        )

    def unlearned(self, blocks: Iterator[Block], is_merged: bool = False) -> Iterator[Block]:
        if self.input.follows and self.bookmark.beyond:
            blocks = chain((yield from self._check_start(blocks)), blocks)
        yield from self._after_committed(self._noted(blocks) if is_merged else blocks)

    def _check_start(self, blocks: Iterator[Block]) -> Generator[Block, None, list[Block]]:
        """Returns the first blocks. If they are not those that were cut short, a follower learns them all.

        Several files of one log may have grown since, so the one that was cut short need not come first.
        """
        taken, since, counts = list[Block](), time.monotonic(), Counter[str]()
        for block in blocks:
            if block.idle_at is not None:
                yield block
                if block.idle_at - since > _PATIENCE_SECONDS:
                    break
                continue
            taken.append(block)
            if not len(real := np.flatnonzero(~block.events.tokens.ends)):
                continue
            file, since = block.events.places[0], time.monotonic()
            left = self.bookmark.beyond - counts[file]
            counts[file] += len(real)
            if 0 < left <= len(real) and self._is_last(self.bookmark.last, block.events, real[left - 1]):
                parts = [each.events for each in taken if len(each.events)]
                parts.sort(key=lambda events: events.places[0] != file)
                return taken if len(counts) == 1 else [Block(Events.join(parts), block.bookmark)]
            if counts.total() > self.bookmark.beyond + _MOST_EVENTS_TRIED:
                break
        self.bookmark = replace(self.bookmark, beyond=0, last="")
        return taken

    def _is_last(self, last: str, events: Events, at: int) -> bool:
        """Whether that could be the last event committed. New rules for tokens leave no way to tell."""
        return self._places.target.has_new_rules or last in (
            "",
            _identify(events, at),
            _identify(events, at, True),
        )

    def _after_committed(self, blocks: Iterator[Block]) -> Iterator[Block]:
        """Drops what an earlier run committed after the reader's last bookmark."""
        left, last = self.bookmark.beyond, self.bookmark.last
        for block in blocks:
            if left and block.idle_at is None:
                if len(real := np.flatnonzero(~block.events.tokens.ends)) < left:
                    left -= len(real)
                    continue
                if not self._is_last(last, block.events, real[left - 1]):
                    break
                block, left = block.part(real[left] if len(real) > left else len(block.events)), 0
            yield block
        if left and not self._places.target.has_new_rules:
            raise EditedFile(f"{self.input.source} has changed since a run on it was cut short")

    def _noted(self, blocks: Iterator[Block]) -> Iterator[Block]:
        """For an input that is merged with others: its bookmarks wait here for their events."""
        for block in blocks:
            if block.idle_at is None:
                self._ahead.append((int((~block.events.tokens.ends).sum()), block.bookmark))
            else:
                self.is_read = self.input.is_over
            yield block
        self.is_read = True

    @property
    def events_left(self) -> int:
        """Of a merged input, once it `is_read`."""
        return sum(count for count, _ in self._ahead) - self.bookmark.beyond

    @property
    def is_committed(self) -> bool:
        return not self._ahead

    @property
    def bookmark_bytes(self) -> int:
        """At most, once the blocks that have been read are committed."""
        places = [len(self.bookmark.place), *(len(place) * 4 // 3 for _, place in list(self._ahead))]
        return max(places) + len(self.bookmark.running)

    @property
    def has_waiting_bookmark(self) -> bool:
        return bool(self._ahead) and self._ahead[0][0] <= self.bookmark.beyond

    def move(self, events: Events, count: int, last: int, place: bytes) -> None:
        """So many of these events are its input's, up to `last`. `place` is its bookmark then, if known."""
        beyond = 0 if place else self.bookmark.beyond + count
        while self._ahead and self._ahead[0][0] <= beyond:
            size, place = self._ahead.popleft()
            beyond -= size
        # Two files of a followed log may have the same token at the same line, so there its time counts too.
        is_timed = self.input.follows and not self.input.times_by_arrival
        mark = (
            (_identify(events, last, is_timed) if count else self.bookmark.last)
            if beyond and self.name
            else ""
        )
        encoded = base64.b64encode(place).decode() or self.bookmark.place
        self.bookmark = replace(self.bookmark, place=encoded, beyond=beyond, last=mark)


def _identify(events: Events, at: int, is_timed: bool = False) -> str:
    time = float(events.times[at]) if is_timed and events.times is not None else math.nan
    return fingerprint(f"{events.line_numbers[at]} {events.tokens[at]} {time}".removesuffix(" nan").encode())
