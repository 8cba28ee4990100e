"""After a correction: moves the slots toward the token that came, and measures what they saved."""

import numpy as np

from reverie.substrate.arithmetic import Hash, exp2, log2
from reverie.substrate.compiled import Record, index, inline, lowest_bit, real, signed
from reverie.substrate.engine.attributes.correcting import check_of, habit_of, level_of, power_of
from reverie.substrate.engine.attributes.tables import HABITS, MAX_LEAD, RATES, AttributeTables
from reverie.substrate.engine.connections import nudge
from reverie.substrate.engine.model import LEADERS

_RATES, POWER_RATE = np.array(RATES), 0.04
_SHARE_MEMORY = 0.998
LEAST_CHANCE = 1e-30
_AUDIT_SAMPLE = 4  # each slot's saving is measured on one occasion in 4


@inline
def adapt_habit(slot: Record, habit: Record, hashed: Hash, share: float, token: int, chance: float) -> float:
    """Takes the token's chance before this slot, and returns it after."""
    right = share > 0.0 and habit.token == token
    mixed = (1.0 - share) * chance + share * right
    if share > 0.0:
        level = level_of(habit)
        slot.earned[level] = _SHARE_MEMORY * slot.earned[level] + share * right / mixed
        slot.tries[level] = _SHARE_MEMORY * slot.tries[level] + 1.0
    if right:
        habit.lead, habit.missed = min(habit.lead + 1, MAX_LEAD), 0
    elif habit.lead > 1:
        habit.lead, habit.missed = habit.lead * 2 // 3, 1
    else:
        habit.token, habit.check = token, check_of(hashed)
        habit.lead, habit.missed = 1, share > 0.0
    return float(mixed)


@inline
def _gain_of_weights(tables: AttributeTables, number: int, token: int) -> float:
    """How many times less likely the token would be without this slot."""
    work = tables.correction[0]
    total, kept_of_token = work.rest, 1.0
    for place in range(LEADERS):
        kept = exp2(-tables.weights[index(number), work.places[index(number), place]].weight)
        total += work.chances[place] * kept
        kept_of_token = kept if work.tokens[place] == token else kept_of_token
    return float(total / kept_of_token)


@inline
def adapt(tables: AttributeTables, row: int, slots: int, dice: int) -> None:
    """Learn from the occasion just corrected, and credit the slots that `dice` picks, if any."""
    work, occasion = tables.correction[0], tables.occasions[index(row)]
    token, chance, slope = signed(occasion.token), real(occasion.chance), 0.0
    for place in range(LEADERS):
        work.errors[place] = (work.tokens[place] == token) - work.chances[place]
        slope += work.errors[place] * work.odds[place]
    nudge(power_of(tables, row, slots), slope, POWER_RATE)
    while slots:
        number = lowest_bit(slots)
        slots &= slots - 1
        slot, gain = tables.slots[index(number)], 1.0
        audited = dice >= 0 and (dice + number) & (_AUDIT_SAMPLE - 1) == 0
        if slot.form == HABITS:
            hashed, share = work.hashes[index(number)], work.shares[index(number)]
            before, chance = chance, adapt_habit(slot, habit_of(tables, number), hashed, share, token, chance)
            gain = chance / before
        else:
            if audited:
                gain = _gain_of_weights(tables, number, token)
            rate = _RATES[index(slot.pace)]
            for place in range(LEADERS):
                nudge(
                    tables.weights[index(number), work.places[index(number), place]], work.errors[place], rate
                )
        if audited:
            bits = _AUDIT_SAMPLE * log2(gain)
            slot.saved_bits += bits
            slot.variance += bits * bits
            slot.occasions += _AUDIT_SAMPLE


@inline
def keep_correction(work: Record, occasion: Record, chance: float) -> None:
    """So that trials are judged by what is left to save."""
    for place in range(LEADERS):
        occasion.tokens[place], occasion.tags[place] = work.tokens[place], work.tags[place]
        occasion.chances[place] = work.chances[place]
    occasion.chance = max(chance, LEAST_CHANCE)
