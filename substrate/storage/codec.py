"""Events and batches as records."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reverie.substrate.batch import Batch
from reverie.substrate.events import Events
from reverie.substrate.snapshot import Columns
from reverie.substrate.storage.limits import MAX_RECORD_BYTES
from reverie.substrate.storage.records import Fields, Record, encode, typed
from reverie.substrate.stream.texts import Texts
from reverie.substrate.tokens import Column

RECORD_TOKENS = 1 << 16
_SETTINGS = ("learn", "normal", "top_k", "writer")


def encode_events(events: Events) -> tuple[Fields, Columns]:
    """A column of texts becomes its distinct strings, among the fields, and an array of indexes."""
    fields: Fields = {"source": events.source} if isinstance(events.source, str) else {}
    arrays = {}
    for name, column in events.columns().items():
        if isinstance(column, Texts):
            packed = column.column()
            fields[name], arrays[name] = packed.values, _narrow(packed.indexes, len(packed.values) - 1)
        elif column.dtype.kind == "i" and len(column) > 1 and column.min() >= 0:
            arrays[name] = _narrow(column, column.max())
        else:
            arrays[name] = column
    return fields, arrays


def decode_events(fields: Fields, arrays: Columns) -> Events:
    columns: dict[str, Any] = {
        name: Column(typed(fields[name], list), array) if name in fields else array
        for name, array in arrays.items()
    }
    return Events.of(**{"source": fields["source"]} | Events.fields_of(columns))


def _narrow(numbers: NDArray[Any], largest: int) -> NDArray[Any]:
    return numbers.astype(np.min_scalar_type(-1 - max(int(largest), 0)))


def batch_records(batch: Batch, common: Fields) -> Iterator[Record]:
    """One record, or several if the batch is large."""
    count = len(batch)
    if count > RECORD_TOKENS:
        step = RECORD_TOKENS
    elif (record := _record(batch, common)).size_bytes > MAX_RECORD_BYTES and count > 1:
        step = count // 2
    else:
        yield record
        return
    for start in range(0, count, step):
        yield from batch_records(batch.part(start, start + step), common)


def _record(batch: Batch, common: Fields) -> Record:
    fields, arrays = encode_events(batch.events)
    fields |= {name: getattr(batch, name) for name in _SETTINGS}
    if batch.forecast:
        fields["forecast"] = True
    if batch.other_bookmarks:
        fields["other_bookmarks"] = {name: mark.hex() for name, mark in batch.other_bookmarks.items()}
    if batch.bookmark:
        arrays["bookmark"] = np.frombuffer(batch.bookmark, np.uint8)
    return encode({**common, **fields, "offset": batch.offset or 0}, arrays)


def decode_batch(fields: Fields, arrays: Columns) -> Batch:
    bookmark = arrays.pop("bookmark").tobytes() if "bookmark" in arrays else None
    return Batch(
        decode_events(fields, arrays),
        offset=None if fields["writer"] is None else fields["offset"],
        bookmark=bookmark,
        forecast="forecast" in fields,
        other_bookmarks={
            name: bytes.fromhex(mark) for name, mark in typed(fields.get("other_bookmarks", {}), dict).items()
        },
        **{name: fields[name] for name in _SETTINGS},
    )
