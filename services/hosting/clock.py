"""Carries a live stream's time on while no event comes, so that a silence can be noticed."""

import numpy as np

from reverie.substrate import AnySubstrate, Events

LEAST_DELAY_SECONDS = 1.5  # many logs give only whole seconds
_DELAY_MARGIN = 2.0  # times the longest delay seen of late
_DELAY_HALF_LIFE_SECONDS = 3600.0
MAX_DELAY_SECONDS = 600.0  # an event that is later than this is a stray, and no sign of buffering
_LONGEST_RECONNECT_SECONDS = 120.0  # gRPC's clients wait the longer the longer an outage lasts, up to this


def reconnect_seconds(outage_seconds: float) -> float:
    """How long senders may take to come back."""
    return min(max(outage_seconds, 0.0), _LONGEST_RECONNECT_SECONDS)


class LiveClock:
    """It runs behind by more than events have been late, as programs and shippers buffer their lines.

    `now` is always by `time.monotonic`, so the stream's own clock may be in any zone.
    """

    def __init__(self) -> None:
        self.latest: float | None = None  # the time of the last event...
        self._seen_at = 0.0  # ...and when it came
        self._delay = 0.0
        self._was_idle = False

    def restart(self, stream_time: float, outage_seconds: float, now: float) -> None:
        """Go on from where the stream stood, once its senders have had the time to come back."""
        self.latest, self._was_idle = stream_time, False
        self._seen_at = now + reconnect_seconds(outage_seconds)

    def note(self, events: Events, now: float) -> None:
        if events.times is None or not len(times := events.times[~np.isnan(events.times)]):
            return
        elapsed = max(now - self._seen_at, 0.0)
        self._delay *= 0.5 ** (elapsed / _DELAY_HALF_LIFE_SECONDS)
        if self.latest is not None and self._was_idle and elapsed:
            delay = self.latest + elapsed - float(times.min())
            self._delay = max(self._delay, delay if delay <= MAX_DELAY_SECONDS else 0.0)
        self.latest, self._seen_at, self._was_idle = float(times[-1]), now, False

    @property
    def _lag_seconds(self) -> float:
        return max(LEAST_DELAY_SECONDS, _DELAY_MARGIN * self._delay)

    def seconds_until(self, due: float, now: float) -> float:
        """How long it will take to reach that time of the stream, if no event comes."""
        return max(due - (self.latest or 0.0), 0.0) + self._lag_seconds - (now - self._seen_at)

    def shift(self, seconds: float) -> None:
        """Go on where `now` reads this much later. Nothing was waiting to be read meanwhile."""
        self._seen_at += seconds
        self._was_idle = True

    def due_time(self, substrate: AnySubstrate, now: float) -> float | None:
        """Nothing was waiting to be read `now`. Gives the time to advance to, if anything is due."""
        if self.latest is None:
            return None
        self._was_idle = True
        time = self.latest + now - self._seen_at - self._lag_seconds
        due = substrate.stats().due if time > self.latest else None
        return time if due is not None and due <= time else None
