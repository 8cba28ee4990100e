"""Takes the text out of a Kafka message's value and key, and tells those that hold none."""

import json
import re
from contextlib import suppress

_FRAME_BYTES = 5  # the Schema Registry puts a zero and the schema's number before what it has serialised
_CONNECT = b'{"schema":'  # Kafka Connect puts a record's schema beside it
_CONTROLS = bytes(sorted({*range(32)} - {*b"\t\n\v\f\r\x1b"}))
_CONTROL = re.compile(b"[%s]" % re.escape(_CONTROLS))
_NO_TEXT_STARTS_SO = re.compile(b"[\x80-\xbf]|.{0,3}%s" % _CONTROL.pattern, re.DOTALL)
_JUDGED_BYTES = 512
_CONTROLS_OF_TEXT = 2  # so many different ones may part a line's fields


def texts_of(values: list[bytes]) -> list[bytes | None]:
    """None for a value that is binary, as in Avro or Protobuf."""
    joined = b"".join(values)
    if joined.isascii() and _CONNECT not in joined and len(joined.translate(None, _CONTROLS)) == len(joined):
        return list(values)
    return list(map(_text_of, values))


def _text_of(value: bytes) -> bytes | None:
    if value[:1] == b"\0" and value[_FRAME_BYTES:].lstrip()[:1] == b"{" and value.rstrip()[-1:] == b"}":
        value = value[_FRAME_BYTES:]
    if value.startswith(_CONNECT):
        with suppress(ValueError, RecursionError):
            if (record := json.loads(value)).keys() == {"schema", "payload"}:
                payload = record["payload"]
                return (payload if isinstance(payload, str) else json.dumps(payload)).encode(errors="replace")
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
