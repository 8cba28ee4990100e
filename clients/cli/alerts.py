"""reverie alerts, incidents and accept: read the alert log, and say what is normal."""

from __future__ import annotations

import json
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from reverie.clients.cli.common import (
    JsonOption,
    NotifyOption,
    SubstrateOption,
)
from reverie.clients.location import Location, open_hosted, open_substrate
from reverie.clients.terminal import note, print_json

if TYPE_CHECKING:
    from reverie.clients.feed.line_finder import LineFinder
    from reverie.substrate.alerts.tail import News

POLL_SECONDS = 0.25

FollowOption = Annotated[bool, typer.Option("--follow", "-f", help="Keep showing what is new.")]


def alerts(
    location: Location,
    substrate: SubstrateOption = None,
    after: Annotated[int, typer.Option(metavar="ID", min=0, help="Only alerts after this one.")] = 0,
    follow: FollowOption = False,
    as_json: JsonOption = False,
) -> None:
    """Show the stored alerts, oldest first."""
    from reverie.clients.sinks.display import alert_object, format_alert

    with suppress(KeyboardInterrupt):
        for news, finder in _news(location, substrate, follow, after, "alerts"):
            after = 0 if news.was_reset else after
            for alert in (each for each in news.raised if each.id > after):
                text = finder.text(alert)
                print(json.dumps(alert_object(alert, text)) if as_json else format_alert(alert, text))


def incidents(
    location: Location,
    substrate: SubstrateOption = None,
    after: Annotated[int, typer.Option(metavar="ID", min=0, help="Only incidents after this one.")] = 0,
    follow: FollowOption = False,
    notify: NotifyOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show the stored incidents, oldest first. With --follow, also each opening, growth and ending."""
    from reverie.clients.sinks.bulletin import Bulletin
    from reverie.clients.sinks.display import IncidentObjects
    from reverie.clients.sinks.notifier import Notifier

    objects = IncidentObjects()
    finder: LineFinder  # a reset may bring another
    name, bulletin = location.choose(substrate), Bulletin(lambda alert: finder.text(alert), live=True)
    with (
        Notifier(notify or (), name, location.folder / "notified", note) as notifier,
        suppress(KeyboardInterrupt),
    ):
        for news, finder in _news(location, name, follow, after, "incidents"):  # noqa: B007
            if news.life:
                notifier.add(news)
            after = 0 if news.was_reset else after
            raised = [alert for alert in news.raised if alert.incident > after]
            news = news._replace(
                raised=raised, incidents=[each for each in news.incidents if each.id > after]
            )
            if as_json:
                for each in objects.of(news):
                    print_json(each)
            else:
                bulletin.add(news)
                for text in bulletin.due(everything=not follow):
                    print(text)


def _news(
    location: Location, substrate: str | None, follow: bool, after: int, what: str
) -> Iterator[tuple[News, LineFinder]]:
    """It outlasts every change of owner, and never keeps the substrate from a feeder that wants it."""
    from reverie.clients.feed.line_finder import LineFinder
    from reverie.protos.errors import Unavailable
    from reverie.substrate.alerts.tail import AlertTail, News
    from reverie.substrate.errors import NotFound
    from reverie.substrate.storage.errors import InUse

    name, directory, tail, seen = location.choose(substrate), location.directory(), AlertTail(), None
    with open_substrate(location, name) as opened:
        news, finder, stats = tail.news(opened), LineFinder(opened.tokeniser or {}), opened.stats()
    ids = [each.id for each in news.raised] if what == "alerts" else [each.id for each in news.incidents]
    if max(ids, default=0) <= after:
        note(f"No {what}." if stats.token_alerts_ready else f"No {what}: the substrate is still warming up.")
    yield news, finder
    while follow:
        sys.stdout.flush()
        time.sleep(POLL_SECONDS)
        news = News([], [], [], False)
        if location.served() or directory.owner_address(name) or directory.revision(name) != seen:
            with suppress(Unavailable, InUse, NotFound), open_hosted(location, name) as (opened, host):
                while True:
                    if (news := tail.news(opened)).was_reset:
                        note("The substrate was reset, so ids start again.")
                        finder = LineFinder(opened.tokeniser or {})
                    if host:  # we hold its file, which a feeder may be waiting for
                        seen = directory.revision(name)
                        break
                    yield news, finder
                    sys.stdout.flush()
                    news = News([], [], [], False)
                    time.sleep(POLL_SECONDS)
        yield news, finder


def accept(
    location: Location,
    ids: Annotated[list[int], typer.Argument(metavar="ID", help="As shown by `reverie alerts`.")],
    incident: Annotated[
        bool, typer.Option("--incident", "-i", help="The ids are those of incidents.")
    ] = False,
    substrate: SubstrateOption = None,
) -> None:
    """Say that what these alerts saw is normal."""
    from reverie.substrate.errors import NotFound

    noun = "incident" if incident else "alert"
    name = location.choose(substrate)
    with open_substrate(location, name) as opened:
        stored = (
            [each.id for each in opened.incidents()] if incident else [each.id for each in opened.alerts()]
        )
        if missing := set(ids) - set(stored):
            raise NotFound(f"substrate '{name}' has no {noun} {min(missing)}, so nothing was accepted")
        for number in ids:
            (opened.accept_incident if incident else opened.accept)(number)
            note(f"Accepted {noun} {number}.")
