"""Tries one template on replayed events, to see how many bits it would have saved.

The trial starts from nothing and predicts each event before counting it, and is set against the surprise that
the event had when it came. So neither side has seen the token that it is judged on.
"""

import numpy as np

from reverie.substrate.arithmetic import GOLDEN, Hash, exp2_closely, half_octaves, log2, mix
from reverie.substrate.compiled import Array, Record, index, inline, kernel, layout, real, signed
from reverie.substrate.engine.model import Model
from reverie.substrate.engine.pool import grow, is_crowded, locate
from reverie.substrate.engine.teaching import REACH, is_associated, teach_selector
from reverie.substrate.engine.templates import (
    ASSOCIATION,
    COPY,
    LAST_TOKEN_GROUPS,
    applies,
    last_token_group,
    masked_hash,
    selector_template,
)
from reverie.substrate.engine.voting import SELECTOR_STRENGTH
from reverie.substrate.stream.rows import END_ID, UNKNOWN

# Of a template, or of a template with a token. One that is overwritten starts afresh, under another `birth`.
TALLY = layout(check="u2", birth="u2", count="u2", distinct="u2")
_LEVELS = 32
# How far a trial's cells are to be trusted, by how full and how single-minded they are. Learned as it goes.
TRUST = layout(
    credit=("f8", _LEVELS),
    weight=("f8", _LEVELS),
    saved_bits="f8",
    bits="f8",
    # By the last token's group: the same two, and what a slot would save at first, with its variance.
    saved_after=("f8", LAST_TOKEN_GROUPS),
    bits_after=("f8", LAST_TOKEN_GROUPS),
    first_effect=("f8", LAST_TOKEN_GROUPS),
    variance=("f8", LAST_TOKEN_GROUPS),
)
_DISCOUNT, _MAX_COUNT = 0.75, 0xFFFF
_HARM_DEVIATIONS, _RELIABLE_SHARE = 1.5, 0.75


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


@inline
def _note_first_effect(trust: Record, group: int, chance: float, own: float, claimed: float) -> None:
    """What the slot would save before its connections have learned how far to trust it."""
    saved = log2((1.0 + SELECTOR_STRENGTH * own / chance) / (1.0 + SELECTOR_STRENGTH * claimed))
    trust.first_effect[group] += saved
    trust.variance[group] += saved * saved


@inline
def _count(tallies: Array, hashed: Hash, token_hash: Hash, number: int, amount: int) -> tuple[int, int, int]:
    """Count a token in a template's cell. Returns its total, its tokens and this one's count, before."""
    cell = tallies[_tally(tallies, hashed, number)]
    pair = tallies[_tally(tallies, (hashed + token_hash + np.uint64(cell.birth)) * GOLDEN, number)]
    before = signed(cell.count), signed(cell.distinct), signed(pair.count)
    amount *= cell.count < _MAX_COUNT
    cell.distinct += amount * (pair.count == 0)
    cell.count += amount
    pair.count += amount
    return before


@inline
def _count_copy(tallies: Array, hashed: Hash, copied: bool, number: int) -> tuple[int, int]:
    """Returns how often the cell was consulted since its first copy, and how often it was right, before."""
    cell = tallies[_tally(tallies, hashed, number)]
    before = signed(cell.count), signed(cell.distinct)
    cell.distinct += copied
    cell.count += cell.distinct > 0
    return before


@inline
def _count_associations(vocabulary: Array, tallies: Array, event: Record, number: int) -> None:
    own = vocabulary[event.token].hash
    for back in range(REACH):
        if is_associated(event, back):
            other = vocabulary[event.window[back]].hash
            _count(tallies, mix(other), own, number, 1)
            _count(tallies, mix(own), other, number, 1)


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
        is_association, group = kind == ASSOCIATION, last_token_group(vocabulary, event)
        trust.bits_after[group] += event.surprise
        hashed = masked_hash(vocabulary, event, mask, offset)
        if kind == COPY:
            copied = event.window[offset] == event.token and event.token > END_ID
            total, right = _count_copy(tallies, hashed, copied, number)
            claimed = max(right - _DISCOUNT, 0.0) / (total + 1.0)
            own, single_minded = claimed * copied, claimed > 0.5
        else:
            hashed = mix(vocabulary[event.window[offset]].hash) if is_association else hashed
            token_hash = vocabulary[event.token].hash
            total, distinct, count = _count(tallies, hashed, token_hash, number, signed(not is_association))
            claimed = max(total - _DISCOUNT * distinct, 0.0) / (total + 1.0)
            own, single_minded = max(count - _DISCOUNT, 0.0) / (total + 1.0), distinct == 1
        if is_association:
            _count_associations(vocabulary, tallies, event, number)
        if claimed > 0.0:
            level = min(half_octaves(total + 1.0), _LEVELS // 2 - 1) * 2 + single_minded
            chance = exp2_closely(-real(event.surprise))
            surprise = -log2(_mixed(trust, level, chance, own, claimed))
            trust.saved_bits += event.surprise - surprise
            trust.saved_after[group] += event.surprise - surprise
            if settle:
                _note_first_effect(trust, group, chance, own, claimed)
                event.surprise = max(surprise, 0.0)


def is_reliable(trust: Record) -> bool:
    """Whether cells that had had one token only, seven times or more, were nearly always right."""
    levels = slice(2 * 6 + 1, None, 2)  # a level is of half octaves, and odd if the cell is single-minded
    return bool(sum(trust["credit"][levels]) > _RELIABLE_SHARE * (sum(trust["weight"][levels]) + 1.0))


def harmed_groups(trust: Record) -> int:
    """A bit for each group of last tokens after which the trial lost more than luck would."""
    harmed = trust["first_effect"] < -_HARM_DEVIATIONS * np.sqrt(trust["variance"])
    return sum(1 << group for group in np.flatnonzero(harmed).tolist())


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
