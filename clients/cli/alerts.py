"""reverie alerts and accept: read the alert log, and say what is normal."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from reverie.clients.cli.common import (
    DataDirOption,
    JsonOption,
    Place,
    ServerOption,
    SubstrateOption,
    TlsCaOption,
    open_substrate,
)
from reverie.clients.cli.terminal import note, print_json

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
    from reverie.clients.feed.display import LineFinder, alert_object, format_alert

    finder = LineFinder()

    def show(alert: Alert) -> None:
        if as_json:
            print_json(alert_object(alert, finder.text(alert)))
        else:
            print(format_alert(alert, finder.text(alert)))

    place = Place(data_dir, server, tls_ca)
    name = place.choose(substrate)
    with open_substrate(place, name) as opened:
        found, stats = opened.alerts(after), opened.stats()
    for alert in found:
        show(alert)
    if not found and not as_json:
        note("No alerts." if stats.token_alerts_ready else "No alerts: the substrate is still warming up.")
    if follow:
        with suppress(KeyboardInterrupt):
            print(end="", flush=True)
            for alert in _follow(place, name, found[-1].id if found else after):
                show(alert)
                print(end="", flush=True)


def _follow(place: Place, name: str, after: int) -> Iterator[Alert]:
    """Outlasts every change of owner, and never keeps the substrate from a feeder that wants it."""
    from reverie.protos.errors import Unavailable
    from reverie.substrate.storage.errors import InUse
    from reverie.substrate.storage.stored import StoredSubstrate

    directory, seen, newest = place.directory(), None, 0
    while True:
        if place.served() or directory.owner_address(name) or directory.revision(name) != seen:
            with suppress(Unavailable, InUse), open_substrate(place, name) as opened:
                while True:
                    latest = opened.stats().last_alert_id
                    if latest < newest:
                        note("The substrate was reset, so alert ids start again.")
                        after = 0
                    newest = latest
                    for alert in opened.alerts(after) if latest > after else ():
                        after = alert.id
                        yield alert
                    if isinstance(opened, StoredSubstrate):
                        seen = directory.revision(name)
                        break
                    time.sleep(POLL_SECONDS)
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

    place = Place(data_dir, server, tls_ca)
    name = place.choose(substrate)
    with open_substrate(place, name) as opened:
        if missing := set(ids) - {alert.id for alert in opened.alerts()}:
            raise NotFound(f"substrate '{name}' has no alert {min(missing)}, so nothing was accepted")
        for alert_id in ids:
            opened.accept(alert_id)
            note(f"Accepted alert {alert_id}.")
