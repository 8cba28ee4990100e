"""Results as tables of text, for the terminal and the report alike."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from reverie.clients.bench.intervals import Estimate
from reverie.clients.bench.results import Failed, Results, Row
from reverie.clients.blocks import counted

UNIT_TEXTS = {"percent": "accuracy in percent", "bits": "bits for each token"}
_DIGITS = {"percent": 1, "seconds": 1, "number": 2}  # the rest have 3


@dataclass(frozen=True)
class Grid:
    title: str
    variants: list[str]
    rows: list[tuple[str, list[tuple[str, str]]]]  # a label, and each variant's mean and interval


def main_grid(results: Results) -> Grid:
    rows = [row for row in results.rows() if row.final]
    units = {row.unit for row in rows if row.unit}
    what = " or ".join(text for unit, text in UNIT_TEXTS.items() if unit in units)
    what = what if units <= UNIT_TEXTS.keys() else ""  # the other measures name their own units
    title = f"Mean {what or 'result'} over {counted(results.plan.seeds, 'seed')}, with 95% intervals"
    return grid(results, title, ((label(row), row) for row in rows))


def curve_grids(results: Results) -> list[Grid]:
    return [
        grid(
            results,
            f"Learning curve of {task.name}",
            ((label(row, **{task.curve[0]: row.point}), row) for row in rows),
        )
        for task in results.plan.tasks
        if task.curve and (rows := [row for row in results.rows_of(task) if row.point is not None])
    ]


def grid(results: Results, title: str, rows: Iterable[tuple[str, Row]]) -> Grid:
    variants = [variant.name for variant in results.plan.variants]
    return Grid(
        title,
        variants,
        [(text, [cell_text(row.cells.get(name), row.unit) for name in variants]) for text, row in rows],
    )


def name_of(row: Row) -> str:
    return row.task if row.measure in ("accuracy", "") else f"{row.task} {row.measure}"


def label(row: Row, **more: Any) -> str:
    return " ".join([name_of(row), *settings_text({**row.swept, **more})])


def settings_text(settings: dict[str, Any]) -> list[str]:
    return [f"{name}={'default' if value is None else json.dumps(value)}" for name, value in settings.items()]


def cell_text(cell: Estimate | Failed | None, unit: str) -> tuple[str, str]:
    if cell is None:
        return "", ""
    if isinstance(cell, Failed):
        return "failed", counted(cell.runs, "run")
    digits = _DIGITS.get(unit, 3)
    interval = "" if cell.low is None else f"{cell.low:.{digits}f}-{cell.high:.{digits}f}"
    return f"{cell.mean:.{digits}f}", interval.replace("100.0", "100") if unit == "percent" else interval
