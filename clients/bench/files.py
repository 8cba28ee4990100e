"""The tasks that stream a user's own file. They hold its contents, so workers need no copy of the file."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path
from random import Random

from reverie.clients.bench.steps import Dream, Score, Step, Task
from reverie.substrate.tokens import Token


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


def text_task(path: Path) -> Task:
    return Task(f"text:{path}", partial(text, path.read_bytes().decode(errors="replace")))


def events_task(path: Path) -> Task:
    import csv
    import gzip

    from reverie.substrate.tokens import END

    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", newline="") as file:
        rows = [(row["key"], row["token"]) for row in csv.DictReader(file)]
    last = {key: at for at, (key, _) in enumerate(rows)}
    tokens: list[Token] = []
    keys: list[str] = []
    for at, (key, token) in enumerate(rows):
        tokens += [token, END] if last[key] == at else [token]
        keys += [key] * (len(tokens) - len(keys))
    return Task(f"events:{path}", partial(events, tokens, keys))
