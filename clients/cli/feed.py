"""The feed command."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from reverie.clients.cli.common import HeartbeatOption, LinkOption, NotifyFromOption, NotifyOption
from reverie.clients.formats.tables.options import TableOptions
from reverie.clients.location import Location
from reverie.clients.terminal import note


def _option(name: str, metavar: str | None, description: str) -> Any:
    return typer.Option(name, metavar=metavar, help=description, show_default=False)


def feed(
    location: Location,
    files: Annotated[
        list[str],
        typer.Argument(
            metavar="FILE...",
            help="Files, folders, globs, - for standard input, or an otlp:// or kafka:// URL.",
        ),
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
        str | None,
        _option("--tokens", "KIND", "Cut text as log, lines, words or chars. Default: by its content."),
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
        _option("--attribute", "COLUMN", "Tables: use this column, though it would be left out. Repeatable."),
    ] = None,
    ignore: Annotated[
        list[str] | None, _option("--ignore", "COLUMN", "Tables: leave this column out. Repeatable.")
    ] = None,
    date_order: Annotated[
        Literal["day-first", "month-first"] | None,
        _option("--date-order", None, "Tables: how to read 01/02/2026."),
    ] = None,
    deadline: Annotated[
        str | None, _option("--deadline", "COLUMN", "Tables: when each key should have ended.")
    ] = None,
    time_zone: Annotated[
        str | None, _option("--time-zone", "ZONE", "The zone of times that state none. Default: UTC.")
    ] = None,
    service: Annotated[
        list[str] | None,
        _option("--service", "NAME=GLOB", "These files are instances of one service. Repeatable."),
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
    relearn: Annotated[
        bool, _option("--relearn", None, "Replace what was learned, if this feed succeeds.")
    ] = False,
    alert_budget: Annotated[
        str | None,
        _option("--alert-budget", "SHARE", "Share of normal tokens that may alert. Default: 1/10000."),
    ] = None,
    key_alert_budget: Annotated[
        str | None,
        _option("--key-alert-budget", "SHARE", "The same for keys. Default: 50 times that share."),
    ] = None,
    memory_mb: Annotated[int | None, _option("--memory-mb", "MB", "The cap on memory. Default: 256.")] = None,
    json: Annotated[bool, _option("--json", None, "Print a JSON object for each token.")] = False,
    alerts_only: Annotated[bool, _option("--alerts-only", None, "Print nothing but alerts.")] = False,
    report: Annotated[Path | None, _option("--report", "FILE.html", "Write a page about the run.")] = None,
    within: Annotated[
        str | None,
        _option("--within", "DURATION", "The report ranks open keys by their risk of not ending this soon."),
    ] = None,
    output: Annotated[Path | None, _option("--output", "FILE.csv", "Write each token's scores.")] = None,
    key_output: Annotated[
        Path | None, _option("--key-output", "FILE.csv", "Write each key's score, oddest first.")
    ] = None,
    notify: NotifyOption = None,
    notify_from: NotifyFromOption = "warning",
    heartbeat: HeartbeatOption = None,
    link: LinkOption = None,
    tls_cert: Annotated[Path | None, _option("--tls-cert", "FILE", "OTLP: a PEM certificate chain.")] = None,
    tls_key: Annotated[Path | None, _option("--tls-key", "FILE", "OTLP: its PEM private key.")] = None,
    allow_plaintext: Annotated[
        bool, _option("--allow-plaintext", None, "OTLP: answer other machines without TLS.")
    ] = False,
    kafka_config: Annotated[
        Path | None, _option("--kafka-config", "FILE", "Kafka: SASL, TLS and other settings.")
    ] = None,
) -> int:
    """Learn from logs, tables or text, and print the alerts."""
    from reverie.clients.blocks import NetworkOptions
    from reverie.clients.feed import session
    from reverie.clients.feed.messages import is_url
    from reverie.clients.feed.options import InputOptions, Learning, Showing, substrate_options
    from reverie.clients.feed.plan import InputPlan
    from reverie.clients.feed.target import Target
    from reverie.clients.sinks.display import nearby
    from reverie.clients.sinks.notifier import Notifier, Notifying
    from reverie.clients.sources.files import EditedFile
    from reverie.clients.sources.streams import is_pipe

    if no_learn and (normal or relearn):
        raise typer.BadParameter(f"--no-learn cannot go with {'--normal' if normal else '--relearn'}")
    columns = tuple(end_token or ()), open_within, tuple(attribute or ()), tuple(ignore or ())
    table = TableOptions(table_format, key, token, time_column, *columns, date_order, deadline, time_zone)
    network = NetworkOptions(location.folder, tls_cert, tls_key, allow_plaintext, kafka_config)
    reading = InputOptions(
        tokens,
        tuple(mask or ()),
        key_pattern,
        table,
        follow,
        encoding,
        network,
        tuple(service or ()),
        time_zone,
    )
    options = substrate_options(alert_budget, key_alert_budget, key_timeout, memory_mb)
    learning = Learning(not no_learn, normal, again)
    showing = Showing(json, alerts_only, report, output, key_output, within)
    live = follow or any(is_url(name) or (is_pipe(name) and not Path(name).is_dir()) for name in files)

    notifying = Notifying(notify or (), notify_from, heartbeat, link)
    folder = location.folder / "notified"
    is_stored = bool(substrate and learning.learn)
    with (
        Notifier(notifying, substrate or "feed", folder if is_stored else None, note, relearn) as notifier,
        Target(location, substrate, learning.learn, relearn, options, live) as target,
        InputPlan(files, reading, target.settings, lambda message: note(nearby(message))) as plan,
        session.open_sinks(showing, plan.inputs) as sinks,
    ):
        try:
            return session.run(target, plan, learning, showing, sinks, notifier)
        except EditedFile as error:
            offer = "--relearn learns it afresh, in place of all else; --again learns all of it on top"
            raise EditedFile(f"{error}. {offer}") from None
