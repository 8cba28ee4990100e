"""Reads a list of the times in which something was wrong."""

import csv
import io
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from reverie.substrate import InvalidInput

_DELIMITERS = ",;\t"
_DETAILS = ("service", "where", "kind")


class Span(NamedTuple):
    name: str
    start: float
    end: float
    service: str = ""  # the one at fault
    where: str = ""  # its slice, such as "route=/pay"
    kind: str = ""

    def holds(self, time: float | None, grace_seconds: float = 0.0) -> bool:
        return time is not None and self.start <= time <= self.end + grace_seconds


def read_spans(path: Path, name_column: str | None) -> list[Span]:
    """A CSV file with that column, `start` and `end`. Times are epoch seconds or ISO 8601, by default UTC."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InvalidInput(f"{path} is not UTF-8 text: {error.reason}") from None
    delimiter = max(_DELIMITERS, key=text.partition("\n")[0].count)
    rows = [[cell.strip() for cell in row] for row in csv.reader(io.StringIO(text), delimiter=delimiter)]
    header = [name.lower() for name in rows[0]] if rows else []
    columns = [name_column, "start"] if name_column else ["start"]
    if not {*columns, "end"} <= set(header):
        raise InvalidInput(f"{path} must start with the columns {', '.join(columns)} and end")
    spans = []
    for number, row in enumerate(rows[1:], 2):
        if any(row):
            cells = dict(zip(header, row, strict=False))
            try:
                name = cells[name_column] if name_column else ""
                details = (cells.get(column, "") for column in _DETAILS)
                spans.append(Span(name, _seconds(cells["start"]), _seconds(cells["end"]), *details))
            except (KeyError, ValueError):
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
