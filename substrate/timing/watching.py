"""One event's path through the timers: the clock, the wait that it ends, and the wait that it starts."""

import math
from typing import NamedTuple

from reverie.substrate.compiled import Array, Record, index, inline, kernel, signed
from reverie.substrate.stream.rows import END_ID
from reverie.substrate.timing.precedents import NEVER
from reverie.substrate.timing.timers import (
    MAX_ALLOWANCE,
    NO_PROFILE,
    NO_TIMER,
    RUNNING,
    Timers,
    Watch,
    expire,
    find_profile,
    limit_seconds,
    note_departure,
    set_due,
    use_profile,
)

_MAX_BEHIND = 1024  # when this many events in a row are older than the clock, it was the clock that was wrong
_LEAP_SECONDS = 180 * 86_400.0  # one time this far ahead is likelier a wrong year, so it takes two


class Inputs(NamedTuple):
    """A stride. The sources are those of its whole batch."""

    events: Array
    stamps: Array
    first: int
    sources: Array
    deadlines: Array  # or empty


@inline
def _move_clock(head: Record, time: float) -> None:
    leaping = time - head.clock > _LEAP_SECONDS and head.clock > NEVER and not head.leaping
    head.leaping = leaping
    if not leaping and (time >= head.clock or head.behind >= _MAX_BEHIND):
        head.clock, head.behind = time, 0
    else:
        head.behind += 1


@inline
def _can_be_overdue(profile: Record, event: Record) -> bool:
    """A log's own stream is left to the alerts on silence, and nothing is awaited after a final token."""
    return bool(not event.own_stream and (profile.waits or not profile.ends))


@kernel
def observe(
    watch: Watch, timers: Timers, inputs: Inputs, start: int, stop: int, key_budget: float
) -> tuple[int, int]:
    """Take the rows from `start` to `stop`, but halt before one at whose time keys are overdue.

    Returns where it halted, and how many they are.
    """
    head, profiles = watch.head[0], watch.profiles
    for at in range(start, stop):
        event, stamp = inputs.events[index(at)], inputs.stamps[index(at)]
        key, time, number = watch.keys[event.key_row], stamp.time, inputs.first + at
        if math.isnan(time) and head.clock == NEVER:
            continue
        head.source = inputs.sources[index(min(number, len(inputs.sources) - 1))]
        if not math.isnan(time):
            _move_clock(head, time)
            if time == head.clock and timers.earliest[1] <= time:
                overdue = expire(watch, timers)
                if overdue:
                    return at, overdue

        if event.fresh:
            key.token = key.source = 0
            key.time, key.due, key.deadline, key.timed = NEVER, 0.0, 0.0, False
            head.allowance = min(head.allowance + key_budget * head.learn, MAX_ALLOWANCE)
        elif time < key.time and key.time <= head.clock:  # a late event says nothing of how long things take
            time = math.nan
        ends, place = event.token == END_ID, find_profile(profiles, key.token) if head.learn else NO_PROFILE
        if place != NO_PROFILE:
            profiles[index(place)].ends |= ends
            profiles[index(place)].instant_ends += ends and time == key.time
            if key.timed and stamp.gap >= 0 and (time > key.time or (time == key.time and not ends)):
                note_departure(profiles[index(place)], key, time - key.time, head.clock, head.normal)
        key.timer, key.missed, due = NO_TIMER, 0, math.inf

        head.starts = 0 if ends else head.starts + event.fresh
        if not ends:
            key.token, key.source, key.learned = event.text, head.source, head.learn
            key.timed = not math.isnan(time)
            if key.timed:
                key.time = time
            if len(inputs.deadlines) and math.isfinite(inputs.deadlines[index(at)]):
                key.deadline = inputs.deadlines[index(at)]
            place = use_profile(profiles, event.text, head)
            profile = profiles[place]
            if key.timed and key_budget and place != NO_PROFILE and _can_be_overdue(profile, event):
                key.timer = RUNNING
                key.due = due = head.clock + limit_seconds(profile)
        set_due(timers, signed(event.key_row), due)
    return stop, 0
