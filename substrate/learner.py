"""What a substrate asks of a learner. The vocabulary, keys, replay buffer and alerts are not its concern."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol, runtime_checkable

from reverie.substrate.compiled import Array
from reverie.substrate.part import Stride
from reverie.substrate.results import Evidence, Slot
from reverie.substrate.snapshot import Chunk, Reader
from reverie.substrate.stream.texts import Texts


class Contents(NamedTuple):
    cells: int
    cell_capacity: int
    slots: tuple[Slot, ...] = ()
    retired_slots: tuple[Slot, ...] = ()
    unwatched: tuple[str, ...] = ()  # what did not fit the memory, each as a sentence


class Learner(Protocol):
    """Made as `Learner(options, stream)`. Tokens are ids, and `events` are rows of `stream.rows.EVENT`.

    Nothing may depend on how events are split over calls, or ticks.
    """

    @property
    def rested(self) -> bool:
        """Whether `excite` would do nothing."""

    def observe(self, events: Array, learn: bool) -> None:
        """Fill in each event's `surprise`, `hit`, `expected` and `chances`, and then learn it if asked.

        The events join the replay buffer after this call. The vocabulary already holds their tokens, so
        count known tokens by `novel`, not by its size.
        """

    def predict(self, events: Array, top_k: int) -> list[tuple[int, float]]:
        """The likeliest tokens in the context of `events[0]`, best first. Changes nothing."""

    def explain(self, events: Array, tokens: list[int]) -> list[Evidence]:
        """The cells that vote for these tokens in the context of `events[0]`. Changes nothing."""

    def excite(self, ticks: int) -> int:
        """Dream for up to this many ticks, and return how many were used."""

    def renumber(self, new_ids: Array) -> None:
        """The vocabulary was full: token `i` is now `new_ids[i]`, which is UNKNOWN if it was dropped."""

    def contents(self) -> Contents: ...

    def save(self) -> Iterator[Chunk]:
        """All of the logical state, in a fixed order. The digest is a hash of it."""

    def load(self, reader: Reader) -> None:
        """Read what `save` gave into a new learner, and `require` that it is sound."""


@runtime_checkable
class RemembersKeys(Protocol):
    """For a learner that keeps more of a key than an event's row shows. Others need none of this."""

    def forget(self, keys: Texts) -> None:
        """Erase what it holds of these keys, beside their rows in its key tables."""


@runtime_checkable
class Chooses(Protocol):
    """For a learner that can rank some tokens only. Of others, a ranking of all tokens is filtered."""

    def predict_chosen(self, events: Array, top_k: int, ids: Array, only: bool) -> list[tuple[int, float]]:
        """As `predict`, but of only these tokens, or else of all the others."""


@runtime_checkable
class PredictsAlong(Protocol):
    """For a learner that can predict for many events at once. Others get one event at a time.

    It must not read the keys or the replay buffer in `observe`, as another thread is moving them on.
    """

    def observe_and_predict(self, stride: Stride, top_k: int) -> tuple[Array, Array]:
        """Observe the rows, and give the ids and chances that `predict` would after each, padded with 0."""
