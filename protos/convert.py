"""Results and options to and from their messages. A result's fields have the same names on the wire."""

import dataclasses
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from types import NoneType
from typing import Any, Literal, get_args, get_origin, get_type_hints

import numpy as np

from reverie.protos import reverie_pb2 as pb
from reverie.protos.limits import CONTRACT
from reverie.substrate.errors import InvalidInput
from reverie.substrate.results import Evidence, Prediction, Predictions
from reverie.substrate.storage.writers import Position
from reverie.substrate.tokens import END, Token

_TOKENS = (Token, Token | None)
_LABELS = dict[str, str]


@dataclass(frozen=True)
class Listing:
    """What a server knows of a substrate without waking it. An unavailable one has only its `problem`."""

    name: str
    preset: str = ""
    options: dict[str, Any] = field(default_factory=dict)
    dream: bool = False
    tokens: int = 0
    size_bytes: int = 0
    state: Literal["awake", "asleep", "unavailable"] = "unavailable"
    problem: str = ""


def encode_options(options: Mapping[str, Any]) -> dict[str, str]:
    def plain(value: object) -> object:
        if isinstance(value, np.generic):
            return value.item()
        raise InvalidInput(f"an option must be a number, text, true or false, not {value!r}")

    return {name: json.dumps(value, default=plain) for name, value in options.items()}


def decode_options(options: Mapping[str, str]) -> dict[str, Any]:
    for name in {"self", "cls", "name", "path", "preset", "dream", "snapshot"}.intersection(options):
        raise InvalidInput(f"{name!r} is not an option")  # options become keyword arguments, beside these
    try:
        return {name: json.loads(options[name]) for name in sorted(options)}
    except (ValueError, RecursionError):
        raise InvalidInput('each option\'s value must be JSON text, such as "64" or "true"') from None


def encode_listing(listing: Listing) -> pb.Substrate:
    special: dict[str, Any] = {
        "options": encode_options(listing.options),
        "state": f"STATE_{listing.state.upper()}",
    }
    return pb.Substrate(**vars(listing) | special, contract=CONTRACT)


def decode_listing(message: pb.Substrate) -> Listing:
    state = pb.Substrate.State.Name(message.state).removeprefix("STATE_").lower()
    fields = {name: getattr(message, name) for name in _field_types(Listing)}
    fields |= {"options": decode_options(message.options), "state": state}
    return Listing(**fields)


@cache
def _field_types(kind: type) -> dict[str, Any]:
    """Empty for a type that is not made of named fields."""
    return get_type_hints(kind) if dataclasses.is_dataclass(kind) or hasattr(kind, "_fields") else {}


def encode(value: Any, kind: Any = None) -> Any:
    """A result as the keyword arguments of its message. `kind` is its declared type, where that matters."""
    if isinstance(value, Prediction):
        return {"probability": value.probability} | (
            {"end": True} if value.token is END else {"token": value.token}
        )
    if kind in _TOKENS and value is not None:
        return {"end": True} if value is END else {"text": value}
    if isinstance(value, str | int | float | None) or kind == _LABELS:
        return value
    if fields := _field_types(value.__class__):
        return {name: encode(getattr(value, name), declared) for name, declared in fields.items()}
    if isinstance(value, dict):
        return [encode(Prediction(*pair)) for pair in value.items()]
    return [encode(item, kind and get_args(kind)[0]) for item in value]


def decode(message: Any, kind: Any) -> Any:
    """The result of this type that a message, or one of its fields, stands for."""
    if kind is Prediction:
        return Prediction(END if message.end else message.token, message.probability)
    if kind in _TOKENS:
        return END if message.end else message.text
    if kind == _LABELS:
        return dict(sorted(message.items()))
    if (container := get_origin(kind)) is dict:
        return dict(decode(item, Prediction) for item in message)
    if container in (list, tuple):
        return container(decode(item, get_args(kind)[0]) for item in message)
    if not (fields := _field_types(kind)):
        return message
    values = {}
    for name, declared in fields.items():
        is_none = NoneType in get_args(declared) and not message.HasField(name)
        values[name] = None if is_none else decode(getattr(message, name), declared)
    return kind(**values)


def encode_answer(answer: Predictions) -> pb.PredictResponse:
    return pb.PredictResponse(
        predictions=encode(answer), fresh=answer.fresh, evidence=encode(answer.evidence)
    )


def decode_answer(message: pb.PredictResponse) -> Predictions:
    predictions = decode(message.predictions, list[Prediction])
    return Predictions(predictions, message.fresh, decode(message.evidence, list[Evidence]))


def encode_position(position: Position) -> pb.GetPositionResponse:
    return pb.GetPositionResponse(
        offset=position.offset, bookmark=position.bookmark, bookmark_offset=position.bookmark_offset
    )


def decode_position(message: pb.GetPositionResponse) -> Position:
    return Position(message.offset, message.bookmark, message.bookmark_offset)
