"""Working hours: a clock that runs in the hours of the week when work is done, and else nearly stands."""

import numpy as np

from reverie.substrate.compiled import Array

_HOUR_SECONDS, _WEEK_HOURS = 3600.0, 7 * 24
_WEEK_SECONDS = _HOUR_SECONDS * _WEEK_HOURS
_HOURS = np.arange(_WEEK_HOURS + 1) * _HOUR_SECONDS
_LEAST_WEEKS = 2  # before that, a quiet hour may just not have come yet
_LEAST_UNEVENNESS = 2.0  # the variance of the hours' counts, over what chance would give
_IDLE_PACE = 0.01


class WorkingClock:
    """A whole week is as long on it as on any other."""

    def __init__(self, times: Array) -> None:
        """From the times at which work was done, in order."""
        counts = np.bincount((times // _HOUR_SECONDS).astype(np.int64) % _WEEK_HOURS, minlength=_WEEK_HOURS)
        is_uneven = counts.var() > _LEAST_UNEVENNESS * counts.mean()
        self.known = bool(is_uneven and times[-1] - times[0] >= _LEAST_WEEKS * _WEEK_SECONDS)
        pace = np.minimum(counts / max(counts.mean(), 1.0), 1.0) + _IDLE_PACE
        self._worked = np.append(0.0, pace.cumsum() / pace.sum() * _WEEK_SECONDS)

    def working_seconds(self, starts: Array, seconds: Array) -> Array:
        return _convert(starts % _WEEK_SECONDS, seconds, _HOURS, self._worked)

    def real_seconds(self, starts: Array, working: Array) -> Array:
        return _convert(
            np.interp(starts % _WEEK_SECONDS, _HOURS, self._worked), working, self._worked, _HOURS
        )


def _convert(starts: Array, seconds: Array, given: Array, wanted: Array) -> Array:
    """No time stays no time, and so does for ever."""
    passes = np.isfinite(seconds) & (seconds > 0)
    stops = starts + np.where(passes, seconds, 0.0)
    weeks = np.floor(stops / _WEEK_SECONDS) * _WEEK_SECONDS
    converted = weeks + np.interp(stops - weeks, given, wanted) - np.interp(starts, given, wanted)
    return np.where(passes, converted, seconds)
