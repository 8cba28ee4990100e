"""The writable side of a stored substrate's file."""

import sqlite3
from collections.abc import Sequence
from pathlib import Path

from reverie.substrate.files import sync
from reverie.substrate.storage import database
from reverie.substrate.storage.database import decoding, writing
from reverie.substrate.storage.errors import StorageFailed
from reverie.substrate.storage.files import Draft
from reverie.substrate.storage.migrations import FORMAT_VERSION
from reverie.substrate.storage.ownership import DatabaseLock
from reverie.substrate.storage.receipt import Receipt
from reverie.substrate.storage.records import Record


class Journal:
    """Appends to the file, and swaps in a new file when there is a newer snapshot.

    A new file, unlike an updated one, keeps no trace of what was forgotten and no free pages.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._connection: sqlite3.Connection | None = None
        self._receipt: Receipt | None = None  # None in a file of an earlier format, which is about to go
        self._lock: DatabaseLock | None = None
        self._length = 0
        try:
            self._connect()
        except BaseException:
            self.close()
            raise

    def length(self) -> int:
        self._connect()
        return self._length

    def append(self, records: Sequence[Record]) -> None:
        """Returns once all the records are on the disk. On an error, none of them is."""
        connection = self._connect()
        with writing(self.path), connection:
            connection.execute("BEGIN")
            database.insert(connection, "journal", records)
        self._length += len(records)
        if self._receipt:
            self._receipt.raise_to(self._length)

    def truncate(self, length: int) -> None:
        connection = self._connect()
        with writing(self.path):
            if self._receipt:
                self._receipt.lower_to(length)
            connection.execute("DELETE FROM journal WHERE seq > ?", (length,))
        self._length = length

    def replace(self, draft: Draft, covered: int) -> None:
        """Publishes a draft that includes the first `covered` records, and carries over the rest."""
        connection = self._connect()
        draft.add("journal", database.select(connection, "journal", covered))
        with writing(self.path):
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            self.close()
            # The old file's log would corrupt the new file.
            if database.log_of(self.path).exists():
                raise StorageFailed(f"cannot replace {self.path}: another program has it open")
            sync(self.path.parent)
        draft.publish()
        self._connect()

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            connection.close()
        if self._receipt:
            self._receipt.close()
        lock, self._lock = self._lock, None
        if lock:
            lock.release()

    def _connect(self) -> sqlite3.Connection:
        if not self._connection:
            with decoding(self.path), writing(self.path):
                self._lock = self._lock or DatabaseLock(self.path)
                connection = database.connect(self.path, "mode=rw&vfs=unix-none")
                connection.executescript("PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 16777216")
                self._length = database.last_row(connection, "journal")
                if connection.execute("PRAGMA user_version").fetchone() == (FORMAT_VERSION,):
                    self._receipt = Receipt(self.path, connection)
            self._connection = connection
        return self._connection
