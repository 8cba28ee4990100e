"""Reads logs, and lists of how many requests each second had, into one stream of events."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from reverie.clients.bench.files import MAX_FILE_TOKENS, check_length, read_blocks
from reverie.clients.terminal import note
from reverie.substrate import Events
from reverie.substrate.stream.texts import Texts

_RATES_START = 946_684_800.0  # a list of rates has no dates, so it starts with the year 2000
_MAX_RATE_DIGITS = 8


def read_logs(paths: Sequence[Path]) -> Events:
    """As `reverie feed` does: merged by time, each with a context of its own."""
    from reverie.clients.feed.input import History
    from reverie.clients.feed.options import InputOptions
    from reverie.clients.feed.plan import plan

    logs, orders = [], []
    for each in plan([str(path) for path in paths if path.stat().st_size] or [str(paths[0])], InputOptions()):
        events = read_blocks(Path(each.source), each.blocks(History(), note))
        logs.append(replace(events, keys=events.keys or events.sources))
        times = np.full(len(events), np.nan) if events.times is None else events.times
        orders.append(np.nan_to_num(np.fmax.accumulate(times), nan=-np.inf))
    return Events.join(logs)[np.argsort(np.concatenate(orders), kind="stable")]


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
