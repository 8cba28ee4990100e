"""Makes events of OTLP requests, whether they came from a file or from the network."""

import copy
from collections.abc import Iterator
from functools import reduce
from typing import NamedTuple

import numpy as np

from reverie.clients.blocks import Cut, Format, Integers, Link, Signal, counted, or_else
from reverie.clients.formats.otlp.attributes import Categories
from reverie.clients.formats.otlp.metrics import Metrics, points_of
from reverie.clients.formats.otlp.quotes import Quotes
from reverie.clients.formats.otlp.records import Records
from reverie.clients.formats.otlp.spans import Spans
from reverie.clients.formats.otlp.transcoding import as_standard, transcode
from reverie.clients.formats.otlp.wire import Parts
from reverie.clients.formats.secrets import SHOWN_MASK, hide_secrets
from reverie.substrate import Events
from reverie.substrate.errors import InvalidInput, LimitExceeded
from reverie.substrate.meanings import INSTANCE, SERVICE, TENANT
from reverie.substrate.stream.texts import Texts

MAX_RECORDS = 500_000  # of one request, of which the Collector's batches have 8,192
PIECE_RECORDS = 8192  # are read at a time, as a record takes far more memory as objects than as bytes
_NOUNS = {Signal.LOGS: "log record", Signal.TRACES: "span", Signal.METRICS: "data point"}
_RESOURCE, _SCOPES, _ITEMS = 1, 2, 2  # the fields that lead from a resource's entry to its records


class Contents(NamedTuple):
    """The records of one signal in some requests: spans, log records or data points."""

    signal: Signal
    records: Parts
    requests: Integers  # which each record is in
    resources: Parts
    owners: Integers  # each record's resource
    metrics: tuple[Parts, Integers] | None  # and each point's metric


def contents_of(requests: Parts, signal: Signal, number: int) -> Contents:
    """`number` is the field that has the resources' entries. Raises if the damage is outside any record."""
    entries, request_of = requests.repeated(int(number), limit=MAX_RECORDS)
    scopes, entry_of = entries.repeated(_SCOPES, limit=MAX_RECORDS)
    records, scope_of = scopes.repeated(_ITEMS, limit=MAX_RECORDS)
    if any(each.fields(0).damaged.any() for each in (requests, entries, scopes)):
        raise InvalidInput("this is not an OTLP request")
    owners, metrics = entry_of[scope_of], None
    if signal == Signal.METRICS:
        points, metric_of = points_of(records, MAX_RECORDS)
        records, owners, metrics = points, owners[metric_of], (records, metric_of)
    return Contents(
        signal, records, request_of[owners], entries.fields(_RESOURCE).part(_RESOURCE), owners, metrics
    )


class Telemetry:
    """`logs` reads the bodies of log records, and its masks hold for everything."""

    def __init__(self, logs: Format) -> None:
        def shown(text: str) -> str:
            return hide_secrets(logs.shown(text), SHOWN_MASK)  # a table's format hides nothing itself

        self._categories = Categories(shown, "mask" in logs.settings)
        self._spans, self._metrics = Spans(self._categories), Metrics(self._categories)
        self._records = Records(self._categories, logs)
        self._skipped = {"record": 0, "line": 0}
        self._counts = dict.fromkeys(Signal, 0)
        self.quotes = Quotes(shown)

    def for_file(self, logs: Format) -> "Telemetry":
        own = copy.copy(self)
        own._records, own._metrics = Records(self._categories, logs), Metrics(self._categories)
        return own

    @property
    def has_skipped(self) -> bool:
        return any(self._skipped.values())

    @property
    def notes(self) -> list[str]:
        records, lines = self._skipped.values()
        read = [counted(count, _NOUNS[signal]) for signal, count in self._counts.items() if count]
        notes = {
            f"Read as OTLP: {', '.join(read)}.": len(read),
            f"Skipped {counted(records, 'record')} with damage, no body or no span id.": records,
            f"Skipped {counted(lines, 'line')} that held no whole OTLP request, or too large a one.": lines,
        }
        return [note for note, count in notes.items() if count]

    def cut(self, text: bytes, first_line: int, final: bool) -> Cut:
        """Of a file of OTLP JSON. The events are in the file's order, each at its request's line."""
        written, text = text, as_standard(text)
        requests, places, broken, taken = transcode(text, final)
        held = len(text) - taken
        if held and text != written:  # its lines have other lengths
            held = sum(map(len, written.splitlines(True)[-len(text[taken:].splitlines()) :]))
        self._skipped["line"] += len(broken)
        lines = first_line + np.searchsorted(
            np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n")), places
        )
        parts = [events for signal in Signal for events in self._of_file(requests, signal, lines)]
        events = Events.join(parts) if parts else Events.of([], lines=[])
        if (np.diff(events.line_numbers) < 0).any():
            events = events[np.argsort(events.line_numbers, kind="stable")]
        return Cut(events, held, quote=self.quotes)

    def _of_file(self, requests: Parts, signal: Signal, lines: Integers) -> Iterator[Events]:
        try:
            contents = contents_of(requests, signal, signal)
        except LimitExceeded:
            self._skipped["line"] += len(requests) == 1
            for half in (slice(len(lines) // 2), slice(len(lines) // 2, None)) if len(lines) > 1 else ():
                yield from self._of_file(requests[half], signal, lines[half])
        else:
            yield from (
                events for events, _ in self.pieces(contents, lines[contents.requests]) if len(events)
            )

    def pieces(
        self, contents: Contents, lines: Integers, now: float = np.nan
    ) -> Iterator[tuple[Events, Integers]]:
        """Events, and the places of rejected records. Each record has a line, and `now` if it has no time."""
        start = 0
        while start < len(lines):
            stop = min(start + PIECE_RECORDS, len(lines))
            # It ends where a request does, if it can, so that the result does not depend on the neighbours.
            if stop < len(lines) and contents.requests[start] < contents.requests[stop]:
                stop = int(np.searchsorted(contents.requests, contents.requests[stop]))
            events, rejected = self._piece(contents, np.arange(start, stop), lines, now)
            self._skipped["record"] += len(rejected)
            self._counts[contents.signal] += len(events)
            yield events, rejected
            start = stop

    def _piece(
        self, contents: Contents, places: Integers, lines: Integers, now: float
    ) -> tuple[Events, Integers]:
        records = contents.records[places]
        shared = self._categories.of_resources(contents.resources, contents.owners[places])
        if contents.metrics:
            processes = shared[SERVICE].hashes ^ shared[INSTANCE].hashes >> np.uint64(1)
            senders = list(zip(processes.tolist(), contents.requests[places].tolist(), strict=True))
            events, at = self._metrics.read(
                records, contents.metrics[0], contents.metrics[1][places], senders
            )
            rejected = places[records.fields(0).damaged]
        else:
            events, at = (self._spans if contents.signal == Signal.TRACES else self._records).read(records)
            rejected = np.delete(places, at)
        if not len(at):
            return Events.of([], lines=[]), rejected

        own = events.attributes
        for name, column in shared.items():
            # The resource knows best who sent a record, and the record whom it was for.
            first, second = (own.get(name), column[at]) if name == TENANT else (column[at], own.get(name))
            both = [each for each in (first, second) if isinstance(each, Texts)]
            own[name] = reduce(or_else, both)
        own[Link.IS_OTLP] = np.ones(len(at))
        times = np.full(len(at), np.nan) if events.times is None else events.times
        events.lines, events.times = lines[places[at]], np.where(np.isnan(times), now, times)
        events.attributes = dict(sorted(own.items()))
        if not contents.metrics:
            self.quotes.keep(contents.signal, records[at], events)
        return events, rejected
