"""Finds templates by words, or by a line that was pasted from the log."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from reverie.clients.formats.choice import tokens_of
from reverie.substrate.errors import LimitExceeded
from reverie.substrate.results import LearnedToken

MAX_QUERY_CHARACTERS = 4000
_MAX_NEAREST = 10
_LEAST_SHARED = 0.5  # of a template's words must be in the query, for it to be near
_WORD = re.compile(r"[^\W\d_]{2,}")


class Found(NamedTuple):
    templates: Sequence[LearnedToken]
    masked: str = ""  # the query as the log's rules mask it, if that was tried
    is_near: bool = False  # none has all of it, and these are the nearest


def find_templates(known: Sequence[LearnedToken], query: str, tokeniser: dict[str, str] | None) -> Found:
    if len(query) > MAX_QUERY_CHARACTERS:
        raise LimitExceeded(f"a search may have at most {MAX_QUERY_CHARACTERS:,} characters")
    if found := _with_words(known, query):
        return Found(found)
    is_log = tokeniser is not None and tokeniser.get("tokens") == "log"
    masked = next(iter(tokens_of([query], tokeniser)), "") if tokeniser and is_log else ""
    if found := [each for each in known if each.token == masked]:
        return Found(found, masked)
    if _WORD.search(masked) and (found := _with_words(known, masked)):
        return Found(found, masked)
    return Found(_nearest(known, query), masked, is_near=True)


def _with_words(known: Sequence[LearnedToken], query: str) -> list[LearnedToken]:
    found = [(each.token.casefold(), each) for each in known]
    for word in set(query.casefold().split()):
        found = [row for row in found if word in row[0]]
    return [each for _, each in found]


def _nearest(known: Sequence[LearnedToken], query: str) -> list[LearnedToken]:
    """For a line that was cut short, never learned, or masked by the program that fed it."""
    asked, scored = set(_WORD.findall(query.casefold())), []
    for each in known:
        words = set(_WORD.findall(each.token.casefold()))
        if (shared := len(words & asked)) and shared >= _LEAST_SHARED * min(len(words), len(asked)):
            scored.append((shared / len(words | asked), each))
    return [each for _, each in sorted(scored, key=lambda pair: -pair[0])[:_MAX_NEAREST]]
