"""Opening text that may be gzipped."""

import gzip
import io
import os
import zlib
from contextlib import suppress
from pathlib import Path
from typing import IO, Self, cast

GZIP_ERRORS = (EOFError, gzip.BadGzipFile, zlib.error)


def unzipped(stream: io.BufferedReader) -> IO[bytes]:
    return cast(IO[bytes], gzip.GzipFile(fileobj=stream)) if stream.peek(2)[:2] == b"\x1f\x8b" else stream


class OpenFile:
    """A file held open, so that a rename or a delete does not take it away."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.raw = path.open("rb")
        self.stream = unzipped(self.raw)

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
