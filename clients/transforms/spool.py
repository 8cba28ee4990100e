"""Holds checked events, so that they can be gone through again, in order of time."""

import struct
import tempfile
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from reverie.clients.blocks import Integers, Mask
from reverie.substrate import Events, LimitExceeded
from reverie.substrate.storage.codec import decode_events, encode_events
from reverie.substrate.storage.records import Record, decode, encode

BATCH_ROWS = 16_384
MEMORY_BYTES = 16 << 20  # a larger spool moves to a temporary file
MAX_SORTED_EVENTS = 50_000_000
KEYS_BETWEEN_MERGES = 500_000
_SIZES = struct.Struct("<3Q")  # of a record's head and body, and its checksum


class Stretch(NamedTuple):
    """Events that follow one another."""

    start: int  # how many came before them
    events: Events
    order: Integers

    @property
    def stop(self) -> int:
        return self.start + len(self.order)

    def head(self, count: int) -> "Stretch":
        return Stretch(self.start, self.events[:count], self.order[:count])

    def among(self, positions: Integers) -> Mask:
        """Which of these events are at one of the sorted positions."""
        low, high = np.searchsorted(positions, [self.start, self.stop])
        mask = np.zeros(len(self.order), np.bool_)
        mask[positions[low:high] - self.start] = True
        return mask


class Spool:
    """Events in order stay on disk, whatever their number. Others are sorted in memory."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(MEMORY_BYTES)  # noqa: SIM115
        self.count = 0
        self.earliest = self.latest = 0
        self._in_order = True
        self._sorted: tuple[Events, Integers] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def add(self, events: Events, order: Integers | None = None) -> None:
        if not len(events):
            return
        order = np.zeros(len(events), np.int64) if order is None else order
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
        fields, arrays = encode_events(events)
        head, body, crc = encode(fields, arrays | {"order": order})
        self._file.writelines([_SIZES.pack(len(head), len(body), crc), head, body])

    def seal(self) -> None:
        if not self._in_order:
            parts, orders = zip(*self._stored(), strict=True)
            order = np.concatenate(orders)
            places = np.argsort(order, kind="stable")
            self._sorted = Events.join(parts)[places], order[places]

    def _stored(self) -> Iterator[tuple[Events, Integers]]:
        self._file.seek(0)
        while sizes := self._file.read(_SIZES.size):
            head, body, crc = _SIZES.unpack(sizes)
            fields, arrays = decode(Record(self._file.read(head), self._file.read(body), crc))
            order = arrays.pop("order")
            yield decode_events(fields, arrays), order

    def stretches(self, start: int = 0, stop: int | None = None) -> Iterator[Stretch]:
        """The events from position `start` to before `stop`. Only one such iterator may run at a time."""
        stop = self.count if stop is None else stop
        before = 0
        for events, order in [self._sorted] if self._sorted else self._stored():
            end = min(len(order), stop - before)
            for at in range(max(start - before, 0), end, BATCH_ROWS):
                span = slice(at, min(at + BATCH_ROWS, end))
                yield Stretch(before + at, events[span], order[span])
            before += len(order)
            if before >= stop:
                return

    def last_positions(self, stop: int | None = None) -> Integers:
        """Where each key has its last event before `stop`, sorted. A key is held as its 64-bit hash."""
        found = [np.zeros((2, 0), np.int64)]  # hashes over positions
        waiting = 0
        for stretch in self.stretches(stop=stop):
            if (keys := stretch.events.keys) is not None:
                lasts = keys.last_places()
                found.append(np.stack([keys.hashes[lasts].view(np.int64), stretch.start + lasts]))
                waiting += len(lasts)
            if waiting > max(found[0].shape[1], KEYS_BETWEEN_MERGES):
                found, waiting = [_last_of_each(found)], 0
        return np.sort(_last_of_each(found)[1])


def _last_of_each(parts: list[Integers]) -> Integers:
    newest_first = np.concatenate(parts[::-1], axis=1)
    return newest_first[:, np.unique(newest_first[0], return_index=True)[1]]
