"""Following a log's files as they grow, through rotation and truncation."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

from reverie.clients.blocks import FLUSH_SECONDS, Block, Notify
from reverie.clients.sources.files import TextFile
from reverie.clients.sources.marks import TAIL_BYTES, Mark
from reverie.clients.sources.reader import BlockReader
from reverie.clients.sources.streams import DamagedData, OpenFile
from reverie.substrate import Events, InvalidInput

LINGER_SECONDS = 5.0  # a renamed log is read until it is this quiet and the new one has begun
LOOK_SECONDS = 0.5  # between looks at the rotations that are not open
_HALF_LINE_SECONDS = 600.0  # how long a rotation that may be in use is given to finish its last line

_State = tuple[int, int, int]  # of a file: its inode, its size and its time


class _Tail:
    """One open file that may still grow."""

    def __init__(self, log: TextFile, file: OpenFile, mark: Mark | None = None) -> None:
        if file.is_packed:
            raise InvalidInput(f"{file.path} is compressed, so it cannot be followed")
        self.file = file
        self.reader: BlockReader = log.reader(file, mark) if mark else log.current_reader(file)
        self.truncated = False
        self.at_end = False
        self._log = log
        self._is_backlog = True
        self._grew_at = time.monotonic()

    @property
    def quiet_seconds(self) -> float:
        return time.monotonic() - self._grew_at

    @property
    def holds_back(self) -> bool:
        return self.reader.is_waiting and self.quiet_seconds < FLUSH_SECONDS

    @property
    def may_have_been_emptied(self) -> bool:
        """With nothing read yet, a truncation leaves no sign but the file's time."""
        return not self.reader.recent and self.file.stat().st_mtime_ns != self.reader.mark.modified_ns

    @property
    def has_shrunk(self) -> bool:
        return self.file.stat().st_size < self.file.raw.tell()

    def poll(self) -> Iterator[Block]:
        position, recent = self.file.raw.tell(), self.reader.recent
        data = self.reader.read()
        # Checked after the read, so that new text is never taken for the rest of the old.
        self.truncated = os.pread(self.file.raw.fileno(), len(recent), position - len(recent)) != recent
        self.at_end = not data
        # A backlog's last event waits for nothing, or the logs that it is merged with would pass it.
        is_old = self.at_end and self._is_backlog and time.time() - self.file.stat().st_mtime > FLUSH_SECONDS
        self._is_backlog &= not self.at_end
        if data and not self.truncated:
            self._grew_at = time.monotonic()
            yield from self.marked(self.reader.add(data))
        elif self.truncated or is_old or self.quiet_seconds >= FLUSH_SECONDS:
            yield from self.marked(self.reader.flush())

    def retire(self) -> Iterator[Block]:
        self._grew_at = time.monotonic()
        yield from self.marked(self.reader.flush())

    def close(self) -> Iterator[Block]:
        with self.file:
            yield from self.marked(self.reader.finish())

    def marked(self, events: Iterator[Block]) -> Iterator[Block]:
        return self._log.marked(self.file, self.reader, events)


class _Rotations:
    """A log's files but the one under its own name. Whatever their names say, any of them may grow."""

    def __init__(self, log: TextFile, paths: Callable[[], list[Path]], notify: Notify) -> None:
        self.tails: list[_Tail] = []
        self.present: dict[int, Path] = {}  # by inode, at the last look
        self._log, self._paths, self._notify = log, paths, notify
        self._settled: set[_State] = set()  # files, as they were when they had nothing unread
        self._failures: dict[_State, tuple[float, Exception]] = {}  # that have not been told yet
        self._looked_at = -LOOK_SECONDS

    @property
    def marks(self) -> list[Mark]:
        return [tail.reader.mark for tail in self.tails]

    @property
    def at_end(self) -> bool:
        return all(tail.at_end for tail in self.tails)

    def poll(self, current: _Tail | None) -> Iterator[Block]:
        for tail in list(self.tails):
            yield from tail.poll()
            if tail.truncated or (tail.at_end and self._is_finished(tail, current)):
                self.tails.remove(tail)
                yield from tail.close()

    def _is_finished(self, tail: _Tail, current: _Tail | None) -> bool:
        if tail.quiet_seconds <= LINGER_SECONDS:
            return False
        if tail.file.path == self._log.path:  # its program may not have heard of the rotation yet
            return current is None or bool(current.reader.recent)
        stat = tail.file.stat()
        return not (tail.reader.is_waiting and stat.st_nlink and _may_be_in_use(stat))

    def hand_over(self, file: OpenFile) -> None:
        """If one of them has taken the log's own name, it is read under that from now on."""
        for tail in [each for each in self.tails if os.path.samestat(each.file.stat(), file.stat())]:
            self.tails.remove(tail)
            tail.file.raw.close()

    def look(self, current: _Tail | None) -> Iterator[Block]:
        """Reads those that are new, or have changed."""
        if time.monotonic() - self._looked_at < LOOK_SECONDS:
            return
        stats = {path: stat for path in [*self._paths(), self._log.path] if (stat := _stat(path))}
        self.present = {stat.st_ino: path for path, stat in stats.items()}
        self._settled &= set(map(_state, stats.values()))
        in_hand = {tail.file.stat().st_ino for tail in (*self.tails, current) if tail}
        for inode, path in self.present.items():
            is_due = inode not in in_hand and _state(stats[path]) not in self._settled
            if is_due and (path != self._log.path or _is_packed(path)):
                try:
                    yield from self._read(path, stats[path], current)
                except FileNotFoundError:  # rotation is under way
                    pass
                except (DamagedData, OSError) as error:
                    self._settled.add(_state(stats[path]))
                    self._failures[_state(stats[path])] = time.monotonic(), error
        for state, (since, failure) in list(self._failures.items()):
            if state not in self._settled or time.monotonic() - since > LINGER_SECONDS:
                del self._failures[state]
                if state in self._settled:  # else it was only half written
                    self._notify(f"Passed over until it changes: {failure}")
        self._looked_at = time.monotonic()

    def _read(self, path: Path, stat: os.stat_result, current: _Tail | None) -> Iterator[Block]:
        with ExitStack() as stack:
            file = stack.enter_context(OpenFile(path))
            if not (stat.st_size and os.path.samestat(file.stat(), stat)):
                return
            mark = self._log.mark_for(file, lambda mark: self._is_other(mark, file))
            if mark in self.marks or (mark and mark.inode != stat.st_ino and self._is_copy_of_current(file)):
                return
            if current and (mark is current.reader.mark or current.has_shrunk):  # it is being rotated
                return
            if mark and (file.is_packed or not _may_be_in_use(stat)):
                reader = self._log.reader(file, mark)
                yield from self._log.marked(file, reader, reader.to_end())
            elif mark and mark.offset < stat.st_size:
                self.tails.append(tail := _Tail(self._log, file, mark))
                stack.pop_all()
                while not (tail.at_end or tail.truncated):
                    yield from tail.poll()
            self._settled.add(_state(stat))

    def _is_other(self, mark: Mark, file: OpenFile) -> bool:
        """Two files that are written at once may well begin with the same few lines."""
        owner = self.present.get(mark.inode, file.path)
        if file.is_packed or owner == file.path or mark.offset >= TAIL_BYTES:
            return False
        with OpenFile(owner) as other:
            return other.stat().st_size < file.stat().st_size and mark.fits(other)

    def _is_copy_of_current(self, file: OpenFile) -> bool:
        """Whether all that it holds so far is the start of the file that has the log's name."""
        if file.is_packed or not (current := _open(self._log.path)):
            return False
        with current:
            return Mark.at_end_of(file).fits(current)


def follow(
    log: TextFile, notify: Notify, until_removed: bool = False, rotations: Callable[[], list[Path]] = list
) -> Iterator[Block]:
    """The log's events for ever. It never waits: after an idle block, the caller should.

    `rotations` gives its other files, oldest first. With `until_removed`, it ends once all are gone.
    """
    path, others = log.path, _Rotations(log, rotations, notify)
    if not until_removed and _is_packed(path):
        raise InvalidInput(f"{path} is compressed, so it cannot be followed")
    yield from others.look(None)
    if not path.exists() and not until_removed:
        notify(f"Waiting for {path}.")
        yield from log.move_on(None, others.marks)
    log.is_over = until_removed and all(map(_is_packed, others.present.values()))
    while True:
        asked_at = time.monotonic()
        if not (until_removed and _is_packed(path)) and (file := _open(path)):
            log.is_over = False
            yield from _follow_file(log, file, others, notify, until_removed)
            log.is_over = True
        yield from others.poll(None)
        yield from others.look(None)
        log.is_over &= not others.tails
        if until_removed and not (others.present or others.tails):
            return
        if others.at_end:
            yield Block.idle(asked_at, any(each.holds_back for each in others.tails))


def _follow_file(
    log: TextFile, file: OpenFile, others: _Rotations, notify: Notify, until_removed: bool
) -> Iterator[Block]:
    """The files that have the log's own name, one after another."""
    path = log.path
    others.hand_over(file)
    yield from log.catch_up(file, others.marks)
    tail = _Tail(log, file)
    # Even an empty file leaves its mark, so that what is rotated away during a restart is found.
    yield Block(Events.of([], lines=[]), log.bookmark)

    while True:
        asked_at = time.monotonic()
        yield from others.poll(tail)
        if tail.truncated:
            notify(f"{path} was truncated.")
        if tail.truncated or tail.may_have_been_emptied:
            yield from log.move_on(tail.file, others.marks)
            tail = _Tail(log, tail.file)
        replaced = tail.file.is_replaced()  # asked first, so that the old file is then read to its end
        yield from tail.poll()
        if tail.truncated or not tail.at_end:
            continue
        if replaced:
            yield from tail.retire()
        if not (replaced and (new := _open(path))):
            if until_removed and tail.quiet_seconds > LINGER_SECONDS and not path.exists():
                yield from tail.close()
                return
            yield from others.look(tail)
            if others.at_end:
                yield Block.idle(asked_at, any(each.holds_back for each in (tail, *others.tails)))
        elif log.is_same(new, tail.reader.mark):  # a longer copy took its place, as editors and rsync do
            tail.file.raw.close()
            tail = _Tail(log, new)
        else:
            notify(f"{path} was rotated.")
            others.hand_over(new)
            others.tails.append(tail)
            yield from log.move_on(new, others.marks)
            tail = _Tail(log, new)


def _open(path: Path) -> OpenFile | None:
    with suppress(FileNotFoundError):
        return OpenFile(path)
    return None


def _stat(path: Path) -> os.stat_result | None:
    with suppress(OSError):
        return path.stat()
    return None


def _state(stat: os.stat_result) -> _State:
    return stat.st_ino, stat.st_size, stat.st_mtime_ns


def _is_packed(path: Path) -> bool:
    with suppress(OSError), OpenFile(path) as file:
        return file.is_packed
    return False


def _may_be_in_use(stat: os.stat_result) -> bool:
    return time.time() - stat.st_mtime < _HALF_LINE_SECONDS
