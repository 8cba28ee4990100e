"""What logs and tables share of dates: the names of months and zones, and the way from numbers to a time."""

import math
import re
from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np

from reverie.substrate.columns import Numbers
from reverie.substrate.errors import InvalidInput

DAY_SECONDS, HOUR_SECONDS = 86_400, 3600
FIRST_YEAR, LAST_YEAR = 1700, 2200  # about all that 64 bits of nanoseconds hold
_LAST_SHORT_YEAR = 68  # 68 is 2068 and 69 is 1969, as in POSIX
_EPOCH = datetime(1970, 1, 1)
_STEP_SECONDS = 900  # clocks change at a quarter of an hour

ZONE_HOURS = {
    **{"UTC": 0, "UT": 0, "GMT": 0, "WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3},
    **{"SAST": 2, "MSK": 3, "HKT": 8, "SGT": 8, "AWST": 8, "JST": 9, "KST": 9, "ACST": 9.5, "ACDT": 10.5},
    **{"AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13, "BRT": -3, "EDT": -4, "EST": -5, "MDT": -6, "MST": -7},
    **{"PDT": -7, "PST": -8, "AKDT": -8, "AKST": -9, "HST": -10},
}
UNSURE_ZONES = ("CST", "CDT", "IST")  # each is several zones, or alternates with such a one
ZONE = "|".join(sorted([*ZONE_HOURS, *UNSURE_ZONES], key=len, reverse=True))

# In English, French, German, Spanish, Italian, Portuguese, Dutch, Swedish and Russian.
_MONTH_NAMES = [
    "january janvier januar jänner enero gennaio janeiro januari января январь",
    "february février februar febrero febbraio fevereiro februari февраля февраль",
    "march mars märz mrz marzo março maart mrt марта",
    "april avril abril aprile апреля апрель",
    "may mai mayo maggio maio mei maj мая май",
    "june juin juni junio giugno junho июня июнь",
    "july juillet juli julio luglio julho июля июль",
    "august août agosto augustus augusti августа",
    "september septembre septiembre settembre setembro сентября сентябрь",
    "october octobre oktober octubre ottobre outubro октября октябрь",
    "november novembre noviembre novembro ноября ноябрь",
    "december décembre dezember diciembre dicembre dezembro декабря декабрь",
]
_MONTHS = {
    name[:length]: number
    for number, names in enumerate(_MONTH_NAMES, 1)
    for name in names.split()
    for length in range(3, len(name) + 1)
    if name[:length] != "jui"  # juin or juillet
}
MONTH = (
    r"(?:Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|Aug(?:ust)?|Sep(?:t|tember)?"
    r"|Oct(?:ober)?|Nov(?:ember)?|Dec(?:ember)?)"
)
WEEKDAY = r"(?:Mon|Tues?|Wed(?:nes)?|Thu(?:rs?)?|Fri|Sat(?:ur)?|Sun)(?:day)?"
OTHER_WEEKDAY = (
    r"(?:Mo|Di|Mi|Do|Fr|Sa|So|(?i:lun|mar|mer|mié|jeu|jue|gio|ven|vie|sam|s[aá]b|dim|dom|seg|ter|qua|qui|sex"
    r"|пн|вт|ср|чт|пт|сб|вс))"  # noqa: RUF001
)
# As in `2026年3月2日(月)`, `2026年3月2日 星期一` and `2026년 3월 2일 월요일`.
ASIAN_WEEKDAY = "[(\uff08][^\\s0-9]{1,3}[)\uff09]|(?:星期|周|週)[一二三四五六日天]|[^\\s0-9](?:曜日|요일)"
ASIAN_MORNING, ASIAN_AFTERNOON = "上午|午前|오전", "下午|午後|오후"
_AROUND_DATE = re.compile(rf"(?i)^\s*{WEEKDAY}\b|{ASIAN_WEEKDAY}|(?<=\d)(?:st|nd|rd|th)\b|\b(?:of|de)\b")
_PART = re.compile(r"\d+|[^\W\d_年月日년월일]+")


def month_named(name: str) -> int:
    """From 1, or 0 if it names none."""
    return _MONTHS.get(name.lower(), 0)


def full_year(year: int) -> int:
    return year if not 0 <= year < 100 else year + (2000 if year <= _LAST_SHORT_YEAR else 1900)


def day_number(year: int, month: int, day: int) -> float:
    """Counted from 1970. NaN if there is no such day."""
    year = full_year(year)
    try:
        return (date(year, month, day) - _EPOCH.date()).days if FIRST_YEAR <= year <= LAST_YEAR else math.nan
    except (ValueError, OverflowError):
        return math.nan


def date_parts(text: str) -> tuple[str, int, int]:
    """The year as written, the month and the day. The date must name its month, or start with its year."""
    parts = _PART.findall(_AROUND_DATE.sub(" ", text))
    if len(parts) == 4 and re.fullmatch(OTHER_WEEKDAY, parts[0]):
        del parts[0]
    if len(parts) == 1 and len(parts[0]) == len("YYYYMMDD"):
        parts = [parts[0][:4], parts[0][4:6], parts[0][6:]]
    numbers, names = (
        [part for part in parts if part.isdigit()],
        [part for part in parts if not part.isdigit()],
    )
    months = list(map(month_named, names))
    if len(parts) != 3 or len(months) > 1 or 0 in months:
        raise InvalidInput("it needs a year, a month and a day, and no more")
    if len(numbers[0]) == len("YYYY"):
        return numbers[0], months[0] if months else int(numbers[1]), int(numbers[-1])
    if not months or len(numbers[-1]) not in (2, 4):
        raise InvalidInput("either end may be the year")
    return numbers[1], months[0], int(numbers[0])


def zone_named(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise InvalidInput(f"--time-zone takes a name such as Europe/Paris or UTC, not {name!r}") from None


class WallClock:
    """A zone's clock, for one input. It shows one hour twice a year, and the time before tells which."""

    def __init__(self, zone: ZoneInfo, near: float = -math.inf) -> None:
        self.zone, self.near = zone, near

    def offsets(self, seconds: Numbers) -> Numbers:
        """How far each time that it showed was ahead of UTC. They are in the input's order, and not NaN."""
        steps, which = np.unique(seconds // _STEP_SECONDS, return_inverse=True)
        table = np.array([self._both(step * _STEP_SECONDS) for step in steps.tolist()]).reshape(-1, 2)
        offsets, later = table[which].T
        for at in np.flatnonzero(offsets > later).tolist():
            before = seconds[at - 1] - offsets[at - 1] if at else self.near
            if abs(seconds[at] - later[at] - before) < abs(seconds[at] - offsets[at] - before):
                offsets[at] = later[at]
        self.near = seconds[-1] - offsets[-1] if len(seconds) else self.near
        return np.asarray(offsets)

    def _both(self, seconds: float) -> list[float]:
        shown = _EPOCH + timedelta(seconds=seconds)
        offsets = (self.zone.utcoffset(shown.replace(fold=fold)) for fold in (0, 1))
        return [(offset or timedelta()).total_seconds() for offset in offsets]
