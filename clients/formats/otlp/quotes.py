"""Keeps the latest spans and log records as they came, for the few that an incident will show."""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from reverie.clients.blocks import Integers, Quote, Signal
from reverie.clients.formats.otlp.records import quote_record
from reverie.clients.formats.otlp.spans import quote_span
from reverie.clients.formats.otlp.wire import Parts
from reverie.substrate import Events
from reverie.substrate.limits import MAX_LINE_CHARACTERS
from reverie.substrate.meanings import INSTANCE
from reverie.substrate.stream.texts import Texts

# They must outlast the events that wait to be joined.
KEPT_BYTES = 128 << 20
KEPT_RECORDS = 300_000
_PIECE_RECORDS = 16  # what a piece counts for beside its records, as each request may have only one


class _Piece(NamedTuple):
    signal: Signal
    records: Parts
    lines: Integers
    times: Integers  # in microseconds
    instances: Texts | None


class Quotes:
    """A `Quoter`. `shown` hides what must stay hidden."""

    def __init__(self, shown: Callable[[str], str]) -> None:
        self._shown = shown
        self._pieces: deque[_Piece] = deque()
        self._bytes = self._records = 0

    def keep(self, signal: Signal, records: Parts, events: Events) -> None:
        """Events that share a line and a time are moved a microsecond apart, so that each can be found."""
        assert events.times is not None
        times, lines = np.rint(np.nan_to_num(events.times) * 1e6).astype(np.int64), events.line_numbers
        if (np.diff(lines) == 0).any():
            order, steps = np.lexsort((times, lines)), np.arange(len(lines))
            is_first = np.append(True, (np.diff(times[order]) != 0) | (np.diff(lines[order]) != 0))
            times[order] += steps - np.maximum.accumulate(np.where(is_first, steps, 0))
            events.times = np.where(np.isnan(events.times), np.nan, times / 1e6)
        start, end = int(records.starts[0]), int(records.ends[-1])
        records = Parts(records.raw[start:end], records.starts - start, records.ends - start)
        instances = events.attributes.get(INSTANCE)
        self._pieces.append(
            _Piece(signal, records, lines, times, instances if isinstance(instances, Texts) else None)
        )
        self._count(records, 1)
        while self._bytes > KEPT_BYTES or self._records > KEPT_RECORDS:
            self._count(self._pieces.popleft().records, -1)

    def _count(self, records: Parts, sign: int) -> None:
        self._bytes += sign * len(records.raw)
        self._records += sign * (len(records) + _PIECE_RECORDS)

    def __call__(self, line: int, time: float | None) -> Quote | None:
        for piece in reversed(list(self._pieces)):  # a copy, as the reader's thread adds to them
            if piece.lines[0] <= line <= piece.lines[-1]:
                at = np.flatnonzero((piece.lines == line) & (piece.times == round((time or 0) * 1e6)))
                if len(at):
                    return self._quote(piece, at[:1])
        return None

    def _quote(self, piece: _Piece, at: Integers) -> Quote:
        text, trace_id = (quote_span if piece.signal == Signal.TRACES else quote_record)(piece.records[at])
        host = f" (on {instance})" if piece.instances and (instance := piece.instances[at[0]]) else ""
        shown = self._shown(" ".join(text[: 8 * MAX_LINE_CHARACTERS].split()))
        return Quote(shown[: MAX_LINE_CHARACTERS - len(host)] + host, trace_id)
