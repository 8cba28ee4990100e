"""The formats of tables. Each hands its text to a parser, and makes events of the rows."""

import re
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa

from reverie.clients.blocks import Cut, Format, count_newlines, counted
from reverie.clients.formats.secrets import SHOWN_MASK, hide_secrets
from reverie.clients.formats.tables.attributes import FinishedAttributes, categories
from reverie.clients.formats.tables.cells import Role, clean
from reverie.clients.formats.tables.delimited import DelimitedParser
from reverie.clients.formats.tables.json_records import JsonArrayParser, JsonLinesParser
from reverie.clients.formats.tables.kinds import listed
from reverie.clients.formats.tables.layout import LIFECYCLE, Layout
from reverie.clients.formats.tables.live_attributes import LiveAttributes
from reverie.clients.formats.tables.moments import OtherTimes
from reverie.clients.formats.tables.numbers import POINT, read_numbers
from reverie.clients.formats.tables.options import DATE_ORDERS, FORMATS, TableOptions, table_format
from reverie.clients.formats.tables.rows import MAX_ROW_CHARACTERS, Rows, Skipped, column, join_rows
from reverie.clients.formats.tables.times import TimeReader
from reverie.clients.formats.tables.xes import XesParser
from reverie.substrate import Events, InvalidInput, LimitExceeded
from reverie.substrate.columns import Attribute
from reverie.substrate.meanings import COUNTER, DURATION, VALUE
from reverie.substrate.tokens import Column

HEAD_BYTES = 4096
_BINARY = {b"PAR1": "parquet", b"PK\x03\x04": "xlsx", b"\xd0\xcf\x11\xe0": "xlsx"}


def checked(source: str, options: TableOptions) -> TableOptions:
    """With the format that the source's name stands for, if none was given."""
    formats = sorted({*FORMATS.values(), "json"})
    if options.format not in (None, *formats):
        raise InvalidInput(f"--format takes {', '.join(formats)}, not {options.format!r}")
    if options.date_order not in (None, *DATE_ORDERS):
        raise InvalidInput(f"--date-order takes {' or '.join(DATE_ORDERS)}, not {options.date_order!r}")
    return replace(options, format=options.format or table_format(source))


class TableFormat(Format):
    block_bytes = 1 << 20
    max_record_bytes = MAX_ROW_CHARACTERS
    reports_bad_bytes = True  # one matters only in a column that is used

    def __init__(self, options: TableOptions) -> None:
        self.options = options
        self.layout: Layout | None = None
        self.times = TimeReader(options.date_order, time_zone=options.time_zone)
        self.other_times = OtherTimes(self.times)
        self.skipped = Skipped()
        self.attributes: FinishedAttributes | LiveAttributes = LiveAttributes()
        self.parser_notes: list[str] = []
        self.clean = clean
        self._style = POINT  # of the readings so far

    @property
    def settings(self) -> dict[str, str]:
        return {"tokens": "table"} | (self.layout.settings(self.options) if self.layout else {})

    @property
    def notes(self) -> list[str]:
        attributes = self.attributes.notes(self.layout) if self.layout else []
        if self.other_times.has_paired:
            attributes.append(f"{DURATION} is the time from a step's start to its complete.")
        if self.layout and (starts := self.other_times.joined_starts):
            both = "+".join([*self.layout.token, LIFECYCLE])
            note = f"A step is one event, at its complete. --token {both} would also learn"
            attributes.append(f"{note} {counted(starts, 'start')}.")
        return attributes + self.parser_notes + self.skipped.notes()

    def shown(self, line: str) -> str:
        """A record that names its fields."""
        return "" if self.options.ignored else hide_secrets(" ".join(line.split()), SHOWN_MASK)

    def describe(self, order: str) -> str:
        layout = self.layout or Layout()
        if metrics := layout.metrics:
            values = listed([name for name in layout.others if name not in metrics.texts])
            apart = f", told apart by {listed(metrics.texts)}" if metrics.texts else ""
            return f"A series of numbers from each of {values}{apart}, {order}."
        keys = f"keys from {'+'.join(layout.key)}" if layout.key else "no keys"
        return f"Tokens from {'+'.join(layout.token)}, {keys}, {order}."

    def events_of(self, parts: list[Rows], held: int = 0) -> Cut:
        rows, layout = parts[0] if len(parts) == 1 else join_rows(parts), self.layout or Layout()
        self.skipped.add(rows)
        self.times.lenient |= layout.time_is_guessed
        order = self.times.read(rows.times, rows.lines) if layout.time else None
        timed = self.other_times.attributes(rows, layout, order) if len(rows.lines) else {}
        if not (kept := self.other_times.are_events(rows, layout)).all():
            rows, timed = rows.only(kept), {name: values[kept] for name, values in timed.items()}
            order = None if order is None else order[kept]
        keys = self._cleaned(rows.keys, "key") if layout.key else None
        events = Events.of(self._cleaned(rows.tokens, "token"), keys, lines=rows.lines)
        if len(events):
            found = self._of_readings(rows) if layout.metrics else self.attributes.add(rows, layout)
            events.attributes = dict(sorted((found | timed).items()))
        return Cut(events, held, order)

    def _cleaned(self, texts: pa.Array, role: Role) -> Column:
        written = column(texts)
        return Column(
            self.clean(list(written.values), role, "+".join(getattr(self.layout, role, ()))), written.indexes
        )

    def _of_readings(self, rows: Rows) -> dict[str, Attribute]:
        found: dict[str, Attribute] = {}
        for name, cells in rows.others.items():
            if name in (VALUE, COUNTER):
                found[name], self._style = read_numbers(cells, self._style)
            else:
                distinct = cells.dictionary_encode()
                found[name] = categories(distinct.dictionary)[np.asarray(distinct.indices)]
        return found


class DocumentRows(TableFormat):
    """XES or a JSON array, in which the ends of lines mean nothing."""

    separators = b""

    def __init__(self, options: TableOptions) -> None:
        super().__init__(options)
        self._parser = XesParser(options) if options.format == "xes" else JsonArrayParser(options)

    def whole(self, text: bytes) -> int:
        return len(text)

    def cut(self, text: bytes, first_line: int, hold: bool, final: bool = False) -> Cut:
        rows = self._parser.push(text, final)
        self.layout, self.parser_notes = self._parser.layout, self._parser.notes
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
        return count_newlines(text) + (b"\r" in text and text.count(b"\r") - text.count(b"\r\n"))

    def cut(self, text: bytes, first_line: int, hold: bool, final: bool = False) -> Cut:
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
            is_json = (
                self.options.format in ("json", "jsonl") if self.options.format else lines.lstrip()[0] == "{"
            )
            self.parser = (JsonLinesParser if is_json else DelimitedParser)(self.options)
        rows = self.parser.push(lines, first_line)
        return [rows] if rows else []

    def take_held(self) -> str:
        """The lines that wait: for the header, or for a quote to close."""
        if not isinstance(self.parser, DelimitedParser):
            return ""
        held, self.parser.held = self.parser.held, ""
        return held


def format_of(head: bytes, encoding: str, named: str | None) -> str | None:
    """By a finished table's first bytes, as what it is `named` may be wrong. "json" is only an array."""
    for magic, found in _BINARY.items():
        if head.startswith(magic):
            return found
    if named == "parquet":
        raise InvalidInput("this is not a Parquet file")
    text = ""
    with suppress(LookupError, UnicodeError):  # the reader says what is wrong with the encoding
        text = head.decode(encoding, "replace").lstrip("\ufeff \t\r\n")
    if named not in ("csv", "tsv", "xes") and re.match(r"\[\s*[{\]]", text):
        return "json"
    if named == "xlsx" and text.startswith("<"):
        raise InvalidInput(
            "this is HTML or XML under a workbook's name: open it, and save it as .xlsx or CSV"
        )
    if named is None and re.match(r"(?s)(<\?xml.*)?<log\b", text):
        return "xes"
    return {"json": "jsonl", "xlsx": None}.get(named or "", named)  # programs call their CSV .xls
