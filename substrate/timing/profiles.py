"""Finds a token's profile, and teaches and consults its two estimators."""

import numpy as np

from reverie.substrate.arithmetic import Hash, mix
from reverie.substrate.compiled import Array, Record, index, inline, routine, signed
from reverie.substrate.timing.estimator import estimate, start, teach
from reverie.substrate.timing.features import Situation, situation_of
from reverie.substrate.timing.state import REMAINING, WAIT, TimingTables

NO_PROFILE = -1
PLACES = 8  # where a token's profile may be
_MAX_USES = 1000  # so that a token that was once common can give way
_RARE_UNTIL = 8  # durations; until then a token also teaches the shared profile

# A common token learns from a shrinking share of its events, which keeps learning cheap.
_ALL_UNTIL, _LEAST_SHARE = 3000, 1 / 8
# The remaining times of one key share one END, so they are weaker evidence than its waits.
_GAIN_COSTS = (0.02, 0.08)


@inline
def random_share(head: Record, purpose: int) -> float:
    """A number in [0, 1) that follows from the count of events."""
    return float(signed(mix(index(head.events << 2 | purpose)) >> index(11)) * 2.0**-53)


@inline
def find_profile(profiles: Array, token: Hash) -> int:
    for step in range(PLACES):
        place = (signed(token >> index(1)) + step) & (len(profiles) - 2)
        if profiles[index(place)].token == token and profiles[index(place)].uses:
            return place
    return NO_PROFILE


@routine
def _claim(profiles: Array, token: Hash, time: float) -> int:
    """Each refusal wears down the least used profile in the way."""
    weakest = NO_PROFILE
    for step in range(PLACES):
        place = (signed(token >> index(1)) + step) & (len(profiles) - 2)
        if weakest == NO_PROFILE or profiles[place].uses < profiles[weakest].uses:
            weakest = place
    profile = profiles[weakest]
    if profile.uses > 1:
        profile.uses -= 1
        return NO_PROFILE
    profile.token, profile.uses, profile.first_time = token, 1, time
    profile.ends = profile.stopped = profile.stop_charged = False
    profile.waits = profile.misses = profile.latest_left = 0.0
    profile.longest_seconds = profile.longest_time = profile.overdue_seconds = 0.0
    for target in range(2):
        profile.estimators[target].durations.seen = 0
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
def learned_share(profiles: Array, place: int, target: int) -> float:
    seen = profiles[place].estimators[target].durations.seen
    return float(min(max(_ALL_UNTIL / (seen + 1.0), _LEAST_SHARE), 1.0))


@routine
def learn_duration(
    tables: TimingTables, place: int, target: int, situation: Situation, seconds: float, chance: float
) -> None:
    head = tables.head[0]
    while True:
        profile = tables.profiles[place]
        estimator = profile.estimators[target]
        if estimator.durations.seen == 0:
            start(estimator, mix(profile.token + index(target)), _GAIN_COSTS[target])
        teach(tables.weights, estimator, situation, seconds, head.events, chance)
        if place == NO_PROFILE or estimator.durations.seen > _RARE_UNTIL:
            return
        place = NO_PROFILE  # as an index, the shared one


@routine
def forecast(tables: TimingTables, key: Record, waits: Array, remainders: Array) -> None:
    """Fill in the percentiles of an open key's two durations, given that it goes on. NaN is unknown."""
    place, situation = find_profile(tables.profiles, key.token), situation_of(key, tables.head[0])
    profile = tables.profiles[place]
    final = profile.ends and profile.estimators[WAIT].durations.seen == 0
    for target in range(2):
        seconds, estimator = remainders if target == REMAINING else waits, profile.estimators[target]
        if estimator.durations.seen == 0:
            estimator = tables.profiles[NO_PROFILE].estimators[target]
        if estimator.durations.seen and not final:
            estimate(tables.weights, estimator, situation, seconds)
        else:
            for at in range(len(seconds)):
                seconds[at] = 0.0 if final else np.nan
    for at in range(len(waits)):
        if remainders[at] < waits[at]:  # a key cannot end before its next event
            remainders[at] = waits[at]
