"""Cutting text into lines, words or characters."""

import copy
import re
from collections.abc import Hashable, Sequence
from itertools import chain, compress
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from reverie.clients.blocks import Cut, Format
from reverie.clients.formats.key_pattern import KeyPattern
from reverie.clients.formats.secrets import (
    SHOWN_MASK,
    hide_secrets,
    hide_spans,
    holders_of_secrets,
    secret_spans,
)
from reverie.clients.formats.shortening import MASK, shorten
from reverie.substrate import Events
from reverie.substrate.limits import MAX_TOKEN_BYTES
from reverie.substrate.tokens import Column

Item = TypeVar("Item", bound=Hashable)
_WORD = re.compile(r"\S+")
_CARD_START, _CARD_BYTES = re.compile(rb"(?<!\S)[2-6]\d{3} (?:\d{4,6} ){0,2}\Z"), 19  # its groups may go on
CONTEXT_CHARS = 256  # of a line that a block ended in: enough to hold the name of a secret that follows


class _PlainText(Format):
    def shown(self, line: str) -> str:
        return hide_secrets(line, SHOWN_MASK, ordinary=True)


class Lines(_PlainText):
    """Each line that is not blank, as it is but for its secrets."""

    def __init__(self, key_pattern: KeyPattern | None = None) -> None:
        self._key_pattern = key_pattern

    @property
    def settings(self) -> dict[str, str]:
        return {"tokens": "lines"} | (self._key_pattern.settings if self._key_pattern else {})

    def cut(self, text: bytes, first_line: int, hold: bool, final: bool = False) -> Cut:
        lines = [line.strip() for line in decode(text).split("\n")]
        filled = np.fromiter(map(bool, lines), np.bool_, len(lines))
        lines, keys = list(compress(lines, lines)), None
        if self._key_pattern:
            found, lines = self._key_pattern.take(lines, MASK, holders_of_secrets(lines))
            keys = column(found)
        values, indexes = distinct(lines)
        for at in holders_of_secrets(values):
            values[at] = hide_secrets(values[at], MASK, ordinary=True)
        tokens = column(values)
        numbers = np.flatnonzero(filled) + first_line
        return Cut(Events.of(Column(tokens.values, tokens.indexes[indexes]), keys, lines=numbers))


class Words(_PlainText):
    """What lies between white space, with each word of a secret masked."""

    separators = b"\n \t"
    settings = {"tokens": "words"}  # noqa: RUF012
    _context = ""

    def for_file(self, top: bytes, modified: float | None) -> "Words":
        return copy.copy(self)

    def cut(self, text: bytes, first_line: int, hold: bool, final: bool = False) -> Cut:
        digits = _CARD_START.search(text, max(len(text) - _CARD_BYTES, 0)) if hold else None
        held = len(digits[0]) if digits else 0
        text = text[: len(text) - held]
        texts, known = (self._context + decode(text)).split("\n"), len(self._context.split())
        self._context = texts[-1][-CONTEXT_CHARS:] if texts[-1][-1:].isspace() else ""
        for at in holders_of_secrets(texts):
            texts[at] = _hide_words(texts[at])
        words = [line.split() for line in texts]
        del words[0][:known]
        lines = np.repeat(np.arange(len(words)) + first_line, list(map(len, words)))
        return Cut(Events.of(column(list(chain.from_iterable(words))), lines=lines), held)


class Chars(_PlainText):
    """Every character, white space too."""

    separators = b""
    settings = {"tokens": "chars"}  # noqa: RUF012
    block_bytes = 1 << 17
    _UNFINISHED = re.compile(rb"(?:[\xc0-\xdf]|[\xe0-\xef][\x80-\xbf]?|[\xf0-\xf7][\x80-\xbf]{0,2})?\Z")

    def whole(self, text: bytes) -> int:
        return next(self._UNFINISHED.finditer(text, max(0, len(text) - 3))).start()

    def cut(self, text: bytes, first_line: int, hold: bool, final: bool = False) -> Cut:
        codes = np.frombuffer(decode(text).encode("utf-32-le"), np.uint32)
        present = np.bincount(codes) > 0
        indexes = (np.cumsum(present, dtype=np.int32) - 1)[codes]
        newline = codes == ord("\n")
        lines = np.cumsum(newline, dtype=np.int64) - newline + first_line
        return Cut(Events.of(Column(list(map(chr, np.flatnonzero(present).tolist())), indexes), lines=lines))


def _hide_words(line: str) -> str:
    secrets = secret_spans(line, ordinary=True)
    return hide_spans(line, (word.span() for span in secrets for word in _WORD.finditer(line, *span)), MASK)


def decode(data: bytes) -> str:
    return data.decode(errors="replace")


def column(items: Sequence[str]) -> Column:
    """Pack tokens, and shorten those past the limit."""
    values, indexes = distinct(items)
    return Column([_fit(value) for value in values], indexes)


def distinct(items: Sequence[Item]) -> tuple[list[Item], NDArray[np.int32]]:
    places = {item: place for place, item in enumerate(dict.fromkeys(items))}
    return list(places), np.fromiter(map(places.__getitem__, items), np.int32, len(items))


def _fit(token: str) -> str:
    longest = MAX_TOKEN_BYTES // 4  # in characters of any width
    return (
        token if len(token) <= longest or len(token.encode()) <= MAX_TOKEN_BYTES else shorten(token, longest)
    )
