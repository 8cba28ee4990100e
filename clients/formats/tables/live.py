"""A table that is read while it is written."""

import logging
from codecs import BOM_UTF8
from contextlib import suppress

from reverie.clients.blocks import Cut, Format, counted
from reverie.clients.formats.tables.delimited import OPEN_QUOTE, DelimitedParser
from reverie.clients.formats.tables.format import TextRows
from reverie.clients.formats.tables.moments import seconds
from reverie.clients.formats.tables.options import TableOptions
from reverie.clients.formats.tables.rows import BadRow, Rows
from reverie.clients.formats.tables.times import NEEDS_TIME
from reverie.substrate import InvalidInput
from reverie.substrate.meanings import DURATION

MAX_LIVE_QUOTED_CHARACTERS = 65_536  # a stray quote holds up the rows after it for no longer than this
MAX_WARNINGS = 20

logger = logging.getLogger("reverie")


class LiveRows(TextRows):
    """A bad row is reported and passed over, because a stream cannot be mended and fed again."""

    max_record_bytes = 1 << 20

    def __init__(self, options: TableOptions, source: str) -> None:
        super().__init__(options)
        self._source = source
        self._bad_rows = 0
        self.times.lenient = True
        if options.format not in (None, "csv", "tsv", "json", "jsonl"):
            raise InvalidInput(f"{source}: {options.format.upper()} can be read only from a finished file")

    @property
    def notes(self) -> list[str]:
        bad = [f"Skipped {counted(self._bad_rows, 'row')} that could not be read."] if self._bad_rows else []
        if self.times.problem:
            bad.append(f"Some rows have no time: {self.times.problem}.")
        if self.times.doubt:
            bad.append(f"The times were not used: {self.times.doubt}.")
        return [self.describe("as they came")] * bool(self.layout) + super().notes + bad

    def for_file(self, top: bytes, modified: float | None) -> Format:
        """Each file has a header of its own."""
        self.parser = None
        for number, line in enumerate(top.removeprefix(BOM_UTF8).splitlines(), 1):
            with suppress(BadRow):
                super().parse(line.decode(errors="surrogateescape") + "\n", number)
            if self.parser and self.parser.layout:
                break
        return self

    def parse(self, lines: str, first_line: int) -> list[Rows]:
        """Narrows a block with bad rows down to them, by halves."""
        try:
            parts = super().parse(lines, first_line)
            parser = self.parser
            if not isinstance(parser, DelimitedParser) or len(parser.held) <= MAX_LIVE_QUOTED_CHARACTERS:
                return parts
            first_line, lines = parser.held_line, self.take_held()
            error = BadRow(first_line, OPEN_QUOTE)
        except BadRow as bad:
            middle = lines.rfind("\n", 0, len(lines) // 2) + 1 or lines.find("\n") + 1
            if middle < len(lines):
                head, tail = lines[:middle], lines[middle:]
                return self.parse(head, first_line) + self.parse(tail, first_line + head.count("\n"))
            held = self.take_held()  # if the bad row began earlier, only its first line is lost
            error, parts, first_line, lines = bad, [], first_line - held.count("\n"), held + lines
        self._bad_rows += 1
        if self._bad_rows <= MAX_WARNINGS:
            logger.warning("%s: skipped %s", self._source, error)
        rest = lines.partition("\n")[2]
        return parts + self.parse(rest, first_line + 1) if rest else parts

    def events_of(self, parts: list[Rows], held: int = 0) -> Cut:
        """Dates that could be read two ways are no times, until one of them shows which way is right."""
        cut = super().events_of(parts, held)
        if self.options.open_within is not None and self.layout and len(cut.events):
            if cut.order is None:
                raise InvalidInput(NEEDS_TIME)
            self.times.settle(need_durations=bool(self.times.unit or not self.times.numeric))
        if cut.order is not None and self.times.real and not self.times.doubt:
            cut.events.times = seconds(cut.order)
        elif self.layout and (self.layout.work or self.layout.pairs_steps):
            cut.events.attributes.pop(DURATION, None)
        return cut
