"""The one file format behind save, load, export, import and the data directory."""

import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from reverie.substrate.errors import DamagedFile, InvalidInput
from reverie.substrate.files import Replacement, sync
from reverie.substrate.snapshot import ENGINE_VERSION, Chunk, Columns, Snapshot
from reverie.substrate.storage import database
from reverie.substrate.storage.database import Table, decoding, writing
from reverie.substrate.storage.migrations import FORMAT_VERSION, migrated
from reverie.substrate.storage.records import Fields, Record, decode, encode, natural, typed


class Draft(Replacement):
    """A new substrate file that takes the place of `path` once it is whole."""

    def __init__(self, path: Path) -> None:
        with writing(path):
            super().__init__(path)
        self._connection: sqlite3.Connection | None = None

    def __exit__(self, *_: object) -> None:
        if self._connection:
            self._connection.close()
        super().__exit__()

    def add_snapshot(
        self, snapshot: Snapshot, host: Fields | None = None, writers: Iterable[Record] = ()
    ) -> None:
        chunks = (encode({"table": table}, columns) for table, columns in snapshot.chunks)
        rows = {"chunks": self.add("chunks", chunks), "writers": self.add("writers", writers)}
        about = {"engine": ENGINE_VERSION, "rows": rows, "header": snapshot.header, "host": host}
        self.add("about", [encode(about)])

    def add(self, table: Table, records: Iterable[Record]) -> int:
        with writing(self.path):
            return database.insert(self._connect(), table, records)

    def sync(self) -> None:
        """Does the slow part of `publish` ahead of it."""
        with writing(self.path):
            self._connect().commit()
            sync(self.draft)

    def publish(self, overwrite: bool = True) -> None:
        with writing(self.path):
            connection = self._connect()
            connection.commit()
            connection.execute("PRAGMA journal_mode = WAL")
            connection.close()
            super().publish(overwrite)

    def _connect(self) -> sqlite3.Connection:
        if not self._connection:
            self._connection = database.connect(self.draft, "mode=rw")
            # A draft that fails is thrown away, so it needs no rollback.
            self._connection.executescript(
                "PRAGMA page_size = 8192; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN;"
                f"PRAGMA application_id = {database.APPLICATION_ID};"
                f"PRAGMA user_version = {FORMAT_VERSION};" + ";".join(database.SCHEMA)
            )
        if not self._connection.in_transaction:
            self._connection.execute("BEGIN")
        return self._connection


class StoredFile:
    """What a file holds. Rows are checked as they are read."""

    def __init__(self, path: Path, connection: sqlite3.Connection) -> None:
        self.path = path
        self._connection = connection
        with decoding(path):
            self.version: int = connection.execute("PRAGMA user_version").fetchone()[0]
            self.journal_length = database.last_row(connection, "journal")
            self._rows = {"about": 1, "journal": self.journal_length}
            [(about, _)] = self.read("about")
            self._rows |= {table: natural(about["rows"][table]) for table in ("chunks", "writers")}
            self.header: Fields = typed(about["header"], dict)
            # None in a file from `Substrate.save`.
            self.host: Fields | None = None if about["host"] is None else typed(about["host"], dict)

    def read(self, table: Table, after: int = 0) -> Iterator[tuple[Fields, Columns]]:
        with decoding(self.path):
            count = after
            for record in database.select(self._connection, table, after):
                count += 1
                if count <= self._rows[table]:
                    yield decode(record)
            if count != self._rows[table]:
                raise ValueError(f"its {table} table has {count} rows in place of {self._rows[table]}")

    def check_journal(self) -> None:
        """No count says where the journal ends, so have SQLite look for rows that were cut off."""
        with decoding(self.path):
            if self._connection.execute("PRAGMA quick_check(journal)").fetchone() != ("ok",):
                raise ValueError("its journal is corrupt")

    def snapshot(self) -> Snapshot:
        """As this release would have written it."""
        return migrated(Snapshot(self.header, self._chunks()), self.host or {}, self.version)

    def _chunks(self) -> Iterator[Chunk]:
        with decoding(self.path):
            for fields, columns in self.read("chunks"):
                yield typed(fields["table"], str), columns


@contextmanager
def open_file(path: Path) -> Iterator[StoredFile]:
    with database.open_to_read(path) as connection:
        try:
            yield StoredFile(path, connection)
        except DamagedFile as error:
            if str(path) in str(error):
                raise
            raise type(error)(f"{path}: {error}") from error


def draft_for_saving(path: str | os.PathLike[str]) -> Draft:
    target = Path(path).resolve()
    if database.log_of(target).exists():
        raise InvalidInput(f"{path} is a substrate in use: save to another file")
    if target.exists() and not target.is_file():
        raise InvalidInput(f"cannot save to {path}: it is not a regular file")
    return Draft(target)


def write_file(path: str | os.PathLike[str], snapshot: Snapshot) -> None:
    with draft_for_saving(path) as draft:
        draft.add_snapshot(snapshot)
        draft.publish()


@contextmanager
def read_file(path: str | os.PathLike[str]) -> Iterator[Snapshot]:
    with open_file(Path(path)) as contents:
        if contents.journal_length:
            raise InvalidInput(
                f"{path} has a journal that loading would leave out: use `reverie export` first"
            )
        yield contents.snapshot()
