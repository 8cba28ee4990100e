"""What came of a plan's runs, and their summary over seeds."""

import platform
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from importlib import metadata
from itertools import product
from typing import Any, NamedTuple

from reverie.clients.bench.intervals import Estimate, estimate
from reverie.clients.bench.plan import Plan, Run
from reverie.clients.bench.play import Measurement, Outcome
from reverie.clients.bench.steps import Task
from reverie.substrate.snapshot import ENGINE_VERSION


@dataclass(frozen=True)
class Result:
    outcome: Outcome | None  # None if the run failed
    error: str | None = None  # in one line, with its place
    trace: str = ""
    digest: str | None = None  # of the substrate, at the end of the run
    host: dict[str, Any] = field(default_factory=dict, compare=False)  # where it ran, and for how long


class Failed(NamedTuple):
    """Stands in place of an estimate: a mean of the surviving seeds could mislead."""

    runs: int


@dataclass
class Row:
    """One measure of one task, under one combination of swept settings."""

    task: str
    measure: str
    unit: str
    swept: dict[str, Any]
    point: int | None  # its place on the task's curve
    final: bool  # it is the curve's last point, or there is no curve
    cells: dict[str, Estimate | Failed]  # by variant


@dataclass(frozen=True)
class Results:
    plan: Plan
    by_run: Mapping[Run, Result]

    def failures(self) -> dict[Run, str]:
        return {run: error for run in self.plan.runs() if (error := self.by_run[run].error)}

    def rows(self) -> list[Row]:
        return [row for task in self.plan.tasks for row in self.rows_of(task)]

    def rows_of(self, task: Task) -> Iterator[Row]:
        failed: dict[tuple[int, str], Failed] = {}
        found: dict[tuple[str, str, int | None], dict[tuple[int, str], list[Measurement]]] = {}
        combinations = list(enumerate(self.plan.combinations()))
        for (number, swept), variant in product(combinations, self.plan.variants):
            outcomes = [self.by_run[run].outcome for run in self.plan.runs_of(task, variant, swept)]
            if None in outcomes:
                failed[number, variant.name] = Failed(outcomes.count(None))
            for m in (m for outcome in outcomes if outcome for m in outcome.measurements):
                found.setdefault((m.name, m.unit, m.point), {}).setdefault((number, variant.name), []).append(
                    m
                )
        for (measure, unit, point), seeds in (found or {("", "", None): {}}).items():
            for number, swept in combinations:
                cells: dict[str, Estimate | Failed] = {
                    variant.name: failed.get(cell) or estimate(seeds[cell])
                    for variant in self.plan.variants
                    if (cell := (number, variant.name)) in failed or cell in seeds
                }
                final = point is None or task.curve is None or point == task.curve[1][-1]
                yield Row(task.name, measure, unit, swept, point, final, cells)

    def as_json(self) -> dict[str, Any]:
        return {
            "versions": versions(),
            "runs": [run_object(run, self.by_run[run]) for run in self.plan.runs()],
            "summary": [
                {
                    **{name: getattr(row, name) for name in ("task", "measure", "unit", "swept", "point")},
                    "variant": variant,
                    **({"failed": cell.runs} if isinstance(cell, Failed) else cell._asdict()),
                }
                for row in self.rows()
                for variant, cell in row.cells.items()
            ],
        }


def run_object(run: Run, result: Result) -> dict[str, Any]:
    if result.outcome is None:
        failure = {"status": "failed", "error": result.error, "traceback": result.trace}
        return {**asdict(run), **failure, "host": result.host}
    return {
        **asdict(run),
        "status": "done",
        "measurements": [{**asdict(m), "value": m.value} for m in result.outcome.measurements],
        "dream_ticks": result.outcome.dream_ticks,
        "digest": result.digest,
        "host": {**result.host, "dream_seconds": round(result.outcome.dream_seconds, 3)},
    }


def versions() -> dict[str, str]:
    found = {"engine": str(ENGINE_VERSION), "python": platform.python_version()}
    for package in ("reverie-substrate", "numpy", "numba", "ray", "jax", "optax", "vowpalwabbit", "lightgbm"):
        with suppress(metadata.PackageNotFoundError):
            found[package] = metadata.version(package)
    return found
