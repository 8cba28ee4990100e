"""A key's situation after an event: all that its forecasts depend on besides the token, as 16-bit codes."""

import math
from typing import NamedTuple

import numpy as np

from reverie.substrate.arithmetic import Hash, mix
from reverie.substrate.compiled import Array, Record, bits_float, float_bits, index, inline, layout, signed
from reverie.substrate.part import MISSING

# The features. Each attribute is one more, from FIRST_ATTRIBUTE on. A code of 0 is a value that is not known.
PREVIOUS, PREVIOUS_TWO, MEMBERS, GAP, AGE, LENGTH, TIME_OF_DAY, HOUR_OF_WEEK, FIRST_SET = range(9)
FIRST_ATTRIBUTE = FIRST_SET + 3  # these three words have a bit set for each token that the key has had
FEATURES = 40  # every open key holds a code for each, so they cost memory
CODES = ("u2", FEATURES)

# How a feature's codes compare: they are equal or not, they have an order, or each bit stands alone.
CATEGORY, NUMBER, BITS, UNUSED = range(4)
_BUILT_IN_KINDS = [CATEGORY] * GAP + [NUMBER] * (FIRST_SET - GAP) + [BITS] * (FIRST_ATTRIBUTE - FIRST_SET)
NAMED_FEATURE = layout(name="u8", numeric="?")  # an attribute; its name's hash is 0 while the feature is free

_LEAST_DAYS = {TIME_OF_DAY: 2, HOUR_OF_WEEK: 14}
_MONDAY_HOURS = 72  # the epoch began on a Thursday
_EXPONENT_BIAS, _KEPT_BITS = 1023 - 64, 8  # numbers from 2^-64 to 2^64 keep eight bits of their fraction


class Attributes(NamedTuple):
    """Those of one batch."""

    names: Array  # hashes
    numeric: Array
    values: Array  # [attribute, row]
    places: Array  # of each among the named features, or -1 until it has one


def kinds_of(named: Array, span_seconds: float) -> Array:
    """Of the features so far. Until a cycle has come round a few times, it only tells new from old."""
    numeric = named["numeric"][named["name"] != 0]
    kinds = np.array([*_BUILT_IN_KINDS, *np.where(numeric, NUMBER, CATEGORY)], np.uint8)
    kinds[[feature for feature, days in _LEAST_DAYS.items() if not span_seconds >= days * 86_400]] = UNUSED
    return kinds


@inline
def _category_code(value: Hash) -> int:
    return signed(mix(value) >> index(48))


@inline
def _number_code(number: float) -> int:
    """It rises with the number."""
    size = (float_bits(abs(number)) >> (52 - _KEPT_BITS)) - (_EXPONENT_BIAS << _KEPT_BITS)
    size = min(max(size, 0), 0x7FFF)
    return 0 if math.isnan(number) else 0x8000 + (size if number > 0 else -size)


@inline
def describe_event(codes: Array, event: Record, vocabulary: Array) -> None:
    """Tokens are coded by their hashes, which outlast their ids."""
    previous = vocabulary[event.window[0]].hash
    codes[PREVIOUS] = _category_code(previous)
    codes[PREVIOUS_TWO] = _category_code(mix(previous) + vocabulary[event.window[1]].hash)
    codes[MEMBERS] = _category_code(event.members)
    codes[LENGTH] = 0 if event.own_stream else min(event.length + 1, 0xFFFF)
    bit = (signed(event.text >> index(48)) * 16 * (FIRST_ATTRIBUTE - FIRST_SET)) >> 16
    codes[index(FIRST_SET + (bit >> 4))] |= 1 << (bit & 15)


@inline
def describe_time(codes: Array, stamp: Record) -> None:
    codes[GAP], codes[AGE] = _number_code(stamp.gap), _number_code(stamp.age)
    if math.isnan(stamp.time):
        codes[TIME_OF_DAY] = codes[HOUR_OF_WEEK] = 0
    else:
        quarters = math.floor(stamp.time * (1 / 900))
        codes[TIME_OF_DAY] = 1 + quarters % (4 * 24)
        codes[HOUR_OF_WEEK] = 1 + ((quarters >> 2) + _MONDAY_HOURS) % (7 * 24)


@inline
def describe_attributes(codes: Array, named: Array, attributes: Attributes, row: int, learn: bool) -> None:
    """A key keeps each attribute's last value. The first attributes to have a value get the features."""
    for attribute in range(len(attributes.names)):
        value, place = attributes.values[attribute, row], attributes.places[attribute]
        if value == MISSING:
            continue
        if place < 0:
            name, place = attributes.names[attribute], 0
            while place < len(named) and named[place].name != 0 and named[place].name != name:
                place += 1
            if place < len(named) and named[place].name == 0:
                if learn:
                    named[place].name, named[place].numeric = name, attributes.numeric[attribute]
                else:
                    place = len(named)
            attributes.places[attribute] = place
        if place < len(named):
            number = bits_float(signed(value))
            code = _number_code(number) if attributes.numeric[attribute] else _category_code(value)
            codes[index(FIRST_ATTRIBUTE + place)] = code
