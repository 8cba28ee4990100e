"""Finds the key, token and time among a table's column names."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from reverie.clients.formats.tables.options import TableOptions
from reverie.substrate.errors import InvalidInput

# Best first. Letter case, spaces and punctuation do not count.
STANDARD_NAMES = {
    "key": ("key", "case:concept:name", "case id", "case", "case key", "case number", "trace id", "trace"),
    "token": ("token", "concept:name", "activity", "activity name", "event name", "event", "event type"),
    "time": (
        "time:timestamp",
        "timestamp",
        "complete timestamp",
        "event timestamp",
        "event time",
        "date time",
        "date+time",
        "time",
        "end timestamp",
        "end time",
        "complete time",
        "start timestamp",
        "start time",
        "event date",
        "date",
    ),
}
TIME_NAMES = {"".join(filter(str.isalnum, name)) for name in STANDARD_NAMES["time"]}
LISTED_COLUMNS = 60
UNDECODED = re.compile("[\0\udc80-\udcff]")


class Layout(NamedTuple):
    """The columns that make up each part of an event. The key and the time may have none."""

    key: tuple[str, ...]
    token: tuple[str, ...]
    time: tuple[str, ...]

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(self.key + self.token + self.time))


def choose_columns(names: Sequence[str], options: TableOptions) -> Layout:
    layout = Layout(*(choose(role, getattr(options, role), names) for role in Layout._fields))
    if not layout.token:
        raise missing("no column has a standard name for the token: choose one with --token", names)
    unused = any(name not in ("", *layout.names) and simplify(name) not in TIME_NAMES for name in names)
    if not layout.key and options.key is None and options.token is None and unused:
        # One of them may be the key, and without it all the cases would run together.
        raise missing("no column has a standard name for the key: use --key COLUMN, or --key none", names)
    return layout


def choose(role: str, asked: str | None, names: Sequence[str]) -> tuple[str, ...]:
    if asked is None:
        return next(filter(None, (find(name, names) for name in STANDARD_NAMES[role])), ())
    found = find(asked, names)
    if not found and (asked != "none" or role == "token"):
        raise missing(f"there is no column {asked!r} for --{role}", names)
    return found


def find(wanted: str, names: Sequence[str]) -> tuple[str, ...]:
    """The column that `wanted` names, or all those of "a+b", or none."""
    matches = [name for name in names if name == wanted]
    if not matches and "+" in wanted:
        parts = [find(part, names) for part in wanted.split("+")]
        return sum(parts, ()) if all(parts) else ()
    if not matches and (plain := simplify(wanted)):
        matches = [name for name in names if simplify(name) == plain]
    if len(matches) > 1:
        raise missing(f"{len(matches)} columns are called {wanted!r}: rename one, or choose another", names)
    return tuple(matches)


def simplify(name: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", name).casefold()))


def missing(problem: str, names: Sequence[str]) -> InvalidInput:
    listed = [name[:60] for name in names if name]
    if any(UNDECODED.search(name) for name in listed):
        return InvalidInput("this is not UTF-8 text: give its --encoding, such as cp1252 or utf-16")
    more = ", ..." if len(listed) > LISTED_COLUMNS else ""
    return InvalidInput(f"{problem}. Columns found: {', '.join(listed[:LISTED_COLUMNS]) or 'none'}{more}")
