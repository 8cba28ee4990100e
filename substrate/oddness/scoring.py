"""The kernel that scores keys, for a live stream and in hindsight alike.

A key's score is in bits, and never falls. It is the largest of:

- its steps: the mean of its oddest step in each of the two views, and at END the rarity of its set of tokens;
- its oddest attribute, given the token that it came with;
- its longest wait, without the work that followed it, given the tokens before and after.
"""

import numpy as np

from reverie.substrate.arithmetic import GOLDEN, Hash, log2, mix
from reverie.substrate.compiled import (
    Array,
    Record,
    bits_float,
    flag,
    float_bits,
    index,
    inline,
    kernel,
    real,
    routine,
    signed,
)
from reverie.substrate.events import Events
from reverie.substrate.meanings import DURATION
from reverie.substrate.oddness import steps
from reverie.substrate.oddness.counts import (
    Counts,
    Tally,
    count,
    count_number,
    exceeds,
    find,
    number_rarity,
    odds_of,
    rarity,
    recall,
    usual_number,
)
from reverie.substrate.oddness.reasons import ODD_BITS, KeyReason
from reverie.substrate.part import MISSING
from reverie.substrate.stream.texts import END_HASH

_NOTED_BITS = ODD_BITS / 2  # the rarity of a key's set of tokens can add the rest
_NOTED_ODDS = 2**_NOTED_BITS
_USUAL_ODDS = 3.0  # steps that are no odder add nothing, which saves most of them two logarithms
_WAIT_VARIANCE = 0.1  # of the square root of seconds: a second more is no long wait, as clocks round
_NUMBER_VARIANCE = 1e-12  # only so that a column of zeros has one
_SETS, _WAITS, _NUMBERS = (np.uint64(salt) for salt in (1, 2, 3))  # keep kinds of context apart
_MISSING_STEP, _EARLY_STEP = KeyReason.MISSING_STEP.value, KeyReason.EARLY_STEP.value
_WRONG_STEP, _ODD_ATTRIBUTE = KeyReason.WRONG_STEP.value, KeyReason.ODD_ATTRIBUTE.value

Attributes = tuple[Array, Array, Array]  # the hashes, kinds and values of an `AttributeTable`


def without_work(stamps: Array, events: Events, first: int) -> Array:
    """An event that says how long its work took was waited for only until that began."""
    work = events.attributes.get(DURATION)
    if not isinstance(work, np.ndarray):
        return stamps
    stamps = stamps.copy()
    stamps["gap"] = np.maximum(stamps["gap"] - np.fmax(work[first : first + len(stamps)], 0.0), 0.0)
    return stamps


@inline
def _note(key: Record, reason: int, bits: float, token: Hash, about: Hash, row: Record) -> bool:
    """Make this the key's finding, if it is the oddest single thing so far. `row` is its context's."""
    key.score = max(key.score, bits)
    if bits < _NOTED_BITS or bits <= key.bits:
        return False
    key.reason, key.bits, key.step, key.token, key.about = reason, bits, key.length, token, about
    key.usual, key.total, key.numeric = row.usual, row.count, False
    return True


@inline
def _step_bits(key: Record) -> float:
    return log2(real(key.order_odds) * real(key.progress_odds)) / 2


@routine
def _note_step(counts: Counts, key: Record, token: Hash, again: bool, order: Tally, progress: Tally) -> None:
    order_odds = rarity(counts, order)
    progress_odds = rarity(counts, progress)
    key.order_odds, key.progress_odds = max(key.order_odds, order_odds), max(key.progress_odds, progress_odds)
    key.score = max(key.score, _step_bits(key))
    tally, bits = order if order_odds >= progress_odds else progress, log2(order_odds * progress_odds) / 2
    if _note(key, signed(_WRONG_STEP), bits, token, key.last, counts.contexts[tally.row]):
        key.reason, key.alike = steps.explain_step(counts, key, token, again, tally), tally.times


@inline
def _judge_step(counts: Counts, key: Record, token: Hash, again: bool, change: int) -> None:
    if token == key.usual and key.reason == _MISSING_STEP and not again:
        key.reason = _EARLY_STEP  # the skipped step has come after all
    by_order = steps.order_context(key.before_last, key.last)
    by_progress = steps.progress_context(key.tokens)
    order, progress = recall(counts, by_order, token, again), recall(counts, by_progress, token, flag(False))
    odder = exceeds(counts, order, max(key.order_odds, _USUAL_ODDS))
    if odder | exceeds(counts, progress, max(key.progress_odds, _USUAL_ODDS)):
        _note_step(counts, key, token, again, order, progress)
    count(counts, order, by_order, token, change)
    count(counts, progress, by_progress, token, change)


@routine
def _judge_set(counts: Counts, key: Record, change: int) -> None:
    """A rare set tells the more, the more keys share theirs: fully, once half of all pairs of keys do."""
    members = mix(key.members)
    tally = recall(counts, _SETS, members, flag(False))
    sets = counts.contexts[tally.row]
    weight = min(2 * sets.squares / max(sets.count, 1.0) ** 2, 1.0)
    bits = max(weight, 0.0) * log2(rarity(counts, tally))
    key.score = max(key.score, _step_bits(key) + bits)
    if key.bits < bits / 2 or (key.reason == 0 and key.score >= ODD_BITS):
        key.reason, key.alike, key.total = KeyReason.RARE_STEPS.value, tally.times, sets.count
    count(counts, tally, _SETS, members, change)


@routine
def _judge_number(
    counts: Counts, key: Record, token: Hash, about: Hash, number: float, chances: int, change: int
) -> None:
    """An attribute, which is one of `chances` to be odd; or, with no chances, a wait."""
    context = mix(token * GOLDEN + about + (_NUMBERS if chances else _WAITS))
    at, known = find(counts.contexts, context)
    row = counts.contexts[index(at)]
    if known and (chances or number > usual_number(row)):
        odds = number_rarity(row, number, _NUMBER_VARIANCE if chances else _WAIT_VARIANCE) / max(chances, 1)
        reason = _ODD_ATTRIBUTE if chances else KeyReason.LONG_WAIT.value
        if odds >= _NOTED_ODDS and _note(key, reason, log2(odds), token, about, row):
            key.value, key.usual, key.numeric = float_bits(number), float_bits(usual_number(row)), True
    count_number(row, known, context, number, change)


@routine
def _judge_attributes(
    counts: Counts, key: Record, token: Hash, attributes: Attributes, at: int, change: int
) -> None:
    names, numeric, values = attributes
    chances = signed(0)  # among many attributes, one is rare by chance
    for column in range(len(names)):
        chances += values[column, at] != MISSING
    for column in range(len(names)):
        name, value = names[column], values[column, at]
        if value == MISSING:
            continue
        if numeric[column]:
            _judge_number(counts, key, token, name, bits_float(signed(value)), chances, change)
            continue
        context = mix(token * GOLDEN + name)
        tally = recall(counts, context, value, flag(False))
        row = counts.contexts[index(tally.row)]
        # A new value is not odd where many have been new, as with ids or free text.
        odds = odds_of(row, tally.times + row.total) / chances if tally.known else 0.0
        if odds >= _NOTED_ODDS and _note(key, signed(_ODD_ATTRIBUTE), log2(odds), token, name, row):
            key.value, key.alike = value, tally.times
        count(counts, tally, context, value, change)


@kernel
def score(
    counts: Counts,
    keys: Array,
    changes: Array,
    rows: Array,
    stamps: Array,
    attributes: Attributes,
    first: int,
    scores: Array,
    reasons: Array,
) -> None:
    """Take each run of one key's rows once for each of `changes`, with its state in that row of `keys`.

    A live stream counts each event after judging it: (1,). Hindsight takes a whole key out of the counts,
    judges it, and puts it back: (-1, 0, 1). The rows start at `first` in the attributes and results.
    """
    start = 0
    while start < len(rows):
        stop = start + 1
        while len(changes) > 1 and stop < len(rows) and rows[stop].key_row == rows[start].key_row:
            stop += 1
        for turn in range(0 if rows[start].own_stream else len(changes)):
            key, change = keys[turn, index(rows[start].key_row)], signed(changes[turn])
            for at in range(start, stop):
                token, column = rows[index(at)].text, index(first + at)
                if rows[index(at)].fresh or key.length == 0:
                    steps.start(key, rows[index(at)].fresh and not rows[index(at)].resumed)
                ahead = rows[index(min(at + 1, len(rows) - 1))]
                same = ahead.key_row == rows[index(at)].key_row
                steps.fetch_next(counts, key, token, keys[0, index(ahead.key_row)], ahead.text, same)
                again = steps.has_had(key, token)
                if key.whole:
                    _judge_step(counts, key, token, again, change)
                if len(attributes[0]):
                    _judge_attributes(counts, key, token, attributes, column, change)
                if token == END_HASH:
                    if key.whole:
                        _judge_set(counts, key, change)
                elif len(stamps) and stamps[at].gap >= 0 and key.length:
                    _judge_number(counts, key, token, key.last, stamps[at].gap, signed(0), change)
                steps.advance(key, token, again)
                scores[column], reasons[column] = key.score, key.reason if key.score >= ODD_BITS else 0
        start = stop
