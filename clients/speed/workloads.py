"""The streams that are timed: a user's files, and made-up ones."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reverie.clients.bench.files import read_table, read_text
from reverie.clients.formats.tables.options import table_format
from reverie.substrate import END, Token

DISTINCT_TOKENS = (10, 1000, 100_000)
_CASE_EVENTS, _OPEN_CASES = 20, 100
_TIMED = ", with times and attributes"
_TIMED_TOKENS, _CLERKS = 25, 50
_START_SECONDS, _GAP_SECONDS = 1.7e9, 30.0


@dataclass(frozen=True)
class Workload:
    name: str
    tokens: list[Token]
    keys: list[str] | None
    text: str | None = None  # if its tokens are characters
    times: NDArray[np.float64] | None = None
    attributes: dict[str, Any] = field(default_factory=dict)  # lists of strings, and arrays of numbers

    def part(self, span: slice) -> dict[str, Any]:
        """The arguments of `observe`."""
        return {
            "tokens": self.tokens[span],
            "keys": self.keys and self.keys[span],
            "times": None if self.times is None else self.times[span],
            "attributes": {name: values[span] for name, values in self.attributes.items()} or None,
        }


def from_file(path: Path) -> list[Workload]:
    """A table's events, without and then with any times and attributes; or else the characters of a text."""
    if not table_format(path):
        text = read_text(path)
        return [Workload(path.name, list(text), None, text)]
    events = read_table(path)
    plain = Workload(
        path.name, _separate(events.tokens), None if events.keys is None else _separate(events.keys)
    )
    if events.times is None and not events.attributes:
        return [plain]
    attributes = {
        name: values if isinstance(values, np.ndarray) else _separate(values)
        for name, values in events.attributes.items()
    }
    return [plain, replace(plain, name=f"{plain.name}{_TIMED}", times=events.times, attributes=attributes)]


def _separate(texts: Iterable[Any]) -> list[Any]:
    """Each string is an object of its own, as a parser would leave it. Shared ones are quicker to read."""
    return [text.encode().decode() if isinstance(text, str) else text for text in texts]


def made_up_events(count: int, distinct: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Numbered tokens and keys. Cases run side by side. A token's usual successor comes 4 times in 5."""
    random = np.random.default_rng(distinct)
    waves = -(-count // (_CASE_EVENTS * _OPEN_CASES))
    successors = random.integers(distinct, size=(distinct, 4))
    steps = [random.integers(distinct, size=(waves, _OPEN_CASES))]
    for _ in range(_CASE_EVENTS - 1):
        steps.append(successors[steps[-1], random.choice(4, steps[-1].shape, p=[0.8, 0.1, 0.06, 0.04])])
    tokens = np.stack(steps, axis=1)  # wave, step, case
    keys = np.broadcast_to(np.arange(waves * _OPEN_CASES).reshape(waves, 1, _OPEN_CASES), tokens.shape)
    return tokens.ravel()[:count], keys.ravel()[:count]


def made_up(count: int, distinct: int, keyed: bool) -> Workload:
    numbers, cases = made_up_events(count, distinct)
    name = f"{len(numbers):,} {'keyed' if keyed else 'unkeyed'} of {distinct:,}"
    if not keyed:
        return Workload(name, [f"step-{n}" for n in numbers[np.argsort(cases, kind="stable")].tolist()], None)
    tokens: list[Token] = []
    keys: list[str] = []
    for at, (number, case) in enumerate(zip(numbers.tolist(), cases.tolist(), strict=True)):
        closing = at // _OPEN_CASES % _CASE_EVENTS == _CASE_EVENTS - 1
        tokens += [f"step-{number}", END] if closing else [f"step-{number}"]
        keys += [f"case-{case}"] * (1 + closing)
    return Workload(name, tokens, keys)


def made_up_timed(count: int) -> Workload:
    """As a process log has them: a clerk for each event, and an amount for each case."""
    plain, random = made_up(count, _TIMED_TOKENS, keyed=True), np.random.default_rng(count)
    ends = np.array([token is END for token in plain.tokens])
    cases = np.unique(np.array(plain.keys), return_inverse=True)[1]
    clerks = random.integers(_CLERKS, size=len(ends)).tolist()
    attributes = {
        "clerk": [None if end else f"clerk-{clerk}" for end, clerk in zip(ends, clerks, strict=True)],
        "amount": np.where(ends, np.nan, random.lognormal(size=cases.max() + 1)[cases]),
    }
    times = _START_SECONDS + np.cumsum(random.exponential(_GAP_SECONDS, len(ends)) * ~ends)
    return replace(plain, name=f"{plain.name}{_TIMED}", times=times, attributes=attributes)


def all_made_up(small: int, large: int) -> Iterator[Workload]:
    for count in small, large:
        for distinct in DISTINCT_TOKENS:
            yield from (made_up(count, distinct, keyed) for keyed in (True, False))
        yield made_up_timed(count)


def write_table(path: Path, count: int, distinct: int) -> None:
    numbers, cases = made_up_events(count, distinct)
    with path.open("w") as file:
        file.write("key,token\n")
        file.writelines(f"case-{case},step-{number}\n" for case, number in zip(cases, numbers, strict=True))


def write_log(path: Path, count: int) -> None:
    verbs, nouns = (
        ["opened", "closed", "queued", "sent", "stored"],
        ["order", "socket", "block", "job", "file"],
    )
    numbers, cases = made_up_events(count, len(verbs) * len(nouns))
    with path.open("w") as file:
        file.writelines(
            f"2026-01-05 {at // 3600_000 % 24:02}:{at // 60_000 % 60:02}:{at // 1000 % 60:02},{at % 1000:03} "
            f"INFO [worker-{at % 8}] shop.api: {verbs[number % 5]} {nouns[number // 5]} {case * 7919:x}1 "
            f"for 10.0.{case % 251}.{at % 241}:{1024 + at % 50_000} in {at % 977} ms\n"
            for at, (number, case) in enumerate(zip(numbers.tolist(), cases.tolist(), strict=True))
        )
