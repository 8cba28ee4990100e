"""CSV files of scores and next steps, safe to open in a spreadsheet."""

import codecs
import re
from collections.abc import Iterable
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from reverie.clients.blocks import Sink
from reverie.clients.output import output_file
from reverie.substrate import AnySubstrate, Events
from reverie.substrate.results import Prediction, Scores
from reverie.substrate.stream.texts import Texts
from reverie.substrate.tokens import END, END_INDEX

END_CELL = "(end)"
# What starts a formula, also in full width, and also after a ; or a tab, at which some spreadsheets split.
FORMULA = re.compile(r"(?:^|(?<=[;\t\r\n]))(?=[\s\"]*[-=+@\uff0d\uff1d\uff0b\uff20])|^(?=[\t\r']|\(end\)$)")


def cell(text: str) -> str:
    """An apostrophe keeps text from being run as a formula, or taken for END."""
    return FORMULA.sub("'", text)


def cells(texts: Texts) -> pa.Array:
    column = texts.column()
    values = pa.array([*map(cell, column.values), END_CELL], pa.string())
    return values.take(np.where(column.indexes == END_INDEX, len(column.values), column.indexes))


def write_header(file: IO[bytes], *names: str) -> None:
    file.write(codecs.BOM_UTF8 + ",".join(names).encode() + b"\n")  # Excel needs the mark to read UTF-8


def write_rows(file: IO[bytes], *columns: Any) -> None:
    table = pa.table(list(columns), names=list(map(str, range(len(columns)))))
    pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(include_header=False))


class ScoreSink(Sink):
    """One row for each token. The file takes its place at `finish`."""

    def __init__(self, path: str | Path) -> None:
        self.stack = ExitStack()
        self.file = self.stack.enter_context(output_file(path))
        write_header(self.file, "key", "token", "surprise", "hit", "novel", "alert", "line", "source")

    def __exit__(self, *error: Any) -> None:
        self.stack.__exit__(*error)

    def add(self, events: Events, scores: Scores) -> None:
        count = len(scores)
        write_rows(
            self.file,
            pa.repeat("", count) if events.keys is None else cells(events.keys),
            cells(events.tokens),
            pa.array(scores.surprise.astype(np.float64).round(4) + 0.0, from_pandas=True),  # NaN: not known
            scores.hit,
            scores.novel,
            scores.alert,
            events.line_numbers,
            cells(events.sources),
        )

    def finish(self, substrate: AnySubstrate, notes: list[str]) -> None:
        self.stack.close()


def write_next_steps(path: str | Path, rows: Iterable[tuple[str, Iterable[Prediction]]]) -> int:
    """One row for each key and likely next token. Returns the number of keys."""
    keys, rest = 0, iter(rows)
    with output_file(path) as file:
        write_header(file, "key", "rank", "token", "probability")
        while some := list(islice(rest, 1000)):
            keys += len(some)
            steps = [
                (cell(key), rank, END_CELL if token is END else cell(token), round(probability, 6))
                for key, predictions in some
                for rank, (token, probability) in enumerate(predictions, 1)
            ]
            if steps:
                write_rows(file, *map(list, zip(*steps, strict=True)))
    return keys
