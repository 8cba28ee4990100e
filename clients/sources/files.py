"""A text file that is read once over many runs, however it grows and rotates in between."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

from reverie.clients.blocks import Block
from reverie.clients.sources.marks import Mark, decode_marks, encode_marks
from reverie.clients.sources.reader import Reader, Reading
from reverie.clients.sources.rotation import age, is_rotation, log_of, relatives
from reverie.clients.sources.streams import OpenFile
from reverie.substrate.errors import InvalidInput


class EditedFile(InvalidInput):
    """Part of the file was learned before, and what is new in it cannot be told."""


class TextFile:
    """The events of `path` that `bookmark` does not cover. A file and its rotations share one bookmark."""

    def __init__(self, path: Path, reading: Reading, bookmark: bytes = b"") -> None:
        self.path = path
        self.progress = 0.0
        self._reading, self._notify = reading, reading.notify
        self._marks = decode_marks(bookmark)

    def __iter__(self) -> Iterator[Block]:
        with OpenFile(self.path) as file:
            if self.path == log_of(self.path):
                self._refuse_if_edited(file)
                yield from self.catch_up(file)
                reader = self.current_reader(file)
            else:
                reader = self._reader(file, self._best_mark(file, self._marks) or Mark())
            if reader.mark.offset:
                self._notify(f"{self.path} was read before; going on from line {reader.mark.line}.")
            yield from self.marked(file, reader, reader.to_end())

    def catch_up(self, file: OpenFile) -> Iterator[Block]:
        """Unless `file` is the one last read under this name, read what was rotated away since."""
        last = self._current_mark()
        if not (last and self.is_same(file, last)):
            yield from self.move_on(file)

    def move_on(self, file: OpenFile | None, busy: Sequence[Mark] = ()) -> Iterator[Block]:
        """Read the rotations that came before `file`. The caller reads those of the `busy` marks itself."""
        since_ns = max((mark.modified_ns for mark in self._marks), default=0)
        if file:  # what it holds now is unread, so the mark must be older
            since_ns = (stat := file.stat()).st_mtime_ns - (stat.st_size > 0)
        if last := self._current_mark():
            yield from self._read_rotations(last, busy, file)
            last.current = False  # only now, so that a restart in the middle catches up again
        self._marks = [mark for mark in self._marks if mark.offset or mark in busy]
        self._marks.append(Mark(modified_ns=since_ns, current=True))

    def _read_rotations(self, last: Mark, busy: Sequence[Mark], file: OpenFile | None) -> Iterator[Block]:
        read_until = max(mark.modified_ns for mark in self._marks)
        unclaimed = list(self._marks)
        unread: list[tuple[OpenFile, Mark]] = []
        with ExitStack() as stack:
            for other in self._open_relatives(stack, since_ns=last.modified_ns):
                if file and file.is_replaced() and other.stat().st_mtime_ns >= file.stat().st_mtime_ns:
                    break  # `file` has been rotated too: this is it, or came after it
                rotated = is_rotation(other.path, self.path)
                if mark := self._best_mark(other, [mark for mark in unclaimed if rotated or mark is last]):
                    unclaimed.remove(mark)
                    unread.append((other, mark))
                elif rotated and other.stat().st_mtime_ns > read_until and not last.starts(other):
                    unread.append((other, Mark()))
            if last in unclaimed and last.offset and last not in busy:
                self._notify(
                    f"Possible gap: {self.path} was replaced or truncated, and no copy of it was found. "
                    f"Anything written to it from line {last.line} on is lost."
                )
            for other, mark in unread:
                if mark not in busy:
                    reader = self._reader(other, mark)
                    yield from self.marked(other, reader, reader.to_end())

    def current_reader(self, file: OpenFile) -> Reader:
        """A reader for the file that now has this name, after `catch_up`."""
        return self._reader(file, next(mark for mark in self._marks if mark.current))

    def marked(self, file: OpenFile, reader: Reader, events: Iterator[Block]) -> Iterator[Block]:
        """The reader's events, each with the bookmark that follows it."""
        for block in events:
            stat = file.stat()
            reader.mark.modified_ns = stat.st_mtime_ns
            self.progress = file.raw.tell() / max(stat.st_size, 1)
            yield replace(block, bookmark=self.bookmark)

    @property
    def bookmark(self) -> bytes:
        return encode_marks(self._marks)

    def _reader(self, file: OpenFile, mark: Mark) -> Reader:
        if mark not in self._marks:
            self._marks.append(mark)
            mark.modified_ns = file.stat().st_mtime_ns
        mark.inode = file.stat().st_ino
        return Reader(str(file.path), file.stream, self._reading, mark, file.stat().st_mtime)

    def _current_mark(self) -> Mark | None:
        return next((mark for mark in self._marks if mark.current), None)

    def is_same(self, file: OpenFile, mark: Mark) -> bool:
        if not mark.fits(file):
            return False
        if file.stat().st_ino == mark.inode:
            return True
        # A log with no times in it can start again with the same lines.
        return not any(
            path.stat().st_ino == mark.inode for path in relatives(self.path) if is_rotation(path, self.path)
        )

    def _refuse_if_edited(self, file: OpenFile) -> None:
        last = self._current_mark()
        if last and last.starts(file) and not last.fits(file):
            with ExitStack() as stack:
                if not any(last.fits(other) for other in self._open_relatives(stack, last.modified_ns)):
                    raise EditedFile(
                        f"{self.path} has changed within the {last.line - 1} lines learned before"
                    )

    def _open_relatives(self, stack: ExitStack, since_ns: int) -> list[OpenFile]:
        """Oldest first. gzip keeps a file's time only to the second."""
        found = []
        for path in relatives(self.path):
            with suppress(FileNotFoundError):  # rotation may be under way
                if (order := age(path))[0] >= since_ns - 1_000_000_000:
                    found.append((order, stack.enter_context(OpenFile(path))))
        return [file for _, file in sorted(found, key=lambda entry: entry[0])]

    @staticmethod
    def _best_mark(file: OpenFile, marks: list[Mark]) -> Mark | None:
        inode = file.stat().st_ino
        ranked = sorted(marks, key=lambda mark: (mark.inode == inode, mark.offset), reverse=True)
        return next((mark for mark in ranked if mark.fits(file)), None)
