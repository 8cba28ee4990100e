"""Turns tasks, variants, seeds and settings into the runs to make."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import product
from typing import Any

from reverie.clients.bench.play import Conditions
from reverie.clients.bench.steps import Task
from reverie.clients.bench.variants import Variant, like
from reverie.substrate.errors import InvalidInput, LimitExceeded

MAX_RUNS = 100_000
CONDITIONS = asdict(Conditions(ticks=0))  # for their names and types


@dataclass(frozen=True)
class Run:
    """Everything that decides one result."""

    task: str
    variant: str
    seed: int
    options: dict[str, Any]
    parameters: dict[str, Any]
    conditions: Conditions

    def __hash__(self) -> int:
        return hash(repr(self))


@dataclass(frozen=True)
class Plan:
    """A setting is a variant's option, a task's parameter or a condition, and applies wherever it exists.

    `sweeps` gives several values for a setting. Every combination of them is run. None keeps the default.
    """

    tasks: Sequence[Task]
    variants: Sequence[Variant]
    seeds: int = 5
    settings: Mapping[str, Any] = field(default_factory=dict)
    sweeps: Mapping[str, Sequence[Any]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        known = set(CONDITIONS).union(*map(parameters_of, self.tasks), *(v.options for v in self.variants))
        for name in [*self.settings, *self.sweeps]:
            if name not in known:
                raise InvalidInput(
                    f"these tasks and variants have no setting {name!r}; they have {', '.join(sorted(known))}"
                )
            if name in self.settings and name in self.sweeps:
                raise InvalidInput(f"{name} is both set and swept")
        self.check_skills()
        count = len(self.tasks) * len(self.variants) * self.seeds
        for values in self.sweeps.values():
            count *= len(values)
        if count > MAX_RUNS:
            raise LimitExceeded(f"that makes {count:,} runs; the limit is {MAX_RUNS:,}")
        for task, variant, swept in product(self.tasks, self.variants, self.combinations()):
            self.first_run(task, variant, swept)  # refuses a bad value before anything starts

    def check_skills(self) -> None:
        for task in self.tasks:
            if not any(task.needs in variant.skills for variant in self.variants):
                raise InvalidInput(f"none of these variants can do {task.name}; add --variant default")
        for variant in self.variants:
            if not any(task.needs in variant.skills for task in self.tasks):
                raise InvalidInput(f"{variant.name} can do none of these tasks")

    def combinations(self) -> list[dict[str, Any]]:
        return [dict(zip(self.sweeps, values, strict=True)) for values in product(*self.sweeps.values())]

    def runs(self) -> list[Run]:
        """Each distinct run once: a sweep does not repeat the variants that it leaves unchanged."""
        cells = product(self.tasks, self.variants, self.combinations())
        return list(dict.fromkeys(run for cell in cells for run in self.runs_of(*cell)))

    def runs_of(self, task: Task, variant: Variant, swept: Mapping[str, Any]) -> list[Run]:
        if task.needs not in variant.skills:
            return []
        first = self.first_run(task, variant, swept)
        return [replace(first, seed=seed) for seed in range(self.seeds)]

    def first_run(self, task: Task, variant: Variant, swept: Mapping[str, Any]) -> Run:
        settings = {**task.options, **self.settings, **swept}

        def among(names: Mapping[str, Any]) -> dict[str, Any]:
            return {name: settings[name] for name in names if settings.get(name) is not None}

        options = variant.checked(among(variant.options))
        parameters = {**task.parameters, **like(parameters_of(task), among(parameters_of(task)))}
        conditions = Conditions(**like(CONDITIONS, among(CONDITIONS)))
        if conditions.ticks is None and not variant.dreams:
            conditions = replace(conditions, ticks=0)
        return Run(task.name, variant.name, 0, options, parameters, conditions)


def parameters_of(task: Task) -> dict[str, Any]:
    return {**task.parameters, **({task.curve[0]: task.curve[1][-1]} if task.curve else {})}
