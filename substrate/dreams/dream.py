"""What the kinds of dream share."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np

from reverie.substrate.compiled import Array
from reverie.substrate.engine.model import Model
from reverie.substrate.snapshot import Chunk, Reader, chunks_of, require
from reverie.substrate.stream.stream import Stream

# Work is counted, never timed, so that dreams repeat. A unit is about a nanosecond.
STEP_WORK = 150_000
CALL_WORK = 15_000  # Python's share of a step


class DreamKind(ABC):
    """Work on the replay buffer, in bounded steps. Its progress is all in arrays, so it can be stored."""

    def __init__(self, model: Model, stream: Stream, state: np.dtype[np.void]) -> None:
        self.model, self.stream = model, stream
        self._state = np.zeros(1, state)
        self.state = self._state[0]

    @property
    @abstractmethod
    def pending(self) -> bool: ...

    @abstractmethod
    def step(self) -> int:
        """Do about `STEP_WORK` at most, and return how much it was."""

    def workspace(self) -> Iterator[tuple[str, Array]]:
        """The parts of its other arrays that its state says are in use."""
        yield from ()

    def is_sound(self) -> bool:
        """Whether a loaded state keeps the kernels within their arrays."""
        return True

    def save(self, name: str) -> Iterator[Chunk]:
        yield from chunks_of(name, self._state)
        for part, rows in self.workspace():
            yield from chunks_of(f"{name}_{part}", rows)

    def load(self, name: str, reader: Reader) -> None:
        reader.into(name, self._state)
        counts = [
            self._state[field]
            for field, (kind, *_) in (self._state.dtype.fields or {}).items()
            if kind.base == "i8"
        ]
        require(all(((count >= 0) & (count < 1 << 62)).all() for count in counts), name)
        for part, rows in self.workspace():
            reader.into(f"{name}_{part}", rows)
        require(self.is_sound(), name)


class Search(DreamKind):
    """A dream that goes over the events from `first` to `stop` in rounds. Its `stage` is 0 between them."""

    @property
    def pending(self) -> bool:
        # A round is worth its cost only when a fair part of what it would see is new.
        stop = self.state["stop"]
        return bool(self.state["stage"] or self.stream.learned - stop >= min(max(stop // 8, 32), 2048))

    def start_round(self) -> None:
        self.state["stop"] = self.stream.learned
        self.state["first"] = max(self.stream.learned - len(self.stream.replay), 0)

    def is_sound(self) -> bool:
        first, stop = self.state["first"], self.state["stop"]
        return bool(first <= stop <= self.stream.learned and stop - first <= len(self.stream.replay))
