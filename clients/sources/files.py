"""A text file that is read once over many runs, however it grows and rotates in between."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

from reverie.clients.blocks import Block
from reverie.clients.sources.marks import HEAD_BYTES, MAX_MARKS, Mark, decode_marks, encode_marks
from reverie.clients.sources.reader import BlockReader, Reading, storable
from reverie.clients.sources.rotation import age_of, is_rotation, names_of, plain_path, relatives, scheme_of
from reverie.clients.sources.streams import OpenFile
from reverie.substrate.errors import InvalidInput

_COARSE_NS = 1_000_000_000  # gzip keeps a file's time only to the second
_COPYING_NS = 5_000_000_000  # a copy that is being made is written to at least this often


class EditedFile(InvalidInput):
    """Part of the file was learned before, and what is new in it cannot be told."""


class TextFile:
    """The events of the log at `path` that `bookmark` does not cover. Its rotations share that bookmark.

    `moved` finds a file's mark in the bookmarks of other logs. `is_apart` tells a file that is named like
    a rotation, but is another log's.
    """

    def __init__(
        self,
        path: Path,
        reading: Reading,
        bookmark: bytes = b"",
        moved: Callable[[Path], Mark | None] = lambda _: None,
        is_apart: Callable[[Path], bool] = lambda _: False,
    ) -> None:
        self.path = path
        self.progress = 0.0
        self.is_one_of_many = False  # so it is not worth saying that nothing in it is new
        self.is_over = False  # it is followed, but none of its files is left that could grow
        self._reading, self._notify = reading, reading.notify
        self._moved, self._is_apart = moved, is_apart
        self._marks = decode_marks(bookmark)
        self._found_elsewhere: set[Mark] = set()  # so their files are not lost
        self._forgotten_ns = (
            min(mark.modified_ns for mark in self._marks) if len(self._marks) >= MAX_MARKS else -1
        )

    def __iter__(self) -> Iterator[Block]:
        with OpenFile(self.path) as file:
            self._refuse_if_edited(file)
            yield from self.catch_up(file)
            yield from self._read_on(file, self.current_reader(file))

    def read_rotation(self, path: Path) -> Iterator[Block]:
        """One that the user named, or that is in a folder that the user named."""
        with OpenFile(path) as file:
            is_link = self.path.exists() and os.path.samestat(file.stat(), self.path.stat())
            if not is_link and (mark := self.mark_for(file)):
                yield from self._read_on(file, self.reader(file, mark))

    def mark_for(self, file: OpenFile, is_other: Callable[[Mark], bool] = lambda _: False) -> Mark | None:
        """Where to go on in one of its rotations, or None if that must not be read.

        `is_other` tells the marks that fit the file only by chance.
        """
        marks = self._marks + list(filter(None, [self._moved(file.path)]))
        if mark := self._best_mark(file, marks, is_other):
            self._found_elsewhere = self._found_elsewhere.intersection(self._marks) | {mark}
            return mark
        if file.is_packed and any(mark.starts(file) for mark in marks) and file.is_cut_short():
            return None  # one that was read is being packed
        if file.stat().st_mtime_ns > self._forgotten_ns:
            return Mark()
        self._notify(
            f"{file.path} is older than the {MAX_MARKS} files remembered of its log, so it counts as read."
        )
        return None

    def _read_on(self, file: OpenFile, reader: BlockReader) -> Iterator[Block]:
        may_be_whole = file.is_packed or reader.mark.offset == file.stat().st_size
        if reader.mark.offset and not (self.is_one_of_many and may_be_whole):
            self._notify(f"{file.path} was read before; going on from line {reader.mark.line}.")
        return self.marked(file, reader, reader.to_end())

    def catch_up(self, file: OpenFile, busy: Sequence[Mark] = ()) -> Iterator[Block]:
        """Unless `file` is the one last read under this name, read what was rotated away since."""
        last = self._current_mark()
        if not (last and last not in busy and self.is_same(file, last)):
            yield from self.move_on(file, busy)

    def move_on(self, file: OpenFile | None, busy: Sequence[Mark] = ()) -> Iterator[Block]:
        """Read the rotations that came before `file`. The caller reads those of the `busy` marks itself."""
        since_ns = max((mark.modified_ns for mark in self._marks), default=0)
        if file:  # what it holds now is unread, so the mark must be older
            since_ns = (stat := file.stat()).st_mtime_ns - (stat.st_size > 0)
        if last := self._current_mark():
            yield from self._read_rotations(last, busy, file)
            last.current = False  # only now, so that a restart in the middle catches up again
        self._marks = [mark for mark in self._marks if mark.offset or mark in busy]
        # It may have been read under another of the log's names, before it or a link took this one.
        inode, before = file and file.stat().st_ino, last or Mark()
        known = [
            m for m in self._marks if before.inode != m.inode == inode and m.modified_ns >= before.modified_ns
        ]
        if file and (mark := self._best_mark(file, known)):
            mark.current = True
        else:
            self._marks.append(Mark(modified_ns=since_ns, current=True))

    def _read_rotations(self, last: Mark, busy: Sequence[Mark], file: OpenFile | None) -> Iterator[Block]:
        read_until = max(mark.modified_ns for mark in self._marks)
        unclaimed = list(self._marks)
        unread: list[tuple[OpenFile, Mark]] = []
        with ExitStack() as stack:
            others, heir = self._find_rotations(stack, last)
            plain = {str(other.path) for other in others if not other.is_packed}
            for other in others:
                if file and file.is_replaced() and other.stat().st_mtime_ns >= file.stat().st_mtime_ns:
                    break  # `file` has been rotated too: this is it, or came after it
                if other.is_packed and (plain_path(other.path) in plain or _is_being_packed(other)):
                    continue
                # Where the file that was being read has gone shows how this log's rotations are named.
                rotated = self._is_rotation(other.path) or bool(
                    heir and scheme_of(other.path) == scheme_of(heir.path)
                )
                if mark := self._best_mark(other, [mark for mark in unclaimed if rotated or mark is last]):
                    unclaimed.remove(mark)
                    unread.append((other, mark))
                elif rotated and other.stat().st_mtime_ns > read_until:
                    is_known = last.starts(other) or (file and _is_copy(other, file))
                    unread += [] if is_known else [(other, Mark())]
            if last in unclaimed and last.offset and last not in (*busy, *self._found_elsewhere):
                # What was copied before a truncation may be less than was read. No later run must read it.
                copies = (other for other in others if not other.is_packed and last.starts(other))
                self._marks += [Mark.at_end_of(copy) for copy in copies if _is_short_copy(copy, last)]
                self._notify(
                    f"Possible gap: {self.path} was replaced or truncated, and no copy of it was found. "
                    f"Anything written to it from line {last.line} on is lost."
                )
            for other, mark in unread:
                if mark not in busy:
                    reader = self.reader(other, self._furthest(other, mark))
                    yield from self.marked(other, reader, reader.to_end())

    def current_reader(self, file: OpenFile) -> BlockReader:
        """A reader for the file that now has this name, after `catch_up`."""
        return self.reader(file, self._furthest(file, next(mark for mark in self._marks if mark.current)))

    def _furthest(self, file: OpenFile, mark: Mark) -> Mark:
        """The mark, moved on to wherever the file was read to as a part of another log."""
        if (moved := self._moved(file.path)) and moved.offset > mark.offset and moved.fits(file):
            vars(mark).update(vars(moved), current=mark.current)
        return mark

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

    def reader(self, file: OpenFile, mark: Mark) -> BlockReader:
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
        return any(is_rotation(path, name) for name in names_of(self.path)) and not self._is_apart(path)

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
    def _best_mark(
        file: OpenFile, marks: list[Mark], is_other: Callable[[Mark], bool] = lambda _: False
    ) -> Mark | None:
        inode = file.stat().st_ino
        ranked = sorted(marks, key=lambda mark: (mark.inode == inode, mark.offset), reverse=True)
        return next((mark for mark in ranked if mark.fits(file) and not is_other(mark)), None)


def _is_being_packed(file: OpenFile) -> bool:
    return time.time_ns() - file.stat().st_mtime_ns < _COPYING_NS and file.is_cut_short()


def _is_copy(file: OpenFile, original: OpenFile) -> bool:
    """A few lines may be the same by chance, so a short copy must also be the newer."""
    is_telling = file.stat().st_size >= HEAD_BYTES or file.stat().st_mtime_ns >= original.stat().st_mtime_ns
    return is_telling and not file.is_packed and Mark.at_end_of(file).fits(original)


def _is_short_copy(file: OpenFile, mark: Mark) -> bool:
    stat = file.stat()
    return stat.st_size < mark.offset and abs(stat.st_mtime_ns - mark.modified_ns) < _COPYING_NS
