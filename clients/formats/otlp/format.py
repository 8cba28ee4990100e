"""Raw logs, any of which may turn out to be a file of OTLP JSON."""

import copy
import re
from typing import TYPE_CHECKING

from reverie.clients.blocks import MAX_EXPORT_BYTES, Cut, Format, Messages
from reverie.substrate import Events

if TYPE_CHECKING:
    from reverie.clients.formats.otlp.telemetry import Telemetry

_REQUEST = re.compile(
    rb'^(?:\xef\xbb\xbf)?\[?\s{0,9}\{\s{0,99}"resource(?:_?logs|_?spans|_?metrics)"\s*:',
    re.IGNORECASE | re.MULTILINE,
)
_SEARCHED_BYTES = 256


def is_otlp(top: bytes) -> bool:
    """Whether a request starts there, or after a line that was cut off."""
    second = top.find(b"\n") + 1
    return bool(_REQUEST.search(top, 0, _SEARCHED_BYTES) or _REQUEST.match(top, second))


class LogsOrOtlp(Format):
    """Each file is told by its content, as one that is followed may be empty at first."""

    def __init__(self, logs: Format) -> None:
        self._logs, self._all_logs = logs, logs
        self.block_bytes, self.max_record_bytes = logs.block_bytes, logs.max_record_bytes
        self._shared: list[Telemetry] = []  # by all files, once one needs it
        self._own: Telemetry | None = None

    @property
    def settings(self) -> dict[str, str]:
        return self._logs.settings

    @property
    def notes(self) -> list[str]:
        return self._logs.notes + [note for each in self._shared for note in each.notes]

    def for_file(self, top: bytes, modified: float | None) -> "LogsOrOtlp":
        own, was_otlp = copy.copy(self), is_otlp(top)
        own._logs, own._own = self._logs.for_file(b"" if was_otlp else top, modified), None
        own._notice(top)
        return own

    def _notice(self, text: bytes) -> None:
        if not self._own and is_otlp(text):
            from reverie.clients.formats.otlp.telemetry import Telemetry

            self._shared[:] = self._shared or [Telemetry(self._all_logs)]
            self._own, self.max_record_bytes = self._shared[0].for_file(self._logs), MAX_EXPORT_BYTES

    def shown(self, line: str) -> str:
        """A request is many events, and the secret rules do not know its shape."""
        return "" if is_otlp(line[:_SEARCHED_BYTES].encode(errors="replace")) else self._logs.shown(line)

    def whole(self, text: bytes) -> int:
        self._notice(text)
        return self._logs.whole(text)

    def cut(self, text: bytes, first_line: int, hold: bool, final: bool = False) -> Cut:
        self._notice(text)
        return (
            self._own.cut(text, first_line, final)
            if self._own
            else self._logs.cut(text, first_line, hold, final)
        )

    def cut_messages(self, messages: Messages) -> Events:
        return self._logs.cut_messages(messages)
