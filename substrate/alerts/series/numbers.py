"""What is usual for a number: a random sample of about its last hour, and the bounds that follow from it."""

import numpy as np

from reverie.substrate.alerts.series.state import HOUR, KNOWN_VALUES, SAMPLE_SIZE
from reverie.substrate.alerts.units import COUNTER, DURATION, PLAIN, SIZE
from reverie.substrate.arithmetic import GOLDEN, Hash, mix
from reverie.substrate.compiled import Record, index, inline, routine, signed

MAX_VALUE = 1e100  # larger ones count as this, so that sums and ranges stay finite
_READY_SAMPLES, _READY_SECONDS = 24, 30.0
FEW_SAMPLES = 5  # of a duration show what is far too slow
_MIN_SAMPLE_SPACING = 8.0  # in the end, so that a slow number remembers five hundred values
_SAMPLES_PER_REVIEW = 8
_MEMORY_VALUES = 256  # of how steady, noisy and rising it is
_GAUGE_GAP_SECONDS = 20.0  # at a quicker pace, one wild value is noise
_BEAT_TOLERANCE = 0.2  # a tenth of random gaps are this like the one before
_GAUGE_STEADINESS = 0.3
_MIN_RISES, _RISES_PER_FALL = 20.0, 30.0  # of a counter, which falls only when it is reset
# Sizes and durations vary by factors. A fall is seldom bad news, so it must be the larger.
_RISE_FACTOR, _FALL_FACTOR = 2.0, 3.0
# Any other number must be this many spreads outside its middle 80%. One that wanders goes further by chance.
_REACH, _WANDERING_REACH = 0.75, 3.0
_WANDERING_CROSSINGS = 0.2  # independent values cross their median half the time
_LEAST_SPREAD = 0.1  # of its size


@inline
def is_gauge(number: Record) -> bool:
    """Whether its values come on a slow, steady beat, so that each one counts."""
    return bool(number["steadiness"] >= _GAUGE_STEADINESS)


@inline
def is_repeat(number: Record, count: float, key: Hash, bits: Hash) -> bool:
    """A case's amount is one value, however many of its events state it. A number of one key has no cases."""
    if count == 0:
        number.first_key = key
    if not key or key == number.first_key or number.kind != PLAIN:
        return False
    at, known = key % index(KNOWN_VALUES), mix(key + bits)
    repeat, number.known[at] = number.known[at] == known, known
    return bool(repeat)


@inline
def arrive(number: Record, count: float, gap: float, key: Hash, raw: float) -> float:
    """Returns the value to judge: for a counter its rate, or NaN if it has none. `gap` is 0 with no times."""
    weight = 1.0 / min(count + 1.0, _MEMORY_VALUES)
    steady = (
        gap >= _GAUGE_GAP_SECONDS and abs(gap - number.gap) <= _BEAT_TOLERANCE * gap and key == number.key
    )
    number.steadiness += weight * (steady - number.steadiness)
    step, number.raw, number.gap, number.key = raw - number.raw, raw, gap, key
    if count and number.kind != DURATION and not number.counter:
        number.rises += (step > 0) - number.rises / _MEMORY_VALUES
        number.falls += (step < 0) - number.falls / _MEMORY_VALUES
        rising = number.rises >= max(_MIN_RISES, _RISES_PER_FALL * number.falls) and count < _MEMORY_VALUES
        # Memory that only grows is a leak, and no counter.
        if number.kind == COUNTER or (rising and (number.kind != SIZE or not is_gauge(number))):
            number.counter, number.ready, number.sampled = True, False, 0
            for view in range(len(number.view_counts)):
                number.view_counts[view] = 0
    if number.counter:
        is_rate = step >= 0 and gap > 0 and (number.kind == COUNTER or is_gauge(number))
        return min(step / gap, MAX_VALUE) if is_rate else np.nan
    return np.nan if number.kind == COUNTER else raw


@inline
def follow(number: Record, count: float, value: float) -> None:
    weight = 1.0 / min(max(count - 1.0, 1.0), _MEMORY_VALUES)
    if number.sampled:
        number.jitter += weight * (abs(value - number.latest) - number.jitter)
        crossed = (value > number.median) != (number.latest > number.median)
        number.crossings += weight * (crossed - number.crossings)
    number.latest = value


@routine
def take_sample(number: Record, count: float, clock: float) -> None:
    if number.sampled == 0:
        number.sample_count, number.sample_time = count, clock
    # It replaces a random sample, and slides to its place in the order.
    random, sample, value = mix(np.uint64(count) * GOLDEN), number.sample, number.latest
    size = min(number.sampled + 1, SAMPLE_SIZE)
    at = number.sampled if number.sampled < SAMPLE_SIZE else signed(random % np.uint64(SAMPLE_SIZE))
    while at > 0 and sample[index(at - 1)] > value:
        sample[index(at)] = sample[index(at - 1)]
        at -= 1
    while at + 1 < size and sample[index(at + 1)] < value:
        sample[index(at)] = sample[index(at + 1)]
        at += 1
    sample[index(at)] = value
    number.median = sample[index(size // 2)]
    number.sampled += 1

    # The spacing is random too, or it could keep step with a pattern in the values.
    seconds, even = clock - number.sample_time, (count - number.sample_count) / SAMPLE_SIZE
    spacing = max(even * HOUR / max(seconds, HOUR), min(even, _MIN_SAMPLE_SPACING))
    number.until_sample = int(max(2 * spacing - 1, 0.0) * signed(random >> np.uint64(48)) / (1 << 16))
    is_due = not number.ready or number.sampled % _SAMPLES_PER_REVIEW == 0
    if (
        is_due
        and number.sampled >= (FEW_SAMPLES if number.kind == DURATION else _READY_SAMPLES)
        and seconds >= _READY_SECONDS
    ):
        number.ready = True
        _set_bounds(number, size)


@inline
def _set_bounds(number: Record, size: int) -> None:
    median, least = number.median, number.sample[0]
    low, high = number.sample[index(size // 10)], number.sample[index(size - 1 - size // 10)]
    if number.kind in (SIZE, DURATION) and least >= 0 and not number.counter:
        number.high = max(_RISE_FACTOR * median, 1.5 * high) + number.noise
        number.low = min(max(median - number.noise, 0.0) / _FALL_FACTOR, low)
        if size < _READY_SAMPLES:  # so few may have missed much
            number.high, number.low = _FALL_FACTOR * number.sample[index(size - 1)] + number.noise, 0.0
    else:
        wandering = number.crossings < _WANDERING_CROSSINGS
        reach = max(high - low, _LEAST_SPREAD * abs(median)) * (_WANDERING_REACH if wandering else _REACH)
        number.high, number.low = high + reach, low - reach
        if least > 0 and not wandering:
            number.low = max(number.low, min(median / _FALL_FACTOR, low))
