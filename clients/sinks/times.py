"""Epoch seconds, as they are written out: in UTC."""

import numpy as np
from numpy.typing import NDArray


def json_times(seconds: NDArray[np.float64]) -> list[str | None]:
    """RFC 3339, to the millisecond. NaN is None."""
    known = np.isfinite(seconds)
    milliseconds = np.round(1000 * np.where(known, seconds, 0)).astype("datetime64[ms]")
    return list(np.where(known, np.datetime_as_string(milliseconds, "ms", "UTC"), np.array(None)).tolist())


def json_time(seconds: float | None) -> str | None:
    return json_times(np.array([seconds], np.float64))[0]


def moment(seconds: float) -> str:
    return str(json_time(seconds))[:-5].replace("T", " ")
