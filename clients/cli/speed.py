"""`reverie speed`."""

import os
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from reverie.clients.terminal import note, print_json, print_table


class Section(StrEnum):
    library = "library"
    service = "service"
    commands = "commands"
    sources = "sources"
    first_run = "first-run"


def speed(
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[FILE]...", help="Tables of events, or texts. Default: made-up streams."),
    ] = None,
    only: Annotated[list[Section] | None, typer.Option(help="Time just this part. Default: all.")] = None,
    quick: Annotated[
        bool, typer.Option("--quick", help="Small inputs and one run each: a rough look.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print one object a line.")] = False,
) -> None:
    """Time Reverie beside Vowpal Wabbit, PPMd and a bare gRPC echo."""
    os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")  # it forks only to run another program
    from reverie.clients.speed import suite

    table = [["Measure", "Reverie", "Beside", "Ratio", ""]]
    for row in suite.run(files or [], only or list(Section), quick):
        if as_json:
            print_json(row._asdict() | {"ratio": row.ratio})
        else:
            note(f"Timed {row.measure}")
            table.append(row.cells())
    if not as_json:
        print_table(table, right=(1, 2, 3))
