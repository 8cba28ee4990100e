"""A text file that is read once over many runs, however it grows and rotates in between."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

from reverie.clients.blocks import Block
from reverie.clients.sources.marks import MAX_MARKS, Mark, decode_marks, encode_marks
from reverie.clients.sources.reader import BlockReader, Reading, storable
from reverie.clients.sources.rotation import age_of, is_rotation, names_of, relatives, scheme_of
from reverie.clients.sources.streams import OpenFile
from reverie.substrate.errors import InvalidInput

_COARSE_NS = 1_000_000_000  # gzip keeps a file's time only to the second


class EditedFile(InvalidInput):
    """Part of the file was learned before, and what is new in it cannot be told."""


class TextFile:
    """The events of the log at `path` that `bookmark` does not cover. Its rotations share that bookmark."""

    def __init__(self, path: Path, reading: Reading, bookmark: bytes = b"") -> None:
        self.path = path
        self.progress = 0.0
        self._reading, self._notify = reading, reading.notify
        self._marks = decode_marks(bookmark)
        self._forgotten_ns = (
            min(mark.modified_ns for mark in self._marks) if len(self._marks) >= MAX_MARKS else 0
        )

    def __iter__(self) -> Iterator[Block]:
        with OpenFile(self.path) as file:
            self._refuse_if_edited(file)
            yield from self.catch_up(file)
            yield from self._read_on(file, self.current_reader(file))

    def read_rotation(self, path: Path, moved: bytes = b"") -> Iterator[Block]:
        """One that the user named. `moved` is its mark, if it was read before as a file in its own right."""
        with OpenFile(path) as file:
            mark = self._best_mark(file, self._marks + decode_marks(moved))
            if mark or file.stat().st_mtime_ns >= self._forgotten_ns:
                yield from self._read_on(file, self._reader(file, mark or Mark()))
            else:
                self._notify(
                    f"{path} is older than the {MAX_MARKS} files remembered of its log, so it counts as read."
                )

    def _read_on(self, file: OpenFile, reader: BlockReader) -> Iterator[Block]:
        if reader.mark.offset:
            self._notify(f"{file.path} was read before; going on from line {reader.mark.line}.")
        return self.marked(file, reader, reader.to_end())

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
            others, heir = self._find_rotations(stack, last)
            for other in others:
                if file and file.is_replaced() and other.stat().st_mtime_ns >= file.stat().st_mtime_ns:
                    break  # `file` has been rotated too: this is it, or came after it
                # Where the file that was being read has gone shows how this log's rotations are named.
                rotated = self._is_rotation(other.path) or bool(
                    heir and scheme_of(other.path) == scheme_of(heir.path)
                )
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

    def current_reader(self, file: OpenFile) -> BlockReader:
        """A reader for the file that now has this name, after `catch_up`."""
        return self._reader(file, next(mark for mark in self._marks if mark.current))

    def marked(self, file: OpenFile, reader: BlockReader, blocks: Iterator[Block]) -> Iterator[Block]:
        """The reader's events, each with the bookmark that follows it."""
        for block in blocks:
            stat = file.stat()
            reader.mark.modified_ns = stat.st_mtime_ns
            self.progress = file.raw.tell() / max(stat.st_size, 1)
            events = block.events
            if file.path != self.path:
                events = replace(events, source=storable(self.path), files=events.sources)
            yield replace(block, events=events, bookmark=self.bookmark)

    @property
    def bookmark(self) -> bytes:
        return encode_marks(self._marks)

    def _reader(self, file: OpenFile, mark: Mark) -> BlockReader:
        if mark not in self._marks:
            self._marks.append(mark)
            mark.modified_ns = file.stat().st_mtime_ns
        mark.inode = file.stat().st_ino
        return BlockReader(str(file.path), file.stream, self._reading, mark, file.stat().st_mtime)

    def _current_mark(self) -> Mark | None:
        return next((mark for mark in self._marks if mark.current), None)

    def is_same(self, file: OpenFile, mark: Mark) -> bool:
        if not mark.fits(file):
            return False
        if file.stat().st_ino == mark.inode:
            return True
        # A log with no times in it can start again with the same lines.
        rotations = filter(self._is_rotation, relatives(self.path))
        return not any(path.stat().st_ino == mark.inode for path in rotations)

    def _is_rotation(self, path: Path) -> bool:
        return any(is_rotation(path, name) for name in names_of(self.path))

    def _refuse_if_edited(self, file: OpenFile) -> None:
        last = self._current_mark()
        if last and last.starts(file) and not last.fits(file):
            with ExitStack() as stack:
                if not self._find_rotations(stack, last)[1]:
                    raise EditedFile(
                        f"{self.path} has changed within the {last.line - 1} lines learned before"
                    )

    def _find_rotations(self, stack: ExitStack, last: Mark) -> tuple[list[OpenFile], OpenFile | None]:
        """The files that may have come since the marked one, oldest first, and which of them is that one."""

        def is_marked(other: OpenFile) -> bool:
            return last.fits(other) if last.offset else other.stat().st_ino == last.inode

        files = self._open_since(stack, relatives(self.path), last)
        heir = next(filter(is_marked, files), None)
        if not heir and last.inode and (last.offset or self._inode() != last.inode):
            # It has left the folder. One that has a log of this name is another program's, or a backup.
            paths = [
                path for path in relatives(self.path, far=True) if not path.with_name(self.path.name).exists()
            ]
            far = self._open_since(stack, paths, last)
            if heir := next(filter(is_marked, far), None):
                files += [other for other in far if other.path.parent == heir.path.parent]
        return sorted(files, key=lambda other: age_of(other.path, other.stat())), heir

    def _inode(self) -> int | None:
        with suppress(FileNotFoundError):
            return self.path.stat().st_ino
        return None

    def _open_since(self, stack: ExitStack, paths: list[Path], last: Mark) -> list[OpenFile]:
        files = []
        for path in paths:
            try:
                if path.stat().st_mtime_ns >= last.modified_ns - _COARSE_NS:
                    files.append(stack.enter_context(OpenFile(path)))
            except FileNotFoundError:  # rotation may be under way
                pass
            except OSError as error:
                if self._is_rotation(path) and path.parent == self.path.parent:
                    self._notify(f"Possible gap: {path} cannot be read: {error.strerror}.")
        return files

    @staticmethod
    def _best_mark(file: OpenFile, marks: list[Mark]) -> Mark | None:
        inode = file.stat().st_ino
        ranked = sorted(marks, key=lambda mark: (mark.inode == inode, mark.offset), reverse=True)
        return next((mark for mark in ranked if mark.fits(file)), None)
