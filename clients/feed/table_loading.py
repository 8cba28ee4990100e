"""Takes in whole tables: checks them, sorts them, and chooses their attributes."""

import io
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace

import numpy as np

from reverie.clients.blocks import Block, Cut, Notify, counted
from reverie.clients.durations import read_seconds
from reverie.clients.formats.tables.attributes import FinishedAttributes
from reverie.clients.formats.tables.cells import clean
from reverie.clients.formats.tables.format import HEAD_BYTES, DocumentRows, TableFormat, TextRows, format_of
from reverie.clients.formats.tables.header import OnlyHeader
from reverie.clients.formats.tables.layout import Layout
from reverie.clients.formats.tables.moments import seconds
from reverie.clients.formats.tables.options import TableOptions
from reverie.clients.formats.tables.parquet import parquet_rows
from reverie.clients.formats.tables.rows import Rows
from reverie.clients.formats.tables.times import NEEDS_TIME, SECOND
from reverie.clients.formats.tables.workbook import workbook_rows
from reverie.clients.sources.decoding import binary_kind
from reverie.clients.sources.reader import BlockReader, Reading, storable
from reverie.clients.sources.service_names import FileService, service_of
from reverie.clients.sources.streams import unpacked
from reverie.clients.transforms.endings import Endings
from reverie.clients.transforms.spool import Spool, Stretch
from reverie.substrate import Events, InvalidInput
from reverie.substrate.meanings import DURATION, INSTANCE, SERVICE
from reverie.substrate.storage.tokeniser import check_tokeniser
from reverie.substrate.stream.texts import Texts, read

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
        return rows, cuts_of(rows, parquet_rows(stream, options, storable(source)), source)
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


@contextmanager
def naming(name: str) -> Iterator[None]:
    """Puts a table's name, if it has one, before what is wrong with it."""
    try:
        yield
    except InvalidInput as error:
        if name:
            error.args = (f"{name}: {str(error).removeprefix(f'{name}: ')}",)
        raise


@contextmanager
def load_tables(starts: Mapping[str, Start], options: TableOptions) -> Iterator[list["LoadedTable"]]:
    """Those of these, by name, that hold anything. They are read as the parts of one table.

    So their columns are judged together, and one part's dates settle the order of day and month for the rest.
    """
    day_first: set[str] = set()
    while True:
        with ExitStack() as stack:
            attributes = stack.enter_context(closing(FinishedAttributes()))
            attributes.spares_one = len(starts) > 1  # as a merge does
            tables, told = list[LoadedTable](), options
            for name, start in starts.items():
                own = replace(told, date_order="day-first") if name in day_first else told
                with naming(name), suppress(*[OnlyHeader] * (len(starts) > 1)):
                    table = LoadedTable(name, start, own, stack.enter_context(Spool(len(starts))), attributes)
                    if table.rows.layout:
                        check_tokeniser(tables[0].rows.settings if tables else None, table.rows.settings)
                        tables.append(table)
                        told = replace(options, remembered=tables[0].rows.settings)
            if len(shown := {table.rows.times.date_order for table in tables} - {None}) == 1:
                for table in tables:
                    table.rows.times.date_order = next(iter(shown))
            if misread := {table.name for table in tables if table.rows.other_times.misread}:
                day_first |= misread
                continue
            if not tables:
                with naming(next(iter(starts))):
                    raise InvalidInput("it holds no events")
            for table in tables:
                with naming(table.name):
                    table.settle()
            if layouts := [table.layout for table in tables if table.layout.token]:
                attributes.choose(layouts[0].with_others([name for each in layouts for name in each.others]))
            yield tables
            return


def with_services(block: Block, layout: Layout | None, of_file: FileService | None) -> Block:
    """Metrics and requests belong to a service: the row's own, or else its instance's, or else the file's."""
    events = block.events
    if events.times is None or not (
        layout and (layout.metrics or layout.requests or (of_file and of_file.overrides))
    ):
        return block
    if isinstance(instances := events.attributes.get(INSTANCE), Texts) and SERVICE not in events.attributes:
        distinct = instances.column()
        names = read([workload_of(name) or None for name in distinct.values] + [None], "value")
        found = {**events.attributes, SERVICE: names[distinct.indexes]}
        events = replace(events, attributes=dict(sorted(found.items())))
    return replace(block, events=of_file.given_to(events) if of_file else events)


def workload_of(instance: str) -> str:
    """`cart` for the pod `cart-579f59597d-wc2lz`, and nothing for `node-7` or an address."""
    name = service_of(instance.partition(":")[0].replace("/", "-"))
    return "" if name == service_of("") else name


class LoadedTable:
    def __init__(
        self, name: str, start: Start, options: TableOptions, spool: Spool, attributes: FinishedAttributes
    ) -> None:
        """Reads to the end, or until a date shows that those before it were misread."""
        self.name, self.start, self.options, self.spool = name, start, options, spool
        self._attributes, self._first_row = attributes, attributes.count
        self.rows, pieces = start(options)
        self.rows.attributes = attributes
        for piece in pieces:
            spool.add(piece.events, piece.order)
            if self.rows.other_times.misread:
                break
        self.layout = self.rows.layout or Layout()
        self.is_timed = bool(self.layout.time)

    def settle(self) -> None:
        """Sorts it, and refuses what only the whole table shows to be wrong."""
        rows, spool, needs_times = self.rows, self.spool, self.options.open_within is not None
        if rows.skipped.count and not spool.count:
            raise InvalidInput(f"the token ({'+'.join(self.layout.token)}) is empty in every row")
        if self.is_timed:
            rows.times.settle(need_durations=needs_times)
        rows.other_times.settle(self.layout)
        spool.seal(has_dates=rows.times.real)
        self.is_timed &= len(spool.untimed_lines) < spool.count
        if needs_times and spool.count and not self.is_timed:
            raise InvalidInput(NEEDS_TIME)

    @property
    def has_times(self) -> bool:
        """Real ones, and not just an order."""
        return self.is_timed and self.rows.times.real and not self.rows.times.doubt

    def events(self, stretch: Stretch) -> Events:
        """With their times and attributes."""
        known = np.where(stretch.timed, seconds(stretch.order), np.nan) if self.has_times else None
        found = self._attributes.at(self._first_row + stretch.rows) if self.layout.token else {}
        found |= {
            name: each
            for name, each in stretch.events.attributes.items()
            if self.has_times or name != DURATION
        }
        return replace(stretch.events, times=known, attributes=dict(sorted(found.items())))

    def no_events(self) -> Events:
        """With the columns that its events have."""
        return Events.of([], [] if self.layout.key else None, times=[] if self.has_times else None)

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
