"""Reads the names and settings that a user types."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from reverie.clients.bench.files import FILE_TASKS
from reverie.clients.bench.steps import Task
from reverie.clients.bench.tasks import CORE_TASKS, TASKS
from reverie.clients.bench.variants import VARIANTS, Variant, has_transformer
from reverie.substrate.errors import InvalidInput

GET_TRANSFORMER = "the transformer column needs JAX: run pip install '.[transformer]' in Reverie's folder"


def choose_tasks(names: Sequence[str]) -> list[Task]:
    chosen = [task for name in names for task in tasks_named(name)] or CORE_TASKS
    return list({task.name: task for task in chosen}.values())


def tasks_named(name: str) -> list[Task]:
    """One task, a whole family such as `tables`, or a file's task such as `text:book.txt`."""
    family, _, member = name.partition(":")
    if family in FILE_TASKS:
        if not member:
            raise InvalidInput(f"name the file to stream, as in --task {family}:FILE")
        return [FILE_TASKS[family](Path(member).expanduser())]
    if found := [task for task in TASKS.values() if name in (task.name, task.name.partition(":")[0])]:
        return found
    near = [known for known in TASKS if known.startswith(f"{family}:")]
    every = [*dict.fromkeys(known.partition(":")[0] for known in TASKS), *(f"{f}:FILE" for f in FILE_TASKS)]
    raise InvalidInput(f"there is no task {name!r}; choose from {', '.join(near or every)}")


def choose_variants(names: Sequence[str]) -> list[Variant]:
    for name in names:
        if name not in VARIANTS:
            raise InvalidInput(f"there is no variant {name!r}; choose from {', '.join(VARIANTS)}")
        if name == "transformer" and not has_transformer():
            raise InvalidInput(GET_TRANSFORMER)
    usable = [name for name in VARIANTS if name != "transformer" or has_transformer()]
    return [VARIANTS[name] for name in dict.fromkeys(names or usable)]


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
