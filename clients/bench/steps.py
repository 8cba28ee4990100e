"""The words that tasks are written in: a task is a script that yields these steps."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from reverie.substrate.tokens import Token

Fact = Sequence[str]  # a prompt, then its answer


@dataclass(frozen=True)
class Learn:
    """Stream tokens to the learner."""

    tokens: Sequence[Token]


@dataclass(frozen=True)
class Dream:
    """Let the learner dream for this many ticks, or until it is rested."""

    ticks: int | None = None


@dataclass(frozen=True)
class Probe:
    """Ask for each fact's last token, given the others. `measure` is the share of right answers."""

    measure: str
    facts: Sequence[Fact]


@dataclass(frozen=True)
class Score:
    """Stream tokens, and add how well each was predicted to a measure or two."""

    tokens: Sequence[Token]
    keys: Sequence[str] | None = None
    accuracy: str | None = None  # names the share of tokens that were the top prediction
    bits: str | None = None  # names their mean surprise
    counted: Sequence[int] | None = None  # only the tokens at these indexes count
    novel_bits: float = 0  # the price of spelling out a token that was never seen


Step = Learn | Dream | Probe | Score


@dataclass(frozen=True)
class Task:
    """A named script. It is called as `script(random, **parameters)`, with a seeded `random.Random`."""

    name: str
    script: Callable[..., Iterable[Step]]
    parameters: Mapping[str, Any] = field(default_factory=dict)
    # A parameter and its rising values. Each is played on a new learner, and the last is the task's result.
    curve: tuple[str, Sequence[int]] | None = None
    options: Mapping[str, Any] = field(default_factory=dict)  # for the variants that have them
