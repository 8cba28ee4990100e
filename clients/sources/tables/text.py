"""Turns a stream of bytes into blocks of whole lines, and hands them to the right parser."""

import codecs
import io
from collections.abc import Iterable, Iterator

from reverie.clients.sources.table_options import TableOptions
from reverie.clients.sources.tables.columns import Layout
from reverie.clients.sources.tables.delimited import OPEN_QUOTE, DelimitedParser
from reverie.clients.sources.tables.json_lines import JsonLinesParser
from reverie.clients.sources.tables.rows import MAX_ROW_CHARACTERS, BadRow, Rows
from reverie.substrate.errors import InvalidInput, LimitExceeded


def blocks(chunks: Iterable[bytes], encoding: str) -> Iterator[tuple[str, int]]:
    """Whole lines as soon as they are complete, each ending in a line feed, with the first one's number."""
    # A byte that does not decode matters only in a column that is used, so it is reported there.
    decoder = codecs.getincrementaldecoder(encoding)("surrogateescape")
    lines = io.IncrementalNewlineDecoder(decoder, translate=True)
    rest, line = "", 1
    try:
        for chunk in chunks:
            text, end, rest = (rest + lines.decode(chunk)).rpartition("\n")
            if end:
                yield text + end, line
                line += text.count("\n") + 1
            if len(rest) > MAX_ROW_CHARACTERS:
                raise LimitExceeded(f"line {line}: it is over {MAX_ROW_CHARACTERS:,} characters long")
        rest += lines.decode(b"", final=True)
    except UnicodeError:
        raise InvalidInput(f"this is not {encoding} text: give its --encoding") from None
    if rest:
        yield rest.removesuffix("\n") + "\n", line


class TextParser:
    """Parses CSV, TSV or JSON Lines. With no format given, the first character tells which."""

    def __init__(self, options: TableOptions, max_quoted_characters: int = MAX_ROW_CHARACTERS) -> None:
        self.options = options
        self.max_quoted_characters = max_quoted_characters
        self.parser: DelimitedParser | JsonLinesParser | None = None

    @property
    def layout(self) -> Layout | None:
        return self.parser.layout if self.parser else None

    def push(self, text: str, line: int) -> Rows | None:
        if self.parser is None:
            text = text.removeprefix("\ufeff")
            if not text.strip():
                return None
            is_json = self.options.format == "jsonl" if self.options.format else text.lstrip()[0] == "{"
            self.parser = (JsonLinesParser if is_json else DelimitedParser)(self.options)
        if isinstance(self.parser, DelimitedParser) and len(self.parser.held) > self.max_quoted_characters:
            raise BadRow(self.parser.held_line, OPEN_QUOTE)
        return self.parser.push(text, line)

    def take_held(self) -> str:
        """Hands back the lines that were waiting for a quote to close."""
        if not isinstance(self.parser, DelimitedParser):
            return ""
        held, self.parser.held = self.parser.held, ""
        return held

    def close(self) -> None:
        if self.parser:
            self.parser.close()

    def parse(self, chunks: Iterable[bytes]) -> Iterator[Rows]:
        for text, line in blocks(chunks, self.options.encoding):
            if rows := self.push(text, line):
                yield rows
        self.close()
