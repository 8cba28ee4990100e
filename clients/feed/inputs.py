"""Chooses the reader for each file that the user names."""

import hashlib
import os
import stat
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from reverie.clients.feed.options import Reading
from reverie.clients.sources.events import Events
from reverie.clients.sources.follow import follow
from reverie.clients.sources.marks import moved_mark
from reverie.clients.sources.rotation import age, is_log, is_rotation, log_of, relatives
from reverie.clients.sources.table_options import TableOptions, table_format
from reverie.clients.sources.text import Notify, read_pipe
from reverie.clients.sources.text_file import EditedFile, TextFile
from reverie.clients.sources.tokeniser_settings import settings_of, tokeniser_of
from reverie.clients.sources.tokenisers import Cut, Tokeniser
from reverie.substrate.errors import InvalidInput


@dataclass(frozen=True)
class Past:
    """What a stored substrate has had before."""

    bookmark: bytes
    others: Callable[[], list[bytes]]  # the bookmarks of other files
    open_keys: Callable[[], list[str]]


class Input:
    """One file or pipe. `source` is an absolute path or "-"."""

    def __init__(self, source: str, reading: Reading, follows: bool) -> None:
        self.source, self.reading, self.follows = source, reading, follows
        path = Path(source)
        if follows and not path.exists() and any(is_rotation(other, path) for other in relatives(path)):
            mode = stat.S_IFREG  # the program has yet to start its next file
        else:
            mode = (os.fstat(0) if source == "-" else path.stat()).st_mode
        if stat.S_ISDIR(mode):
            raise InvalidInput(f"{source} is a folder: name the files in it")
        self.is_pipe = not stat.S_ISREG(mode)
        self.is_typed = source == "-" and os.isatty(0)
        self.live = follows or self.is_pipe
        self.resumes = source != "-" and not self.is_pipe
        self.settings: dict[str, str] = {}
        self.notes: list[str] = []

    @property
    def writer(self) -> str:
        """A file and its rotations are one writer. The name is hashed because a path may hold a key."""
        path = Path(self.source).parent.resolve() / Path(self.source).name
        name = os.fsencode(path if self.follows else log_of(path))
        return f"feed-{hashlib.sha256(name).hexdigest()[:32]}"

    @property
    def progress(self) -> float | None:
        return None

    @property
    def bookmark_kind(self) -> str:
        return "marks"

    def events(self, past: Past | None, notify: Notify) -> Iterator[Events]:
        raise NotImplementedError

    def check(self) -> None:
        """Raise now what reading the first events would raise."""
        if self.resumes and not self.follows:
            next(self.events(None, lambda _: None), None)


class TextInput(Input):
    def __init__(self, source: str, reading: Reading, follows: bool, kind: str) -> None:
        super().__init__(source, reading, follows)
        self.settings = settings_of(kind, reading.masks, reading.key_pattern)
        self._tokeniser = tokeniser_of(self.settings)
        self._file: TextFile | None = None

    @property
    def progress(self) -> float | None:
        return self._file.progress if self._file else None

    def events(self, past: Past | None, notify: Notify) -> Iterator[Events]:
        bookmark = _marks(Path(self.source), past)
        if self.follows:
            return follow(Path(self.source), self._tokeniser, notify, bookmark)
        if self.is_pipe:
            return read_pipe(self.source, self._tokeniser, notify)
        if self.resumes:
            self._file = TextFile(Path(self.source), self._tokeniser, notify, bookmark)
        events = iter(self._file) if self._file else read_pipe(self.source, self._tokeniser, notify)
        if not self.reading.key_pattern:
            return events
        from reverie.clients.sources.endings import end_keys

        self.notes = ["Each key ends after its last event."]
        return end_keys(events)


class TableInput(Input):
    def __init__(self, source: str, reading: Reading, follows: bool) -> None:
        from reverie.clients.sources.tables import Table

        super().__init__(source, reading, follows)
        if reading.masks or reading.key_pattern:
            raise InvalidInput(
                f"--mask and --key-pattern are for raw logs: add --tokens log to read {source} as one"
            )
        self._table = Table(source, reading.table)
        self.settings = self._table.settings

    @property
    def progress(self) -> float | None:
        return None if self.live else self._table.progress

    @property
    def bookmark_kind(self) -> str:
        return "marks" if self.follows else "table"

    def events(self, past: Past | None, notify: Notify) -> Iterator[Events]:
        from reverie.clients.sources.tables import ChangedFile, Earlier, Table

        if self.follows:
            rows = _Rows(self.source, self.reading.table)
            for events in follow(Path(self.source), rows, notify, _marks(Path(self.source), past)):
                self.notes = rows.table.notes
                yield events
            return
        earlier = Earlier(past.bookmark, past.others(), past.open_keys) if past else None
        self._table = Table(self.source, self.reading.table, earlier)
        try:
            yield from self._table
        except ChangedFile as error:
            raise EditedFile(str(error).rstrip(".")) from None
        self.notes = self._table.notes


def _marks(path: Path, past: Past | None) -> bytes:
    """The file's own bookmark, or else the mark that it left under another name."""
    return (past.bookmark or moved_mark(path, past.others())) if past else b""


class _Rows(Tokeniser):
    """Lets a table be followed as any other text is."""

    def __init__(self, source: str, options: TableOptions) -> None:
        from reverie.clients.sources.tables import LiveTable

        self.table, self.encoding = LiveTable(source, options), options.encoding

    def cut(self, block: bytes, first_line: int, hold: bool) -> Cut:
        events = self.table.add(block.decode(self.encoding, "surrogateescape"), first_line)
        return Cut(events.tokens, events.keys, events.lines)


def plan(names: list[str], reading: Reading) -> list[Input]:
    """The inputs in the order to read them: with --follow, rotated files first and then the live ones."""
    sources = [name if name == "-" else os.path.abspath(name) for name in names]  # noqa: PTH100
    followed = [
        source for source in dict.fromkeys(sources) if reading.follow and _can_follow(source, sources)
    ]
    finished = [source for source in sources if source not in followed]
    if followed:
        finished.sort(key=lambda source: (0, 0) if source == "-" else age(Path(source)))
    inputs = [_choose(source, reading, source in followed) for source in finished + followed]
    for other in inputs:
        if other.settings != inputs[0].settings:
            first, second = (f"{each.source} as {each.settings['tokens']}" for each in (inputs[0], other))
            raise InvalidInput(
                f"one substrate takes one kind of token, but this would read {first} and {second}"
            )
    return inputs


def _can_follow(source: str, sources: list[str]) -> bool:
    path = Path(source)
    if source == "-" or (path.exists() and not path.is_file()):
        return False
    log = str(log_of(path))
    if source != log and log in sources:
        return False
    if source.endswith(".gz"):
        raise InvalidInput(f"{source} is gzipped, so it cannot be followed")
    return True


def _choose(source: str, reading: Reading, follows: bool) -> Input:
    table = reading.table
    names_columns = bool(table.format or table.key or table.token or table.time)
    if reading.tokens and names_columns:
        raise InvalidInput(
            "--tokens is for text and logs; --format, --key, --token and --time are for tables"
        )
    if not reading.tokens and (names_columns or table_format(source)):
        return TableInput(source, reading, follows)
    if table != TableOptions():
        raise InvalidInput(
            f"--end-token, --open-within, --date-order and --encoding are for tables, which {source} is not"
        )
    raw = reading.masks or reading.key_pattern or (source != "-" and is_log(Path(source)))
    return TextInput(source, reading, follows, reading.tokens or ("log" if raw else "lines"))
