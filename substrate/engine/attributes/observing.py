"""Takes events through the correction, after the cells have voted on them, and notes their values."""

from typing import NamedTuple

import numpy as np

from reverie.substrate.arithmetic import exp2_closely, log2, mix
from reverie.substrate.compiled import Array, Record, index, inline, kernel, real, signed
from reverie.substrate.engine.attributes.adapting import LEAST_CHANCE, adapt, keep_correction
from reverie.substrate.engine.attributes.correcting import best_place, correct, corrected_chance
from reverie.substrate.engine.attributes.occasions import write_occasion
from reverie.substrate.engine.attributes.tables import TRIAL, AttributeTables
from reverie.substrate.engine.attributes.values import age_flags, burst_size, note_attribute, note_stamp
from reverie.substrate.engine.model import LEADERS
from reverie.substrate.stream.rows import EXPECTED, UNKNOWN


class Given(NamedTuple):
    """What came with some events."""

    stamps: Array  # empty if they have no times
    values: Array  # [attribute, event of the batch]
    first: int  # the place of the first of these events in the batch
    columns: Array  # for each attribute; 0 if it has none
    numeric: Array


@inline
def _rescore(work: Record, event: Record, chance: float) -> None:
    event.surprise = max(0.0 - log2(max(chance, LEAST_CHANCE)), 0.0)
    event.hit = event.token == work.tokens[best_place(work)] and event.token != UNKNOWN
    for rank in range(EXPECTED):
        event.expected[rank], event.chances[rank] = UNKNOWN, 0.0
    for place in range(LEADERS if chance <= 0.5 else 0):  # as the vote does
        rank = 0
        for other in range(LEADERS):
            ahead = work.chances[other] - work.chances[place]
            rank += (ahead > 0) | (ahead == 0) & (other < place)
        if rank < EXPECTED:
            event.expected[rank], event.chances[rank] = work.tokens[place], work.chances[place]


@inline
def _meet(tables: AttributeTables, row: int, event: Record, learn: bool) -> None:
    counts, work, occasion = tables.counts[0], tables.correction[0], tables.occasions[index(row)]
    occasion.key, occasion.token = event.key, event.token
    occasion.chance = exp2_closely(-real(event.surprise))
    if counts.live:
        correct(tables, row, counts.live)
        chance = corrected_chance(work, signed(event.token), real(occasion.chance))
        _rescore(work, event, chance)
        if learn:
            adapt(tables, row, counts.live, signed(mix(np.uint64(counts.recorded)) >> np.uint64(32)))
            keep_correction(work, occasion, chance)
    counts.recorded += learn


@kernel
def observe(
    tables: AttributeTables, keys: Array, events: Array, shortlists: Array, given: Given, learn: bool
) -> None:
    """`keys` has a row of values for each key."""
    spare = len(tables.occasions) - 1
    row = tables.counts[0].recorded % spare if learn else spare
    for at in range(len(events)):
        event, known = events[at], np.uint32(0)
        values, kept = keys[event.key_row], np.uint32(0 if event.fresh else 0xFFFFFFFF)
        for column in range(len(values)):
            values[column] &= kept
            known = np.uint32(known | values[column])
        if known and not event.sure:
            write_occasion(tables, row, event, shortlists[at], values)
            _meet(tables, row, event, learn)
            if learn:
                row = row + 1 if row + 1 < spare else 0

        burst = burst_size(values)
        age_flags(values)
        if len(given.stamps):
            note_stamp(values, given.stamps[at], burst)
        for number in range(len(given.columns)):
            if given.columns[number]:
                note_attribute(
                    values,
                    given.columns[number],
                    given.numeric[number],
                    given.values[number, given.first + at],
                )


@kernel
def run_trial(tables: AttributeTables, first: int, stop: int, keep: bool) -> None:
    """Carry the trial slot on over these occasions. It predicts each before it learns it."""
    work, slot, size = tables.correction[0], tables.slots[TRIAL], len(tables.occasions) - 1
    row, slots = first % size - 1, signed(1 << TRIAL)
    for _ in range(first, stop):
        row = row + 1 if row + 1 < size else 0
        occasion = tables.occasions[index(row)]
        if occasion.token != UNKNOWN:
            correct(tables, row, slots)
            chance = corrected_chance(work, signed(occasion.token), real(occasion.chance))
            slot.saved_bits += log2(max(chance, LEAST_CHANCE) / occasion.chance)
            slot.occasions += 1.0
            slot.summed_bits += slot.saved_bits
            adapt(tables, row, slots, signed(-1))
            if keep:
                keep_correction(work, occasion, chance)


@kernel
def correct_ranking(
    tables: AttributeTables, keys: Array, events: Array, shortlists: Array, slots: int, ranked: Array
) -> None:
    """Correct the (token, chance) rows of a prediction for `events[0]`, and leave them out of order.

    The last LEADERS rows are for the leaders. The workings stay for `explain`.
    """
    work, spare = tables.correction[0], len(tables.occasions) - 1
    write_occasion(tables, spare, events[0], shortlists[0], keys[events[0].key_row])
    correct(tables, spare, slots)
    others = len(ranked) - LEADERS
    for row in range(others):
        token = signed(ranked[row, 0])
        ranked[row, 1] = corrected_chance(work, token, ranked[row, 1])
        for place in range(LEADERS):
            ranked[row, 1] *= work.tokens[place] != token
    for place in range(LEADERS):
        ranked[others + place, 0] = work.tokens[place]
        ranked[others + place, 1] = work.chances[place] * (work.tokens[place] != UNKNOWN)
