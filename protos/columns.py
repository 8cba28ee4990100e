"""Tokens, keys and scores to and from the wire, with no Python loop over a batch."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from google.protobuf.message import Message
from numpy.typing import NDArray

from reverie.protos import reverie_pb2 as pb
from reverie.protos.convert import decode_predictions, encode_predictions
from reverie.protos.limits import MAX_BATCH_PREDICTIONS, MAX_BATCH_TOKENS
from reverie.substrate.batch import Batch
from reverie.substrate.errors import InvalidInput, LimitExceeded
from reverie.substrate.events import Events
from reverie.substrate.limits import MAX_TOP_K
from reverie.substrate.results import SCORE_TYPES, Scores
from reverie.substrate.stream.texts import Texts
from reverie.substrate.tokens import END, END_INDEX, Column

_FEW = 32  # up to here, Python lists beat numpy's fixed costs


def _fill(message: Message, field: str, values: NDArray[Any], dtype: str) -> None:
    """Set a repeated fixed-width field. Its wire form is the array's own bytes, so parse those."""
    if len(values) <= _FEW:
        getattr(message, field).extend(values.tolist())
        return
    data = values.astype(dtype, copy=False).tobytes()
    length_delimited_tag = message.DESCRIPTOR.fields_by_name[field].number << 3 | 2
    message.MergeFromString(_varint(length_delimited_tag) + _varint(len(data)) + data)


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
        source=events.source,
        bookmark=batch.bookmark or b"",
    )
    _fill_texts(request, "tokens", "token_indexes", events.tokens)
    if events.keys is not None:
        _fill_texts(request, "keys", "key_indexes", events.keys)
    if events.lines is not None:
        _fill(request, "lines", events.lines, "<i8")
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
        request.source,
        np.array(request.lines, np.int64) if request.lines else None,
    )
    return Batch(
        events,
        learn=request.learn or not request.HasField("learn"),
        normal=request.normal,
        top_k=request.top_k,
        writer=request.writer or None,
        offset=request.offset if request.HasField("offset") else None,
        bookmark=request.bookmark or None,
    )


def encode_scores(scores: Scores) -> pb.ObserveResponse:
    response = pb.ObserveResponse()
    for field, dtype in SCORE_TYPES.items():
        _fill(response, field, getattr(scores, field), dtype)
    for predictions in scores.predictions:
        response.predictions.add(predictions=encode_predictions(predictions))
    return response


def decode_scores(response: pb.ObserveResponse) -> Scores:
    columns = {field: _array(getattr(response, field), dtype) for field, dtype in SCORE_TYPES.items()}
    return Scores(**columns, predictions=[decode_predictions(p.predictions) for p in response.predictions])
