"""Round spans of time, such as hours or months, and their names. All are in UTC."""

from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from reverie.clients.blocks import counted

MINUTE, HOUR, DAY, WEEK = 60, 3600, 86_400, 604_800
MONTH, YEAR = 2_629_746, 31_556_952  # on average
_FIRST_MONDAY = 4 * DAY
_SIZES = (
    *(1, 2, 5, 10, 15, 30),
    *(MINUTE * minutes for minutes in (1, 2, 5, 10, 15, 30)),
    *(HOUR * hours for hours in (1, 2, 3, 6, 12)),
    *(DAY, 2 * DAY, WEEK, 2 * WEEK, MONTH, 3 * MONTH, 6 * MONTH),
    *(YEAR * years for years in (1, 2, 5, 10, 20, 50, 100, 500, 2000)),
)
_UNITS = {"year": YEAR, "month": MONTH, "week": WEEK, "day": DAY, "hour": HOUR, "minute": MINUTE, "second": 1}


class Periods(NamedTuple):
    edges: NDArray[np.float64]  # epoch seconds: where each starts, and where the last stops
    seconds: int  # about how long each is

    @property
    def name(self) -> str:
        """As in "each month" or "each 5 minutes"."""
        unit, size = next((unit, size) for unit, size in _UNITS.items() if self.seconds % size == 0)
        return counted(self.seconds // size, unit).removeprefix("1 ")


def periods(first: float, last: float, most: int) -> Periods:
    """The shortest round periods of which about `most` cover these times."""
    seconds = next((size for size in _SIZES if size * most >= last - first), _SIZES[-1])
    if seconds < MONTH:
        start = (first - _FIRST_MONDAY) // seconds * seconds + _FIRST_MONDAY
        return Periods(start + seconds * np.arange((last - start) // seconds + 2), seconds)
    step = seconds // MONTH
    low, high = np.array([first, last], "datetime64[s]").astype("datetime64[M]").astype(np.int64)
    months = np.arange(low - (low + 1970 * 12) % step, high + step + 1, step)
    return Periods(months.astype("datetime64[M]").astype("datetime64[s]").astype(np.float64), seconds)


def date_text(time: float, within_seconds: float = 1) -> str:
    """As closely as is needed to tell apart times that are this far apart."""
    when = datetime.fromtimestamp(time, UTC)
    if within_seconds >= MONTH:
        return f"{when:%Y}" if within_seconds >= YEAR else f"{when:%b %Y}"
    day = f"{when.day} {when:%b %Y}"
    return day if within_seconds >= DAY else f"{day} {clock_text(time, within_seconds)}"


def clock_text(time: float, within_seconds: float = 1) -> str:
    return f"{datetime.fromtimestamp(time, UTC):{'%H:%M' if within_seconds >= MINUTE else '%H:%M:%S'}}"


def tick_text(time: float, seconds: int) -> str:
    """Short, for an axis whose title gives the rest."""
    if seconds >= MONTH:
        return date_text(time, seconds)
    return date_text(time, DAY).rsplit(" ", 1)[0] if time % DAY == 0 else clock_text(time, seconds)


def axis_title(first: float, last: float, seconds: int) -> str:
    """What ticks that are this far apart leave out."""
    within = YEAR if seconds >= DAY else DAY
    ends = dict.fromkeys(date_text(time, within) for time in (first, last))
    return "" if seconds >= MONTH else " to ".join(ends) + ", UTC" * (seconds < DAY)


def span_text(first: float, last: float) -> str:
    if last - first >= 2 * DAY:
        return f"{date_text(first, DAY)} to {date_text(last, DAY)}"
    closely = 1 if last - first < HOUR else MINUTE
    stop = clock_text if first // DAY == last // DAY else date_text
    return f"{date_text(first, closely)} to {stop(last, closely)} UTC"


def round_unit(seconds: float) -> tuple[str, int]:
    """The name and size of the largest unit, up to days, of which these are at least two."""
    unit = next((unit for unit in ("day", "hour", "minute") if seconds >= 2 * _UNITS[unit]), "second")
    return unit, _UNITS[unit]
