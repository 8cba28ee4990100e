"""Tells whether a substrate is still being fed. One that is not has no incidents, and would look healthy."""

import math
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from reverie.clients.ui.access import SubstrateAccess
from reverie.clients.web.periods import HOUR, MINUTE, WEEK
from reverie.substrate.results import Service, Stats

_LEAST_QUIET_SECONDS = 20.0
_UNREAD_SECONDS = 5.0  # suffice if no instance is at work: each is silent, or its feed has ended
_UNKNOWN_PAUSE_SECONDS = 15.0  # of a stream that has no times, or too few events to tell
_PAUSES = 4  # a feed has stopped once it has been quiet for this many of its longer pauses
_SPANS = (5 * MINUTE, HOUR, 2 * WEEK)  # in which those are sought
_LEAST_BUSY_BUCKETS = 4


class Stopped(NamedTuple):
    """What is known of a feed that has stopped."""

    is_held: bool  # a server or a follower still has the substrate
    quiet_seconds: float | None
    last_time: float | None  # of its last event, as the stream dates it


class _Sighting(NamedTuple):
    """The last event came between the last look that found fewer tokens, and the first that found these."""

    tokens: int
    after: float
    before: float
    looked_at: float


class FeedWatch:
    """It goes by when events are seen to come, as a log's own times may be old or of another zone."""

    def __init__(self, access: SubstrateAccess, clock: Callable[[], float] = time.time) -> None:
        self._access, self._clock = access, clock
        self._sightings: dict[str, _Sighting] = {}

    def stopped(self, name: str, stats: Stats) -> Stopped | None:
        now, is_held = self._clock(), self._access.is_live(name)
        seen = self._look(name, stats.tokens, now)
        services = self._access.services(name, _SPANS[0])
        last_time = max((each.last_time for each in services if each.last_time), default=None)
        quiet = now - min(max(last_time or now, seen.after), seen.before)
        if not (is_held and stats.tokens):
            return Stopped(is_held, now - last_time if last_time and last_time < now else None, last_time)
        is_unread = bool(services) and not any(each.instances for each in services)
        is_overdue = quiet > _LEAST_QUIET_SECONDS and quiet > _PAUSES * self._pause_seconds(name)
        if is_overdue or (is_unread and quiet > _UNREAD_SECONDS):
            return Stopped(is_held, quiet, last_time)
        return None

    def _look(self, name: str, tokens: int, now: float) -> _Sighting:
        seen = self._sightings.get(name) or _Sighting(tokens, -math.inf, now, now)
        if tokens != seen.tokens:
            seen = _Sighting(tokens, seen.looked_at, now, now)
        self._sightings[name] = seen._replace(looked_at=now)
        return seen

    def _pause_seconds(self, name: str) -> float:
        for span in _SPANS:
            if pauses := _long_pauses(self._access.services(name, span)):
                return min(pauses)
        return _UNKNOWN_PAUSE_SECONDS


def _long_pauses(services: Sequence[Service]) -> list[float]:
    """For each service that has events enough, the time between busy buckets that one in ten exceeds."""
    busy = ([point.time for point in service.rate if point.value] for service in services)
    return [float(np.quantile(np.diff(times), 0.9)) for times in busy if len(times) >= _LEAST_BUSY_BUCKETS]
