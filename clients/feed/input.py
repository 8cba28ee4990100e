"""One log, table or pipe, as the feed sees it: blocks of events, and a place to go on from."""

import hashlib
import os
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from reverie.clients.blocks import Block, Format, Notify
from reverie.clients.sources.files import TextFile
from reverie.clients.sources.follow import follow
from reverie.clients.sources.marks import Mark
from reverie.clients.sources.reader import Reading, read_pipe, storable
from reverie.clients.sources.service_names import FileService
from reverie.clients.sources.streams import is_pipe
from reverie.clients.transforms.endings import Endings, end_finished
from reverie.clients.transforms.in_flight import Earlier
from reverie.clients.transforms.running import Running
from reverie.substrate import Events

_SMALL_FILE_BYTES = 1 << 15
_BY_ARRIVAL = "The lines have no times, so each has the time at which it came."


@dataclass(frozen=True)
class History:
    """What the substrate has had before."""

    bookmark: bytes = b""  # left by the input of this name
    others: Callable[[], list[bytes]] = list  # left by other inputs of its kind
    open_keys: Callable[[], list[str]] = list
    settings: dict[str, str] | None = None  # of its tokeniser
    is_kept: bool = False  # whether this run's bookmarks will be
    running: bytes = b""  # what the last run stored of the keys that it left open
    moved: Callable[[Path], Mark | None] = lambda _: None  # how far a file was read as part of another input
    was_cut_short: bool = False  # the last run committed events beyond its bookmark


class Input:
    """`source` is an absolute path or "-". With `endings`, its events have keys to end."""

    bookmark_kind = "marks"

    def __init__(
        self, source: str, format: Format, encoding: str, follows: bool, endings: Endings | None
    ) -> None:
        self.source, self.format, self.encoding, self.endings = source, format, encoding, endings
        self.is_pipe = is_pipe(source)
        self.is_typed = source == "-" and os.isatty(0)
        self.resumes = source != "-" and not self.is_pipe
        self.follows = follows and self.resumes
        self.live = self.follows or self.is_pipe
        self.files = [Path(source)]  # to read, oldest first: some of its rotations, and perhaps itself
        self.is_apart: Callable[[Path], bool] = lambda _: False  # named like a rotation of it, but is none
        self.until_removed = False  # it was found in a folder, so it may go as it came
        self.service: FileService | None = None  # of its timed events
        self.times_by_arrival = False
        self.keeps_whole = False  # so that `whole` can be asked
        self._file: TextFile | None = None
        self.running: Running | None = None  # the keys of a live input

    @property
    def writer(self) -> str:
        return _writer_name(self._identity())

    def _identity(self) -> bytes:
        return _identity_of(Path(self.source))

    @staticmethod
    def writer_of(log: str) -> str:
        return _writer_name(_identity_of(Path(log)))

    @property
    def settings(self) -> dict[str, str]:
        """Its tokeniser's. A table knows all of them only by its first block."""
        return self.format.settings

    @property
    def is_table(self) -> bool:
        return self.settings["tokens"] == "table"

    @property
    def bookmark(self) -> bytes:
        """After all that has been read, learned or not."""
        return self._file.bookmark if self._file else b""

    @property
    def is_over(self) -> bool:
        """It is followed, but all that is left of it is old rotations."""
        return bool(self._file and self._file.is_over)

    @property
    def progress(self) -> float | None:
        return self._file.progress if self._file and not self.live else None

    @property
    def notes(self) -> list[str]:
        if self.is_table and self.running:
            return self.format.notes + self.running.notes
        notes = self.format.notes + ([self.endings.log_note] if self.endings and not self.live else [])
        return [*notes, _BY_ARRIVAL] if self.times_by_arrival else notes

    def meet(self, inputs: Sequence["Input"], histories: Sequence[History]) -> None:
        """These are fed together, and it is the first of them."""

    def blocks(self, history: History, notify: Notify) -> Iterator[Block]:
        return self.ended(self.read(history, notify), history)

    def ended(self, blocks: Iterator[Block], history: History) -> Iterator[Block]:
        """With END after each key that has finished. The blocks may be of several logs, merged."""
        if not self.endings:
            yield from blocks
        elif not self.live:
            earlier = Earlier(storable(self.source), history.running, history.open_keys, time.time())
            yield from end_finished(blocks, self.endings, earlier if history.is_kept else None)
        else:
            self.running = Running(self.endings)
            # Keys that other inputs left open are theirs to end.
            if self.endings.within is not None and history.bookmark and not history.others():
                self.running.resume(history.open_keys())
            yield from map(self.running.add, blocks)

    def whole(self) -> Iterator[Events] | None:
        """After the feed: all the events of an export, if some were passed over as learned before."""
        return None

    def last_block(self, history: History) -> Block | None:
        """What is due once all of its blocks have been learned."""
        return Block(self.running.close(set(history.open_keys()))) if self.running else None

    def read(self, history: History, notify: Notify, share: int = 1) -> Iterator[Block]:
        """Its events as they are written. `share` is how many inputs are being read at once."""
        reading = Reading(self.format, notify, self.encoding, share)
        blocks = self._read_files(history, reading) if self.resumes else read_pipe(self.source, reading)
        if self.live and self.settings["tokens"] == "log":
            blocks = self._timed(blocks)
        return blocks if self.is_table else map(self._with_service, blocks)

    def _with_service(self, block: Block) -> Block:
        if self.service is None or block.events.times is None or not len(block.events):
            return block
        return replace(block, events=self.service.given_to(block.events))

    def _read_files(self, history: History, reading: Reading) -> Iterator[Block]:
        path = Path(self.source)
        log = self._file = TextFile(path, reading, history.bookmark, history.moved, self.is_apart)
        log.is_one_of_many = self.until_removed
        if self.follows:
            yield from follow(log, reading.notify, self.until_removed, lambda: self.files)
        else:
            for file in self.files:
                blocks = iter(log) if file == path else log.read_rotation(file)
                # A small one is closed at once, so that thousands can be merged.
                yield from list(blocks) if file.stat().st_size < _SMALL_FILE_BYTES else blocks

    def _timed(self, blocks: Iterator[Block]) -> Iterator[Block]:
        """Gives a live log with no times those of arrival. What was waiting at the start gets none."""
        caught_up = has_times = False
        for block in blocks:
            caught_up |= block.idle_at is not None
            times = block.events.times
            has_times |= not self.times_by_arrival and times is not None and not np.isnan(times).all()
            if caught_up and len(block.events) and not has_times:
                self.times_by_arrival = True
                block.events.times = np.full(len(block.events), time.time())
            yield block


def _identity_of(path: Path) -> bytes:
    return os.fsencode(path.parent.resolve() / path.name)


def _writer_name(identity: bytes) -> str:
    """It is hashed because a path may hold a key."""
    return f"feed-{hashlib.sha256(identity).hexdigest()[:32]}"
