"""Finds that most of a series' values, or its slowest tenth, have moved beyond the usual.

Each shift has a CUSUM of whether values are beyond its bound. How far beyond hardly counts, so heavy tails
do no harm. Values of one second are not independent: one pause holds up every request in flight. So a second
can add only so much evidence, and a shift must last for several, whatever the rate.
"""

from reverie.substrate.alerts.values.series import BEGIN, END, FALL, RISE, SHIFTS, TAIL, TRAIL_POINTS
from reverie.substrate.compiled import Record, index, inline

Steps = tuple[float, float, float]  # a value's evidence in bits for a rise, a fall and a tail

_BITS_PER_SECOND = 8.0  # also the worth of a value that is far beyond anything usual
_BEGIN_BITS = 30.0  # by chance, about once in a billion values
_RECOVERY_BITS_PER_SECOND = 4.0
_RELAPSE_FACTOR = 2.0  # a shift that was only just clear must not end and begin by turns
_END_BITS, _TAIL_END_BITS = 12.0, 24.0  # most values are usual even while the tail is not
_DOUBT_BITS = 12.0  # from here on, values do not count as usual


@inline
def _step(series: Record, shift: int, beyond: bool, far: bool) -> float:
    gain, loss = series.gains[shift], series.losses[shift]
    return float(_BITS_PER_SECOND if far else gain if beyond else loss)


@inline
def steps_of(series: Record, value: float) -> Steps:
    bounds, far_bounds = series.bounds, series.far_bounds
    return (
        _step(series, index(RISE), value > bounds[RISE], value > far_bounds[RISE]),
        _step(series, index(FALL), value < bounds[FALL], value < far_bounds[FALL]),
        _step(series, index(TAIL), value > bounds[TAIL], value > far_bounds[TAIL]),
    )


@inline
def start_second(series: Record, value: float) -> None:
    series.second_end = series.clock + 1.0
    series.recovery_ceiling = series.recovery + _RECOVERY_BITS_PER_SECOND
    for shift in range(SHIFTS):
        series.ceilings[shift] = series.evidence[shift] + _BITS_PER_SECOND
    at = index(series.trail_count % TRAIL_POINTS)
    series.trail_clocks[at], series.trail_values[at] = series.clock, value
    series.trail_count += 1


@inline
def weigh_shifts(series: Record, steps: Steps) -> bool:
    """Returns whether the value is in doubt."""
    doubted = False
    for shift in range(SHIFTS):
        before = series.evidence[shift]
        if before == 0:
            series.doubt_clocks[shift], series.doubt_counts[shift] = series.clock, series.count - 1
            series.doubt_positions[shift] = series.position
        bits = series.evidence[shift] = min(max(before + steps[shift], 0.0), series.ceilings[shift])
        # What usual values have taken away must be earned again, or a spike in each second would add up.
        series.ceilings[shift] = min(series.ceilings[shift], bits + _BITS_PER_SECOND)
        if bits >= _DOUBT_BITS:
            doubted |= shift != TAIL or steps[shift] > 0
            if bits >= _BEGIN_BITS and not series.request:
                series.request, series.cause = BEGIN, shift
                series.began, series.first_count = series.doubt_clocks[shift], series.doubt_counts[shift]
                series.first_position = series.doubt_positions[shift]
    return doubted


@inline
def weigh_recovery(series: Record, steps: Steps) -> None:
    step = steps[series.cause]
    step *= _RELAPSE_FACTOR if step > 0 else 1.0
    series.recovery = min(max(series.recovery - step, 0.0), series.recovery_ceiling)
    if series.recovery >= (_TAIL_END_BITS if series.cause == TAIL else _END_BITS):
        series.request = END
