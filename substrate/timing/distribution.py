"""A distribution, held as a sorted sample of its recent values. It needs no scale and no bins."""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils

from reverie.substrate.compiled import Record, index, inline, layout, operation, real, routine
from reverie.substrate.timing.lanes import LANES, load, reaching, total

KEPT_VALUES = 512
_LEAST_KEPT_SHARE = 1 / 8  # of the values offered, so that old ones give way

# The shares of values at or below each threshold. They crowd at the top, where errors cost most seconds.
LEVELS = np.array(
    [0.015, 0.04, 0.08, 0.14, 0.22, 0.32, 0.43, 0.54, 0.65, 0.75, 0.83, 0.89, 0.93, 0.96, 0.98, 0.992],
    np.float32,
)
MIDDLE = 7  # the lane nearest to the median

DISTRIBUTION = layout(seen="i8", thresholds=("f4", LANES), sample=("f4", KEPT_VALUES))


@operation(lambda array, places: types.void(array, places))
def _move(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Move items within an array of float32. `places` is (from, to, count)."""
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    source, target, count = cgutils.unpack_tuple(builder, arguments[1])
    cgutils.raw_memmove(builder, builder.gep(data, [target]), builder.gep(data, [source]), count, 4)
    return context.get_dummy_value()


@inline
def _size(distribution: Record) -> int:
    return int(min(distribution.seen, KEPT_VALUES))


@routine
def offer(distribution: Record, value: float, chance: float) -> None:
    """Count a value, and perhaps keep it in place of another. `chance` is a random number in [0, 1)."""
    sample, size, kept = distribution.sample, _size(distribution), np.float32(value)
    distribution.seen += 1
    if size < KEPT_VALUES:
        free, size = size, size + 1
    else:
        share = max(KEPT_VALUES / distribution.seen, _LEAST_KEPT_SHARE)
        if chance >= share:
            return
        free = min(int(chance / share * KEPT_VALUES), size - 1)
    # The free place moves to where the value belongs, which a binary search finds.
    place, step, filled = 0, KEPT_VALUES // 2, size - (distribution.seen <= KEPT_VALUES)
    while step:
        ahead = min(place + step, filled)
        place, step = ahead if ahead and sample[index(ahead - 1)] < kept else place, step // 2
    place += place < filled and sample[index(place)] < kept
    place -= place > free
    source, target = (free + 1, free) if free < place else (place, place + 1)
    _move(sample, (source, target, abs(place - free)))
    sample[index(place)] = kept
    for lane in range(LANES):
        distribution.thresholds[lane] = sample[index(int(LEVELS[lane] * size))]


@inline
def quantile(distribution: Record, level: float) -> float:
    """A new value is as likely to fall in any gap of the sample, which keeps a small sample honest."""
    last = _size(distribution) - 1
    place = min(max(level * (last + 2) - 1.0, 0.0), real(last))
    whole = int(place)
    below, above = real(distribution.sample[index(whole)]), distribution.sample[index(min(whole + 1, last))]
    return float(below + (place - whole) * (above - below))


@inline
def rank(distribution: Record, value: float) -> int:
    """How many of the thresholds lie below a value."""
    return LANES - int(total(reaching(load(distribution.thresholds), value)))
