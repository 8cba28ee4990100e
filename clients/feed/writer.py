"""Keeps each input's place in the substrate, so that its events are learned once however the feeder ends."""

import base64
import json
import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from reverie.clients.blocks import Block
from reverie.clients.feed.input import History, Input
from reverie.clients.feed.options import Learning
from reverie.clients.feed.target import Target
from reverie.clients.formats.shortening import fingerprint
from reverie.clients.sources.files import EditedFile
from reverie.substrate import Events
from reverie.substrate.storage.writers import Position

_OUR_WRITERS = re.compile(r"feed-[0-9a-f]{32}")


@dataclass(frozen=True)
class Bookmark:
    kind: str  # which reader understands `place`
    place: str = ""  # the reader's own bookmark, in base 64
    beyond: int = 0  # events committed after that place, ENDs aside
    last: str = ""  # a hash of the last of those
    shown: int = 0  # every alert up to this id has been printed
    running: str = ""  # the keys that were left open, as their transform describes them, in base 64

    @classmethod
    def decode(cls, data: bytes) -> "Bookmark":
        return cls(**json.loads(data))

    def encode(self) -> bytes:
        return json.dumps(vars(self)).encode()


class StoredPlaces:
    """The bookmarks that earlier feeds left. They are fetched once, however many inputs ask."""

    def __init__(self, target: Target, learning: Learning) -> None:
        self.target, self.learning = target, learning

    @cached_property
    def positions(self) -> dict[str, Position]:
        positions = self.target.substrate.writers() if self.target.is_durable else {}
        return {name: position for name, position in positions.items() if _OUR_WRITERS.fullmatch(name)}

    @cached_property
    def _places(self) -> list[tuple[str, str, bytes]]:
        bookmarks = {name: Bookmark.decode(position.bookmark) for name, position in self.positions.items()}
        return [(name, each.kind, base64.b64decode(each.place)) for name, each in bookmarks.items()]

    def others(self, name: str, kind: str) -> list[bytes]:
        places = () if self.learning.again else self._places
        return [place for writer, its_kind, place in places if writer != name and its_kind == kind]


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
        )

    def unlearned(self, blocks: Iterator[Block]) -> Iterator[Block]:
        """Drops what an earlier run committed after the reader's last bookmark."""
        left, last = self.bookmark.beyond, self.bookmark.last
        is_comparable = not self._places.target.has_new_rules
        for block in blocks:
            if left and block.idle_at is None:
                if len(real := np.flatnonzero(~block.events.tokens.ends)) < left:
                    left -= len(real)
                    continue
                if is_comparable and last and _identify(block.events, real[left - 1]) != last:
                    break
                block, left = block.part(real[left] if len(real) > left else len(block.events)), 0
            yield block
        if left and is_comparable:
            raise EditedFile(f"{self.input.source} has changed since a run on it was cut short")

    def noted(self, blocks: Iterator[Block]) -> Iterator[Block]:
        """For an input that is merged with others: its bookmarks wait here for their events."""
        for block in blocks:
            if block.idle_at is None:
                self._ahead.append((int((~block.events.tokens.ends).sum()), block.bookmark))
            yield block
        self.is_read = True

    @property
    def events_left(self) -> int:
        """Of a merged input, once it `is_read`."""
        return sum(count for count, _ in self._ahead) - self.bookmark.beyond

    @property
    def has_waiting_bookmark(self) -> bool:
        return bool(self._ahead) and self._ahead[0][0] <= self.bookmark.beyond

    def move(self, events: Events, count: int, last: int, place: bytes) -> None:
        """So many of these events are its input's, up to `last`. `place` is its bookmark then, if known."""
        beyond = 0 if place else self.bookmark.beyond + count
        while self._ahead and self._ahead[0][0] <= beyond:
            size, place = self._ahead.popleft()
            beyond -= size
        mark = (_identify(events, last) if count else self.bookmark.last) if beyond and self.name else ""
        encoded = base64.b64encode(place).decode() or self.bookmark.place
        self.bookmark = replace(self.bookmark, place=encoded, beyond=beyond, last=mark)


def _identify(events: Events, at: int) -> str:
    return fingerprint(f"{events.line_numbers[at]} {events.tokens[at]}".encode())
