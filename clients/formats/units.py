"""The units that logs and tables write after a number, or at the end of its name."""

import re
from typing import NamedTuple

import numpy as np

from reverie.substrate.columns import Numbers

SECONDS, BYTES = "seconds", "bytes"


class Unit(NamedTuple):
    base: str  # what a number is converted to
    scale: float


def _units(*rows: tuple[str, float, str]) -> dict[str, Unit]:
    return {spelling: Unit(base, scale) for base, scale, spellings in rows for spelling in spellings.split()}


TIMES_AND_SIZES = _units(
    (SECONDS, 1e-9, "ns nsec nanos nanosecond nanoseconds"),
    (SECONDS, 1e-6, "us µs μs usec usecs micros microsecond microseconds"),
    (SECONDS, 1e-3, "ms msec msecs millis millisecond milliseconds 毫秒"),
    (SECONDS, 1, "s sec secs second seconds 秒"),
    (SECONDS, 60, "min mins minute minutes"),
    (SECONDS, 3600, "hour hours"),
    (BYTES, 1, "B byte bytes"),
    # Most programs mean powers of 1,024 by these too.
    *((BYTES, 1024**power, f"{k}B {k}iB {k}i {k.lower()}b") for power, k in enumerate("KMGT", 1)),
    (BYTES, 1024, "kB"),
)
_PREFIXES = {"μ": 1e-6, "m": 1e-3, "": 1, "k": 1e3, "M": 1e6, "G": 1e9}
_RATES = "req/s ops/s c/s p/s rd/s wr/s io/s"
# A dashboard's export changes the prefix from one cell to the next. In a sentence these could be any word.
IN_CELLS = TIMES_AND_SIZES | _units(
    (SECONDS, 3600, "h"),
    (SECONDS, 86_400, "day days"),
    *((f"{BYTES}/s", unit.scale, f"{name}/s") for name, unit in TIMES_AND_SIZES.items() if name[-1] == "B"),
    *(
        (base, scale, prefix + base)
        for base in ("W", "Wh", "V", "VA", "A", "Hz", "Pa", "bar", "g", "L", "b/s", "bps", "bit/s")
        for prefix, scale in _PREFIXES.items()
    ),
    *((base, 1, base) for base in f"% °C °F ° %H %RH hPa psi ppm dB dBm lux rpm km/h m/s {_RATES}".split()),
    *((base, 1e3, f"K{base}") for base in _RATES.split()),
    ("", 1e3, "k K"),
    ("", 1e6, "Mil"),
    ("", 1e9, "Bil"),
)

_IN_NAMES = {name.lower(): unit for name, unit in TIMES_AND_SIZES.items() if name not in ("B", "min", "hour")}
_ALSO_WORDS = ("us", "ns", "s", "second", "sec", "gb", "ki", "mi", "gi", "ti")
_MEASURED = {
    SECONDS: re.compile(
        r"time|dur|laten|elaps|took|wait|delay|lag|pause|rtt|age|cpu|spent|exec|query|db|total"
    ),
    BYTES: re.compile(
        r"size|mem|heap|rss|disk|cache|swap|used|free|usage|stor|data|total|ram|writ|read|sent"
    ),
}


def unit_of_name(words: list[str]) -> Unit | None:
    """The unit that ends a name, of words in lower case. `latency_us` has one, and `revenue_us` has not."""
    unit = _IN_NAMES.get(words[-1]) if words and "per" not in words else None
    if unit and words[-1] in _ALSO_WORDS and not any(map(_MEASURED[unit.base].search, words[:-1])):
        return None
    return unit


def scaled(numbers: Numbers, scales: Numbers) -> Numbers:
    """A small unit is divided by, as 3 / 1000 is 0.003 and 3 * 0.001 need not be."""
    divisors = np.where(np.abs(scales) < 1, np.round(1 / np.abs(scales)), 1)
    with np.errstate(over="ignore"):
        converted: Numbers = numbers / divisors * np.round(scales * divisors)
    return np.where(np.isinf(converted), np.nan, converted)
