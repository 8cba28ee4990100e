"""Finds and opens files and pipes, and undoes their compression."""

import glob
import io
import os
import re
import shutil
import stat
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any, Self, cast

from xopen import xopen

from reverie.substrate.errors import InvalidInput
from reverie.substrate.files import naming

TOP_BYTES = 1 << 16  # enough to tell what a file holds
_PEEK_BYTES = 1024  # a read that meets damage gives nothing, so they are small
_SKIP_BYTES = 1 << 20
# What Spark keeps beside a table's parts, and the lock of a workbook that is open in Excel.
_WORKING_FILE = re.compile(
    r"/_(?:temporary|delta_log|spark_metadata)/|/(?:_SUCCESS|(?:_common)?_metadata|_(?:committed|started)_\d+|~\$[^/]*)$"
)

_peeked: dict[str, io.BufferedReader] = {}  # pipes that were looked into, with what was seen still unread


class DamagedData(InvalidInput):
    """Compressed data is cut short or corrupt."""


class _Unpacking(io.BufferedIOBase):
    """Each decompressor has errors of its own. This gives them one type."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream

    def read(self, size: int | None = -1) -> bytes:
        return bytes(self._call("read", -1 if size is None else size))

    def seek(self, offset: int, whence: int = 0) -> int:
        return int(self._call("seek", offset, whence))

    def tell(self) -> int:
        return self._stream.tell()

    def _call(self, method: str, *arguments: int) -> Any:
        try:
            return getattr(self._stream, method)(*arguments)
        except Exception as error:
            raise DamagedData(f"the compressed data is cut short or damaged ({error})") from None


def unpacked(stream: io.BufferedReader) -> IO[bytes]:
    """The stream itself, unless it is gzip, xz, bzip2 or Zstandard."""
    opened = xopen(stream, "rb", threads=0)
    return stream if opened is stream else cast(IO[bytes], _Unpacking(opened))


def _open(path: str | Path) -> io.BufferedReader:
    """It has no name, so that its content alone says how it is compressed."""
    return _reader(os.open(path, os.O_RDONLY))


def _reader(descriptor: int) -> io.BufferedReader:
    return io.BufferedReader(io.FileIO(descriptor), TOP_BYTES)


def is_pipe(source: str) -> bool:
    """Or a terminal or a socket: anything that can be read only once."""
    if source != "-" and not Path(source).exists():
        return False
    return not stat.S_ISREG((os.fstat(0) if source == "-" else Path(source).stat()).st_mode)


def open_source(source: str) -> io.BufferedReader:
    """A file, or standard input for "-"."""
    if source in _peeked:
        return _peeked.pop(source)
    return _reader(os.dup(sys.stdin.fileno())) if source == "-" else _open(source)


def top_of(source: str) -> bytes:
    """The start of what a source holds. It waits for a pipe's first bytes, and leaves them to be read."""
    file, top = open_source(source), b""
    with ExitStack() as stack:
        if source != "-" and file.seekable():
            stream = unpacked(stack.enter_context(file))
        else:
            _peeked[source] = file
            stream = unpacked(io.BufferedReader(io.BytesIO(file.peek(TOP_BYTES))))
        stack.enter_context(suppress(DamagedData))  # reading it in earnest will say so
        while len(top) < TOP_BYTES and (data := stream.read(_PEEK_BYTES)):
            top += data
    return top


@contextmanager
def rereadable(source: str) -> Iterator[io.BufferedReader]:
    """A file as it is; a pipe, once it has closed, as a temporary file."""
    with open_source(source) as file:
        if file.seekable():
            yield file
            return
        with tempfile.TemporaryFile() as copy:
            with naming(tempfile.gettempdir()):
                shutil.copyfileobj(file, copy)
                copy.seek(0)
            yield cast(io.BufferedReader, copy)


class OpenFile:
    """A file held open, so that a rename or a delete does not take it away."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.raw = os.fdopen(os.open(path, os.O_RDONLY), "rb")
        self.stream = unpacked(self.raw)
        self._head = b""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.raw.close()

    @property
    def is_packed(self) -> bool:
        return self.stream is not self.raw

    def is_cut_short(self) -> bool:
        """Whether it is compressed, and ends too early: it may still be being written."""
        try:
            while self.is_packed and self.stream.read(_SKIP_BYTES):
                pass
        except DamagedData:
            return True
        return False

    def head(self, size: int) -> bytes:
        """Its first bytes. A compressed file does not change, and is slow to rewind."""
        if not self.is_packed:
            return os.pread(self.raw.fileno(), size, 0)
        if not self._head:
            self.stream.seek(0)
            self._head = self.stream.read(size)
        return self._head

    def stat(self) -> os.stat_result:
        return os.fstat(self.raw.fileno())

    def is_replaced(self) -> bool:
        """Whether its name now belongs to another file."""
        with suppress(FileNotFoundError):
            return not os.path.samestat(self.path.stat(), self.stat())
        return False


def is_pattern(name: str) -> bool:
    """A file that exists is itself, whatever signs its name has."""
    return name != "-" and (Path(name).is_dir() or (glob.has_magic(name) and not os.path.lexists(name)))


def files_of(pattern: str) -> list[str]:
    """In order of name. A folder stands for all the files below it, but for hidden and working ones."""
    is_folder = Path(pattern).is_dir()
    names = glob.glob(f"{glob.escape(pattern)}/**" if is_folder else pattern, recursive=True)  # noqa: PTH207
    start = len(pattern.rstrip("/") if is_folder else pattern.partition("*")[0].rpartition("/")[0])
    names = [name for name in names if not _WORKING_FILE.search(name, start)]
    return sorted(name for name in names if os.path.isfile(name))  # noqa: PTH113
