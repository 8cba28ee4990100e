"""The catalogue of errors. Each has a `reason`, which names it on the wire."""

from typing import ClassVar


class ReverieError(Exception):
    """Anything that Reverie refuses or cannot do. The message is one line that names the cause."""

    reason: ClassVar[str] = "INTERNAL"


class InvalidInput(ReverieError, ValueError):
    """An argument or an option is wrong. Nothing was changed."""

    reason = "INVALID_INPUT"


class LimitExceeded(InvalidInput):
    """The input is past a stated limit. Nothing was changed."""

    reason = "LIMIT_EXCEEDED"


class NotFound(ReverieError, LookupError):
    """There is no such substrate or alert."""

    reason = "NOT_FOUND"


class DamagedFile(ReverieError):
    """A stored substrate is truncated, corrupt or not a substrate. The file is left as it is."""

    reason = "DAMAGED_FILE"
