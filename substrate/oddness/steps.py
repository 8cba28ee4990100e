"""A key's state, and how odd its next step is.

A step is looked at in two ways: after the key's last two tokens (`order`), and after how often it has had
each token (`progress`). The first sees swaps and loops. The second sees what was skipped long ago, and
does not mind steps that may come in any order.
"""

import numpy as np

from reverie.substrate.arithmetic import GOLDEN, Hash, mix
from reverie.substrate.compiled import Array, Record, inline, layout, routine
from reverie.substrate.oddness.counts import Counts, Tally, fetch, rarity, recall
from reverie.substrate.oddness.reasons import KeyReason
from reverie.substrate.stream.texts import END_HASH

_SEEN_WORDS = 4
_MAX_SKIPPED = 3  # steps in a row that can be recognised as missing
_LIKELY_ODDS = 8.0  # a step that is no odder than this could well have come

# What is oddest about a key. Texts are given by their hashes.
FINDING = {
    "step": "u4",  # how many of the key's events came before it
    "token": "u8",
    "about": "u8",  # the token before, or the name of the attribute
    "value": "u8",  # the attribute's category, or the bits of a number or a wait
    "usual": "u8",  # the usual token or category there, or the bits of the usual number
    "alike": "f4",  # how often it had been so...
    "total": "f4",  # ...in this many times there
    "bits": "f4",
    "reason": "u1",
    "numeric": "?",
}
KEY_STATE = layout(
    last="u8",
    before_last="u8",
    members="u8",  # the sum of the hashes of its distinct tokens
    tokens="u8",  # the sum of the hashes of all of them
    seen=("u8", _SEEN_WORDS),  # a Bloom filter of them
    length="u4",
    order_odds="f4",  # the largest so far
    progress_odds="f4",
    score="f4",
    whole="?",  # it has been followed from its start, without which its steps cannot be judged
    **FINDING,
)


@inline
def start(key: Record, whole: bool) -> None:
    key.last = key.before_last = key.members = key.tokens = key.token = key.about = key.value = key.usual = 0
    for word in range(_SEEN_WORDS):
        key.seen[word] = 0
    key.length = key.step = key.reason = 0
    key.order_odds = key.progress_odds = 1.0
    key.score = key.alike = key.total = key.bits = 0.0
    key.whole, key.numeric = whole, False


@inline
def _bit(token: Hash, word: int) -> Hash:
    return np.uint64(1) << ((token >> np.uint64(6 * word)) & np.uint64(63))


def bits_of(token: Hash) -> Array:
    """Those that it sets in a key's `seen`, outside a kernel."""
    return np.asarray(_bit.py_func(token, np.arange(_SEEN_WORDS)))  # type: ignore[attr-defined]


@inline
def has_had(key: Record, token: Hash) -> bool:
    unseen = np.uint64(token == END_HASH)
    for word in range(_SEEN_WORDS):
        unseen |= _bit(token, word) & ~key.seen[word]
    return not unseen


@inline
def advance(key: Record, token: Hash, again: bool) -> None:
    for word in range(_SEEN_WORDS):
        key.seen[word] |= _bit(token, word)
    key.members += np.uint64(0) if again else token
    key.tokens += token
    key.before_last, key.last = key.last, token
    key.length += 1


@inline
def order_context(before_last: Hash, last: Hash) -> Hash:
    return mix(before_last * GOLDEN + last + GOLDEN)


@inline
def progress_context(tokens: Hash) -> Hash:
    return mix(~tokens)


@inline
def fetch_next(
    counts: Counts, key: Record, token: Hash, next_key: Record, next_token: Hash, same: bool
) -> None:
    """Prepare for the step after this one, which may be of the `same` key."""
    before_last, last = (key.last, token) if same else (next_key.before_last, next_key.last)
    fetch(counts, order_context(before_last, last), next_token)
    fetch(counts, progress_context(next_key.tokens + token * np.uint64(same)), next_token)


@inline
def _follows_skipped(counts: Counts, last: Hash, skipped: Hash, token: Hash, again: bool) -> bool:
    """Whether the token would have been likely after `skipped`, or after what usually follows that."""
    for _ in range(_MAX_SKIPPED):
        tally = recall(counts, order_context(last, skipped), token, again)
        if not tally.known:
            break
        if tally.times > 0 and rarity(counts, tally) <= _LIKELY_ODDS:
            return True
        last, skipped = skipped, counts.contexts[tally.row].usual
    return False


@routine
def explain_step(counts: Counts, key: Record, token: Hash, again: bool, tally: Tally) -> int:
    """What kind of mistake a step is, given the view in which it is oddest."""
    usual = counts.contexts[tally.row].usual
    if usual != token and (token == END_HASH or _follows_skipped(counts, key.last, usual, token, again)):
        return KeyReason.MISSING_STEP.value
    return KeyReason.REPEATED_STEP.value if again else KeyReason.WRONG_STEP.value
