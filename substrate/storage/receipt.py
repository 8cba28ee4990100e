"""How many of the journal's rows were acknowledged, noted where SQLite's log cannot take it along.

SQLite takes a log that is damaged, cut or missing for one that a crash cut short, and opens what is left
without a word. So the count is written straight into the main file, over a row that SQLite never rewrites.
It follows each commit and needs no sync of its own: after a power cut it may be too low, never too high.
"""

import os
import sqlite3
import struct
import zlib
from contextlib import suppress
from pathlib import Path

from reverie.substrate.storage.database import PAGE_BYTES

_MARK = struct.Struct("<QI")  # the count, and the CRC-32 of its eight bytes


def _mark(rows: int) -> bytes:
    return _MARK.pack(rows, zlib.crc32(rows.to_bytes(8, "little")))


def add_receipt(draft: sqlite3.Connection, rows: int) -> None:
    draft.execute("INSERT INTO receipt VALUES (?)", (_mark(rows),))


def acknowledged_rows(connection: sqlite3.Connection) -> int:
    match connection.execute("SELECT mark FROM receipt LIMIT 2").fetchall():
        case [(bytes(mark),)] if len(mark) == _MARK.size and mark == _mark(rows := _MARK.unpack(mark)[0]):
            return int(rows)
    raise ValueError("its count of acknowledged changes is corrupt")


class Receipt:
    def __init__(self, path: Path, connection: sqlite3.Connection) -> None:
        mark = _mark(acknowledged_rows(connection))
        [(page,)] = connection.execute("SELECT rootpage FROM sqlite_master WHERE name = 'receipt'")
        start = (page - 1) * PAGE_BYTES
        self._file = path.open("r+b", buffering=0)
        self._offset = start + os.pread(self._file.fileno(), PAGE_BYTES, start).rindex(mark)

    def raise_to(self, rows: int) -> None:
        with suppress(OSError):  # the rows are safe, and the next commit tries again
            os.pwrite(self._file.fileno(), _mark(rows), self._offset)

    def lower_to(self, rows: int) -> None:
        """Call it before the rows go."""
        os.pwrite(self._file.fileno(), _mark(rows), self._offset)
        os.fsync(self._file.fileno())

    def close(self) -> None:
        self._file.close()
