"""Tells finished keys from running ones, and closes the finished ones with END."""

import numpy as np

from reverie.clients.sources.events import Events, counted
from reverie.clients.sources.table_options import TableOptions
from reverie.clients.sources.tables.rows import Integers, Mask
from reverie.clients.sources.tables.times import parse_duration
from reverie.substrate.errors import InvalidInput
from reverie.substrate.tokens import END_INDEX, Column


class Endings:
    """A key has finished if it stops at an end token or went quiet long ago. With neither rule, all have."""

    def __init__(self, options: TableOptions) -> None:
        self.end_tokens = set(options.end_tokens)
        self.within = None if options.open_within is None else parse_duration(options.open_within)
        self.unseen = set(self.end_tokens)

    def at_end_token(self, tokens: Column) -> Mask:
        if not self.end_tokens:
            return np.zeros(len(tokens), np.bool_)
        self.unseen.difference_update(tokens.values)
        return np.array([token in self.end_tokens for token in tokens.values], np.bool_)[tokens.indexes]

    def by_time(self, times: Integers, latest: int) -> Mask:
        """Whether keys that were last seen at these times have finished, whatever their last token."""
        if self.within is None:
            return np.full(len(times), not self.end_tokens)
        return times < latest - self.within

    def no_time_column(self) -> InvalidInput:
        return InvalidInput("--open-within needs a time column: choose one with --time")

    def notes(self, ended: int, running: int) -> list[str]:
        if not self.end_tokens and self.within is None:
            note = "Each key ends after its last event; --end-token or --open-within keep running ones open."
            return [note] if ended else []
        notes = [f"{counted(ended, 'key')} finished, and {running:,} still running."]
        return notes + [f"No event has the end token {token!r}." for token in sorted(self.unseen)]


def with_ends(source: str, keys: Column, tokens: Column, lines: Integers, ends: Mask) -> Events:
    """The events, with END after each one that `ends` marks. An END has the line of the event before it."""
    repeats = ends + 1
    indexes = np.repeat(tokens.indexes, repeats)
    indexes[np.cumsum(repeats)[ends] - 1] = END_INDEX
    keys = Column(keys.values, np.repeat(keys.indexes, repeats))
    return Events(source, Column(tokens.values, indexes), keys, np.repeat(lines, repeats))


def only_ends(source: str, lines: dict[str, int], bookmark: bytes = b"") -> Events:
    """An END for each key, at the line of its last event."""
    keys = Column(list(lines), np.arange(len(lines), dtype=np.int32))
    tokens = Column([], np.full(len(lines), END_INDEX, np.int32))
    return Events(source, tokens, keys, np.array(list(lines.values()), np.int64), bookmark)
