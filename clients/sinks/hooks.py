"""What a webhook and Alertmanager are sent, and how. A URL may hold a secret, so no message shows one."""

import base64
import html
import json
import time
import urllib.error
import urllib.request
from collections.abc import Sequence
from contextlib import suppress
from email.utils import parsedate_to_datetime
from http.client import HTTPException
from typing import Any
from urllib.parse import SplitResult, unquote, urlencode, urlsplit

from reverie.clients.sinks.display import format_lines, incident_object, is_moment, json_time, whereabouts
from reverie.clients.sinks.ledger import Notification
from reverie.clients.terminal import printable
from reverie.protos.access import is_loopback, join_address
from reverie.substrate import Incident, InvalidInput
from reverie.substrate.alerts.phrases import duration

TIMEOUT_SECONDS = 10.0
MAX_RETRY_AFTER_SECONDS = 3600.0
MAX_CHAT_CHARACTERS = 2000  # Discord refuses a longer message
_NEVER_ACCEPTED = (400, 413, 422)  # any other failure may pass, or be put right
_NO_WIDTH = "\u200b"


class NotDelivered(Exception):
    def __init__(self, cause: str, is_final: bool = False, retry_after_seconds: float = 0.0) -> None:
        super().__init__(cause)
        self.is_final, self.retry_after_seconds = is_final, retry_after_seconds


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """A redirect would turn the POST into a GET, and take the credentials along."""

    def redirect_request(self, *_: Any, **__: Any) -> None:
        return None


class Endpoint:
    """`usage` is the message for a URL that cannot be used."""

    def __init__(self, url: str, usage: str) -> None:
        try:
            parts = urlsplit(url)
            address = join_address(parts.hostname or "", parts.port or 0)
        except ValueError:
            parts = urlsplit("")
        if (
            parts.scheme not in ("http", "https")
            or not parts.hostname
            or not (url.isascii() and url.isprintable())
            or " " in url
        ):
            raise InvalidInput(usage)
        self.name = address.removesuffix(":0")
        self.parts: SplitResult = parts._replace(netloc=self.name)  # without the user and the password
        self._headers = {"Content-Type": "application/json", "User-Agent": "Reverie"}
        if parts.username is not None:
            pair = unquote(f"{parts.username}:{parts.password or ''}").encode()
            self._headers["Authorization"] = f"Basic {base64.b64encode(pair).decode()}"
        self._opener = urllib.request.build_opener(
            _NoRedirects, urllib.request.ProxyHandler({} if is_loopback(address) else None)
        )

    def call(self, body: Any = None) -> None:
        """A POST of the body as JSON, or a GET if there is none."""
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(self.parts.geturl(), data, self._headers)
        try:
            self._opener.open(request, timeout=TIMEOUT_SECONDS).close()
        except urllib.error.HTTPError as error:
            with error:
                wait = _seconds_until(error.headers.get("Retry-After", "").strip())
            raise NotDelivered(f"it answered {error.code}", error.code in _NEVER_ACCEPTED, wait) from None
        except (OSError, HTTPException, UnicodeError) as error:
            cause = getattr(error, "reason", error)
            raise NotDelivered(getattr(cause, "strerror", None) or type(cause).__name__) from None


def _seconds_until(retry_after: str) -> float:
    """The header gives seconds or a date."""
    with suppress(ValueError, OverflowError):
        is_number = retry_after.isdecimal()
        wait = int(retry_after) if is_number else parsedate_to_datetime(retry_after).timestamp() - time.time()
        return min(max(wait, 0.0), MAX_RETRY_AFTER_SECONDS)
    return 0.0


class Webhook:
    """`page` is the address of the live page, if there is one."""

    resend_seconds: float | None = None  # how often the open incidents must be told again

    def __init__(self, url: str, substrate: str, page: str | None) -> None:
        self._endpoint = Endpoint(
            url, "--notify takes http(s)://HOST/... or alertmanager+http(s)://HOST:PORT"
        )
        self.name, self._substrate = self._endpoint.name, substrate
        self._page = Endpoint(page, "--link takes http(s)://HOST:PORT").parts if page else None

    def send(self, notification: Notification) -> None:
        incident, link = notification.incident, self._link(notification.incident)
        self._endpoint.call(
            incident_object(incident, notification.alerts)
            | {"substrate": self._substrate, "change": notification.change, "link": link}
            | {"text": _chat_text(notification, self._substrate, link)}
        )

    def resend(self, notifications: Sequence[Notification]) -> None:
        raise NotImplementedError

    def _link(self, incident: Incident) -> str | None:
        """The address that `reverie ui` prints has a secret in its query, which is left out."""
        if not (self._page and incident.id):
            return None
        query = urlencode({"name": self._substrate, "id": incident.id})
        path = f"{self._page.path.rstrip('/')}/incident"
        return self._page._replace(path=path, query=query, fragment="").geturl()


def _chat_text(notification: Notification, substrate: str, link: str | None) -> str:
    incident = notification.incident
    heading = f"Incident {incident.id} on {substrate} {_in_words(notification)} ({incident.severity})"
    rows = [f"{heading if incident.id else f'Reverie on {substrate}'}: {incident.summary}"]
    rows += filter(None, [whereabouts(incident)])
    footer = f"\n{link}" if link else ""
    room = MAX_CHAT_CHARACTERS - len(footer)
    text = "\n".join(map(_as_chat_text, rows))[:room]
    # Within a fence, the stars and underscores of a raw line are not taken for formatting.
    for count in range(0 if notification.change == "ended" else len(incident.lines), 0, -1):
        fenced = ["```", *map(_as_chat_text, format_lines(incident.lines[:count])), "```"]
        if len(whole := "\n".join([text, *fenced])) <= room:
            return whole + footer
    return text + footer


def _in_words(notification: Notification) -> str:
    incident = notification.incident
    if notification.change != "ended":
        return "opened" if notification.change == "opened" else "has worsened"
    if incident.accepted:
        words = "was accepted"
    elif incident.lasting:
        words = "is now the usual"
    else:  # of a key that is odd or overdue, "over" would say that it has recovered
        words = "is closed" if is_moment(incident) else "is over"
    lasted = (incident.end or 0) - (incident.start or 0)
    return f"{words} after {duration(lasted)}" if lasted >= 1 else words


def _as_chat_text(text: str) -> str:
    """In Slack and its like, these signs call on people, hide a link behind other words, or end a fence."""
    text = html.escape(printable(text), quote=False).replace("`", "'")
    return text.replace("@", f"@{_NO_WIDTH}").replace("](", f"]{_NO_WIDTH}(")


class Alertmanager(Webhook):
    """There, an alert whose label changes is another alert.

    So an incident has one alert for each severity that it has had, and they all fire until it ends.
    """

    resend_seconds = 30.0  # Alertmanager forgets its alerts when it restarts
    # An alert reaches the receiver only if it outlasts its group's wait, which by default is up to 5 minutes.
    least_firing_seconds = 330.0
    # An alert that is not sent again resolves by itself. It must not do so just because Reverie has died.
    _UNATTENDED_SECONDS = 7 * 86_400.0
    _CLOCK_SKEW_SECONDS = 60.0

    def __init__(self, url: str, substrate: str, page: str | None) -> None:
        super().__init__(url, substrate, page)
        parts = self._endpoint.parts
        path = parts.path.rstrip("/").removesuffix("/api/v2/alerts") + "/api/v2/alerts"
        self._endpoint.parts = parts._replace(path=path)
        self._fired_at: dict[int, float] = {}  # when each open incident's newest alert arrived

    def send(self, notification: Notification) -> None:
        now, id_ = time.time(), notification.incident.id
        if notification.change in ("opened", "worsened"):
            self._endpoint.call(self._alerts(notification, now + self._UNATTENDED_SECONDS))
            self._fired_at[id_] = time.time()
            return
        # Alertmanager keeps the later of two ends unless the new one is past, by its own clock. So an end is
        # brought forward by ending the alert, and then firing it again for the time that is left.
        if notification.change == "ended":
            self._endpoint.call(self._alerts(notification, now - self._CLOCK_SKEW_SECONDS))
        if (ends_at := self._fired_at.get(id_, now) + self.least_firing_seconds) > now:
            self._endpoint.call(self._alerts(notification, ends_at))
        self._fired_at.pop(id_, None)

    def resend(self, notifications: Sequence[Notification]) -> None:
        ends_at = time.time() + self._UNATTENDED_SECONDS
        self._endpoint.call([alert for each in notifications for alert in self._alerts(each, ends_at)])
        for each in notifications:
            self._fired_at.setdefault(each.incident.id, time.time())

    def _alerts(self, notification: Notification, ends_at: float) -> list[dict[str, Any]]:
        incident, told = notification.incident, notification.told
        labels = {
            "alertname": "ReverieIncident",
            "substrate": self._substrate,
            "life": f"{notification.life:x}",
            "incident": str(incident.id),
            "service": printable(told.service),
            "kind": told.kind,
        }
        annotations = {
            "summary": printable(incident.summary),
            "where": whereabouts(incident),
            "description": "\n".join(format_lines(incident.lines)) or printable(incident.sample),
            "state": "open" if incident.open else "ended",
        }
        now = time.time()
        alert = {
            "annotations": annotations,
            "startsAt": json_time(min(incident.start or now, now, ends_at)),
            "endsAt": json_time(ends_at),
        }
        if link := self._link(incident):
            alert["generatorURL"] = link
        labels = {name: value for name, value in labels.items() if value}
        return [alert | {"labels": labels | {"severity": severity}} for severity in told.severities]


def hook_for(url: str, substrate: str, page: str | None) -> Webhook:
    plain = url.removeprefix("alertmanager+")
    return (Webhook if plain == url else Alertmanager)(plain, substrate, page)
