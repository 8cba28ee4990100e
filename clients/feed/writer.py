"""Commits one input's events with its bookmark, so that each is learned once however the feeder ends."""

import base64
import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from reverie.clients.feed.inputs import Input, Past
from reverie.clients.feed.options import Learning
from reverie.clients.sources.events import Events
from reverie.clients.sources.masking import fingerprint
from reverie.clients.sources.text_file import EditedFile
from reverie.substrate.results import Scores
from reverie.substrate.tokens import END_INDEX

if TYPE_CHECKING:
    from reverie.clients import RemoteSubstrate
    from reverie.substrate.storage.stored import StoredSubstrate

Target: TypeAlias = "StoredSubstrate | RemoteSubstrate"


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

    def __init__(self, target: Target, source: Input, learning: Learning, durable: bool) -> None:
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
    def past(self) -> Past | None:
        if not self._name:
            return None
        place = base64.b64decode(self._bookmark.place)
        return Past(place, list if self._learning.again else self._other_places, self._target.open_keys)

    def unlearned(self, blocks: Iterator[Events]) -> Iterator[Events]:
        """Drops what an earlier run committed after the reader's last bookmark."""
        left, last = self._bookmark.beyond, self._bookmark.last
        for events in blocks:
            if left and not len(events.tokens):
                continue
            if left and len(real := np.flatnonzero(events.tokens.indexes != END_INDEX)):
                if len(real) < left:
                    left -= len(real)
                    continue
                if _identify(events, real[left - 1]) != last:
                    break
                events, left = part(events, real[left] if len(real) > left else len(events.tokens), None), 0
            yield events
        if left:
            raise EditedFile(f"{self._source} has changed since a run on it was cut short")

    def observe(self, events: Events, shown: int) -> Scores:
        if events.bookmark:
            self._bookmark = Bookmark(self._bookmark.kind, base64.b64encode(events.bookmark).decode())
        elif self._name and len(real := np.flatnonzero(events.tokens.indexes != END_INDEX)):
            beyond = self._bookmark.beyond + len(real)
            self._bookmark = replace(self._bookmark, beyond=beyond, last=_identify(events, real[-1]))
        self._bookmark = replace(self._bookmark, shown=shown)
        scores = self._target.observe(
            events.tokens,
            events.keys,
            learn=self._learning.learn,
            normal=self._learning.normal,
            source=events.source.encode(errors="replace").decode(),
            lines=events.lines,
            writer=self._name,
            offset=self._offset if self._name else None,
            bookmark=self._bookmark.encode() if self._name else None,
        )
        self._offset += len(scores)
        return scores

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


def part(events: Events, start: int, stop: int | None) -> Events:
    """Some of the events. If they stop short of the end, they have a bookmark only if the reader can tell."""
    at, bookmark = slice(start, stop), events.bookmark
    if stop is not None and stop < len(events.tokens):
        bookmark = events.bookmark_at(stop) if events.bookmark_at else b""
    keys = None if events.keys is None else events.keys[at]
    tokens, lines = events.tokens[at], events.lines[at]
    return replace(events, tokens=tokens, keys=keys, lines=lines, bookmark=bookmark, bookmark_at=None)


def _identify(events: Events, at: int) -> str:
    return fingerprint(f"{events.lines[at]} {events.tokens[at]}".encode())
