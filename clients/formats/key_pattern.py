"""The ids that a line holds: its key, by `--key-pattern`, and its distributed trace."""

import re
from collections.abc import Iterable

from reverie.clients.formats.secret_forms import looks_secret
from reverie.clients.formats.secrets import secret_spans
from reverie.clients.formats.shortening import disguise, shorten
from reverie.substrate.errors import InvalidInput
from reverie.substrate.limits import MAX_KEY_BYTES

_LONGEST = MAX_KEY_BYTES // 4  # in characters of any width

# By its name, in W3C's `traceparent`, or in the brackets of Spring Boot's header, before a span's id.
_TRACE_ID = re.compile(
    r"""(?i)(?:trace[_. -]?id|\btrace|@tr)\\?["']?\s?[=:]\s?\\?["']?(?:root=|projects/[\w-]+/traces/)?"""
    r"([0-9a-f][0-9a-f-]{14,38}[0-9a-f])\b"
    r"|\b00-([0-9a-f]{32})-[0-9a-f]{16}-|[\[,]([0-9a-f]{32})[,-][0-9a-f]{16}[\],]"
)


def compile_pattern(pattern: str, option: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except re.error as error:
        raise InvalidInput(f"{option} {pattern!r} is not a regular expression: {error}") from None


class KeyPattern:
    """The key is the group named `key`, else the first group that matched, else the whole match."""

    def __init__(self, pattern: str) -> None:
        self.settings = {"key-pattern": pattern}
        self._pattern = compile_pattern(pattern, "--key-pattern")
        self._group = self._pattern.groupindex.get("key", min(self._pattern.groups, 1))
        self._has_alternatives = self._pattern.groups > 1 and "key" not in self._pattern.groupindex

    def take(self, lines: list[str], mask: str, doubtful: Iterable[int]) -> tuple[list[str], list[str]]:
        """Each line's key ("" if it has none), and the line with `mask` in the key's place.

        A key that is a secret is disguised. Only the `doubtful` lines may show that by more than its looks.
        """
        keys, rests = [], []
        for line, match in zip(lines, map(self._pattern.search, lines), strict=True):
            start, end = self._span(match) if match else (0, 0)
            if start == end:
                keys.append("")
                rests.append(line)
            else:
                keys.append(
                    line[start:end] if end - start <= _LONGEST else shorten(line[start:end], _LONGEST)
                )
                rests.append(f"{line[:start]}{mask}{line[end:]}")
        disguised = {key: disguise(key) for key in set(keys) if looks_secret(key)}
        secret = [at for at in doubtful if keys[at] not in disguised and self._hides_key(lines[at])]
        for at in secret:
            keys[at] = disguise(keys[at])
            rests[at] = self._hide_around_key(lines[at], mask)
        return [disguised.get(key, key) for key in keys] if disguised else keys, rests

    def _hides_key(self, line: str) -> bool:
        start, end = self._span(match) if (match := self._pattern.search(line)) else (0, 0)
        return start < end and any(start < last and first < end for first, last in secret_spans(line))

    def _hide_around_key(self, line: str, mask: str) -> str:
        """Without the key, the rest of its secret might no longer look like one."""
        start, end = self._span(next(self._pattern.finditer(line)))
        around = [(first, last) for first, last in secret_spans(line) if start < last and first < end]
        return f"{line[: min(start, around[0][0])]}{mask}{line[max(end, around[-1][1]) :]}"

    def _span(self, match: re.Match[str]) -> tuple[int, int]:
        if self._has_alternatives:
            return next((span for span in match.regs[1:] if span[0] >= 0), (0, 0))
        return match.span(self._group)


def trace_id_in(line: str) -> str:
    """Empty if it has none. Give it the line as it is shown, so that what is masked stays so."""
    found = _TRACE_ID.search(line)
    trace = found[found.lastindex or 0] if found else ""
    return trace if trace.strip("0") else ""  # zeros stand for no trace
