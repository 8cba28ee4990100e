"""Checks on what callers pass, made before anything changes."""

import math
import operator
from numbers import Real
from typing import Any

import numpy as np

from reverie.substrate.columns import Numbers, read_times
from reverie.substrate.errors import InvalidInput, LimitExceeded
from reverie.substrate.limits import MAX_GENERATED_TOKENS, MAX_LINE_CHARACTERS
from reverie.substrate.results import Line
from reverie.substrate.storage.limits import MAX_WRITER_BYTES
from reverie.substrate.stream.texts import read


def check_count(name: str, value: Any, least: int, most: int) -> int:
    try:
        count = operator.index(value)
    except TypeError:
        raise InvalidInput(f"{name} must be a whole number, not {type(value).__name__}") from None
    if not least <= count <= most:
        raise (InvalidInput if count < least else LimitExceeded)(f"{name} must be from {least} to {most}")
    return count


def check_time(time: Any) -> float:
    """As epoch seconds."""
    seconds = float(read_times([time])[0])
    if seconds != seconds:
        raise InvalidInput("the time must be known")
    return seconds


def check_sampling(length: Any, seed: Any) -> tuple[int, int]:
    return check_count("length", length, 0, MAX_GENERATED_TOKENS), check_count("seed", seed, 0, (1 << 63) - 1)


def sequence_of(keys: Any) -> Any:
    """Where order does not matter, a set will do too."""
    return list(keys) if isinstance(keys, set | frozenset) else keys


def check_label(label: object, what: str) -> None:
    if not isinstance(label, str) or not label:
        raise InvalidInput(f"{what} must be text, and not empty")
    if len(label.encode(errors="replace")) > MAX_WRITER_BYTES:
        raise LimitExceeded(f"{what} may have at most {MAX_WRITER_BYTES} bytes")


def check_within(within: Any, count: int) -> Numbers:
    """Seconds for each of so many keys. None is for ever."""
    try:
        seconds = np.array(math.inf if within is None else within, np.float64)
    except (TypeError, ValueError, OverflowError):
        raise InvalidInput("within must be a number of seconds, or one for each key") from None
    if seconds.shape not in ((), (count,)) or np.isnan(seconds).any():
        raise InvalidInput(f"within must be a number of seconds, or one for each of the {count} keys")
    return np.broadcast_to(seconds, count).copy()


def check_span(seconds: Any) -> float:
    if not isinstance(seconds, Real) or not 0 < float(seconds) < math.inf:
        raise InvalidInput("seconds must be a number above 0")
    return float(seconds)


def check_lines(lines: Any) -> list[Line]:
    """With their texts cut to the limit."""
    try:
        given = [Line(*line) for line in lines]
        read([text for line in given for text in (line.source, line.trace_id)], "source")
        return [
            Line(
                line.text[:MAX_LINE_CHARACTERS].encode(errors="replace").decode(),
                line.source,
                operator.index(line.line),
                None if line.time is None else check_time(line.time),
                line.trace_id[:MAX_LINE_CHARACTERS],
                True,
            )
            for line in given
        ]
    except (TypeError, AttributeError):
        raise InvalidInput("quote takes a sequence of Line") from None
