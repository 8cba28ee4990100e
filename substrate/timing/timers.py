"""A timer for each open key, which runs out when the key has waited far longer than is normal.

Not every key that runs out of time is overdue: in a live log, a finished request gets no END until it times
out. So a token is trusted only while nearly all keys do move on from it.
"""

import math

from reverie.substrate.arithmetic import Hash
from reverie.substrate.compiled import (
    Array,
    Bundle,
    Record,
    gil_kernel,
    index,
    inline,
    layout,
    routine,
    signed,
)

# A timer runs for some times the longest normal wait: the more, the further that lies above the median.
_LEAST_MARGIN, _MAX_MARGIN = 3.0, 12.0
_LEAST_SECONDS = 2.0  # since many logs give only whole seconds
_WARM_UP_WAITS = 30
_PEOPLE_SECONDS, _WEEK_SECONDS = 12 * 3600.0, 8 * 86_400.0  # waits this long must have met a weekend first
_FORGIVEN_SHARE = 0.03  # of a trusted token's keys that never move on
_LATE_SHARE = 0.1  # of all keys wait longer than the 90th percentile
_STARTS_WITH_NO_END = 4  # after more than these, ENDs are probably being held back
_RECENT_WAITS = 2048  # counts are halved at this many
_LONGEST_FADING = 1 - 1 / 4096  # for each wait, so that one long wait is not the standard for ever
_STOP_LIMITS = 10  # a stop of all keys that lasts this many timers is a lasting change
_USUAL_STEP = 1 / 64  # the usual wait moves this much towards each new one, and more at first
MAX_ALLOWANCE = 30.0

NO_PROFILE = -1
PLACES = 8  # where a token's profile may be
_MAX_USES = 1000  # so that a token that was once common can give way

HEAD = layout(
    clock="f8",  # the latest time
    starts="i8",  # how many keys have begun since one last had its END
    leaping="?",  # the last time was far ahead of the clock
    behind="i8",  # how many events in a row were older than the clock
    allowance="f8",  # how many more overdue keys the alert budget covers
    learn="?",  # as of the last event, for when time passes without one
    normal="?",
    source="u8",
)
# What is known of the waits after one token.
PROFILE = layout(
    token="u8",  # its hash
    uses="i8",  # 0 if the profile is free
    ends="?",  # a key has ended right after it
    waits="f8",  # how many keys have moved on from it of late
    misses="f8",  # how many ran out of time and have not moved on
    instant_ends="f8",  # how many had their END at the same time as the token
    first_time="f8",
    latest_left="f8",  # when the latest key came that has moved on since
    stopped="?",  # a key has run out of time, and none has moved on since
    stop_charged="?",  # to the allowance
    longest_seconds="f8",  # about the longest normal wait
    longest_time="f8",  # when an overdue wait last raised that
    usual_seconds="f8",  # about the median wait
)

NO_TIMER, RUNNING, PAUSED = range(3)
ALONE, TOGETHER = 1, 2
KEY_TIMING = layout(
    token="u8",  # the hash of its last
    source="u8",
    time="f8",  # of its last event that had one
    due="f8",
    deadline="f8",  # 0 if it has none
    timed="?",  # its last event had a time
    learned="?",  # and was learned
    timer="u1",
    missed="u1",  # whether it has run out of time: ALONE, or TOGETHER with all keys at its token
)


class Watch(Bundle):
    head: Array
    profiles: Array
    keys: Array


class Timers(Bundle):
    """An index of the keys' running timers. It follows from the keys, and is not stored."""

    earliest: Array  # a binary tree with its root at 1; its second half has each key row's due time, or inf
    fallen: Array  # key rows whose timers have just run out


@inline
def find_profile(profiles: Array, token: Hash) -> int:
    for step in range(PLACES):
        place = (signed(token >> index(1)) + step) & (len(profiles) - 1)
        if profiles[index(place)].token == token and profiles[index(place)].uses:
            return place
    return NO_PROFILE


@routine
def _claim(profiles: Array, token: Hash, time: float) -> int:
    """Each refusal wears down the least used profile in the way."""
    weakest = NO_PROFILE
    for step in range(PLACES):
        place = (signed(token >> index(1)) + step) & (len(profiles) - 1)
        if weakest == NO_PROFILE or profiles[place].uses < profiles[weakest].uses:
            weakest = place
    profile = profiles[weakest]
    if profile.uses > 1:
        profile.uses -= 1
        return NO_PROFILE
    profile.token, profile.uses, profile.first_time = token, 1, time
    profile.ends = profile.stopped = profile.stop_charged = False
    profile.waits = profile.misses = profile.instant_ends = profile.latest_left = 0.0
    profile.longest_seconds = profile.longest_time = profile.usual_seconds = 0.0
    return weakest


@inline
def use_profile(profiles: Array, token: Hash, head: Record) -> int:
    place = find_profile(profiles, token)
    if head.learn and place == NO_PROFILE:
        return _claim(profiles, token, head.clock)
    if head.learn:
        profiles[index(place)].uses = min(profiles[index(place)].uses + 1, _MAX_USES)
    return place


@inline
def set_due(timers: Timers, row: int, due: float) -> None:
    earliest, node = timers.earliest, index(len(timers.earliest) // 2 + row)
    while node and earliest[node] != due:
        earliest[node] = due
        due = min(due, earliest[node ^ index(1)])
        node >>= index(1)


@inline
def limit_seconds(profile: Record) -> float:
    longest, usual = profile.longest_seconds, profile.usual_seconds
    margin = min(max(math.sqrt(longest / usual), _LEAST_MARGIN), _MAX_MARGIN) if usual > 0 else _MAX_MARGIN
    return float(max(margin * longest, _LEAST_SECONDS))


@inline
def _is_young(profile: Record, clock: float) -> bool:
    """Until a token has been known for a while, those who stay at it have had no time to show."""
    limit = limit_seconds(profile)
    needed = max(2 * limit, _WEEK_SECONDS * (limit > _PEOPLE_SECONDS))
    return bool(profile.waits < _WARM_UP_WAITS or clock - profile.first_time < needed)


@inline
def _is_trusted(profile: Record, clock: float) -> bool:
    return bool(not _is_young(profile, clock) and profile.misses <= 1 + _FORGIVEN_SHARE * profile.waits)


@inline
def _may_lack_its_end(profile: Record, head: Record) -> bool:
    """An export's latest keys are kept open, even where others ended at once. Then no key ends at all."""
    return bool(profile.instant_ends > _FORGIVEN_SHARE * profile.waits and head.starts > _STARTS_WITH_NO_END)


@inline
def nearly_all_move_on(profile: Record) -> bool:
    """Where they do not, a key that waits may just be over, so that no wait is late."""
    return bool(profile.waits > 0 and profile.misses <= 1 + _LATE_SHARE * profile.waits)


@inline
def note_departure(profile: Record, key: Record, seconds: float, clock: float, normal: bool) -> None:
    """A key has moved on from the profile's token after this wait."""
    longest, usual = profile.longest_seconds * _LONGEST_FADING, profile.usual_seconds
    factor = 1 + max(4 / (profile.waits + 1), _USUAL_STEP)
    highest = max(usual * factor, seconds * _USUAL_STEP**2) if profile.waits else seconds
    profile.usual_seconds = min(max(seconds, usual / factor), highest)
    if key.missed:  # its source may be read late, and it is by the clock that timers run
        seconds = max(seconds, clock - key.time)
    if seconds <= limit_seconds(profile) or normal or not _is_trusted(profile, clock):
        longest = max(longest, seconds)
    else:
        # The many late keys of one outage count once. If they keep coming, they soon become normal.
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
        profile.instant_ends /= 2


@inline
def _note_miss(profile: Record, key: Record) -> None:
    """Keys that a later one has overtaken count one by one. A stop of all of them counts once."""
    together = 0 <= key.time - profile.latest_left < _STOP_LIMITS * limit_seconds(profile)
    key.missed = TOGETHER if together else ALONE
    if not (together and profile.stopped):
        profile.misses += 1.0
    profile.stopped |= together


@gil_kernel
def expire(watch: Watch, timers: Timers) -> int:
    """Deal with the timers that the clock has passed. Returns how many keys are overdue: see `fallen`.

    Nothing may depend on the order of key rows, which saving changes. So it counts first, and then judges.
    """
    head, profiles, keys = watch.head[0], watch.profiles, watch.keys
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
        # While other events are only scored, the keys that were left open by what was learned cannot move on.
        left_behind = key.learned and not head.learn and key.source != head.source
        is_excused = left_behind or _may_lack_its_end(profile, head)
        if affordable and _is_trusted(profile, clock) and not is_excused:
            timers.fallen[overdue] = timers.fallen[at]
            overdue += 1
            if key.missed == ALONE or (key.missed == TOGETHER and not profile.stop_charged):
                head.allowance = max(head.allowance - 1.0, 0.0)
            profile.stop_charged |= key.missed == TOGETHER
    return overdue
