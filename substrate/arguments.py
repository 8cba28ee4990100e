"""Checks on what callers pass, made before anything changes."""

import operator
from typing import Any

from reverie.substrate.columns import read_times
from reverie.substrate.errors import InvalidInput, LimitExceeded
from reverie.substrate.limits import MAX_GENERATED_TOKENS
from reverie.substrate.storage.limits import MAX_WRITER_BYTES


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
