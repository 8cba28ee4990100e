"""Reads the OTLP requests that a receiver has taken, and answers each once its events are kept."""

import time
from collections.abc import Iterator
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from functools import partial
from itertools import chain

import numpy as np

from reverie.clients.blocks import Block, Export, Format, Signal
from reverie.clients.formats.otlp.telemetry import PIECE_RECORDS, Contents, Telemetry, contents_of
from reverie.clients.formats.otlp.transcoding import transcode
from reverie.clients.formats.otlp.wire import Parts
from reverie.substrate import Events, InvalidInput
from reverie.substrate.meanings import SERVICE

_Piece = tuple[Events, int]  # and how many records were rejected


class ExportReader:
    """`logs` reads the bodies of log records. An event's line is its number among all that have come."""

    def __init__(self, logs: Format) -> None:
        self.telemetry, self._next_line = Telemetry(logs), 1

    def blocks(self, exports: list[Export]) -> Iterator[Block]:
        """The oldest request goes first. Small ones share a block, and a large one takes several."""
        begun = []
        for export in exports:
            try:
                pieces = self._pieces(_contents(export))
                begun.append((next(pieces, (Events.of([], lines=[]), 0)), pieces, export))
            except InvalidInput as error:
                with suppress(InvalidStateError):  # the feed is stopping
                    export.answer.set_exception(error)
        parts, answers = list[Events](), list[tuple[Export, int]]()
        for first, pieces, export in sorted(begun, key=lambda each: _first_time(each[0][0])):
            total = 0
            for events, rejected in chain([first], pieces):
                if sum(map(len, parts)) >= PIECE_RECORDS:
                    yield self._block(parts, answers)
                    parts, answers = [], []
                parts, total = [*parts, events], total + rejected
            answers.append((export, total))
        if answers:
            yield self._block(parts, answers)

    def _pieces(self, contents: Contents) -> Iterator[_Piece]:
        lines = self._next_line + np.arange(len(contents.records))
        self._next_line += len(lines)
        return self.telemetry.pieces(contents, lines, time.time())

    def _block(self, parts: list[Events], answers: list[tuple[Export, int]]) -> Block:
        events = Events.join([part for part in parts if len(part)] or parts[:1])
        if len(events):
            events.source = events.attributes[SERVICE]  # type: ignore[assignment]
        return Block(events, on_commit=partial(_answer, answers), quote=self.telemetry.quotes)


def _contents(export: Export) -> Contents:
    if not export.is_json:
        return contents_of(Parts.whole(export.body), export.signal, 1)
    requests, _, broken, _ = transcode(export.body)
    if broken or len(requests) != 1:
        raise InvalidInput("this is not an OTLP request in JSON")
    return contents_of(requests, export.signal, export.signal)


def _first_time(events: Events) -> float:
    return float(events.times.min()) if events.times is not None else 0.0


def _answer(answers: list[tuple[Export, int]]) -> None:
    for export, rejected in answers:
        export.answer.set_result(rejected)


def warm_up(logs: Format) -> None:
    """Compiles the kernels, as a sender that had to wait for them would give up."""
    body = b'{"resourceSpans":[{"scopeSpans":[{"spans":[{"name":"a"}]}]}]}'
    list(ExportReader(logs)._pieces(_contents(Export(Signal.TRACES, body, True, Future()))))
