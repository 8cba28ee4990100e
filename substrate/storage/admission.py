"""Which of a batch's tokens are new."""

from dataclasses import replace
from typing import NamedTuple

from reverie.substrate.batch import Batch
from reverie.substrate.storage.errors import OffsetGap, WriterExpired, WriterFenced
from reverie.substrate.storage.writers import Position, Writers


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
