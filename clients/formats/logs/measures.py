"""A log's measurements, such as durations and sizes: those that fields hold, and the names that all go by."""

import math
import re
from functools import lru_cache
from typing import NamedTuple

from reverie.clients.formats.names import (
    DURATION_NAME,
    MAX_NAME_CHARS,
    names_no_quality,
    names_quantity,
    names_resource,
    plain_name,
)
from reverie.clients.formats.units import BYTES, SECONDS, TIMES_AND_SIZES, unit_of_name
from reverie.substrate.meanings import DURATION as DURATION

# The kinds of measurement. A name gives the unit only if the log does, so that no alert states a wrong one.
SIZE, BARE_DURATION, BARE_SIZE = "size_bytes", "duration", "size"
COUNT, OTHER = "count", ""  # these always keep their own names
_FIRST_MOMENT = 1e9  # in seconds since 1970
FIRST_ID = 1e14  # a number of 15 digits is an id, or a card's

_KINDS = {SECONDS: DURATION, BYTES: SIZE}
UNITS = {name: (_KINDS[unit.base], unit.scale) for name, unit in TIMES_AND_SIZES.items()}
# pino, Serilog, ECS and Kong state no unit.
_UNITS_BY_CUSTOM = {"responseTime": 1e-3, "Elapsed": 1e-3, "event.duration": 1e-9, "latencies.request": 1e-3}
# nginx and MySQL, which always write a fraction. Other programs write whole milliseconds under these names.
_SECONDS_BY_CUSTOM = re.compile(r"u?rt|request_time|reqtime|upstream_\w+_time|(?:Query|Lock)_time")
# These state no unit either, and are known by another word of their line.
_UNITS_BESIDE: dict[str, dict[str, float]] = {
    # Caddy, Traefik, Envoy and Rails
    "duration": {"resp_headers": 1, "OriginDuration": 1e-9, "response_flags": 1e-3, " view=": 1e-3},
    "elapsed": {"jid": 1},  # Sidekiq
    "delay": {"delays=": 1},  # Postfix
}

NUMBER = r"(?P<at>\d+)(?:[hm](?: (?=0[m.s]))?0){0,2}(?:,\d+){0,3}(?:\.0)?"
UNIT = f"(?P<unit>{'|'.join(sorted(UNITS, key=len, reverse=True))})"
_VALUE = re.compile(rf"(?P<sign>-)?{NUMBER}(?:[+-]0)?(?: ?{UNIT})?")
_WHOLE_TIME = re.compile(  # of the work, and not of a part of it
    r"(?:(?:attr|event|http|request)_)?(?:duration|dur|elapsed|latency|took|rt|time|time_taken|query_time"
    r"|(?:request|response|total|elapsed)(?:_time|_duration)?|service|completed)"
)
_SPAN_NAME = re.compile(r"(?:^|_)(?:duration|elapsed|latency|took|taken)(?:_time)?$")
_SIZE_NAME = re.compile(
    r"(?:^|_)bytes(?:_|$)|(?:content|body|file|payload|re[qs]|resp|request|response)_(?:size|len|length)$"
)
NOT_A_NAME = frozenset(("in", "after", "of", "for", "is", "was", "to", "at", "and", "with", "took", "about"))


class LogMeasure(NamedTuple):
    name: str
    kind: str
    at: int  # of its first digit
    scale: float
    with_unit: bool = False
    limit: float = math.inf  # a number this large, as written, is something else
    rest: "LogMeasure | None" = None  # to be added, as in `2 minutes 3 seconds`


def measure_of_field(name: str, value: str, at: int) -> LogMeasure | None:
    """`name` is as it was written, and `at` is where the value starts."""
    if value in ("0:0:0", "0:0:0.0") and _SPAN_NAME.search(plain_name(name)):  # as .NET and Python write it
        return LogMeasure(plain_name(name), DURATION, at, 1, True)
    if not (match := _VALUE.fullmatch(value)) or names_no_quality(plain := plain_name(name)):
        return None
    at, sign = at + match.start("at"), -1 if match["sign"] else 1
    if match["unit"]:
        kind, scale = UNITS[match["unit"]]
        return LogMeasure(plain, kind, at, sign * scale, True)
    if not value.replace(".", "").strip("-").replace("-", "").replace("+", "").isdigit():
        return None
    if measure := measure_by_name(name, at, "." in value):
        return measure if sign > 0 else None  # -1 stands for none
    is_quantity = plain and ("." in value or names_quantity(plain))
    kind = OTHER if "." in value else COUNT
    return LogMeasure(plain, kind, at, sign, limit=FIRST_ID) if is_quantity else None


def measure_by_name(written: str, at: int, has_fraction: bool) -> LogMeasure | None:
    name = plain_name(written)
    if unit := unit_of_name(name.split("_")):
        return LogMeasure(name, _KINDS[unit.base], at, unit.scale)
    if DURATION_NAME.search(name):
        limit = _FIRST_MOMENT if name.endswith("time") or name == "rt" else math.inf
        scale = 1 if has_fraction and _SECONDS_BY_CUSTOM.fullmatch(written) else _UNITS_BY_CUSTOM.get(written)
        return LogMeasure(name, DURATION if scale else BARE_DURATION, at, scale or 1, limit=limit)
    if name in ("size", "len", "length"):
        return LogMeasure(name, BARE_SIZE, at, 1)
    return LogMeasure(name, SIZE, at, 1) if _SIZE_NAME.search(name) and "_per_" not in name else None


def with_customary_units(measures: list[LogMeasure], skeleton: str) -> list[LogMeasure]:
    for at, measure in enumerate(measures):
        for word, scale in _UNITS_BESIDE.get(measure.name, {}).items():
            if measure.kind == BARE_DURATION and word in skeleton:
                measures[at] = measure._replace(kind=DURATION, scale=scale)
    return measures


def name_measures(measures: list[LogMeasure]) -> tuple[LogMeasure, ...]:
    names = _names(tuple(measure[:2] for measure in measures))
    return tuple(LogMeasure(name, *measures[at][1:]) for name, at in names.items())


@lru_cache(maxsize=4096)
def _names(written: tuple[tuple[str, str], ...]) -> dict[str, int]:
    """A line's only measurement of a kind is named for that. Several keep their names: `sync_seconds`."""
    named: dict[str, int] = {}
    kinds = [kind for _, kind in written]
    for at, (name, kind) in enumerate(written):
        name = name[:MAX_NAME_CHARS]
        if kind not in (COUNT, OTHER):
            noun, _, unit = kind.partition("_")
            name = name.rpartition("_")[0] if unit_of_name(name.split("_")) else name.removeprefix("bytes_")
            is_alone = kinds.count(kind) == 1 and not (kind == SIZE and names_resource(name))
            is_main = is_alone or name in ("", noun) or name in NOT_A_NAME
            is_main |= noun == BARE_DURATION and kind not in named and bool(_WHOLE_TIME.fullmatch(name))
            name = kind if is_main else f"{name}_{unit}" if unit else name
        named.setdefault(name, at)
    return named
