"""Commits one input's events with its bookmark, so that each is learned once however the feeder ends."""

import base64
import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace

import numpy as np

from reverie.clients.blocks import Block
from reverie.clients.feed.input import History, Input
from reverie.clients.feed.options import Learning
from reverie.clients.formats.logs.masking import fingerprint
from reverie.clients.sources.files import EditedFile
from reverie.substrate import Events, NamedSubstrate
from reverie.substrate.batch import Batch


@dataclass(frozen=True)
class Bookmark:
    kind: str  # which reader understands `place`
    place: str = ""  # the reader's own bookmark, in base 64
    beyond: int = 0  # events committed after that place, ENDs aside
    last: str = ""  # a hash of the last of those
    shown: int = 0  # every alert up to this id has been printed

    @classmethod
    def decode(cls, data: bytes) -> "Bookmark":
        return cls(**json.loads(data))

    def encode(self) -> bytes:
        return json.dumps(asdict(self)).encode()


class Writer:
    """With `durable` off, or for a pipe, it keeps no bookmark."""

    def __init__(self, target: NamedSubstrate, source: Input, learning: Learning, durable: bool) -> None:
        self._target, self._learning = target, learning
        self._name = source.writer if durable and source.resumes else None
        self._source = source.source
        offset, stored = target.position(self._name) if self._name else (0, b"")
        self._offset: int = offset
        self._bookmark = Bookmark(source.bookmark_kind)
        self.shown: int | None = None  # what an earlier run had printed
        if stored and not learning.again:
            self._bookmark = Bookmark.decode(stored)
            self.shown = self._bookmark.shown
            if self._bookmark.kind != source.bookmark_kind:
                how = "without" if source.follows else "with"
                raise EditedFile(
                    f"{source.source} was fed {how} --follow before, which keeps its place another way"
                )

    @property
    def history(self) -> History:
        others = self._other_places if self._name and not self._learning.again else list
        return History(
            base64.b64decode(self._bookmark.place),
            others,
            self._target.open_keys,
            self._target.tokeniser,
            bool(self._name),
        )

    def unlearned(self, blocks: Iterator[Block]) -> Iterator[Block]:
        """Drops what an earlier run committed after the reader's last bookmark."""
        left, last = self._bookmark.beyond, self._bookmark.last
        for block in blocks:
            if left and not len(block.events):
                continue
            if left and len(real := np.flatnonzero(~block.events.tokens.ends)):
                if len(real) < left:
                    left -= len(real)
                    continue
                if _identify(block.events, real[left - 1]) != last:
                    break
                block, left = block.part(real[left] if len(real) > left else len(block.events)), 0
            yield block
        if left:
            raise EditedFile(f"{self._source} has changed since a run on it was cut short")

    def batch(self, block: Block, shown: int) -> Batch:
        """The block's events, with the bookmark to commit."""
        events, learning = block.events, self._learning
        if not self._name:
            return Batch(events, learning.learn, learning.normal)
        if block.bookmark:
            self._bookmark = Bookmark(self._bookmark.kind, base64.b64encode(block.bookmark).decode())
        elif len(real := np.flatnonzero(~events.tokens.ends)):
            beyond = self._bookmark.beyond + len(real)
            self._bookmark = replace(self._bookmark, beyond=beyond, last=_identify(events, real[-1]))
        self._bookmark = replace(self._bookmark, shown=shown)
        offset, self._offset = self._offset, self._offset + len(events)
        return Batch(events, learning.learn, learning.normal, 0, self._name, offset, self._bookmark.encode())

    def acknowledge(self, shown: int) -> None:
        """Record that the alerts up to `shown` were printed, so that the next run does not repeat them."""
        if self._name and shown > self._bookmark.shown and (self._bookmark.place or self._bookmark.beyond):
            self._bookmark = replace(self._bookmark, shown=shown)
            self._target.observe([], writer=self._name, offset=self._offset, bookmark=self._bookmark.encode())

    def _other_places(self) -> list[bytes]:
        positions = self._target.writers()
        ours = (
            position
            for name, position in positions.items()
            if name.startswith("feed-") and name != self._name
        )
        bookmarks = (Bookmark.decode(position.bookmark) for position in ours)
        return [base64.b64decode(each.place) for each in bookmarks if each.kind == self._bookmark.kind]


def _identify(events: Events, at: int) -> str:
    return fingerprint(f"{events.line_numbers[at]} {events.tokens[at]}".encode())
