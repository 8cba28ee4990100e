"""Opening text that may be gzipped."""

import gzip
import io
import os
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Self, cast

DAMAGE = (EOFError, gzip.BadGzipFile, zlib.error)


def open_source(source: str) -> io.BufferedReader:
    """A file, or standard input for "-"."""
    return open(sys.stdin.fileno() if source == "-" else source, "rb", closefd=source != "-")


@contextmanager
def rereadable(source: str) -> Iterator[io.BufferedReader]:
    """A file as it is; a pipe, once it has closed, as a temporary file."""
    with open_source(source) as file:
        if file.seekable():
            yield file
            return
        with tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(file, copy)
            copy.seek(0)
            yield cast(io.BufferedReader, copy)


def unpacked(stream: io.BufferedReader) -> IO[bytes]:
    return cast(IO[bytes], gzip.GzipFile(fileobj=stream)) if stream.peek(2)[:2] == b"\x1f\x8b" else stream


class OpenFile:
    """A file held open, so that a rename or a delete does not take it away."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.raw = path.open("rb")
        self.stream = unpacked(self.raw)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.raw.close()

    def stat(self) -> os.stat_result:
        return os.fstat(self.raw.fileno())

    def is_replaced(self) -> bool:
        """Whether its name now belongs to another file."""
        with suppress(FileNotFoundError):
            return not os.path.samestat(self.path.stat(), self.stat())
        return False
