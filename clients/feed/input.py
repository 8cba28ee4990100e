"""One thing that the user named, as the feed sees it: blocks of events, and a place to go on from."""

import hashlib
import os
import stat
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from reverie.clients.blocks import Block, Format, Notify
from reverie.clients.sources.files import TextFile
from reverie.clients.sources.follow import follow
from reverie.clients.sources.marks import moved_mark
from reverie.clients.sources.reader import Reading, read_pipe
from reverie.clients.sources.rotation import is_rotation, log_of, relatives
from reverie.clients.transforms.endings import Endings, Running, end_finished
from reverie.substrate.errors import InvalidInput


@dataclass(frozen=True)
class History:
    """What the substrate has had before."""

    bookmark: bytes = b""  # left by the input of this name
    others: Callable[[], list[bytes]] = list  # left by other inputs of its kind
    open_keys: Callable[[], list[str]] = list
    settings: dict[str, str] | None = None  # of its tokeniser
    is_kept: bool = False  # whether this run's bookmarks will be


class Input:
    """One file or pipe. `source` is an absolute path or "-". With `endings`, its events have keys to end."""

    bookmark_kind = "marks"

    def __init__(
        self, source: str, format: Format, encoding: str, follows: bool, endings: Endings | None
    ) -> None:
        self.source, self.format, self.encoding, self.endings = source, format, encoding, endings
        path = Path(source)
        if follows and not path.exists() and any(is_rotation(other, path) for other in relatives(path)):
            mode = stat.S_IFREG  # the program has yet to start its next file
        else:
            mode = (os.fstat(0) if source == "-" else path.stat()).st_mode
        if stat.S_ISDIR(mode):
            raise InvalidInput(f"{source} is a folder: name the files in it")
        self.is_pipe = not stat.S_ISREG(mode)
        self.is_typed = source == "-" and os.isatty(0)
        self.resumes = source != "-" and not self.is_pipe
        self.follows = follows and self.resumes
        self.live = self.follows or self.is_pipe
        self._file: TextFile | None = None
        self._running: Running | None = None

    @property
    def writer(self) -> str:
        """A file and its rotations are one writer. The name is hashed because a path may hold a key."""
        path = Path(self.source).parent.resolve() / Path(self.source).name
        name = os.fsencode(path if self.follows else log_of(path))
        return f"feed-{hashlib.sha256(name).hexdigest()[:32]}"

    @property
    def progress(self) -> float | None:
        return self._file.progress if self._file else None

    @property
    def notes(self) -> list[str]:
        if self.format.settings["tokens"] == "table" and self._running:
            return self.format.notes + self._running.notes
        return self.format.notes + ["Each key ends after its last event."] * bool(
            self.endings and not self.live
        )

    def blocks(self, history: History, notify: Notify) -> Iterator[Block]:
        blocks = self._read(history, Reading(self.format, notify, self.encoding))
        if not self.endings:
            yield from blocks
        elif not self.live:
            yield from end_finished(blocks, self.endings)
        else:
            self._running = Running(self.endings)
            yield from map(self._running.add, blocks)

    def last_block(self, history: History) -> Block | None:
        """What is due once all of its blocks have been learned."""
        return Block(self._running.close(set(history.open_keys()))) if self._running else None

    def _read(self, history: History, reading: Reading) -> Iterator[Block]:
        if not self.resumes:
            return read_pipe(self.source, reading)
        path = Path(self.source)
        bookmark = history.bookmark or moved_mark(path, history.others())  # it may have been renamed
        if self.follows:
            return follow(path, reading, bookmark)
        self._file = TextFile(path, reading, bookmark)
        return iter(self._file)

    def check(self) -> None:
        """Raise now what reading the first events would raise."""
        if self.resumes and not self.follows:
            next(self.blocks(History(), lambda _: None), None)
