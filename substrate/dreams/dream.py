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

SEARCH_FIELDS = {
    "stage": "i8",  # 0 between rounds
    "woken": "?",  # it has something new to work with
    "first": "i8",
    "stop": "i8",
    "fruitless": "i8",  # rounds begun since it last found something, or the stream changed
    "surprise": "f8",  # the highest that the stream had at the start of a round since it backed off...
    "least_surprise": "f8",  # ...and the lowest
}
# A round is worth its cost only when a fair part of what it would see is new: an eighth, within these bounds.
_LEAST_WAIT, _MOST_WAIT = 32, 2048
_CHEAP_EVENTS = 8192  # a round over fewer costs too little to back off from
_BACK_OFF, _MAX_FRUITLESS = 4, 8  # each fruitless round makes the wait this many times as long
_CHANGE, _CHANGE_BITS = 1.5, 0.1  # when surprise moves by this factor and this much, there may be news
_BURST_BITS = 1.0


class DreamKind(ABC):
    """Work on the replay buffer, in bounded steps. Its progress is all in arrays, so it can be stored."""

    turns = 2  # how many ticks it gets in each rotation
    may_be_absent = True  # from a stored substrate, so that it starts afresh

    def __init__(self, model: Model, stream: Stream, state: np.dtype[np.void]) -> None:
        self.model, self.stream = model, stream
        self._state = np.zeros(1, state)
        self.state = self._state[0]

    @property
    @abstractmethod
    def pending(self) -> bool: ...

    @property
    def backed_off(self) -> bool:
        return False

    @abstractmethod
    def step(self) -> int:
        """Do about `STEP_WORK` at most, and return how much it was."""

    def renumber(self, new_ids: Array) -> None:  # noqa: B027  (most hold no tokens)
        """The vocabulary was full: token `i` is now `new_ids[i]`."""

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
        if self.may_be_absent and not reader.has(name):
            return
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
    """A dream that goes over the events from `first` to `stop` in rounds, and backs off if they fail."""

    @property
    def seen(self) -> int:
        return self.stream.learned

    @property
    def capacity(self) -> int:
        """How many of the events that it has seen are kept."""
        return len(self.stream.replay)

    @property
    def backed_off(self) -> bool:
        """Whether its last whole round found nothing, and rounds have become costly."""
        state = self.state
        return bool(state["fruitless"] > bool(state["stage"]) and state["stop"] >= _CHEAP_EVENTS)

    @property
    def pending(self) -> bool:
        if self.state["stage"] or self.state["woken"]:
            return True
        stop = int(self.state["stop"])
        new, wait = self.seen - stop, min(max(stop // 8, _LEAST_WAIT), _MOST_WAIT)
        if new >= _LEAST_WAIT and self.is_eager(new):
            return True
        if new < wait or not self.backed_off:
            return new >= wait
        # However long it waits, it looks at each event twice before the event is lost.
        longer = min(wait * _BACK_OFF ** int(self.state["fruitless"]), stop // 2, self.capacity // 2)
        return new >= longer or self.has_changed()

    def is_eager(self, new: int) -> bool:
        """Whether these new events are worth a round at once."""
        return False

    def is_burst(self, new: int) -> bool:
        """Whether they are few, and far more surprising than those before."""
        return bool(new < _MOST_WAIT and self._surprise(new) > _CHANGE * self.state["surprise"] + _BURST_BITS)

    def turn(self, turns: int) -> int:
        """Picks one of so many for this round, in such a way that no steady pace keeps one from coming."""
        return int(self.state["stop"]) * 7919 // 1009 % turns

    def wake(self) -> None:
        """Have a whole round follow."""
        self.state["woken"] = True

    def has_changed(self) -> bool:
        """Whether the stream is unlike all that its fruitless rounds saw."""
        least, most, now = self.state["least_surprise"], self.state["surprise"], self._surprise()
        return bool(now > _CHANGE * most + _CHANGE_BITS or least > _CHANGE * now + _CHANGE_BITS)

    def _surprise(self, count: int = _MOST_WAIT) -> float:
        """Of the newest events. The sum is of whole numbers, so that it is the same on every processor."""
        bits, count = self.stream.replay["surprise"], min(count, self.stream.learned)
        stop = self.stream.learned % len(bits)
        newest = bits[stop - count : stop] if count <= stop else np.append(bits[stop - count :], bits[:stop])
        return int((16 * newest).astype(np.int64).sum()) / (16 * max(count, 1))

    def start_round(self) -> None:
        state = self.state
        state["woken"] = False
        now, fresh = self._surprise(), not self.backed_off
        state["stop"], state["first"] = self.seen, max(self.seen - self.capacity, 0)
        state["fruitless"] = 1 if self.has_changed() else min(state["fruitless"] + 1, _MAX_FRUITLESS)
        state["surprise"] = now if fresh else max(state["surprise"], now)
        state["least_surprise"] = now if fresh else min(state["least_surprise"], now)

    def is_sound(self) -> bool:
        first, stop = self.state["first"], self.state["stop"]
        within = first <= stop <= self.seen and stop - first <= self.capacity
        return bool(within and self.state["fruitless"] <= _MAX_FRUITLESS)
