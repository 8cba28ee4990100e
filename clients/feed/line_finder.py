"""Finds the raw line behind an alert or an incident. A substrate is told only its token and its place."""

import math
import re
from bisect import bisect_right
from collections import OrderedDict, deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from reverie.clients.blocks import TRACE_MARK, Block, Format, Quote, Quoter, count_newlines
from reverie.clients.formats.choice import format_of, text_format
from reverie.clients.formats.key_pattern import trace_id_in
from reverie.clients.formats.secrets import SHOWN_MASK, hide_secrets, is_secret_name
from reverie.clients.formats.tables.options import MAX_TITLE_LINES, table_format
from reverie.clients.sinks.display import abridged
from reverie.clients.sources.streams import OpenFile
from reverie.substrate import Events
from reverie.substrate.limits import MAX_LINE_CHARACTERS
from reverie.substrate.meanings import COUNTER, DURATION, INSTANCE, VALUE
from reverie.substrate.results import Alert, Line
from reverie.substrate.tokens import END

RECENT_BYTES = 16 << 20
RECENT_QUOTERS = 16
RECENT_READINGS, _ENTRY_EVENTS = 200_000, 50  # a batch takes about as much memory as that many more
CHUNK_BYTES = 1 << 16
CACHED_FILES, CACHED_CHUNKS = 8, 128
MAX_TEXT_BYTES = 8192
MAX_REWINDS = 3  # each one unpacks a compressed file again from its start
_ENTRY_BYTES = 256  # about what a recent block takes, beside its text
_BETWEEN_CELLS = re.compile(r'[,;|\t"]+')


class LineFinder:
    """Looks in the text that it was lately given, and then in the file. `settings` are the tokeniser's."""

    def __init__(self, settings: dict[str, str], encoding: str = "utf-8") -> None:
        self._settings, self._encoding = settings, encoding
        self._quoters: deque[Quoter] = deque(maxlen=RECENT_QUOTERS)
        self._recent: deque[tuple[str, int, bytes]] = deque()
        self._recent_bytes = 0
        self._readings: deque[Events] = deque()
        self._reading_count = 0
        self._files: OrderedDict[Path, _LineIndex] = OrderedDict()
        self._shows_rows: dict[str, bool] = {}  # for each table

    @cached_property
    def _format(self) -> Format:
        has_lines = self._settings.get("tokens") in ("log", "lines")
        return (has_lines and format_of(self._settings)) or text_format("log")

    def remember(self, block: Block) -> Block:
        """Returns the block without its text. It may be called on another thread than the rest."""
        if block.quote:
            if block.quote not in self._quoters:
                self._quoters.append(block.quote)
        elif block.text and len(block.events):
            self._recent.append((block.events.places[0], block.first_line, block.text))
            self._recent_bytes += len(block.text) + _ENTRY_BYTES
            while self._recent_bytes > RECENT_BYTES:
                self._recent_bytes -= len(self._recent.popleft()[2]) + _ENTRY_BYTES
        return replace(block, text=b"")

    def remember_readings(self, events: Events) -> None:
        """A metric has no line of its own, so its number stands for one."""
        if events.times is not None and not events.attributes.keys().isdisjoint((VALUE, COUNTER)):
            self._readings.append(events)
            self._reading_count += len(events) + _ENTRY_EVENTS
            while self._reading_count > RECENT_READINGS:
                self._reading_count -= len(self._readings.popleft()) + _ENTRY_EVENTS

    def readings(self, lines: list[Line]) -> Line | None:
        """One quote for lines that have the same place, as the cells of a row do."""
        line, tokens = lines[0], {each.text for each in lines}
        for events in reversed(self._readings):
            at = np.flatnonzero((events.line_numbers == line.line) & (events.times == line.time)).tolist()
            at = [each for each in at if events.tokens[each] in tokens and events.places[each] == line.source]
            if said := ", ".join(filter(None, (_reading(events, each) for each in at))):
                return line._replace(text=abridged(said, MAX_LINE_CHARACTERS), quoted=True)
        return None

    def text(self, alert: Alert) -> str | None:
        """The line as it may be shown, or None if it is no longer there."""
        if not alert.line or not alert.source:
            return None
        if quote := self._from_blocks(alert.line, alert.time):
            return quote.text
        if self._settings.get("tokens") == "table":
            has_key = alert.key and not alert.key.startswith("#") and alert.key != alert.source
            return self._row(alert.source, alert.line, alert.key.split() if has_key else [])
        key = "" if alert.key.startswith("#") else alert.key
        return self._line(alert.source, alert.line, key if alert.token is END else alert.token)

    def quoted(self, line: Line, may_open: bool) -> Line | None:
        """An incident's line with its raw text, as that may be stored and sent; None if it is not found."""
        quote = self._from_blocks(line.line, line.time)
        was_read = any(source == line.source for source, _, _ in list(self._recent))  # it may be gone by now
        if not quote and (may_open or was_read) and line.line:
            if self._settings.get("tokens") == "table":
                text = self._row(line.source, line.line, re.findall(r"\w+", line.text))
            elif text := self._line(line.source, line.line, line.text):
                text += self._exception(line)
            quote = Quote(text, trace_id_in(text)) if text else None
        if not quote:
            return None
        text = abridged(quote.text, MAX_LINE_CHARACTERS)
        return line._replace(text=text, trace_id=quote.trace_id or line.trace_id, quoted=True)

    def _from_blocks(self, line: int, time: float | None) -> Quote | None:
        return next(filter(None, (quote(line, time) for quote in reversed(list(self._quoters)))), None)

    def _line(self, source: str, number: int, token: str) -> str | None:
        """After a rotation the same number is another line, which the token's words tell apart."""
        from reverie.clients.formats.logs.patterns import could_give

        for raw, is_sure in self._candidates(source, number):
            line = raw[:MAX_TEXT_BYTES].decode("utf-8-sig", "replace")
            if line.strip() and (is_sure or len(raw) > MAX_TEXT_BYTES or could_give(line, token)):
                return self._format.shown(line).strip() or None
        return None

    def _exception(self, line: Line) -> str:
        """A token names the exception of its trace. The message is on the line that has that name."""
        from reverie.clients.formats.logs.traces import MAX_CONTINUING_LINES

        name = line.text.partition(TRACE_MARK)[2]
        for number in range(line.line, line.line + MAX_CONTINUING_LINES) if name else ():
            raw = next(self._candidates(line.source, number), (b"", False))[0][:MAX_TEXT_BYTES]
            if name.encode(errors="replace") in raw:
                text = self._format.shown(raw.decode(errors="replace"))
                if number == line.line:
                    break
                if not re.match(r"\s+(?:raise|throw|at) ", text):
                    return TRACE_MARK + text.strip()
        return ""

    def _row(self, source: str, number: int, signs: list[str]) -> str | None:
        """It must hold the signs, as the file may have been replaced, or have a row on several lines."""
        if source not in self._shows_rows:
            self._shows_rows[source] = self._can_show_rows(source)
        for raw, _ in self._candidates(source, number) if self._shows_rows[source] else ():
            row = raw[:MAX_TEXT_BYTES].decode("utf-8-sig", "replace").strip()
            if row and all(sign in row for sign in signs):
                return hide_secrets(row, SHOWN_MASK)
        return None

    def _can_show_rows(self, source: str) -> bool:
        """Not if they are no lines of text, nor under a header that names a secret, as a row would not."""
        if table_format(source) in ("xes", "parquet", "xlsx"):
            return False
        top = [raw for line in range(1, MAX_TITLE_LINES + 1) for raw, _ in self._candidates(source, line)]
        lines = [raw.decode("utf-8-sig", "replace") for raw in top]
        names = {name.strip() for line in lines if line[:1] != "{" for name in _BETWEEN_CELLS.split(line)}
        return bool(top) and not any(is_secret_name(name) for name in names if name.lower() != "token")

    def _candidates(self, source: str, line: int) -> Iterator[tuple[bytes, bool]]:
        """Each with whether it is surely the one: a pipe's numbers never start again."""
        for name, first_line, raw in reversed(list(self._recent)):
            if name == source and first_line <= line:
                lines = _split(raw)
                if line - first_line < len(lines):
                    yield lines[line - first_line], source == "-"
                break
        with suppress(OSError, ValueError):
            if source == "-" or not (path := Path(source)).is_file():
                return
            file = self._files.pop(path, None)
            file = self._files[path] = file if file and file.is_still(path) else _LineIndex(path)
            if len(self._files) > CACHED_FILES:
                self._files.popitem(last=False)
            yield file.line(line).decode(self._encoding, "replace").encode(), False


def _reading(events: Events, at: int) -> str:
    own = {name: column[at] for name, column in events.attributes.items()}
    host = f" (on {instance})" if isinstance(instance := own.get(INSTANCE), str) else ""
    for name, unit in {VALUE: "", COUNTER: "", DURATION: " s"}.items():
        if isinstance(number := own.get(name), float) and not math.isnan(number):
            return f"{events.tokens[at]} = {number:.10g}{unit}{host}"
    return ""


class _LineIndex:
    """Reads lines by number, and learns where they are as it goes."""

    def __init__(self, path: Path) -> None:
        self._file = OpenFile(path)
        self._version = _version(path)
        self._newlines = [0]  # before each chunk
        self._chunks: OrderedDict[int, bytes] = OrderedDict()
        self._rewinds = 0

    def __del__(self) -> None:
        if hasattr(self, "_file"):
            self._file.raw.close()

    def is_still(self, path: Path) -> bool:
        return path == self._file.path and _version(path) == self._version

    def line(self, number: int) -> bytes:
        while self._newlines[-1] < number and (chunk := self._chunk(len(self._newlines) - 1)):
            self._newlines.append(self._newlines[-1] + count_newlines(chunk))
        # The chunk in which the line before it ends.
        at = max(bisect_right(self._newlines, number - 2) - 1, 0)
        before = number - 1 - self._newlines[at]
        lines = (self._chunk(at) + self._chunk(at + 1)).split(b"\n", before + 1)
        return lines[before] if before < len(lines) else b""

    def _chunk(self, at: int) -> bytes:
        if at not in self._chunks:
            stream = self._file.stream
            if stream is not self._file.raw and stream.tell() > at * CHUNK_BYTES:
                self._rewinds += 1
                if self._rewinds > MAX_REWINDS:
                    raise OSError("too far back")
            stream.seek(at * CHUNK_BYTES)
            self._chunks[at] = stream.read(CHUNK_BYTES)
            if len(self._chunks) > CACHED_CHUNKS:
                self._chunks.popitem(last=False)
        return self._chunks[at]


@lru_cache(maxsize=2)
def _split(raw: bytes) -> list[bytes]:
    return raw.split(b"\n")


def _version(path: Path) -> tuple[int, int, int]:
    stat = path.stat()
    return stat.st_ino, stat.st_size, stat.st_mtime_ns
