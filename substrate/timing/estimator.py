"""Forecasts of one duration after one token.

The token's own distribution gives 16 thresholds, and the odds of staying within each. Every feature of the
key's situation has a row of weights that corrects those odds, and is learned by logistic regression. It also
has a gain, which stays near zero unless the row has been helping. With no evidence, a forecast is therefore
the token's own percentiles.
"""

import math

import numpy as np

from reverie.substrate.arithmetic import GOLDEN, Hash
from reverie.substrate.compiled import Array, Bundle, Record, index, inline, layout, real, routine, signed
from reverie.substrate.timing.distribution import DISTRIBUTION, LEVELS, MIDDLE, offer, quantile
from reverie.substrate.timing.features import AGE_SLOPE, AGE_STEP, FEATURES, FIRST_ATTRIBUTE, Situation
from reverie.substrate.timing.lanes import (
    LANES,
    Lanes,
    at_least,
    at_most,
    load,
    reaching,
    square_root,
    store,
    total,
)

PERCENTILES = (0.1, 0.5, 0.9)
_ODDS = LEVELS / (1 - LEVELS)

# Two features set the key's age against the usual duration, as a deadline does: in steps, and as a slope.
_AGE_STEPS, _SLOPE_SCALE = 16, 6.0
_PADDED = -(-FEATURES // LANES) * LANES

_LEAST_SAMPLE = 8  # thresholds mean too little before this
MAX_USES = 4095  # a row's steps shrink with use, but never to nothing
_STEP_SIZES = (1 / np.sqrt(np.arange(MAX_USES + 1) + 10.0)).astype(np.float32)
_GAIN_RATE, _MAX_GAIN, _GAIN_MEMORY, _LEAST_SQUARES = 0.07, 4.0, 0.9995, 1.0
_IS_BUILT_IN = (np.arange(_PADDED) < FIRST_ATTRIBUTE).astype(np.float32)
# The slope is one row for all keys, so it can hardly be noise: it starts high, and pays no cost.
_FIRST_GAINS = np.where(np.arange(_PADDED) == AGE_SLOPE, 0.5, 0.05 * _IS_BUILT_IN).astype(np.float32)
_PAYS_COST = (np.arange(_PADDED) != AGE_SLOPE).astype(np.float32)

ESTIMATOR = layout(
    durations=DISTRIBUTION,
    salt="u8",  # tells its rows from those of other estimators
    last_lesson="i8",  # the number of the event that it last learned from
    gain_cost="f4",  # a row must help by this much, or its gain falls
    gains=("f4", _PADDED),
    gain_squares=("f4", _PADDED),  # of the gains' recent gradients
)
ROW_LABEL = layout(tag="u4", uses="u4")
# Of one forecast, by feature.
WORKINGS = layout(
    tags=("u4", FEATURES),
    rows=("i4", FEATURES),  # -1 where there is none yet
    gradients=("f4", _PADDED),  # of the gains
    slope="f8",
    chances=("f4", LANES),
)


class Weights(Bundle):
    """A hash table of rows. A tag has two neighbouring places, and the row that is used more stays."""

    labels: Array
    rows: Array  # [row, lane]
    workings: Array


@inline
def start(estimator: Record, salt: Hash, gain_cost: float) -> None:
    estimator.salt, estimator.gain_cost, estimator.last_lesson = salt, gain_cost, 0
    for at in range(_PADDED):
        estimator.gains[at], estimator.gain_squares[at] = _FIRST_GAINS[at], 0.0


@inline
def _first_place(weights: Weights, tag: int) -> int:
    return signed(tag) & (len(weights.labels) - 2)


@routine
def _chances(weights: Weights, estimator: Record, situation: Situation) -> Lanes:
    """Of staying within each threshold."""
    work, age, labels = weights.workings[0], situation.age_seconds, weights.labels
    elapsed = age / (age + estimator.durations.thresholds[MIDDLE]) if age > 0 else 0.0
    work.slope, step = _SLOPE_SCALE * elapsed, int(_AGE_STEPS * elapsed)
    correction, salt = load(LEVELS) * 0.0, estimator.salt
    for feature in range(situation.features):
        at = index(feature)
        code = step if feature == AGE_STEP else signed(situation.codes[at])
        tag = ((salt ^ index(code << 8 | feature)) * GOLDEN) >> index(32) | index(1)  # 0 marks a free row
        row = _first_place(weights, tag)
        row += labels[index(row)].tag != tag
        found = labels[index(row)].tag == tag
        gain = (
            estimator.gains[at] * np.float32(found) * np.float32(work.slope if feature == AGE_SLOPE else 1.0)
        )
        correction = correction + load(weights.rows[index(row)]) * gain
        work.tags[at], work.rows[at] = tag, row if found else -1
    # (1 + x / 32) ** 32 stands for e ** x. The bounds keep it rising and finite.
    factor = at_most(at_least(correction * (1 / 32) + 1.0, 0.5), 2.0)
    for _ in range(5):
        factor = factor * factor
    odds = factor * load(_ODDS)
    return odds / (odds + 1.0)


@inline
def _claim(weights: Weights, tag: int) -> int:
    """A row for a new tag, or -1. Each refusal wears down the row that stays."""
    row = _first_place(weights, tag)
    row += weights.labels[row + 1].uses < weights.labels[row].uses
    label = weights.labels[row]
    if label.uses > 1:
        label.uses -= 1
        return -1
    label.tag, label.uses = tag, 0
    store(weights.rows[row], load(LEVELS) * 0.0)
    return int(row)


@inline
def _adjust_gains(estimator: Record, work: Record, features: int) -> None:
    """By AdaGrad. Many attributes share one's rate, so that they are not many times the noise."""
    attribute_rate = _GAIN_RATE / math.sqrt(max(features - FIRST_ATTRIBUTE, 1))
    for first in range(0, features, LANES):
        gains, past = estimator.gains[first:], estimator.gain_squares[first:]
        gradients = load(work.gradients[first:])
        squares = at_least(load(past) * _GAIN_MEMORY + gradients * gradients, _LEAST_SQUARES)
        rates = load(_IS_BUILT_IN[first:]) * (_GAIN_RATE - attribute_rate) + attribute_rate
        moved = load(gains) + rates * (
            gradients - load(_PAYS_COST[first:]) * estimator.gain_cost
        ) / square_root(squares)
        store(gains, at_most(at_least(moved, 0.0), _MAX_GAIN))
        store(past, squares)
        store(work.gradients[first:], gradients * 0.0)


@routine
def teach(
    weights: Weights, estimator: Record, situation: Situation, seconds: float, lesson: int, chance: float
) -> None:
    """Learn that the duration was `seconds`. `chance` is a random number in [0, 1)."""
    durations, work = estimator.durations, weights.workings[0]
    if durations.seen >= _LEAST_SAMPLE:
        errors = reaching(load(durations.thresholds), seconds) - _chances(weights, estimator, situation)
        # A key that has had this token twice would find its own first lesson in the rows, and flatter them.
        judging, estimator.last_lesson = estimator.last_lesson != lesson, lesson
        for feature in range(situation.features):
            row = signed(work.rows[index(feature)])
            if row < 0:
                row = _claim(weights, work.tags[index(feature)])
            if row >= 0:
                label, before = weights.labels[index(row)], load(weights.rows[index(row)])
                size = np.float32(work.slope if feature == AGE_SLOPE else 1.0)
                label.uses = min(label.uses + (size > 0.5), MAX_USES)
                store(weights.rows[index(row)], before + errors * (size * _STEP_SIZES[label.uses]))
                if judging:
                    work.gradients[index(feature)] = size * total(before * errors)
        if judging:
            _adjust_gains(estimator, work, situation.features)
    offer(durations, seconds, chance)


@routine
def estimate(weights: Weights, estimator: Record, situation: Situation, seconds: Array) -> None:
    """Fill in the three percentiles, for an estimator that has seen a duration."""
    chances = weights.workings[0].chances
    store(chances, _chances(weights, estimator, situation))
    lane, chance_below, level_below = 0, 0.0, 0.0
    for at in range(len(PERCENTILES)):
        while lane < LANES and chances[lane] < PERCENTILES[at]:
            chance_below, level_below = max(chance_below, chances[lane]), real(LEVELS[lane])
            lane += 1
        chance, level = (real(chances[lane]), real(LEVELS[lane])) if lane < LANES else (1.0, 1.0)
        share = (PERCENTILES[at] - chance_below) / (chance - chance_below)
        seconds[at] = quantile(estimator.durations, level_below + share * (level - level_below))
