"""Reads logs, and lists of how many requests each second had, into one stream of events."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from reverie.clients.bench.files import MAX_FILE_TOKENS, check_length, read_blocks
from reverie.clients.formats.tables.options import table_format
from reverie.clients.terminal import note
from reverie.clients.transforms.merge import merge, with_own_keys
from reverie.substrate import Events
from reverie.substrate.stream.texts import Texts

_RATES_START = 946_684_800.0  # a list of rates has no dates, so it starts with the year 2000
_MAX_RATE_DIGITS = 8


def read_logs(paths: Sequence[Path]) -> Events:
    """As `reverie feed` does: merged by time, each with a context of its own."""
    from reverie.clients.feed.input import History
    from reverie.clients.feed.options import InputOptions
    from reverie.clients.feed.plan import InputPlan

    options = InputOptions(tokens=None if all(map(table_format, paths)) else "log")
    inputs = InputPlan([str(path) for path in paths], options, None, note).inputs
    arrivals = iter([[each.blocks(History(), note) for each in inputs]])
    return read_blocks(paths[0], map(with_own_keys, merge(lambda: next(arrivals, None))))


def read_rates(path: Path) -> Events | None:
    """One token for each request, or None unless each line of the file is a whole number."""
    from reverie.clients.sources.streams import unpacked

    rates: list[int] = []
    with path.open("rb") as file:
        for line in unpacked(file):
            if word := line.removeprefix(b"\xef\xbb\xbf").strip():
                if not word.isdigit() or len(word) > _MAX_RATE_DIGITS:
                    return None
                rates.append(int(word))
                if len(rates) > MAX_FILE_TOKENS:
                    check_length(path, len(rates))
    check_length(path, sum(rates))
    times = _RATES_START + np.repeat(np.arange(len(rates), dtype=np.float64), rates)
    return Events(Texts.repeat("request", "token", len(times)), source=path.name, times=times)
