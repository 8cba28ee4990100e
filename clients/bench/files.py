"""The tasks that stream a user's own file. They hold its contents, so workers need no copy of the file."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path
from random import Random

from reverie.clients.bench.steps import Dream, Score, Step, Task
from reverie.clients.formats.tables.options import TableOptions
from reverie.substrate.errors import InvalidInput, LimitExceeded
from reverie.substrate.tokens import Token

MAX_FILE_TOKENS = 20_000_000  # every worker holds them all


def tenths(length: int) -> list[slice]:
    return [slice(start, stop) for start, stop in pairwise(length * tenth // 10 for tenth in range(11))]


def text(characters: str, random: Random) -> Iterator[Step]:
    for part in tenths(len(characters)):
        yield Score(list(characters[part]), bits="bits", novel_bits=8)
        yield Dream()


def events(tokens: Sequence[Token], keys: Sequence[str], random: Random) -> Iterator[Step]:
    for part in tenths(len(tokens)):
        yield Score(tokens[part], keys[part], accuracy="accuracy", bits="bits")
        yield Dream()


def read_text(path: Path) -> str:
    with path.open(encoding="utf-8-sig", newline="") as file:
        try:
            characters = file.read(MAX_FILE_TOKENS + 1)
        except UnicodeDecodeError as error:
            raise InvalidInput(f"{path} is not UTF-8 text: {error.reason}") from None
    check_length(path, len(characters))
    return characters


def read_events(path: Path) -> tuple[list[Token], list[str]]:
    """Reads the file as `reverie feed` does with no options."""
    from reverie.clients.feed.input import History
    from reverie.clients.feed.tables import Table

    tokens: list[Token] = []
    keys: list[str] = []
    for block in Table(str(path), TableOptions()).blocks(History(), print):
        read = block.events
        tokens += read.tokens
        keys += read.keys or [""] * len(read.tokens)
        check_length(path, len(tokens))
    check_length(path, len(tokens))
    return tokens, keys


def text_task(path: Path) -> Task:
    return Task(f"text:{path}", partial(text, read_text(path)))


def events_task(path: Path) -> Task:
    return Task(f"events:{path}", partial(events, *read_events(path)))


def check_length(path: Path, tokens: int) -> None:
    if not tokens:
        raise InvalidInput(f"{path} holds no tokens")
    if tokens > MAX_FILE_TOKENS:
        raise LimitExceeded(f"{path} holds more than {MAX_FILE_TOKENS:,} tokens, the benchmark's limit")


FILE_TASKS = {"text": text_task, "events": events_task}
