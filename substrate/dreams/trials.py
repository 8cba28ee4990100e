"""Tries one template on replayed events, to see how many bits it would have saved.

The trial starts from nothing and predicts each event before counting it, and is set against the surprise that
the event had when it came. So neither side has seen the token that it is judged on.
"""

import numpy as np

from reverie.substrate.arithmetic import GOLDEN, Hash, exp2_closely, half_octaves, log2
from reverie.substrate.compiled import Array, Record, index, inline, kernel, layout, real
from reverie.substrate.engine.model import Model
from reverie.substrate.engine.pool import grow, is_crowded, locate
from reverie.substrate.engine.teaching import teach_selector
from reverie.substrate.engine.templates import COPY, applies, masked_hash, selector_template
from reverie.substrate.stream.rows import END_ID, UNKNOWN

# Of a template, or of a template with a token. One that is overwritten starts afresh, under another `birth`.
TALLY = layout(check="u2", birth="u2", count="u2", distinct="u2")
_LEVELS = 32
# How far a trial's cells are to be trusted, by how full and how single-minded they are. Learned as it goes.
TRUST = layout(credit=("f8", _LEVELS), weight=("f8", _LEVELS), saved_bits="f8", bits="f8")
_DISCOUNT = 0.75


@inline
def _tally(tallies: Array, hashed: Hash, number: int) -> int:
    place, check = (hashed >> np.uint64(40)) & np.uint64(len(tallies) - 1), np.uint16(hashed >> np.uint64(24))
    tally = tallies[place]
    if tally.check != check:
        tally.check, tally.birth, tally.count, tally.distinct = check, number, 0, 0
    return index(place)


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
    """Carry a trial on over these events. `settle` takes its savings off their surprise, for later trials."""
    (kind, mask, offset), trust = template, trusts[0]
    row = span[0] % len(replay) - 1
    for number in range(span[0], span[1]):
        row = row + 1 if row + 1 < len(replay) else 0
        event = replay[index(row)]
        trust.bits += event.surprise
        # Selective replay: where the model was sure, no slot is consulted.
        if event.sure or event.token == UNKNOWN or not applies(mask, event):
            continue
        hashed = masked_hash(vocabulary, event, mask, offset)
        cell = tallies[_tally(tallies, hashed, number)]
        total = real(cell.count)
        if kind == COPY:
            copied = event.window[offset] == event.token and event.token > END_ID
            claimed = max(cell.distinct - _DISCOUNT, 0.0) / (total + 1.0)
            own, single_minded = claimed * copied, claimed > 0.5
            cell.distinct += copied
            cell.count += cell.distinct > 0
        else:
            claimed = max(total - _DISCOUNT * cell.distinct, 0.0) / (total + 1.0)
            single_minded = cell.distinct == 1
            pair = tallies[
                _tally(
                    tallies, (hashed + vocabulary[event.token].hash + np.uint64(cell.birth)) * GOLDEN, number
                )
            ]
            own = max(pair.count - _DISCOUNT, 0.0) / (total + 1.0)
            cell.distinct += pair.count == 0
            cell.count += 1
            pair.count += 1
        if claimed > 0.0:
            level = min(half_octaves(total + 1.0), _LEVELS // 2 - 1) * 2 + single_minded
            surprise = -log2(_mixed(trust, level, exp2_closely(-real(event.surprise)), own, claimed))
            trust.saved_bits += event.surprise - surprise
            if settle:
                event.surprise = max(surprise, 0.0)


@kernel
def backfill(model: Model, replay: Array, first: int, stop: int, selector: int) -> None:
    """Teach a new slot's cells from events that came before it."""
    slot = model.selectors[selector]
    for number in range(first, stop):
        event = replay[number % len(replay)]
        if event.token != UNKNOWN and not event.sure:
            template = selector_template(model.vocabulary, slot, event)
            if template:
                teach_selector(model, slot, event, locate(model.pool, template), template)
            if is_crowded(model.pool):
                grow(model.pool)
