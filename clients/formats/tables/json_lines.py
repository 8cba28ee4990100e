"""Parses JSON Lines, a block of whole lines at a time. A nested field is named like `user.id`."""

import json
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json

from reverie.clients.formats.tables.columns import Layout, choose_columns
from reverie.clients.formats.tables.options import TableOptions
from reverie.clients.formats.tables.rows import BadRow, Rows, check_rows
from reverie.substrate.errors import InvalidInput

SAMPLE_LINES = 1000  # the fields are chosen among those of the first lines
DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str)  # 1e5 is an id, not 100000.0


class JsonLinesParser:
    def __init__(self, options: TableOptions) -> None:
        self.options = options
        self.layout: Layout | None = None
        self.schema: pa.Schema | None = None  # for Arrow, if the fields are plain enough for it

    def push(self, text: str, line: int) -> Rows | None:
        """Parses whole lines, of which the first is number `line`."""
        if self.layout is None:
            self.find_fields(text.split("\n", SAMPLE_LINES), line)
        if self.layout is None:
            return None
        return self.parse_quickly(self.layout, text, line) or self.parse_carefully(self.layout, text, line)

    def close(self) -> None:
        """Nothing is ever held back."""

    def find_fields(self, lines: list[str], line: int) -> None:
        sample = [(at, each) for at, each in enumerate(islice(lines, SAMPLE_LINES), line) if each.strip()]
        names = list(dict.fromkeys(name for at, each in sample for name in fields(each, at)))
        if names:
            self.layout = choose_columns(names, self.options)
            first = json.loads(sample[0][1], parse_int=lambda _: 0)
            types = [{str: pa.string(), int: pa.int64()}.get(type(first.get(n))) for n in self.layout.names]
            if all(types):
                self.schema = pa.schema(zip(self.layout.names, types, strict=True))

    def parse_quickly(self, layout: Layout, text: str, line: int) -> Rows | None:
        """Arrow is fast but counts no lines, so it gets only blocks in which each line is one object."""
        count = text.count("\n")
        if self.schema is None or not text.startswith("{") or text.count("\n{") != count - 1:
            return None
        try:
            table = pyarrow.json.read_json(
                pa.BufferReader(text.encode(errors="surrogateescape")),
                pyarrow.json.ReadOptions(use_threads=False, block_size=1 << 30),
                pyarrow.json.ParseOptions(self.schema, unexpected_field_behavior="ignore"),
            )
            table.validate(full=True)
        except pa.ArrowInvalid:
            return None
        if len(table) != count or any(column.null_count for column in table.columns):
            return None
        cells = {name: table[name].combine_chunks().cast(pa.string()) for name in layout.names}
        return check_rows(layout, cells, np.arange(line, line + count))

    def parse_carefully(self, layout: Layout, text: str, line: int) -> Rows:
        records = {at: fields(each, at) for at, each in enumerate(text.split("\n"), line) if each.strip()}
        cells = {
            name: [as_text(record.get(name), name, at) for at, record in records.items()]
            for name in layout.names
        }
        return check_rows(layout, cells, list(records), blank_is_empty=False)


def fields(text: str, line: int) -> dict[str, Any]:
    if line == 1 and text.lstrip().startswith("["):
        raise InvalidInput("this is a JSON array, not one object a line: convert it with jq -c '.[]'")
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


def flatten(record: dict[str, Any]) -> dict[str, Any]:
    for name in [name for name, value in record.items() if isinstance(value, dict)]:
        record.update({f"{name}.{inner}": value for inner, value in flatten(record.pop(name)).items()})
    return record


def as_text(value: Any, name: str, line: int) -> str | None:
    if isinstance(value, list):
        raise BadRow(line, f"{name} is a list, not a text or a number")
    return json.dumps(value) if isinstance(value, bool) else value
