"""Cutting text into lines, words or characters."""

import re
from collections.abc import Sequence
from itertools import chain, compress
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from reverie.clients.sources.key_pattern import KeyPattern
from reverie.clients.sources.masking import MASK, shorten
from reverie.substrate.limits import MAX_TOKEN_BYTES
from reverie.substrate.tokens import Column

Text = TypeVar("Text", str, bytes)


class Cut(NamedTuple):
    tokens: Column
    keys: Column | None
    lines: NDArray[np.int64]
    held: int = 0  # bytes at the end of the block that were left for the next one


class Tokeniser:
    """Cuts blocks of UTF-8 into tokens. A byte that is not UTF-8 becomes U+FFFD."""

    separators = b"\n"  # a token is whole once one of these follows it
    block_bytes = 1 << 19
    encoding = "utf-8"

    def whole(self, data: bytes) -> int:
        """The length of the start of `data` that holds only whole tokens."""
        return max(data.rfind(separator) for separator in self.separators) + 1

    def cut(self, block: bytes, first_line: int, hold: bool) -> Cut:
        """With `hold`, more may follow soon, so an event that could go on is left for the next block."""
        raise NotImplementedError


class Lines(Tokeniser):
    """Each line that is not blank, as it is."""

    def __init__(self, key_pattern: KeyPattern | None = None) -> None:
        self._key_pattern = key_pattern

    def cut(self, block: bytes, first_line: int, hold: bool) -> Cut:
        lines = [line.strip() for line in decode(block).split("\n")]
        filled = np.fromiter(map(bool, lines), np.bool_, len(lines))
        lines, keys = list(compress(lines, lines)), None
        if self._key_pattern:
            found, lines = self._key_pattern.take(lines, MASK)
            keys = column(found)
        return Cut(column(lines), keys, np.flatnonzero(filled) + first_line)


class Words(Tokeniser):
    """What lies between white space."""

    separators = b"\n \t"

    def cut(self, block: bytes, first_line: int, hold: bool) -> Cut:
        words = [line.split() for line in decode(block).split("\n")]
        lines = np.repeat(np.arange(len(words)) + first_line, list(map(len, words)))
        return Cut(column(list(chain.from_iterable(words))), None, lines)


class Chars(Tokeniser):
    """Every character, white space too."""

    separators = b""
    block_bytes = 1 << 17
    _UNFINISHED = re.compile(rb"(?:[\xc0-\xdf]|[\xe0-\xef][\x80-\xbf]?|[\xf0-\xf7][\x80-\xbf]{0,2})?\Z")

    def whole(self, data: bytes) -> int:
        return next(self._UNFINISHED.finditer(data, max(0, len(data) - 3))).start()

    def cut(self, block: bytes, first_line: int, hold: bool) -> Cut:
        codes = np.frombuffer(decode(block).encode("utf-32-le"), np.uint32)
        present = np.bincount(codes) > 0
        indexes = (np.cumsum(present, dtype=np.int32) - 1)[codes]
        newline = codes == ord("\n")
        lines = np.cumsum(newline, dtype=np.int64) - newline + first_line
        return Cut(Column(list(map(chr, np.flatnonzero(present).tolist())), indexes), None, lines)


def decode(data: bytes) -> str:
    return data.decode(errors="replace")


def column(items: Sequence[str]) -> Column:
    """Pack tokens, and shorten those past the limit."""
    values, indexes = distinct(items)
    return Column([_fit(value) for value in values], indexes)


def distinct(items: Sequence[Text]) -> tuple[list[Text], NDArray[np.int32]]:
    places = {item: place for place, item in enumerate(dict.fromkeys(items))}
    return list(places), np.fromiter(map(places.__getitem__, items), np.int32, len(items))


def _fit(token: str) -> str:
    longest = MAX_TOKEN_BYTES // 4  # in characters of any width
    return (
        token if len(token) <= longest or len(token.encode()) <= MAX_TOKEN_BYTES else shorten(token, longest)
    )
