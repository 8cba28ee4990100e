"""Reading one file or pipe of text into events, a block at a time."""

import codecs
import select
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from reverie.clients.sources.events import Events
from reverie.clients.sources.marks import HEAD_BYTES, TAIL_BYTES, Mark, checksum, read_before
from reverie.clients.sources.streams import GZIP_ERRORS, unzipped
from reverie.clients.sources.tokenisers import Tokeniser
from reverie.substrate.errors import InvalidInput

MAX_LINE_BYTES = 1 << 20  # the rest of a line that is still not whole at this length is passed over
FLUSH_SECONDS = 0.3  # how long a live event waits for more lines of its own

Notify = Callable[[str], None]


@dataclass(frozen=True, eq=False)
class TextEvents(Events):
    """Events with the text that they came from, which stays with the feeder."""

    raw: bytes = b""
    first_line: int = 1


class TextReader:
    """Holds what has been read and is not yet an event. Its `mark` is the end of the last event."""

    def __init__(
        self, source: str, stream: IO[bytes], tokeniser: Tokeniser, notify: Notify, mark: Mark | None = None
    ) -> None:
        self.source, self.stream, self.mark = source, stream, mark or Mark()
        self.pending = b""
        self._tokeniser, self._notify = tokeniser, notify
        self._head = self._tail = b""
        self._said: set[str] = set()
        if mark:
            self._head = read_before(stream, min(mark.offset, HEAD_BYTES), HEAD_BYTES)
            self._tail = read_before(stream, mark.offset, TAIL_BYTES)
        self._in_token = (
            bool(self._tail and tokeniser.separators) and self._tail[-1] not in tokeniser.separators
        )

    @property
    def recent(self) -> bytes:
        """The last bytes read."""
        return (self._tail + self.pending[-TAIL_BYTES:])[-TAIL_BYTES:]

    def read(self) -> bytes:
        try:
            return self.stream.read(self._tokeniser.block_bytes)
        except GZIP_ERRORS as error:
            raise InvalidInput(f"{self.source} is a damaged gzip file: {error}") from None

    def to_end(self) -> Iterator[TextEvents]:
        while data := self.read():
            if not self.mark.offset and self._tokeniser.separators:
                self._refuse_lone_returns(self.pending + data)
            yield from self.add(data)
        yield from self.finish()

    def add(self, data: bytes) -> Iterator[TextEvents]:
        self.pending += data
        self._pass_over()
        yield from self._take(self._tokeniser.whole(self.pending), hold=True)
        if len(self.pending) > MAX_LINE_BYTES:
            yield from self.flush()
        if len(self.pending) > MAX_LINE_BYTES:
            yield from self.finish()

    def flush(self) -> Iterator[TextEvents]:
        """Give up waiting for the last event to go on. A half-written line still waits."""
        return self._take(self._tokeniser.whole(self.pending), hold=False)

    def finish(self) -> Iterator[TextEvents]:
        """Take all that is left, whole or not."""
        self._in_token |= bool(self.pending and self._tokeniser.separators)
        return self._take(len(self.pending), hold=False)

    def _pass_over(self) -> None:
        """Drop a byte-order mark, the hole that truncation leaves, and the rest of a token already taken."""
        if not self._head.strip(b"\0"):
            if self.pending.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                raise InvalidInput(f"{self.source} is UTF-16; convert it first: iconv -f utf-16 -t utf-8")
            if not self._tail.strip(b"\0"):
                self._advance(
                    len(self.pending) - len(self.pending.removeprefix(codecs.BOM_UTF8).lstrip(b"\0"))
                )
                self._in_token = False
        separators = self._tokeniser.separators
        if self._in_token and self._tail[-1] not in separators:
            ends = [at for at in map(self.pending.find, separators) if at >= 0]
            size = min(ends, default=len(self.pending))
            if self.pending[:size].strip():
                self._say("was taken before it was whole, being over 1 MB or the last of an earlier run")
            self._advance(size)
            self._in_token = not ends
        else:
            self._in_token = False

    def _take(self, size: int, hold: bool) -> Iterator[TextEvents]:
        if not size:
            return
        block, first_line = self.pending[:size], self.mark.line
        cut = self._tokeniser.cut(block, first_line, hold)
        if not block.isascii():
            self._check_encoding(block)
        self._advance(size - cut.held)
        if cut.held < size:
            yield TextEvents(self.source, cut.tokens, cut.keys, cut.lines, b"", block, first_line)

    def _advance(self, size: int) -> None:
        taken, self.pending = self.pending[:size], self.pending[size:]
        self._head += taken[: HEAD_BYTES - len(self._head)]
        self._tail = (self._tail + taken[-TAIL_BYTES:])[-TAIL_BYTES:]
        self.mark.offset += size
        self.mark.line += taken.count(b"\n")
        self.mark.head, self.mark.tail = checksum(self._head), checksum(self._tail)

    def _refuse_lone_returns(self, start: bytes) -> None:
        if b"\n" not in start and start.count(b"\r") > 1:
            raise InvalidInput(f"{self.source} ends its lines with CR alone; convert it: tr '\\r' '\\n'")

    def _check_encoding(self, block: bytes) -> None:
        try:
            block.decode(self._tokeniser.encoding)
        except UnicodeDecodeError as error:
            what = f"has a byte that is not {self._tokeniser.encoding.upper()}; each such byte is read as �"
            self._say(what, block.count(b"\n", 0, error.start))

    def _say(self, what: str, lines_on: int = 0) -> None:
        if what not in self._said:
            self._said.add(what)
            self._notify(f"Line {self.mark.line + lines_on} of {self.source} {what}.")


def read_pipe(source: str, tokeniser: Tokeniser, notify: Notify) -> Iterator[TextEvents]:
    """The events of standard input ("-") or of a named pipe, as soon as they are written."""
    with open(0 if source == "-" else Path(source), "rb", closefd=source != "-") as pipe:
        reader = TextReader(source, unzipped(pipe), tokeniser, notify)
        if reader.stream is not pipe or pipe.seekable():
            yield from reader.to_end()
            return
        while data := pipe.read1(tokeniser.block_bytes):
            while len(data) < tokeniser.block_bytes and _ready(pipe, 0) and (more := pipe.read1(1 << 20)):
                data += more
            yield from reader.add(data)
            if reader.pending and not _ready(pipe, FLUSH_SECONDS):
                yield from reader.flush()
        yield from reader.finish()


def _ready(pipe: IO[bytes], seconds: float) -> bool:
    return bool(select.select([pipe], [], [], seconds)[0])
