"""A batch to and from the wire, with no Python loop over its tokens."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from google.protobuf.message import Message
from numpy.typing import NDArray

from reverie.protos import reverie_pb2 as pb
from reverie.protos.limits import MAX_BATCH_PREDICTIONS, MAX_BATCH_TOKENS
from reverie.substrate.batch import Batch
from reverie.substrate.errors import InvalidInput, LimitExceeded
from reverie.substrate.events import Events
from reverie.substrate.limits import MAX_TOP_K
from reverie.substrate.stream.texts import Texts
from reverie.substrate.tokens import END, END_INDEX, Column

_LENGTH_DELIMITED = 2  # protobuf's wire type
_FEW = 32  # up to here, Python lists beat numpy's fixed costs


def _fill(message: Message, field: str, values: NDArray[Any], dtype: str) -> None:
    """Set a repeated fixed-width field. Its wire form is the array's own bytes, so parse those."""
    if len(values) <= _FEW:
        getattr(message, field).extend(values.tolist())
        return
    message.MergeFromString(packed(message.DESCRIPTOR.fields_by_name[field].number, values, dtype))


def packed_tag(field_number: int) -> int:
    return field_number << 3 | _LENGTH_DELIMITED


def packed(field_number: int, values: NDArray[Any], dtype: str) -> bytes:
    """A repeated field of numbers of one width, as it is on the wire."""
    data = values.astype(dtype, copy=False).tobytes()
    return _varint(packed_tag(field_number)) + _varint(len(data)) + data


def _array(field: Sequence[Any], dtype: str) -> NDArray[Any]:
    return np.array(field[:] if len(field) <= _FEW else field, dtype)


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def decode_column(values: Sequence[str], indexes: Sequence[int]) -> Sequence[Any]:
    if not indexes:
        return values[:]
    if len(indexes) > _FEW:
        return Column(list(values), np.array(indexes, np.int32))  # whoever reads it checks the indexes
    indexes = indexes[:]
    if not END_INDEX <= min(indexes) <= max(indexes) < len(values):
        raise InvalidInput(f"an index must be {END_INDEX}, for END, or point into the {len(values)} strings")
    return [END if index == END_INDEX else values[index] for index in indexes]


def encode_batch(substrate: str, batch: Batch) -> pb.ObserveRequest:
    """All but the writer and the offset, which belong to the stream."""
    events = batch.events
    request = pb.ObserveRequest(
        substrate=substrate,
        learn=batch.learn,
        normal=batch.normal,
        top_k=batch.top_k,
        forecast=batch.forecast,
        other_bookmarks=batch.other_bookmarks,
        bookmark=batch.bookmark or b"",
    )
    _fill_texts(request, "tokens", "token_indexes", events.tokens)
    if events.keys is not None:
        _fill_texts(request, "keys", "key_indexes", events.keys)
    if events.lines is not None:
        _fill(request, "lines", events.lines, "<i8")
    if isinstance(events.source, str):
        request.source = events.source
    else:
        _fill_texts(request, "sources", "source_indexes", events.source)
    if events.files is not None:
        _fill_texts(request, "files", "file_indexes", events.files)
    if events.times is not None:
        _fill(request, "times", events.times, "<f8")
    for name, values in events.attributes.items():
        if isinstance(values, Texts):
            _fill_texts(request.attributes.add(name=name), "values", "value_indexes", values)
        else:
            _fill(request.attributes.add(name=name), "numbers", values, "<f8")
    return request


def _fill_texts(message: Message, values: str, indexes: str, texts: Texts) -> None:
    column = texts.column()
    getattr(message, values).extend(column.values)
    _fill(message, indexes, column.indexes, "<i4")


def decode_batch(request: pb.ObserveRequest) -> Batch:
    count = len(request.token_indexes) or len(request.tokens)
    if max(count, len(request.tokens), len(request.keys)) > MAX_BATCH_TOKENS:
        raise LimitExceeded(f"a batch may have at most {MAX_BATCH_TOKENS:,} tokens")
    if request.top_k <= MAX_TOP_K and count * request.top_k > MAX_BATCH_PREDICTIONS:
        raise LimitExceeded(f"a batch's tokens times its top_k may be at most {MAX_BATCH_PREDICTIONS:,}")
    events = Events.of(
        decode_column(request.tokens, request.token_indexes),
        decode_column(request.keys, request.key_indexes) if request.keys or request.key_indexes else None,
        decode_column(request.sources, request.source_indexes) if request.sources else request.source,
        np.array(request.lines, np.int64) if request.lines else None,
        _array(request.times, "<f8") if request.times else None,
        _decode_attributes(request.attributes) if request.attributes else None,
        decode_column(request.files, request.file_indexes) if request.files else None,
    )
    return Batch(
        events,
        learn=request.learn or not request.HasField("learn"),
        normal=request.normal,
        top_k=request.top_k,
        writer=request.writer or None,
        offset=request.offset if request.HasField("offset") else None,
        bookmark=request.bookmark or None,
        forecast=request.forecast,
        other_bookmarks=dict(sorted(request.other_bookmarks.items())) if request.other_bookmarks else None,
    )


def _decode_attributes(messages: Sequence[pb.Attribute]) -> dict[str, Any]:
    attributes: dict[str, Any] = {}
    for each in messages:
        if each.name in attributes or (each.numbers and (each.values or each.value_indexes)):
            raise InvalidInput(f"attribute {each.name[:60]!r} must come once, with either values or numbers")
        if each.value_indexes:
            attributes[each.name] = Column(each.values[:], _array(each.value_indexes, "<i4"))
        else:
            attributes[each.name] = each.values[:] or _array(each.numbers, "<f8")
    return attributes


def needs_contract(batch: Batch) -> bool:
    """Whether a server from before contract 2 would pass over some of it."""
    events = batch.events
    is_plain = events.times is None and not events.attributes and isinstance(events.source, str)
    return not is_plain or batch.forecast or events.files is not None or bool(batch.other_bookmarks)
