"""The feed command."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from reverie.clients.cli.common import DataDirOption, ServerOption, TlsCaOption
from reverie.clients.feed.options import InputOptions, Learning, Showing
from reverie.clients.formats.tables.options import TableOptions
from reverie.clients.location import Location, Opened, Recipe, copy_substrate, open_hosted

if TYPE_CHECKING:
    from reverie.clients.feed.input import Input

DEFAULT_KEY_TIMEOUT_SECONDS = 300.0


def _option(name: str, metavar: str | None, description: str) -> Any:
    return typer.Option(name, metavar=metavar, help=description, show_default=False)


def feed(
    files: Annotated[
        list[str], typer.Argument(metavar="FILE...", help="Files to read, or - for standard input.")
    ],
    substrate: Annotated[
        str | None,
        typer.Option(
            "--substrate",
            "-s",
            metavar="NAME",
            help="A stored substrate, made if missing. Default: store nothing.",
        ),
    ] = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Keep reading as the files grow.")] = False,
    tokens: Annotated[
        Literal["log", "lines", "words", "chars"] | None,
        _option("--tokens", None, "How to cut text. Default: log for a log's name, else lines."),
    ] = None,
    mask: Annotated[list[str] | None, _option("--mask", "REGEX", "Logs: mask this too. Repeatable.")] = None,
    key_pattern: Annotated[
        str | None, _option("--key-pattern", "REGEX", "Logs: the line's key is this pattern's first group.")
    ] = None,
    key_timeout: Annotated[
        str | None,
        _option(
            "--key-timeout", "DURATION", "End keys quiet for this long; 0: never. Default for live logs: 5m."
        ),
    ] = None,
    table_format: Annotated[
        str | None,
        _option("--format", "NAME", "Tables: the format, if the name does not tell."),
    ] = None,
    key: Annotated[str | None, _option("--key", "COLUMN", "Tables: the keys, a+b to join, or none.")] = None,
    token: Annotated[str | None, _option("--token", "COLUMN", "Tables: the tokens, or a+b to join.")] = None,
    time_column: Annotated[
        str | None, _option("--time", "COLUMN", "Tables: what to sort by, or none.")
    ] = None,
    end_token: Annotated[
        list[str] | None,
        _option("--end-token", "TOKEN", "Tables: keys that stop here have finished. Repeatable."),
    ] = None,
    open_within: Annotated[
        str | None,
        _option("--open-within", "DURATION", "Tables: keys active this near the end are still running."),
    ] = None,
    attribute: Annotated[
        list[str] | None,
        _option(
            "--attribute", "COLUMN", "Tables: use this column, though it is fixed for a key. Repeatable."
        ),
    ] = None,
    ignore: Annotated[
        list[str] | None, _option("--ignore", "COLUMN", "Tables: leave this column out. Repeatable.")
    ] = None,
    date_order: Annotated[
        Literal["day-first", "month-first"] | None,
        _option("--date-order", None, "Tables: how to read 01/02/2026."),
    ] = None,
    encoding: Annotated[str, _option("--encoding", "NAME", "The encoding, if not UTF-8.")] = "utf-8",
    normal: Annotated[
        bool, _option("--normal", None, "Known-good history: it defines normal, and never alerts.")
    ] = False,
    no_learn: Annotated[
        bool, _option("--no-learn", None, "Only score: leave no trace in the substrate.")
    ] = False,
    again: Annotated[
        bool, _option("--again", None, "Learn the whole files, even what was learned before.")
    ] = False,
    relearn: Annotated[bool, _option("--relearn", None, "Empty the substrate first.")] = False,
    alert_budget: Annotated[
        str | None,
        _option("--alert-budget", "SHARE", "Share of normal tokens that may alert. Default: 1/10000."),
    ] = None,
    key_alert_budget: Annotated[
        str | None,
        _option("--key-alert-budget", "SHARE", "The same for keys. Default: 50 times that share."),
    ] = None,
    json: Annotated[bool, _option("--json", None, "Print a JSON object for each token.")] = False,
    alerts_only: Annotated[bool, _option("--alerts-only", None, "Print nothing but alerts.")] = False,
    report: Annotated[Path | None, _option("--report", "FILE.html", "Write a page about the run.")] = None,
    output: Annotated[Path | None, _option("--output", "FILE.csv", "Write each token's scores.")] = None,
    data_dir: DataDirOption = None,
    server: ServerOption = None,
    tls_ca: TlsCaOption = None,
) -> int:
    """Learn from logs, tables or text, and print the alerts."""
    from reverie.clients.feed import plan, session, settings
    from reverie.clients.sources.files import EditedFile

    if no_learn and (normal or relearn):
        raise typer.BadParameter(f"--no-learn cannot go with {'--normal' if normal else '--relearn'}")
    ends = tuple(end_token or ())
    table = TableOptions(
        table_format,
        key,
        token,
        time_column,
        ends,
        open_within,
        tuple(attribute or ()),
        tuple(ignore or ()),
        date_order,
    )
    planned = plan.plan(files, InputOptions(tokens, tuple(mask or ()), key_pattern, table, follow, encoding))
    options = settings.substrate_options(alert_budget, key_alert_budget, key_timeout)
    learning, showing = Learning(not no_learn, normal, again), Showing(json, alerts_only, report, output)
    location = Location(data_dir, server, tls_ca)
    with (
        session.open_sinks(showing, planned) as sinks,
        _target(location, substrate, planned, options, learning.learn, relearn) as target,
    ):
        try:
            return session.run(target, planned, learning, showing, sinks, bool(substrate and learning.learn))
        except EditedFile as error:
            offer = "--relearn empties the substrate and learns afresh; --again learns all of it on top"
            raise EditedFile(f"{error}. {offer}") from None


@contextmanager
def _target(
    location: Location,
    name: str | None,
    inputs: list[Input],
    options: dict[str, Any],
    learn: bool,
    relearn: bool,
) -> Iterator[Opened]:
    """The substrate to feed, with its tokeniser checked and its options set."""
    from reverie.services.hosting.host import Host
    from reverie.substrate import Substrate
    from reverie.substrate.storage.stored import StoredSubstrate

    live, settings = inputs[-1].live, inputs[0].format.settings
    with ExitStack() as stack:
        if name and learn:
            opened = stack.enter_context(open_hosted(location, name, Recipe(options=options), share=live))
        else:
            substrate = copy_substrate(location, name, settings) if name else Substrate(**options)
            stored = StoredSubstrate.in_memory(name or "feed", substrate, time.monotonic)
            opened = Opened(stored, Host(stored))
        target = opened.substrate
        if relearn:
            for each in inputs:
                each.check()  # so that a mistake does not cost what was learned
            target.reset()
        target.use_tokeniser(settings)
        if live and "key-pattern" in settings and not target.options["key_timeout_seconds"]:
            options = {"key_timeout_seconds": DEFAULT_KEY_TIMEOUT_SECONDS} | options
        if options:
            target.configure(**options)
        yield opened
