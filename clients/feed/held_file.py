"""Keeps on disk the events that a feed holds, so that it loses none if it is killed.

Each commit's bookmark says how much of the file counts, so the file and the substrate always agree.
"""

import fcntl
import json
import os
import secrets
import struct
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO

import numpy as np

from reverie.clients.blocks import Integers, Notify
from reverie.clients.transforms.requests import NUMBER
from reverie.clients.transforms.span_trees import numbers
from reverie.clients.transforms.spool import read_records, write_record
from reverie.substrate import Events
from reverie.substrate.files import sync
from reverie.substrate.storage.codec import decode_events, encode_events
from reverie.substrate.storage.records import Record, decode, encode
from reverie.substrate.storage.writers import Position

SUFFIX = ".held"
WRITER, EMPTY_NOW = "writer", "empty-now"  # a folder's other files. The second is a request to its feed.
_NO_FILE = b'["", 0]'

Waiting = tuple[str, bytes]  # a writer, and its bookmark: a file's name and size


class HeldFile:
    """Events that came, and the numbers of those that left. Each feed that is running has its own folder.

    Raises BlockingIOError if another has this one.
    """

    def __init__(self, folder: Path, writers: dict[str, Position]) -> None:
        self._folder, self._lock = folder, _locked(folder / WRITER)
        self._writer = (folder / WRITER).read_text()
        if self._writer not in writers:  # the name may have expired
            self._writer = f"held-{secrets.token_hex(8)}"
            self._lock.truncate(0)
            self._lock.write(self._writer.encode())
            _sync(self._lock)
        self._bookmark = writers.get(self._writer, Position()).bookmark or _NO_FILE
        self._file: IO[bytes] | None = None
        self.count = 0  # of the events in it
        self.next_number = 0  # after those that it had when it was read

    @classmethod
    def first_free(cls, folders: Path, writers: dict[str, Position]) -> "HeldFile":
        folders.mkdir(0o700, parents=True, exist_ok=True)
        number = 0
        while True:
            (folders / str(number)).mkdir(exist_ok=True)
            with suppress(BlockingIOError):
                return cls(folders / str(number), writers)
            number += 1

    @property
    def request_to_empty(self) -> Path:
        return self._folder / EMPTY_NOW

    def read(self, notify: Notify) -> Events | None:
        """What was still held at the last commit."""
        parts, gone = [], [np.zeros(0, np.int64)]
        try:
            for fields, arrays in map(decode, self._records()):
                if fields:
                    parts.append(decode_events(fields, arrays))
                else:
                    gone.append(arrays["gone"])
        except (FileNotFoundError, ValueError, struct.error):
            notify(f"Possible gap: the events that the last feed held in {self._folder} are lost or damaged.")
            self.begin(None)
            parts = []
        self.delete_others()
        if not parts:
            return None
        events = Events.join(parts)
        held = numbers(events, NUMBER)
        self.count, self.next_number = len(events), int(held.max()) + 1
        return events[~np.isin(held, np.concatenate(gone))]

    def _records(self) -> Iterator[Record]:
        """It stops at the last commit, so what was written after that is overwritten."""
        name, size = json.loads(self._bookmark)
        file = self._file = (self._folder / Path(name).name).open("r+b") if name else None
        return read_records(file, size) if file else iter(())

    def begin(self, events: Events | None) -> Waiting:
        """A new file that has only these. The old one must stay until this is committed."""
        if self._file:
            self._file.close()
        self._file, self.count = None, 0
        return self.add(events) if events else (self._writer, _NO_FILE)

    def add(self, events: Events) -> Waiting:
        self.count += len(events)
        return self._append(encode(*encode_events(events)))

    def remove(self, gone: Integers) -> Waiting:
        return self._append(encode({}, {"gone": gone}))

    def _append(self, record: Record) -> Waiting:
        if not self._file:
            self._file = (self._folder / f"{secrets.token_hex(8)}{SUFFIX}").open("xb")
            sync(self._folder)
        write_record(self._file, record)
        _sync(self._file)
        return self._writer, json.dumps([Path(self._file.name).name, self._file.tell()]).encode()

    def delete_others(self) -> None:
        for path in self._folder.glob(f"*{SUFFIX}"):
            if not (self._file and path == Path(self._file.name)):
                path.unlink()

    def close(self) -> None:
        if self._file:
            self._file.close()
        self._lock.close()


def _locked(path: Path) -> IO[bytes]:
    file = path.open("ab")
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        raise
    return file


def _sync(file: IO[bytes]) -> None:
    file.flush()
    os.fsync(file.fileno())
