"""Parses JSON Lines and JSON arrays of objects. A nested field is named like `user.id`."""

import codecs
import json
import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json

from reverie.clients.formats.tables.cells import sample_of
from reverie.clients.formats.tables.layout import Layout, choose_columns
from reverie.clients.formats.tables.options import TableOptions
from reverie.clients.formats.tables.rows import MAX_ROW_CHARACTERS, BadRow, Rows, check_rows
from reverie.clients.formats.tables.typed import flattened, texts_of
from reverie.substrate.errors import InvalidInput

SAMPLE_LINES = 1000  # the key, token and time are chosen among the fields of the first lines
_LATER_LINES = 20  # of each later block are looked at for new fields, where Arrow cannot tell of them
MAX_QUICK_DEPTH = 8
DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str)  # 1e5 is an id, not 100000.0
_ARROW_TYPES = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}

Record = dict[str, Any]

_SPACE = re.compile(r"[ \t\r\n]*")
# What may come in each state, and the state that follows. Arrays may stand end to end, as pages of an API do.
_STEPS = {
    "outside": {"[": "opened"},
    "opened": {"{": "after", "]": "outside"},
    "after": {",": "between", "]": "outside"},
    "between": {"{": "after"},
}


class JsonLinesParser:
    def __init__(self, options: TableOptions) -> None:
        self.options = options
        self.layout: Layout | None = None
        self.sampled = 0
        self.example: Record = {}  # has a value for each field of the sample
        self.schema: pa.Schema | None = None  # for Arrow, if the fields are plain enough for it

    def push(self, text: str, line: int) -> Rows | None:
        """Parses whole lines, of which the first is number `line`."""
        if (wanted := SAMPLE_LINES - self.sampled) > 0:
            self.find_fields(text.split("\n", wanted)[:wanted], line)
        elif self.layout and self.layout.token and not (self.reads_all or self.layout.unread):
            self.find_fields(text.split("\n", _LATER_LINES)[:_LATER_LINES], line)
        if self.layout is None:
            return None
        return self.parse_quickly(self.layout, text, line) or self.parse_carefully(self.layout, text, line)

    @property
    def reads_all(self) -> bool:
        """Whether every field so far is a column, so that Arrow can tell of a new one."""
        layout = self.layout
        return bool(layout and layout.token and not (layout.lists or layout.ignored or layout.unread))

    def close(self) -> None:
        """Nothing is ever held back."""

    def find_fields(self, lines: list[str], line: int) -> None:
        sample = {at: each for at, each in enumerate(lines, line) if each.strip()}
        if layout := widened(self.layout, [fields(each, at) for at, each in sample.items()], self.options):
            self.layout, self.sampled = layout, self.sampled + len(sample)
            for each in sample.values():
                merge(self.example, json.loads(each, parse_int=lambda _: 0), MAX_QUICK_DEPTH)
            self.schema = pa.schema(arrow_fields(self.example, set(layout.names)))

    def parse_quickly(self, layout: Layout, text: str, line: int) -> Rows | None:
        """Arrow is fast but counts no lines, so it gets only blocks in which each line is one object."""
        count = text.count("\n")
        if not self.schema or not text.startswith("{") or text.count("\n{") != count - 1:
            return None
        try:
            table = pyarrow.json.read_json(
                pa.BufferReader(text.encode(errors="surrogateescape")),
                pyarrow.json.ReadOptions(use_threads=False, block_size=1 << 30),
                pyarrow.json.ParseOptions(
                    self.schema, unexpected_field_behavior="error" if self.reads_all else "ignore"
                ),
            )
            table.validate(full=True)
        except pa.ArrowInvalid:
            return None
        columns = flattened(table)
        if len(table) != count or len(columns) != len(layout.names):
            return None
        # Arrow would respell a fraction, which matters in an id.
        if any(
            columns[name].null_count or columns[name].type == pa.float64()
            for name in layout.key + layout.token
        ):
            return None
        cells = {name: texts_of(column) for name, column in columns.items()}
        return check_rows(layout, cells, np.arange(line, line + count))

    def parse_carefully(self, layout: Layout, text: str, line: int) -> Rows:
        records = {at: fields(each, at) for at, each in enumerate(text.split("\n"), line) if each.strip()}
        known, lines = set(layout.names), text.split("\n")
        for at, record in records.items():
            if not known.issuperset(record) and self.reads_all:
                self.find_fields([lines[at - line]], at)
                known.update(record)
        return rows_of(self.layout or layout, list(records.values()), list(records))


def widened(layout: Layout | None, records: list[Record], options: TableOptions) -> Layout | None:
    """The layout, with the fields of these records."""
    names = (name for record in records for name, value in record.items() if not isinstance(value, list))
    if not (found := list(dict.fromkeys(names))):
        return layout
    layout = (
        layout.with_others(found) if layout else choose_columns(found, options, sample_of(records, found))
    )
    return layout.with_lists(
        name for record in records for name, value in record.items() if isinstance(value, list)
    )


def rows_of(layout: Layout, records: list[Record], lines: list[int]) -> Rows:
    cells = {name: [record.get(name) for record in records] for name in layout.names}
    for name, values in cells.items():
        for at in [at for at, value in enumerate(values) if isinstance(value, bool | list)]:
            if isinstance(values[at], list) and name in layout.roles:
                raise BadRow(lines[at], f"{name} is a list, not a text or a number")
            values[at] = json.dumps(values[at]) if isinstance(values[at], bool) else None
    return check_rows(layout, cells, lines, blank_is_empty=False)


def merge(example: Record, record: Record, depth: int) -> None:
    for name, value in record.items():
        if isinstance(value, dict):
            if depth and isinstance(example.setdefault(name, {}), dict):
                merge(example[name], value, depth - 1)
        elif example.get(name) is None or isinstance(value, float):
            example[name] = value


def arrow_fields(example: Record, wanted: set[str], prefix: str = "") -> list[tuple[str, pa.DataType]]:
    found = []
    for name, value in example.items():
        if name.encode(errors="replace").decode() != name:
            continue
        if isinstance(value, dict):
            if inner := arrow_fields(value, wanted, f"{prefix}{name}."):
                found.append((name, pa.struct(inner)))
        elif prefix + name in wanted:
            found.append((name, _ARROW_TYPES.get(type(value), pa.string())))
    return found


def fields(text: str, line: int) -> Record:
    if line == 1 and text.lstrip().startswith("["):
        raise InvalidInput("a JSON array can be read only from a finished file")
    try:
        record = DECODER.decode(text)
        if isinstance(record, dict):
            return flatten(record)
        problem = "it holds one value"
    except json.JSONDecodeError as error:
        problem = f"{error.msg}, column {error.colno}"
    except RecursionError:
        problem = "it is nested too deeply"
    raise BadRow(line, f"JSON Lines needs one whole object on each line ({problem})")


def flatten(record: Record) -> Record:
    for name in [name for name, value in record.items() if isinstance(value, dict)]:
        record.update({f"{name}.{inner}": value for inner, value in flatten(record.pop(name)).items()})
    return record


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
