"""Turns OTLP JSON into protobuf's wire format, so that one reader serves both.

No library does: OTLP writes ids in hex, where protobuf's own JSON has base 64, and protobuf's parser reads
only 5,000 spans a second. Fields that are unknown or of the wrong type are left out.
"""

import re
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from google.protobuf.descriptor import FieldDescriptor
from numba import types
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from reverie.clients.blocks import Signal
from reverie.clients.formats.otlp.wire import FIXED_32, FIXED_64, SIZED, VARINT, Parts
from reverie.substrate.compiled import Array, float_bits, gil_kernel, index, inline, layout, routine, signed

_MESSAGE, _STRING, _ID, _BYTES, _INTEGER, _DOUBLE, _IGNORED = range(7)
_KINDS = {
    FieldDescriptor.TYPE_MESSAGE: (_MESSAGE, SIZED),
    FieldDescriptor.TYPE_STRING: (_STRING, SIZED),
    FieldDescriptor.TYPE_BYTES: (_BYTES, SIZED),
    FieldDescriptor.TYPE_DOUBLE: (_DOUBLE, FIXED_64),
    FieldDescriptor.TYPE_FIXED64: (_INTEGER, FIXED_64),
    FieldDescriptor.TYPE_SFIXED64: (_INTEGER, FIXED_64),
    FieldDescriptor.TYPE_FIXED32: (_INTEGER, FIXED_32),
}
# A row for each spelling of each field. A message's rows lie together, and end with one that has no name.
_FIELD = layout(name=np.int64, kind=np.int64, tag=np.int64, inner=np.int64)
_NOTHING, _WORDS, _REQUEST = 0, 1, 2  # row 0 stands for any unknown field; the next two point to their rows
_OPEN = layout(closer=np.int64, field=np.int64, start=np.int64)  # an object or array that is being read
_MAX_DEPTH = 512
_BROKEN, _UNFINISHED = -1, -2
_SIZE_BYTES = 4  # a size is padded to this, as it is known only afterwards

_QUOTE, _BACKSLASH, _NEWLINE, _SPACE, _COMMA, _COLON, _MINUS, _ZERO, _NINE = b'"\\\n ,:-09'
_BRACE, _END_BRACE, _BRACKET, _END_BRACKET, _LETTER_U, _LETTER_N = b"{}[]un"
_CURLY = 32  # the bit that makes a bracket a brace
_BETWEEN = re.compile(rb"[\s,[\]]*")  # requests may also be the items of an array
# Before version 0.15, a scope was an instrumentation library. Tempo still says `batches`.
_OTHER_NAMES = {
    f"scope_{each}": (f"instrumentationLibrary{each.title()}", f"instrumentation_library_{each}")
    for each in ("logs", "spans", "metrics")
} | {"resource_spans": ("batches",)}
# Java's logging exporters write a resource's entry with no request around it, and Jaeger wraps a request.
_BARE_ENTRY = re.compile(rb'(?m)^(?=\{"resource":.*?"scope(Logs|Spans|Metrics)":).*\}(?=\r?$)')
_RESULT = re.compile(rb'(?m)^\{"result": ?(\{.*\})\}(?=\r?$)')
# Some versions of Node's SDK write a time as two halves.
_HALVES = re.compile(rb'(?<=UnixNano":) ?\{"low": ?(-?\d{1,10}), ?"high": ?(\d{1,10})[^{}\n]*\}')
_strtod = types.ExternalFunction("strtod", types.float64(types.uintp, types.uintp))


def _digits(*alphabets: bytes) -> Array:
    values = np.full(256, -1, np.int8)
    for alphabet in alphabets:
        values[list(alphabet)] = range(len(alphabet))
    return values


_LETTERS = bytes([*range(65, 91), *range(97, 123)])
_HEX = _digits(b"0123456789abcdef", b"0123456789ABCDEF")
_BASE_64 = _digits(_LETTERS + b"0123456789+/", _LETTERS + b"0123456789-_")
_IS_FILLER = np.isin(np.arange(256), [*range(_SPACE + 1), _COMMA, _COLON])
_ESCAPED = np.frombuffer(bytes.maketrans(b"bfnrt", b"\b\f\n\r\t"), np.uint8)


def _hash_of(name: str) -> int:
    code = 0
    for byte in name.encode():
        code = (code * 131 + byte) & (1 << 55) - 1
    return code


@cache
def _schema() -> Array:
    """From OTLP's own descriptors. A request's three fields are numbered by `Signal`."""
    tops: dict[Signal, Any] = {Signal.LOGS: LogsData, Signal.TRACES: TracesData, Signal.METRICS: MetricsData}
    waiting: list[tuple[Any, Any]] = [
        (None, [(each, top.DESCRIPTOR.fields[0]) for each, top in tops.items()])
    ]
    rows: list[list[Any]] = [[0, _IGNORED, 0, 0], [0, _IGNORED, 0, "words"], [0, _MESSAGE, 0, None]]
    firsts: dict[Any, int] = {0: 0}
    words = {"true": 1, "false": 0}
    while waiting:
        message, fields = waiting.pop()
        if message in firsts:
            continue
        firsts[message] = len(rows)
        for number, field in fields:
            kind, wire_type = _KINDS.get(field.type, (_INTEGER, VARINT))
            if inner := field.message_type:
                waiting.append((inner, [(each.number, each) for each in inner.fields]))
            elif field.is_repeated:
                continue
            kind = _ID if kind == _BYTES and field.name.endswith("_id") else kind
            words |= {each.name: each.number for each in field.enum_type.values} if field.enum_type else {}
            for name in dict.fromkeys([field.json_name, field.name, *_OTHER_NAMES.get(field.name, ())]):
                rows.append([_hash_of(name), kind, number << 3 | wire_type, inner or 0])
        rows.append(rows[_NOTHING])
    firsts["words"] = len(rows)
    rows += [*([_hash_of(word), _INTEGER, value, 0] for word, value in words.items()), rows[_NOTHING]]
    return np.array([(*row[:3], firsts[row[3]]) for row in rows], _FIELD)


@inline
def _find(schema: Array, owner: int, text: Array, start: int, end: int) -> int:
    """The row of this name, among those inside `owner`."""
    code, row = 0, schema[owner].inner
    for at in range(start, end):
        code = (code * 131 + text[index(at)]) & (1 << 55) - 1
    while schema[row].name and schema[row].name != code:
        row += 1
    return signed(row)


@inline
def _string_end(text: Array, at: int) -> int:
    """The place of the closing quote, or else of the line's or the text's end."""
    while at < len(text) and text[index(at)] != _QUOTE and text[index(at)] != _NEWLINE:
        at += 1 + (text[index(at)] == _BACKSLASH)
    return min(at, len(text))


@inline
def _put_varint(out: Array, size: int, value: int) -> int:
    left = np.uint64(value)
    while left >= 0x80:
        out[index(size)], left, size = left | np.uint64(0x80), left >> np.uint64(7), size + 1
    out[index(size)] = left
    return size + 1


@inline
def _put_size(out: Array, start: int, end: int) -> None:
    for place in range(_SIZE_BYTES):
        goes_on = 0x80 if place < _SIZE_BYTES - 1 else 0
        out[index(start - _SIZE_BYTES + place)] = (end - start) >> 7 * place & 0x7F | goes_on


@inline
def _unit(text: Array, at: int, end: int) -> int:
    """The UTF-16 unit of the escape that starts there, or -1."""
    if at + 6 > end or text[at] != _BACKSLASH or text[at + 1] != _LETTER_U:
        return -1
    unit = 0
    for place in range(at + 2, at + 6):
        unit = unit << 4 | _HEX[text[place]]
    return max(unit, -1)


@routine
def _put_string(out: Array, size: int, text: Array, at: int, end: int) -> int:
    while at < end:
        if text[index(at)] != _BACKSLASH:
            out[index(size)], at, size = text[index(at)], at + 1, size + 1
            continue
        code, low = _unit(text, at, end), _unit(text, at + 6, end)
        if code < 0:
            out[size], at, size = _ESCAPED[text[at + 1]], at + 2, size + 1
        else:
            at += 6
            if code >> 10 == 0xD800 >> 10 and low >> 10 == 0xDC00 >> 10:
                code, at = 0x10000 + ((code & 0x3FF) << 10 | low & 0x3FF), at + 6
            more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000)
            out[size] = code >> 6 * more | (0xFF80 >> more & 0xFF if more else 0)
            for place in range(more):
                out[size + more - place] = 0x80 | code >> 6 * place & 0x3F
            size += 1 + more
    return size


@routine
def _put_bytes(out: Array, size: int, text: Array, start: int, end: int, is_hex: bool) -> int:
    bits = held = 0
    for at in range(start, end):
        digit = signed(_HEX[text[at]] if is_hex else _BASE_64[text[at]])
        if digit >= 0:
            step = 4 if is_hex else 6
            bits, held = bits << step | digit, held + step
            if held >= 8:
                held -= 8
                out[size], size = bits >> held, size + 1
    return size


@routine
def _put_value(out: Array, size: int, schema: Array, row: int, text: Array, start: int, end: int) -> int:
    kind, tag = schema[row].kind, schema[row].tag
    size = _put_varint(out, size, tag)
    if tag & 7 == SIZED:
        first = size + _SIZE_BYTES
        if kind == _STRING:
            size = _put_string(out, first, text, start, end)
        else:  # protobuf's own JSON has ids too in base 64, which gives them other lengths
            size = _put_bytes(out, first, text, start, end, kind == _ID and (end - start) % 16 == 0)
        _put_size(out, first, size)
        return size
    value, at = 0, start + (text[start] == _MINUS)
    while at < end and _ZERO <= text[index(at)] <= _NINE:
        value, at = value * 10 + signed(text[index(at)]) - _ZERO, at + 1
    if kind == _DOUBLE:
        value = float_bits(_strtod(text.ctypes.data + index(start), index(0)))
    elif at == end:
        value = -value if text[start] == _MINUS else value
    elif at == start:
        value = schema[_find(schema, signed(_WORDS), text, start, end)].tag
    else:
        value = signed(max(-9e18, min(_strtod(text.ctypes.data + index(start), index(0)), 9e18)))
    if tag & 7 == VARINT:
        return _put_varint(out, size, value)
    count = 8 if tag & 7 == FIXED_64 else 4
    for place in range(count):
        out[size + place] = value >> 8 * place
    return size + count


@gil_kernel
def _transcode(text: Array, at: int, out: Array, size: int, schema: Array, stack: Array) -> tuple[int, int]:
    """Reads the object that starts at `at`. Returns the place after it and the new size, or a failure."""
    stack[0].closer, stack[0].field, stack[0].start = _END_BRACE, _REQUEST, 0
    depth, at, row = 0, at + 1, -1  # `row` is the field whose value is due
    while at < len(text):
        byte, top = text[index(at)], stack[depth]
        if _IS_FILLER[byte]:
            at += 1
            if byte == _NEWLINE and at + 1 < len(text) and text[at] == _BRACE and text[at + 1] == _QUOTE:
                return _BROKEN, 0  # the next request has begun
            continue
        if byte | _CURLY == _END_BRACE:
            if byte != top.closer or row >= 0:
                return _BROKEN, 0
            if top.start:
                _put_size(out, top.start, size)
            depth, at = depth - 1, at + 1
            if depth < 0:
                return at, size
            continue
        row = top.field if top.closer == _END_BRACKET else row
        if byte | _CURLY == _BRACE:
            if row < 0 or depth == len(stack) - 1:
                return _BROKEN, 0
            depth, at, is_message = depth + 1, at + 1, schema[row].kind == _MESSAGE
            top = stack[depth]
            top.closer, top.field, top.start = byte + 2, row if is_message else _NOTHING, 0
            if byte == _BRACE and is_message:
                top.start = size = _put_varint(out, size, schema[row].tag) + _SIZE_BYTES
            row = -1
            continue
        start = end = at
        if byte == _QUOTE:
            start, end = at + 1, _string_end(text, at + 1)
            if end < len(text) and text[end] == _NEWLINE:
                return _BROKEN, 0
        else:
            while (
                end < len(text)
                and text[end] > _SPACE
                and text[end] != _COMMA
                and text[end] | _CURLY != _END_BRACE
            ):
                end += 1
        at = end + (byte == _QUOTE)
        if at >= len(text):
            break
        if row < 0:
            if byte != _QUOTE:
                return _BROKEN, 0
            row = _find(schema, top.field, text, start, end)
            continue
        if byte != _LETTER_N and schema[row].kind != _IGNORED:  # null is no value
            if schema[row].kind != _MESSAGE:
                size = _put_value(out, size, schema, row, text, start, end)
            elif depth <= 1:
                return _BROKEN, 0
        row = -1
    return _UNFINISHED, 0


class Transcoded(NamedTuple):
    requests: Parts
    places: list[int]  # where each starts in the text
    broken: list[int]  # where each stretch starts that is no request
    taken: int  # bytes of the text; the rest is a request that has not ended


def as_standard(text: bytes) -> bytes:
    """With the lines of other dialects as OTLP has them."""
    if b'{"low":' in text:
        text = _HALVES.sub(lambda time: b"%d" % (int(time[2]) << 32 | int(time[1]) % 2**32), text)
    if text.startswith(b'{"resource":'):
        return _BARE_ENTRY.sub(rb'{"resource\1":[\g<0>]}', text)
    return _RESULT.sub(rb"\1", text) if text.startswith(b'{"result":') else text


def transcode(text: bytes, final: bool = True) -> Transcoded:
    """Requests, one after another. After one that is broken, it goes on at a line that starts with `{`."""
    data, out = np.frombuffer(text, np.uint8), np.empty(3 * len(text) + 64, np.uint8)  # `{}` takes 6 bytes
    schema, stack = _schema(), np.empty(_MAX_DEPTH, _OPEN)
    sizes, places, broken, at = [0], [], [], 0
    while (at := _BETWEEN.match(text, at).end()) < len(text):  # type: ignore[union-attr]
        end, size = (
            _transcode(data, at, out, sizes[-1], schema, stack) if text[at] == _BRACE else (_BROKEN, 0)
        )
        if end == _UNFINISHED and not final:
            break
        if end < 0:
            broken.append(at)
            at = text.find(b"\n{", at) + 1 or len(text)
        else:
            sizes.append(size)
            places.append(at)
            at = end
    bounds = np.array(sizes, np.int64)
    return Transcoded(Parts(out[: sizes[-1]].tobytes(), bounds[:-1], bounds[1:]), places, broken, at)
