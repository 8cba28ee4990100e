"""What a column's name says about it."""

import re
import unicodedata
from collections.abc import Sequence

from reverie.clients.formats.names import NAMES_OF, words
from reverie.substrate.errors import InvalidInput
from reverie.substrate.meanings import INSTANCE, SERVICE, STATUS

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
# Beside the names that logs have. In a log these would too often mean something else.
_MORE_NAMES = {SERVICE: "app application job", INSTANCE: "server", STATUS: "status status_code"}
_MEANINGS = {each: f"{NAMES_OF.get(each, '')} {_MORE_NAMES.get(each, '')}" for each in NAMES_OF | _MORE_NAMES}
TIME_WORDS = {
    "time",
    "timestamp",
    "date",
    "datetime",
    "ts",
    "at",
    "epoch",
    "unix",
    "created",
    "when",
    "clock",
}
START_WORDS = {"start", "started", "begin", "began", "begun"}
END_WORDS = {"end", "ended", "complete", "completed", "completion", "finish", "finished", "stop"}
_STEP_WORDS = {"activity", "event", "task", "step", "actual", "stamp", "on", "utc"}
# A column that is fixed for each key, and has one of these in its name, was filled in once the key had ended.
_HINDSIGHT_WORDS = END_WORDS | {
    *("variant", "outcome", "result", "resolution", "final", "last", "current", "closed", "status", "state"),
    *("duration", "throughput", "elapsed", "anomalous", "anomaly", "label"),
}
# A column whose name ends in one of these holds labels, even if they are written in digits.
_LABEL = re.compile(
    r"(?:[ptu]|gu|uu|user|event|case|item)?id|no|nr|num|number|code|status|state|type|kind|class|category|"
    r"key|ref|name|label|version|variant|index|port|zip|postcode|sku|phone|account|"
    r"resource|user|clerk|agent|operator|employee|worker|owner|assignee|by|customer|client|vendor|supplier|"
    r"role|group|team|department|org|branch|store|site|plant|region|machine|station|device|sensor|host|"
    r"node|thread|product|channel"
)
_ROW_NUMBERS = {"", "id", "index", "row", "unnamed0"}
LISTED_COLUMNS = 60
UNDECODED = re.compile("[\0\ud800-\udfff]")


def simplify(name: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", name).casefold()))


def is_standard(role: str, name: str) -> bool:
    return simplify(name) in map(simplify, STANDARD_NAMES[role])


def names_labels(name: str) -> bool:
    return any(map(_LABEL.fullmatch, words(name)[-1:]))


def find_meanings(names: Sequence[str], wanted: Sequence[str] = tuple(_MEANINGS)) -> dict[str, str]:
    """The column for each of these attributes that has one."""
    simple = {simplify(name): name for name in reversed(names)}
    found = {
        each: [simple[name] for name in map(simplify, _MEANINGS[each].split()) if name in simple]
        for each in wanted
    }
    return {each: columns[0] for each, columns in found.items() if columns}


def names_hindsight(name: str) -> bool:
    return not _HINDSIGHT_WORDS.isdisjoint(words(name))


def subject(name: str) -> set[str]:
    """What a column of times is about: `planned` for "Planned End Time", and nothing for the event itself."""
    return set(words(name)) - TIME_WORDS - START_WORDS - END_WORDS - _STEP_WORDS


def names_row_numbers(name: str) -> bool:
    return simplify(name) in _ROW_NUMBERS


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


def missing(problem: str, names: Sequence[str]) -> InvalidInput:
    listed = [name[:60] for name in names if name]
    if any(UNDECODED.search(name) for name in listed):
        return InvalidInput("this is not UTF-8 text: give its --encoding, such as cp1252 or utf-16")
    more = ", ..." if len(listed) > LISTED_COLUMNS else ""
    return InvalidInput(f"{problem}. Columns found: {', '.join(listed[:LISTED_COLUMNS]) or 'none'}{more}")
