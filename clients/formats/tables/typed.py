"""Reads tables whose columns have types: Parquet files and data frames.

Their cells become text first, so that one set of rules decides for a table and for its CSV export.
"""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reverie.clients.formats.tables.cells import SAMPLE_ROWS
from reverie.clients.formats.tables.layout import Layout, choose_columns
from reverie.clients.formats.tables.options import TableOptions
from reverie.clients.formats.tables.rows import Rows, check_rows
from reverie.substrate.errors import LimitExceeded

BATCH_ROWS = 32_768
_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}

ALWAYS_ALLOWED_BYTES = 128 << 20


def flattened(table: pa.Table) -> dict[str, pa.Array]:
    """A nested field is named like `user.id`. Lists are left out."""
    while any(pa.types.is_struct(field.type) for field in table.schema):
        table = table.flatten()
    columns = zip(table.column_names, table.columns, strict=True)
    return {name: column.combine_chunks() for name, column in columns if not pa.types.is_nested(column.type)}


def texts_of(column: pa.Array) -> pa.Array:
    kind = column.type
    if pa.types.is_dictionary(kind):
        return texts_of(column.dictionary).take(column.indices)
    if pa.types.is_timestamp(kind) and kind.tz:
        return pc.binary_join_element_wise(column.cast(pa.timestamp(kind.unit)).cast(pa.string()), "Z", "")
    if pa.types.is_duration(kind):
        column = pc.divide(column.cast(pa.int64()).cast(pa.float64(), safe=False), _PER_SECOND[kind.unit])
    elif pa.types.is_floating(kind):
        column = pc.if_else(pc.is_nan(column), None, column)
        # pandas holds whole numbers as floats once one is missing, and Arrow would write a long one as 1e+10.
        is_whole = pc.and_(
            pc.equal(pc.floor(wide := column.cast(pa.float64())), wide), pc.less(pc.abs(wide), 2.0**63)
        )
        whole = pc.if_else(is_whole, wide, None).cast(pa.int64(), safe=False).cast(pa.string())
        return pc.coalesce(whole, pc.if_else(is_whole, None, column).cast(pa.string()))
    try:
        return column.cast(pa.string())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):  # such as UUIDs, and bytes that are not text
        values = column.to_pylist()
        texts = [
            each.hex() if isinstance(each, bytes) else None if each is None else str(each) for each in values
        ]
        return pa.array(texts, pa.string())


def typed_rows(
    batches: Iterable[pa.RecordBatch], options: TableOptions, first_row: int = 1, lists: Sequence[str] = ()
) -> Iterator[tuple[Layout, Rows]]:
    """A row's number stands for its line. `lists` are columns that the batches were read without."""
    layout = None
    for batch in batches:
        if not len(batch):
            continue
        columns = flattened(pa.Table.from_batches([batch]))
        if layout is None:
            sample = {name: texts_of(column[:SAMPLE_ROWS]).to_pylist() for name, column in columns.items()}
            nested = [
                each.name
                for each in batch.schema
                if pa.types.is_nested(each.type) and not pa.types.is_struct(each.type)
            ]
            layout = choose_columns(list(columns), options, sample).with_lists([*lists, *nested])
        cells = {name: texts_of(columns[name]) for name in layout.names}
        yield layout, check_rows(layout, cells, first_row + np.arange(len(batch)), blank_is_empty=False)
        first_row += len(batch)


class Allowance:
    """A file of `size` bytes may unpack to `ratio` times that, as a few bytes can fill a billion cells."""

    def __init__(self, size: int, ratio: int) -> None:
        self._ratio, self.left = ratio, max(size * ratio, ALWAYS_ALLOWED_BYTES)

    def spend(self, size: int) -> None:
        self.left -= size
        if self.left < 0:
            limit = f"{ALWAYS_ALLOWED_BYTES >> 20} MB and {self._ratio:,} times its size"
            raise LimitExceeded(f"it unpacks to more than {limit}: save it as CSV, or with fewer cells")
