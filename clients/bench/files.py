"""The tasks that stream a user's own file. They hold its contents, so workers need no copy of the file."""

import math
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import pairwise, repeat
from pathlib import Path
from random import Random

from reverie.clients.bench.steps import Call, Dream, Measure, Score, Script, Step, Task
from reverie.clients.blocks import Block
from reverie.clients.formats.tables.options import TableOptions, table_format
from reverie.clients.terminal import note
from reverie.substrate import Events
from reverie.substrate.errors import InvalidInput, LimitExceeded
from reverie.substrate.tokens import END, Token

MAX_FILE_TOKENS = 20_000_000  # every worker holds them all
_SUGGESTIONS = 20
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


def next_item(table: Events, random: Random, tested: int) -> Script:
    """Learn the keys one by one. Before each of the last is learned, suggest its tokens but the first."""
    sessions: dict[str, list[Token]] = {}
    for token, key in zip(table.tokens, table.keys or repeat(""), strict=False):
        if token is not END:
            sessions.setdefault(key, []).append(token)
    keys = list(sessions)
    first_tested = max(len(keys) - tested, len(keys) // 2)

    def learned(some: list[str]) -> Score:
        ended = [(token, key) for key in some for token in [*sessions[key], END]]
        return Score([token for token, _ in ended], [key for _, key in ended])

    for part in tenths(first_tested):
        yield learned(keys[part])
        yield Dream()
    for key in keys[first_tested:]:
        for at, token in enumerate(sessions[key][1:], 1):
            predictions = yield Call("predict", ([END, *sessions[key][:at]], None, _SUGGESTIONS + 1))
            suggested = [each.token for each in predictions if each.token is not END][:_SUGGESTIONS]
            rank = suggested.index(token) + 1 if token in suggested else math.inf
            yield Measure("hit rate", "percent", rank <= _SUGGESTIONS)
            yield Measure("reciprocal rank", "percent", 1 / rank)
        yield learned([key])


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


def next_item_tasks(path: Path) -> list[Task]:
    return [
        Task(f"next-item:{each}", partial(next_item, read_table(each)), {"tested": 1800}, needs="substrate")
        for each in tables_in(path)
    ]


def check_length(path: Path, tokens: int) -> None:
    if not tokens:
        raise InvalidInput(f"{path} holds no tokens")
    if tokens > MAX_FILE_TOKENS:
        raise LimitExceeded(f"{path} holds more than {MAX_FILE_TOKENS:,} tokens, the benchmark's limit")
