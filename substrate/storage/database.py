"""The SQLite container: tables of numbered records, and a receipt. It reads files as if hostile."""

import errno
import sqlite3
import struct
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Literal

from reverie.substrate.errors import DamagedFile, LimitExceeded
from reverie.substrate.storage.errors import DiskFull, NewerFile, StorageFailed
from reverie.substrate.storage.limits import MAX_RECORD_BYTES
from reverie.substrate.storage.migrations import FORMAT_VERSION
from reverie.substrate.storage.records import Record

APPLICATION_ID = int.from_bytes(b"Rvry")

Table = Literal["about", "chunks", "writers", "journal"]
SCHEMA = [
    f"CREATE TABLE {table} (seq INTEGER PRIMARY KEY, head BLOB, body BLOB, crc INTEGER)"
    for table in ("about", "chunks", "writers", "journal")
] + ["CREATE TABLE receipt (mark BLOB)"]
PAGE_BYTES = 8192

# From SQLite's file header: magic, user version and application id. Then the first page's kind and row count.
HEADER = struct.Struct(">16s44xI4xI28xB2xH")
LEAF_PAGE = 13


def log_of(path: Path) -> Path:
    """SQLite's write-ahead log. It exists while a file has an owner, and after a crash."""
    return path.with_name(path.name + "-wal")


def connect(path: Path, parameters: str) -> sqlite3.Connection:
    uri = f"{path.absolute().as_uri()}?{parameters}"
    connection = sqlite3.connect(uri, uri=True, isolation_level=None, check_same_thread=False, timeout=2)
    connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_RECORD_BYTES + 1024)
    connection.setlimit(sqlite3.SQLITE_LIMIT_SQL_LENGTH, 1024)
    try:
        connection.executescript(
            "PRAGMA trusted_schema = OFF; PRAGMA cell_size_check = ON;"
            "PRAGMA locking_mode = EXCLUSIVE; PRAGMA cache_size = -512;"
        )
    except BaseException:
        connection.close()
        raise
    return connection


def insert(connection: sqlite3.Connection, table: Table, records: Iterable[Record]) -> int:
    """Adds rows after the table's last, and returns how many."""
    count = 0
    for record in records:
        if record.size_bytes > MAX_RECORD_BYTES:
            raise LimitExceeded(f"a stored record may have at most {MAX_RECORD_BYTES >> 20} MB")
        connection.execute(f"INSERT INTO {table} VALUES (NULL, ?, ?, ?)", record)
        count += 1
    return count


def select(connection: sqlite3.Connection, table: Table, after: int = 0) -> Iterator[Record]:
    rows = connection.execute(f"SELECT * FROM {table} WHERE seq > ? ORDER BY seq", (after,))
    for expected, (seq, *record) in enumerate(rows, after + 1):
        if seq != expected:
            raise ValueError(f"row {expected} of its {table} is missing")
        yield Record(*record)


def row(connection: sqlite3.Connection, table: Table, seq: int) -> Record:
    """Unlike `select`, it does not read ahead, where there may be damage."""
    found = connection.execute(f"SELECT head, body, crc FROM {table} WHERE seq = ?", (seq,)).fetchone()
    if not found:
        raise ValueError(f"row {seq} of its {table} is missing")
    return Record(*found)


def last_row(connection: sqlite3.Connection, table: Table) -> int:
    return int(connection.execute(f"SELECT max(seq) FROM {table}").fetchone()[0] or 0)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turns a failure to write `path` into an error of ours."""
    try:
        yield
    except sqlite3.Error as error:
        # SQLite reports an exhausted quota or file size limit as a failed write.
        full = getattr(error, "sqlite_errorcode", 0) in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE)
        if full:
            raise DiskFull(f"cannot write {path}: the disk is full or refuses writes") from error
        raise StorageFailed(f"cannot write {path}: {error}") from error
    except OSError as error:
        kind = DiskFull if error.errno in (errno.ENOSPC, errno.EDQUOT) else StorageFailed
        raise kind(f"cannot write {path}: {error.strerror}") from error


@contextmanager
def decoding(path: Path) -> Iterator[None]:
    """Turns whatever a malformed file provokes into DamagedFile."""
    try:
        yield
    except (sqlite3.Error, ValueError, TypeError, LookupError, OverflowError, RecursionError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise DamagedFile(f"{path} is damaged or truncated: {cause[:200]}") from error


@contextmanager
def open_to_read(path: Path, with_log: bool) -> Iterator[sqlite3.Connection]:
    """Never writes, locks or makes a file, so a damaged one stays as it was found.

    A log is read only `with_log`, and must then have a commit: SQLite deletes one that has none.
    """
    schema = _check_header(path)
    parameters = "mode=ro&vfs=unix-none" if with_log else "immutable=1"
    with decoding(path):
        connection = connect(path, parameters)
    with closing(connection):
        with decoding(path):
            # With exactly our tables there is no view, trigger or computed column that a query could run.
            found = connection.execute("SELECT sql FROM sqlite_master LIMIT ?", (len(schema) + 1,))
            if [sql for (sql,) in found] != schema:
                raise ValueError("its tables are not those of a substrate")
        yield connection


def _check_header(path: Path) -> list[str]:
    """Returns the schema that a file of its format has."""
    with path.open("rb") as file:
        start = file.read(HEADER.size).ljust(HEADER.size, b"\0")
    magic, version, application, page_kind, tables = HEADER.unpack(start)
    if magic != b"SQLite format 3\0" or application != APPLICATION_ID:
        raise DamagedFile(f"{path} is not a Reverie substrate, or its start is damaged")
    if version > FORMAT_VERSION:
        raise NewerFile(
            f"{path} is in format {version}, and this release reads up to {FORMAT_VERSION}: upgrade Reverie"
        )
    # SQLite loads the whole schema before it answers anything, so bound that first.
    schema = SCHEMA if version > 1 else SCHEMA[:-1]
    if version < 1 or page_kind != LEAF_PAGE or tables != len(schema):
        raise DamagedFile(f"{path} is damaged: its tables are not those of a substrate")
    return schema
