"""Following a file as it grows, through rotation and truncation."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from reverie.clients.blocks import Block, Notify
from reverie.clients.sources.files import TextFile
from reverie.clients.sources.reader import FLUSH_SECONDS, BlockReader
from reverie.clients.sources.streams import OpenFile
from reverie.substrate import Events

LINGER_SECONDS = 5.0  # a renamed log is read until it is this quiet and the new one has begun


class _Tail:
    """One open file that may still grow."""

    def __init__(self, log: TextFile, file: OpenFile) -> None:
        self.file = file
        self.reader: BlockReader = log.current_reader(file)
        self.truncated = False
        self.at_end = False
        self._log = log
        self._grew_at = time.monotonic()

    @property
    def quiet_seconds(self) -> float:
        return time.monotonic() - self._grew_at

    @property
    def may_have_been_emptied(self) -> bool:
        """With nothing read yet, a truncation leaves no sign but the file's time."""
        return not self.reader.recent and self.file.stat().st_mtime_ns != self.reader.mark.modified_ns

    def poll(self) -> Iterator[Block]:
        position, recent = self.file.raw.tell(), self.reader.recent
        data = self.reader.read()
        # Checked after the read, so that new text is never taken for the rest of the old.
        self.truncated = os.pread(self.file.raw.fileno(), len(recent), position - len(recent)) != recent
        self.at_end = not data
        if data and not self.truncated:
            self._grew_at = time.monotonic()
            yield from self.marked(self.reader.add(data))
        elif self.truncated or self.quiet_seconds >= FLUSH_SECONDS:
            yield from self.marked(self.reader.flush())

    def retire(self) -> Iterator[Block]:
        self._grew_at = time.monotonic()
        yield from self.marked(self.reader.flush())

    def close(self) -> Iterator[Block]:
        with self.file:
            yield from self.marked(self.reader.finish())

    def marked(self, events: Iterator[Block]) -> Iterator[Block]:
        return self._log.marked(self.file, self.reader, events)


def follow(log: TextFile, notify: Notify, until_removed: bool = False) -> Iterator[Block]:
    """The log's events for ever. It never waits: after an idle block, the caller should."""
    path = log.path
    if not path.exists() and not until_removed:
        notify(f"Waiting for {path}.")
        yield from log.move_on(None)
    while not (file := _open(path)):
        if until_removed:
            return
        yield Block.idle(time.monotonic())
    yield from log.catch_up(file)
    tail, lingering = _Tail(log, file), list[_Tail]()
    # Even an empty file leaves its mark, so that what is rotated away during a restart is found.
    yield Block(Events.of([], lines=[]), log.bookmark)

    while True:
        asked_at = time.monotonic()
        for old in list(lingering):
            yield from old.poll()
            if old.truncated or (old.quiet_seconds > LINGER_SECONDS and tail.reader.recent):
                lingering.remove(old)
                yield from old.close()
        if tail.truncated:
            notify(f"{path} was truncated.")
        if tail.truncated or tail.may_have_been_emptied:
            yield from log.move_on(tail.file, busy=[old.reader.mark for old in lingering])
            tail = _Tail(log, tail.file)
        replaced = tail.file.is_replaced()  # asked first, so that the old file is then read to its end
        yield from tail.poll()
        if tail.truncated or not tail.at_end:
            continue
        if replaced:
            yield from tail.retire()
        if not (replaced and (new := _open(path))):
            if until_removed and tail.quiet_seconds > LINGER_SECONDS and not path.exists():
                for each in *lingering, tail:
                    yield from each.close()
                return
            yield Block.idle(asked_at)
        elif log.is_same(new, tail.reader.mark):  # a longer copy took its place, as editors and rsync do
            tail.file.raw.close()
            tail = _Tail(log, new)
        else:
            notify(f"{path} was rotated.")
            lingering.append(tail)
            yield from log.move_on(new, busy=[old.reader.mark for old in lingering])
            tail = _Tail(log, new)


def _open(path: Path) -> OpenFile | None:
    with suppress(FileNotFoundError):
        return OpenFile(path)
    return None
