"""A table's cells: the first ones, which tell what each column is, and the cleaning that every text gets."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Literal

from reverie.clients.formats.names import words
from reverie.clients.formats.secrets import hide_in_column
from reverie.clients.formats.tables.columns import TIME_WORDS
from reverie.clients.formats.tables.numbers import MISSING
from reverie.clients.formats.tables.spellings import is_date, is_epoch
from reverie.substrate.limits import MAX_ATTRIBUTE_BYTES, MAX_TOKEN_BYTES

SAMPLE_ROWS = 50

Sample = Mapping[str, Sequence[str | None]]  # each column's first cells

Role = Literal["token", "key", "attribute"]

_MAX_BYTES = {"token": MAX_TOKEN_BYTES, "attribute": MAX_ATTRIBUTE_BYTES}
_MAX_CHARACTER_BYTES = 4
_ODD_SPACES = re.compile("[\u00a0\u2000-\u200a\u202f\u205f]")
_INVISIBLE = re.compile("[\0\u00ad\u200b\u2060\ufeff]|\x1b\\[[0-9;]*m")  # the last is a terminal's colour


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


def clean(texts: list[str], role: Role, column: str = "") -> list[str]:
    """Secrets are hidden, and texts that look the same become the same. Keys stay as they are spelled."""
    if role != "key" and not ((whole := "".join(texts)).isascii() and whole.isprintable()):
        texts = [_ODD_SPACES.sub(" ", _INVISIBLE.sub("", text)) for text in texts]
        texts = [unicodedata.normalize("NFC", text) for text in texts]
    texts = hide_in_column(column, texts, role)
    if role != "key" and max(map(len, texts), default=0) * _MAX_CHARACTER_BYTES > _MAX_BYTES[role]:
        texts = [text.encode()[: _MAX_BYTES[role]].decode(errors="ignore") for text in texts]
    return texts
