"""Tries one template on replayed events, to see how many bits it would have saved.

The trial starts from nothing and predicts each event before counting it, and is set against the surprise that
the event had when it came. So neither side has seen the token that it is judged on.
"""

import numpy as np

from reverie.substrate.arithmetic import GOLDEN, exp2_closely, half_octaves, log2
from reverie.substrate.compiled import Array, Record, inline, kernel, layout, lowest_bit
from reverie.substrate.engine.learning import teach_lookout
from reverie.substrate.engine.model import Model
from reverie.substrate.engine.pool import ABSENT, grow, is_crowded
from reverie.substrate.engine.templates import COPY, applies, fill_terms, lookout_template, part_term
from reverie.substrate.stream.events import END_ID, UNKNOWN

TALLY = layout(total="u2", distinct="u2", pair="u2", check="u2")  # of one hash, as a template or with a token
_LEVELS = 32
# How far a trial's cells are to be trusted, by how full and how single-minded they are. Learned as it goes.
TRUST = layout(credit=("f8", _LEVELS), weight=("f8", _LEVELS), saved_bits="f8", bits="f8")
_DISCOUNT = 0.75


@inline
def _mixed(trust: Record, level: int, chance: float, own: float, claimed: float) -> float:
    """The model's chance, mixed with a cell that gives this token `own`, and `claimed` to all its tokens."""
    share = min((trust.credit[level] + 0.05) / (trust.weight[level] + 1.0), 0.98)
    mixed = (1.0 - share * claimed) * chance + share * own
    trust.credit[level] = 0.995 * trust.credit[level] + share * own / mixed
    trust.weight[level] = 0.995 * trust.weight[level] + claimed
    return float(mixed)


@kernel
def run_trial(
    vocabulary: Array,
    replay: Array,
    span: tuple[int, int],
    template: tuple[int, int, int],
    tallies: Array,
    trusts: Array,
    settle: bool,
) -> None:
    """Carry a trial on over these events. `settle` takes what it saves off their surprise, for later trials."""
    (kind, mask, offset), trust, last = template, trusts[0], np.uint64(len(tallies) - 1)
    row = span[0] % len(replay) - 1
    for _ in range(span[1] - span[0]):
        row = row + 1 if row + 1 < len(replay) else 0
        event = replay[np.uint64(row)]
        trust.bits += event.surprise
        # Selective replay: where the model was sure there is nothing to gain.
        if event.sure or event.token == UNKNOWN or not applies(mask, event):
            continue
        hashed, parts = GOLDEN, mask
        while parts:
            hashed += part_term(vocabulary, event, lowest_bit(parts))
            parts &= parts - 1
        cell, check = tallies[(hashed >> np.uint64(40)) & last], np.uint16(hashed >> np.uint64(24))
        if cell.check != check:
            cell.check, cell.total, cell.distinct = check, 0, 0
        total = np.float64(cell.total)
        if kind == COPY:
            copied = event.window[offset] == event.token and event.token > END_ID
            claimed = max(cell.distinct - _DISCOUNT, 0.0) / (total + 1.0)
            own, single_minded = claimed * copied, claimed > 0.5
            cell.distinct += copied
            cell.total += cell.distinct > 0
        else:
            pair = tallies[(((hashed + vocabulary[event.token].hash) * GOLDEN) >> np.uint64(40)) & last]
            claimed = max(total - _DISCOUNT * cell.distinct, 0.0) / (total + 1.0)
            own, single_minded = (
                min(max(pair.pair - _DISCOUNT, 0.0) / (total + 1.0), claimed),
                cell.distinct == 1,
            )
            cell.distinct += pair.pair == 0
            cell.total += 1
            pair.pair += 1
        if claimed > 0.0:
            level = min(half_octaves(total + 1.0), _LEVELS // 2 - 1) * 2 + single_minded
            surprise = -log2(_mixed(trust, level, exp2_closely(-np.float64(event.surprise)), own, claimed))
            trust.saved_bits += event.surprise - surprise
            if settle:
                event.surprise = max(surprise, 0.0)


@kernel
def backfill(model: Model, replay: Array, first: int, stop: int, lookout: int) -> None:
    """Teach a new slot's cells from events that came before it."""
    slot, terms = model.lookouts[lookout], model.plans[0].terms
    for number in range(first, stop):
        event = replay[number % len(replay)]
        if event.token != UNKNOWN and not event.sure:
            fill_terms(model.vocabulary, event, terms)
            template = lookout_template(slot, event, terms)
            if template:
                teach_lookout(model, slot, event, np.int64(ABSENT), template)
            if is_crowded(model.pool):
                grow(model.pool)
