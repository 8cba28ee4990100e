"""A table's first cells, by which its columns are given their parts."""

from collections.abc import Mapping, Sequence

from reverie.clients.formats.names import words
from reverie.clients.formats.tables.columns import TIME_WORDS
from reverie.clients.formats.tables.numbers import MISSING
from reverie.clients.formats.tables.spellings import is_date, is_epoch

SAMPLE_ROWS = 50

Sample = Mapping[str, Sequence[str | None]]  # each column's first cells


def sample_of(records: Sequence[Mapping[str, object]], names: Sequence[str]) -> Sample:
    first = records[:SAMPLE_ROWS]
    return {
        name: [cell if isinstance(cell := each.get(name), str) else None for each in first] for name in names
    }


def filled(cells: Sequence[str | None]) -> list[str]:
    return [text for cell in cells if (text := (cell or "").strip()).lower() not in MISSING]


def cells_by_row(sample: Sample, names: Sequence[str]) -> list[tuple[str | None, ...]]:
    """Each row's cells in these columns."""
    count = max(map(len, sample.values()), default=0)
    return [tuple(sample[name][at] for name in names if name in sample) for at in range(count)]


def holds_times(name: str, cells: Sequence[str]) -> bool:
    """Of a column's filled cells. Numbers could be anything, so they need a name that speaks of time."""
    if not cells:
        return False
    if TIME_WORDS.intersection(words(name)) and 2 * sum(map(is_epoch, cells)) > len(cells):
        return True
    return 2 * sum(map(is_date, cells)) > len(cells)
