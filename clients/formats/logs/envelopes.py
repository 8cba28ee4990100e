"""Takes a program's own lines out of what Docker, Kubernetes' runtimes (CRI) and journald wrap them in."""

import json
import re
from typing import Any, NamedTuple

import numpy as np

from reverie.clients.blocks import Integers, Mask
from reverie.clients.formats.logs.traces import headline

DOCKER, CRI, JOURNAL = "Docker's JSON", "CRI", "journald's JSON"

# The time, the stream, and tags, of which the first says whether the line is partial or full.
_CRI = re.compile(r"(\d{4}-\d\d-\d\dT\S+) (stdout|stderr) ([PF])(?::\S*)?(?: |\r?$)")
_PRIORITIES = frozenset("01234567")
_decode_json = json.JSONDecoder(strict=False).raw_decode


class Wrapped(NamedTuple):
    """What one line holds."""

    message: str
    envelope: str = ""
    time: str = ""
    stream: str = ""
    is_partial: bool = False
    header: str = ""  # journald's priority and program, as syslog would write them


class Unwrapped(NamedTuple):
    """A program's lines, in the order in which they start."""

    lines: list[Wrapped]
    firsts: Integers  # the line of the file in which each starts, from 0...
    lasts: Integers  # ...and in which its last part so far is
    is_unfinished: Mask


def unwrap(text: bytes) -> Unwrapped | None:
    """None if no line has an envelope."""
    is_json = b"{" in text and (b'"stream"' in text or b'"MESSAGE"' in text)
    if not (is_json or b" stdout " in text or b" stderr " in text):
        return None
    lines = list(map(unwrap_line, text.decode(errors="replace").split("\n")[:-1]))
    if not any(line.envelope for line in lines):
        return None
    if any(line.is_partial for line in lines):
        return _join_parts(lines)
    places = np.arange(len(lines))
    return Unwrapped(lines, places, places, np.zeros(len(lines), np.bool_))


def unwrap_line(line: str) -> Wrapped:
    if line.startswith("{"):
        try:
            record = _decode_json(line)[0]
        except (ValueError, RecursionError):
            return Wrapped(line)
        return _from_docker(record) or _from_journal(record) or Wrapped(line)
    if match := _CRI.match(line):
        message = line[match.end() :].removesuffix("\r")
        return Wrapped(message, CRI, match[1], match[2], match[3] == "P")
    return Wrapped(line)


def _from_docker(record: dict[str, Any]) -> Wrapped | None:
    """Docker splits a line at 16 KB, and only the last part ends with a newline."""
    message, stream, time = record.get("log"), record.get("stream"), record.get("time", "")
    if not (isinstance(message, str) and stream in ("stdout", "stderr") and isinstance(time, str)):
        return None
    return Wrapped(_one_line(message), DOCKER, time, stream, not message.endswith("\n"))


def _from_journal(record: dict[str, Any]) -> Wrapped | None:
    if "MESSAGE" not in record or not ("__REALTIME_TIMESTAMP" in record or "PRIORITY" in record):
        return None
    message, time, priority, program = (
        _journal_text(record.get(name))
        for name in ("MESSAGE", "__REALTIME_TIMESTAMP", "PRIORITY", "SYSLOG_IDENTIFIER")
    )
    is_partial = record.get("CONTAINER_PARTIAL_MESSAGE") == "true"
    stream = _journal_text(record.get("CONTAINER_ID"))
    header = f"<{priority}>" if priority in _PRIORITIES else "<>"
    header += f"{'_'.join(program.split())}: " if program.strip() else ": "
    return Wrapped(_one_line(message), JOURNAL, time, stream, is_partial, header)


def _journal_text(value: Any) -> str:
    """Text with control bytes, such as colours, is a list of bytes. A repeated field is a list of values."""
    if isinstance(value, list) and value:
        if all(type(byte) is int and 0 <= byte <= 0xFF for byte in value):
            return bytes(value).decode(errors="replace")
        value = value[0]
    return str(value) if isinstance(value, str | int) else ""


def _one_line(message: str) -> str:
    message = message.removesuffix("\n").removesuffix("\r")
    return headline(message) if "\n" in message else message


def _join_parts(lines: list[Wrapped]) -> Unwrapped:
    """The other stream may write between the parts of a line."""
    records: list[list[int]] = []
    unfinished: dict[tuple[str, str], list[int]] = {}
    for at, line in enumerate(lines):
        parts = unfinished.pop((line.envelope, line.stream), [])
        if not parts:
            records.append(parts)
        parts.append(at)
        if line.is_partial:
            unfinished[line.envelope, line.stream] = parts
    whole = [
        lines[parts[0]]._replace(message="".join(lines[at].message for at in parts)) for parts in records
    ]
    firsts, lasts = np.array([(parts[0], parts[-1]) for parts in records]).T
    return Unwrapped(whole, firsts, lasts, np.array([lines[parts[-1]].is_partial for parts in records]))
