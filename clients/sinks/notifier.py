"""`--notify`: tells each URL of incidents as they open and end, on a thread of its own, until it hears."""

import hashlib
import json
import math
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Self

from reverie.clients.blocks import Notify, counted
from reverie.clients.sinks.display import IncidentObjects
from reverie.clients.sinks.hooks import NotDelivered, Notification, Webhook, hook_for
from reverie.substrate import Incident
from reverie.substrate.alerts.tail import News
from reverie.substrate.files import replacing

FIRST_WAIT_SECONDS, LONGEST_WAIT_SECONDS = 0.5, 60.0
LAST_CHANCE_SECONDS = 15.0  # at the end of a run, with nothing delivered
_MAX_WAITING = 10_000


@dataclass
class _Told:
    """The stored cursor: what one URL has heard of one substrate."""

    life: int
    last_id: int  # every incident up to this one has been told...
    open: dict[str, str] = field(default_factory=dict)  # ...and these as still open, with their severity


class Notifier:
    """Cursors are kept in `folder`, if any. With `from_start`, a new URL hears old incidents too."""

    def __init__(
        self, urls: Sequence[str], substrate: str, folder: Path | None, say: Notify, from_start: bool = False
    ) -> None:
        self._objects = IncidentObjects()
        self._couriers = []
        for url in dict.fromkeys(urls):
            name = hashlib.sha256(f"{substrate} {url}".encode(errors="replace")).hexdigest()[:32]
            self._couriers.append(
                _Courier(hook_for(url), substrate, folder and folder / name, say, from_start)
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for courier in self._couriers:
            courier.finish()

    def add(self, news: News) -> None:
        """The first news must be a tail's first, which has every incident."""
        objects = self._objects.of(news) if self._couriers else []
        for courier in self._couriers:
            courier.add(news.life, list(zip(news.incidents, objects, strict=True)))


class _Courier:
    def __init__(
        self, hook: Webhook, substrate: str, path: Path | None, say: Notify, from_start: bool
    ) -> None:
        self._hook, self._substrate, self._path = hook, substrate, path
        self._say, self._from_start = say, from_start
        self._told: _Told | None = None
        with suppress(OSError, ValueError, TypeError):
            self._told = _Told(**json.loads(path.read_text())) if path else None
        self._incidents: dict[int, Notification] = {}  # that are open, or have yet to be told
        self._sent_at: dict[int, float] = {}
        self._changed, self._is_finished = threading.Condition(), False
        self._problem, self._heard_at, self._retry_at = "", 0.0, 0.0
        threading.Thread(target=self._run, name="notify", daemon=True).start()

    def add(self, life: int, incidents: list[tuple[Incident, dict[str, object]]]) -> None:
        with self._changed:
            if not self._told or self._told.life != life:
                # History is no news to a new URL, but for what is open.
                is_new = not (self._told or self._from_start)
                self._told = _Told(life, max((each.id for each, _ in incidents), default=0) if is_new else 0)
                self._told.open = {str(each.id): "" for each, _ in incidents if is_new and each.open}
                self._incidents.clear()
                self._store()
            for incident, as_json in incidents:
                if incident.id > self._told.last_id or str(incident.id) in self._told.open:
                    self._incidents[incident.id] = Notification(
                        self._substrate, life, incident, as_json, None
                    )
            for number in sorted(self._incidents)[:-_MAX_WAITING]:
                del self._incidents[number]
            self._changed.notify_all()

    def _due(self, resends: bool = True) -> list[Notification]:
        due, period = [], self._hook.resend_seconds if resends else None
        for number, notification in sorted(self._incidents.items()):
            incident, told = notification.incident, self._told and self._told.open.get(str(number))
            is_stale = period and time.monotonic() - self._sent_at.get(number, -math.inf) >= period
            has_lasted = not incident.open and (incident.end or 0) > (incident.start or 0)
            if has_lasted and not told and not self._hook.resend_seconds:  # its opening goes first
                opening = replace(incident, open=True, end=None)
                as_json = notification.as_json | {"open": True, "end": None}
                due.append(notification._replace(incident=opening, as_json=as_json))
            elif not incident.open or told != incident.severity or is_stale:
                due.append(notification._replace(told_severity=told or None))
        return due

    def _run(self) -> None:
        wait = FIRST_WAIT_SECONDS
        while True:
            with self._changed:
                while self._is_finished or time.monotonic() < self._retry_at or not (due := self._due()):
                    if self._is_finished:
                        return
                    self._changed.wait(FIRST_WAIT_SECONDS)
            try:
                self._hook.send(due[0])
            except NotDelivered as error:
                if not error.is_final:
                    if not self._problem:
                        self._say(f"Cannot notify {self._hook.name}: {error}. It will be tried again.")
                    self._problem, self._retry_at = str(error), time.monotonic() + wait
                    wait = min(2 * wait, LONGEST_WAIT_SECONDS)
                    continue
                self._say(f"{self._hook.name} refused incident {due[0].incident.id}: {error}.")
            self._problem, self._heard_at, wait = "", time.monotonic(), FIRST_WAIT_SECONDS
            self._note_told(due[0])

    def _note_told(self, notification: Notification) -> None:
        incident = notification.incident
        with self._changed:
            if self._told and self._told.life == notification.life:
                self._told.last_id = max(self._told.last_id, incident.id)
                if incident.open:
                    self._told.open[str(incident.id)] = incident.severity
                    self._sent_at[incident.id] = time.monotonic()
                else:
                    self._told.open.pop(str(incident.id), None)
                    self._incidents.pop(incident.id, None)
                    self._sent_at.pop(incident.id, None)
                self._store()
            self._changed.notify_all()

    def _store(self) -> None:
        if self._path and self._told:
            try:
                self._path.parent.mkdir(0o700, parents=True, exist_ok=True)
                with replacing(self._path) as file:
                    file.write(json.dumps(asdict(self._told)).encode())
            except OSError as error:
                self._path = None
                self._say(
                    f"Cannot store what {self._hook.name} has heard, so a restart may miss some: {error}"
                )

    def finish(self) -> None:
        self._heard_at, self._retry_at = time.monotonic(), 0.0
        with self._changed:
            while due := self._due(resends=False):
                if time.monotonic() - self._heard_at >= LAST_CHANCE_SECONDS:
                    break
                self._changed.wait(FIRST_WAIT_SECONDS)
            self._is_finished = True
        if due:
            ids = ", ".join(str(each.incident.id) for each in due[:10]) + ", ..." * (len(due) > 10)
            later = " The next run will try again." if self._path else ""
            missed, cause = f"{counted(len(due), 'incident')} ({ids})", self._problem or "no answer"
            self._say(f"Could not tell {self._hook.name} of {missed}: {cause}.{later}")
