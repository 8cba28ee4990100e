"""What is usual for a series: a random sample of about its last hour, and the bounds that follow from it."""

import numpy as np

from reverie.substrate.alerts.values.series import FALL, RECENT_VALUES, RISE, SAMPLE_SIZE, TAIL
from reverie.substrate.arithmetic import GOLDEN, log2, mix
from reverie.substrate.compiled import Record, index, inline, layout, routine, signed

# What an attribute's name says of it.
NUMBER, SIZE, DURATION, LABEL = range(4)
ATTRIBUTE = layout(
    name="u8",  # its hash
    column="i8",  # among the stride's attributes
    kind="i8",
    noise="f8",  # a change this small never matters
)

_READY_SAMPLES, _READY_SECONDS = 32, 30.0
_MEMORY_SECONDS = 3600.0  # short beside a day, so that the bounds follow a daily cycle
_MIN_SAMPLE_SPACING = 8.0  # in the end, so that a slow series remembers a thousand values
_SAMPLES_PER_REVIEW = 8
_FADING = 1 - 1 / 256  # for each sample

# Sizes and durations vary by factors. A fall is seldom bad news, so it must be the larger.
_RISE_FACTOR, _FALL_FACTOR = 2.0, 3.0
_TAIL_FACTOR, _TAIL_NOISES = 3.0, 20.0  # stalls of a few milliseconds come and go on any busy machine
# Any other number must be this many spreads outside its middle 80%. One that wanders goes further by chance.
_REACH, _WANDERING_REACH = 0.75, 3.0
_WANDERING_CROSSINGS = 0.2  # independent values cross their median half the time
_CONSTANT_SPREAD = 0.1  # of its size, for a number that has none
_MIN_RISES, _RISES_PER_FALL = 3.0, 30.0  # of a counter, which falls only when it is reset

_SHIFTED_SHARE = 0.8  # of values that are beyond the bound after a shift
_UNSEEN_SAMPLES = 3.0  # taken to be beyond a bound, as a small sample may have missed some
# These break even when a tenth of the values are in the tail, where about one in a hundred usually is.
_TAIL_GAIN_BITS, _TAIL_LOSS_BITS = 3.0, -0.35
NEVER = 1e300  # beyond every value


@routine
def take_sample(series: Record, attribute: Record, value: float) -> None:
    if series.sampled == 0:
        series.first_sample_count, series.first_sample_clock = series.count, series.clock
    else:
        series.rises = _FADING * series.rises + (value > series.last_sample)
        series.falls = _FADING * series.falls + (value < series.last_sample)
        previous = series.recent[index(series.count - 1) % index(RECENT_VALUES)]
        crossed = (value > series.median) != (previous > series.median)
        series.crossings += (crossed - series.crossings) / min(series.sampled, SAMPLE_SIZE)
    series.last_sample = value

    # It replaces a random sample, and slides to its place in the order.
    random, sample = mix(np.uint64(series.count) * GOLDEN), series.sample
    size = min(series.sampled + 1, SAMPLE_SIZE)
    at = series.sampled if series.sampled < SAMPLE_SIZE else signed(random % np.uint64(SAMPLE_SIZE))
    while at > 0 and sample[index(at - 1)] > value:
        sample[index(at)] = sample[index(at - 1)]
        at -= 1
    while at + 1 < size and sample[index(at + 1)] < value:
        sample[index(at)] = sample[index(at + 1)]
        at += 1
    sample[index(at)] = value
    series.median = sample[index(size // 2)]
    series.sampled += 1

    # The spacing is random too, or it could keep step with a pattern in the values.
    seconds = series.clock - series.first_sample_clock
    even = (series.count - series.first_sample_count) / SAMPLE_SIZE
    spacing = max(even * _MEMORY_SECONDS / max(seconds, _MEMORY_SECONDS), min(even, _MIN_SAMPLE_SPACING))
    series.until_sample = int(max(2 * spacing - 1, 0.0) * signed(random >> np.uint64(48)) / (1 << 16))
    if series.sampled >= _READY_SAMPLES and (not series.ready or series.sampled % _SAMPLES_PER_REVIEW == 0):
        series.rising = series.rises >= max(_MIN_RISES, _RISES_PER_FALL * series.falls)
        if seconds >= _READY_SECONDS:
            series.ready = True
            _set_bounds(series, attribute, size)


@inline
def _set_bounds(series: Record, attribute: Record, size: int) -> None:
    sample, median = series.sample, series.median
    least, most = sample[0], sample[index(size - 1)]
    series.low, series.high = sample[index(size // 10)], sample[index(size - 1 - size // 10)]
    series.bounds[TAIL], series.far_bounds[TAIL] = NEVER, NEVER
    if attribute.kind != NUMBER and least >= 0:
        upper, lower = _RISE_FACTOR * median + attribute.noise, (median - attribute.noise) / _FALL_FACTOR
        if attribute.kind == DURATION and size == SAMPLE_SIZE:
            usual_tail = max(_TAIL_FACTOR * series.high, _RISE_FACTOR * sample[SAMPLE_SIZE - 3])
            series.bounds[TAIL] = usual_tail + _TAIL_NOISES * attribute.noise
    else:
        wandering = series.crossings < _WANDERING_CROSSINGS
        spread = series.high - series.low if series.high > series.low else _CONSTANT_SPREAD * abs(median)
        reach = spread * (_WANDERING_REACH if wandering else _REACH)
        upper, lower = series.high + reach, series.low - reach
        if least > 0 and not wandering:
            upper, lower = min(upper, _RISE_FACTOR * median), max(lower, median / _FALL_FACTOR)
    # However wide the spread, at most about a seventh of the usual values are beyond a bound.
    upper, lower = max(upper, sample[index(size - 1 - size // 7)]), min(lower, sample[index(size // 7)])
    series.bounds[RISE], series.far_bounds[RISE] = upper, max(upper, most) + (most - least)
    series.bounds[FALL], series.far_bounds[FALL] = lower, min(lower, least) - (most - least)
    above, below = 0, 0
    for at in range(size):
        above += sample[index(at)] > upper
        below += sample[index(at)] < lower
    for shift in range(TAIL):
        share = ((above if shift == RISE else below) + _UNSEEN_SAMPLES) / (size + _UNSEEN_SAMPLES)
        series.gains[shift] = log2(_SHIFTED_SHARE / share)
        series.losses[shift] = log2((1 - _SHIFTED_SHARE) / (1 - share))
    series.gains[TAIL], series.losses[TAIL] = _TAIL_GAIN_BITS, _TAIL_LOSS_BITS
