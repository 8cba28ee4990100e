"""Parses CSV and TSV, a block of whole lines at a time."""

import _csv
import csv
from collections.abc import Iterable
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.csv

from reverie.clients.blocks import count_newlines
from reverie.clients.formats.tables.cells import SAMPLE_ROWS
from reverie.clients.formats.tables.header import find_header
from reverie.clients.formats.tables.layout import Layout
from reverie.clients.formats.tables.options import MAX_TITLE_LINES, TableOptions
from reverie.clients.formats.tables.rows import MAX_ROW_CHARACTERS, BadRow, Rows, check_rows

SEPARATORS = ",;\t|"
OPEN_QUOTE = "a quote opens in this row and is not closed properly"

csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARACTERS))


class DelimitedParser:
    def __init__(self, options: TableOptions) -> None:
        self.options = options
        self.layout: Layout | None = None
        self.separator = ","
        self.header_line = self.width = 0
        self.places: dict[str, int] = {}  # of the columns in the layout
        self.held = ""  # lines that wait: for the header, or for a quote to close
        self.held_line = 1

    def push(self, text: str, line: int) -> Rows | None:
        """Parses whole lines, of which the first is number `line`. After a bad row, they may come again."""
        if self.held:
            text, line = self.held + text, self.held_line
        if self.layout is None:
            top = text.split("\n", MAX_TITLE_LINES + SAMPLE_ROWS)
            self.header_line = line + self.find_header(top[:-1], final=len(top) > MAX_TITLE_LINES + 1)
            if self.layout is None:
                self.held, self.held_line = text, line
                return None
            self.held = ""
        while line <= self.header_line and text:
            text, line = text.partition("\n")[2], line + 1
        return self.parse_quickly(self.layout, text, line) or self.parse_carefully(self.layout, text, line)

    def close(self) -> None:
        if self.layout is None and self.held.strip():
            self.find_header(self.held.split("\n"), final=True)
            self.held = ""  # there is no row below the header
        if self.layout is not None and self.held:
            raise BadRow(self.held_line, OPEN_QUOTE)

    def find_header(self, lines: list[str], final: bool) -> int:
        """Returns how many lines are above it."""
        separators = "\t" + SEPARATORS if self.options.format == "tsv" else SEPARATORS
        splits = {
            separator: [[cell.strip() for cell in next(reader([line], separator))] for line in lines]
            for separator in separators
        }
        if not (found := find_header(splits, self.options, final)):
            return 0
        (at, self.separator, names), self.layout = found
        self.width = len(names)
        self.places = {name: names.index(name) for name in self.layout.names}
        return at

    def parse_quickly(self, layout: Layout, text: str, line: int) -> Rows | None:
        """Arrow is fast but counts no lines, so it gets only blocks in which each line is one full row."""
        if '"' in text:
            last_line = text[text.rfind("\n", 0, -1) + 1 :]
            if self.separator + ' "' in text or not well_quoted([last_line], self.separator):
                return None
        wanted = [str(place) for place in self.places.values()]
        data = text.encode(errors="surrogateescape")
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(data),
                pyarrow.csv.ReadOptions(
                    column_names=list(map(str, range(self.width))), use_threads=False, block_size=1 << 30
                ),
                pyarrow.csv.ParseOptions(delimiter=self.separator, ignore_empty_lines=False),
                pyarrow.csv.ConvertOptions(
                    include_columns=wanted, column_types=dict.fromkeys(wanted, pa.string())
                ),
            )
        except pa.ArrowInvalid:
            return None
        if len(table) != count_newlines(data):
            return None
        cells = {name: table[str(place)].combine_chunks() for name, place in self.places.items()}
        rows = check_rows(layout, cells, np.arange(line, line + len(table)))
        self.held = ""
        return rows

    def parse_carefully(self, layout: Layout, text: str, line: int) -> Rows:
        lines = [each + "\n" for each in text.split("\n")[:-1]]
        # The extra line is swallowed by a quote that is still open, and else is a row of its own.
        records = reader(chain(lines, ["\n"]), self.separator)
        kept, numbers, start = [], [], 0
        try:
            for record in records:
                if records.line_num > len(lines):
                    break
                stop = records.line_num
                if stop > start + 1 and not well_quoted(lines[start:stop], self.separator):
                    raise BadRow(line + start, OPEN_QUOTE)
                kept.append(record if len(record) == self.width else self.fit(record, line + start))
                numbers.append(line + start)
                start = stop
        except csv.Error as error:
            raise BadRow(line + start, str(error)) from None
        cells = {name: [record[place] for record in kept] for name, place in self.places.items()}
        rows = check_rows(layout, cells, numbers)
        self.held, self.held_line = "".join(lines[start:]), line + start
        return rows

    def fit(self, record: list[str], line: int) -> list[str]:
        if any(cell.strip() for cell in record[self.width :]):
            problem = f"it has {len(record)} cells, and the header has {self.width}"
            raise BadRow(line, f"{problem}; put quotes around text that holds {self.separator!r}")
        return record + [""] * (self.width - len(record))


def reader(lines: Iterable[str], separator: str, strict: bool = False) -> _csv.Reader:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def well_quoted(lines: list[str], separator: str) -> bool:
    """Whether each quote closes at the end of a cell. A stray one would swallow the rows after it."""
    try:
        list(reader([line.rstrip() for line in lines], separator, strict=True))
    except csv.Error:
        return False
    return True
