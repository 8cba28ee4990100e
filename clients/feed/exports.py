"""Reads the OTLP requests that a receiver has taken, and answers each once its events are kept."""

import time
from collections.abc import Iterator
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from reverie.clients.blocks import Block, Export, Format, Signal
from reverie.clients.formats.otlp.records import first_time
from reverie.clients.formats.otlp.telemetry import PIECE_RECORDS, Telemetry, contents_of
from reverie.clients.formats.otlp.transcoding import as_standard, transcode
from reverie.clients.formats.otlp.wire import Parts
from reverie.clients.transforms.span_trees import texts
from reverie.substrate import Events, InvalidInput
from reverie.substrate.meanings import SERVICE


class _Request(NamedTuple):
    """One that can be read. They sort by what can be read together, and then by age."""

    signal: Signal
    number: int  # of the field that has its resources
    first_time: int  # only of logs, which may be learned as they come
    records: int
    raw: bytes
    answer: "Future[int]"


class ExportReader:
    """`logs` reads the bodies of log records. An event's line is its number among all that have come."""

    def __init__(self, logs: Format) -> None:
        self.telemetry, self._next_line = Telemetry(logs), 1

    def blocks(self, exports: list[Export]) -> Iterator[Block]:
        """Small requests share a block, as much of its cost is fixed. A large one takes several."""
        requests, together = [], list[_Request]()
        for export in exports:
            try:
                requests.append(_checked(export))
            except InvalidInput as error:
                with suppress(InvalidStateError):  # the feed is stopping
                    export.answer.set_exception(error.with_traceback(None))  # which holds the request
        for request in sorted(requests, key=lambda each: each[:3]):
            count = request.records + sum(each.records for each in together)
            if together and (request[:2] != together[0][:2] or count > PIECE_RECORDS):
                yield from self._read(together)
                together = []
            together.append(request)
        yield from self._read(together) if together else ()

    def _read(self, requests: list[_Request]) -> Iterator[Block]:
        contents = contents_of(Parts.of([each.raw for each in requests]), *requests[0][:2])
        lines = self._next_line + np.arange(len(contents.records))
        self._next_line += len(lines)
        block, rejected = None, np.zeros(len(requests), np.int64)
        for events, places in self.telemetry.pieces(contents, lines, time.time()):
            yield from [block] if block else ()
            block = Block(replace(events, source=texts(events, SERVICE)), quote=self.telemetry.quotes)
            np.add.at(rejected, contents.requests[places], 1)
        yield replace(
            block or Block(Events.of([], lines=[])), on_commit=partial(_answer, requests, rejected.tolist())
        )


def _checked(export: Export) -> _Request:
    raw, number = export.body, 1
    if export.is_json:
        requests, _, broken, _ = transcode(as_standard(export.body))
        if broken or len(requests) != 1:
            raise InvalidInput("this is not an OTLP request in JSON")
        raw, number = requests.raw, export.signal
    records = contents_of(Parts.of([raw]), export.signal, number).records
    began = first_time(records) if export.signal == Signal.LOGS else 0
    return _Request(export.signal, number, began, len(records), raw, export.answer)


def _answer(requests: list[_Request], rejected: list[int]) -> None:
    for request, count in zip(requests, rejected, strict=True):
        request.answer.set_result(count)
