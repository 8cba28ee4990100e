"""Parses XES, the XML format of process mining. A trace's attributes are named `case:...`, as in CSV."""

import re
import shlex
from typing import NoReturn
from xml.parsers import expat

from reverie.clients.formats.tables.cells import sample_of
from reverie.clients.formats.tables.layout import Layout, choose_columns
from reverie.clients.formats.tables.options import TableOptions
from reverie.clients.formats.tables.rows import Rows, check_rows
from reverie.substrate.errors import InvalidInput, LimitExceeded

CASE_NAME = "case:concept:name"
KEY = re.compile(r"'([^']*)'|(\S+)")  # among a classifier's keys, one that holds a space is in quotes
_CELL_BYTES = 32
MAX_COPIED_CHARACTERS = 128 << 20  # of a trace's attributes, which each of its events gets
LISTED_CLASSIFIERS = 5
ROWS_AT_ONCE = 5000  # the key, token and time are chosen among the first so many events


class XesParser:
    def __init__(self, options: TableOptions) -> None:
        self.options = options
        self.layout: Layout | None = None
        self.path: list[str] = []  # the elements that are open
        self.case: dict[str, str] = {}
        self.case_names: dict[str, int] = {}  # how many traces had each name
        self.events: list[tuple[int, dict[str, str], dict[str, str]]] = []  # line, attributes, its case's
        self.classifiers: dict[str, str] = {}  # the attributes that the file says tell activities apart
        self.ready = 0  # how many events belong to traces that have closed
        self.copied = 0  # about how much the traces' attributes add to those
        self.expat = expat.ParserCreate(namespace_separator=" ")
        self.expat.StartElementHandler = self.start
        self.expat.EndElementHandler = self.end
        self.expat.StartDoctypeDeclHandler = refuse_doctype

    def push(self, data: bytes, final: bool) -> Rows | None:
        try:
            self.expat.Parse(data, final)
        except InvalidInput:
            raise
        except (expat.ExpatError, LookupError, ValueError) as error:  # the last two: its encoding
            raise InvalidInput(f"this XML cannot be read: {error}") from None
        return self.take() if self.ready >= (1 if final else ROWS_AT_ONCE) else None

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        path = self.path
        path.append(tag.rpartition(" ")[2])
        depth = len(path)
        if depth == 4 and path[2] == "event" and path[1] == "trace":
            self.events[-1][1][attributes.get("key", "")] = attributes.get("value", "")
        elif depth == 3 and path[1] == "trace":
            if path[2] == "event":
                self.events.append((self.expat.CurrentLineNumber, {}, self.case))
            else:
                self.case["case:" + attributes.get("key", "")] = attributes.get("value", "")
        elif depth == 2 and path[1] == "event":
            raise InvalidInput(f"line {self.expat.CurrentLineNumber}: this event is in no trace")
        elif depth == 2 and path[1] == "classifier":
            self.classifiers[attributes.get("name", "")] = attributes.get("keys", "")
        elif depth == 1 and path[0] != "log":
            raise InvalidInput(f"this is not XES: it starts with <{path[0]}>, not <log>")

    def end(self, tag: str) -> None:
        if self.path.pop() == "trace" and len(self.path) == 1:
            # Each trace is a case of its own, even with no name or another's.
            name = self.case.get(CASE_NAME, "").strip() or "trace"
            count = self.case_names[name] = self.case_names.get(name, 0) + 1
            self.case[CASE_NAME] = name if count == 1 else f"{name} #{count}"
            self.copied += (len(self.events) - self.ready) * sum(
                len(each) + _CELL_BYTES for each in self.case.values()
            )
            if self.copied > MAX_COPIED_CHARACTERS:
                problem = f"traces' attributes come to over {MAX_COPIED_CHARACTERS >> 20} MB on their events"
                raise LimitExceeded(f"line {self.expat.CurrentLineNumber}: {problem}")
            self.case = {}
            self.ready = len(self.events)

    @property
    def notes(self) -> list[str]:
        """Offers the classifiers that would give other tokens."""
        if not self.layout:
            return []
        offers = []
        for name, keys in self.classifiers.items():
            columns = [keys] if keys in self.layout.names else [a or b for a, b in KEY.findall(keys)]
            if tuple(columns) != self.layout.token and columns and set(columns) <= set(self.layout.names):
                offers.append(f"{name} (--token {shlex.quote('+'.join(columns))})")
        return [f"The file's classifiers: {', '.join(offers[:LISTED_CLASSIFIERS])}."] if offers else []

    def take(self) -> Rows:
        records = [event | case for _, event, case in self.events[: self.ready]]
        lines = [line for line, _, _ in self.events[: self.ready]]
        del self.events[: self.ready]
        self.ready = self.copied = 0
        names = list(dict.fromkeys(name for record in records for name in record))
        self.layout = self.layout or choose_columns(names, self.options, sample_of(records, names))
        self.layout = self.layout.with_others(names)
        cells = {name: [record.get(name) for record in records] for name in self.layout.names}
        return check_rows(self.layout, cells, lines)


def refuse_doctype(*_: object) -> NoReturn:
    raise InvalidInput("XES has no DOCTYPE, and one can name other files or expand without end: remove it")
