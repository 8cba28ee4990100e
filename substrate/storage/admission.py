"""Which of a batch's tokens are new."""

from typing import NamedTuple

from reverie.substrate.storage.batch import Batch, Observation
from reverie.substrate.storage.errors import OffsetGap, WriterExpired, WriterFenced
from reverie.substrate.storage.writers import Position, Writers


class Admitted(NamedTuple):
    whole: Observation
    repeated: int  # this many of its first tokens were learned before
    new: Observation | None  # the rest; None if the batch changes nothing


class Admission:
    """Judges the batches of one commit, each as if those before it had been learned."""

    def __init__(self, writers: Writers) -> None:
        self._writers = writers
        self._moved: dict[str, Position] = {}

    def admit(self, batch: Batch) -> Admitted:
        whole = batch.check()
        name, count = whole.manner.writer, len(whole.tokens)
        if name is None:
            return Admitted(whole, 0, whole if count else None)
        if batch.claim and batch.claim.fenced:
            raise WriterFenced(f"a newer stream has taken over writer {name!r}")

        position = self._moved.get(name) or self._writers.position(name)
        if batch.offset is None:
            whole = whole._replace(offset=position.offset)
        if whole.offset > position.offset:
            raise _gap(name, whole.offset, position)
        end = whole.offset + count
        if end < position.offset or (end == position.offset and not _moves_bookmark(whole, position)):
            return Admitted(whole, count, None)

        self._moved[name] = position.after(end, whole.bookmark)
        repeated = position.offset - whole.offset
        return Admitted(whole, repeated, whole.part(repeated, count) if repeated else whole)


def _moves_bookmark(whole: Observation, position: Position) -> bool:
    """A batch that is sent again must not undo a bookmark that an empty batch set after it."""
    is_latest = not len(whole.tokens) or position.bookmark_offset < position.offset
    return bool(whole.bookmark) and is_latest


def _gap(name: str, offset: int, position: Position) -> OffsetGap | WriterExpired:
    if position == Position():
        return WriterExpired(
            f"writer {name!r} is at offset {offset}, but the substrate has nothing from it:"
            " it expired, or the substrate was reset or made anew"
        )
    return OffsetGap(f"writer {name!r} sent offset {offset}, but its position is {position.offset}")
