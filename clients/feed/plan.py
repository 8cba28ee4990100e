"""Chooses the reader for each file that the user names."""

import os
from pathlib import Path

from reverie.clients.feed.input import Input
from reverie.clients.feed.options import InputOptions
from reverie.clients.formats.choice import text_format
from reverie.clients.formats.tables.options import TableOptions, table_format
from reverie.clients.sources.rotation import age, is_log, log_of
from reverie.clients.transforms.endings import Endings
from reverie.substrate.errors import InvalidInput


def plan(names: list[str], reading: InputOptions) -> list[Input]:
    """The inputs in the order to read them: with --follow, rotated files first and then the live ones."""
    sources = [name if name == "-" else os.path.abspath(name) for name in names]  # noqa: PTH100
    followed = [
        source for source in dict.fromkeys(sources) if reading.follow and _can_follow(source, sources)
    ]
    finished = [source for source in sources if source not in followed]
    if followed:
        finished.sort(key=lambda source: (0, 0) if source == "-" else age(Path(source)))
    inputs = [_choose(source, reading, source in followed) for source in finished + followed]
    for other in inputs:
        if other.format.settings != inputs[0].format.settings:
            first, second = (
                f"{each.source} as {each.format.settings['tokens']}" for each in (inputs[0], other)
            )
            raise InvalidInput(
                f"one substrate takes one kind of token, but this would read {first} and {second}"
            )
    return inputs


def _can_follow(source: str, sources: list[str]) -> bool:
    path = Path(source)
    if source == "-" or (path.exists() and not path.is_file()):
        return False
    log = str(log_of(path))
    if source != log and log in sources:
        return False
    if source.endswith(".gz"):
        raise InvalidInput(f"{source} is gzipped, so it cannot be followed")
    return True


def _choose(source: str, reading: InputOptions, follows: bool) -> Input:
    table = reading.table
    names_columns = bool(table.format or table.key or table.token or table.time)
    if reading.tokens and names_columns:
        raise InvalidInput(
            "--tokens is for text and logs; --format, --key, --token and --time are for tables"
        )
    if not reading.tokens and (names_columns or table_format(source)):
        from reverie.clients.feed.tables import table_input

        if reading.masks or reading.key_pattern:
            raise InvalidInput(
                f"--mask and --key-pattern are for raw logs: add --tokens log to read {source} as one"
            )
        is_pipe = source == "-" or Path(source).is_fifo()
        return table_input(source, table, reading.encoding, follows or (is_pipe and reading.follow))
    if table != TableOptions():
        raise InvalidInput(
            f"--end-token, --open-within and --date-order are for tables, which {source} is not"
        )
    raw = reading.masks or reading.key_pattern or (source != "-" and is_log(Path(source)))
    chosen = text_format(reading.tokens or ("log" if raw else "lines"), reading.masks, reading.key_pattern)
    return Input(source, chosen, reading.encoding, follows, Endings() if reading.key_pattern else None)
