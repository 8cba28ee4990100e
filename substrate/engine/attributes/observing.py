"""Takes events through the correction, after the cells have voted on them, and notes their values."""

from typing import NamedTuple

import numpy as np

from reverie.substrate.arithmetic import exp2_closely, log2, mix
from reverie.substrate.compiled import Array, Record, index, inline, kernel, lowest_bit, matches, real, signed
from reverie.substrate.engine.attributes.adapting import LEAST_CHANCE, adapt, keep_correction
from reverie.substrate.engine.attributes.correcting import best_place, correct, corrected_chance
from reverie.substrate.engine.attributes.occasions import write_occasion
from reverie.substrate.engine.attributes.tables import TRIAL, AttributeTables
from reverie.substrate.engine.attributes.values import BODY, age_flags, burst_size, note_attribute, note_stamp
from reverie.substrate.engine.model import LEADERS
from reverie.substrate.engine.queries import ranking_of
from reverie.substrate.engine.ranking import offer
from reverie.substrate.part import MISSING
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
def _meet(tables: AttributeTables, row: int, slots: int, event: Record, learn: bool) -> None:
    counts, work, occasion = tables.counts[0], tables.correction[0], tables.occasions[index(row)]
    occasion.key, occasion.token = event.key, event.token
    occasion.chance = exp2_closely(-real(event.surprise))
    if slots:
        chance = corrected_chance(work, signed(event.token), real(occasion.chance))
        _rescore(work, event, chance)
        if learn:
            adapt(tables, row, slots, signed(mix(np.uint64(counts.recorded)) >> np.uint64(32)))
            keep_correction(work, occasion, chance)


@inline
def _rerank(work: Record, ranked: Array) -> None:
    """Only the leaders change places. The ranking must be long enough for them to fall out of its top."""
    kept = 0
    for row in range(len(ranked)):
        token, chance = ranked[row].token, ranked[row].chance
        ranked[row].token, ranked[row].chance = UNKNOWN, 0.0
        if lowest_bit(matches(work.tokens, np.uint32(token))) >= LEADERS:
            ranked[kept].token, ranked[kept].chance = token, corrected_chance(work, token, chance)
            kept += 1
    for place in range(LEADERS):
        offer(ranked, signed(work.tokens[place]), work.chances[place] * (work.tokens[place] != UNKNOWN))


@inline
def _note_values(values: Array, given: Given, at: int, categories: Array, learn: bool) -> None:
    burst = burst_size(values)
    age_flags(values)
    if len(given.stamps):
        note_stamp(values, given.stamps[at], burst)
    for number in range(len(given.columns)):
        if given.columns[number]:
            value = given.values[number, given.first + at]
            note_attribute(values, given.columns[number], given.numeric[number], value)
            named = categories[index(given.columns[number])]
            if learn and value != MISSING and not given.numeric[number]:
                is_listed = matches(named.bodies, np.uint32(values[given.columns[number]] & BODY)) != 0
                named.has_news |= is_listed == named.has_many


@kernel
def observe(
    tables: AttributeTables,
    slots: int,
    keys: Array,
    events: Array,
    learn: bool,
    given: Given,
    shortlists: Array,
    ranked: Array,
) -> bool:
    """`keys` has a row of values for each key. Returns whether the last event was corrected.

    `slots` has a bit for each that has a say. Some of the events may be queries.
    """
    counts, spare, corrected = tables.counts[0], len(tables.occasions) - 1, False
    next_row = counts.recorded % spare
    for at in range(len(events)):
        event, ranking, known = events[at], ranking_of(events, at, ranked), np.uint32(0)
        values, query = keys[event.key_row], ranking >= 0
        for column in range(0 if event.fresh else len(values)):
            known = np.uint32(known | values[column])
        learned, corrected = learn and not query, False
        if known and not event.sure and (learned or slots):
            row, corrected = next_row if learned else spare, slots != 0
            write_occasion(tables, row, event, shortlists[at], values)
            if corrected:
                correct(tables, row, slots)
            if query:
                _rerank(tables.correction[0], ranked[ranking])
            else:
                _meet(tables, row, slots, event, learn)
            if learned:
                counts.recorded, next_row = counts.recorded + 1, row + 1 if row + 1 < spare else 0
        if not query:
            for column in range(len(values) if event.fresh else 0):
                values[column] = 0
            _note_values(values, given, at >> (len(ranked) > 0), tables.categories, learn)
    return corrected


@kernel
def backfill(tables: AttributeTables, first: int, stop: int) -> None:
    """Teach the slot that is being adopted these occasions, and leave its corrections on them."""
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
            adapt(tables, row, slots, signed(-1))
            keep_correction(work, occasion, chance)
