"""One event's path through the timing part: the clock, the wait that it ends, and the wait that it starts."""

import math
from typing import NamedTuple

from reverie.substrate.compiled import Array, Record, gil_kernel, index, inline, kernel, signed
from reverie.substrate.stream.rows import END_ID
from reverie.substrate.timing.features import (
    FEATURES,
    Attributes,
    describe_attributes,
    describe_event,
    situation_of,
)
from reverie.substrate.timing.profiles import (
    NO_PROFILE,
    find_profile,
    forecast,
    learn_duration,
    learned_share,
    random_share,
    use_profile,
)
from reverie.substrate.timing.samples import settle_samples, take_sample
from reverie.substrate.timing.state import NEVER, NO_TIMER, REMAINING, RUNNING, WAIT, TimingTables
from reverie.substrate.timing.timers import (
    MAX_ALLOWANCE,
    Timers,
    expire,
    limit_seconds,
    note_departure,
    set_due,
)

_MAX_BEHIND = 1024  # when this many events in a row are older than the clock, it was the clock that was wrong
_LEAP_SECONDS = 180 * 86_400.0  # one time this far ahead is likelier a wrong year, so it takes two
_FOR_WAIT, _FOR_SAMPLE, _FOR_NUMBERS = range(3)


class Inputs(NamedTuple):
    """A stride. The sources and the attributes' values are those of its whole batch."""

    events: Array
    stamps: Array
    first: int
    sources: Array
    attributes: Attributes


@inline
def _move_clock(head: Record, time: float) -> None:
    leaping = time - head.clock > _LEAP_SECONDS and head.clock > NEVER and not head.leaping
    head.leaping = leaping
    if not leaping and (time >= head.clock or head.behind >= _MAX_BEHIND):
        head.clock, head.behind = time, 0
    else:
        head.behind += 1


@inline
def _open_key(key: Record) -> None:
    key.token = key.source = key.last_sample = 0
    key.time, key.due, key.age_seconds = NEVER, 0.0, 0.0
    key.timed = key.sampled = False
    for at in range(FEATURES):
        key.codes[at] = 0


@inline
def _end_wait(tables: TimingTables, key: Record, seconds: float) -> None:
    head, place = tables.head[0], find_profile(tables.profiles, key.token)
    if head.learn and place != NO_PROFILE:
        note_departure(tables.profiles[index(place)], key, seconds, head.clock, head.normal)
    chance, share = random_share(head, signed(_FOR_WAIT)), learned_share(tables.profiles, place, signed(WAIT))
    if head.learn and chance < share:
        learn_duration(tables, place, signed(WAIT), situation_of(key, head), seconds, chance / share)


@inline
def _can_be_overdue(profile: Record, event: Record) -> bool:
    """A log's own stream is left to the alerts on silence, and nothing is awaited after a final token."""
    return bool(not event.own_stream and (profile.waits or not profile.ends))


@kernel
def observe(
    tables: TimingTables,
    timers: Timers,
    inputs: Inputs,
    next_seconds: Array,
    remaining_seconds: Array,
    start: int,
    stop: int,
    key_budget: float,
) -> tuple[int, int]:
    """Take the rows from `start` to `stop`, but halt before one at whose time keys are overdue.

    Returns where it halted, and how many they are. The seconds are by event of the batch, or empty.
    """
    head, profiles = tables.head[0], tables.profiles
    for at in range(start, stop):
        event, stamp = inputs.events[index(at)], inputs.stamps[index(at)]
        key, time, number = tables.keys[event.key_row], stamp.time, inputs.first + at
        if not math.isnan(time):
            _move_clock(head, time)
            if time == head.clock and timers.earliest[1] <= time:
                overdue = expire(timers, tables.keys, profiles, tables.head)
                if overdue:
                    return at, overdue
        elif head.clock == NEVER:
            continue
        head.events += head.learn

        if event.fresh:
            _open_key(key)
            head.allowance = min(head.allowance + key_budget * head.learn, MAX_ALLOWANCE)
        elif time < key.time and key.time <= head.clock:  # a late event says nothing of how long things take
            time = math.nan
        ends = event.token == END_ID
        if key.timed and stamp.gap >= 0 and (time > key.time or (time == key.time and not ends)):
            _end_wait(tables, key, time - key.time)
        key.timer, key.missed, due = NO_TIMER, 0, math.inf

        if ends:
            place = find_profile(profiles, key.token)
            if head.learn and place != NO_PROFILE:
                profiles[index(place)].ends = True
            # An END with no time, such as a time-out's, is taken to be at the key's last event.
            settle_samples(tables, key, key.time if math.isnan(time) and key.timed else time)
        else:
            key.token, key.source = event.text, inputs.sources[index(min(number, len(inputs.sources) - 1))]
            key.timed, key.sampled = not math.isnan(time), False
            if key.timed:
                key.time, key.age_seconds = time, stamp.age if stamp.age >= 0 else key.age_seconds
            place = use_profile(profiles, event.text, head)
            describe_event(key, event, tables.vocabulary, time, stamp.gap)
            chance = random_share(head, signed(_FOR_NUMBERS))
            describe_attributes(key, head, tables.named, inputs.attributes, number, chance)
            chance = random_share(head, signed(_FOR_SAMPLE))
            aged = key.timed and not event.resumed  # a key that was dropped for space has lost its start
            if aged and head.learn and chance < learned_share(profiles, place, signed(REMAINING)):
                take_sample(tables, key, event.key, chance)
            profile = profiles[place]
            if key.timed and key_budget and place != NO_PROFILE and _can_be_overdue(profile, event):
                key.timer = RUNNING
                key.due = due = head.clock + limit_seconds(profile)
        set_due(timers, signed(event.key_row), due)

        if len(next_seconds):
            if ends:
                for percentile in range(remaining_seconds.shape[1]):
                    remaining_seconds[number, percentile] = 0.0
            else:
                forecast(tables, key, next_seconds[number], remaining_seconds[number])
    return stop, 0


@gil_kernel
def forecast_keys(tables: TimingTables, rows: Array, next_seconds: Array, remaining_seconds: Array) -> None:
    """A row below 0 is of a key that is not open."""
    for at in range(len(rows)):
        if rows[at] >= 0:
            forecast(tables, tables.keys[rows[at]], next_seconds[at], remaining_seconds[at])
