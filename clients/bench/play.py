"""Plays a task's steps to a learner, and measures the answers."""

import hashlib
import inspect
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import Any, Protocol

import numpy as np

from reverie.clients.bench.grep import Grep
from reverie.clients.bench.pages import Shift, feed
from reverie.clients.bench.steps import (
    Call,
    Dream,
    Feed,
    Learn,
    Measure,
    Observe,
    Probe,
    Restart,
    Score,
    Script,
    Step,
    Task,
    Unit,
)
from reverie.substrate.results import Prediction, Scores
from reverie.substrate.tokens import END, Token

RESTING_TICKS = 1_000_000  # a learner that never rests is stopped here
TICKS_PER_CALL = 10_000
_FINISHED = Restart()  # is told from a task's own by its identity


class Subject(Protocol):
    """What a task is played to: a substrate, local or remote, or a baseline."""

    def observe(self, tokens: Sequence[Token], keys: Sequence[str] | None = None) -> Scores: ...
    def predict(self, *, context: Sequence[Token] | None = None, top_k: int = 5) -> Sequence[Prediction]: ...
    def excite(self, ticks: int) -> int: ...


@dataclass(frozen=True)
class Conditions:
    """How any task can be varied."""

    ticks: int | None = None  # replaces the length of every dream
    rename: bool = False  # give every token a random name
    observe_probes: bool = False  # a probe's prompt is observed, and so learned


@dataclass
class Measurement:
    name: str
    unit: Unit
    point: int | None  # its place on the task's curve
    total: float = 0  # right answers, bits, days...
    count: int = 0

    @property
    def value(self) -> float:
        return self.total / self.count * (100 if self.unit == "percent" else 1)


@dataclass
class Outcome:
    measurements: list[Measurement] = field(default_factory=list)
    dream_ticks: int = 0
    dream_seconds: float = field(default=0, compare=False)


def play(
    task: Task,
    new_subject: Callable[[], Subject],
    seed: int = 0,
    conditions: Conditions | None = None,
    parameters: Mapping[str, Any] | None = None,
) -> Outcome:
    """Play each point of the task's curve to a new subject. Setting the curve's parameter picks one point."""
    outcome = Outcome()
    given = {**task.parameters, **(parameters or {})}
    points: list[tuple[int | None, dict[str, Any]]] = [(None, given)]
    if task.curve and task.curve[0] not in given:
        points = [(point, {**given, task.curve[0]: point}) for point in task.curve[1]]
    for point, arguments in points:
        player = Player(new_subject, seed, conditions or Conditions(), point, outcome)
        script, answer = _as_script(task.script(Random(seed), **arguments)), None
        while (step := script.send(answer)) is not _FINISHED:
            answer = player.take(step)
    return outcome


def _as_script(steps: Iterable[Step]) -> Script:
    yield from steps
    yield _FINISHED


def takes(function: Callable[..., Any], parameter: str) -> bool:
    return parameter in inspect.signature(function).parameters


@dataclass
class Player:
    new_subject: Callable[[], Subject]
    seed: int
    conditions: Conditions
    point: int | None
    outcome: Outcome

    def __post_init__(self) -> None:
        self.subject = self.new_subject()

    def take(self, step: Step) -> Any:
        match step:
            case Learn():
                self.subject.observe(self.disguised(step.tokens))
            case Dream():
                self.dream(step)
            case Probe():
                self.probe(step)
            case Score():
                self.score(step)
            case Observe():
                return self.observe(step)
            case Feed():
                return self.feed(step)
            case Call():
                return getattr(self.subject, step.method)(*step.arguments)
            case Measure():
                self.add(step.measure, step.unit, float(step.total), int(step.count))
            case Restart():
                self.subject = self.new_subject()
            case _:
                raise TypeError(f"a task yields steps, such as Learn or Probe, not {type(step).__name__}")
        return None

    def observe(self, step: Observe) -> Scores:
        """A baseline is given as much as its `observe` takes."""
        events, observe = step.events, self.subject.observe
        more = {
            "source": events.source,
            "times": events.times,
            "attributes": events.attributes,
            "forecast": step.forecast,
        }
        taken = {name: value for name, value in more.items() if takes(observe, name)}
        return observe(self.disguised(events.tokens), events.keys, **taken)

    def feed(self, step: Feed) -> list[Shift]:
        subject: Any = self.subject
        return subject.feed(step) if isinstance(subject, Grep) else feed(subject, step)

    def dream(self, step: Dream) -> None:
        ticks = step.ticks if self.conditions.ticks is None else self.conditions.ticks
        ticks = RESTING_TICKS if ticks is None else ticks
        started = time.perf_counter()
        for done in range(0, ticks, TICKS_PER_CALL):
            asked = min(TICKS_PER_CALL, ticks - done)
            used = self.subject.excite(asked)
            self.outcome.dream_ticks += used
            if used < asked:
                break
        self.outcome.dream_seconds += time.perf_counter() - started

    def probe(self, step: Probe) -> None:
        right = 0
        for fact in step.facts:
            *prompt, answer = self.disguised(fact)
            if self.conditions.observe_probes:
                self.subject.observe(prompt)
            best = self.subject.predict(context=prompt, top_k=1)
            right += bool(best) and best[0].token == answer
        self.add(step.measure, "percent", right, len(step.facts))

    def score(self, step: Score) -> None:
        scores = self.subject.observe(self.disguised(step.tokens), step.keys)
        counted = np.arange(len(scores)) if step.counted is None else np.array(step.counted, dtype=int)
        if step.accuracy:
            self.add(step.accuracy, "percent", int(scores.hit[counted].sum()), len(counted))
        if step.bits:
            bits = scores.surprise.astype(np.float64) + step.novel_bits * scores.novel
            self.add(step.bits, "bits", float(bits[counted].sum()), len(counted))

    def add(self, name: str, unit: Unit, total: float, count: int) -> None:
        if not count:
            return
        measurements = self.outcome.measurements
        found = next((m for m in measurements if (m.name, m.point) == (name, self.point)), None)
        if found is None:
            measurements.append(found := Measurement(name, unit, self.point))
        found.total += total
        found.count += count

    def disguised(self, tokens: Sequence[Token]) -> Sequence[Token]:
        if not self.conditions.rename:
            return tokens
        names: dict[Token, Token] = {
            token: hashlib.sha256(f"{self.seed} {token}".encode()).hexdigest()[:16] for token in set(tokens)
        }
        names[END] = END
        return [names[token] for token in tokens]
