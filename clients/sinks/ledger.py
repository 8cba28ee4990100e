"""What one hook has heard, and so which notifications a substrate's outbox owes it."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, NamedTuple

from reverie.clients.blocks import counted
from reverie.substrate import AnySubstrate, Incident, Update
from reverie.substrate.alerts.tail import News, read_outbox
from reverie.substrate.results import SEVERITIES, Alert, Severity

Change = Literal["opened", "worsened", "ended", "dropped"]


class Told(NamedTuple):
    """How a hook knows an open incident. Its service and kind may change later, and these stay."""

    severities: tuple[Severity, ...]  # each that it was told at, from the least
    service: str = ""
    kind: str = ""


class Notification(NamedTuple):
    """One thing to tell."""

    change: Change
    incident: Incident
    told: Told  # this notification included
    life: int
    number: int  # the hook's place in the outbox, once it has heard this
    alerts: tuple[Alert, ...] = ()


@dataclass
class Heard:
    """A hook's place in the outbox of one life of a substrate. It holds no URL and no line of a log."""

    life: int
    number: int = 0
    open: dict[int, Told] = field(default_factory=dict)
    # Version 0.2 had no outbox, and kept the last id that it had told. It is None once that is made up for.
    last_id: int | None = None

    def add(self, notification: Notification) -> None:
        incident = notification.incident
        if self.last_id is not None and (notification.life, notification.number) == (self.life, 0):
            self.last_id = max(self.last_id, incident.id)
        else:
            self.move(notification.life, notification.number)
        if notification.change in ("opened", "worsened"):
            self.open[incident.id] = notification.told
        else:
            self.open.pop(incident.id, None)

    def move(self, life: int, number: int) -> None:
        self.life, self.number, self.last_id = life, number, None

    def encode(self) -> bytes:
        return json.dumps(vars(self)).encode()

    @classmethod
    def decode(cls, data: bytes) -> "Heard":
        """Raises ValueError or TypeError if it is damaged. For an open incident, 0.2 kept one severity."""
        fields = dict(json.loads(data))
        told = {
            int(id_): Told((each,)) if each in SEVERITIES else Told(tuple(each[0]), *each[1:])
            for id_, each in dict(fields.pop("open", {})).items()
            if each
        }
        return cls(open=told, **fields)


def open_services(folder: Path) -> set[str]:
    """The services of the open incidents that hooks have heard of. The folder has no other text."""
    services = set[str]()
    for path in folder.glob("*"):
        with suppress(OSError, ValueError, TypeError):
            services.update(told.service for told in Heard.decode(path.read_bytes()).open.values())
    return services


class Ledger:
    """Runs ahead of the hook: `heard` is what the hook will have heard once its notifications are sent."""

    def __init__(self, heard: Heard, least: Severity) -> None:
        self.heard, self._least = heard, _rank(least)
        self.is_in_step = False  # the outbox alone will tell the hook all that it does not know

    def is_behind(self, news: News) -> bool:
        return not self.is_in_step or self.heard.life != news.life or self.heard.number < news.last_update

    def owed(self, substrate: AnySubstrate, news: News) -> list[Notification]:
        """Reads the outbox up to the news, or further. If a call to the substrate fails, nothing moves."""
        heard, life, last, incidents = self.heard, news.life, news.last_update, None
        if not self.is_in_step or heard.life != life:
            changes = substrate.changes()
            life, last, incidents = changes.cursor.life, changes.last_update, changes.incidents
        after = min(heard.number, last) if heard.life == life else 0  # a backup may have been put back
        updates = list(read_outbox(substrate, after, last))
        dropped = last - after - len(updates)

        owed: list[Notification] = []
        if heard.life != life:
            owed += self._give_up(list(heard.open), "the substrate was reset")
        elif heard.last_id is not None:
            owed += self._before_outbox(heard.last_id, incidents or [], updates)
        heard.move(life, after + dropped)
        if dropped:
            owed.append(report_of_loss(dropped, "the outbox was full", life, heard.number))
        for update in updates:
            owed += self._tell(update.incident, update.change == "ended", update.number)
        heard.move(life, last)
        if incidents is not None:
            owed += self._catch_up(incidents)
        self.is_in_step = incidents is not None or not dropped
        return owed

    def _tell(self, incident: Incident, has_ended: bool, number: int) -> Iterator[Notification]:
        """What brings the hook to this state of an incident. An ending always comes after an opening."""
        heard, severity = self.heard, incident.severity
        told = heard.open.get(incident.id, Told((), incident.service, incident.kind))
        if _rank(severity) >= (_rank(told.severities[-1]) + 1 if told.severities else self._least):
            change: Change = "worsened" if told.severities else "opened"
            heard.open[incident.id] = told = told._replace(severities=(*told.severities, severity))
            as_open = replace(incident, open=True, end=None)
            yield Notification(change, as_open, told, heard.life, heard.number if has_ended else number)
        if has_ended and told.severities:
            del heard.open[incident.id]
            yield Notification("ended", incident, told, heard.life, number)
        heard.number = number

    def _catch_up(self, incidents: list[Incident]) -> Iterator[Notification]:
        """Tells what the outbox could not: it was open before the hook came, or its updates were dropped."""
        for incident in incidents:
            if incident.open or incident.id in self.heard.open:
                yield from self._tell(incident, not incident.open, self.heard.number)
        gone = self.heard.open.keys() - {each.id for each in incidents}
        yield from self._give_up(sorted(gone), "the substrate no longer holds it")

    def _give_up(self, ids: list[int], why: str) -> Iterator[Notification]:
        for id_ in ids:
            told = self.heard.open.pop(id_)
            incident = _stand_in(id_, told.severities[-1], f"it is no longer watched, because {why}")
            yield Notification("ended", incident, told, self.heard.life, self.heard.number)

    def _before_outbox(
        self, last_id: int, incidents: list[Incident], updates: list[Update]
    ) -> Iterator[Notification]:
        """What version 0.2 had yet to tell."""
        in_outbox = {update.incident.id for update in updates}
        for incident in incidents:
            if incident.id not in in_outbox and (incident.id > last_id or incident.id in self.heard.open):
                yield from self._tell(incident, not incident.open, 0)


def report_of_loss(count: int, why: str, life: int, number: int) -> Notification:
    """It has an incident's fields, with the id 0, so that a program which expects those can take it."""
    summary = f"{counted(count, 'update')} of incidents had to be dropped, because {why}"
    incident = replace(_stand_in(0, "warning", summary), count=count)
    return Notification("dropped", incident, Told(("warning",), kind="dropped"), life, number)


def _stand_in(id_: int, severity: Severity, summary: str) -> Incident:
    return Incident(id_, 0, None, None, False, 0, 0, severity, summary, (), 0, (), (), "", False, False)


def _rank(severity: Severity) -> int:
    return SEVERITIES.index(severity)
