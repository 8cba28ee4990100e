"""`--notify` and `--heartbeat`: each URL is called on a thread of its own, so that none holds up learning."""

import hashlib
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from reverie.clients.blocks import Notify, counted
from reverie.clients.sinks.display import KnownAlerts
from reverie.clients.sinks.hooks import TIMEOUT_SECONDS, Endpoint, NotDelivered, Webhook, hook_for
from reverie.clients.sinks.ledger import Heard, Ledger, Notification, report_of_loss
from reverie.substrate import AnySubstrate, Incident
from reverie.substrate.alerts.tail import News
from reverie.substrate.files import replacing
from reverie.substrate.results import Severity

FIRST_WAIT_SECONDS, LONGEST_WAIT_SECONDS = 0.5, 60.0
LAST_CHANCE_SECONDS = 15.0  # at the end of a run, with nothing delivered
MAX_WAITING = 10_000  # notifications in memory for one hook; the rest wait in the outbox
HEARTBEAT_SECONDS = 30.0
_IDS_NAMED = 10


@dataclass(frozen=True)
class Notifying:
    """What the user asked for."""

    urls: Sequence[str] = ()
    least: Severity = "warning"
    heartbeat: str | None = None
    link: str | None = None


class Notifier:
    """Hooks' places are kept in `folder`, if any. With `from_start`, a new hook hears old incidents too."""

    def __init__(
        self, asked: Notifying, substrate: str, folder: Path | None, say: Notify, from_start: bool = False
    ) -> None:
        self._alerts = KnownAlerts()
        self._couriers = []
        for url in dict.fromkeys(asked.urls):
            name = hashlib.sha256(f"{substrate} {url}".encode(errors="replace")).hexdigest()[:32]
            hook = hook_for(url, substrate, asked.link)
            self._couriers.append(_Courier(hook, folder and folder / name, say, asked.least, from_start))
        self._heartbeat = _Heartbeat(asked.heartbeat, self._can_notify, say) if asked.heartbeat else None

    def __enter__(self) -> Self:
        for courier in self._couriers:
            courier.start()
        return self

    def __exit__(self, *_: object) -> None:
        for courier in self._couriers:
            courier.finish()
        if self._heartbeat:
            self._heartbeat.finish()

    def read(self, substrate: AnySubstrate, news: News) -> None:
        """Takes what the hooks are owed from the outbox. It must be given every news of one tail."""
        if self._couriers:
            self._alerts.add(news)
        for courier in self._couriers:
            courier.note(news)
        for courier in self._couriers:
            courier.read(substrate, self._alerts)

    @property
    def wants_to_read(self) -> bool:
        """Whether a hook has room for more of the outbox, though there may be no news."""
        return any(courier.wants_to_read for courier in self._couriers)

    def beat(self) -> None:
        """The caller is at work: it has just committed, or found nothing to read."""
        if self._heartbeat:
            self._heartbeat.beat()

    def _can_notify(self) -> bool:
        return not any(courier.problem for courier in self._couriers)


class _Courier:
    """Takes notifications to one hook, in order, and stores the hook's place after each."""

    def __init__(
        self, hook: Webhook, path: Path | None, say: Notify, least: Severity, from_start: bool
    ) -> None:
        self.problem = ""  # with the last attempt
        self._hook, self._path, self._say = hook, path, say
        self._heard, self._can_store = self._load(), True
        self._ledger = Ledger(deepcopy(self._heard), least) if self._heard else None
        self._least, self._from_start = least, from_start
        self._news: News | None = None
        self._open: dict[int, Incident] = {}  # as they are now, to be sent again
        self._waiting: deque[Notification] = deque()
        self._read_to: tuple[int, int] | None = None  # the life and the number, until they are stored
        self._changed, self._is_finished = threading.Condition(), False
        self._delivered_at = self._retry_at = self._held_until = self._resend_at = 0.0
        self._thread = threading.Thread(target=self._run, name="notify", daemon=True)

    def start(self) -> None:
        self._thread.start()

    # On the caller's thread

    def note(self, news: News) -> None:
        with self._changed:
            if not self._ledger:  # history is no news to a new hook, but for what is still open
                self._heard = Heard(news.life, 0 if self._from_start else news.last_update)
                self._ledger = Ledger(deepcopy(self._heard), self._least)
                self._store(self._heard)
            self._ledger.is_in_step &= not news.was_reset
            known = ({} if news.was_reset else self._open) | {each.id: each for each in news.incidents}
            self._news, self._open = news, {id_: each for id_, each in known.items() if each.open}

    @property
    def _is_behind(self) -> bool:
        return bool(self._ledger and self._news and self._ledger.is_behind(self._news))

    @property
    def wants_to_read(self) -> bool:
        return self._is_behind and len(self._waiting) < MAX_WAITING

    def read(self, substrate: AnySubstrate, alerts: KnownAlerts) -> None:
        if not (self._ledger and self._news and self.wants_to_read):
            return
        owed = self._ledger.owed(substrate, self._news)
        for each in owed:
            if each.change == "dropped":
                self._say(f"{self._hook.name} has missed some incidents: {each.incident.summary}.")
        with self._changed:
            self._waiting += (each._replace(alerts=alerts.of(each.incident)) for each in owed)
            self._read_to = self._ledger.heard.life, self._ledger.heard.number
            self._changed.notify_all()
        if not self._ledger.is_in_step:  # it has just found a gap
            self.read(substrate, alerts)

    def finish(self) -> None:
        """Waits for as long as deliveries go on, and for one pause that the hook has asked for."""
        with self._changed:
            self._delivered_at, self._retry_at = time.monotonic(), self._held_until
            self._changed.notify_all()
            while self._waiting or self._read_to:
                pause = self._held_until - self._delivered_at
                patience = LAST_CHANCE_SECONDS + (pause if 0 < pause <= LONGEST_WAIT_SECONDS else 0)
                if time.monotonic() - self._delivered_at >= patience:
                    break
                self._changed.wait(FIRST_WAIT_SECONDS)
            self._is_finished = True
            self._changed.notify_all()
        self._thread.join(TIMEOUT_SECONDS)  # a request may be under way
        later = " The next run will try again." if self._path else ""
        if ids := list(dict.fromkeys(each.incident.id for each in list(self._waiting) if each.incident.id)):
            named = ", ".join(map(str, ids[:_IDS_NAMED])) + ", ..." * (len(ids) > _IDS_NAMED)
            missed, cause = f"{counted(len(ids), 'incident')} ({named})", self.problem or "no answer"
            self._say(f"Could not tell {self._hook.name} of {missed}: {cause}.{later}")
        elif self._is_behind:
            self._say(f"{self._hook.name} has not been told of the latest incidents.{later}")

    # On its own thread

    def _run(self) -> None:
        wait = FIRST_WAIT_SECONDS
        while task := self._next_task():
            try:
                task()
                wait = FIRST_WAIT_SECONDS
            except NotDelivered as error:
                if not self.problem:
                    self._say(f"Cannot notify {self._hook.name}: {error}. It will be tried again.")
                with self._changed:
                    self.problem, now = str(error), time.monotonic()
                    self._held_until = now + error.retry_after_seconds if error.retry_after_seconds else 0.0
                    self._retry_at = max(now + wait, self._held_until)
                wait = min(2 * wait, LONGEST_WAIT_SECONDS)

    def _next_task(self) -> Callable[[], None] | None:
        with self._changed:
            while not self._is_finished:
                now, heard = time.monotonic(), self._heard
                if heard and not self._waiting and self._read_to:
                    return lambda: self._pass_over(heard)
                if heard and self._waiting and now >= self._retry_at:
                    return lambda: self._deliver(heard, self._waiting[0])
                is_stale = self._hook.resend_seconds and now >= max(self._retry_at, self._resend_at)
                if heard and is_stale and (still_open := self._still_open(heard)):
                    return lambda: self._resend(still_open)
                self._changed.wait(FIRST_WAIT_SECONDS)
        return None

    def _deliver(self, heard: Heard, notification: Notification) -> None:
        report = None
        try:
            self._hook.send(notification)
            self._succeed()
        except NotDelivered as error:
            if not error.is_final:
                raise
            self.problem = str(error)
            if notification.change != "dropped":
                self._say(f"{self._hook.name} refused incident {notification.incident.id}: {error}.")
                why = f"the hook refused it (incident {notification.incident.id})"
                report = report_of_loss(1, why, notification.life, notification.number)
        heard.add(notification)
        self._store(heard)
        with self._changed:
            self._waiting.popleft()
            self._waiting.extendleft(filter(None, [report]))
            self._delivered_at = time.monotonic()
            self._changed.notify_all()

    def _pass_over(self, heard: Heard) -> None:
        """Moves past the updates that were not for this hook."""
        with self._changed:
            if self._read_to and not self._waiting:
                heard.move(*self._read_to)
                self._store(heard)
                self._read_to = None
                self._changed.notify_all()

    def _still_open(self, heard: Heard) -> list[Notification]:
        return [
            Notification("opened", self._open[id_], told, heard.life, heard.number)
            for id_, told in heard.open.items()
            if id_ in self._open and self._news and self._news.life == heard.life
        ]

    def _resend(self, notifications: list[Notification]) -> None:
        self._hook.resend(notifications)
        self._resend_at = time.monotonic() + (self._hook.resend_seconds or 0.0)
        self._succeed()

    def _succeed(self) -> None:
        if self.problem:
            self._say(f"{self._hook.name} is being notified again.")
        self.problem = ""

    # The stored place

    def _load(self) -> Heard | None:
        try:
            return Heard.decode(self._path.read_bytes()) if self._path else None
        except FileNotFoundError:
            return None
        except (OSError, ValueError, TypeError):
            self._say(f"Cannot read what {self._hook.name} has heard, so it starts with what is open now.")
            return None

    def _store(self, heard: Heard) -> None:
        if self._path:
            try:
                self._path.parent.mkdir(0o700, parents=True, exist_ok=True)
                with replacing(self._path) as file:
                    file.write(heard.encode())
                self._can_store = True
            except OSError as error:
                if self._can_store:
                    self._say(
                        f"Cannot store what {self._hook.name} has heard, so it may hear it again: {error}"
                    )
                self._can_store = False


class _Heartbeat:
    """Calls its URL only after a `beat`, so that a feed which hangs is as silent as one that has died."""

    def __init__(self, url: str, is_healthy: Callable[[], bool], say: Notify) -> None:
        self._endpoint = Endpoint(url, "--heartbeat takes http(s)://HOST/...")
        self._is_healthy, self._say = is_healthy, say
        self._due_at, self._has_failed = 0.0, False
        self._caller: threading.Thread | None = None

    def beat(self) -> None:
        if time.monotonic() >= self._due_at and self._is_healthy():
            self._due_at = time.monotonic() + HEARTBEAT_SECONDS
            self._caller = threading.Thread(target=self._call, name="heartbeat", daemon=True)
            self._caller.start()

    def finish(self) -> None:
        if self._caller:
            self._caller.join()

    def _call(self) -> None:
        try:
            self._endpoint.call()
            self._has_failed = False
        except NotDelivered as error:
            if not self._has_failed:
                self._say(f"Cannot send the heartbeat to {self._endpoint.name}: {error}.")
            self._has_failed = True
            self._due_at = max(self._due_at, time.monotonic() + error.retry_after_seconds)
