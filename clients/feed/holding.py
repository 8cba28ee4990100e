"""Holds a feed's OTLP events while their requests come together, and loses none if the feed is killed.

What waits is written to a file in the data directory. Each commit says how much of that file counts, so the
file and the substrate always agree.
"""

import fcntl
import json
import math
import os
import secrets
import struct
import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import IO

import numpy as np

from reverie.clients.blocks import Block, Integers, Link, Notify, counted
from reverie.clients.feed.target import Target
from reverie.clients.formats.shortening import fingerprint
from reverie.clients.transforms.requests import NUMBER, Requests
from reverie.clients.transforms.span_trees import numbers
from reverie.substrate import Events
from reverie.substrate.batch import Batch
from reverie.substrate.storage import records
from reverie.substrate.storage.codec import decode_events, encode_events
from reverie.substrate.storage.writers import Position

_HEADER = struct.Struct("<QQI")  # the sizes of a record's head and body, and its checksum
_SPARE_EVENTS, _MOST_WASTE = 20_000, 8  # a file is written anew when it has this many times what waits
_NOTHING = Block(Events.of([], lines=[]))


class Holding:
    """Blocks with no OTLP in them pass as they are, unless events are waiting."""

    def __init__(self, target: Target, is_live: bool, notify: Notify) -> None:
        self._target, self._is_live, self._notify = target, is_live, notify
        self._requests = Requests()
        self._file: HeldFile | None = None
        if target.is_durable and any(self._folder.glob("*/*.held")):
            self._open()

    @property
    def _folder(self) -> Path:
        location = self._target.location
        return location.folder / "held" / f"{self._target.name}-{fingerprint(str(location.server).encode())}"

    @property
    def _now(self) -> float:
        return time.time() if self._is_live else math.inf

    def _open(self) -> "HeldFile":
        self._file = HeldFile(self._folder)
        if held := self._file.read(self._target.substrate.writers(), self._notify):
            self._requests.resume(held, self._now)
            if self._requests.count:
                self._notify(
                    f"Going on with {counted(self._requests.count, 'event')} that the last feed held."
                )
        self._requests.next_number = self._file.next_number
        return self._file

    def passed(self, block: Block) -> Iterator[Block]:
        """What to commit for this block, in order. Each must be committed before the next is asked for."""
        requests, events = self._requests, block.events
        if block.idle_at is not None:
            yield from self._released()
            # What waits has yet to be seen, so the stream has got no further than that.
            yield Block.idle(block.idle_at - max(time.time() - requests.waiting_since, 0))
        elif requests.must_hold(events):
            file = self._file or (self._open() if self._target.is_durable else None)
            added = requests.add(events, self._now)
            yield replace(
                block, events=_NOTHING.events, taken=block, waiting=file.add(added) if file else None
            )
            yield from self._released()
        elif len(events) and Link.IS_OTLP in events.attributes:
            yield replace(block, events=requests.unheld(events), taken=block)
        else:
            yield block

    def rest(self) -> Iterator[Block]:
        """When no more will come."""
        yield from self._released(everything=True)
        if self._file:
            yield from self._written_anew(self._file)
            self._file.close()

    def _released(self, everything: bool = False) -> Iterator[Block]:
        file = self._file
        for events, gone in self._requests.release(self._now, everything):
            yield Block(events, taken=_NOTHING, waiting=file.remove(gone) if file else None)
        if file and file.count > _MOST_WASTE * self._requests.count + _SPARE_EVENTS:
            yield from self._written_anew(file)

    def _written_anew(self, file: "HeldFile") -> Iterator[Block]:
        yield replace(_NOTHING, taken=_NOTHING, waiting=file.begin(self._requests.table))
        file.delete_others()


def with_waiting(batch: Batch, block: Block) -> Batch:
    """The block's batch, with the bookmark that says what is held after it."""
    if not block.waiting:
        return batch
    writer, bookmark = block.waiting
    if batch.writer is None:
        return replace(batch, writer=writer, bookmark=bookmark)
    return replace(batch, other_bookmarks=(batch.other_bookmarks or {}) | {writer: bookmark})


class HeldFile:
    """Events that came and the numbers of those that left. Each feed that is running has its own folder."""

    def __init__(self, folders: Path) -> None:
        for number in count():
            self._folder = folders / str(number)
            self._folder.mkdir(0o700, parents=True, exist_ok=True)
            self._lock = (self._folder / "writer").open("a+")
            try:
                fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                self._lock.close()
        if not self._lock.tell():
            self._lock.write(f"held-{secrets.token_hex(8)}")
            _make_durable(self._lock)
        self._writer = Path(self._lock.name).read_text()
        self._file: IO[bytes] | None = None
        self.count = 0  # of the events in it
        self.next_number = 0  # after those that it had when it was read

    def read(self, writers: dict[str, Position], notify: Notify) -> Events | None:
        """What was still held at the last commit."""
        name, size = json.loads(writers.get(self._writer, Position()).bookmark or '["", 0]')
        parts, gone = [], [np.zeros(0, np.int64)]
        try:
            file = self._file = (self._folder / Path(name).name).open("r+b") if name else None
            while file and file.tell() < size:
                head_bytes, body_bytes, checksum = _HEADER.unpack(file.read(_HEADER.size))
                record = records.Record(
                    file.read(min(head_bytes, size)), file.read(min(body_bytes, size)), checksum
                )
                fields, arrays = records.decode(record)
                if fields:
                    parts.append(decode_events(fields, arrays))
                else:
                    gone.append(arrays["gone"])
        except (FileNotFoundError, ValueError, struct.error):
            notify(
                f"Possible gap: the events that the last feed held in {self._folder} are missing or damaged."
            )
            self._file, parts = None, []
        self.delete_others()
        if not parts:
            return None
        events = Events.join(parts)
        self.count, held = len(events), numbers(events, NUMBER)
        events = events[~np.isin(held, np.concatenate(gone))]
        self.next_number = int(held.max()) + 1
        return events if len(events) else None

    def begin(self, events: Events | None) -> tuple[str, bytes]:
        """A new file that has only these. Like `add` and `remove`, it returns the bookmark to commit."""
        if self._file:
            self._file.close()
        self._file, self.count = None, 0
        return self.add(events) if events else (self._writer, b'["", 0]')

    def add(self, events: Events) -> tuple[str, bytes]:
        self.count += len(events)
        return self._append(records.encode(*encode_events(events)))

    def remove(self, gone: Integers) -> tuple[str, bytes]:
        return self._append(records.encode({}, {"gone": gone}))

    def _append(self, record: records.Record) -> tuple[str, bytes]:
        if not self._file:
            self._file = (self._folder / f"{secrets.token_hex(8)}.held").open("xb")
            os.fsync(folder := os.open(self._folder, os.O_RDONLY))
            os.close(folder)
        self._file.writelines([_HEADER.pack(len(record.head), len(record.body), record.crc), *record[:2]])
        _make_durable(self._file)
        return self._writer, json.dumps([Path(self._file.name).name, self._file.tell()]).encode()

    def delete_others(self) -> None:
        for path in self._folder.glob("*.held"):
            if not (self._file and path == Path(self._file.name)):
                path.unlink()

    def close(self) -> None:
        if self._file:
            self._file.close()
        self._lock.close()


def _make_durable(file: IO[bytes] | IO[str]) -> None:
    file.flush()
    os.fsync(file.fileno())
