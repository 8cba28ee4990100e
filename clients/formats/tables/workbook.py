"""Reads a spreadsheet: the first of its sheets that has a header."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import chain, islice
from typing import IO

import numpy as np

from reverie.clients.formats.tables.header import find_header
from reverie.clients.formats.tables.layout import Layout
from reverie.clients.formats.tables.options import MAX_TITLE_LINES, TableOptions
from reverie.clients.formats.tables.rows import Rows, check_rows
from reverie.clients.formats.tables.samples import SAMPLE_ROWS
from reverie.clients.formats.tables.typed import BATCH_ROWS
from reverie.substrate.errors import InvalidInput


def workbook_rows(file: IO[bytes], options: TableOptions, notes: list[str]) -> Iterator[tuple[Layout, Rows]]:
    from python_calamine import CalamineError, CalamineWorkbook

    refusals = []
    try:
        book = CalamineWorkbook.from_filelike(file)
        for name in book.sheet_names:
            sheet = book.get_sheet_by_name(name, load_merged_cells=False)
            if sheet.start is None:
                continue
            rows = (list(map(_text, row)) for row in sheet.iter_rows())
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
    except CalamineError as error:
        raise InvalidInput(
            f"this is a damaged, locked or huge workbook, or a zip file to unpack ({error})"
        ) from None
    if refusals:
        raise max(refusals, key=lambda refusal: refusal[0])[1]


def _batches(
    layout: Layout, names: list[str], rows: Iterator[list[str]], line: int
) -> Iterator[tuple[Layout, Rows]]:
    places = {name: names.index(name) for name in layout.names}
    while batch := list(islice(rows, BATCH_ROWS)):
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
