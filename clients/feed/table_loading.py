"""Takes in a whole table: checks it, sorts it, and chooses its attributes."""

import io
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import Self

import numpy as np

from reverie.clients.blocks import Block, Cut, Notify, counted
from reverie.clients.durations import read_seconds
from reverie.clients.formats.tables.attributes import FinishedAttributes
from reverie.clients.formats.tables.cleaning import clean
from reverie.clients.formats.tables.format import DocumentRows, TableFormat, TextRows
from reverie.clients.formats.tables.layout import Layout
from reverie.clients.formats.tables.moments import seconds
from reverie.clients.formats.tables.options import TableOptions
from reverie.clients.formats.tables.rows import Rows
from reverie.clients.formats.tables.sniffing import HEAD_BYTES, format_of
from reverie.clients.formats.tables.times import NEEDS_TIME, SECOND
from reverie.clients.formats.tables.typed import parquet_rows
from reverie.clients.formats.tables.workbook import workbook_rows
from reverie.clients.sources.binary import binary_kind
from reverie.clients.sources.reader import BlockReader, Reading, storable
from reverie.clients.sources.streams import unpacked
from reverie.clients.transforms.endings import Endings
from reverie.clients.transforms.spool import Spool, Stretch
from reverie.substrate import Events, InvalidInput
from reverie.substrate.meanings import DURATION

# Starts reading a table from its top: the format that does it, and the pieces that it will give.
Start = Callable[[TableOptions], tuple[TableFormat, Iterable[Block | Cut]]]


def endings_of(options: TableOptions) -> Endings:
    within = (
        None
        if options.open_within is None
        else round(read_seconds(options.open_within, "--open-within") * SECOND)
    )
    return Endings(clean(list(options.end_tokens), "token"), within)


def start_file(
    source: str, file: io.BufferedReader, encoding: str, notify: Notify, options: TableOptions
) -> tuple[TableFormat, Iterable[Block | Cut]]:
    file.seek(0)
    head = unpacked(file).read(HEAD_BYTES)
    options = replace(options, format=format_of(head, encoding, options.format))
    if (
        options.format not in ("parquet", "xlsx", "xes")
        and encoding == "utf-8"
        and (kind := binary_kind(head))
    ):
        raise InvalidInput(f"it is {kind}")
    file.seek(0)
    stream = unpacked(file)
    if options.format in ("parquet", "xlsx") and stream is not file:  # these are read from their end
        stream = io.BytesIO(stream.read())
    rows = TableFormat(options)
    if options.format == "parquet":
        return rows, cuts_of(rows, parquet_rows(stream, options), source)
    if options.format == "xlsx":
        return rows, cuts_of(rows, workbook_rows(stream, options, rows.parser_notes), source)
    rows = (DocumentRows if options.format in ("xes", "json") else TextRows)(options)
    encoding = "utf-8" if options.format == "xes" else encoding  # XML names its own
    return rows, BlockReader(source, stream, Reading(rows, notify, encoding)).to_end()


def cuts_of(rows: TableFormat, parts: Iterable[tuple[Layout, Rows]], source: str) -> Iterator[Cut]:
    for rows.layout, part in parts:
        cut = rows.events_of([part])
        cut.events.source = storable(source)
        yield cut


class LoadedTable:
    """With `as_written`, its texts are not cleaned, and no column of times is looked for."""

    def __init__(self, start: Start, options: TableOptions, as_written: bool = False) -> None:
        self._files = ExitStack()
        try:
            while not self._read(start, options, as_written):
                self._files.close()
                options = replace(options, date_order="day-first")
            self._settle(options.open_within is not None and not as_written, as_written)
        except BaseException:
            self._files.close()
            raise

    def _settle(self, needs_times: bool, as_written: bool) -> None:
        rows, spool = self.rows, self.spool
        if rows.layout is None:
            raise InvalidInput("it holds no events")
        if rows.skipped.count and not spool.count:
            raise InvalidInput(f"the token ({'+'.join(rows.layout.token)}) is empty in every row")
        self.layout = rows.layout
        self.is_timed = bool(self.layout.time) and not (as_written and self.layout.time_is_guessed)
        if self.is_timed:
            rows.times.settle(need_durations=needs_times)
        rows.other_times.settle(self.layout)
        spool.seal(has_dates=rows.times.real)
        self.is_timed &= len(spool.untimed_lines) < spool.count
        if needs_times and spool.count and not self.is_timed:
            raise InvalidInput(NEEDS_TIME)
        if not as_written:
            self._attributes.choose(self.layout)

    def _read(self, start: Start, options: TableOptions, as_written: bool) -> bool:
        """False if it must be read again, with the day first."""
        self.rows, pieces = start(options)
        self.spool = self._files.enter_context(Spool())
        self._attributes = self._files.enter_context(closing(FinishedAttributes()))
        self.rows.attributes, self.rows.cleans = self._attributes, not as_written
        for piece in pieces:
            is_guessed = self.rows.layout and self.rows.layout.time_is_guessed
            self.spool.add(piece.events, None if as_written and is_guessed else piece.order)
            if self.rows.other_times.misread:
                return False
        return True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._files.close()

    @property
    def differs_as_written(self) -> bool:
        return self.rows.has_cleaned or self.layout.time_is_guessed

    def events(self, stretch: Stretch) -> Events:
        """With their times and attributes."""
        times, has_times = self.rows.times, self.is_timed
        has_times &= times.real and not times.doubt
        known = np.where(stretch.timed, seconds(stretch.order), np.nan) if has_times else None
        found = {
            name: each for name, each in stretch.events.attributes.items() if has_times or name != DURATION
        }
        found = self._attributes.at(stretch.rows) | found
        return replace(stretch.events, times=known, attributes=dict(sorted(found.items())))

    @property
    def notes(self) -> list[str]:
        time, times, untimed = "+".join(self.layout.time), self.rows.times, self.spool.untimed_lines
        notes = [self.rows.describe(f"in order of {time}" if self.is_timed else "in the file's order")]
        if len(untimed):
            what = f"Kept {counted(len(untimed), 'row')} with a missing or absurd time in place"
            notes.append(f"{what}, the first at line {untimed[0]}.")
        if times.counts_days:
            notes.append("The times were read as a spreadsheet's numbers of days.")
        if times.problem:
            notes.append(f"Not every time was read: {times.problem}.")
        if self.is_timed and (times.doubt or not times.real):
            why = times.doubt or "they are neither dates nor epoch times"
            notes.append(f"The times give only the order, and no waits: {why}.")
        return notes + self.rows.notes
