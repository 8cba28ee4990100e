"""Gives a table's columns the names that mean something to a substrate, and keeps those names from others."""

import re
from collections.abc import Sequence

from reverie.clients.formats.tables.columns import METHOD, find_meanings, words
from reverie.clients.formats.tables.samples import Sample, filled
from reverie.substrate.meanings import CALLEE, CALLER, INSTANCE, ROUTE, SERVICE, SPAN, STATUS

_STATUS = re.compile(r"[1-5]\d\d")
_PATH = re.compile(r"(?:https?:/)?/.*")
_METHOD = re.compile(r"GET|POST|PUT|PATCH|DELETE|HEAD|OPTIONS")


def _holds(pattern: re.Pattern[str], cells: Sequence[str | None]) -> bool:
    return 2 * sum(bool(pattern.fullmatch(cell)) for cell in filled(cells)) > len(filled(cells))


def find_requests(names: Sequence[str], sample: Sample) -> dict[str, str]:
    """The column for each attribute, if the table has HTTP statuses beside paths or methods. Else nothing."""
    fits = {STATUS: _STATUS, ROUTE: _PATH, METHOD: _METHOD}
    found = find_meanings(names)
    sure = {
        each: name
        for each, pattern in fits.items()
        for name in find_meanings(
            [name for name in names if _holds(pattern, sample.get(name, ()))], [each]
        ).values()
    }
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
