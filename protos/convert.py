"""Results and options to and from their messages. A result's fields have the same names on the wire."""

import dataclasses
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from reverie.protos import reverie_pb2 as pb
from reverie.substrate.errors import InvalidInput
from reverie.substrate.results import Alert, Evidence, Prediction, Predictions, Slot, Stats
from reverie.substrate.storage.writers import Position
from reverie.substrate.tokens import END, Token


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


def copy_fields(source: object, names_from: Any, **replacements: Any) -> dict[str, Any]:
    """The attributes of `source` that the dataclass `names_from` has as fields."""
    names = (f.name for f in dataclasses.fields(names_from) if f.name not in replacements)
    return {name: getattr(source, name) for name in names} | replacements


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
    state = f"STATE_{listing.state.upper()}"
    return pb.Substrate(**copy_fields(listing, Listing, options=encode_options(listing.options), state=state))


def decode_listing(message: pb.Substrate) -> Listing:
    state = pb.Substrate.State.Name(message.state).removeprefix("STATE_").lower()
    return Listing(**copy_fields(message, Listing, options=decode_options(message.options), state=state))


def _encode_token(token: Token) -> pb.Token:
    return pb.Token(end=True) if token is END else pb.Token(text=token)


def _decode_token(message: pb.Token) -> Token:
    return END if message.end else message.text


def encode_predictions(predictions: Iterable[Prediction]) -> list[pb.Prediction]:
    return [
        pb.Prediction(end=True, probability=probability)
        if token is END
        else pb.Prediction(token=token, probability=probability)
        for token, probability in predictions
    ]


def decode_predictions(messages: Iterable[pb.Prediction]) -> list[Prediction]:
    return [Prediction(END if message.end else message.token, message.probability) for message in messages]


def encode_answer(answer: Predictions) -> pb.PredictResponse:
    evidence = [
        pb.Evidence(**copy_fields(e, Evidence, token=_encode_token(e.token))) for e in answer.evidence
    ]
    return pb.PredictResponse(predictions=encode_predictions(answer), fresh=answer.fresh, evidence=evidence)


def decode_answer(message: pb.PredictResponse) -> Predictions:
    evidence = [Evidence(**copy_fields(e, Evidence, token=_decode_token(e.token))) for e in message.evidence]
    return Predictions(decode_predictions(message.predictions), message.fresh, evidence)


def encode_alert(alert: Alert) -> pb.Alert:
    token, expected = _encode_token(alert.token), encode_predictions(alert.expected)
    return pb.Alert(**copy_fields(alert, Alert, token=token, expected=expected))


def decode_alert(message: pb.Alert) -> Alert:
    token, expected = _decode_token(message.token), tuple(decode_predictions(message.expected))
    return Alert(**copy_fields(message, Alert, token=token, expected=expected))


def encode_stats(stats: Stats) -> pb.GetStatsResponse:
    slots = [pb.Slot(**copy_fields(slot, Slot)) for slot in stats.slots]
    return pb.GetStatsResponse(**copy_fields(stats, Stats, slots=slots))


def decode_stats(message: pb.GetStatsResponse) -> Stats:
    slots = tuple(Slot(**copy_fields(slot, Slot)) for slot in message.slots)
    return Stats(**copy_fields(message, Stats, slots=slots))


def encode_position(position: Position) -> pb.GetPositionResponse:
    return pb.GetPositionResponse(
        offset=position.offset, bookmark=position.bookmark, bookmark_offset=position.bookmark_offset
    )


def decode_position(message: pb.GetPositionResponse) -> Position:
    return Position(message.offset, message.bookmark, message.bookmark_offset)
