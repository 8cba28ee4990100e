"""Reads the numbers of a log's lines, at the places that `measures` found."""

import numpy as np
from numpy.typing import NDArray

from reverie.clients.formats.logs.byte_classes import SMALL, Bytes, Places
from reverie.substrate.compiled import Array, inline, kernel, signed

_ZERO, _NINE, _DOT, _COMMA, _COLON, _PLUS, _DASH, _E, _H, _M, _A, _Z, _SPACE = b"09.,:+-ehmaz "
_GROUP_BYTES = len(",000")
_MAX_FRACTION_DIGITS = 15  # a float holds no more


def read_numbers(text: bytes, places: Places, with_unit: NDArray[np.bool_]) -> NDArray[np.float64]:
    """NaN where the place is negative, or holds an id that only starts like a number."""
    numbers = np.empty(len(places))
    _read_numbers(np.frombuffer(text, np.uint8), places, with_unit, numbers)
    return numbers


@inline
def is_digit(byte: int) -> bool:
    return _ZERO <= byte <= _NINE


@inline
def read_digits(text: Bytes, at: int) -> tuple[float, int]:
    """Their value, and where they end. Every line ends with a newline, so they do."""
    value = 0.0
    while is_digit(text[at]):
        value = value * 10 + (text[at] - _ZERO)
        at += 1
    return value, at


@inline
def read_fraction(text: Bytes, start: int) -> tuple[float, int]:
    value, scale, at = 0.0, 1.0, start
    while is_digit(text[at]):
        if at - start < _MAX_FRACTION_DIGITS:
            value, scale = value * 10 + (text[at] - _ZERO), scale * 10
        at += 1
    return value / scale, at


@kernel
def _read_numbers(text: Bytes, places: Places, with_unit: Array, numbers: Array) -> None:
    for line in range(len(places)):
        at = signed(places[line])
        numbers[line] = _number(text, at, with_unit[line]) if at >= 0 and is_digit(text[at]) else np.nan


@inline
def _number(text: Bytes, at: int, with_unit: bool) -> float:
    """Before a unit, a comma is part of the number. `1h2m3s`, `2m 3s` and `1:02:03` are in seconds."""
    value = 0.0
    while True:
        part, at = read_digits(text, at)
        value += part
        if (
            with_unit
            and (text[at] == _H or text[at] == _M)
            and text[at + 1] == _SPACE
            and is_digit(text[at + 2])
        ):
            value, at = value * 60, at + 2
            continue
        if not (with_unit and text[at] >= _COMMA and is_digit(text[at + 1])):
            break
        if text[at] == _H or text[at] == _M or text[at] == _COLON:
            value *= 60
        elif text[at] == _COMMA and read_digits(text, at + 1)[1] - at == _GROUP_BYTES:
            value *= 1000
        else:
            break
        at += 1
    if text[at] == _DOT or (with_unit and text[at] == _COMMA):
        fraction, at = read_fraction(text, at + 1)
        value += fraction
    if text[at] | SMALL == _E and (text[at + 1] == _PLUS or text[at + 1] == _DASH):
        power, end = read_digits(text, at + 2)
        value, at = value * 10.0 ** (power if text[at + 1] == _PLUS else -power), end
    return value if with_unit or not _A <= text[at] | SMALL <= _Z else np.nan
