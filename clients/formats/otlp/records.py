"""A log record is an event whose body goes through the format of raw logs."""

from typing import Any

import numpy as np

from reverie.clients.blocks import Format, Integers, Messages, Quote
from reverie.clients.formats.logs.levels import LEVEL_NAMES, level_named
from reverie.clients.formats.names import plain_name
from reverie.clients.formats.otlp.attributes import (
    CONVENTIONAL,
    MAX_VALUE_BYTES,
    TRACE_BYTES,
    Categories,
    as_text,
    category,
    distinct_attributes,
    links_of,
    names_of,
    seconds_of,
    tenant_names,
    values_of,
)
from reverie.clients.formats.otlp.spans import exception_of, mask_ids
from reverie.clients.formats.otlp.wire import Fields, Parts
from reverie.substrate import Events
from reverie.substrate.meanings import LEVEL, TENANT
from reverie.substrate.stream.texts import Texts, read

# The fields of a LogRecord.
_TIME, _SEVERITY, _SEVERITY_TEXT, _BODY, _ATTRIBUTES = 1, 2, 3, 5, 6
_TRACE, _SPAN, _OBSERVED, _EVENT = 9, 10, 11, 12
_LEVELS = [LEVEL_NAMES[level_named(str(number), "severity_number")] for number in range(1, 25)]


class Records:
    def __init__(self, categories: Categories, logs: Format) -> None:
        self._categories, self._logs = categories, logs

    def read(self, records: Parts) -> tuple[Events, Integers]:
        """Events for those that are whole and say something, and which those are."""
        fields, (sets, which) = records.fields(_EVENT), _attributes_and_levels(records)
        own = [sets[at] for at in which.tolist()]
        bodies, names = _bodies(fields, own)
        times = seconds_of(np.where(fields.integer(_TIME), fields.integer(_TIME), fields.integer(_OBSERVED)))
        events = self._logs.cut_messages(Messages(bodies, [], times.tolist(), own))
        if not len(at := events.line_numbers - 1):
            return events, at
        if names:
            starts = {name: mask_ids(self._categories.safe(name)) + ": " for name in set(names.values())}
            pairs = zip(map(names.get, at.tolist()), events.tokens, strict=True)
            events.tokens = read([starts[name] + token if name else token for name, token in pairs], "token")

        tenants = tenant_names(given := set().union(*sets))
        # A place in the code, or an exception's type, would slice a service just as its tokens do.
        unwanted = {plain_name(name) for name in given if name in tenants or CONVENTIONAL.match(name)}
        columns = {
            name: each
            for name, each in events.attributes.items()
            if not (name in unwanted and isinstance(each, Texts))
        }
        if tenants:
            values = [next((each[name] for name in tenants if name in each), "") for each in sets]
            columns[TENANT] = category(list(map(self._categories.safe, values)), which[at])
        if fields.has(_TRACE).any():
            columns |= links_of(fields.part(_TRACE)[at], None, fields.part(_SPAN)[at])
        events.attributes = columns
        return events, at


def _attributes_and_levels(records: Parts) -> tuple[list[dict[str, Any]], Integers]:
    """The different sets, and which each record has. The level goes first, lest a long record lose it."""
    fields, (sets, which) = records.fields(_SEVERITY_TEXT), distinct_attributes(records, _ATTRIBUTES)
    texts, said = fields.part(_SEVERITY_TEXT).distinct()
    levels, numbers = [*_LEVELS, *names_of(texts)], fields.integer(_SEVERITY)
    chosen = np.where((numbers > 0) & (numbers <= len(_LEVELS)), numbers - 1, len(_LEVELS) + said)
    pairs, which = np.unique(which * len(levels) + chosen, return_inverse=True)
    found = ((sets[pair // len(levels)], levels[pair % len(levels)]) for pair in pairs.tolist())
    return [{LEVEL: level} | each | {LEVEL: level} if level else each for each, level in found], which


def _bodies(fields: Fields, own: list[dict[str, Any]]) -> tuple[list[bytes], dict[int, str]]:
    """What each says, and the event names of those that have one beside that."""
    values = values_of(fields.part(_BODY))
    texts = [value if type(value) is str else as_text(value)[:MAX_VALUE_BYTES] for value in values]
    named = np.flatnonzero(fields.has(_EVENT))
    names = dict(zip(named.tolist(), names_of(fields.part(_EVENT)[named]), strict=True))
    for at in [at for at, text in enumerate(texts) if not text or text.isspace()]:
        texts[at] = exception_of(own[at]) or str(own[at].get("exception.stacktrace", "")) or names.pop(at, "")
        texts[at] = texts[at] or str(own[at].get("event.name", ""))  # where older SDKs put it
    for at in np.flatnonzero(fields.damaged).tolist():
        texts[at] = ""
    return list(map(str.encode, texts)), names


def first_time(records: Parts) -> int:
    fields = records[:1].fields(_OBSERVED)
    return int(fields.integer(_TIME).sum() or fields.integer(_OBSERVED).sum())


def quote_record(record: Parts) -> Quote:
    fields, [own] = record.fields(_EVENT), _attributes_and_levels(record)[0]
    exception = exception_of(own)
    body = as_text(values_of(fields.part(_BODY))[0]).strip() or names_of(fields.part(_EVENT))[0]
    text = ": ".join(filter(None, [body, "" if exception in body else exception]))
    trace = fields.part(_TRACE).ids(TRACE_BYTES)[0]
    return Quote(
        f"{str(own.get(LEVEL, '')).upper()} {text}".strip(), trace.tobytes().hex() if trace.any() else ""
    )
