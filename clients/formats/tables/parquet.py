"""Reads a Parquet file in pieces of a bounded size, however tightly it is packed."""

import os
from collections.abc import Iterator
from itertools import takewhile
from typing import IO
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reverie.clients.formats.names import words
from reverie.clients.formats.tables.columns import TIME_WORDS
from reverie.clients.formats.tables.layout import Layout
from reverie.clients.formats.tables.options import TableOptions
from reverie.clients.formats.tables.rows import Rows
from reverie.clients.formats.tables.typed import BATCH_ROWS, Allowance, flattened, typed_rows
from reverie.substrate.errors import InvalidInput

MAX_RATIO = 10_000
PIECE_BYTES = 16 << 20
_CELL_BYTES = 8  # besides its text
_FEWEST_ROWS = 256
_SHORT_BYTES = 256
_PERIOD_WORDS = {*TIME_WORDS, "year", "month", "week", "day", "hour", "dt", "ds"}
_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def parquet_rows(file: IO[bytes], options: TableOptions, path: str = "") -> Iterator[tuple[Layout, Rows]]:
    try:
        lists: list[str] = []
        pieces = (_with_partitions(piece, path) for piece in _pieces(file, lists))
        yield from typed_rows(pieces, options, lists=lists)
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise InvalidInput(f"this Parquet file is cut short or damaged ({str(error).strip()})") from None


def _with_partitions(batch: pa.RecordBatch, path: str) -> pa.RecordBatch:
    """A folder such as `region=EU` stands for a column. One of dates only repeats the rows' own times."""
    for folder in takewhile(lambda folder: "=" in folder, reversed(path.split("/")[:-1])):
        name, _, value = map(unquote, folder.partition("="))
        if name not in batch.schema.names and _PERIOD_WORDS.isdisjoint(words(name)):
            batch = batch.append_column(name, pa.repeat("" if value == _NO_PARTITION else value, len(batch)))
    return batch


def _pieces(file: IO[bytes], lists: list[str]) -> Iterator[pa.RecordBatch]:
    """Columns of lists are not read, and their names are added to `lists`."""
    import pyarrow.parquet

    allowance = Allowance(file.seek(0, os.SEEK_END), MAX_RATIO)
    metadata = pyarrow.parquet.read_metadata(file)
    groups = [metadata.row_group(at) for at in range(metadata.num_row_groups)]
    names, texts, row_bytes = [], [], 1
    for at, column in enumerate(metadata.schema):
        if column.max_repetition_level:
            lists.append(column.path.partition(".")[0])
            continue
        chunks, width = [group.column(at) for group in groups], _CELL_BYTES + max(column.length, 0)
        allowance.spend(sum(each.total_uncompressed_size + each.num_values * width for each in chunks))
        names.append(column.path)
        row_bytes += width
        if any(name.startswith("DELTA") for each in chunks for name in each.encodings):
            # Arrow cannot keep these packed, and a text may repeat all of the one before it.
            row_bytes += max(each.total_uncompressed_size for each in chunks) * (
                column.physical_type == "BYTE_ARRAY"
            )
        elif column.physical_type == "BYTE_ARRAY" and column.logical_type.type != "DECIMAL":
            texts.append(column.path)
    rows = min(max(PIECE_BYTES // row_bytes, _FEWEST_ROWS), BATCH_ROWS)

    def batches(group: int, count: int, columns: list[str], packed: list[str]) -> Iterator[pa.RecordBatch]:
        reader = pyarrow.parquet.ParquetFile(file, metadata=metadata, read_dictionary=packed)
        yield from reader.iter_batches(count, [group], columns, use_threads=False)

    for group in range(len(groups)):
        # The first row comes with all the texts that can repeat. Short ones are quicker to read unpacked.
        first = next(batches(group, 1, texts, texts), None) if texts else None
        found = flattened(pa.Table.from_batches([first])) if first else {}
        long = [name for name, column in found.items() if name in texts and _longest(column) > _SHORT_BYTES]
        for batch in batches(group, rows, names, long):
            batch.validate(full=True)
            ends = np.cumsum(_text_bytes(batch))
            allowance.spend(int(ends[-1]) if len(ends) else 0)
            starts = np.flatnonzero(np.diff(ends // PIECE_BYTES, prepend=-1))
            for start, stop in zip(starts, [*starts[1:], len(batch)], strict=False):
                yield batch.slice(start, stop - start)


def _longest(column: pa.Array) -> int:
    if not pa.types.is_dictionary(column.type):
        return 0
    return int(pc.max(pc.binary_length(column.dictionary)).as_py() or 0)


def _text_bytes(batch: pa.RecordBatch) -> np.ndarray:
    """Of each row, once it is unpacked."""
    sizes = np.zeros(len(batch), np.int64)
    for column in flattened(pa.Table.from_batches([batch])).values():
        is_packed = pa.types.is_dictionary(column.type)
        texts = column.dictionary if is_packed else column
        if texts.type in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary()):
            own = pc.binary_length(texts)
            sizes += np.asarray((own.take(column.indices) if is_packed else own).fill_null(0))
    return sizes
