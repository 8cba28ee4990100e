"""What a substrate asks of its parts, beside the learner: timing, oddness and alerts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from reverie.substrate.compiled import Array
from reverie.substrate.events import Events
from reverie.substrate.meanings import NOT_LEARNED
from reverie.substrate.results import Scores
from reverie.substrate.snapshot import Chunk, Reader
from reverie.substrate.stream.texts import END_HASH, Texts, read

_FILLING_TOKENS = 2000
MISSING = END_HASH  # among an attribute's values


class AttributeTable(NamedTuple):
    """A batch's attributes as kernels read them. An absent one must act as one that is all MISSING."""

    names: list[str]  # in order
    hashes: Array  # of the names
    numeric: Array
    values: Array  # by attribute and event: a category's hash, a number's bits, or MISSING

    @staticmethod
    def of(events: Events) -> "AttributeTable":
        columns = {name: column for name, column in events.attributes.items() if name not in NOT_LEARNED}
        names, values = list(columns), np.empty((len(columns), len(events)), np.uint64)
        for row, column in zip(values, columns.values(), strict=True):
            is_text = isinstance(column, Texts)
            row[:] = column.hashes if is_text else np.where(np.isnan(column), MISSING, column.view(np.uint64))  # type: ignore[union-attr]
        numeric = np.array([not isinstance(column, Texts) for column in columns.values()], np.bool_)
        return AttributeTable(names, read(names, "source").hashes, numeric, values)


NO_ATTRIBUTES = AttributeTable([], np.zeros(0, np.uint64), np.zeros(0, np.bool_), np.zeros((0, 0), np.uint64))


@dataclass(slots=True, eq=False)
class Stride:
    """Up to 4,096 events of a batch, on their way through the parts.

    `rows[i]` and `stamps[i]` are of event `first + i`, in what is the whole batch's.
    """

    # The whole batch's.
    events: Events
    attributes: AttributeTable
    sources: Array  # hashes: one for each event, or just one if they share it
    files: Array  # likewise, of `events.places`: where a line is to be found, as against whose it is
    scores: Scores  # to be filled in
    learn: bool
    normal: bool
    forecast: bool
    # The stride's.
    rows: Array  # EVENT
    stamps: Array  # STAMP; empty until the stream has had a time
    first: int = 0
    position: int = 0  # how many tokens the substrate had observed before `rows[0]`
    place: int = 0  # of `rows[0]` among the stream's staged rows, which have room for two strides
    is_cut_short: bool = False  # a table must be tidied before the next event

    def move_on(self) -> None:
        self.first += len(self.rows)
        self.position += len(self.rows)

    @property
    def fills_tables(self) -> bool:
        """Whether the stream now grows long enough to touch most pages of a hashed table."""
        return self.position < _FILLING_TOKENS <= self.position + len(self.rows)


class Part:
    """Nothing may depend on how events are split over strides, or ticks over calls."""

    def observe(self, stride: Stride) -> None:
        """The learner may be scoring the rows meanwhile, in another thread."""

    def conclude(self, stride: Stride) -> None:
        """The learner has scored the rows, and every part has observed them. The next may be staged."""

    def advance(self, time: float) -> None:
        """It is this late, and no event has come."""

    def pause(self, sources: Sequence[str], lost: bool) -> None:
        """Nobody reads these sources until their next event. With `lost`, the gap is never seen."""

    def start_afresh(self) -> None:
        """Tokens are cut by other rules from here on, so neither new ones nor vanished ones are news."""

    def next_due(self) -> float | None:
        """The earliest time at which `advance` could change anything."""
        return None

    @property
    def rested(self) -> bool:
        return True

    def excite(self, ticks: int) -> int:
        """Dream for up to this many ticks, and return how many were used."""
        return 0

    def renumber(self, new_ids: Array) -> None:
        """The vocabulary was full: token `i` is now `new_ids[i]`, which is UNKNOWN if it was dropped."""

    def forget(self, keys: Texts) -> None:
        """Erase what it holds of these keys, beside their rows in its key tables."""

    def header(self) -> dict[str, Any]:
        """The state that is not in tables, as JSON values."""
        return {}

    def save(self) -> Iterator[Chunk]:
        """A part that has seen nothing saves nothing."""
        yield from ()

    def load(self, header: dict[str, Any], reader: Reader) -> None:
        """Read what `header` and `save` gave, and `require` that it is sound. What is absent is new."""
