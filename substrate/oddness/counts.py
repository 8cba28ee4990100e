"""How often each outcome came in each context, in tables of a fixed size, and how rare that makes one.

Rarity is given as odds: 1 for what is usual in its context, and about n for what came once in n times.
Whatever is counted with a `change` of 1 can be taken out again with -1.
"""

import math
from typing import NamedTuple

import numpy as np

from reverie.substrate.arithmetic import Hash
from reverie.substrate.compiled import (
    Array,
    Bundle,
    Record,
    index,
    inline,
    layout,
    prefetch,
    reserve,
    routine,
    signed,
)

_WAYS = 4  # the rows in which one hash may lie
_CONTEXTS_PER_MB, _OUTCOMES_PER_MB = 128, 512  # 3.5 MB by default: larger tables miss the cache more often
_UNSEEN = 0.5  # added to each count, so that what never came has finite odds
_MAX_NUMBER = 1e15  # larger ones would swallow the rest of a sum
_TOLERANCE = 0.05  # of a mean square root: numbers within a tenth of each other are alike

OUTCOME = layout(hash="u8", count="f8")
CONTEXT = layout(
    hash="u8",
    count="f8",
    squares="f8",  # the sum of the squares of its outcomes' counts, or of its numbers
    total="f8",  # how many of its outcomes came only once, or the sum of its numbers
    usual="u8",  # its commonest outcome
    usual_count="f8",
)


class Counts(Bundle):
    contexts: Array
    outcomes: Array


class Tally(NamedTuple):
    """What is known of one outcome in one context."""

    row: int  # the context's, or the one that it would take
    known: bool  # the context has it
    cell: int  # the outcome's row, likewise
    hash: Hash  # of the two together
    times: float


def new_counts(scale_mb: int) -> Counts:
    size = 1 << (scale_mb.bit_length() - 1)
    return Counts(reserve(_CONTEXTS_PER_MB * size, CONTEXT), reserve(_OUTCOMES_PER_MB * size, OUTCOME))


def place(table: Array, rows: Array) -> bool:
    """Fill an empty table with the used rows of one that was no larger. Returns whether they fit."""
    firsts = (rows["hash"] * np.uint64(_WAYS) & np.uint64(len(table) - 1)).astype(np.int64)
    order = np.argsort(firsts, kind="stable")
    firsts = firsts[order]
    ways = np.arange(len(rows)) - np.searchsorted(firsts, firsts)
    if fit := bool(ways.max(initial=0) < _WAYS):
        table[firsts + ways] = rows[order]
    return fit


def used(table: Array) -> Array:
    return table[np.flatnonzero(table["hash"])]


@routine
def _search(table: Array, first: int, wanted: Hash) -> int:
    """Written without a branch, as no way is likelier than another."""
    best, least = first, table[index(first)].count
    for way in range(1, _WAYS):
        row = table[index(first + way)]
        best = first + way if row.count < least else best
        least = min(row.count, least)
    for way in range(1, _WAYS):
        best = first + way if table[index(first + way)].hash == wanted else best
    return best


@inline
def _first_way(table: Array, wanted: Hash) -> int:
    return signed(wanted * np.uint64(_WAYS) & np.uint64(len(table) - 1))


@inline
def find(table: Array, wanted: Hash) -> tuple[int, bool]:
    """Its row and True; or the least used row of those where it could lie, and False."""
    first = _first_way(table, wanted)
    at = first if table[index(first)].hash == wanted else _search(table, first, wanted)
    return at, table[index(at)].hash == wanted


@inline
def _claim(row: Record, context: Hash) -> None:
    row.hash, row.usual = context, 0
    row.count = row.squares = row.total = row.usual_count = 0.0


@inline
def recall(counts: Counts, context: Hash, outcome: Hash, again: bool) -> Tally:
    """Look an outcome up. One that comes `again` is counted apart from its first time."""
    row, known = find(counts.contexts, context)
    wanted = (context ^ outcome) + np.uint64(again)
    cell, seen = find(counts.outcomes, wanted)
    return Tally(row, known, cell, wanted, counts.outcomes[index(cell)].count if seen else 0.0)


@inline
def fetch(counts: Counts, context: Hash, outcome: Hash) -> None:
    """Prepare for a `recall` that is to come."""
    for way in range(_WAYS):
        prefetch(counts.contexts[index(_first_way(counts.contexts, context) + way)])
    prefetch(counts.outcomes[index(_first_way(counts.outcomes, context ^ outcome))])


@inline
def odds_of(row: Record, times: float) -> float:
    """Against a typical outcome of this context, so that nothing is odd where everything is rare."""
    return float(min(row.squares, row.count * row.count) / ((times + _UNSEEN) * max(row.count, 1.0)))


@inline
def rarity(counts: Counts, tally: Tally) -> float:
    return max(odds_of(counts.contexts[index(tally.row)], tally.times), 1.0) if tally.known else 1.0


@inline
def exceeds(counts: Counts, tally: Tally, odds: float) -> bool:
    """Whether its rarity may be above these odds. It saves a division."""
    row = counts.contexts[index(tally.row)]
    return bool(tally.known & (row.squares > odds * (tally.times + _UNSEEN) * row.count))


@inline
def count(counts: Counts, tally: Tally, context: Hash, outcome: Hash, change: int) -> None:
    row, cell = counts.contexts[index(tally.row)], counts.outcomes[index(tally.cell)]
    before, after = tally.times, tally.times + change
    if change == 0 or after < 0 or (change < 0 and not tally.known):  # it may have been dropped for space
        return
    if row.hash != context:
        _claim(row, context)
    cell.hash, cell.count = tally.hash, after
    row.count = max(row.count + change, 0.0)
    row.squares += after * after - before * before
    row.total = max(row.total + (after == 1) - (before == 1), 0.0)
    # Written without a branch, which the processor would guess wrong as often as the outcome is unusual.
    leads = (after > row.usual_count) | ((row.usual == outcome) & (row.usual_count == before))
    row.usual, row.usual_count = (outcome, after) if leads else (row.usual, row.usual_count)


@inline
def _root(number: float) -> float:
    """Numbers are summed as square roots, so that a few large ones do not hide the others."""
    return math.copysign(math.sqrt(min(abs(number), _MAX_NUMBER)), number)


@inline
def usual_number(row: Record) -> float:
    mean = row.total / max(row.count, 1.0)
    return float(mean * abs(mean))


@inline
def number_rarity(row: Record, number: float, least_variance: float) -> float:
    """At most one in 1 + z² of any numbers lies z deviations to one side of their mean (Cantelli)."""
    mean = row.total / max(row.count, 1.0)
    variance = max(row.squares / max(row.count, 1.0) - mean**2, 0.0) + (_TOLERANCE * mean) ** 2
    odds = 1.0 + (_root(number) - mean) ** 2 / (variance + least_variance)
    return float(min(odds, row.count / _UNSEEN))


@inline
def count_number(row: Record, known: bool, context: Hash, number: float, change: int) -> None:
    if change > 0 and not known:
        _claim(row, context)
    if change > 0 or (known and row.count > 0):
        row.count += change
        row.total += change * _root(number)
        row.squares += change * _root(number) ** 2
