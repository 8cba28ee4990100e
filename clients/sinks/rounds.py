"""A round of judged keys, with each key's events side by side, and the ways to count them by their hashes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reverie.clients.blocks import Mask
from reverie.substrate.arithmetic import GOLDEN
from reverie.substrate.compiled import Array
from reverie.substrate.meanings import DURATION
from reverie.substrate.oddness.hindsight import Verdicts


@dataclass(eq=False)
class Round:
    """A *row* is a key, as in the verdicts. Its events are those from `firsts[row]` to `lasts[row]`."""

    verdicts: Verdicts
    cut_start: Mask  # the key began before the input did
    cut_end: Mask  # it had an END only because the input stopped, so that was left out
    is_whole: bool  # the input has no other round
    has_history: bool  # its keys were judged by what had been learned before, too

    @property
    def firsts(self) -> Array:
        return self.verdicts.bounds[:-1]

    @cached_property
    def lasts(self) -> Array:
        return self.verdicts.bounds[1:] - 1

    @cached_property
    def is_again(self) -> Mask:
        """Which events have a token that their key has had before in the round."""
        numbers = numbered(joint(self.spread(np.arange(len(self.firsts))), self.tokens))[1]
        return np.equal(np.diff(np.maximum.accumulate(numbers), prepend=-1), 0)

    @cached_property
    def tokens(self) -> Array:
        """Their hashes."""
        return self.column(self.verdicts.events.tokens.hashes)

    @cached_property
    def times(self) -> Array:
        return self.column(self.verdicts.events.times)

    @cached_property
    def work(self) -> Array:
        """The seconds that each event's own work took."""
        seconds = self.verdicts.events.attributes.get(DURATION)
        return self.column(seconds if isinstance(seconds, np.ndarray) else None)

    def column(self, values: Array | None) -> Array:
        """A column of the events, key by key. One that they lack is NaN."""
        return np.full(len(self.verdicts.order), np.nan) if values is None else values[self.verdicts.order]

    def spread(self, of_rows: Array) -> Array:
        """Each row's value, once for each of its events."""
        return np.repeat(of_rows, np.diff(self.verdicts.bounds))

    def previous(self, values: Array, at_first: Array | float) -> Array:
        """For each event, the value of the one before it in its key."""
        shifted = np.roll(values, 1)
        shifted[self.firsts] = at_first
        return shifted


def numbered(values: Array) -> tuple[Array, Array]:
    """The distinct values in order of appearance, and the number of each value among them.

    Arrow's hash tables are quicker than sorting.
    """
    encoded = pa.array(values).dictionary_encode()
    return encoded.dictionary.to_numpy(), encoded.indices.to_numpy()


def places_in(values: Array, wanted: Array) -> Array:
    """Where each value first comes among the wanted ones; or, if it does not, their length."""
    places: Array = pc.index_in(pa.array(values), pa.array(wanted)).fill_null(len(wanted)).to_numpy()
    return places


def joint(first: Array, second: Array) -> Array:
    """A hash of each pair."""
    mixed: Array = (first.astype(np.uint64) + GOLDEN) * GOLDEN
    mixed ^= (mixed >> np.uint64(32)) ^ second.astype(np.uint64)
    mixed *= GOLDEN
    mixed ^= mixed >> np.uint64(32)
    return mixed


def groups(numbers: Array, values: Array, count: int) -> list[Array]:
    """The values that have each number below `count`, in their order."""
    order = np.argsort(numbers.astype(np.min_scalar_type(count)), kind="stable")
    return np.split(values[order], np.cumsum(np.bincount(numbers, minlength=count)[:count]))[:count]
