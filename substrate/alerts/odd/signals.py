"""Signals, and how each keeps within its share of the alert budget without labels.

A signal has a histogram of its past scores, and fires where that shows a score to be rare enough. What has
fired is kept as a pattern, so that it still alerts when the learner has come to expect it.
"""

import math

import numpy as np

from reverie.substrate.alerts.odd.patterns import FAMILIAR, FAULT, SUSPECT
from reverie.substrate.arithmetic import exp2
from reverie.substrate.compiled import Array, Record, flag, index, inline, layout, routine

# The signals: a token's surprise; a key whose set of tokens is new; a key's most surprising step.
TOKEN, SHAPE, STEP = range(3)

WARM_UP_TOKENS, WARM_UP_KEYS = 1000, 200
MAX_TOKEN_REPEATS = 1000
_BINS_PER_BIT, _BINS = 4, 192
_CLEAR_BITS = 4.0
_MAX_ALLOWANCE = 30.0
_SUSPECT_SHARE = 0.8  # suspects may alert this much again, beside a signal's budget for first alerts
_WHOLE_SHARE, _MAX_DEBT = 1.0 + _SUSPECT_SHARE, 5.0  # all of them together may be this many ahead of that
_REMEMBERED_ALERTS = 40.0  # the histogram halves when the budget allows this many alerts in it
_LEAST_BUDGET = 1e-6  # so that it halves even with alerts off
_FLOOR_OCTAVES = 5  # a first alert may be this much likelier than the budget, and no more
_TIRING_ALERTS, _TIRED_SHARE = 100, 5  # after this many alerts, a fifth as much counts as a lasting change
_NO_LIMIT = 1 << 62
# A pattern's recent count halves in this many tokens or keys. It then reaches the second number, and is taken
# for a lasting change, if it makes up 1% of tokens or 10% of keys.
_TOKEN_HALF_LIFE, _COMMON_TOKENS = 1400, 20
_KEY_HALF_LIFE, _COMMON_KEYS = 280, 40

SIGNAL = layout(
    bins=("f8", _BINS),
    weight="f8",  # of all that it has seen; halved with the bins now and then, to follow slow change
    novelties="f8",  # how much of that weight was never seen before
    seen="i8",
    seen_normal="i8",
    allowance="f8",  # how many more times suspects may alert
    debt="f8",  # how many more tokens have alerted than the whole budget allows
    # The rest follows from the options.
    budget="f8",  # for first alerts
    floor_bits="f8",
    warm_up="i8",
    half_life="f8",  # of a pattern's recent count...
    common="f8",  # ...above which it is taken for a lasting change
    max_repeats="i8",
)
STATE = ("bins", "weight", "novelties", "seen", "seen_normal", "allowance", "debt")


def new_signals(token_budget: float, key_budget: float) -> Array:
    def floor_bits(budget: float) -> float:
        """A score far below what the budget stands for is no alert, however calm the stream has been."""
        return max(-_FLOOR_OCTAVES - math.frexp(budget)[1], 1) if budget else math.inf

    signals = np.zeros(3, SIGNAL)
    settings = signals[[name for name in SIGNAL.names or () if name not in STATE]]
    tokens, keys = (_TOKEN_HALF_LIFE, _COMMON_TOKENS), (_KEY_HALF_LIFE, _COMMON_KEYS)
    # A tenth as much of the keys' budget goes to their steps as to their shapes.
    settings[TOKEN] = token_budget / 2, floor_bits(token_budget), WARM_UP_TOKENS, *tokens, MAX_TOKEN_REPEATS
    settings[SHAPE] = key_budget / 2, 1 if key_budget else math.inf, WARM_UP_KEYS, *keys, _NO_LIMIT
    settings[STEP] = key_budget / 20, floor_bits(key_budget / 20), WARM_UP_KEYS, *keys, _NO_LIMIT
    return signals


@inline
def _bin(bits: float) -> int:
    return min(max(int(bits * _BINS_PER_BIT), 0), _BINS - 1)


@inline
def calibrate(signal: Record, bits: float, weight: float, novel: bool, normal: bool) -> None:
    signal.seen += 1
    signal.seen_normal += normal
    signal.allowance = min(signal.allowance + _SUSPECT_SHARE * signal.budget, _MAX_ALLOWANCE)
    signal.debt = max(signal.debt - _WHOLE_SHARE * signal.budget, -_MAX_ALLOWANCE)
    # At first everything is new, which says nothing of what is to come.
    if 2 * signal.seen > signal.warm_up:
        signal.bins[index(_bin(bits))] += weight
        signal.novelties += weight * novel
    signal.weight += 1.0
    if signal.weight * max(signal.budget, _LEAST_BUDGET) > _REMEMBERED_ALERTS:
        signal.weight *= 0.5
        signal.novelties *= 0.5
        for at in range(_BINS):
            signal.bins[at] *= 0.5


@routine
def as_high(signal: Record, bits: float) -> float:
    """How many past scores reached this. It stops counting once they are too many to matter."""
    count, enough = 0.0, 2.0 * signal.budget * signal.weight + 2.0
    for at in range(max(_bin(bits), 1), _BINS):  # the lowest are the fullest
        count += signal.bins[index(at)]
        if count > enough:
            break
    return count


@inline
def _stands_above(signal: Record, bits: float) -> bool:
    return bool(as_high(signal, bits) <= max(signal.budget * signal.weight, 1.0))


@inline
def is_rare(signal: Record, bits: float) -> bool:
    """The budget covers all past scores as high, or it stands clear of nearly all of them."""
    if bits < signal.floor_bits or signal.seen < signal.warm_up:
        return False
    return as_high(signal, bits) + 1.0 <= signal.budget * signal.weight or _stands_above(
        signal, bits - _CLEAR_BITS
    )


@inline
def can_afford(signal: Record, first: bool) -> bool:
    """In a long tail scores keep growing, so more are rare than the budget allows. Repeats give way."""
    return bool(signal.debt < (_MAX_DEBT if first else _MAX_DEBT / 2) or knows_normal(signal))


@inline
def is_glaring(signal: Record, bits: float) -> bool:
    """Hardly anything was ever half as surprising."""
    return _stands_above(signal, 0.5 * bits)


@inline
def knows_normal(signal: Record) -> bool:
    return bool(signal.seen_normal >= signal.warm_up)


@routine
def recurs(signal: Record, pattern: Record, learn: bool, normal: bool) -> bool:
    """Whether a known pattern alerts again."""
    recent = 1.0 + pattern.recent * exp2((pattern.last_seen - signal.seen) / signal.half_life)
    common = signal.common if pattern.alerts < _TIRING_ALERTS else signal.common / _TIRED_SHARE
    lasting = recent >= common or pattern.alerts >= signal.max_repeats
    affordable = signal.allowance >= 1.0 and can_afford(signal, flag(False))
    affordable = pattern.state == FAULT or (pattern.state == SUSPECT and affordable)
    alerted = affordable and not lasting and not normal and signal.budget > 0
    if learn:
        pattern.recent, pattern.last_seen = recent, signal.seen
        pattern.alerts = min(pattern.alerts + alerted, 65535)
        signal.allowance -= alerted and pattern.state == SUSPECT
        if normal and pattern.state in (SUSPECT, FAULT):
            pattern.state = FAMILIAR
    return bool(alerted)
