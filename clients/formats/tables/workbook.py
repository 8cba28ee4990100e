"""Reads a spreadsheet: the first of its sheets that has a header."""

import os
import re
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from itertools import chain, islice
from typing import IO, TYPE_CHECKING

import numpy as np

from reverie.clients.formats.tables.cells import SAMPLE_ROWS
from reverie.clients.formats.tables.header import find_header
from reverie.clients.formats.tables.layout import Layout
from reverie.clients.formats.tables.options import MAX_TITLE_LINES, TableOptions
from reverie.clients.formats.tables.rows import Rows, check_rows
from reverie.clients.formats.tables.typed import BATCH_ROWS, Allowance
from reverie.substrate.errors import InvalidInput

if TYPE_CHECKING:
    from python_calamine import CalamineSheet

MAX_RATIO = 1000
_CELL_BYTES = 32  # what calamine holds for each place in a sheet's rectangle, filled or not
_PIECE_BYTES = 1 << 20
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, UnicodeError, OSError)
_COLUMN = re.compile(rb""" r=["']([A-Z]{1,3})\d""")
_ROW = re.compile(rb"""row r=["'](\d{1,9})""")
_SHARED_TEXT = re.compile(rb"""t=["']s["'][^<]*<(?:\w+:)?v>(\d{1,9})""")


def workbook_rows(file: IO[bytes], options: TableOptions, notes: list[str]) -> Iterator[tuple[Layout, Rows]]:
    from python_calamine import CalamineError, CalamineWorkbook

    refusals = []
    try:
        _check_size(file)
        book = CalamineWorkbook.from_filelike(file)
        for name in book.sheet_names:
            sheet = book.get_sheet_by_name(name)
            if sheet.start is None:
                continue
            rows = _unmerged((list(map(_text, row)) for row in sheet.iter_rows()), sheet)
            top = list(islice(rows, MAX_TITLE_LINES + SAMPLE_ROWS))
            try:
                found = find_header({"": top}, options, final=True)
            except InvalidInput as error:
                refusals.append((sheet.height, error))
                continue
            if found:
                header, layout = found
                if others := [other for other in book.sheet_names if other != name]:
                    notes.append(f"Read the sheet {name!r}, and not {', '.join(map(repr, others))}.")
                yield from _batches(layout, header.names, chain(top[header.at + 1 :], rows), header.at + 2)
                return
    except (CalamineError, *_ZIP_ERRORS) as error:
        raise InvalidInput(
            f"this is a damaged, locked or huge workbook, or a zip file to unpack ({error})"
        ) from None
    if refusals:
        raise max(refusals, key=lambda refusal: refusal[0])[1]


def _unmerged(rows: Iterator[list[str]], sheet: "CalamineSheet") -> Iterator[list[str]]:
    """A cell that is merged with those below it, as pandas writes an index, stands in each of its rows."""
    from python_calamine import MergedCellsNotSupported

    merges: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)
    with suppress(MergedCellsNotSupported):  # as in ODS
        for (top, column), (bottom, _) in sheet.merged_cell_ranges or ():
            merges[top].append((column - (sheet.start or (0, 0))[1], bottom))
    repeated: dict[int, tuple[str, int]] = {}
    for at, row in enumerate(rows):
        repeated |= {place: (row[place], last) for place, last in merges.get(at, ()) if 0 <= place < len(row)}
        for place, (text, last) in repeated.items():
            row[place] = text if at <= last else row[place]
        yield row


def _check_size(file: IO[bytes]) -> None:
    """Calamine holds a sheet whole, with a copy of a shared text in each of its cells."""
    allowance = Allowance(file.seek(0, os.SEEK_END), MAX_RATIO)
    if zipfile.is_zipfile(file):
        with zipfile.ZipFile(file) as archive:
            allowance.spend(sum(each.file_size for each in archive.infolist()))
            names = archive.namelist()
            shared = b"".join(
                archive.read(name) for name in names if name.lower().endswith("sharedstrings.xml")
            )
            sizes = np.array([*map(len, re.split(rb"<(?:\w+:)?si\b", shared)[1:]), 0])
            for name in filter(re.compile(r"worksheets/[^/]+\.xml$").search, names):
                with archive.open(name) as sheet:
                    allowance.spend(_held_bytes(sheet, sizes))
    file.seek(0)


def _held_bytes(sheet: IO[bytes], shared_sizes: np.ndarray) -> int:
    """Roughly: a cell that is cut between two pieces is missed."""
    columns, last_row, texts = {b"A"}, 1, 0
    while piece := sheet.read(_PIECE_BYTES):
        columns.update(_COLUMN.findall(piece))
        last_row = max([last_row, *map(int, _ROW.findall(piece))])
        texts += int(
            shared_sizes.take(
                np.array(list(map(int, _SHARED_TEXT.findall(piece))), np.int64), mode="clip"
            ).sum()
        )
    width = max(sum((letter - ord("@")) * 26**at for at, letter in enumerate(name[::-1])) for name in columns)
    return texts + width * last_row * _CELL_BYTES


def _batches(
    layout: Layout, names: list[str], rows: Iterator[list[str]], line: int
) -> Iterator[tuple[Layout, Rows]]:
    places = {name: names.index(name) for name in layout.names}
    while batch := list(islice(rows, max(8 * BATCH_ROWS // max(len(names), 8), 1))):
        cells = {name: [row[place] for row in batch] for name, place in places.items()}
        yield layout, check_rows(layout, cells, line + np.arange(len(batch)))
        line += len(batch)


def _text(cell: object) -> str:
    """A sheet holds every number as a float."""
    if isinstance(cell, timedelta):
        cell = cell.total_seconds()
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return cell.isoformat(" ") if isinstance(cell, datetime) else str(cell).strip()
