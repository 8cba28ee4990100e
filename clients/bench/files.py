"""The tasks that stream a user's own file. They hold its contents, so workers need no copy of the file."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import pairwise
from pathlib import Path
from random import Random

from reverie.clients.bench.steps import Dream, Score, Step, Task
from reverie.clients.blocks import Block
from reverie.clients.formats.tables.options import TableOptions, table_format
from reverie.clients.terminal import note
from reverie.substrate import Events
from reverie.substrate.errors import InvalidInput, LimitExceeded

MAX_FILE_TOKENS = 20_000_000  # every worker holds them all
_NO_OPTIONS = TableOptions()


def tenths(length: int) -> list[slice]:
    return [slice(start, stop) for start, stop in pairwise(length * tenth // 10 for tenth in range(11))]


def text(characters: str, random: Random) -> Iterator[Step]:
    for part in tenths(len(characters)):
        yield Score(list(characters[part]), bits="bits", novel_bits=8)
        yield Dream()


def events(table: Events, random: Random) -> Iterator[Step]:
    for part in (table[span] for span in tenths(len(table))):
        yield Score(part.tokens, part.keys, accuracy="accuracy", bits="bits")
        yield Dream()


def read_text(path: Path) -> str:
    with path.open(encoding="utf-8-sig", newline="") as file:
        try:
            characters = file.read(MAX_FILE_TOKENS + 1)
        except UnicodeDecodeError as error:
            raise InvalidInput(f"{path} is not UTF-8 text: {error.reason}") from None
    check_length(path, len(characters))
    return characters


def read_blocks(path: Path, blocks: Iterable[Block]) -> Events:
    parts, count = [], 0
    for block in blocks:
        if len(block.events):
            parts.append(block.events)
            check_length(path, count := count + len(block.events))
    check_length(path, count)
    return Events.join(parts)


def read_table(path: Path, options: TableOptions = _NO_OPTIONS) -> Events:
    """Reads the file as `reverie feed` does."""
    from reverie.clients.feed.input import History
    from reverie.clients.feed.tables import Table

    return read_blocks(path, Table(str(path), options).blocks(History(), note))


def tables_in(path: Path) -> list[Path]:
    """A folder's tables, or else just the file."""
    if not path.is_dir():
        return [path]
    if found := sorted(each for each in path.iterdir() if each.is_file() and table_format(each)):
        return found
    raise InvalidInput(f"{path} holds no tables")


def text_tasks(path: Path) -> list[Task]:
    return [Task(f"text:{path}", partial(text, read_text(path)))]


def events_tasks(path: Path) -> list[Task]:
    return [Task(f"events:{each}", partial(events, read_table(each))) for each in tables_in(path)]


def check_length(path: Path, tokens: int) -> None:
    if not tokens:
        raise InvalidInput(f"{path} holds no tokens")
    if tokens > MAX_FILE_TOKENS:
        raise LimitExceeded(f"{path} holds more than {MAX_FILE_TOKENS:,} tokens, the benchmark's limit")
