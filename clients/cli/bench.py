"""`reverie bench`."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from reverie.clients.terminal import note, printable

if TYPE_CHECKING:
    from reverie.clients.bench.tabulate import Grid

SHOWN_FAILURES = 10


def bench(
    variant: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="frozen, lru, full, worth, default, ngram, transformer, vw, percentiles, lightgbm, grep, "
            "or your own MODULE:CLASS. Default: those that suit the tasks.",
        ),
    ] = None,
    task: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="Default: recall, heldout, cycle, retention and adaptation. "
            "Also tables, binding, skip, drift, flood, far-cue, loose, classes, inverse, nested, spread "
            "and weeks; text, events, next-item, timed, forecasts, deadlines, "
            "odd-cases, incidents, calm, series and on-call, each with :FILE or :FOLDER; "
            "or your own MODULE:NAME.",
        ),
    ] = None,
    seeds: Annotated[int, typer.Option(min=1, help="Runs of each task and variant.")] = 5,
    settings: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            metavar="NAME=VALUE",
            help="A variant's option, a task's parameter, or ticks, rename or observe_probes.",
        ),
    ] = None,
    sweep: Annotated[
        list[str] | None, typer.Option(metavar="NAME=A,B,...", help="Run each of these values of a setting.")
    ] = None,
    workers: Annotated[
        int | None,
        typer.Option(min=0, max=1000, help="Runs at once. Default: one a core. 0 runs here, without Ray."),
    ] = None,
    ray_address: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Ray cluster, not an embedded one.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print every run's result as JSON.")] = False,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", dir_okay=False, help="Also write a page with charts.")
    ] = None,
) -> None:
    """Measure the presets and baselines on the benchmark's tasks."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    from reverie.clients.bench import choose, tabulate
    from reverie.clients.bench.plan import Plan
    from reverie.clients.bench.report import write_report
    from reverie.clients.bench.runner import run_plan
    from reverie.clients.bench.variants import missing
    from reverie.clients.output import check_writable
    from reverie.substrate.errors import InvalidInput

    if ray_address and workers == 0:
        raise InvalidInput("--workers 0 runs without Ray, so it cannot go with --ray-address")
    if report:
        check_writable(report)
    tasks = choose.choose_tasks(task or [])
    plan = Plan(
        tasks,
        choose.choose_variants(variant or [], tasks),
        seeds,
        choose.read_settings(settings or []),
        choose.read_sweeps(sweep or []),
    )
    with Progress(
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,  # Ray would keep rich's stand-ins, and write to them at exit
        redirect_stderr=False,
        disable=not sys.stderr.isatty(),
    ) as bar:
        runs = bar.add_task("Runs", total=len(plan.runs()))
        results = run_plan(plan, ray_address, workers, lambda: bar.advance(runs))

    if as_json:
        print(json.dumps(results.as_json(), indent=2))
    else:
        for grid in [*([] if plan.sweeps else tabulate.curve_grids(results)), tabulate.main_grid(results)]:
            show(grid)
    if report:
        write_report(report, results)
    for advice in () if variant else filter(None, map(missing, choose.usual_variants(tasks))):
        note(advice)
    if failures := results.failures():
        for line in results.by_run[next(iter(failures))].trace.splitlines():
            note(line)
        for run, error in list(failures.items())[:SHOWN_FAILURES]:
            note(f"failed: {run.task}, {run.variant}, seed {run.seed}: {error}")
        raise typer.Exit(1)


def show(grid: "Grid") -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    headings = (Column(Text(name), justify="right") for name in grid.variants)
    table = Table("", *headings, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for label, cells in grid.rows:
        texts = (
            Text.assemble((mean, "bold"), (interval and f"\n{interval}", "dim")) for mean, interval in cells
        )
        table.add_row(Text(printable(label)), *texts)
    console = Console(width=1000)  # a narrow terminal may wrap the table, but no figure is cut short
    console.print(Text(printable(grid.title)), table)
