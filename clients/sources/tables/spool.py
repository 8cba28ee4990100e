"""Holds a table's checked events, so that they can be gone through again, in order of time."""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from reverie.clients.sources.tables.rows import Integers, Mask, Rows
from reverie.substrate.errors import LimitExceeded
from reverie.substrate.tokens import Column

BATCH_ROWS = 16_384
MEMORY_BYTES = 16 << 20  # a larger spool moves to a temporary file
MAX_SORTED_EVENTS = 50_000_000
KEYS_BETWEEN_MERGES = 500_000

TEXT = pa.dictionary(pa.int32(), pa.large_string())
SCHEMA = pa.schema({"key": TEXT, "token": TEXT, "time": pa.int64(), "line": pa.int64()})


@dataclass(frozen=True)
class Run:
    """Events that follow one another. `start` counts the events before them."""

    start: int
    keys: Column
    tokens: Column
    times: Integers
    lines: Integers

    def __len__(self) -> int:
        return len(self.lines)

    def head(self, count: int) -> "Run":
        return Run(self.start, self.keys[:count], self.tokens[:count], self.times[:count], self.lines[:count])

    def among(self, positions: Integers) -> Mask:
        """Which of these events are at one of the sorted positions."""
        low, high = np.searchsorted(positions, [self.start, self.start + len(self)])
        mask = np.zeros(len(self), np.bool_)
        mask[positions[low:high] - self.start] = True
        return mask


def column(texts: pa.Array) -> Column:
    """Arrow strings, plain or with a dictionary, as a column that holds only the values in use."""
    if isinstance(texts, pa.DictionaryArray):
        used = texts.indices.dictionary_encode()
        values, indexes = texts.dictionary.take(used.dictionary), used.indices
    else:
        used = texts.dictionary_encode()
        values, indexes = used.dictionary, used.indices
    return Column(np.asarray(values).tolist(), np.array(indexes))


class Spool:
    """Events in time order stay on disk, whatever their number. Others are sorted in memory."""

    def __init__(self) -> None:
        self.file = tempfile.SpooledTemporaryFile(MEMORY_BYTES)  # noqa: SIM115
        self.writer = pa.ipc.new_stream(self.file, SCHEMA)
        self.count = 0
        self.earliest = self.latest = 0
        self.in_order = True
        self.sorted: pa.RecordBatch | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.file.close()

    def add(self, rows: Rows, times: Integers) -> None:
        if not len(times):
            return
        if not self.count:
            self.earliest = self.latest = int(times[0])
        self.in_order &= bool(times[0] >= self.latest and (times[1:] >= times[:-1]).all())
        self.earliest = min(self.earliest, int(times.min()))
        self.latest = max(self.latest, int(times.max()))
        self.count += len(times)
        if not self.in_order and self.count > MAX_SORTED_EVENTS:
            raise LimitExceeded(
                f"it is not in order of time, and has more than the {MAX_SORTED_EVENTS:,} events that can "
                "be sorted: sort it first, or keep its order with --time none"
            )
        texts = [each.dictionary_encode().cast(TEXT) for each in (rows.keys, rows.tokens)]
        self.writer.write_batch(pa.record_batch([*texts, times, rows.lines], SCHEMA))

    def seal(self) -> None:
        self.writer.close()
        if not self.in_order:
            table = self.reader().read_all().combine_chunks()
            self.sorted = table.take(np.argsort(table["time"].to_numpy(), kind="stable")).to_batches()[0]

    def reader(self) -> pa.RecordBatchReader:
        self.file.seek(0)
        return pa.ipc.open_stream(self.file)

    def runs(self, start: int = 0, stop: int | None = None) -> Iterator[Run]:
        """The events from position `start` to before `stop`. Only one such iterator may run at a time."""
        stop = self.count if stop is None else stop
        before = 0
        for batch in self.reader() if self.sorted is None else [self.sorted]:
            end = min(len(batch), stop - before)
            for at in range(max(start - before, 0), end, BATCH_ROWS):
                keys, tokens, times, lines = batch[at : min(at + BATCH_ROWS, end)].columns
                yield Run(before + at, column(keys), column(tokens), np.asarray(times), np.asarray(lines))
            before += len(batch)
            if before >= stop:
                return

    def last_positions(self, stop: int | None = None) -> Integers:
        """Where each key has its last event before `stop`, sorted. A key is held as a 64-bit hash."""
        found = [np.zeros((2, 0), np.int64)]  # hashes over positions
        waiting = 0
        for run in self.runs(stop=stop):
            last = np.zeros(len(run.keys.values), np.int64)
            np.maximum.at(last, run.keys.indexes, np.arange(run.start, run.start + len(run)))
            found.append(np.stack([np.fromiter(map(hash, run.keys.values), np.int64), last]))
            waiting += len(last)
            if waiting > max(found[0].shape[1], KEYS_BETWEEN_MERGES):
                found, waiting = [last_of_each(found)], 0
        return np.sort(last_of_each(found)[1])


def last_of_each(parts: list[Integers]) -> Integers:
    newest_first = np.concatenate(parts[::-1], axis=1)
    return newest_first[:, np.unique(newest_first[0], return_index=True)[1]]
