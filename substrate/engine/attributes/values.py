"""What a key remembers of its events: one 32-bit value for each column. They are part of the storage format.

The first columns are made from times, and the rest are attributes. A value is 0 until one is given. Its high
bits are a category's hash, or a number in a form that sorts as numbers do. Its low bits are flags.
"""

import numpy as np

from reverie.substrate.arithmetic import Hash
from reverie.substrate.compiled import Array, Record, bits_float, index, inline, real, signed
from reverie.substrate.part import MISSING

# A burst is a run of a key's events that came at once, and a pause is the gap before one.
TIME_NAMES = ("gap", "last pause", "key's age", "hour", "weekday", "burst size")
GAP, PAUSE, AGE, HOUR, WEEKDAY, BURST = range(6)
FIRST_ATTRIBUTE = len(TIME_NAMES)
COLUMNS = FIRST_ATTRIBUTE + 64
_LEAST_PAUSE_SECONDS = 1.0  # many sources tell time no more finely

GIVEN = 1  # the key's last event had this value, and did not just leave it standing
CHANGED = 2  # the last event changed it from another
_CHANGED_EARLIER = 4 | 8  # each of the two events before did
FLAGS = GIVEN | CHANGED | _CHANGED_EARLIER
BODY = 0xFFFFFFFF ^ FLAGS
STEP = FLAGS + 1  # from one body to the next

_SIGN = 1 << 31
_HOUR_SECONDS, _DAY_HOURS, _WEEK_DAYS = 3600, 24, 7
_EPOCH_WEEKDAY = 3  # 1970 began on a Thursday, and Monday is 0


@inline
def _of_number(number: float) -> int:
    bits = signed(np.float32(number + 0.0).view(np.uint32))  # the sum turns -0 into 0
    return bits ^ (0xFFFFFFFF if bits & _SIGN else _SIGN)


def number_of(value: int) -> float:
    """The number that a value stands for, to about six digits."""
    bits = (value ^ _SIGN if value & _SIGN else ~value) & BODY
    return float(np.uint32(bits).view(np.float32))


def bodies_of(hashes: Array) -> Array:
    """Of categories, as `note_attribute` makes them."""
    bodies: Array = np.maximum(hashes >> np.uint64(32) & BODY, STEP)
    return bodies


@inline
def _give(values: Array, column: int, value: int) -> None:
    old, body = signed(values[index(column)]), max(value & BODY, STEP)
    values[index(column)] = (
        body | old & _CHANGED_EARLIER | GIVEN | CHANGED * ((body != old & BODY) & (old != 0))
    )


@inline
def age_flags(values: Array) -> None:
    """Call it for each event, before the event's own values are noted."""
    for column in range(len(values)):
        values[column] = values[column] & BODY | values[column] << 1 & _CHANGED_EARLIER


@inline
def burst_size(values: Array) -> int:
    """It is kept as a plain count."""
    return signed(values[BURST]) // STEP if values[BURST] & GIVEN else 1


@inline
def note_stamp(values: Array, stamp: Record, burst: int) -> None:
    """`burst` is the size of the key's burst before this event. A comparison with NaN is false."""
    if stamp.gap >= 0:
        _give(values, signed(GAP), _of_number(stamp.gap))
    if stamp.gap >= _LEAST_PAUSE_SECONDS:
        _give(values, signed(PAUSE), _of_number(stamp.gap))
    if stamp.age >= 0:
        _give(values, signed(AGE), _of_number(stamp.age))
    if stamp.time >= 0:
        hours = signed(stamp.time) // _HOUR_SECONDS
        _give(values, signed(HOUR), _of_number(real(hours % _DAY_HOURS)))
        _give(values, signed(WEEKDAY), _of_number(real((hours // _DAY_HOURS + _EPOCH_WEEKDAY) % _WEEK_DAYS)))
        _give(values, signed(BURST), STEP * (burst + 1 if stamp.gap < _LEAST_PAUSE_SECONDS else 1))


@inline
def note_attribute(values: Array, column: int, numeric: bool, given: Hash) -> None:
    """`given` is a category's hash, or the bits of a number."""
    if given != MISSING:
        value = _of_number(bits_float(signed(given))) if numeric else signed(given >> np.uint64(32))
        _give(values, column, value)
