"""Percentiles and chances, from a key's neighbours.

Of a key that has waited longer than any of them, the guess is that its wait is as likely as not to double.
"""

import math

import numpy as np

from reverie.substrate.compiled import Array, Record, index, inline, kernel, real
from reverie.substrate.results import PERCENTILES
from reverie.substrate.timing.forest import Grove, Question, weigh

_SHARES = np.array(PERCENTILES) / 100
_BLOCK = 64
_FOR_EVER = 1e30
# Few neighbours may have waited as long as a key. So its chance leans on how they fared at waits that were up
# to this share shorter or longer, and that leans on the guess. Each counts as so many neighbours.
_SIMILAR_WAITS, _SIMILAR_WORTH, _GUESS_WORTH = 0.75, 40.0, 3.0


@inline
def _after_wait(row: Record) -> float:
    return real(row.seconds - row.wait if row.wait < math.inf else row.seconds)


@inline
def _place_of(weights: Array, goal: float) -> int:
    """The first at which the weights add up to the goal."""
    at = 0
    for step in _BLOCK, 1:
        while at + step < len(weights):
            block = np.int32(0)
            for each in range(at, at + step):
                block = np.int32(block + weights[index(each)])
            if block >= goal:
                break
            at, goal = at + step, goal - block
    return at


@kernel
def percentiles(grove: Grove, question: Question, asked: Array, order: Array, seconds: Array) -> None:
    for key in order:
        if asked[key].token >= 0:
            waited, least = asked[key].waited, 0.0
            first, stop, total, beyond = weigh(grove, question, asked[key], waited)
            for which, share in enumerate(_SHARES):
                row = grove.pool[first + _place_of(grove.weights[: stop - first], share * total)]
                least = max(least, waited / (1 - share) + _after_wait(row) if beyond else row.seconds)
                seconds[key, which] = least


@inline
def _at_same_wait(
    rows: Array, weights: Array, waited: float, limit: float
) -> tuple[float, float, float, float]:
    """The share of the neighbours that were in time, about how many they are, its doubt, and the guess."""
    total = squares = in_time = guess = undecided = 0.0
    for at, row in enumerate(rows):
        if row.pending and row.seconds <= limit:
            undecided += weights[at]
        elif weights[at]:
            weight, spare = real(weights[at]), limit if math.isnan(row.seconds) else limit - _after_wait(row)
            total, squares = total + weight, squares + weight * weight
            in_time += weight * (not row.seconds > limit)
            guess += weight * (1 - waited / spare if spare > waited else 0.0)
    if not total:
        return 0.0, 0.0, 1.0, 1 - waited / limit if limit else 0.0
    chance, count = in_time / total, total * total / squares
    doubt = 2 * math.sqrt((chance * (1 - chance) + 2 / count) / count) + undecided / (total + undecided)
    return chance, count, doubt, guess / total


@inline
def _at_similar_waits(rows: Array, weights: Array, waited: float, within: float) -> tuple[float, float]:
    """Likewise over all the moments at which they had waited about as long."""
    total = squares = in_time = 0.0
    first, longest = waited * (1 - _SIMILAR_WAITS), waited * (1 + _SIMILAR_WAITS)
    for at, row in enumerate(rows):
        if weights[at] and not math.isnan(row.wait + row.seconds):
            last = min(longest, row.wait - within * row.pending)
            weight = weights[at] * max(last - first, 0.0)
            total, squares = total + weight, squares + weight * weight
            in_time += weights[at] * max(last - max(first, row.seconds - within), 0.0)
    return (in_time / total, total * total / squares) if total else (0.0, 0.0)


@kernel
def chances(grove: Grove, question: Question, asked: Array, limits: Array, found: Array) -> None:
    """That it comes at most `limits` seconds after each key's last event."""
    for at, key in enumerate(asked):
        if key.token < 0:
            continue
        waited, limit = key.waited, min(limits[at], _FOR_EVER)
        first, stop, _, beyond = weigh(grove, question, key, waited)
        chance, count, doubt, guess = _at_same_wait(grove.pool[first:stop], grove.weights, waited, limit)
        if waited and not beyond:
            first, stop, _, _ = weigh(grove, question, key, waited * (1 - _SIMILAR_WAITS))
            similar, others = _at_similar_waits(grove.pool[first:stop], grove.weights, waited, limit - waited)
            guess += (similar - guess) * others / (others + _GUESS_WORTH)
        if beyond or not count:
            chance = guess
        elif waited:
            # It moves no further than its doubt, so that a regular process gets a sure forecast.
            chance += min(max((guess - chance) * _SIMILAR_WORTH / (_SIMILAR_WORTH + count), -doubt), doubt)
        found[at] = chance
