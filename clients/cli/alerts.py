"""reverie alerts and accept: read the alert log, and say what is normal."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from reverie.clients.cli.common import DataDirOption, JsonOption, ServerOption, SubstrateOption, TlsCaOption
from reverie.clients.location import Location, open_hosted, open_substrate
from reverie.clients.terminal import note, print_json

if TYPE_CHECKING:
    from reverie.substrate.results import Alert

POLL_SECONDS = 0.25


def alerts(
    substrate: SubstrateOption = None,
    after: Annotated[int, typer.Option(metavar="ID", min=0, help="Only alerts after this one.")] = 0,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Keep showing new alerts.")] = False,
    as_json: JsonOption = False,
    data_dir: DataDirOption = None,
    server: ServerOption = None,
    tls_ca: TlsCaOption = None,
) -> None:
    """Show the stored alerts, oldest first."""
    from reverie.clients.feed.line_finder import LineFinder
    from reverie.clients.sinks.display import alert_object, format_alert

    finder = LineFinder()

    def show(alert: Alert) -> None:
        if as_json:
            print_json(alert_object(alert, finder.text(alert)))
        else:
            print(format_alert(alert, finder.text(alert)))

    location = Location(data_dir, server, tls_ca)
    name = location.choose(substrate)
    with open_substrate(location, name) as opened:
        found, stats = opened.alerts(after), opened.stats()
    for alert in found:
        show(alert)
    if not found and not as_json:
        note("No alerts." if stats.token_alerts_ready else "No alerts: the substrate is still warming up.")
    if follow:
        with suppress(KeyboardInterrupt):
            print(end="", flush=True)
            for alert in _follow(location, name, found[-1].id if found else after):
                show(alert)
                print(end="", flush=True)


def _follow(location: Location, name: str, after: int) -> Iterator[Alert]:
    """Outlasts every change of owner, and never keeps the substrate from a feeder that wants it."""
    from reverie.protos.errors import Unavailable
    from reverie.substrate.alerts.tail import AlertTail
    from reverie.substrate.storage.errors import InUse

    directory, seen, tail = location.directory(), None, AlertTail(after)
    while True:
        if location.served() or directory.owner_address(name) or directory.revision(name) != seen:
            with suppress(Unavailable, InUse), open_hosted(location, name) as opened:
                yield from tail.news(opened.substrate).raised
                while not opened.host:  # another process has it, so nobody waits for us to let go
                    time.sleep(POLL_SECONDS)
                    yield from tail.news(opened.substrate).raised
                seen = directory.revision(name)
        time.sleep(POLL_SECONDS)


def accept(
    ids: Annotated[list[int], typer.Argument(metavar="ID", help="As shown by `reverie alerts`.")],
    substrate: SubstrateOption = None,
    data_dir: DataDirOption = None,
    server: ServerOption = None,
    tls_ca: TlsCaOption = None,
) -> None:
    """Say that what these alerts saw is normal."""
    from reverie.substrate.errors import NotFound

    location = Location(data_dir, server, tls_ca)
    name = location.choose(substrate)
    with open_substrate(location, name) as opened:
        if missing := set(ids) - {alert.id for alert in opened.alerts()}:
            raise NotFound(f"substrate '{name}' has no alert {min(missing)}, so nothing was accepted")
        for alert_id in ids:
            opened.accept(alert_id)
            note(f"Accepted alert {alert_id}.")
