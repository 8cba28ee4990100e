"""Parses one JSON array of objects, a piece at a time, wherever its lines end."""

import codecs
import json
import re

from reverie.clients.formats.tables.json_lines import DECODER, SAMPLE_LINES, Record, flatten, rows_of, widened
from reverie.clients.formats.tables.layout import Layout
from reverie.clients.formats.tables.options import TableOptions
from reverie.clients.formats.tables.rows import MAX_ROW_CHARACTERS, BadRow, Rows

_SPACE = re.compile(r"[ \t\r\n]*")
# What may come in each state, and the state that follows. Arrays may stand end to end, as pages of an API do.
_STEPS = {
    "outside": {"[": "opened"},
    "opened": {"{": "after", "]": "outside"},
    "after": {",": "between", "]": "outside"},
    "between": {"{": "after"},
}


class JsonArrayParser:
    def __init__(self, options: TableOptions) -> None:
        self.options = options
        self.layout: Layout | None = None
        self.notes: list[str] = []
        self._decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
        self._state, self._held, self._line = "outside", "", 1
        self._records: list[Record] = []
        self._lines: list[int] = []

    def push(self, data: bytes, final: bool) -> Rows | None:
        self._parse(self._held + self._decoder.decode(data, final), final)
        if final and self._state != "outside":
            raise BadRow(self._line, "the JSON array is cut short")
        if len(self._records) < (1 if final else SAMPLE_LINES):
            return None
        records, lines, self._records, self._lines = self._records, self._lines, [], []
        self.layout = widened(self.layout, records, self.options)
        return rows_of(self.layout, records, lines) if self.layout else None

    def _parse(self, text: str, final: bool) -> None:
        counted = at = 0
        while (space := _SPACE.match(text, at)) and (at := space.end()) < len(text):
            self._line, counted = self._line + text.count("\n", counted, at), at
            if (state := _STEPS[self._state].get(text[at])) is None:
                raise BadRow(self._line, f"a JSON array of objects cannot have {text[at]!r} here")
            if text[at] != "{":
                at += 1
            else:
                try:
                    record, at = DECODER.raw_decode(text, at)
                    self._records.append(flatten(record))
                    self._lines.append(self._line)
                except RecursionError:
                    raise BadRow(self._line, "this object is nested too deeply") from None
                except json.JSONDecodeError as error:
                    if final or len(text) - at > MAX_ROW_CHARACTERS:
                        raise BadRow(self._line, f"this object is not whole JSON ({error.msg})") from None
                    break  # the rest of it may be in the next piece
            self._state = state
        self._line, self._held = self._line + text.count("\n", counted, at), text[at:]
