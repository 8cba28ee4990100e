"""Reads the names and settings that a user types."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from reverie.clients.bench import files, incidents, odd_cases, on_call, own, series, timed
from reverie.clients.bench.steps import Task
from reverie.clients.bench.tasks import CORE_TASKS, TASKS
from reverie.clients.bench.variants import USUAL_VARIANTS, VARIANTS, Variant, missing
from reverie.clients.bench.weeks.task import WEEKS
from reverie.substrate.errors import InvalidInput

FILE_TASKS: dict[str, Callable[[Path], list[Task]]] = {
    "text": files.text_tasks,
    "events": files.events_tasks,
    "next-item": files.next_item_tasks,
    "timed": timed.timed_tasks,
    "forecasts": timed.forecasts_tasks,
    "deadlines": timed.deadlines_tasks,
    "odd-cases": odd_cases.odd_cases_tasks,
    "incidents": incidents.incidents_tasks,
    "calm": incidents.calm_tasks,
    "series": series.series_tasks,
    "on-call": on_call.on_call_tasks,
}
NAMED_TASKS = {**TASKS, WEEKS.name: WEEKS}


def choose_tasks(names: Sequence[str]) -> list[Task]:
    chosen = [task for name in names for task in tasks_named(name)] or CORE_TASKS
    return list({task.name: task for task in chosen}.values())


def tasks_named(name: str) -> list[Task]:
    """One task, a whole family such as `tables`, a file's such as `text:book.txt`, or a module's."""
    family, _, member = name.partition(":")
    if family in FILE_TASKS:
        if not member:
            raise InvalidInput(f"name the file to stream, as in --task {family}:FILE")
        return FILE_TASKS[family](Path(member).expanduser())
    if found := [task for task in NAMED_TASKS.values() if name in (task.name, task.name.partition(":")[0])]:
        return found
    near = [known for known in NAMED_TASKS if known.startswith(f"{family}:")]
    if member and not near and own.is_module(family):
        return [own.own_task(name)]
    every = [
        *dict.fromkeys(known.partition(":")[0] for known in NAMED_TASKS),
        *(f"{f}:FILE" for f in FILE_TASKS),
    ]
    raise InvalidInput(f"there is no task {name!r}; choose from {', '.join(near or [*every, own.FORM])}")


def usual_variants(tasks: Sequence[Task]) -> list[str]:
    """Some may not be installed."""
    return [name for name in VARIANTS if any(name in USUAL_VARIANTS[task.needs] for task in tasks)]


def choose_variants(names: Sequence[str], tasks: Sequence[Task] = CORE_TASKS) -> list[Variant]:
    names = names or [name for name in usual_variants(tasks) if not missing(name)]
    return [variant_named(name) for name in dict.fromkeys(names)]


def variant_named(name: str) -> Variant:
    module, _, member = name.partition(":")
    if member and own.is_module(module):
        return own.own_variant(name)
    if name not in VARIANTS:
        raise InvalidInput(f"there is no variant {name!r}; choose from {', '.join(VARIANTS)}, {own.FORM}")
    if advice := missing(name):
        raise InvalidInput(advice)
    return VARIANTS[name]


def read_settings(texts: Sequence[str]) -> dict[str, Any]:
    return {name: read_value(value) for name, value in assignments(texts).items()}


def read_sweeps(texts: Sequence[str]) -> dict[str, list[Any]]:
    return {
        name: [read_value(value) for value in dict.fromkeys(values.split(","))]
        for name, values in assignments(texts).items()
    }


def assignments(texts: Sequence[str]) -> dict[str, str]:
    found = {}
    for text in texts:
        name, _, value = text.partition("=")
        name = name.strip().replace("-", "_")
        if not name or not value:
            raise InvalidInput(f"write a setting as NAME=VALUE, not {text!r}")
        if name in found:
            raise InvalidInput(f"{name} is given twice; to compare values, use --sweep {name}=A,B")
        found[name] = value
    return found


def read_value(text: str) -> Any:
    try:
        return json.loads(text.lower().replace("default", "null"))
    except ValueError:
        return text.strip()
