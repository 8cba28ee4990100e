"""The words that tasks are written in: a task is a script that yields these steps."""

from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from reverie.substrate import Events
from reverie.substrate.tokens import Token

Fact = Sequence[str]  # a prompt, then its answer
Unit = Literal["percent", "bits", "days", "seconds", "F1", "number"]
# What a task asks of a variant: to answer probes and scores; to predict events that have times and
# attributes; to forecast waits; to page for what files show; or all that a substrate does.
Skill = Literal["tokens", "timed", "forecasts", "pages", "substrate"]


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


@dataclass(frozen=True)
class Observe:
    """Stream events, with their times and attributes. The `yield` gives back their `Scores`."""

    events: Events
    forecast: bool = False


@dataclass(frozen=True)
class Feed:
    """Feed files or folders into a copy of the learner, as `reverie feed` does with no options.

    Each of `cases` is then fed into a copy of the result. The `yield` gives back a `Shift` for each feed.
    """

    paths: Sequence[Path]
    cases: Sequence[Path] = ()
    follow: bool = False  # a file that has ended is silent, as it would seem to `reverie feed --follow`


@dataclass(frozen=True)
class Call:
    """Call one of a substrate's methods, such as `alerts`. The `yield` gives back its result."""

    method: str
    arguments: tuple[Any, ...] = ()


@dataclass(frozen=True)
class Measure:
    """Add to a measure that the task works out by itself. Its value is all the totals over all the counts."""

    measure: str
    unit: Unit
    total: float
    count: int = 1


@dataclass(frozen=True)
class Restart:
    """Go on with a new learner."""


Step = Learn | Dream | Probe | Score | Observe | Feed | Call | Measure | Restart
Script = Generator[Step, Any, None]


@dataclass(frozen=True)
class Task:
    """A named script. It is called as `script(random, **parameters)`, with a seeded `random.Random`."""

    name: str
    script: Callable[..., Iterable[Step]]
    parameters: Mapping[str, Any] = field(default_factory=dict)
    # A parameter and its rising values. Each is played on a new learner, and the last is the task's result.
    curve: tuple[str, Sequence[int]] | None = None
    options: Mapping[str, Any] = field(default_factory=dict)  # for the variants that have them
    needs: Skill = "tokens"
