"""Gives each scored event its verdict: on the token, or at END on its whole key."""

import numpy as np

from reverie.substrate.alerts.odd import signals
from reverie.substrate.alerts.odd.patterns import ACCEPTED, FAMILIAR, FAULT, SUSPECT, find, mark
from reverie.substrate.alerts.odd.signals import SHAPE, STEP, TOKEN
from reverie.substrate.alerts.series.levels import WARNING
from reverie.substrate.arithmetic import GOLDEN, Hash, log2, mix
from reverie.substrate.compiled import (
    Array,
    Bundle,
    Record,
    flag,
    index,
    inline,
    kernel,
    layout,
    real,
    routine,
    signed,
)
from reverie.substrate.stream.rows import END_ID, EXPECTED, STEP_FIELDS

FINDING = layout(
    at="i8",
    signal="i8",
    signature="u8",
    earlier="i8",  # how often the pattern had alerted before
    novel="?",
    fault="?",  # it is so clear that it alerts every time
    unkeyed="?",
    log_line="?",  # it is unkeyed, and its source has times
    **STEP_FIELDS,
    source="u8",
    line="i8",
)

_RECURRING_BITS = 1.0  # a step that alerted does so again, unless it has become the likeliest by far
_FAULT_WEIGHT = 0.125  # of a fault in the calibration, beside 1 for any other score
_YOUNG_EVENTS, _YOUNG_SECONDS = 1000, 3600.0  # a service has its own warm-up, of either of these
_SELDOM_TOKEN_BUDGETS, _SELDOM_KEY_BUDGETS = 20.0, 2.0  # new things are seldom if within this many budgets


class JudgeState(Bundle):
    signals: Array
    patterns: Array
    findings: Array
    marks: Array  # what is known of each event's service
    # The stream's.
    vocabulary: Array
    contexts: Array


@inline
def _is_fault(every_signal: Array, kind: int, bits: float, novel: bool) -> bool:
    """Whether a first alert is so clear that its repeats need not wait for the budget."""
    signal = every_signal[kind]
    # Normal history can show that new things hardly ever come.
    seldom = (
        signal.novelties
        <= (_SELDOM_TOKEN_BUDGETS if kind == TOKEN else _SELDOM_KEY_BUDGETS) * signal.budget * signal.weight
    )
    # Without such history, there must have been none for long, but for other faults.
    never = signal.novelties < 1.0 and signal.seen >= 2 * signal.warm_up
    if novel and (never or (seldom and signals.knows_normal(signal))):
        return True
    return signals.is_glaring(every_signal[STEP if kind == SHAPE else kind], bits)


@routine
def _weigh(
    every_signal: Array, patterns: Array, finding: Record, bits: float, novel: bool, learn: bool, normal: bool
) -> int:
    """Weigh a finding's signal and signature. Returns -1 for no alert, or else its earlier alerts."""
    kind, signature = finding.signal, finding.signature
    signal, known = every_signal[kind], find(patterns, signature)
    if known >= 0 and not learn and patterns[known].state == SUSPECT:
        known = -1  # no allowance accrues without learning, so it is judged afresh
    if known >= 0 and finding.log_line and patterns[known].state == SUSPECT:
        known = -1
    earlier, weight, novel = -1, 1.0, known < 0 if kind == SHAPE else novel
    if known >= 0 and (kind == SHAPE or bits >= _RECURRING_BITS):
        before = signed(patterns[known].alerts)
        earlier = before if signals.recurs(signal, patterns[known], learn, normal) else -1
        finding.fault = patterns[known].state == FAULT
        bits = 0.0  # the pattern accounts for it
    else:
        rare, standing = signals.is_rare(signal, bits), FAMILIAR
        finding.fault = rare and _is_fault(every_signal, kind, bits, novel)
        # At a log's pace the budget would allow hundreds a day, so a line must be more than rare.
        merely_rare = not (finding.fault or novel)
        if merely_rare and (finding.log_line or (learn and not signals.can_afford(signal, flag(True)))):
            rare = False
        if rare and not normal:
            earlier, standing = 0, FAULT if finding.fault else SUSPECT
            # Faults must not lower the standard, or a few would hide the next.
            weight = _FAULT_WEIGHT if standing == FAULT or signals.knows_normal(signal) else 1.0
        if learn and (rare or kind == SHAPE):
            pattern = patterns[mark(patterns, signature, signed(standing))]
            pattern.alerts, pattern.last_seen = earlier + 1, signal.seen
    if learn:
        signal.debt += kind == TOKEN and earlier >= 0 and not (finding.fault or novel)
        signals.calibrate(signal, bits, weight, novel, normal)
    return earlier


@inline
def _copy_step(source: Record, target: Record) -> None:
    target.token, target.surprise = source.token, source.surprise
    for rank in range(EXPECTED):
        target.expected[rank], target.chances[rank] = source.expected[rank], source.chances[rank]


@inline
def _judge_token(
    state: JudgeState, event: Record, origin: Record, step: Hash, learn: bool, normal: bool, finding: Record
) -> bool:
    if event.resumed and not event.novel:  # its key's start is lost, so anything may look odd
        return False
    bits = real(event.surprise)
    if event.novel:  # it is odd in a stream that has long had nothing new, however unsure its context was
        bits = max(bits, log2((state.signals[TOKEN].weight + 1.0) / (state.signals[TOKEN].novelties + 0.5)))
    young = origin.service_count < _YOUNG_EVENTS and origin.service_seconds < _YOUNG_SECONDS
    # No fault is what the learner thought likeliest, nor a routine line of a log that has hardly begun.
    if bits < _RECURRING_BITS or event.hit or (finding.log_line and young and origin.level < WARNING):
        if learn:
            signals.calibrate(state.signals[TOKEN], bits, 1.0, event.novel, normal)
        return False
    # A token that was new when it alerted is suspect wherever it comes; another, only after the same token.
    alone = mix(event.text)
    anywhere = (event.novel and not normal) or find(state.patterns, alone) >= 0
    finding.signal, finding.signature = TOKEN, alone if anywhere else step
    finding.earlier = _weigh(state.signals, state.patterns, finding, bits, event.novel, learn, normal)
    return bool(finding.earlier >= 0)


@inline
def _judge_key(
    state: JudgeState, event: Record, key: Record, learn: bool, normal: bool, finding: Record
) -> bool:
    shape = mix(event.members + GOLDEN)
    known = find(state.patterns, shape)
    accepted = known >= 0 and state.patterns[known].state == ACCEPTED
    bits, patterns = real(key.surprise), state.patterns
    finding.signal, finding.signature = SHAPE, shape
    # A new shape has a score even if none of its steps was surprising.
    by_shape = _weigh(state.signals, patterns, finding, max(bits, 1.0), event.novel, learn, normal)
    finding.signal, finding.signature = STEP, mix(shape + key.text)
    bits = 0.0 if accepted or by_shape >= 0 else bits
    finding.earlier = _weigh(state.signals, patterns, finding, bits, flag(False), learn, normal)
    if by_shape >= 0:
        finding.signal, finding.signature, finding.earlier = SHAPE, shape, by_shape
    return bool(finding.earlier >= 0)


@kernel
def judge(
    state: JudgeState,
    events: Array,
    first: int,
    learn: bool,
    normal: bool,
    files: Array,
    lines: Array,
    alerts: Array,
) -> int:
    """Write the events' verdicts from place `first` on, and return how many findings there are."""
    found = 0
    for number in range(len(events)):
        event, finding, at = events[number], state.findings[index(found)], np.uint64(first + number)
        key, line, origin = state.contexts[event.key_row], lines[at] if len(lines) else 0, state.marks[number]
        file = files[at if len(files) > 1 else np.uint64(0)]
        step = event.text * GOLDEN + state.vocabulary[event.window[0]].hash
        if line or event.fresh:
            key.last_source, key.last_line = file, line
        if event.fresh or event.surprise > key.surprise:
            _copy_step(event, key)
            # An END that a time-out made has no line, so it points to the key's last.
            key.text, key.source, key.line = step, key.last_source, key.last_line
        finding.unkeyed = finding.log_line = False
        if event.token == END_ID:
            alerted = not event.resumed and _judge_key(state, event, key, learn, normal, finding)
            if alerted:
                _copy_step(key, finding)
                finding.source, finding.line = key.source, key.line
        else:
            finding.unkeyed = event.own_stream
            finding.log_line = finding.unkeyed and origin.service_seconds > 0
            alerted = _judge_token(state, event, origin, step, learn, normal, finding)
            if alerted:
                _copy_step(event, finding)
                finding.source, finding.line = file, line
        alerts[at] = alerted
        # Spans and readings have detectors of their own.
        if alerted and not origin.telemetry:
            finding.at, finding.novel = at, event.novel
            found += 1
    return found
