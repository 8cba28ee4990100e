"""A key's situation after an event: all that its forecasts depend on besides the token, as small codes."""

import math
from typing import NamedTuple

import numpy as np

from reverie.substrate.arithmetic import Hash, mix
from reverie.substrate.compiled import (
    Array,
    Record,
    bits_float,
    float_bits,
    index,
    inline,
    layout,
    real,
    signed,
)
from reverie.substrate.part import MISSING
from reverie.substrate.timing.distribution import DISTRIBUTION, offer, rank

# The features. The estimator fills in the first two, and each attribute is one more, from FIRST_ATTRIBUTE on.
AGE_SLOPE, AGE_STEP, BIAS, PREVIOUS, PREVIOUS_TWO, MEMBERS, GAP, AGE, HOUR, WEEKDAY, PART_OF_WEEK = range(11)
FIRST_ATTRIBUTE = PART_OF_WEEK + 1
FEATURES = 40  # every open key holds a code for each, so they cost memory
MAX_NAMED_FEATURES = FEATURES - FIRST_ATTRIBUTE

SITUATION = {"age_seconds": "f4", "codes": ("u2", FEATURES)}
# An attribute that has a feature. Numbers are coded by their rank among its recent ones.
NAMED_FEATURE = layout(name="u8", numbers=DISTRIBUTION)

_HOUR_SECONDS = 3600
_RANKED_FROM, _EVERY_NUMBER_UNTIL, _NUMBERS_APART = 8, 1024, 16
_LARGEST_NUMBER = float(np.finfo(np.float32).max)


class Attributes(NamedTuple):
    """Those of one stride."""

    names: Array  # hashes
    numeric: Array
    values: Array  # [attribute, row]
    places: Array  # of each among the named features, or -1 until it first has a value


class Situation(NamedTuple):
    age_seconds: float
    codes: Array
    features: int  # how many of the codes are in use


@inline
def situation_of(holder: Record, head: Record) -> Situation:
    """That of a key, or of a sample."""
    return Situation(real(holder.age_seconds), holder.codes, FIRST_ATTRIBUTE + head.attributes)


@inline
def _code(value: Hash) -> int:
    return signed(mix(value) >> index(48))


@inline
def _scale_code(seconds: float) -> int:
    """The same for durations within a factor of four."""
    return int(float_bits(seconds) >> 53) + 1 if seconds >= 0 else 0


@inline
def describe_event(key: Record, event: Record, vocabulary: Array, time: float, gap: float) -> None:
    """Tokens are coded by their hashes, which outlast their ids. The time and the gap may be NaN."""
    codes, previous = key.codes, vocabulary[event.window[0]].hash
    codes[PREVIOUS] = _code(previous)
    codes[PREVIOUS_TWO] = _code(mix(previous) + vocabulary[event.window[1]].hash)
    codes[MEMBERS] = _code(event.members)
    codes[GAP], codes[AGE] = _scale_code(gap), _scale_code(np.float64(key.age_seconds))
    if math.isnan(time):
        codes[HOUR] = codes[WEEKDAY] = codes[PART_OF_WEEK] = 0
    else:
        hour = math.floor(time / _HOUR_SECONDS) % (7 * 24)
        codes[HOUR], codes[WEEKDAY], codes[PART_OF_WEEK] = 1 + hour % 24, 1 + hour // 24, 1 + hour // 4


@inline
def describe_attributes(
    key: Record, head: Record, named: Array, attributes: Attributes, row: int, chance: float
) -> None:
    """A key keeps each attribute's last value. The first attributes to have a value get the features."""
    for attribute in range(len(attributes.names)):
        value = attributes.values[attribute, row]
        if value == MISSING:
            continue
        place = attributes.places[attribute]
        if place < 0:
            place = 0
            while place < head.attributes and named[place].name != attributes.names[attribute]:
                place += 1
            if place == head.attributes and head.learn and place < MAX_NAMED_FEATURES:
                named[place].name = attributes.names[attribute]
                head.attributes += 1
            attributes.places[attribute] = place
        if place >= head.attributes or named[place].name != attributes.names[attribute]:
            continue
        code = _code(value)
        if attributes.numeric[attribute]:
            numbers = named[place].numbers
            number = min(max(bits_float(signed(value)), -_LARGEST_NUMBER), _LARGEST_NUMBER)
            share = 1.0 if numbers.seen < _EVERY_NUMBER_UNTIL else 1 / _NUMBERS_APART
            if head.learn and chance < share:
                offer(numbers, number, chance / share)
            code = 1 + rank(numbers, number) // 2 if numbers.seen >= _RANKED_FROM else 0
        key.codes[FIRST_ATTRIBUTE + place] = code
