"""Scores to and from the bytes of an ObserveResponse.

Protobuf would handle each flag by itself, and take ten times as long. A column's wire form is its array's
own bytes, so the columns are written first and cut off again, and protobuf sees only what follows them.
"""

from typing import Any

import numpy as np

from reverie.protos import reverie_pb2 as pb
from reverie.protos.columns import packed, packed_tag
from reverie.protos.convert import decode, encode
from reverie.protos.limits import CONTRACT
from reverie.substrate.results import FORECAST_SCORES, PERCENTILES, SCORE_TYPES, Prediction, Scores

_NUMBERS = {name: pb.ObserveResponse.DESCRIPTOR.fields_by_name[name].number for name in SCORE_TYPES}
_BY_TAG = {packed_tag(number): name for name, number in _NUMBERS.items()}  # each tag is one byte
_KEY_SCORES = "key_score", "key_reason"


def encode_scores(scores: Scores, next_offset: int) -> bytes:
    has_keys = not np.isnan(scores.key_score).all()
    columns = [
        packed(_NUMBERS[name], column, SCORE_TYPES[name])
        for name, column in scores.columns().items()
        if len(column) and (has_keys or name not in _KEY_SCORES)
    ]
    rest = pb.ObserveResponse(next_offset=next_offset, contract=CONTRACT)
    for predictions in scores.predictions:
        rest.predictions.add(predictions=encode(predictions))
    return b"".join([*columns, rest.SerializeToString()])


def decode_scores(frame: bytes) -> tuple[Scores, pb.ObserveResponse]:
    """The scores, and a message with the other fields."""
    columns: dict[str, Any] = {}
    view, at = memoryview(frame), 0
    while at < len(frame) and (name := _BY_TAG.get(frame[at])):
        size, at = _read_varint(frame, at + 1)
        columns[name] = np.frombuffer(bytearray(view[at : at + size]), SCORE_TYPES[name])
        at += size
    rest = pb.ObserveResponse.FromString(frame[at:])
    for field, values in rest.ListFields():  # any other writer, such as a proxy, may order them otherwise
        if field.name in SCORE_TYPES:
            columns[field.name] = np.fromiter(values, SCORE_TYPES[field.name])
    if not columns:
        return Scores.unknown(0), rest
    if "key_score" not in columns:
        count = len(columns["surprise"])
        columns.update(key_score=np.full(count, np.nan, np.float32), key_reason=np.zeros(count, np.uint8))
    for name in columns.keys() & FORECAST_SCORES:
        columns[name] = columns[name].reshape(-1, len(PERCENTILES))
    predictions = [decode(each.predictions, list[Prediction]) for each in rest.predictions]
    return Scores(**columns, predictions=predictions), rest


def _read_varint(frame: bytes, at: int) -> tuple[int, int]:
    """The number, and the place after it."""
    if frame[at] < 128:
        return frame[at], at + 1
    higher, after = _read_varint(frame, at + 1)
    return higher << 7 | frame[at] & 127, after
