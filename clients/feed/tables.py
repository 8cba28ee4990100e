"""A table as an input. A finished one is checked whole, sorted, and told from what was learned before."""

import io
import os
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import TypeVar

from reverie.clients.blocks import Block, Cut, Notify, source_name
from reverie.clients.feed.input import History, Input
from reverie.clients.feed.table_loading import Start, endings_of, load_tables, start_file, with_services
from reverie.clients.feed.table_parts import Parts, whole_of
from reverie.clients.formats.tables.format import TableFormat, checked
from reverie.clients.formats.tables.live import LiveRows
from reverie.clients.formats.tables.options import TableOptions
from reverie.clients.sources.reader import storable
from reverie.clients.sources.rotation import unpacked_name
from reverie.clients.sources.streams import rereadable
from reverie.substrate import Events

OPEN_PIPE_SECONDS = 3.0  # after this long, the user may be waiting for scores that will not come

Piece = TypeVar("Piece")


def table_input(source: str, options: TableOptions, encoding: str = "utf-8", follows: bool = False) -> Input:
    return (LiveTable if follows else Table)(source, options, encoding)


class LiveTable(Input):
    def __init__(self, source: str, options: TableOptions, encoding: str) -> None:
        self._rows = LiveRows(checked(source, options), source)
        super().__init__(source, self._rows, encoding, True, endings_of(options))

    def read(self, history: History, notify: Notify, share: int = 1) -> Iterator[Block]:
        self._rows.options = replace(self._rows.options, remembered=history.settings or {})
        for block in super().read(history, notify, share):
            yield with_services(block, self._rows.layout, self.service)


class Table(Input):
    """Alone, it gives its `blocks`. Beside others, each is `read`, and the first ends the keys of all."""

    bookmark_kind = "table"

    def __init__(self, source: str, options: TableOptions, encoding: str = "utf-8") -> None:
        self._options = checked(source, options)
        super().__init__(source, TableFormat(self._options), encoding, False, None)
        self.live = False
        self._lead = self  # the first of those that are fed together, which loads them all
        self._group: dict[Table, History] = {}
        self._files = ExitStack()
        self._parts: Parts | None = None
        self._whole: Iterator[Events] | None = None
        self._progress = 0.0
        self._notes: list[str] = []

    @property
    def progress(self) -> float | None:
        return self._progress

    @property
    def notes(self) -> list[str]:
        return self._notes

    def _identity(self) -> bytes:
        """Packed or not, it is one table. A rotation is a part of its own."""
        path = Path(self.source)
        return os.fsencode(path.parent.resolve() / unpacked_name(path))

    def meet(self, inputs: Sequence[Input], histories: Sequence[History]) -> None:
        self._group = {
            each: past for each, past in zip(inputs, histories, strict=True) if isinstance(each, Table)
        }
        for each in self._group:
            each._lead = self

    def blocks(self, history: History, notify: Notify) -> Iterator[Block]:
        self.meet([self], [history])
        with self._files:
            yield from self._own(self._load(notify).alone(storable(self.source)))

    def read(self, history: History, notify: Notify, share: int = 1) -> Iterator[Block]:
        parts = self._lead._parts or self._lead._load(notify)
        if part := parts.parts.get(source_name(self.source)):
            yield from self._own(part.blocks())
        self._progress = 1.0

    def ended(self, blocks: Iterator[Block], history: History) -> Iterator[Block]:
        with self._files:
            first = list(islice(blocks, 1))  # which loads them
            if self._parts:
                yield from self._parts.ended(storable(self.source), chain(first, blocks))

    def whole(self) -> Iterator[Events] | None:
        return self._whole

    def _own(self, blocks: Iterable[Block]) -> Iterator[Block]:
        assert self._lead._parts
        part, done = self._lead._parts.parts[source_name(self.source)], 0
        count = max(int(part.is_new.sum()), 1)
        for block in blocks:
            done += int((~block.events.tokens.ends).sum())
            self._progress = done / count
            yield with_services(block, part.table.layout, self.service)

    def _load(self, notify: Notify) -> Parts:
        group = {source_name(each.source): each for each in self._group}
        options = replace(self._options, remembered=self._group[self].settings or {})
        starts = {name: each._starter(notify) for name, each in group.items()}
        tables = self._files.enter_context(load_tables(starts, options))
        self.format = tables[0].rows
        self._parts = Parts(tables, [self._group[group[table.name]] for table in tables])
        self.endings = self._parts.endings
        if self.keeps_whole and self._parts.were_fed:
            self._whole = _closing(whole_of(tables), self._files.pop_all())
        filled = [table for table in tables if table.spool.count] or tables
        self._notes = [note for table in filled for note in table.notes] + self._parts.notes
        return self._parts

    def _starter(self, notify: Notify) -> Start:
        """A file is open only while it is read. A pipe is kept, as it may have to be read twice."""
        pipe = None if self.resumes else self._kept_pipe(notify)

        def start(options: TableOptions) -> tuple[TableFormat, Iterable[Block | Cut]]:
            with ExitStack() as stack:
                file = pipe or stack.enter_context(rereadable(self.source))
                options = replace(options, format=self._options.format)
                rows, pieces = start_file(self.source, file, self.encoding, notify, options)
                return rows, _closing(pieces, stack.pop_all())

        return start

    def _kept_pipe(self, notify: Notify) -> io.BufferedReader:
        name = source_name(self.source)
        waiting = f"Waiting for {name} to close, so as to sort its rows; --follow scores them as they come."
        reminder = threading.Timer(OPEN_PIPE_SECONDS, notify, [waiting])
        reminder.daemon = True
        reminder.start()
        try:
            return self._files.enter_context(rereadable(self.source))
        finally:
            reminder.cancel()


def _closing(pieces: Iterable[Piece], files: ExitStack) -> Iterator[Piece]:
    with files:
        yield from pieces
