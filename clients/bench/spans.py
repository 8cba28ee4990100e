"""Reads a list of the times in which something was wrong."""

import csv
import io
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from reverie.substrate import InvalidInput

_DELIMITERS = ",;\t"


class Span(NamedTuple):
    name: str
    start: float
    end: float


def read_spans(path: Path, name_column: str) -> list[Span]:
    """A CSV file with that column, `start` and `end`. Times are epoch seconds or ISO 8601, by default UTC."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InvalidInput(f"{path} is not UTF-8 text: {error.reason}") from None
    delimiter = max(_DELIMITERS, key=text.partition("\n")[0].count)
    rows = [[cell.strip() for cell in row] for row in csv.reader(io.StringIO(text), delimiter=delimiter)]
    header, columns = [name.lower() for name in rows[0]] if rows else [], (name_column, "start", "end")
    if not set(columns) <= set(header):
        raise InvalidInput(f"{path} must start with the columns {name_column}, start and end")
    spans = []
    for number, row in enumerate(rows[1:], 2):
        if any(row):
            try:
                name, start, end = (row[header.index(column)] for column in columns)
                spans.append(Span(name, _seconds(start), _seconds(end)))
            except (IndexError, ValueError):
                raise InvalidInput(f"{path}, row {number}: give times as epoch seconds or ISO 8601") from None
            if not spans[-1].start <= spans[-1].end:
                raise InvalidInput(f"{path}, row {number}: it ends before it starts")
    return spans


def _seconds(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        time = datetime.fromisoformat(text)
        return time.replace(tzinfo=time.tzinfo or UTC).timestamp()
