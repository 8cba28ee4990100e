"""Checks on what callers pass, made before anything changes."""

import operator
from typing import Any

from reverie.substrate.errors import InvalidInput, LimitExceeded
from reverie.substrate.storage.limits import MAX_WRITER_BYTES


def check_count(name: str, value: Any, least: int, most: int) -> int:
    try:
        count = operator.index(value)
    except TypeError:
        raise InvalidInput(f"{name} must be a whole number, not {type(value).__name__}") from None
    if not least <= count <= most:
        raise (InvalidInput if count < least else LimitExceeded)(f"{name} must be from {least} to {most}")
    return count


def check_label(label: object, what: str) -> None:
    if not isinstance(label, str) or not label:
        raise InvalidInput(f"{what} must be text, and not empty")
    if len(label.encode(errors="replace")) > MAX_WRITER_BYTES:
        raise LimitExceeded(f"{what} may have at most {MAX_WRITER_BYTES} bytes")
