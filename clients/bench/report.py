"""One self-contained HTML page: the table, learning curves and sweeps."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from markupsafe import Markup

from reverie.clients.bench.intervals import Estimate
from reverie.clients.bench.results import Results, Row, versions
from reverie.clients.bench.tabulate import UNIT_TEXTS, curve_grids, label, main_grid, name_of, settings_text
from reverie.clients.web.charts import Series, line_chart
from reverie.clients.web.page import write_page


class Figure(NamedTuple):
    title: str
    chart: Markup


def write_report(path: Path, results: Results) -> None:
    write_page(
        path,
        "bench/report.html.jinja",
        table=main_grid(results),
        curves=list(curve_figures(results)),
        curve_tables=curve_grids(results),
        sweeps=list(sweep_figures(results)),
        failures=results.failures(),
        settings=settings_text(dict(results.plan.settings)),
        versions=versions(),
    )


def curve_figures(results: Results) -> Iterator[Figure]:
    for task in results.plan.tasks:
        if task.curve:
            rows = results.rows_of(task)
            yield from figures(task.curve[0], ((label(row), row.point, row) for row in rows))


def sweep_figures(results: Results) -> Iterator[Figure]:
    """A chart for each swept number. A sweep of anything else is plain enough in the table."""
    rows = [row for row in results.rows() if row.final]
    for name, values in results.plan.sweeps.items():
        if all(type(value) in (int, float) for value in values):
            yield from figures(name, ((without(row, name), row.swept[name], row) for row in rows))


def without(row: Row, setting: str) -> str:
    others = {name: value for name, value in row.swept.items() if name != setting}
    return " ".join([name_of(row), *settings_text(others)])


def figures(x_label: str, placed: Iterable[tuple[str, Any, Row]]) -> Iterator[Figure]:
    """Draw each (title, x, row) on the chart of that title."""
    charts: dict[str, dict[float, Row]] = {}
    for title, x, row in placed:
        if x is not None:
            charts.setdefault(title, {})[x] = row
    for title, by_x in charts.items():
        rows = sorted(by_x.items())
        percent = rows[0][1].unit == "percent"
        lines = [series(variant, rows, 0.01 if percent else 1) for variant in rows[0][1].cells]
        log_x = max(by_x) >= 8 * min(by_x) > 0
        y_label = UNIT_TEXTS.get(rows[0][1].unit, rows[0][1].measure)
        yield Figure(title, line_chart(lines, x_label=x_label, y_label=y_label, log_x=log_x, percent=percent))


def series(variant: str, rows: Sequence[tuple[float, Row]], scale: float) -> Series:
    cells = {x: cell for x, row in rows if isinstance(cell := row.cells.get(variant), Estimate)}
    mean, low, high = (
        [scale * (cell.mean if (end := cell[at]) is None else end) for cell in cells.values()]
        for at in range(3)
    )
    return Series(variant, list(cells), mean, low, high)
