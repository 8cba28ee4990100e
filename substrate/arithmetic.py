"""Hashing, logarithms and powers that give the same bits on every processor, as the C library's do not.

Stored templates are made of these hashes, so `mix` is part of the storage format.
"""

from typing import Any

import numpy as np

from reverie.substrate.compiled import bits_float, float_bits, inline

Hash = Any  # an unsigned 64-bit integer; numba would turn its sum with a signed one into a float

GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_HALF = np.uint64(32)


@inline
def mix(value: Hash) -> Hash:
    """Spread every bit of `value` over the result. No two values give the same one."""
    value = (value ^ (value >> _HALF)) * GOLDEN
    value = (value ^ (value >> _HALF)) * GOLDEN
    return value ^ (value >> _HALF)


@inline
def log2(value: float) -> float:
    """For a positive value, to about 1e-8."""
    exponent = (float_bits(value * 1.4142135623730951) >> 52) - 1023
    mantissa = bits_float(float_bits(value) - (exponent << 52))
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    square = ratio * ratio
    series = 1.0 + square * (1 / 3 + square * (1 / 5 + square * (1 / 7 + square * (1 / 9))))
    return float(exponent + 2.8853900817779268 * ratio * series)


@inline
def exp2(value: float) -> float:
    """Smooth and rising, to 0.3%: enough for weights that are normalised afterwards. Clamped to 2^±40."""
    shifted = min(max(value, -40.0), 40.0) + 1023.0
    whole = int(shifted)
    part = shifted - whole
    return float(bits_float(whole << 52) * (1.0 + part * (0.6565 + 0.3435 * part)))


@inline
def exp2_closely(value: float) -> float:
    """To about 1e-5."""
    shifted = min(max(value, -100.0), 100.0) + 1023.0
    whole = int(shifted)
    part = shifted - whole
    series = 1.0 + part * (0.6930321 + part * (0.2413798 + part * (0.0520324 + part * 0.0135557)))
    return float(bits_float(whole << 52) * series)


@inline
def half_octaves(value: float) -> int:
    """About 2·log2(value), rounded down, for a value of at least 1."""
    return int((float_bits(value) >> 51) - 2046)
