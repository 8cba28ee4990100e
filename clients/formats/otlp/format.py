"""Raw logs, any of which may turn out to be a file of OTLP JSON."""

import copy
import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

from reverie.clients.blocks import MAX_EXPORT_BYTES, Cut, Format, Messages
from reverie.substrate import Events

if TYPE_CHECKING:
    from reverie.clients.formats.otlp.telemetry import Telemetry

_REQUEST = re.compile(
    rb"(?:\xef\xbb\xbf)?(?:(?:#|//|```).{0,200}\n){0,9}"  # a byte-order mark, and comments
    rb'[\s\[]{0,99}\{\s{0,99}(?:"result": ?\{)?'
    rb'(?:"resource_?(?:logs|spans|metrics)"\s*:'
    rb'|(?:"batches"\s*:\s*\[\s*\{\s*)?"resource"\s*:\s*\{\s*"attributes"\s*:\s*\[)',
    re.IGNORECASE,
)
_SHOWN_CHARS = 256  # are enough to tell a request


def is_otlp(top: bytes) -> bool:
    """Whether a request starts there, or after the end of one that lost its start."""
    end = top.find(b"\n")
    return bool(_REQUEST.match(top) or (top.endswith(b"]}", 0, end) and _REQUEST.match(top, end)))


@dataclass
class _Shared:
    """By the files of one feed."""

    logs: Format
    telemetry: "Telemetry | None" = None  # it takes a while to import, so it waits until it is needed
    has_logs: bool = False


class LogsOrOtlp(Format):
    """Each file is told by its first text, as one that is followed may be empty at first."""

    def __init__(self, logs: Format) -> None:
        self._logs, self._shared = logs, _Shared(logs)
        self.block_bytes, self.max_record_bytes = logs.block_bytes, logs.max_record_bytes
        self._own: Telemetry | None = None
        self._is_log = False

    @property
    def settings(self) -> dict[str, str]:
        return self._logs.settings

    @property
    def notes(self) -> list[str]:
        telemetry = self._shared.telemetry
        return (self._logs.notes if self._shared.has_logs else []) + (telemetry.notes if telemetry else [])

    def for_file(self, top: bytes, modified: float | None) -> "LogsOrOtlp":
        own = copy.copy(self)
        own._is_log, own._own = bool(top.strip()) and not is_otlp(top), None
        own._logs = self._logs.for_file(top if own._is_log else b"", modified)
        own._notice(top)
        return own

    def _notice(self, text: bytes) -> None:
        if not (self._own or self._is_log) and is_otlp(text):
            from reverie.clients.formats.otlp.telemetry import Telemetry

            telemetry = self._shared.telemetry = self._shared.telemetry or Telemetry(self._shared.logs)
            self._own, self.max_record_bytes = telemetry.for_file(self._logs), MAX_EXPORT_BYTES

    def shown(self, line: str) -> str:
        """A request is many events, and the secret rules do not know its shape."""
        return "" if is_otlp(line[:_SHOWN_CHARS].encode(errors="replace")) else self._logs.shown(line)

    def whole(self, text: bytes) -> int:
        self._notice(text)
        return self._logs.whole(text)

    def cut(self, text: bytes, first_line: int, hold: bool, final: bool = False) -> Cut:
        self._notice(text)
        if self._own:
            return self._own.cut(text, first_line, final)
        cut = self._logs.cut(text, first_line, hold, final)
        if len(cut.events):
            self._is_log = self._shared.has_logs = True
        return cut

    def cut_messages(self, messages: Messages) -> Events:
        self._shared.has_logs |= messages.fields is None  # those with fields are OTLP's
        return self._logs.cut_messages(messages)
