"""Epoch seconds, as they are written out: in RFC 3339 and UTC, to the millisecond."""

import numpy as np
from numpy.typing import NDArray

_FIRST_SECOND, _LAST_SECOND = -62_135_596_800, 253_402_300_799  # of the years 1 and 9999


def milliseconds(seconds: NDArray[np.float64]) -> NDArray[np.datetime64]:
    """NaT for a time that is not known, or that RFC 3339 cannot spell."""
    known = (seconds >= _FIRST_SECOND) & (seconds < _LAST_SECOND)
    return np.round(1000 * np.where(known, seconds, np.nan)).astype("datetime64[ms]")


def json_times(seconds: NDArray[np.float64]) -> list[str | None]:
    spelled = np.datetime_as_string(milliseconds(seconds), timezone="UTC").tolist()
    return [None if time == "NaT" else time for time in spelled]


def json_time(seconds: float | None) -> str | None:
    return json_times(np.array([seconds], np.float64))[0]


def moment(seconds: float) -> str:
    """For people, to the second."""
    return (json_time(seconds) or "").partition(".")[0].replace("T", " ")
