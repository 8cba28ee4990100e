"""Reads one file or pipe through a format, a block at a time."""

import codecs
import select
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

from reverie.clients.blocks import FLUSH_SECONDS, Block, Format, Notify, source_name
from reverie.clients.sources.decoding import Unread
from reverie.clients.sources.marks import HEAD_BYTES, TAIL_BYTES, Mark, checksum, read_before
from reverie.clients.sources.streams import DamagedData, open_source, unpacked
from reverie.substrate.errors import InvalidInput

POLL_SECONDS = 0.05
# A pipe that has kept us waiting this long in all is a live stream, and no file being copied.
LIVE_SECONDS = 0.5
HEADER_BYTES = 1 << 18  # of a file that is taken up in its middle, enough for a table's header
_LEAST_BLOCK_BYTES = 1 << 15  # smaller ones would cost more time than their lines, and larger ones memory


@dataclass(frozen=True)
class Reading:
    """How a source's bytes become events."""

    format: Format
    notify: Notify
    encoding: str = "utf-8"
    share: int = 1  # how many files are being read at once, each in smaller blocks


class BlockReader:
    """Holds what has been read and is not yet an event. Its `mark` is the end of the last event."""

    def __init__(
        self,
        source: str,
        stream: IO[bytes],
        reading: Reading,
        mark: Mark | None = None,
        modified: float | None = None,
    ) -> None:
        self.source, self.stream, self.mark = source, stream, mark or Mark()
        self._name = source_name(source)
        self._reading = reading
        self._head = self._tail = top = b""
        self._said: set[str] = set()
        if mark:
            top = read_before(stream, min(mark.offset, HEADER_BYTES), HEADER_BYTES)
            self._head, self._tail = top[:HEAD_BYTES], read_before(stream, mark.offset, TAIL_BYTES)
        self._unread = Unread(reading.encoding, top)
        self._format = reading.format.for_file(self._unread.decoded(top), modified)
        self._block_bytes = max(
            self._format.block_bytes // reading.share, min(self._format.block_bytes, _LEAST_BLOCK_BYTES)
        )
        separators = self._format.separators
        self._in_record = bool(self._tail and separators) and not self._unread.ends_with(
            self._tail, separators
        )

    @property
    def is_waiting(self) -> bool:
        return bool(self._unread.text)

    @property
    def recent(self) -> bytes:
        """The last bytes read."""
        return (self._tail + self._unread.raw[-TAIL_BYTES:])[-TAIL_BYTES:]

    def read(self) -> bytes:
        try:
            return self.stream.read(self._block_bytes)
        except DamagedData as error:
            raise DamagedData(f"{self._name}: {error}") from None

    def to_end(self) -> Iterator[Block]:
        while data := self.read():
            if not self.mark.offset:
                self._refuse_lone_returns(self._unread.raw + data)
            yield from self.add(data)
        yield from self.finish()

    def add(self, data: bytes) -> Iterator[Block]:
        unread = self._unread
        unread.add(data, self._name)
        self._pass_over()
        yield from self._take(self._format.whole(unread.text), hold=True)
        limit = self._format.max_record_bytes  # which may depend on what it has just seen
        if len(unread.text) > limit:
            yield from self.flush()
        if len(unread.text) > limit:
            yield from self.finish()

    def flush(self) -> Iterator[Block]:
        """Give up waiting for the last event to go on. A half-written line still waits."""
        return self._take(self._format.whole(self._unread.text), hold=False)

    def finish(self) -> Iterator[Block]:
        """Take all that is left, whole or not."""
        text, separators = self._unread.text, self._format.separators
        self._in_record |= bool(text and separators) and text[-1] not in separators
        return self._take(len(text), hold=False, final=True)

    def _pass_over(self) -> None:
        """Drop a byte-order mark, the hole that truncation leaves, and the rest of a record already taken."""
        unread = self._unread
        if not (self._head.strip(b"\0") or self._tail.strip(b"\0")):
            self._advance(len(unread.text) - len(unread.text.removeprefix(codecs.BOM_UTF8).lstrip(b"\0")))
            self._in_record = False
        if self._in_record:
            ends = [at for at in map(unread.text.find, self._format.separators) if at >= 0]
            size = min(ends, default=len(unread.text))
            if unread.text[:size].strip():
                self._say("was taken before it was whole, being over 1 MB or the last of an earlier run")
            self._advance(size)
            self._in_record = not ends

    def _take(self, size: int, hold: bool, final: bool = False) -> Iterator[Block]:
        if not (size or final):
            return
        text, first_line = self._unread.text[:size], self.mark.line
        try:
            cut = self._format.cut(text, first_line, hold, final)
        except InvalidInput as error:
            error.args = (f"{self._name}: {error}",)
            raise
        if not (text.isascii() or self._format.reports_bad_bytes):
            self._check_encoding(text)
        self._advance(size - cut.held)
        if cut.held < size or len(cut.events):
            events = replace(cut.events, source=storable(self.source))
            yield Block(events, order=cut.order, text=text, first_line=first_line, quote=cut.quote)

    def _advance(self, size: int) -> None:
        text, raw = self._unread.take(size)
        self._head += raw[: HEAD_BYTES - len(self._head)]
        self._tail = (self._tail + raw[-TAIL_BYTES:])[-TAIL_BYTES:]
        self.mark.offset += len(raw)
        self.mark.line += self._format.count_lines(text)
        self.mark.head, self.mark.tail = checksum(self._head), checksum(self._tail)

    def _refuse_lone_returns(self, start: bytes) -> None:
        separators = self._format.separators
        if separators and b"\r" not in separators and b"\n" not in start and start.count(b"\r") > 1:
            raise InvalidInput(f"{self._name} ends its lines with CR alone; convert it: tr '\\r' '\\n'")

    def _check_encoding(self, text: bytes) -> None:
        try:
            text.decode()
        except UnicodeDecodeError as error:
            name = self._reading.encoding.upper()
            what = f"has a byte that is not {name}, which is read as �; --encoding names another encoding"
            self._say(what, text.count(b"\n", 0, error.start))

    def _say(self, what: str, lines_on: int = 0) -> None:
        if what not in self._said:
            self._said.add(what)
            self._reading.notify(f"Line {self.mark.line + lines_on} of {self._name} {what}.")


def storable(path: str | Path) -> str:
    """A file's name need not be valid Unicode, and a source must be."""
    return str(path).encode(errors="replace").decode()


def read_pipe(source: str, reading: Reading) -> Iterator[Block]:
    """The events of standard input ("-") or of a named pipe, as soon as they are written."""
    with open_source(source) as pipe:
        reader, size = BlockReader(source, unpacked(pipe), reading), reading.format.block_bytes
        if reader.stream is not pipe or pipe.seekable():
            yield from reader.to_end()
            return
        # The first bytes are in the pipe's buffer, where select is blind.
        waited, quiet, is_first = (0.0, 0.0, True)
        while True:
            asked_at = time.monotonic()
            if not (is_first or _ready(pipe, POLL_SECONDS)):
                waited, quiet = waited + POLL_SECONDS, quiet + POLL_SECONDS
                if quiet >= FLUSH_SECONDS and reader.is_waiting:
                    yield from reader.flush()
            elif data := pipe.read1(size):
                waited, quiet, is_first = waited + time.monotonic() - asked_at, 0.0, False
                while len(data) < size and _ready(pipe, 0) and (more := pipe.read1(size)):
                    data += more
                yield from reader.add(data)
            else:
                break
            if waited >= LIVE_SECONDS and not _ready(pipe, 0):
                yield Block.idle(asked_at)
        yield from reader.finish()


def _ready(pipe: IO[bytes], seconds: float) -> bool:
    return bool(select.select([pipe], [], [], seconds)[0])
