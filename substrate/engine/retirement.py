"""The slots that were retired most lately, kept in words for people to read."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace

from reverie.substrate.results import Slot
from reverie.substrate.snapshot import Chunk, Reader, load_list, save_list
from reverie.substrate.stream.stream import Stream

_KEPT = 16  # a screenful

UNPAID, DISPLACED = "it had stopped saving enough", "a better one needed its place"
DISPROVED = "later events contradicted its table"


class Retired:
    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self.slots: deque[Slot] = deque(maxlen=_KEPT)

    def add(self, slot: Slot, reason: str) -> None:
        """Without the parts that name tokens or values, as `forget` would not reach them here."""
        detail = f"{slot.detail} Retired at token {self._stream.position:,}: {reason}."
        self.slots.appendleft(replace(slot, detail=detail, examples=(), rule=""))

    def save(self) -> Iterator[Chunk]:
        yield from save_list("retired_slots", list[Slot], list(self.slots))

    def load(self, reader: Reader) -> None:
        self.slots.extend(load_list("retired_slots", list[Slot], reader))
