"""One process at a time owns a stored substrate."""

import fcntl
import os
import struct
import sys
import threading
from contextlib import suppress
from pathlib import Path

from reverie.substrate.storage.database import writing
from reverie.substrate.storage.errors import InUse

POLL_SECONDS = 0.02
_READER_SECONDS = 2.0  # to wait for another program that is looking into the file
_SQLITE_LOCK_BYTES = 1 << 30, 512  # the start and length of all that SQLite locks: sqlite.org/fileformat.html


def lock_of(path: Path) -> Path:
    return path.with_suffix(".lock")


class Ownership:
    """A lock on a file beside the substrate's, which the kernel frees however the process ends.

    SQLite's own lock would not do: a snapshot replaces the file that holds it.
    Where nothing can be written, it only waits until no other process has the lock.
    """

    def __init__(self, name: str, path: Path, wait_seconds: float) -> None:
        self._path = lock_of(path)
        self.is_read_only = any(
            each.exists() and not os.access(each, os.W_OK, effective_ids=True) for each in (path.parent, path)
        )
        for _ in range(1 + int(wait_seconds / POLL_SECONDS)):
            if self._is_free() if self.is_read_only else self._acquire():
                return
            threading.Event().wait(min(POLL_SECONDS, wait_seconds))
        raise InUse(f"substrate '{name}' is in use by another process")

    def _is_free(self) -> bool:
        try:
            with suppress(FileNotFoundError), self._path.open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def _acquire(self) -> bool:
        with writing(self._path):
            self._file = os.fdopen(os.open(self._path, os.O_RDWR | os.O_CREAT, 0o600), "r+b", buffering=0)
            try:
                fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                # The last owner removes the file, and may have done so after we opened it.
                if os.path.samestat(os.fstat(self._file.fileno()), self._path.stat()):
                    self._file.truncate(0)
                    return True
            except (BlockingIOError, FileNotFoundError):
                pass
            self._file.close()
            return False

    def advertise(self, address: str) -> None:
        """Tells other processes where they can reach the substrate while this one owns it."""
        if self.is_read_only:
            return
        with writing(self._path):
            self._file.truncate(0)
            os.pwrite(self._file.fileno(), address.encode(), 0)

    def release(self) -> None:
        if not (self.is_read_only or self._file.closed):
            self._path.unlink(missing_ok=True)
            self._file.close()


class DatabaseLock:
    """Keeps other users of SQLite out of the substrate's file: on leaving, one would delete its log.

    SQLite's own kind of lock ends when the process closes any descriptor of the file, as a backup does.
    This kind belongs to one descriptor, and shuts out the other.
    """

    def __init__(self, path: Path) -> None:
        self._file = path.open("r+b", buffering=0)
        for _ in range(int(_READER_SECONDS / POLL_SECONDS)):
            with suppress(BlockingIOError):
                self._set(is_held=True)
                return
            threading.Event().wait(POLL_SECONDS)
        self._file.close()
        raise InUse(f"{path} is open in another program")

    def _set(self, is_held: bool) -> None:
        if sys.platform == "linux":
            kind = fcntl.F_WRLCK if is_held else fcntl.F_UNLCK
            request = struct.pack("hhqqi4x", kind, os.SEEK_SET, *_SQLITE_LOCK_BYTES, 0)
            fcntl.fcntl(self._file, fcntl.F_OFD_SETLK, request)
        else:  # on macOS and the BSDs, this shuts out SQLite's kind too
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB if is_held else fcntl.LOCK_UN)

    def release(self) -> None:
        with self._file:
            self._set(is_held=False)  # a forked child may still have the descriptor
