"""Structured logs. The gateway writes them, the scheduler's included."""

import datetime
import json
import logging
import os
import sys
from collections import deque
from typing import Any

_FIELDS = ("substrate", "method", "reason", "address")

log = logging.getLogger("reverie")


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.datetime.fromtimestamp(record.created, datetime.UTC).isoformat(
            timespec="milliseconds"
        )
        fields = {"message": record.getMessage(), **_extras(record)}
        if record.exc_info:
            fields["traceback"] = self.formatException(record.exc_info)
        level = record.levelname.lower()
        if self._as_json:
            return json.dumps({"time": time, "level": level, **fields})
        # Quoting keeps a caller's text from starting a line or moving the cursor.
        return " ".join([time, level, *(f"{name}={json.dumps(value)}" for name, value in fields.items())])


def _extras(record: logging.LogRecord) -> dict[str, Any]:
    return {name: getattr(record, name) for name in _FIELDS if hasattr(record, name)}


def _install(handler: logging.Handler) -> None:
    log.handlers = [handler]
    log.setLevel(logging.INFO)
    log.propagate = False


def log_to_stderr(as_json: bool) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Formatter(as_json))
    _install(handler)


class Backlog(logging.Handler):
    """Keeps this process's latest log records until a gateway fetches them."""

    def __init__(self) -> None:
        super().__init__()
        self._records: deque[dict[str, Any]] = deque(maxlen=2000)
        self._count = 0
        _install(self)

    def emit(self, record: logging.LogRecord) -> None:
        fields = {"msg": record.getMessage(), "levelno": record.levelno, "levelname": record.levelname}
        self._records.append({**fields, "created": record.created, **_extras(record)})
        self._count += 1

    def since(self, position: tuple[int, int]) -> tuple[list[dict[str, Any]], tuple[int, int]]:
        """The records after `position`, and the next one. A position in another process is the start."""
        assert self.lock
        with self.lock:
            pid, seen = position
            new = self._count - seen if pid == os.getpid() else self._count
            return list(self._records)[-new:] if new else [], (os.getpid(), self._count)


def replay(records: list[dict[str, Any]]) -> None:
    for fields in records:
        log.handle(logging.makeLogRecord(fields))
