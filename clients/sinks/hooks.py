"""What a webhook and Alertmanager are sent, and how. A URL may hold a secret, so no message shows one."""

import base64
import html
import json
import time
import urllib.error
import urllib.request
from http.client import HTTPException
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

from reverie.clients.sinks.times import json_time
from reverie.clients.terminal import printable
from reverie.protos.access import is_loopback, join_address
from reverie.substrate import Incident, InvalidInput
from reverie.substrate.alerts.phrases import duration

TIMEOUT_SECONDS = 10.0
_NEVER_ACCEPTED = (400, 413, 422)  # any other failure may pass, or be put right


class Notification(NamedTuple):
    """One thing to tell of an incident."""

    substrate: str
    life: int
    incident: Incident
    as_json: dict[str, Any]
    told_severity: str | None  # as it was told to be open; None if it has not been


class NotDelivered(Exception):
    def __init__(self, cause: str, is_final: bool = False) -> None:
        super().__init__(cause)
        self.is_final = is_final


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """A redirect would turn the POST into a GET, and take the credentials along."""

    def redirect_request(self, *_: Any, **__: Any) -> None:
        return None


class Webhook:
    resend_seconds: float | None = None  # how often an open incident must be told again

    def __init__(self, url: str) -> None:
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
            raise InvalidInput("--notify takes http(s)://HOST/... or alertmanager+http(s)://HOST:PORT")
        self.name = address.removesuffix(":0")
        self._parts = parts._replace(netloc=self.name)
        self._headers = {"Content-Type": "application/json", "User-Agent": "Reverie"}
        if parts.username is not None:
            pair = unquote(f"{parts.username}:{parts.password or ''}").encode()
            self._headers["Authorization"] = f"Basic {base64.b64encode(pair).decode()}"
        self._opener = urllib.request.build_opener(
            _NoRedirects, urllib.request.ProxyHandler({} if is_loopback(address) else None)
        )

    def send(self, notification: Notification) -> None:
        incident, is_new = notification.incident, notification.told_severity is None
        lasted = (incident.end or 0) - (incident.start or 0)
        if incident.open:
            change = "opened" if is_new else "has changed"
        elif is_new:
            change = "happened"
        else:
            change = "is now the usual" if incident.lasting else "is over"
            change = "was accepted" if incident.accepted else change
            change += f" after {duration(lasted)}" if lasted >= 1 else ""
        text = f"Incident {incident.id} on {notification.substrate} {change}"
        text += f" ({incident.severity}): {incident.summary}"
        self.post(notification.as_json | {"substrate": notification.substrate, "text": _as_chat_text(text)})

    def post(self, body: Any) -> None:
        request = urllib.request.Request(self._parts.geturl(), json.dumps(body).encode(), self._headers)
        try:
            self._opener.open(request, timeout=TIMEOUT_SECONDS).close()
        except urllib.error.HTTPError as error:
            raise NotDelivered(f"it answered {error.code}", error.code in _NEVER_ACCEPTED) from None
        except (OSError, HTTPException) as error:
            cause = getattr(error, "reason", error)
            raise NotDelivered(getattr(cause, "strerror", None) or type(cause).__name__) from None


def _as_chat_text(text: str) -> str:
    """In Slack and its like, these signs make links and call on people."""
    return html.escape(printable(text), quote=False).replace("@", "@\u200b")


class Alertmanager(Webhook):
    """An alert there ends by itself unless it is sent again, so a Reverie that dies leaves none firing."""

    resend_seconds = 30.0
    _RESENDS_MISSED = 8  # before it ends
    # What was over before it was told fires for this long, to outlast a route's group_wait.
    _MOMENT_SECONDS = 120.0

    def __init__(self, url: str) -> None:
        super().__init__(url)
        self._parts = self._parts._replace(
            path=self._parts.path.rstrip("/").removesuffix("/api/v2/alerts") + "/api/v2/alerts"
        )

    def send(self, notification: Notification) -> None:
        incident, told, now = notification.incident, notification.told_severity, time.time()
        alerts = []
        if told and not (incident.open and told == incident.severity):  # its labels are its identity
            alerts.append(self._alert(notification, told, now, now))
        if incident.open:
            ends_at = now + self._RESENDS_MISSED * self.resend_seconds
            alerts.append(self._alert(notification, incident.severity, now, ends_at))
        elif not told:
            alerts.append(self._alert(notification, incident.severity, now, now + self._MOMENT_SECONDS))
        self.post(alerts)

    def _alert(self, notification: Notification, severity: str, now: float, ends_at: float) -> dict[str, Any]:
        incident = notification.incident
        names = {
            "substrate": notification.substrate,
            "life": f"{notification.life:x}",
            "incident": str(incident.id),
        }
        return {
            "labels": {"alertname": "ReverieIncident", "severity": severity, **names},
            "annotations": {
                "summary": printable(incident.summary),
                "description": printable(incident.sample),
            },
            "startsAt": json_time(min(incident.start or now, now)),
            "endsAt": json_time(ends_at),
        }


def hook_for(url: str) -> Webhook:
    plain = url.removeprefix("alertmanager+")
    return Webhook(url) if plain == url else Alertmanager(plain)
