"""Kafka's messages: the text in their values and keys, and the merge of a topic's partitions by time."""

import json
import math
import re
import time
import zlib
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from operator import itemgetter

import numpy as np

_FRAME_BYTES = 5  # the Schema Registry puts a zero and the schema's number before what it has serialised
_CONNECT = b'"payload":'  # Kafka Connect puts a record's schema beside it
_CONTROLS = bytes(sorted({*range(32)} - {*b"\t\n\v\f\r\x1b"}))
_CONTROL = re.compile(b"[%s]" % re.escape(_CONTROLS))
_NO_TEXT_STARTS_SO = re.compile(b"[\x80-\xbf]|.{0,3}%s" % _CONTROL.pattern, re.DOTALL)
_JUDGED_BYTES = 512
_CONTROLS_OF_TEXT = 2  # so many different ones may part a line's fields

QUIET_SECONDS = 1.0
STALL_SECONDS = 5.0  # a partition that gives nothing for this long holds up the others no more

# A message's partition, its time in milliseconds, its offset, its value and its key.
Held = tuple[int, int, int, bytes, bytes]


def texts_of(values: list[bytes]) -> list[bytes | None]:
    """None for a value that is binary, as in Avro or Protobuf."""
    joined = b"".join(values)
    if joined.isascii() and _CONNECT not in joined and len(joined.translate(None, _CONTROLS)) == len(joined):
        return list(values)
    return list(map(_text_of, values))


def _text_of(value: bytes) -> bytes | None:
    if value[:1] == b"\0" and value[_FRAME_BYTES:].lstrip()[:1] == b"{" and value.rstrip()[-1:] == b"}":
        value = value[_FRAME_BYTES:]
    if value.startswith(b"{") and _CONNECT in value and b'"schema":' in value:
        with suppress(ValueError, RecursionError):
            if (record := json.loads(value)).keys() == {"schema", "payload"}:
                payload = record["payload"]
                return (payload if isinstance(payload, str) else json.dumps(payload)).encode(errors="replace")
    # Protobuf often starts with a text in field 1, whose tag is a newline. The next field's tag follows it.
    if value[:1] == b"\n" and _CONTROL.match(value, 2 + int.from_bytes(value[1:2])):
        return None
    controls = set(_CONTROL.findall(top := value[:_JUDGED_BYTES]))
    is_garbled = controls and "�" in top.decode(errors="replace")[:-1]
    return None if _NO_TEXT_STARTS_SO.match(top) or is_garbled or len(controls) > _CONTROLS_OF_TEXT else value


def key_text(key: bytes | None) -> str:
    """One that is no text, such as a number in eight bytes, is written in hex."""
    if not key:
        return ""
    unframed = key[_FRAME_BYTES:] if key[:1] == b"\0" and key[_FRAME_BYTES:][:1] in (b'"', b"{") else key
    with suppress(UnicodeDecodeError):
        if (text := unframed.decode()).isprintable():
            return text[1:-1] if len(text) > 2 and text[0] == text[-1] == '"' else text
    return key.hex()


@dataclass
class Partition:
    offset: int  # of the next message to pass on
    last: int | None = None  # the checksum of the one before, which tells if the topic is still the same
    is_checked: bool = True  # if not, that one is being read again
    held: list[Held] = field(default_factory=list)
    heard_at: float = field(default_factory=time.monotonic)
    at_end: bool = False
    is_paused: bool = False

    def was_quiet(self, now: float) -> bool:
        """Since it passed on its last message, and for as long as it takes to make a topic again."""
        has_passed_all = self.at_end and self.is_checked and self.last is not None and not self.held
        return has_passed_all and now - self.heard_at > QUIET_SECONDS


def checksum(message: Held) -> int:
    _, sent, _, value, key = message
    return zlib.crc32(b"%d %s %s" % (sent, key or b"", value or b""))


def take_due(partitions: dict[int, Partition], most: int) -> list[Held]:
    """The first messages that no partition can still precede."""
    now, rising = time.monotonic(), {}
    for number, each in sorted(partitions.items()):
        rising[number] = np.maximum.accumulate(np.fromiter(map(itemgetter(1), each.held), np.int64))
    horizon = min(
        (
            rising[number][-1] if each.held else -math.inf
            for number, each in partitions.items()
            if not each.at_end and (each.held or now - each.heard_at < STALL_SECONDS)
        ),
        default=math.inf,
    )
    ready = {number: times[times <= horizon][:most] for number, times in rising.items()}
    if not (messages := [each for n, times in ready.items() for each in partitions[n].held[: len(times)]]):
        return []
    order = np.argsort(np.concatenate(list(ready.values())), kind="stable")[:most]
    due = list(map(messages.__getitem__, order.tolist()))
    for number, count in Counter(map(itemgetter(0), due)).items():
        partition = partitions[number]
        partition.offset, partition.heard_at = partition.held[count - 1][2] + 1, now
        partition.last = checksum(partition.held[count - 1])
        del partition.held[:count]
    return due
