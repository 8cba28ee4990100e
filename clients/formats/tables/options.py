"""How to read a table. This module is light, so that the command line can import it for `--help`."""

import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

FORMATS = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".tab": "tsv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "jsonl",
    ".xes": "xes",
    ".parquet": "parquet",
    ".pq": "parquet",
    ".xlsx": "xlsx",
    ".xlsm": "xlsx",
    ".xls": "xlsx",
    ".ods": "xlsx",
}
MAX_TITLE_LINES = 50  # the header is among the first so many
DATE_ORDERS = ("day-first", "month-first")


@dataclass(frozen=True)
class TableOptions:
    format: str | None = None  # None: from the file's name, else from its first character
    key: str | None = None  # a column, "a+b" for several joined, or "none"; None: a standard name
    token: str | None = None
    time: str | None = None
    end_tokens: tuple[str, ...] = ()  # only keys that stop at one of these have finished
    open_within: str | None = None  # such as "7d": keys active this close to the table's end still run
    attributes: tuple[str, ...] = ()  # columns to use even if they would be left out
    ignored: tuple[str, ...] = ()
    date_order: str | None = None  # one of DATE_ORDERS; None: the dates must show it
    deadline: str | None = None  # the column that says when each key should have ended
    time_zone: str | None = None  # of times that state none; None: UTC
    remembered: Mapping[str, str] = field(default_factory=dict)  # the settings of the substrate to be fed
    has_outer_keys: bool = False  # each row comes with a key beside it, as a Kafka message may


def table_format(path: str | Path) -> str | None:
    """The format that a file's name stands for, or None if it is not a table's."""
    return FORMATS.get(Path(re.sub(r"\.(gz|xz|bz2|zst)$", "", str(path).lower())).suffix)


class _WithoutPandas:
    """A None in `sys.modules` will not do, because pyarrow's compiled import takes it for the module."""

    @staticmethod
    def find_spec(name: str, *_: object, **__: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("this process does without pandas", name=name)


def do_without_pandas() -> None:
    """pyarrow imports pandas if it can, which takes a second. Call this only where no user's code runs."""
    sys.meta_path.insert(0, _WithoutPandas())
