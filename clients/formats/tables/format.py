"""The formats of tables. Each hands its text to a parser, and makes events of the rows."""

import logging
from contextlib import suppress
from dataclasses import replace

from reverie.clients.blocks import Cut, Format, Integers, counted
from reverie.clients.formats.tables.columns import Layout
from reverie.clients.formats.tables.delimited import OPEN_QUOTE, DelimitedParser
from reverie.clients.formats.tables.json_lines import JsonLinesParser
from reverie.clients.formats.tables.options import DATE_ORDERS, FORMATS, TableOptions, table_format
from reverie.clients.formats.tables.rows import MAX_ROW_CHARACTERS, BadRow, Rows, Skipped, column, join_rows
from reverie.clients.formats.tables.times import TimeReader
from reverie.clients.formats.tables.xes import XesParser
from reverie.substrate import Events, InvalidInput, LimitExceeded

MAX_LIVE_QUOTED_CHARACTERS = 65_536  # a stray quote holds up the rows after it for no longer than this
MAX_WARNINGS = 20
ZIP = b"PK\x03\x04"

logger = logging.getLogger("reverie")


def choose_format(source: str, options: TableOptions, live: bool) -> "TableFormat":
    formats = sorted(set(FORMATS.values()))
    if options.format not in (None, *formats):
        raise InvalidInput(f"--format takes {', '.join(formats)}, not {options.format!r}")
    if options.date_order not in (None, *DATE_ORDERS):
        raise InvalidInput(f"--date-order takes {' or '.join(DATE_ORDERS)}, not {options.date_order!r}")
    options = replace(options, format=options.format or table_format(source))
    if options.format != "xes":
        return LiveRows(options, source) if live else TextRows(options)
    if live:
        raise InvalidInput(f"{source}: XES can be read only from a finished file")
    return XesRows(options)


class TableFormat(Format):
    block_bytes = 1 << 20
    max_record_bytes = MAX_ROW_CHARACTERS
    reports_bad_bytes = True  # one matters only in a column that is used
    settings = {"tokens": "table"}  # noqa: RUF012

    def __init__(self, options: TableOptions) -> None:
        self.options = options
        self.layout: Layout | None = None
        self.times = TimeReader(options.date_order)
        self.skipped = Skipped()

    @property
    def notes(self) -> list[str]:
        return self.skipped.notes()

    def events_of(self, parts: list[Rows], held: int = 0) -> Cut:
        rows = parts[0] if len(parts) == 1 else join_rows(parts)
        self.skipped.add(rows)
        keys = column(rows.keys) if self.layout and self.layout.key else None
        order = self.order_of(rows) if self.layout and self.layout.time else None
        return Cut(Events.of(column(rows.tokens), keys, lines=rows.lines), held, order)

    def order_of(self, rows: Rows) -> Integers | None:
        return self.times.read(rows.times, rows.lines)


class XesRows(TableFormat):
    separators = b""

    def __init__(self, options: TableOptions) -> None:
        super().__init__(options)
        self._parser = XesParser(options)

    def whole(self, text: bytes) -> int:
        return len(text)

    def cut(self, text: bytes, first_line: int, hold: bool, final: bool = False) -> Cut:
        rows = self._parser.push(text, final)
        self.layout = self._parser.layout
        return self.events_of([rows] if rows else [])


class TextRows(TableFormat):
    """CSV, TSV or JSON Lines. With no format given, the first character tells which."""

    separators = b"\n\r"

    def __init__(self, options: TableOptions) -> None:
        super().__init__(options)
        self.parser: DelimitedParser | JsonLinesParser | None = None

    def whole(self, text: bytes) -> int:
        return max(text.rfind(b"\n"), text.rfind(b"\r", 0, -1)) + 1  # a last CR may be half of a line end

    def count_lines(self, text: bytes) -> int:
        return text.count(b"\n") + (b"\r" in text and text.count(b"\r") - text.count(b"\r\n"))

    def cut(self, text: bytes, first_line: int, hold: bool, final: bool = False) -> Cut:
        if first_line == 1 and text.startswith(ZIP):
            raise InvalidInput("this is a workbook or a zip file: save the sheet as CSV, or unpack it")
        if final and len(text) > self.max_record_bytes and self.count_lines(text) < 2:
            raise LimitExceeded(f"line {first_line}: it is over {self.max_record_bytes:,} characters long")
        lines = text.decode(errors="surrogateescape")
        if "\r" in lines:
            lines = lines.replace("\r\n", "\n").replace("\r", "\n")
        parts = self.parse(lines if lines.endswith("\n") else lines + "\n", first_line)
        if final and self.parser:
            self.parser.close()
        self.layout = self.parser.layout if self.parser else None
        held_lines = self.take_held().count("\n")
        held = sum(map(len, text.splitlines(keepends=True)[-held_lines:])) if held_lines and not final else 0
        return self.events_of(parts, held)

    def parse(self, lines: str, first_line: int) -> list[Rows]:
        if self.parser is None:
            if not lines.strip():
                return []
            is_json = self.options.format == "jsonl" if self.options.format else lines.lstrip()[0] == "{"
            self.parser = (JsonLinesParser if is_json else DelimitedParser)(self.options)
        rows = self.parser.push(lines, first_line)
        return [rows] if rows else []

    def take_held(self) -> str:
        """The lines that wait: for the header, or for a quote to close."""
        if not isinstance(self.parser, DelimitedParser):
            return ""
        held, self.parser.held = self.parser.held, ""
        return held


class LiveRows(TextRows):
    """A bad row is reported and passed over, because a stream cannot be mended and fed again."""

    max_record_bytes = 1 << 20

    def __init__(self, options: TableOptions, source: str) -> None:
        super().__init__(options)
        self._source = source
        self._bad_rows = 0

    @property
    def notes(self) -> list[str]:
        bad = [f"Skipped {counted(self._bad_rows, 'row')} that could not be read."] if self._bad_rows else []
        return super().notes + bad

    def for_file(self, top: bytes, modified: float | None) -> Format:
        """Each file has a header of its own."""
        self.parser = None
        for number, line in enumerate(top.decode().removeprefix("\ufeff").splitlines(), 1):
            with suppress(BadRow):
                super().parse(line + "\n", number)
            if self.parser and self.parser.layout:
                break
        return self

    def parse(self, lines: str, first_line: int) -> list[Rows]:
        """Narrows a block with bad rows down to them, by halves."""
        try:
            parts = super().parse(lines, first_line)
            if (
                not isinstance(self.parser, DelimitedParser)
                or len(self.parser.held) <= MAX_LIVE_QUOTED_CHARACTERS
            ):
                return parts
            error, first_line, lines = (
                BadRow(self.parser.held_line, OPEN_QUOTE),
                self.parser.held_line,
                self.take_held(),
            )
        except BadRow as bad:
            middle = lines.rfind("\n", 0, len(lines) // 2) + 1 or lines.find("\n") + 1
            if middle < len(lines):
                head, tail = lines[:middle], lines[middle:]
                return self.parse(head, first_line) + self.parse(tail, first_line + head.count("\n"))
            held = self.take_held()  # if the bad row began earlier, only its first line is lost
            error, parts, first_line, lines = bad, [], first_line - held.count("\n"), held + lines
        self._bad_rows += 1
        if self._bad_rows <= MAX_WARNINGS:
            logger.warning("%s: skipped %s", self._source, error)
        rest = lines.partition("\n")[2]
        return parts + self.parse(rest, first_line + 1) if rest else parts

    def order_of(self, rows: Rows) -> Integers | None:
        """Rows keep their order, so only --open-within needs the times to be right."""
        try:
            return super().order_of(rows)
        except InvalidInput:
            if self.options.open_within is not None:
                raise
            return None
