"""How far each file of a log was read. A mark knows its file by content, so it survives a rename."""

import hashlib
import struct
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

from reverie.clients.sources.streams import DamagedData, OpenFile

HEAD_BYTES = 256
TAIL_BYTES = 4096
MAX_MARKS = 256  # for one log; the oldest go first, and files older still count as read

_LAYOUT = struct.Struct("<QQ8s8sQq?")


def checksum(data: bytes) -> bytes:
    return hashlib.blake2b(data, digest_size=8).digest()


@dataclass(eq=False)
class Mark:
    offset: int = 0  # bytes read, after decompression
    line: int = 1  # the line that holds the next byte
    head: bytes = checksum(b"")  # of the first bytes read...
    tail: bytes = checksum(b"")  # ...and of the last
    inode: int = 0
    modified_ns: int = 0
    current: bool = False  # the last file read under the log's own name

    @classmethod
    def at_end_of(cls, file: OpenFile) -> "Mark":
        """For a plain file that need not be read."""
        stat = file.stat()
        tail = checksum(read_before(file.stream, stat.st_size, TAIL_BYTES))
        return cls(stat.st_size, 1, checksum(file.head(HEAD_BYTES)), tail, stat.st_ino, stat.st_mtime_ns)

    def starts(self, file: OpenFile) -> bool:
        """Whether the file begins as the marked one did, for long enough to tell."""
        return self.offset >= HEAD_BYTES and _reads_as(file, HEAD_BYTES, HEAD_BYTES, self.head)

    def fits(self, file: OpenFile) -> bool:
        """Whether the file holds what was read of the marked one."""
        return (
            self.offset > 0
            and _reads_as(file, min(self.offset, HEAD_BYTES), HEAD_BYTES, self.head)
            and _reads_as(file, self.offset, TAIL_BYTES, self.tail)
        )


def _reads_as(file: OpenFile, end: int, size: int, expected: bytes) -> bool:
    with suppress(DamagedData):
        data = file.head(HEAD_BYTES)[:end] if size == HEAD_BYTES else read_before(file.stream, end, size)
        return checksum(data) == expected
    return False


def read_before(stream: IO[bytes], end: int, size: int) -> bytes:
    """Up to `size` bytes that end at `end`, where it leaves the stream."""
    stream.seek(max(end - size, 0))
    return stream.read(min(end, size))


def encode_marks(marks: list[Mark]) -> bytes:
    kept = sorted(marks, key=lambda mark: (mark.current, mark.modified_ns))[-MAX_MARKS:]
    return b"".join(_LAYOUT.pack(*vars(mark).values()) for mark in kept)


def decode_marks(bookmark: bytes) -> list[Mark]:
    return [Mark(*fields) for fields in _LAYOUT.iter_unpack(bookmark)]


class MovedMarks:
    """Finds how far a file was read under another name. A mere copy is another file."""

    def __init__(self) -> None:
        self._by_inode: dict[int, dict[str, Mark]] = defaultdict(dict)
        self._by_head: dict[bytes, dict[str, Mark]] = defaultdict(dict)

    def add(self, owner: str, bookmark: bytes) -> None:
        for mark in decode_marks(bookmark):
            self._by_inode[mark.inode][owner] = self._by_head[mark.head][owner] = mark

    def left_by_owners(self, head: bytes, files_of: Callable[[str], list[Path]]) -> list[tuple[str, Mark]]:
        """The marks with this head that fit none of their owner's files, so that their lines have moved."""
        return [
            (owner, mark)
            for owner, mark in self._by_head.get(head, {}).items()
            if not any(fitting(path, [mark]) for path in files_of(owner))
        ]

    def find(self, path: Path, but_for: str | None = None) -> tuple[str, Mark] | None:
        """The furthest mark of that very file, and its owner."""
        with suppress(OSError):
            marks = self._by_inode.get(path.stat().st_ino, {}).items()
            found = [
                (owner, each) for owner, mark in marks if owner != but_for for each in fitting(path, [mark])
            ]
            return max(found, key=lambda each: each[1].offset, default=None)
        return None


def copied_from(path: Path, marks_with: Callable[[bytes], list[tuple[str, Mark]]]) -> tuple[str, Mark] | None:
    """The mark of the file that this one is a copy of, and its owner. It may still be being packed."""
    with suppress(OSError, DamagedData), OpenFile(path) as file:
        for owner, mark in marks_with(checksum(file.head(HEAD_BYTES))):
            if mark.starts(file) and (mark.fits(file) or file.is_cut_short()):
                return owner, mark
    return None


def fitting(path: Path, marks: list[Mark]) -> list[Mark]:
    """Copies of those that fit the file, for another log to take over."""
    if marks:
        with suppress(OSError), OpenFile(path) as file:
            return [replace(mark, current=False) for mark in marks if mark.fits(file)]
    return []
