"""A table of strings, as it is stored."""

from collections.abc import Iterator

import numpy as np

from reverie.substrate.compiled import Array
from reverie.substrate.limits import MAX_TOKEN_BYTES
from reverie.substrate.snapshot import Chunk, Reader, chunks_of, require
from reverie.substrate.stream import strings
from reverie.substrate.stream.texts import read


def split_text(sizes: Array, text: Array) -> list[str]:
    ends, data = np.cumsum(sizes).tolist(), text.tobytes()
    return [data[start:end].decode() for start, end in zip([0, *ends], ends, strict=False)]


def save_strings(name: str, table: strings.Strings, rows: Array) -> Iterator[Chunk]:
    _, sizes, text = strings.extract(table, rows)
    yield from chunks_of(f"{name}_sizes", sizes)
    yield from chunks_of(f"{name}_text", text)


def load_strings(reader: Reader, name: str, table: strings.Strings, max_rows: int) -> None:
    """Append stored strings to a new table. Their hashes follow from their text."""
    sizes = reader.table(f"{name}_sizes", np.int64, max_rows)
    text = reader.table(f"{name}_text", np.uint8, len(table.text))
    require(((sizes >= 0) & (sizes <= MAX_TOKEN_BYTES)).all() and sizes.sum() == len(text), name)
    items = split_text(sizes, text)
    before = strings.in_use(table)
    hashes = np.concatenate([before["hash"], read(items, name.removesuffix("s")).hashes])
    require(len(np.unique(hashes)) == len(hashes), name)
    strings.fill(table, hashes, np.concatenate([before["size"], sizes]), text)
