"""Applies `--key-pattern` and `--mask` to a program's own lines, without their envelopes and colours."""

import re
from collections.abc import Sequence
from functools import lru_cache

from reverie.clients.blocks import TRACE_MARK
from reverie.clients.formats.key_pattern import KeyPattern, compile_pattern
from reverie.clients.formats.logs.envelopes import Unwrapped, unwrap_line
from reverie.clients.formats.logs.escapes import plain
from reverie.clients.formats.logs.levels import LEVEL_NAMES
from reverie.clients.formats.logs.skeleton import HIDDEN, flatten
from reverie.clients.formats.logs.traces import SLOW_QUERY
from reverie.clients.formats.secrets import SHOWN_MASK, hide_spans, holders_of_secrets, secret_spans
from reverie.clients.formats.text import decode
from reverie.substrate.errors import InvalidInput

_WORD = re.compile(r"(?<![\w…\\])[^\W\d_]{2,}(?!\w|…)")
_ADDED_WORDS = frozenset([*(name.upper() for name in LEVEL_NAMES), *SLOW_QUERY.split()])
_COMPARED_CHARS = 4096  # a longer line may go on in another, or have been cut short by the caller


class UserPatterns:
    def __init__(self, masks: Sequence[str], key_pattern: KeyPattern | None) -> None:
        self.masks, self.key_pattern = [compile_pattern(mask, "--mask") for mask in masks], key_pattern
        for mask in self.masks:
            if mask.search(""):
                raise InvalidInput(f"--mask {mask.pattern!r} matches empty text, so it would mask everything")

    def apply(self, raw: bytes, wrapped: Unwrapped | None) -> tuple[bytes, list[str] | None]:
        """The lines for the rules, and each one's key."""
        text, keys = plain(_joined([line.message for line in wrapped.lines]) if wrapped else raw), None
        has_headers = wrapped and any(line.header for line in wrapped.lines)
        if not (self.masks or self.key_pattern or has_headers):
            return text, None
        lines = text.decode().replace("\r\n", "\n").split("\n")[:-1]
        if self.key_pattern:
            doubtful = [at for at, shape in enumerate(flatten(text).lines) if _is_doubtful(shape)]
            keys, lines = self.key_pattern.take(lines, HIDDEN, doubtful)
            if wrapped and not all(keys):
                _take_outer_keys(self.key_pattern, keys, decode(raw).split("\n"), wrapped)
        for mask in self.masks:
            lines = [mask.sub(HIDDEN, line) for line in lines]
        if wrapped and has_headers:
            headers = {line.header: self._masked(line.header) for line in wrapped.lines}
            lines = [headers[outer.header] + line for outer, line in zip(wrapped.lines, lines, strict=True)]
        return _joined(lines), keys

    def _masked(self, header: str) -> str:
        priority, _, program = header.partition(">")
        for mask in self.masks:
            program = mask.sub(HIDDEN, program[:-2]) + program[-2:]
        return header and f"{priority}>{program}"

    def shown(self, line: str) -> str:
        """Masks may lean on a secret, or take its name, so the secrets are found both before and after."""
        text = masked = _plain_text(unwrap_line(line).message)
        for mask in self.masks:  # with the places kept
            masked = mask.sub(lambda match: HIDDEN * len(match[0]), masked)
        hidden = [match.span() for match in re.finditer(f"{HIDDEN}+", masked)]
        hidden += (match.span() for mask in self.masks for match in mask.finditer(text) if match[0])
        return hide_spans(text, sorted([*hidden, *secret_spans(text)]), SHOWN_MASK)


def could_give(line: str, token: str) -> bool:
    """Whether a raw line holds the words of a token, of any format and any version of the rules."""
    wrapped = unwrap_line(line)
    if wrapped.is_partial or len(line) > _COMPARED_CHARS:
        return True
    text = line + _plain_text(wrapped.message)
    return all(word in text or word in _ADDED_WORDS for word in _WORD.findall(token.split(TRACE_MARK)[0]))


def _take_outer_keys(pattern: KeyPattern, keys: list[str], raw: list[str], wrapped: Unwrapped) -> None:
    """Where the message has no key, the envelope may, as with journald's `_PID`."""
    places = [at for at, key in enumerate(keys) if not key and wrapped.lines[at].envelope]
    lines = [raw[line] for line in wrapped.firsts[places].tolist()]
    for at, key in zip(places, pattern.take(lines, HIDDEN, holders_of_secrets(lines))[0], strict=True):
        keys[at] = key


@lru_cache(maxsize=4096)
def _is_doubtful(skeleton: bytes) -> bool:
    return b"/0@" in skeleton or b":/0" in skeleton or bool(secret_spans(decode(skeleton)))


def _plain_text(line: str) -> str:
    return plain(line.encode(errors="replace")).decode()


def _joined(lines: list[str]) -> bytes:
    return "\n".join([*lines, ""]).encode(errors="replace")
