"""What an attribute's name says of its numbers, and how to write them for a reader."""

import re
from functools import lru_cache
from typing import NamedTuple

PLAIN, SIZE, DURATION, COUNTER, LABEL = range(5)

_NOISE_SECONDS = 0.005  # a busy machine adds this much to anything
_UNIT_SECONDS = {"seconds": 1.0, "secs": 1.0, "sec": 1.0, "ms": 1e-3, "millis": 1e-3}
_SHORT_UNIT_SECONDS = {"s": 1.0, "us": 1e-6, "ns": 1e-9}  # `revenue_us` is no duration
_DURATION_WORDS = {"duration", "latency", "elapsed", "took"}
_TIME_WORDS = _DURATION_WORDS | {"time", "wait", "delay", "rtt", "lag", "pause"}
_LABEL_WORDS = {"id", "pid", "tid", "uid", "gid", "port", "status"}  # they name things, and measure nothing
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_TIME_UNITS = (("µs", 1e-6), ("ms", 1e-3), ("s", 1.0), ("min", 60.0), ("h", 3600.0))
_SIZE_UNITS = (("B", 1.0), ("kB", 1e3), ("MB", 1e6), ("GB", 1e9), ("TB", 1e12))
_MAX_FACTOR = 1e6
_DIGITS, _MAX_DIGITS = 3, 15


class Unit(NamedTuple):
    kind: int
    scale: float = 0.0  # the seconds or bytes in one of it; 0 if that is not known

    @property
    def noise(self) -> float:
        return _NOISE_SECONDS / (self.scale or 1.0) if self.kind == DURATION else 0.0

    def texts(self, first: float, second: float) -> tuple[str, str]:
        """With as many digits as it takes to tell them apart."""
        pairs = (
            (self._text(first, digits), self._text(second, digits)) for digits in range(_DIGITS, _MAX_DIGITS)
        )
        return next((pair for pair in pairs if pair[0] != pair[1]), (self._text(first, _DIGITS),) * 2)

    def _text(self, number: float, digits: int) -> str:
        unit = ""
        if self.scale:
            units, number = _TIME_UNITS if self.kind == DURATION else _SIZE_UNITS, number * self.scale
            unit, size = ([pair for pair in units if (abs(number) or 1) >= pair[1]] or units[:1])[-1]
            number /= size
        return f"{float(f'{number:.{digits}g}'):,.{_MAX_DIGITS}g} {unit}".rstrip()


@lru_cache(maxsize=1024)
def unit_of(name: str) -> Unit:
    words = [word.lower() for word in _WORD.findall(name)] or [""]
    if words[-1] in _LABEL_WORDS:
        return Unit(LABEL)
    if words[-1] == "total" and len(words) > 1 and name.endswith("_total"):
        return Unit(COUNTER)
    units = _UNIT_SECONDS | (_SHORT_UNIT_SECONDS if _TIME_WORDS.intersection(words) else {})
    if words[-1] in units and "per" not in words:
        return Unit(DURATION, units[words[-1]])
    if name == "size" or words[-1] == "bytes":
        return Unit(SIZE, float(words[-1] == "bytes"))
    return Unit(DURATION if words[-1] in _DURATION_WORDS else PLAIN)


def factor_of(value: float, usual: float) -> float:
    """How many times the usual it is, or the inverse."""
    smaller = min(abs(value), abs(usual))
    return min(1 + abs(value - usual) / smaller, _MAX_FACTOR) if smaller else _MAX_FACTOR
