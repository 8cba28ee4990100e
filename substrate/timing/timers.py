"""A timer for each open key, which runs out when the key has waited far longer than is normal.

Not every key that runs out of time is overdue: in a live log, a finished request gets no END until it times
out. So a token is trusted only while nearly all keys do move on from it.
"""

import math

from reverie.substrate.compiled import Array, Bundle, Record, gil_kernel, index, inline
from reverie.substrate.timing.distribution import MIDDLE
from reverie.substrate.timing.profiles import NO_PROFILE, find_profile
from reverie.substrate.timing.state import ALONE, NO_TIMER, TOGETHER, WAIT

# A timer runs for some times the longest normal wait: the more, the further that lies above the median.
_LEAST_MARGIN, _MAX_MARGIN = 3.0, 12.0
_LEAST_SECONDS = 2.0  # since many logs give only whole seconds
_WARM_UP_WAITS = 30
_FORGIVEN_SHARE = 0.03  # of a trusted token's keys that never move on
_RECENT_WAITS = 2048  # counts are halved at this many
_LONGEST_FADING = 1 - 1 / 4096  # for each wait, so that one long wait is not the standard for ever
_STOP_LIMITS = 10  # a stop of all keys that lasts this many timers is a lasting change
MAX_ALLOWANCE = 30.0


class Timers(Bundle):
    """An index of the keys' running timers. It follows from the keys, and is not stored."""

    earliest: Array  # a binary tree with its root at 1; its second half has each key row's due time, or inf
    fallen: Array  # key rows whose timers have just run out


@inline
def set_due(timers: Timers, row: int, due: float) -> None:
    earliest, node = timers.earliest, index(len(timers.earliest) // 2 + row)
    while node and earliest[node] != due:
        earliest[node] = due
        due = min(due, earliest[node ^ index(1)])
        node >>= index(1)


@inline
def limit_seconds(profile: Record) -> float:
    longest, usual = profile.longest_seconds, profile.estimators[WAIT].durations.thresholds[MIDDLE]
    margin = min(max(math.sqrt(longest / usual), _LEAST_MARGIN), _MAX_MARGIN) if usual > 0 else _MAX_MARGIN
    return float(max(margin * longest, _LEAST_SECONDS))


@inline
def _is_young(profile: Record, clock: float) -> bool:
    """Until a token has been known for a while, those who stay at it have had no time to show."""
    return bool(profile.waits < _WARM_UP_WAITS or clock - profile.first_time < 2 * limit_seconds(profile))


@inline
def _is_trusted(profile: Record, clock: float) -> bool:
    return bool(not _is_young(profile, clock) and profile.misses <= 1 + _FORGIVEN_SHARE * profile.waits)


@inline
def note_departure(profile: Record, key: Record, seconds: float, clock: float, normal: bool) -> None:
    """A key has moved on from the profile's token after this wait."""
    longest = profile.longest_seconds * _LONGEST_FADING
    if key.missed:  # its source may be read late, and it is by the clock that timers run
        seconds = max(seconds, clock - key.time)
    if seconds <= limit_seconds(profile) or normal or not _is_trusted(profile, clock):
        longest = max(longest, seconds)
    else:
        # The many late keys of one outage count once. If they keep coming, they soon become normal.
        profile.overdue_seconds = seconds
        if key.time >= profile.longest_time:
            longest, profile.longest_time = max(2 * longest, _LEAST_SECONDS), clock
    counted = key.missed == ALONE or (key.missed == TOGETHER and profile.stopped)
    profile.longest_seconds, profile.stopped, profile.stop_charged = longest, False, False
    # The clock may have been set back.
    profile.latest_left = min(max(profile.latest_left, key.time), clock)
    profile.first_time, profile.longest_time = (
        min(profile.first_time, clock),
        min(profile.longest_time, clock),
    )
    profile.misses = max(profile.misses - counted, 0.0)
    profile.waits += 1.0
    if profile.waits >= _RECENT_WAITS:
        profile.waits, profile.misses = profile.waits / 2, profile.misses / 2


@inline
def _note_miss(profile: Record, key: Record) -> None:
    """Keys that a later one has overtaken count one by one. A stop of all of them counts once."""
    together = 0 <= key.time - profile.latest_left < _STOP_LIMITS * limit_seconds(profile)
    key.missed = TOGETHER if together else ALONE
    if not (together and profile.stopped):
        profile.misses += 1.0
    profile.stopped |= together


@gil_kernel
def expire(timers: Timers, keys: Array, profiles: Array, heads: Array) -> int:
    """Deal with the timers that the clock has passed. Returns how many keys are overdue: see `fallen`.

    Nothing may depend on the order of key rows, which saving changes. So it counts first, and then judges.
    """
    head = heads[0]
    earliest, leaves, clock, count = timers.earliest, len(timers.earliest) // 2, head.clock, 0
    while earliest[1] <= clock:
        node = 1
        while node < leaves:
            node = 2 * node + (earliest[2 * node] != earliest[node])
        key, due = keys[node - leaves], math.inf
        place = find_profile(profiles, key.token)
        if place != NO_PROFILE:
            profile = profiles[place]
            due = key.time + limit_seconds(profile)  # longer waits may have come since it was set
            if due <= clock:
                if head.learn and not key.missed:
                    _note_miss(profile, key)
                due = clock + max(clock - key.time, _LEAST_SECONDS) if _is_young(profile, clock) else math.inf
                timers.fallen[count] = node - leaves
                count += due == math.inf
        set_due(timers, node - leaves, due)
        if due < math.inf:
            key.due = due
        else:
            key.timer = NO_TIMER
    overdue, affordable = 0, head.allowance >= 1 and not head.normal
    for at in range(count):
        key = keys[timers.fallen[at]]
        profile = profiles[find_profile(profiles, key.token)]
        if affordable and _is_trusted(profile, clock):
            timers.fallen[overdue] = timers.fallen[at]
            overdue += 1
            if key.missed == ALONE or (key.missed == TOGETHER and not profile.stop_charged):
                head.allowance = max(head.allowance - 1.0, 0.0)
            profile.stop_charged |= key.missed == TOGETHER
    return overdue
