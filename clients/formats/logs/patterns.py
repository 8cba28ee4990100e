"""Applies `--key-pattern` and `--mask` to a program's own lines, without their envelopes and colours."""

import re
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from reverie.clients.blocks import TRACE_MARK
from reverie.clients.formats.key_pattern import KeyPattern, compile_pattern
from reverie.clients.formats.logs.byte_classes import HIDDEN
from reverie.clients.formats.logs.envelopes import Unwrapped, unwrap_line
from reverie.clients.formats.logs.escapes import plain
from reverie.clients.formats.logs.levels import LEVEL_NAMES
from reverie.clients.formats.logs.skeleton import Skeletons, flatten
from reverie.clients.formats.logs.traces import SLOW_QUERY
from reverie.clients.formats.logs.values import MAX_VALUE_BYTES
from reverie.clients.formats.secrets import (
    SHOWN_MASK,
    hide_in_column,
    hide_spans,
    holders_of_secrets,
    secret_spans,
)
from reverie.clients.formats.shortening import MASK, shorten
from reverie.clients.formats.text import decode, distinct
from reverie.substrate.errors import InvalidInput
from reverie.substrate.tokens import END_INDEX, Column

_WORD = re.compile(r"(?<![\w…\\])[^\W\d_]{2,}(?!\w|…)")
_ADDED_WORDS = frozenset([*(name.upper() for name in LEVEL_NAMES), *SLOW_QUERY.split()])
_COMPARED_CHARS = 4096  # a longer line may go on in another, or have been cut short by the caller


class UserPatterns:
    def __init__(self, masks: Sequence[str], key_pattern: KeyPattern | None) -> None:
        self.masks, self.key_pattern = [compile_pattern(mask, "--mask") for mask in masks], key_pattern
        for mask in self.masks:
            if mask.search(""):
                raise InvalidInput(f"--mask {mask.pattern!r} matches empty text, so it would mask everything")

    def apply(
        self, skeletons: Skeletons, raw: bytes, wrapped: Unwrapped | None
    ) -> tuple[Skeletons, list[str] | None]:
        """The skeletons without keys and masked text, and with journald's headers; and each line's key."""
        headers, keys = wrapped and wrapped.headers, None
        if not (self.masks or self.key_pattern or headers):
            return skeletons, None
        lines = skeletons.text.decode().replace("\r\n", "\n").split("\n")[:-1]
        if self.key_pattern:
            doubtful = np.flatnonzero(np.take(list(map(_is_doubtful, skeletons.shapes)), skeletons.kinds))
            keys, lines = self.key_pattern.take(lines, HIDDEN, doubtful.tolist())
            if wrapped and not all(keys):
                _take_outer_keys(self.key_pattern, keys, decode(raw).split("\n"), wrapped)
        for mask in self.masks:
            lines = [mask.sub(HIDDEN, line) for line in lines]
        if headers:
            masked = {header: self._masked(header) for header in set(headers)}
            lines = [masked[header] + line for header, line in zip(headers, lines, strict=True)]
        return flatten("\n".join([*lines, ""]).encode(errors="replace")), keys

    def _masked(self, header: str) -> str:
        priority, _, program = header.partition(">")
        for mask in self.masks:
            program = mask.sub(HIDDEN, program[:-2]) + program[-2:]
        return header and f"{priority}>{program}"

    def hidden(self, text: str, mask_text: str) -> str:
        """Masks may lean on a secret, or take its name, so the secrets are found in the text as it was."""
        masked = text
        for mask in self.masks:  # with the places kept
            masked = mask.sub(lambda match: HIDDEN * len(match[0]), masked)
        spans = [match.span() for match in re.finditer(f"{HIDDEN}+", masked)]
        spans += (match.span() for mask in self.masks for match in mask.finditer(text))
        return hide_spans(text, [*spans, *secret_spans(text)], mask_text)

    def categories(self, name: str, texts: list[str]) -> Column:
        """Of texts that came beside the lines, without what must stay hidden. An empty one is missing."""
        values, indexes = distinct(texts)
        values = hide_in_column(name, values, "attribute")
        values = [self.hidden(value, MASK) for value in values] if self.masks else values
        indexes[np.take([value in ("", MASK) for value in values], indexes)] = END_INDEX
        valid = (value.encode(errors="replace").decode() for value in values)
        return Column([shorten(value, MAX_VALUE_BYTES) for value in valid], indexes)

    def shown(self, line: str) -> str:
        return self.hidden(_plain_text(unwrap_line(line).message), SHOWN_MASK)


def could_give(line: str, token: str) -> bool:
    """Whether a raw line holds the words of a token, of any format and any version of the rules."""
    wrapped = unwrap_line(line)
    if wrapped.is_partial or len(line) > _COMPARED_CHARS:
        return True
    text = line + _plain_text(wrapped.message)
    return all(word in text or word in _ADDED_WORDS for word in _WORD.findall(token.split(TRACE_MARK)[0]))


def _take_outer_keys(pattern: KeyPattern, keys: list[str], raw: list[str], wrapped: Unwrapped) -> None:
    """Where the message has no key, the envelope may, as with journald's `_PID`."""
    places = [at for at, key in enumerate(keys) if not key and not np.isnan(wrapped.times[at])]
    lines = [raw[line] for line in wrapped.firsts[places].tolist()]
    for at, key in zip(places, pattern.take(lines, HIDDEN, holders_of_secrets(lines))[0], strict=True):
        keys[at] = key


@lru_cache(maxsize=4096)
def _is_doubtful(skeleton: bytes) -> bool:
    return b"/0@" in skeleton or b":/0" in skeleton or bool(secret_spans(decode(skeleton)))


def _plain_text(line: str) -> str:
    return plain(line.encode(errors="replace")).decode()
