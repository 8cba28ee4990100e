"""The format of raw logs: one masked token for each event."""

import json
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from reverie.clients.blocks import TRACE_MARK, Cut, Format
from reverie.clients.formats.key_pattern import KeyPattern, compile_pattern, disguise
from reverie.clients.formats.logs.masking import MASK, token_of
from reverie.clients.formats.logs.skeleton import skeletons
from reverie.clients.formats.logs.traces import Role, join, role_of
from reverie.clients.formats.secrets import looks_issued, secret_spans
from reverie.clients.formats.text import decode, distinct
from reverie.substrate import Events
from reverie.substrate.errors import InvalidInput
from reverie.substrate.tokens import Column

RULES_VERSION = "1"  # stored with a substrate; a change to any line's token needs a new one
_CACHE_BYTES = 32 << 20


class _Reading(NamedTuple):
    token: str
    role: Role
    sensitive: bool


class _Readings(dict[bytes, _Reading]):
    """What the rules make of each skeleton. Only speed depends on what is held."""

    _bytes = 0

    def __missing__(self, skeleton: bytes) -> _Reading:
        if self._bytes > _CACHE_BYTES:
            self.clear()
            self._bytes = 0
        self._bytes += 2 * len(skeleton) + 256
        text = decode(skeleton)
        sensitive = "/0@" in text or bool(secret_spans(text))
        reading = self[skeleton] = _Reading(token_of(text) or MASK, role_of(text), sensitive)
        return reading


class Logs(Format):
    block_bytes = 1 << 21

    def __init__(self, masks: Sequence[str] = (), key_pattern: KeyPattern | None = None) -> None:
        self._masks = [compile_pattern(mask, "--mask") for mask in masks]
        for mask in self._masks:
            if mask.search(""):
                raise InvalidInput(f"--mask {mask.pattern!r} matches empty text, so it would mask everything")
        self._key_pattern = key_pattern
        self._readings = _Readings()

    @property
    def settings(self) -> dict[str, str]:
        settings = {"tokens": "log", "masking rules": RULES_VERSION}
        if self._masks:
            settings["mask"] = json.dumps([mask.pattern for mask in self._masks], ensure_ascii=False)
        return settings | (self._key_pattern.settings if self._key_pattern else {})

    def cut(self, text: bytes, first_line: int, hold: bool, final: bool = False) -> Cut:
        masked, keys = text if text.endswith(b"\n") else text + b"\n", None
        if self._masks or self._key_pattern:
            masked, keys = self._apply_patterns(masked)
        shapes = skeletons(masked)
        kinds, kind_of_line = distinct(shapes)
        readings = list(map(self._readings.__getitem__, kinds))
        roles = np.array([reading.role for reading in readings], np.int8)[kind_of_line]
        starts, exceptions = join(roles, shapes, unfinished=hold)

        held = 0
        if hold and len(starts):
            held = _bytes_of_last_lines(text, len(shapes) - starts[-1])
            exceptions.pop(starts[-1], None)
            starts = starts[:-1]

        texts = [reading.token for reading in readings]
        chosen = kind_of_line[starts]
        for event, name in zip(np.searchsorted(starts, list(exceptions)), exceptions.values(), strict=True):
            texts.append(texts[chosen[event]] + TRACE_MARK + name)
            chosen[event] = len(texts) - 1
        values, value_of_text = distinct(texts)
        tokens = Column(values, value_of_text[chosen])
        event_keys = None if keys is None else _key_column([keys[line] for line in starts.tolist()])
        return Cut(Events.of(tokens, event_keys, lines=starts + first_line), held)

    def _apply_patterns(self, block: bytes) -> tuple[bytes, list[str] | None]:
        """Take the keys and apply the user's masks. A digit stands for both, as the rules mask any digit."""
        lines, keys = decode(block).replace("\r\n", "\n").split("\n")[:-1], None
        if self._key_pattern:
            keys, rests = self._key_pattern.take(lines, "0")
            # The lines as they were tell which may hold a secret: the key may have been part of it.
            for at, shape in enumerate(skeletons(block)):
                if self._readings[shape].sensitive and self._key_pattern.finds_secret(lines[at]):
                    keys[at] = disguise(keys[at])
            lines = rests
        for mask in self._masks:
            lines = [mask.sub("0", line) for line in lines]
        return "\n".join([*lines, ""]).encode(), keys


def _key_column(keys: list[str]) -> Column:
    """A key may be a secret by its looks alone, which a skeleton does not keep."""
    values, indexes = distinct(keys)
    return Column([disguise(key) if looks_issued(key) else key for key in values], indexes)


def _bytes_of_last_lines(block: bytes, count: int) -> int:
    at = len(block) - 1
    for _ in range(count):
        at = block.rfind(b"\n", 0, max(at, 0))
    return len(block) - at - 1
