"""Keeps each input's place in the substrate, so that its events are learned once however the feeder ends."""

import base64
import json
import re
import secrets
import time
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import accumulate, chain, takewhile
from pathlib import Path

import numpy as np

from reverie.clients.blocks import Block
from reverie.clients.feed.input import History, Input
from reverie.clients.feed.options import Learning
from reverie.clients.feed.target import Target
from reverie.clients.formats.shortening import fingerprint
from reverie.clients.sources.files import EditedFile
from reverie.clients.sources.marks import Mark, MovedMarks, decode_marks, fitting
from reverie.clients.sources.rotation import possible_logs
from reverie.substrate import Events
from reverie.substrate.batch import Batch
from reverie.substrate.errors import LimitExceeded
from reverie.substrate.storage import limits
from reverie.substrate.storage.errors import WriterExpired
from reverie.substrate.storage.writers import Position

_OUR_WRITERS = re.compile(r"feed-[0-9a-f]{32}")
_PRESENT_SHARE = 0.8  # of a substrate's writers. The rest leaves room for files that come and go
_SPARE_BYTES = 256  # for a writer's name, and for a bookmark's numbers to grow
_PATIENCE_SECONDS = 2.0  # for a followed file to give all that it holds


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
    """The bookmarks that feeds have left. They are fetched once, however many inputs ask."""

    def __init__(self, target: Target, learning: Learning) -> None:
        self.target, self.learning = target, learning
        self._moved = MovedMarks()

    @cached_property
    def positions(self) -> dict[str, Position]:
        positions = self.target.substrate.writers() if self.target.is_durable else {}
        return {name: position for name, position in positions.items() if _OUR_WRITERS.fullmatch(name)}

    @cached_property
    def _unindexed(self) -> dict[str, Position]:
        return dict(self.positions)

    def others(self, name: str, kind: str) -> list[bytes]:
        positions = {} if self.learning.again else dict(self.positions)
        bookmarks = (Bookmark.decode(each.bookmark) for writer, each in positions.items() if writer != name)
        return [base64.b64decode(each.place) for each in bookmarks if each.kind == kind]

    def moved(self, source: Input, name: str | None, path: Path) -> Mark | None:
        """How far a file of this input was read by other writers than its own."""
        if not name or self.learning.again:
            return None
        while self._unindexed:
            writer, position = self._unindexed.popitem()
            self._moved.add(writer, _marks_in(position))
        marks = [found[1]] if (found := self._moved.find(path, but_for=name)) else []
        if str(path) != source.source:  # a rotation may have been packed since, and so be another file
            kin = [
                self.positions.get(source.writer_of(log))
                for log in possible_logs(path)
                if log != source.source
            ]
            marks += fitting(path, [mark for each in kin if each for mark in decode_marks(_marks_in(each))])
        return max(marks, key=lambda mark: mark.offset, default=None)

    def note(self, batch: Batch) -> None:
        """Its bookmarks are about to be stored, and a later input of this run may need them."""
        moved = {
            name: Position(self.positions.get(name, Position()).offset, bookmark)
            for name, bookmark in (batch.other_bookmarks or {}).items()
        }
        if batch.writer and batch.bookmark:
            moved[batch.writer] = Position((batch.offset or 0) + len(batch), batch.bookmark)
        self.positions.update(moved)
        self._unindexed.update(moved)

    def keep(self, inputs: Sequence[Input]) -> None:
        """A full substrate forgets its longest silent writers. Those of files that are gone must go first."""
        if not self.target.is_durable:
            return
        if len(inputs) > (most := int(limits.MAX_WRITERS * _PRESENT_SHARE)):
            raise LimitExceeded(f"a substrate keeps its place in at most {most:,} files, not {len(inputs):,}")
        stored_bytes = sum(len(each.bookmark) for each in self.positions.values())
        is_filling = 2 * stored_bytes > limits.MAX_TOTAL_BOOKMARK_BYTES
        if is_filling or 2 * (len(self.positions) + len(inputs)) > limits.MAX_WRITERS:
            names = (each.writer for each in inputs if each.resumes)
            self._store({name: self.positions[name].bookmark for name in names if name in self.positions})

    def revive(self, writer: "InputWriter") -> bool:
        """Whether its place had been forgotten. A batch under its name would have been refused."""
        try:
            if writer.name and writer.name not in self.positions:
                self.target.substrate.position(writer.name)
        except WriterExpired:
            self._store({writer.name or "": writer.bookmark.encode()})
            return True
        return False

    def _store(self, bookmarks: dict[str, bytes]) -> None:
        names, writer = list(bookmarks), f"keeper-{secrets.token_hex(8)}"
        while names:
            count = fitting_count(len(bookmarks[name]) for name in names)
            some, names = {name: bookmarks[name] for name in names[:count]}, names[count:]
            batch = Batch(Events.of([]), writer=writer, offset=0, other_bookmarks=some)
            self.target.substrate.observe_batch(batch)


def _marks_in(position: Position) -> bytes:
    bookmark = Bookmark.decode(position.bookmark)
    return base64.b64decode(bookmark.place) if bookmark.kind == Input.bookmark_kind else b""


def fitting_count(sizes: Iterable[int]) -> int:
    """How many bookmarks of these sizes one batch can carry."""
    totals = accumulate(size + _SPARE_BYTES for size in sizes)
    return sum(1 for _ in takewhile(lambda total: total <= limits.MAX_BATCH_BOOKMARK_BYTES, totals))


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
        """Returns the first blocks. If they are not those that were cut short, a follower learns them all."""
        left, taken, since = self.bookmark.beyond, [], time.monotonic()
        for block in blocks:
            if block.idle_at is not None:
                yield block
                if block.idle_at - since > _PATIENCE_SECONDS:
                    break
                continue
            taken.append(block)
            if len(real := np.flatnonzero(~block.events.tokens.ends)) >= left:
                if self._is_last(self.bookmark.last, block.events, real[left - 1]):
                    return taken
                break
            left, since = left - len(real), time.monotonic()
        self.bookmark = replace(self.bookmark, beyond=0, last="")
        return taken

    def _is_last(self, last: str, events: Events, at: int) -> bool:
        """Whether that could be the last event committed. New rules for tokens leave no way to tell."""
        return self._places.target.has_new_rules or last in ("", _identify(events, at))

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
        mark = (_identify(events, last) if count else self.bookmark.last) if beyond and self.name else ""
        encoded = base64.b64encode(place).decode() or self.bookmark.place
        self.bookmark = replace(self.bookmark, place=encoded, beyond=beyond, last=mark)


def _identify(events: Events, at: int) -> str:
    return fingerprint(f"{events.line_numbers[at]} {events.tokens[at]}".encode())
