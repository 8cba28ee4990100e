"""Records that come one at a time, as from OTLP or Kafka, with fields beside their bodies.

The fields are written as a JSON log and read as one, so that the same rules hold for them.
"""

import json
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from reverie.clients.blocks import TRACE_MARK, or_else
from reverie.clients.formats.logs.masking import MAX_TOKEN_CHARS
from reverie.clients.formats.shortening import shorten
from reverie.clients.formats.text import distinct
from reverie.substrate import Events
from reverie.substrate.meanings import LEVEL
from reverie.substrate.stream.texts import Texts
from reverie.substrate.tokens import Column

Fields = dict[str, str | float]

_BODY = "§"  # stands for the body, in the token that the fields give
_BETWEEN = "\0"  # JSON escapes it, so no field can be taken for it
_BETWEEN_IN_JSON = b'},"\\u0000",{'


def one_record(body: bytes) -> bytes:
    """A JSON object is one line, however it was indented."""
    body = body.strip()
    return b" ".join(body.split(b"\n")) if b"\n" in body and body[:1] + body[-1:] == b"{}" else body


def as_records(fields: list[Fields]) -> list[bytes]:
    """All in one call, which is several times quicker than one for each."""
    items = list(chain.from_iterable((_whole(each), _BETWEEN) for each in fields))[:-1]
    text = json.dumps(items, separators=(",", ":"), ensure_ascii=False).encode(errors="replace")
    start = f"{_BODY} {{".encode()
    return (start + text[2:-1].replace(_BETWEEN_IN_JSON, b"}\n" + start)).split(b"\n")


def _whole(fields: Fields) -> Fields:
    """The rules tell 200, which may be a status or an id, from a measurement such as 200.5."""
    return {
        name: int(value) if type(value) is float and value.is_integer() else value
        for name, value in fields.items()
    }


def with_fields(bodies: Events, described: Events) -> Events:
    """`described` are the events that the fields gave. Their keys and attributes come before a body's."""
    levels = bodies.attributes.get(LEVEL, Texts.repeat(None, "value", len(bodies)))
    triples, indexes = distinct(list(zip(bodies.tokens, levels, described.tokens, strict=True)))
    tokens = Column([_joined(*triple) for triple in triples], indexes)
    attributes: dict[str, Any] = dict(bodies.attributes)
    for name, values in described.attributes.items():
        own = bodies.attributes.get(name)
        attributes[name] = values if own is None else _or_else(values, own)
    keys = (
        bodies.keys
        and described.keys
        and [one or other for one, other in zip(described.keys, bodies.keys, strict=True)]
    )
    return replace(Events.of(tokens, keys, attributes=attributes), times=bodies.times)


def _or_else(values: Any, others: Any) -> Any:
    return (
        or_else(values, others) if isinstance(values, Texts) else np.where(np.isnan(values), others, values)
    )


def _joined(body: str, body_level: str | None, described: str) -> str:
    level, _, rest = described.partition(_BODY) if _BODY in described else ("", "", "")
    kept, _, exception = rest.removesuffix(" {}").partition(TRACE_MARK)
    first, mark, continued = body.partition(TRACE_MARK)
    start = "" if level.strip().lower() == body_level else level
    ending = mark + continued or (exception and TRACE_MARK + exception)
    return shorten(start + first + kept + ending, MAX_TOKEN_CHARS)
