"""The one file format behind save, load, export, import and the data directory."""

import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from reverie.substrate.errors import DamagedFile, InvalidInput
from reverie.substrate.files import Replacement, sync
from reverie.substrate.snapshot import ENGINE_VERSION, Chunk, Columns, Snapshot
from reverie.substrate.storage import database
from reverie.substrate.storage.database import Table, decoding, writing
from reverie.substrate.storage.log_scan import scan_log
from reverie.substrate.storage.migrations import FORMAT_VERSION, migrated
from reverie.substrate.storage.receipt import acknowledged_rows, add_receipt
from reverie.substrate.storage.records import Fields, Record, decode, encode, natural, typed

# The rows in each column of each table of a snapshot. A table or column that is absent is taken to be new,
# so only this tells a file that never had it from one that has lost it.
Inventory = dict[str, dict[str, int]]


def _counted(chunks: Iterable[Chunk], inventory: Inventory) -> Iterator[Chunk]:
    for table, columns in chunks:
        counts = inventory.setdefault(table, {})
        for name, column in columns.items():
            counts[name] = counts.get(name, 0) + len(column)
        yield table, columns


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
        inventory: Inventory = {}
        chunks = (
            encode({"table": table}, columns) for table, columns in _counted(snapshot.chunks, inventory)
        )
        rows = {"chunks": self.add("chunks", chunks), "writers": self.add("writers", writers)}
        about = {"engine": ENGINE_VERSION, "rows": rows, "header": snapshot.header, "host": host}
        self.add("about", [encode(about | {"inventory": inventory})])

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
            add_receipt(connection, database.last_row(connection, "journal"))
            connection.commit()
            connection.execute("PRAGMA journal_mode = WAL")
            connection.close()
            super().publish(overwrite)

    def _connect(self) -> sqlite3.Connection:
        if not self._connection:
            self._connection = database.connect(self.draft, "mode=rw")
            # A draft that fails is thrown away, so it needs no rollback.
            self._connection.executescript(
                f"PRAGMA page_size = {database.PAGE_BYTES};"
                "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN;"
                f"PRAGMA application_id = {database.APPLICATION_ID};"
                f"PRAGMA user_version = {FORMAT_VERSION};" + ";".join(database.SCHEMA)
            )
        if not self._connection.in_transaction:
            self._connection.execute("BEGIN")
        return self._connection


class StoredFile:
    """What a file holds. Rows are checked as they are read.

    With `salvaging`, a damaged journal is no error, and ends where the damage starts.
    """

    def __init__(self, path: Path, connection: sqlite3.Connection, salvaging: bool) -> None:
        self.path = path
        self._connection = connection
        self.acknowledged: int | None = None  # how many of the journal's rows were
        with decoding(path):
            self.version: int = connection.execute("PRAGMA user_version").fetchone()[0]
            self._rows = {"about": 1}
            [(about, _)] = self.read("about")
            self._rows |= {table: natural(about["rows"][table]) for table in ("chunks", "writers")}
            self._inventory = typed(about["inventory"], dict) if self.version > 1 else None
            self.header: Fields = typed(about["header"], dict)
            # None in a file from `Substrate.save`.
            self.host: Fields | None = None if about["host"] is None else typed(about["host"], dict)
        self.journal_length = self._rows["journal"] = self._intact_rows() if salvaging else self._whole_rows()

    def _whole_rows(self) -> int:
        log = database.log_of(self.path)
        with _reading_journal(self.path):
            self._read_receipt()
            rows = database.last_row(self._connection, "journal")
            if rows < (acknowledged := self.acknowledged or 0):
                raise ValueError(
                    f"{acknowledged - rows:,} of the last {acknowledged:,} changes are lost,"
                    f" as {log.name} is {'corrupt or cut short' if log.exists() else 'missing'}"
                )
        return rows

    def _intact_rows(self) -> int:
        rows = 0
        with suppress(DamagedFile), decoding(self.path):
            self._read_receipt()
        with suppress(DamagedFile), decoding(self.path):
            while True:  # until a row is missing
                decode(database.row(self._connection, "journal", rows + 1))
                rows += 1
        return rows

    def _read_receipt(self) -> None:
        if self.version > 1:
            self.acknowledged = acknowledged_rows(self._connection)

    def read(self, table: Table) -> Iterator[tuple[Fields, Columns]]:
        with decoding(self.path):
            count = 0
            for count, record in enumerate(database.select(self._connection, table), 1):
                if count <= self._rows[table]:
                    yield decode(record)
            if count != self._rows[table]:
                raise ValueError(f"its {table} table has {count} rows in place of {self._rows[table]}")

    def journal(self, after: int = 0) -> Iterator[tuple[Fields, Columns]]:
        with _reading_journal(self.path):
            for seq in range(after + 1, self.journal_length + 1):
                yield decode(database.row(self._connection, "journal", seq))

    def check_journal(self) -> None:
        """The receipt may lag, so have SQLite look for rows that were cut off."""
        with _reading_journal(self.path):
            if self._connection.execute("PRAGMA quick_check(journal)").fetchone() != ("ok",):
                raise ValueError("its pages are corrupt")

    def snapshot(self) -> Snapshot:
        """As this release would have written it."""
        header, chunks = migrated(Snapshot(self.header, self._chunks()), self.host or {}, self.version)
        return Snapshot(header, self._decoded(chunks))

    def _decoded(self, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
        with decoding(self.path):
            yield from chunks

    def _chunks(self) -> Iterator[Chunk]:
        found: Inventory = {}
        chunks = ((typed(fields["table"], str), columns) for fields, columns in self.read("chunks"))
        yield from _counted(chunks, found)
        if self._inventory not in (None, found):
            raise ValueError("its snapshot has lost a table or a column")


@contextmanager
def _reading_journal(path: Path) -> Iterator[None]:
    try:
        with decoding(path):
            yield
    except DamagedFile as error:
        raise DamagedFile(
            f"the journal of {path} is damaged: {str(error.__cause__)[:200]}."
            " `reverie salvage` saves what is intact"
        ) from error


@contextmanager
def open_file(path: Path, salvaging: bool = False, with_log: bool = True) -> Iterator[StoredFile]:
    log = scan_log(database.log_of(path))
    with database.open_to_read(path, with_log and log.has_commit) as connection:
        try:
            contents = StoredFile(path, connection, salvaging)
            if log.is_corrupt and not salvaging:
                with _reading_journal(path):
                    raise ValueError(f"{database.log_of(path).name} is corrupt")
            yield contents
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
