"""Gives a table's columns the names that mean something to a substrate, and keeps those names from others."""

import re
from collections.abc import Sequence

from reverie.clients.formats.names import words
from reverie.clients.formats.tables.cells import Sample, filled
from reverie.clients.formats.tables.columns import find_meanings
from reverie.substrate.meanings import CALLEE, CALLER, INSTANCE, ROUTE, SERVICE, SPAN, STATUS

METHOD = "method"
_STATUS = re.compile(r"[1-5]\d\d(?:[.,]0+)?")
_PATH = re.compile(r"(?:https?:/)?/.*")
_METHOD = re.compile(r"GET|POST|PUT|PATCH|DELETE|HEAD|OPTIONS")
_OF_ANOTHER = re.compile(r"(?i)upstream|backend|origin|target|refer|redirect")
# The words that a column's name may end in, and what its cells must be.
_SIGNS = {
    STATUS: ({"status", "code", "statuscode"}, _STATUS),
    ROUTE: ({"route", "endpoint", "path", "uri", "url", "stem"}, _PATH),
    METHOD: ({"method", "verb"}, _METHOD),
}


def _holds(pattern: re.Pattern[str], cells: Sequence[str | None]) -> bool:
    return 2 * sum(bool(pattern.fullmatch(cell)) for cell in filled(cells)) > len(filled(cells))


def find_requests(names: Sequence[str], sample: Sample) -> dict[str, str]:
    """The column for each attribute, if the table has HTTP statuses beside paths or methods. Else nothing."""
    found, sure = find_meanings(names), {}
    for each, (last_words, pattern) in _SIGNS.items():
        named = [name for name in names if last_words.intersection(words(name)[-1:])]
        if fitting := [name for name in named if _holds(pattern, sample.get(name, ()))]:
            sure[each] = min(
                fitting, key=lambda name: (name != found.get(each), bool(_OF_ANOTHER.search(name)))
            )
    if STATUS not in sure or len(sure) < 2:
        return {}
    return {each: name for each, name in found.items() if each not in (STATUS, METHOD)} | sure


def own_names(names: Sequence[str], key: Sequence[str], sample: Sample) -> dict[str, str]:
    """Other names for a case's own columns. A ward's `service` is no program, and a claim's 500 no error."""
    if not key or "trace" in words(" ".join(key)):
        return {}
    taken = [name for name in names if name in (SERVICE, INSTANCE, SPAN, CALLER, CALLEE)]
    if STATUS in names and any(map(_STATUS.fullmatch, filled(sample.get(STATUS, ())))):
        taken.append(STATUS)
    return {name: name.title() if name.title() not in names else f"{name} column" for name in taken}
