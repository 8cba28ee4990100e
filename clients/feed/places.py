"""The bookmarks that feeds have left in a substrate, and the care that none in use is forgotten."""

import base64
import json
import re
import secrets
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, takewhile
from pathlib import Path

from reverie.clients.feed.input import Input
from reverie.clients.feed.options import Learning
from reverie.clients.feed.target import Target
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

    def revive(self, name: str | None, bookmark: Bookmark) -> bool:
        """Whether this writer had been forgotten. A batch under its name would have been refused."""
        if not name or name in self.positions:
            return False
        try:
            self.target.substrate.position(name)
        except WriterExpired:
            self._store({name: bookmark.encode()})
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
