"""Writers: how far each has got, so that no token is learned twice or skipped."""

import hashlib
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from reverie.substrate.arguments import check_label
from reverie.substrate.batch import Batch
from reverie.substrate.mentions import Mentions
from reverie.substrate.results import Scores
from reverie.substrate.snapshot import Columns
from reverie.substrate.storage import limits
from reverie.substrate.storage.errors import OffsetGap, WriterExpired, WriterFenced
from reverie.substrate.storage.held import HeldScores
from reverie.substrate.storage.records import Fields, Record, encode, natural


class _Pair(NamedTuple):
    offset: int  # how many of the writer's tokens were learned
    bookmark: bytes  # the latest that it committed; empty if none


class Position(_Pair):
    """Unpacks as (offset, bookmark)."""

    bookmark_offset: int  # what `offset` was at the bookmark; lower if batches without one came later

    def __new__(cls, offset: int = 0, bookmark: bytes = b"", bookmark_offset: int = 0) -> Self:
        position = super().__new__(cls, offset, bookmark)
        position.bookmark_offset = bookmark_offset
        return position

    def after(self, offset: int, bookmark: bytes | None) -> "Position":
        if bookmark:
            return Position(offset, bookmark, offset)
        return Position(offset, self.bookmark, self.bookmark_offset)


def _fingerprint(name: str) -> int:
    return int.from_bytes(hashlib.blake2b(name.encode(errors="surrogatepass"), digest_size=7).digest())


@dataclass(slots=True)
class _Writer:
    position: Position = field(default_factory=Position)
    held: HeldScores = field(default_factory=HeldScores)


class Writers:
    """Each table is ordered from the longest silent to the latest."""

    def __init__(self) -> None:
        self._plain: OrderedDict[str, _Writer] = OrderedDict()
        self._bookmarked: OrderedDict[str, _Writer] = OrderedDict()
        self._holding: OrderedDict[str, HeldScores] = OrderedDict()
        self._expired: OrderedDict[int, None] = OrderedDict()
        self._bookmark_bytes = 0
        self._held_bytes = 0

    def position(self, name: str) -> Position:
        if writer := self._plain.get(name) or self._bookmarked.get(name):
            return writer.position
        if _fingerprint(name) in self._expired:
            raise WriterExpired(f"writer {name!r} has expired, so its position is lost: use a new name")
        return Position()

    def bookmarked(self) -> dict[str, Position]:
        return {name: writer.position for name, writer in self._bookmarked.items()}

    def repeat(self, name: str, offset: int, count: int) -> Scores:
        writer = self._plain.get(name) or self._bookmarked.get(name) or _Writer()
        return writer.held.repeat(max(count, writer.position.offset - offset), count)

    def advance(self, name: str, offset: int, bookmark: bytes | None, scores: Scores) -> None:
        """Notes that the writer's tokens from `offset` on got these scores."""
        writer = self._remove(name)
        writer.position = writer.position.after(offset + len(scores), bookmark)
        if len(scores):
            writer.held.add(scores)
        self._add(name, writer)

    def set_bookmark(self, name: str, bookmark: bytes) -> None:
        """For a writer whose tokens came in another's batch, so that its offset stays."""
        writer = self._remove(name)
        writer.position = writer.position.after(writer.position.offset, bookmark)
        self._add(name, writer)

    def forget(self, mentions: Mentions) -> None:
        for held in self._holding.values():
            held.forget(mentions)

    def _remove(self, name: str) -> _Writer:
        writer = self._plain.pop(name, None) or self._bookmarked.pop(name, None) or _Writer()
        self._holding.pop(name, None)
        self._bookmark_bytes -= len(writer.position.bookmark)
        self._held_bytes -= writer.held.size_bytes
        return writer

    def _add(self, name: str, writer: _Writer) -> None:
        self._bookmark_bytes += len(writer.position.bookmark)
        self._held_bytes += writer.held.size_bytes
        while self._bookmark_bytes > limits.MAX_TOTAL_BOOKMARK_BYTES:
            self._expire(next(iter(self._bookmarked)))
        if len(self._plain) + len(self._bookmarked) >= limits.MAX_WRITERS:
            self._expire(next(iter(self._plain or self._bookmarked)))
        (self._bookmarked if writer.position.bookmark else self._plain)[name] = writer
        if writer.held.size_bytes:
            self._holding[name] = writer.held
        while self._held_bytes > limits.HELD_BYTES:
            oldest, held = next(iter(self._holding.items()))
            self._held_bytes -= held.size_bytes
            if held.size_bytes:
                held.drop_oldest()
                self._held_bytes += held.size_bytes
            else:
                del self._holding[oldest]

    def _expire(self, name: str) -> None:
        self._remove(name)
        self._expired[_fingerprint(name)] = None
        if len(self._expired) > limits.REMEMBERED_EXPIRIES:
            self._expired.popitem(last=False)

    def dump(self) -> Iterator[Record]:
        if self._expired:
            yield encode({}, {"expired": np.array(list(self._expired), np.int64)})
        for name, writer in (self._plain | self._bookmarked).items():
            position = writer.position
            fields = {"name": name, "offset": position.offset, "bookmark_offset": position.bookmark_offset}
            yield encode(fields, {"bookmark": np.frombuffer(position.bookmark, np.uint8)})
            yield from writer.held.dump()

    def load(self, rows: Iterable[tuple[Fields, Columns]]) -> None:
        name = ""
        for fields, arrays in rows:
            if "expired" in arrays:
                latest = arrays["expired"][-limits.REMEMBERED_EXPIRIES :]
                self._expired = OrderedDict.fromkeys(map(natural, latest.tolist()))
                continue
            if "bookmark" in arrays:
                name = fields["name"]
            check_label(name, "a writer's name")
            writer = self._remove(name)
            if "bookmark" in arrays:
                bookmark = arrays["bookmark"].tobytes()
                if len(bookmark) > limits.MAX_BOOKMARK_BYTES:
                    raise ValueError("a bookmark is too long")
                writer.position = Position(
                    natural(fields["offset"]), bookmark, natural(fields["bookmark_offset"])
                )
            else:
                writer.held.load(fields, arrays)
            self._add(name, writer)


class Admitted(NamedTuple):
    whole: Batch  # with its offset, if it has a writer
    repeated: int  # this many of its first tokens were learned before
    new: Batch | None  # the rest; None if the batch changes nothing


class Admission:
    """Judges the batches of one commit, each as if those before it had been learned."""

    def __init__(self, writers: Writers) -> None:
        self._writers = writers
        self._moved: dict[str, Position] = {}

    def admit(self, batch: Batch) -> Admitted:
        name, count = batch.writer, len(batch)
        if name is None:
            return Admitted(batch, 0, batch if count else None)
        if batch.claim and batch.claim.fenced:
            raise WriterFenced(f"a newer stream has taken over writer {name!r}")
        position = self._moved.get(name) or self._writers.position(name)
        if (offset := batch.offset) is None:
            batch = replace(batch, offset=(offset := position.offset))
        if offset > position.offset:
            raise _gap(name, offset, position)
        end = offset + count
        if end < position.offset or (end == position.offset and not _moves_bookmark(batch, position)):
            return Admitted(batch, count, None)
        self._moved[name] = position.after(end, batch.bookmark)
        repeated = position.offset - offset
        return Admitted(batch, repeated, batch.part(repeated, count) if repeated else batch)


def _moves_bookmark(batch: Batch, position: Position) -> bool:
    """A batch that is sent again must not undo a bookmark that an empty batch set after it."""
    is_latest = not len(batch) or position.bookmark_offset < position.offset
    return bool(batch.bookmark or batch.other_bookmarks) and is_latest


def _gap(name: str, offset: int, position: Position) -> OffsetGap | WriterExpired:
    if position == Position():
        return WriterExpired(
            f"writer {name!r} is at offset {offset}, but the substrate has nothing from it:"
            " it expired, or the substrate was reset or made anew."
            " If it is a new writer, start at 0: an offset counts the tokens that it sent before"
        )
    return OffsetGap(f"writer {name!r} sent offset {offset}, but its position is {position.offset}")
