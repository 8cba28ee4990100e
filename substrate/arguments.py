"""Checks on what callers pass, made before anything changes."""

import operator
from collections.abc import Sequence, Sized
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reverie.substrate.errors import InvalidInput, LimitExceeded
from reverie.substrate.limits import MAX_TOP_K
from reverie.substrate.stream.texts import pack, read
from reverie.substrate.tokens import Column, Token

Lines = Sequence[int] | NDArray[np.int64]


def check_count(name: str, value: Any, least: int, most: int) -> int:
    try:
        count = operator.index(value)
    except TypeError:
        raise InvalidInput(f"{name} must be a whole number, not {type(value).__name__}") from None
    if not least <= count <= most:
        raise (InvalidInput if count < least else LimitExceeded)(f"{name} must be from {least} to {most}")
    return count


def check_length(name: str, items: Sized, tokens: int) -> None:
    if len(items) != tokens:
        raise InvalidInput(f"there are {tokens} tokens but {len(items)} {name}: give one for each token")


def check_places(source: str, lines: Lines | None, tokens: int) -> NDArray[np.int64] | None:
    if source != "":
        if not isinstance(source, str):
            raise InvalidInput("source must be a string")
        read([source], "source")
    if lines is None:
        return None
    numbers = np.asarray(lines)
    if numbers.ndim != 1 or (numbers.size and numbers.dtype.kind not in "iu"):
        raise InvalidInput("lines must be a sequence of whole numbers")
    check_length("lines", numbers, tokens)
    return numbers.astype(np.int64)


def check_batch(
    tokens: Sequence[Token], keys: Sequence[str] | None, top_k: int, source: str, lines: Lines | None
) -> tuple[Column, Column | None, NDArray[np.int64] | None]:
    """Refuse what `observe` would refuse, and return the tokens, keys and lines packed."""
    check_count("top_k", top_k, 0, MAX_TOP_K)
    packed_tokens, packed_keys = pack(tokens), None if keys is None else pack(keys, "key")
    if packed_keys is not None:
        check_length("keys", packed_keys, len(packed_tokens))
    return packed_tokens, packed_keys, check_places(source, lines, len(packed_tokens))
