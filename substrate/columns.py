"""Checks the lines, times and attributes that a caller gives, and turns them into arrays."""

from collections.abc import Mapping
from contextlib import suppress
from numbers import Number
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reverie.substrate.errors import InvalidInput, LimitExceeded
from reverie.substrate.limits import MAX_ATTRIBUTE_NAME_BYTES, MAX_ATTRIBUTES
from reverie.substrate.stream.texts import Texts, as_list, read, read_arrow
from reverie.substrate.tokens import Column

Numbers = NDArray[np.float64]  # NaN is unknown
Attribute = Texts | Numbers  # a missing category is None

_PAST_YEAR_9999 = 2.6e11


def read_lines(given: Any) -> NDArray[np.int64]:
    numbers = np.asarray(given)
    if numbers.ndim != 1 or (numbers.size and numbers.dtype.kind not in "iu"):
        raise InvalidInput("lines must be a sequence of whole numbers")
    return numbers.astype(np.int64)


def read_times(given: Any) -> Numbers:
    """Epoch seconds, from those or from `datetime64` or `datetime`. A time with no zone is in UTC."""
    times = _array(given, "times")
    if times.dtype.kind == "M":
        seconds: Numbers = (times.astype("M8[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "s")
    elif times.dtype.kind in "fiu":
        seconds = times.astype(np.float64)
    else:
        seconds = np.array([_seconds(time, at) for at, time in enumerate(times.tolist())], np.float64)
    if (wild := np.abs(seconds) > _PAST_YEAR_9999).any():
        if np.isfinite(seconds).any() and (wild | np.isnan(seconds)).all():
            raise InvalidInput("times are seconds since 1970, and these look like milliseconds or less")
        seconds[wild] = np.nan
    return seconds


def _seconds(time: Any, at: int) -> float:
    if _is_missing(time):
        return np.nan
    if isinstance(time, Number) and not isinstance(time, bool | complex):
        return _float(time)
    if getattr(time, "tzinfo", None):
        return float(time.timestamp())
    if isinstance(time, np.datetime64) or hasattr(time, "toordinal"):
        return float((np.datetime64(time, "us") - np.datetime64(0, "us")) / np.timedelta64(1, "s"))
    raise InvalidInput(
        f"time {at} must be epoch seconds, a datetime or a datetime64, not {type(time).__name__}"
    )


def read_attributes(given: Mapping[str, Any]) -> dict[str, Attribute]:
    """In order of name, so that the caller's order decides nothing."""
    if not isinstance(given, Mapping) or not all(isinstance(name, str) and name for name in given):
        raise InvalidInput("attributes must map each name to a sequence, with one value for each token")
    if len(given) > MAX_ATTRIBUTES:
        raise LimitExceeded(f"a call may have at most {MAX_ATTRIBUTES} attributes, and this has {len(given)}")
    attributes = {}
    for name in sorted(given):
        try:
            if len(name.encode(errors="replace")) > MAX_ATTRIBUTE_NAME_BYTES:
                raise LimitExceeded(f"its name is longer than the limit of {MAX_ATTRIBUTE_NAME_BYTES} bytes")
            read([name], "source")
            attributes[name] = _attribute(given[name])
        except InvalidInput as error:
            raise type(error)(f"attribute {name[:60]!r}: {error}") from None
    return attributes


def _attribute(given: Any) -> Attribute:
    if isinstance(given, Texts | Column):
        return read(given, "value")
    if type(given) is list and type(next((item for item in given if item is not None), None)) is str:
        with suppress(InvalidInput):  # most lists hold only categories, and need none of the passes below
            return read(given.copy(), "value")
    if categories := read_arrow(given, "value"):
        return categories
    values = _array(given, "its values")
    if values.dtype.kind not in "fiu":
        items = values.tolist()
        kinds = set(map(type, items)) - {type(None)}
        if kinds and all(issubclass(kind, str) for kind in kinds):
            return read(items, "value")
        if not kinds <= {int, float}:
            items = [None if _is_missing(item) else item for item in items]
            kinds = set(map(type, items)) - {type(None)}
        if any(issubclass(kind, str | bool | np.bool_) for kind in kinds):
            return read(
                [str(item).lower() if isinstance(item, bool | np.bool_) else item for item in items], "value"
            )
        if odd := [kind for kind in kinds if not issubclass(kind, Number) or issubclass(kind, complex)]:
            raise InvalidInput(f"its values must be strings or numbers, not {odd[0].__name__}")
        values = np.array([np.nan if item is None else _float(item) for item in items])
    numbers = values.astype(np.float64) + 0.0  # no negative zero
    numbers[np.isinf(numbers)] = np.nan
    return numbers


def _array(given: Any, what: str) -> NDArray[Any]:
    """numpy would make a list's numbers into strings if it also held one, so lists keep their objects."""
    if (
        hasattr(given, "__array__")
        and not hasattr(given, "columns")
        and (array := np.asarray(given)).ndim == 1
    ):
        return array
    items = as_list(given, what)
    plain = set(map(type, items)) <= {float, np.float64}
    return np.fromiter(items, np.float64 if plain else object, len(items))


def _is_missing(value: Any) -> bool:
    """None, NaN, NaT, or pandas' NA, which is neither equal nor unequal to itself."""
    return value is None or not isinstance(same := value == value, bool | np.bool_) or not same


def _float(number: Any) -> float:
    return float(min(max(number, -1e308), 1e308))
