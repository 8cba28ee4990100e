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
    HeartbeatOption,
    JsonOption,
    LinkOption,
    NotifyFromOption,
    NotifyOption,
    SubstrateOption,
)
from reverie.clients.location import Location, open_hosted, open_substrate
from reverie.clients.terminal import note, print_json

if TYPE_CHECKING:
    from reverie.clients.feed.line_finder import LineFinder
    from reverie.clients.sinks.notifier import Notifier
    from reverie.substrate import Alert, NamedSubstrate
    from reverie.substrate.alerts.tail import News
    from reverie.substrate.results import Changes

POLL_SECONDS = 0.25
QUOTE_SECONDS = 2.0
_ALERTS_LISTED = 10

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
    notify_from: NotifyFromOption = "warning",
    heartbeat: HeartbeatOption = None,
    link: LinkOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show the stored incidents, oldest first. With --follow, also each opening, growth and ending."""
    from reverie.clients.sinks.bulletin import Bulletin
    from reverie.clients.sinks.display import KnownAlerts, incident_object
    from reverie.clients.sinks.notifier import Notifier, Notifying

    known, notifying = KnownAlerts(), Notifying(notify or (), notify_from, heartbeat, link)
    finder: LineFinder  # a reset may bring another
    name, bulletin = location.choose(substrate), Bulletin(lambda alert: finder.text(alert), live=True)
    with (
        Notifier(notifying, name, location.folder / "notified", note) as notifier,
        suppress(KeyboardInterrupt),
    ):
        for news, finder in _news(location, name, follow, after, "incidents", notifier):  # noqa: B007
            after = 0 if news.was_reset else after
            news = news._replace(
                raised=[alert for alert in news.raised if alert.incident > after],
                incidents=[each for each in news.incidents if each.id > after],
                updates=[update for update in news.updates if update.incident.id > after],
            )
            if as_json:
                known.add(news)
                updated = [update.incident for update in news.updates]
                latest = {each.id: each for each in updated}
                for each in *updated, *(each for each in news.incidents if each != latest.get(each.id)):
                    print_json(incident_object(each, known.of(each)))
            else:
                bulletin.add(news)
                for text in bulletin.due(everything=not follow):
                    print(text)


def _news(
    location: Location,
    substrate: str | None,
    follow: bool,
    after: int,
    what: str,
    notifier: Notifier | None = None,
) -> Iterator[tuple[News, LineFinder]]:
    """It outlasts every change of owner, and never keeps the substrate from a feeder that wants it."""
    from reverie.clients.feed.line_finder import LineFinder
    from reverie.protos.errors import Unavailable
    from reverie.substrate.alerts.tail import AlertTail, News
    from reverie.substrate.errors import NotFound
    from reverie.substrate.storage.errors import InUse

    def read(opened: NamedSubstrate, is_being_fed: bool) -> News:
        news = tail.news(opened)
        if notifier:
            with suppress(Unavailable):  # the news is still to be shown
                news = _once_quoted(opened, news) if is_being_fed else news
            with suppress(Unavailable):  # its hooks will ask again
                notifier.read(opened, news)
                notifier.beat()
        return news

    name, directory, tail, seen = location.choose(substrate), location.directory(), AlertTail(), None
    with open_substrate(location, name) as opened:
        news, finder, stats = read(opened, False), LineFinder(opened.tokeniser or {}), opened.stats()
    ids = [each.id for each in news.raised] if what == "alerts" else [each.id for each in news.incidents]
    if max(ids, default=0) <= after:
        note(f"No {what}." if stats.token_alerts_ready else f"No {what}: the substrate is still warming up.")
    yield news, finder
    while follow:
        sys.stdout.flush()
        time.sleep(POLL_SECONDS)
        news = News([], [], [], False)
        may_have_changed = (
            location.served() or directory.owner_address(name) or directory.revision(name) != seen
        )
        if may_have_changed or (notifier and notifier.wants_to_read):
            with suppress(Unavailable, InUse, NotFound), open_hosted(location, name) as (opened, host):
                while True:
                    if (news := read(opened, not host)).was_reset:
                        note("The substrate was reset, so ids start again.")
                        finder = LineFinder(opened.tokeniser or {})
                    if host:  # we hold its file, which a feeder may be waiting for
                        seen = directory.revision(name)
                        break
                    yield news, finder
                    sys.stdout.flush()
                    news = News([], [], [], False)
                    time.sleep(POLL_SECONDS)
        elif notifier:
            notifier.beat()
        yield news, finder


def _once_quoted(opened: NamedSubstrate, news: News) -> News:
    """A feed quotes its lines just after their commit, so it is given a moment to do that."""
    from reverie.substrate.alerts.tail import read_outbox

    deadline = time.monotonic() + QUOTE_SECONDS
    while time.monotonic() < deadline and any(
        not line.quoted for update in news.updates for line in update.incident.lines
    ):
        time.sleep(POLL_SECONDS)
        updates = list(read_outbox(opened, news.updates[0].number - 1, news.last_update))
        news = news._replace(updates=updates or news.updates)
        news = news.with_quotes(line for each in updates for line in each.incident.lines if line.quoted)
    return news


def accept(
    location: Location,
    ids: Annotated[
        list[int] | None, typer.Argument(metavar="ID", help="As shown by `reverie alerts`.")
    ] = None,
    incident: Annotated[
        bool, typer.Option("--incident", "-i", help="The ids are those of incidents.")
    ] = False,
    undo: Annotated[
        bool, typer.Option("--undo", help="Take an acceptance back. With no id, the latest one.")
    ] = False,
    substrate: SubstrateOption = None,
) -> None:
    """Say that what these alerts saw is normal."""
    from reverie.substrate.errors import NotFound

    if not (ids or undo):
        raise typer.BadParameter("Missing argument: give the ids to accept")
    name, ids = location.choose(substrate), list(dict.fromkeys(ids or ()))
    with open_substrate(location, name) as opened:
        log = opened.changes()
        alerts, incidents = {each.id: each for each in log.alerts}, {each.id: each for each in log.incidents}
        if missing := set(ids) - set(incidents if incident else alerts):
            noun, verb = "incident" if incident else "alert", "undone" if undo else "accepted"
            raise NotFound(f"substrate '{name}' has no {noun} {min(missing)}, so nothing was {verb}")
        if undo:
            _undo(opened, log, ids if incident else [alerts[number].incident for number in ids])
            return
        for number in ids:
            if incident:
                opened.accept_incident(number)
                note(f"Accepted incident {number}. These no longer alert, unless they get worse:")
                _list_alerts(log, number)
            else:
                opened.accept(number)
                note(f"Accepted alert {number}. This no longer alerts, unless it gets worse:")
                note(_in_brief(alerts[number]))
        given = f"{'--incident ' * incident}{' '.join(map(str, ids))}"
        note(f"To take that back: reverie accept --substrate {name} --undo {given}")


def _undo(opened: NamedSubstrate, log: Changes, ids: list[int]) -> None:
    """An acceptance is taken back for a whole incident, though it was made for one of its alerts."""
    from reverie.substrate.errors import InvalidInput

    accepted = {each.id: each.revision for each in log.incidents if each.accepted}
    accepted |= {each.incident: each.revision for each in log.alerts if each.accepted and each.incident}
    if not accepted:
        raise InvalidInput(f"substrate '{opened.name}' has no accepted incident, so nothing was undone")
    if others := set(ids) - set(accepted):
        raise InvalidInput(f"incident {min(others)} has not been accepted, so nothing was undone")
    for number in dict.fromkeys(ids) or [max(accepted, key=accepted.__getitem__)]:
        opened.undo_accept(number)
        note(f"Incident {number} is no longer accepted. These alert again:")
        _list_alerts(log, number)


def _list_alerts(log: Changes, incident_id: int) -> None:
    members = [alert for alert in log.alerts if alert.incident == incident_id]
    for alert in members[:_ALERTS_LISTED]:
        note(_in_brief(alert))
    if len(members) > _ALERTS_LISTED:
        note(f"  and {len(members) - _ALERTS_LISTED:,} more")


def _in_brief(alert: Alert) -> str:
    from reverie.clients.sinks.display import nearby, shown

    reason = nearby(alert.reason)
    if alert.kind in ("token", "key") and (token := shown(alert.token)) not in reason:
        reason = f"{token}: {reason}"
    return f"  {reason}"
