"""Decides which tokens and keys alert, without labels.

Each of three signals has a histogram of its past scores, and fires only where that shows that it would keep
within its share of the budget. What has fired is remembered as a pattern, so that a fault which recurs keeps
alerting after the learner has come to expect it.
"""

from typing import NamedTuple

import numpy as np

from reverie.substrate.arithmetic import GOLDEN, Hash, exp2, mix
from reverie.substrate.compiled import Array, Record, gil_kernel, inline, layout, routine
from reverie.substrate.stream import events as stream_events
from reverie.substrate.stream.events import END_ID, EXPECTED
from reverie.substrate.stream.intake import remember

# The signals: a token's surprise; a key whose set of tokens is new; a key's most surprising step.
TOKEN, SHAPE, STEP = range(3)

_BINS_PER_BIT, _BINS = 4, 192
SIGNAL = layout(
    bins=("f8", _BINS),
    weight="f8",  # of all that it has seen, halved with the bins now and then
    seen="i8",
    seen_normal="i8",
    suspects="i8",  # patterns ever made, so that lookups can be skipped until there is one
    # Set from the options.
    budget="f8",
    floor_bits="f8",
    warm_up="i8",
    horizon="f8",  # a pattern's recent count halves over this many tokens or keys...
    common="f8",  # ...and it is taken for a lasting change while that count is above this
    max_alerts="i8",  # or after it has alerted this often
)
SIGNAL_STATE = ("bins", "weight", "seen", "seen_normal", "suspects")

PATTERN = layout(signature="u8", last_seen="i8", recent="f4", alerts="u2", signal="u1", state="u1")
FREE, FAMILIAR, SUSPECT, ACCEPTED = range(4)
PATTERN_WAYS = 8

TALLY = layout(surprise="f8", hits="i8")
FINDING = layout(
    at="i8",
    signal="i8",
    signature="u8",
    earlier="i8",  # how often the pattern had alerted before
    novel="?",
    **stream_events.STEP,
    source="u8",
    line="i8",
)
HIT, NOVEL, FRESH, ALERT = range(4)  # rows of the flags

_CLEAR_BINS = 3 * _BINS_PER_BIT
_RECURRING_BITS = 3.0  # a suspect step alerts again unless the learner now gives it one chance in 8


class Court(NamedTuple):
    signals: Array
    patterns: Array
    tally: Array
    findings: Array
    contexts: Array  # the stream's keys
    replay: Array


@inline
def _first_way(patterns: Array, signature: Hash) -> int:
    return int((np.int64(signature >> np.uint64(8)) * PATTERN_WAYS) & (len(patterns) - 1))


@inline
def _find(patterns: Array, signature: Hash) -> int:
    first = _first_way(patterns, signature)
    for at in range(first, first + PATTERN_WAYS):
        if patterns[at].signature == signature and patterns[at].state != FREE:
            return at
    return -1


@gil_kernel
def mark(court: Court, signal: int, signature: Hash, state: int) -> int:
    """Give a pattern this state, making it if need be in place of the least important of its set."""
    patterns = court.patterns
    at = _find(patterns, signature)
    if at < 0:
        at = first = _first_way(patterns, signature)
        for other in range(first + 1, first + PATTERN_WAYS):
            old, best = patterns[other], patterns[at]
            if (old.state, old.last_seen, old.signature) < (best.state, best.last_seen, best.signature):
                at = other
        new = patterns[at]
        new.signature, new.signal, new.last_seen = signature, signal, court.signals[signal].seen
        new.recent = new.alerts = 0
        court.signals[signal].suspects += state != FAMILIAR
    patterns[at].state = state
    return at


@inline
def _bin(bits: float) -> int:
    return min(max(int(bits * _BINS_PER_BIT), 0), _BINS - 1)


@inline
def _calibrate(signal: Record, bits: float, alerted: bool, normal: bool) -> None:
    signal.seen += 1
    signal.seen_normal += normal
    # At first everything is new, which says nothing of what is to come.
    if 2 * signal.seen > signal.warm_up:
        # Where normal history has set the standard, faults hardly lower it.
        signal.bins[_bin(bits)] += 0.125 if alerted and signal.seen_normal >= signal.warm_up else 1.0
    signal.weight += 1.0
    if signal.weight * max(signal.budget, 1e-6) > 40.0:
        signal.weight *= 0.5
        for at in range(_BINS):
            signal.bins[at] *= 0.5


@routine
def _rarity(signal: Record, bits: float) -> int:
    """0 for an ordinary score; 1 if the budget covers all that were as high; 2 if it stands clear of them."""
    allowed, own, above = signal.budget * signal.weight, _bin(bits), 0.0
    rare = False
    for at in range(_BINS - 1, max(own - _CLEAR_BINS, 1) - 1, -1):
        above += signal.bins[at]
        if at == own:
            rare = above + 1.0 <= allowed
        if above > max(allowed, 2.0):
            return int(rare)
    return 2


@inline
def _is_high(signal: Record, bits: float) -> bool:
    return bool(bits >= signal.floor_bits and signal.seen >= signal.warm_up)


@routine
def _recurs(signal: Record, pattern: Record, learn: bool, normal: bool) -> bool:
    """Whether a known pattern alerts again."""
    recent = 1.0 + pattern.recent * exp2((pattern.last_seen - signal.seen) / signal.horizon)
    alerted = pattern.state == SUSPECT and recent < signal.common and pattern.alerts < signal.max_alerts
    if learn:
        pattern.recent, pattern.last_seen = recent, signal.seen
        pattern.alerts = min(pattern.alerts + (alerted and not normal), 65535)
        if normal and pattern.state == SUSPECT:
            pattern.state = FAMILIAR
    return bool(alerted and not normal)


@routine
def _weigh(
    court: Court, kind: int, signature: Hash, known: int, bits: float, learn: bool, normal: bool
) -> int:
    """Returns -1 for no alert, or else how often this pattern has alerted before."""
    signal, earlier = court.signals[kind], -1
    if known >= 0 and (kind == SHAPE or court.patterns[known].state != FAMILIAR):
        before = np.int64(court.patterns[known].alerts)
        if _recurs(signal, court.patterns[known], learn, normal) and signal.budget > 0:
            earlier = before
        bits = 0.0  # the pattern accounts for it
    else:
        rarity = _rarity(signal, bits) if _is_high(signal, bits) and not normal else 0
        earlier = 0 if rarity else -1
        suspect = rarity == 2 or (rarity == 1 and kind == SHAPE)
        if learn and (suspect or kind == SHAPE):
            at = mark(court, kind, signature, np.int64(SUSPECT if suspect else FAMILIAR))
            court.patterns[at].alerts = suspect
    if learn:
        _calibrate(signal, bits, earlier >= 0, normal)
    return earlier


@inline
def _copy_step(source: Record, target: Record) -> None:
    target.token, target.surprise = source.token, source.surprise
    for rank in range(EXPECTED):
        target.expected[rank], target.chances[rank] = source.expected[rank], source.chances[rank]


@inline
def _judge_token(court: Court, event: Record, step: Hash, learn: bool, normal: bool, finding: Record) -> bool:
    signal = court.signals[TOKEN]
    if event.surprise < min(_RECURRING_BITS, signal.floor_bits):
        if learn:
            _calibrate(signal, event.surprise, False, normal)
        return False
    # A token that was new when it alerted is suspect wherever it comes; another, only after the same token.
    alone, known = mix(event.text), -1
    if signal.suspects:
        known = _find(court.patterns, alone)
        known = known if known >= 0 else _find(court.patterns, step)
    finding.signature = court.patterns[known].signature if known >= 0 else alone if event.novel else step
    finding.signal = TOKEN
    finding.earlier = _weigh(court, finding.signal, finding.signature, known, event.surprise, learn, normal)
    return bool(finding.earlier >= 0)


@inline
def _judge_key(court: Court, event: Record, key: Record, learn: bool, normal: bool, finding: Record) -> bool:
    shape = mix(event.members + GOLDEN)
    known_shape = _find(court.patterns, shape)
    accepted = known_shape >= 0 and court.patterns[known_shape].state == ACCEPTED
    finding.earlier = -1
    for kind in range(SHAPE, STEP + 1):
        signature = shape if kind == SHAPE else mix(shape + key.text)
        known = known_shape if kind == SHAPE else _find(court.patterns, signature)
        if kind == SHAPE:
            bits = key.surprise + 1.0  # a new shape counts even if no step of it was surprising
        else:
            bits = 0.0 if accepted or finding.earlier >= 0 else key.surprise
            known = known if bits >= _RECURRING_BITS else -1
        earlier = _weigh(court, kind, signature, known, bits, learn, normal)
        if earlier >= 0:
            finding.signal, finding.signature, finding.earlier = kind, signature, earlier
    return bool(finding.earlier >= 0)


@gil_kernel
def judge(
    court: Court,
    vocabulary: Array,
    events: Array,
    first: int,
    learned: int,
    normal: bool,
    source: Hash,
    lines: Array,
    surprise: Array,
    flags: Array,
) -> int:
    """Give scored events their verdicts, and write their scores from place `first` on. Returns the findings.

    `learned` is how many events the replay buffer has had, or -1 if these are not being learned.
    """
    learn, tally, found = learned >= 0, court.tally[0], 0
    for at in range(len(events)):
        event, finding = events[at], court.findings[found]
        key, line = court.contexts[event.key_row], lines[first + at] if len(lines) else 0
        step = event.text * GOLDEN + vocabulary[event.window[0]].hash
        if line or event.fresh:
            key.last_source, key.last_line = source, line
        if event.fresh or event.surprise > key.surprise:
            _copy_step(event, key)
            # An END that a time-out made has no line, so it points to the key's last.
            key.text, key.source, key.line = step, key.last_source, key.last_line
        if event.token == END_ID:
            alerted = _judge_key(court, event, key, learn, normal, finding)
            if alerted:
                _copy_step(key, finding)
                finding.source, finding.line = key.source, key.line
        else:
            alerted = _judge_token(court, event, step, learn, normal, finding)
            if alerted:
                _copy_step(event, finding)
                finding.source, finding.line = source, line
        finding.at, finding.novel = first + at, event.novel
        found += alerted

        surprise[first + at] = event.surprise
        flags[HIT, first + at], flags[NOVEL, first + at] = event.hit, event.novel
        flags[FRESH, first + at], flags[ALERT, first + at] = event.fresh, alerted
        tally.surprise += event.surprise
        tally.hits += event.hit
        if learn:
            remember(court.replay, learned + at, event)
    return found
