"""Records that come one at a time, as from OTLP or Kafka, with fields beside their bodies.

The fields are written as a JSON log and read as one, so that the same rules hold for them.
"""

import json
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from reverie.clients.blocks import TRACE_MARK
from reverie.clients.formats.logs.attributes import AttributeNames
from reverie.clients.formats.logs.masking import MAX_TOKEN_CHARS
from reverie.clients.formats.logs.measures import measure_of_field
from reverie.clients.formats.logs.names import MAX_NAME_CHARS, names_no_quality
from reverie.clients.formats.logs.patterns import UserPatterns
from reverie.clients.formats.logs.records import MAX_VALUE_CHARS
from reverie.clients.formats.logs.skeleton import flatten
from reverie.clients.formats.secret_columns import hide_in_column
from reverie.clients.formats.secrets import secret_spans
from reverie.clients.formats.shortening import MASK, shorten
from reverie.clients.formats.text import distinct
from reverie.substrate import Events
from reverie.substrate.meanings import LEVEL
from reverie.substrate.stream.texts import Texts
from reverie.substrate.tokens import END_INDEX, Column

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


def categories_of(fields: list[Fields], names: AttributeNames, patterns: UserPatterns) -> dict[str, Column]:
    """The fields that are text, but for ids and measurements."""
    columns = {}
    for name in dict.fromkeys(chain.from_iterable(fields)):
        if names_no_quality(name) or secret_spans(name) or not 0 < len(name) <= MAX_NAME_CHARS:
            continue
        values, indexes = distinct(
            [value if isinstance(value := each.get(name), str) else "" for each in fields]
        )
        if not (any(values)):
            continue
        is_category = _are_categories(name, values)
        if is_category.any() and names.admits_category(name):
            values = hide_in_column(name, values, "attribute")
            values = [patterns.hidden(value, MASK) for value in values] if patterns.masks else values
            indexes[~is_category[indexes]] = END_INDEX
            columns[name] = Column([value.encode(errors="replace").decode() for value in values], indexes)
    return columns


def _are_categories(name: str, values: list[str]) -> np.ndarray:
    """A long text, such as a trace, is none."""
    short = [value if len(value) <= MAX_VALUE_CHARS and "\n" not in value else "" for value in values]
    skeletons = flatten("\n".join([*short, ""]).encode(errors="replace"))
    shapes = [shape.decode(errors="replace") for shape in skeletons.shapes]
    is_category = [bool(shape) and not measure_of_field(name, shape, 0) for shape in shapes]
    return np.take(is_category, skeletons.kinds)


def with_fields(bodies: Events, described: Events, categories: dict[str, Column]) -> Events:
    """`described` are the events that the fields gave. Their keys and attributes come before a body's."""
    levels = bodies.attributes.get(LEVEL, Texts.repeat(None, "value", len(bodies)))
    triples, indexes = distinct(list(zip(bodies.tokens, levels, described.tokens, strict=True)))
    tokens = Column([_joined(*triple) for triple in triples], indexes)
    attributes: dict[str, Any] = bodies.attributes | categories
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
    if isinstance(values, Texts):
        return [value or other for value, other in zip(values, others, strict=True)]
    return np.where(np.isnan(values), others, values)


def _joined(body: str, body_level: str | None, described: str) -> str:
    level, _, rest = described.partition(_BODY) if _BODY in described else ("", "", "")
    kept, _, exception = rest.removesuffix(" {}").partition(TRACE_MARK)
    first, mark, continued = body.partition(TRACE_MARK)
    start = "" if level.strip().lower() == body_level else level
    ending = mark + continued or (exception and TRACE_MARK + exception)
    return shorten(start + first + kept + ending, MAX_TOKEN_CHARS)
