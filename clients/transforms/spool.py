"""Holds checked events, so that they can be gone through again, in order of time."""

import os
import struct
import tempfile
from collections.abc import Iterator
from typing import IO, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from reverie.clients.blocks import NO_ORDER, Integers, Mask
from reverie.clients.transforms.calendar import Years, placed
from reverie.substrate import Events, LimitExceeded
from reverie.substrate.storage.codec import decode_events, encode_events
from reverie.substrate.storage.records import Record, decode, encode
from reverie.substrate.stream.texts import EMPTY_HASH

BATCH_ROWS = 16_384
MEMORY_VALUES = 1 << 22  # of about 10 bytes each; later events go to a temporary file
_MIN_MEMORY_VALUES = 1 << 16  # so that thousands of small parts need no open file each
MAX_SORTED_EVENTS = 50_000_000
KEYS_BETWEEN_MERGES = 500_000
_SIZES = struct.Struct("<3Q")  # of a record's head and body, and its checksum


def write_record(file: IO[bytes], record: Record) -> None:
    file.writelines([_SIZES.pack(len(record.head), len(record.body), record.crc), record.head, record.body])


def read_records(file: IO[bytes], size: int) -> Iterator[Record]:
    """Those in its first `size` bytes."""
    file.seek(0)
    while file.tell() < size:
        head_bytes, body_bytes, checksum = _SIZES.unpack(file.read(_SIZES.size))
        yield Record(file.read(min(head_bytes, size)), file.read(min(body_bytes, size)), checksum)


class Stretch(NamedTuple):
    """Events that follow one another."""

    start: int  # how many came before them
    events: Events
    order: Integers
    rows: Integers  # how many came before each, before they were sorted
    timed: Mask  # false where the order is only borrowed from a neighbour

    @property
    def stop(self) -> int:
        return self.start + len(self.order)

    def only(self, at: slice | Mask) -> "Stretch":
        if not isinstance(at, slice) and at.all():
            return self
        return Stretch(self.start, self.events[at], self.order[at], self.rows[at], self.timed[at])

    @property
    def positions(self) -> Integers:
        return np.arange(self.start, self.stop)


class KeySpans(NamedTuple):
    """Each key of a spool, in order of hash, with the position of its first event and all about its last."""

    hashes: NDArray[np.uint64]
    firsts: Integers
    lasts: Integers
    tokens: NDArray[np.uint64]  # hashes
    order: Integers
    lines: Integers

    def only(self, at: Mask | Integers) -> "KeySpans":
        return KeySpans._make(column[at] for column in self)

    @staticmethod
    def latest_of(parts: list["KeySpans"]) -> "KeySpans":
        """Of several spools: each key as the one with its last event has it. A tie goes to the later one."""
        if len(parts) == 1:
            return parts[0]
        spans = KeySpans._make(map(np.concatenate, zip(*parts, strict=True)))
        spans = spans.only(np.lexsort((spans.order, spans.hashes)))
        return spans.only(np.diff(spans.hashes, append=~spans.hashes[-1:]) != 0)

    def most_open(self, ends: Mask) -> int:
        """The most keys that are open at once, if those that `ends` marks end after their last event."""
        opened = np.sort(self.firsts)
        closed = np.searchsorted(np.sort(self.lasts[ends]), opened)
        return int((np.arange(1, len(opened) + 1) - closed).max(initial=0))


class Spool:
    """Events in order stay on disk, whatever their number. Others are sorted in memory."""

    def __init__(self, share: int = 1) -> None:
        """`share` is how many spools are held at once."""
        self._memory_values = max(MEMORY_VALUES // share, _MIN_MEMORY_VALUES * (share > 1))
        self._file = tempfile.SpooledTemporaryFile(1)  # noqa: SIM115  (it is made by the first write)
        self._held: list[tuple[Events, Integers]] = []
        self._values = 0
        self.count = 0
        self.earliest = self.latest = 0
        self._in_order = True
        self._sorted: Stretch | None = None
        self._years = Years()
        self.untimed_lines = np.zeros(0, np.int64)  # of events that were to have a time, and have none

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def add(self, events: Events, order: Integers | None = None) -> None:
        if not len(events):
            return
        if order is None:
            order = np.zeros(len(events), np.int64)
        else:
            self._years.add(order)
        if not self.count:
            self.earliest = self.latest = int(order[0])
        self._in_order &= bool(order[0] >= self.latest and (order[1:] >= order[:-1]).all())
        self.earliest = min(self.earliest, int(order.min()))
        self.latest = max(self.latest, int(order.max()))
        self.count += len(order)
        if not self._in_order and self.count > MAX_SORTED_EVENTS:
            raise LimitExceeded(
                f"it is not in order of time, and has more than the {MAX_SORTED_EVENTS:,} events that can "
                "be sorted: sort it first, or keep its order with --time none"
            )
        self._values += len(events) * (len(events.columns()) + 1)
        if self._values <= self._memory_values:
            self._held.append((events, order))
            return
        fields, arrays = encode_events(events)
        write_record(self._file, encode(fields, arrays | {"order": order}))

    def seal(self, has_dates: bool) -> None:
        """With `has_dates`, the order is in nanoseconds since 1970, and so can be absurd."""
        has_absurd = has_dates and self._years.has_absurd
        if self._in_order and self.earliest != NO_ORDER and not has_absurd:
            return
        parts, self._held = list(self._added()), []
        events, order = Events.join([each for each, _ in parts]), np.concatenate([each for _, each in parts])
        del parts
        order = self._years.without_absurd(order) if has_absurd else order
        if not (timed := order != NO_ORDER).all():
            self.untimed_lines = events.line_numbers[~timed]
            order = placed(order, None if events.keys is None else events.keys.hashes)
        rows = np.argsort(order, kind="stable")
        self._sorted = Stretch(0, events[rows], order[rows], rows, timed[rows])
        self.earliest, self.latest = int(order.min()), int(order.max())

    def _added(self) -> Iterator[tuple[Events, Integers]]:
        yield from self._held
        for fields, arrays in map(decode, read_records(self._file, self._file.seek(0, os.SEEK_END))):
            order = arrays.pop("order")
            yield decode_events(fields, arrays), order

    def _stored(self) -> Iterator[Stretch]:
        start = 0
        for events, order in self._added():
            yield Stretch(start, events, order, start + np.arange(len(order)), np.ones(len(order), np.bool_))
            start += len(order)

    def stretches(self, start: int = 0, stop: int | None = None) -> Iterator[Stretch]:
        """The events from position `start` to before `stop`. Only one such iterator may run at a time."""
        stop = self.count if stop is None else stop
        for whole in [self._sorted] if self._sorted else self._stored():
            end = min(whole.stop, stop) - whole.start
            for at in range(max(start - whole.start, 0), end, BATCH_ROWS):
                yield whole.only(slice(at, min(at + BATCH_ROWS, end)))._replace(start=whole.start + at)
            if whole.stop >= stop:
                return

    def key_spans(self, wanted: Mask | None = None) -> KeySpans:
        """Of all the events, or of those that are `wanted`."""
        nothing = np.zeros(0, np.int64)
        found = [
            KeySpans(nothing.view(np.uint64), nothing, nothing, nothing.view(np.uint64), nothing, nothing)
        ]
        waiting = 0
        for stretch in self.stretches():
            positions = stretch.positions
            if wanted is not None:
                stretch, positions = stretch.only(chosen := wanted[positions]), positions[chosen]
            events = stretch.events
            if events.keys is not None and len(events):
                facts = events.tokens.hashes, stretch.order, events.line_numbers
                found.append(_merged([KeySpans(events.keys.hashes, positions, positions, *facts)]))
                waiting += len(found[-1].hashes)
            if waiting > max(len(found[0].hashes), KEYS_BETWEEN_MERGES):
                found, waiting = [_merged(found)], 0
        spans = _merged(found)
        return spans.only(spans.hashes != EMPTY_HASH)


def _merged(parts: list[KeySpans]) -> KeySpans:
    """With each key once. The parts are in order of position."""
    hashes = np.concatenate([part.hashes for part in parts])
    by_key = np.argsort(hashes)  # a stable sort would take five times as long
    is_first = np.ones(len(hashes), np.bool_)
    is_first[1:] = np.diff(hashes[by_key]) != 0
    firsts, lasts = (end.reduceat(by_key, np.flatnonzero(is_first)) for end in (np.minimum, np.maximum))
    return KeySpans._make(
        np.concatenate(columns)[firsts if name == "firsts" else lasts]
        for name, columns in zip(KeySpans._fields, zip(*parts, strict=True), strict=True)
    )
