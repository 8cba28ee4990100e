"""A log record is an event whose body goes through the format of raw logs."""

from typing import Any

import numpy as np

from reverie.clients.blocks import Format, Integers, Link, Messages, Quote
from reverie.clients.formats.otlp.attributes import (
    CONVENTIONAL,
    MAX_VALUE_BYTES,
    Categories,
    as_text,
    category,
    dictionaries,
    names_of,
    tenant_names,
    values_of,
)
from reverie.clients.formats.otlp.links import TRACE_BYTES, links_of, seconds_of
from reverie.clients.formats.otlp.spans import exception_of, mask_ids
from reverie.clients.formats.otlp.wire import Fields, Parts
from reverie.clients.formats.text import distinct
from reverie.substrate import Events
from reverie.substrate.meanings import LEVEL, TENANT
from reverie.substrate.stream.texts import Texts, read

# The fields of a LogRecord.
_TIME, _SEVERITY, _SEVERITY_TEXT, _BODY, _ATTRIBUTES, _TRACE, _SPAN, _OBSERVED, _EVENT = (
    1,
    2,
    3,
    5,
    6,
    9,
    10,
    11,
    12,
)
# Severity numbers 1 to 24 are six ranges of four: trace, debug, info, warn, error and fatal.
_LEVELS = [level for level in ("debug", "debug", "info", "warning", "error", "fatal") for _ in range(4)]


class Records:
    def __init__(self, categories: Categories, logs: Format) -> None:
        self._categories, self._logs = categories, logs

    def read(self, records: Parts) -> tuple[Events, Integers]:
        """Events for those that are whole and say something, and which those are."""
        fields, own = records.fields(_EVENT), dictionaries(records, _ATTRIBUTES)
        names = names_of(fields.part(_EVENT))
        bodies, is_named = _bodies(fields, own, names)
        # The level goes first, as only the start of a long record is read.
        own = [
            {LEVEL: level} | each | {LEVEL: level} if level else each
            for each, level in zip(own, _levels(fields), strict=True)
        ]
        times = seconds_of(np.where(fields.integer(_TIME), fields.integer(_TIME), fields.integer(_OBSERVED)))
        events = self._logs.cut_messages(Messages(bodies, [], times.tolist(), own))
        if not len(at := events.line_numbers - 1):
            return events, at
        if any(is_named):
            prefixes = [
                self._categories.safe(mask_ids(names[each])) + ": " if is_named[each] else ""
                for each in at.tolist()
            ]
            events.tokens = read(
                [prefix + token for prefix, token in zip(prefixes, events.tokens, strict=True)], "token"
            )

        tenants = tenant_names(dict.fromkeys(name for each in own for name in each))
        columns = {
            name: column
            for name, column in events.attributes.items()
            if not (
                isinstance(column, Texts) and (name in tenants or CONVENTIONAL.match(name) or name[0] == "~")
            )
        }
        if tenants:
            values, indexes = distinct(
                [next((each[name] for name in tenants if name in each), "") for each in own]
            )
            columns[TENANT] = category(list(map(self._categories.safe, values)), indexes[at].astype(np.int64))
        span = fields.part(_SPAN)[at]
        events.attributes = columns | links_of(fields.part(_TRACE)[at], span, span)
        del events.attributes[Link.SPAN]
        return events, at


def _bodies(fields: Fields, own: list[dict[str, Any]], names: list[str]) -> tuple[list[bytes], list[bool]]:
    """What each says, and whether it has an event name beside that."""
    bodies, is_named = [], []
    rows = zip(values_of(fields.part(_BODY)), own, names, fields.damaged.tolist(), strict=True)
    for value, attributes, name, is_damaged in rows:
        body = as_text(value)
        if not body or body.isspace():
            body = exception_of(attributes) or str(attributes.get("exception.stacktrace", ""))
        is_named.append(bool(body and name))
        bodies.append(b"" if is_damaged else (body or name).encode()[:MAX_VALUE_BYTES])
    return bodies, is_named


def _levels(fields: Fields) -> list[str]:
    numbers, texts = fields.integer(_SEVERITY).tolist(), names_of(fields.part(_SEVERITY_TEXT))
    return [
        _LEVELS[number - 1] if 0 < number <= len(_LEVELS) else text
        for number, text in zip(numbers, texts, strict=True)
    ]


def quote_record(record: Parts) -> Quote:
    fields, exception = record.fields(_EVENT), exception_of(dictionaries(record, _ATTRIBUTES)[0])
    body = as_text(values_of(fields.part(_BODY))[0]).strip() or names_of(fields.part(_EVENT))[0]
    text = ": ".join(filter(None, [body, "" if exception in body else exception]))
    trace = fields.part(_TRACE).ids(TRACE_BYTES)[0]
    return Quote(f"{_levels(fields)[0].upper()} {text}".strip(), trace.tobytes().hex() if trace.any() else "")
