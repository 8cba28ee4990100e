"""Writes small tables and reads them back as plain lists."""

from reverie.clients.sources.table_options import TableOptions
from reverie.clients.sources.tables import Table


def write(folder, content, name="cases.csv"):
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def flatten(batches):
    """Key, token and line of each event."""
    return [
        event
        for events in batches
        for event in zip(events.keys or [""] * len(events.tokens), events.tokens, events.lines, strict=True)
    ]


def read(path, **options):
    return flatten(Table(path, TableOptions(**options)))


def pairs(path, **options):
    return [(key, token) for key, token, _ in read(path, **options)]
