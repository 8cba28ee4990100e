"""Takes a program's own lines out of what Docker, Kubernetes (CRI), Fluent Bit and journald wrap them in."""

import json
import re
from typing import Any, NamedTuple

import numpy as np

from reverie.clients.blocks import Integers, Mask, count_newlines
from reverie.clients.formats.logs.calendar import Calendar
from reverie.clients.formats.logs.times import OFFSET_FOLLOWS, DateLayout
from reverie.clients.formats.logs.traces import headline
from reverie.substrate.columns import Numbers
from reverie.substrate.meanings import INSTANCE, SERVICE

DOCKER, CRI, FLUENT, JOURNAL = "Docker's JSON", "CRI", "Fluent Bit's JSON", "journald's JSON"
_DOCKER_FIELDS = {"log", "stream", "time", "attrs"}
_LEFT_OUT = "(a long message, which journalctl shows only with --all)"

# The time, the stream, and tags, of which the first says whether the line is partial or full.
_CRI = re.compile(r"(\d{4}-\d\d-\d\dT[0-9:.+Z-]+) (stdout|stderr) ([PF])(?::\S*)?(?: |\r?$)")
_TAGGED = re.compile(r"[\w.-]+: \[(\d{10}\.\d+), (\{.*\})\]")  # Fluent Bit's default for a file
_DOCKER_PART_CHARS = 4096  # at least, as Docker cuts a line at 16 KB
_SIGN_OF_ENVELOPE = re.compile(
    rb'"(?:log" ?: ?"|logtag"|MESSAGE"|__REALTIME_TIMESTAMP")| std(?:out|err) [PF]'
)
# What lies between the messages of two whole lines. The group is a time.
_CRI_BETWEEN = re.compile(rb"\n(\d{4}-\d\d-\d\dT[0-9:.+Z-]++) std(?:out|err) F(?: |(?=\n))")
_CRI_HEADER_BYTES = 64
_DOCKER_START = re.compile(rb'\{"log": ?"')
_DOCKER_BETWEEN = re.compile(rb'\\n", ?"stream": ?"std(?:out|err)", ?"time": ?"([\w:.+-]*+)"\}\n\{"log": ?"')
_DOCKER_ESCAPES = [(rb"\"", b'"'), (rb"\t", b"\t"), (b"\\r\n", b"\n")]
_OTHER_ESCAPE = re.compile(rb"\\(?!u(?!00(?:0[9adAD]|22|5[cC]))[0-9a-fA-F]{4})")  # `escapes` reads these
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
    instance: str = ""
    service: str = ""


class Unwrapped(NamedTuple):
    """A program's lines, in the order in which they start."""

    text: bytes
    times: Numbers
    envelopes: set[str]
    firsts: Integers  # the line of the file in which each starts, from 0...
    lasts: Integers  # ...and in which its last part so far is
    is_unfinished: Mask
    headers: list[str] | None = None
    owners: dict[str, list[str]] | None = None  # each one's instance and service, if an envelope names any


def unwrap_uniform(text: bytes) -> Unwrapped | None:
    """The quick way, for a block of full lines that are all as Docker writes them, or all CRI."""
    if docker := _DOCKER_START.match(text):
        pieces = _DOCKER_BETWEEN.split(text + docker[0])
        pieces[0] = pieces[0][docker.end() :]
        envelope, times, messages = DOCKER, pieces[1::2], b"\n".join(pieces[::2])
        messages = _unescaped(messages)
    elif _CRI_BETWEEN.match(b"\n" + text[:_CRI_HEADER_BYTES]):
        pieces = _CRI_BETWEEN.split(b"\n" + text)
        envelope, times, messages = CRI, pieces[1::2], b"\n".join(pieces[2::2])
    else:
        return None
    if not times or pieces[-1 if docker else 0] or count_newlines(messages) != len(times):
        return None
    places = np.arange(len(times))
    return Unwrapped(messages, _read_times(times), {envelope}, places, places, np.zeros(len(times), np.bool_))


def _unescaped(strings: bytes) -> bytes:
    """JSON strings, one to a line. Empty if they need more than this, or are not valid."""
    if b"\0" in strings:
        return b""
    strings = strings.replace(rb"\\", b"\0") if b"\\" in strings else strings
    if b'"' in strings and strings.count(b'"') != strings.count(rb"\""):
        return b""
    for escape, byte in _DOCKER_ESCAPES:
        strings = strings.replace(escape, byte) if b"\\" in strings else strings
    return b"" if _OTHER_ESCAPE.search(strings) else strings.replace(b"\0", b"\\")


def unwrap_any(text: bytes, skeletons: list[bytes], joins_parts: bool) -> Unwrapped | None:
    """None if no line has an envelope, which the few skeletons mostly show."""
    if not _SIGN_OF_ENVELOPE.search(b"\n".join(skeletons)):
        return None
    lines = list(map(unwrap_line, text.decode(errors="replace").split("\n")[:-1]))
    if not (envelopes := {line.envelope for line in lines} - {""}):
        return None
    lines = _without_false_parts(lines)
    records = _parts_of_records(lines) if joins_parts else [[at] for at in range(len(lines))]
    firsts, lasts = np.array([(parts[0], parts[-1]) for parts in records]).T
    heads = [lines[parts[0]] for parts in records]
    messages = "".join(["".join([lines[at].message for at in parts]) + "\n" for parts in records])
    owners = {INSTANCE: [line.instance for line in heads], SERVICE: [line.service for line in heads]}
    return Unwrapped(
        messages.encode(errors="replace"),
        _read_times([line.time.encode(errors="replace") for line in heads]),
        envelopes,
        firsts,
        lasts,
        np.array([lines[parts[-1]].is_partial for parts in records]),
        [line.header for line in heads] if JOURNAL in envelopes else None,
        {name: values for name, values in owners.items() if any(values)},
    )


def _read_times(times: list[bytes]) -> Numbers:
    """Each is in RFC 3339, or counts from 1970."""
    lengths = np.fromiter(map(len, times), np.int32, len(times)) + 1
    text, places = b"\n".join([*times, b""]), np.cumsum(lengths, dtype=np.int32) - lengths
    forms = np.array([(DateLayout.NUMBERS, 0, OFFSET_FOLLOWS, 0), (DateLayout.DIGITS, 0, 0, 0)], np.int32)
    is_number = np.frombuffer(text, np.uint8).take(places + len("YYYY"), mode="clip") != ord("-")
    return Calendar(None).read(text, places, is_number.astype(np.int32), forms)


def unwrap_line(line: str) -> Wrapped:
    if tagged := line.endswith("}]") and _TAGGED.fullmatch(line):
        inner = unwrap_line(tagged[2])
        return inner._replace(time=inner.time or tagged[1]) if inner.envelope else Wrapped(line)
    if line.startswith("{"):
        try:
            record = _decode_json(line)[0]
        except (ValueError, RecursionError):
            return Wrapped(line)
        return _from_container(record) or _from_journal(record) or Wrapped(line)
    if match := _CRI.match(line):
        message = line[match.end() :].removesuffix("\r")
        return Wrapped(message, CRI, match[1], match[2], match[3] == "P")
    return Wrapped(line)


def _from_container(record: dict[str, Any]) -> Wrapped | None:
    """Docker splits a long line, and only the last part ends with a newline. Fluent Bit tags the parts."""
    tag, stream = record.get("_p") or record.get("logtag"), record.get("stream", record.get("source"))
    message = record.get("log", record.get("message") if tag else None)
    if not (isinstance(message, str) and stream in ("stdout", "stderr")):
        return None
    time = _text_at(record, "time") or _text_at(record, "@timestamp") or _text_at(record, "date")
    if record.keys() <= _DOCKER_FIELDS:
        is_partial = not message.endswith("\n") and next(iter(record)) == "log"
        return Wrapped(_one_line(message), DOCKER, time, stream, is_partial)
    pod = record.get("kubernetes")
    service = _text_at(pod, "labels", "app.kubernetes.io/name") or _text_at(pod, "labels", "app")
    owners = _text_at(pod, "pod_name"), service or _text_at(pod, "container_name")
    return Wrapped(_one_line(message), FLUENT, time, stream, tag == "P", "", *owners)


def _text_at(value: Any, *names: str) -> str:
    for name in names:
        value = value.get(name) if isinstance(value, dict) else None
    return " ".join(str(value).split()) if isinstance(value, str | float | int) else ""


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
    message = _LEFT_OUT if record["MESSAGE"] is None else _one_line(message)
    return Wrapped(message, JOURNAL, time, stream, is_partial, header, _journal_text(record.get("_HOSTNAME")))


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


def _without_false_parts(lines: list[Wrapped]) -> list[Wrapped]:
    """A shipper may write Docker's fields without the newline. Then all lines are short and unended."""
    docker = [line for line in lines if line.envelope == DOCKER]
    if len(docker) > 2 and all(each.is_partial and len(each.message) < _DOCKER_PART_CHARS for each in docker):
        return [line._replace(is_partial=False) if line.envelope == DOCKER else line for line in lines]
    return lines


def _parts_of_records(lines: list[Wrapped]) -> list[list[int]]:
    """The other stream may write between the parts of a line."""
    records: list[list[int]] = []
    unfinished: dict[tuple[str, ...], list[int]] = {}
    for at, line in enumerate(lines):
        writer = line.envelope, line.stream, line.instance, line.service
        parts = unfinished.pop(writer, [])
        if not parts:
            records.append(parts)
        parts.append(at)
        if line.is_partial:
            unfinished[writer] = parts
    return records
