"""Tokens, keys and scores to and from the wire, with no Python loop over a batch."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from google.protobuf.message import Message
from numpy.typing import NDArray

from reverie.protos import reverie_pb2 as pb
from reverie.protos.convert import decode_predictions, encode_predictions
from reverie.protos.limits import MAX_BATCH_PREDICTIONS, MAX_BATCH_TOKENS
from reverie.substrate.errors import InvalidInput, LimitExceeded
from reverie.substrate.limits import MAX_TOP_K
from reverie.substrate.results import Scores
from reverie.substrate.storage.batch import Batch, Observation
from reverie.substrate.tokens import END, END_INDEX, Column

_SCORE_TYPES = {"surprise": "<f4", "hit": "?", "novel": "?", "fresh": "?", "alert": "?"}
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


def encode_batch(substrate: str, batch: Observation) -> pb.ObserveRequest:
    """All but the writer and the offset, which belong to the stream."""
    manner = batch.manner
    request = pb.ObserveRequest(
        substrate=substrate,
        tokens=batch.tokens.values,
        learn=manner.learn,
        normal=manner.normal,
        top_k=manner.top_k,
        source=manner.source,
        bookmark=batch.bookmark,
    )
    _fill(request, "token_indexes", batch.tokens.indexes, "<i4")
    if batch.keys is not None:
        request.keys.extend(batch.keys.values)
        _fill(request, "key_indexes", batch.keys.indexes, "<i4")
    if batch.lines is not None:
        _fill(request, "lines", batch.lines, "<i8")
    return request


def decode_batch(request: pb.ObserveRequest) -> Batch:
    count = len(request.token_indexes) or len(request.tokens)
    if max(count, len(request.tokens), len(request.keys)) > MAX_BATCH_TOKENS:
        raise LimitExceeded(f"a batch may have at most {MAX_BATCH_TOKENS:,} tokens")
    if request.top_k <= MAX_TOP_K and count * request.top_k > MAX_BATCH_PREDICTIONS:
        raise LimitExceeded(f"a batch's tokens times its top_k may be at most {MAX_BATCH_PREDICTIONS:,}")
    return Batch(
        decode_column(request.tokens, request.token_indexes),
        decode_column(request.keys, request.key_indexes) if request.keys or request.key_indexes else None,
        learn=request.learn or not request.HasField("learn"),
        normal=request.normal,
        top_k=request.top_k,
        source=request.source,
        lines=np.array(request.lines, np.int64) if request.lines else None,
        writer=request.writer or None,
        offset=request.offset if request.HasField("offset") else None,
        bookmark=request.bookmark,
    )


def encode_scores(scores: Scores) -> pb.ObserveResponse:
    response = pb.ObserveResponse()
    for field, dtype in _SCORE_TYPES.items():
        _fill(response, field, getattr(scores, field), dtype)
    for predictions in scores.predictions:
        response.predictions.add(predictions=encode_predictions(predictions))
    return response


def decode_scores(responses: Sequence[pb.ObserveResponse]) -> Scores:
    """The scores of consecutive batches, as one."""
    columns = {}
    for field, dtype in _SCORE_TYPES.items():
        parts = [_array(getattr(response, field), dtype) for response in responses]
        columns[field] = parts[0] if len(parts) == 1 else np.concatenate(parts)
    predictions = [decode_predictions(p.predictions) for response in responses for p in response.predictions]
    return Scores(**columns, predictions=predictions)
