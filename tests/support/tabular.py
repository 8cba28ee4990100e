"""Writes small tables and reads them back as plain lists."""

from reverie.clients.feed.input import History
from reverie.clients.feed.tables import table_input
from reverie.clients.formats.tables.options import TableOptions
from reverie.substrate import Events


def write(folder, content, name="cases.csv"):
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def table(path, encoding="utf-8", follows=False, **options):
    return table_input(str(path), TableOptions(**options), encoding, follows)


def blocks(source, history=None):
    return source.blocks(history or History(), print)


def flatten(blocks):
    """Key, token and line of each event."""
    return [
        event
        for events in (block.events for block in blocks)
        for event in zip(events.keys or [""] * len(events), events.tokens, events.lines, strict=True)
    ]


def whole(source, history=None):
    """All its events but the ENDs."""
    events = Events.join([block.events for block in blocks(source, history) if len(block.events)])
    return events[~events.tokens.ends]


def cells(events):
    """Each attribute as a list, with None for what is missing."""
    return {
        name: [None if value != value else value for value in values]
        for name, values in events.attributes.items()
    }


def read(path, **options):
    return flatten(blocks(table(path, **options)))


def pairs(path, **options):
    return [(key, token) for key, token, _ in read(path, **options)]
