"""The stream's time: which of the events' times to believe, and each key's gaps and age."""

import numpy as np

from reverie.substrate.compiled import Array, Record, gil_kernel, index, inline, layout

# What is known of one event's time. Each is NaN if it is not.
STAMP = layout(
    time="f8",
    gap="f8",  # seconds since its key's last event with a time; unknown if it came late
    age="f8",  # seconds since its key's first
)
KEY_TIMES = layout(first="f8", last="f8", known="?")
CLOCK = layout(
    now="f8",  # the last time that was believed
    believed="i8",  # how many were
    rival="f8",  # the last that was too far from `now`...
    rivals="i8",  # ...and how many in a row were near that one
)

_YEAR = 366 * 86_400.0
_EARLIEST, _LATEST = -270 * _YEAR, 230 * _YEAR  # about 1700 and 2200
MAX_LEAP_SECONDS = 10 * _YEAR
_ENOUGH_RIVALS = 8  # then it was the clock that was wrong


@inline
def _believe(clock: Record, time: float) -> bool:
    if not _EARLIEST < time < _LATEST:
        return False
    if clock.believed and abs(time - clock.now) > MAX_LEAP_SECONDS:
        if abs(time) < _YEAR:  # a clock that was never set counts from 1970
            return False
        clock.rivals = clock.rivals + 1 if abs(time - clock.rival) <= MAX_LEAP_SECONDS else 1
        clock.rival = time
        if clock.rivals < min(_ENOUGH_RIVALS, clock.believed) and abs(clock.now) >= _YEAR:
            return False
    clock.now, clock.believed, clock.rivals = time, clock.believed + 1, 0
    return True


@inline
def _span(seconds: float) -> float:
    return seconds if 0.0 <= seconds <= MAX_LEAP_SECONDS else np.nan


@gil_kernel
def stamp(clocks: Array, key_times: Array, rows: Array, times: Array, stamps: Array) -> None:
    """`times` are those of the rows, or empty if they have none."""
    for at in range(len(rows)):
        key, result = key_times[index(rows[at].key_row)], stamps[at]
        if rows[at].fresh:
            key.first, key.last, key.known = 0.0, 0.0, False
        result.time = result.gap = result.age = np.nan
        if len(times) and _believe(clocks[0], times[at]):
            time = result.time = times[at]
            if key.known:
                result.gap = _span(time - key.last)
            if not key.known or abs(time - key.first) > MAX_LEAP_SECONDS:
                key.first = time
            key.last, key.known, result.age = time, True, _span(time - key.first)


def advance(clock: Record, time: float) -> bool:
    """Whether this time is believed. It is not if it is absurd or past, or if no event has had a time."""
    if believed := bool(clock["believed"] and 0 <= time - clock["now"] <= MAX_LEAP_SECONDS):
        clock["now"] = time
    return believed
