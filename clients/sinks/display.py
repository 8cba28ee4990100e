"""How alerts and incidents look, to a person and as JSON."""

import math
import re
from dataclasses import asdict
from pathlib import Path
from typing import Any

from reverie.clients.blocks import END_TEXT, TRACE_MARK, counted
from reverie.clients.sinks.times import json_time, moment
from reverie.clients.terminal import printable
from reverie.substrate.alerts.phrases import duration
from reverie.substrate.alerts.tail import News
from reverie.substrate.results import Alert, Incident
from reverie.substrate.tokens import END, Token

MAX_SHOWN_CHARS = 400
EXPECTED_SHOWN = 3
_LEAST_EXPECTED = 0.02  # a token that is less likely is shown only if it is the likeliest
_KNOWN_ALERTS = 2000  # more than the log keeps
VERDICTS = ("token", "key", "storm")  # the kinds of alert that `scores.alert` marks


def format_alert(alert: Alert, text: str | None = None) -> str:
    """Lines that are safe to print. `text` is the raw line, if it was found."""
    title = f"{'Storm' if alert.kind == 'storm' else 'Alert'} {alert.id}"
    key = f"key {shown(alert.key)}{', as a whole' if alert.kind == 'key' else ''}"
    is_verdict = alert.kind in VERDICTS
    facts = [
        title,
        "" if is_verdict else alert.kind,
        "" if alert.time is None else moment(alert.time),
        place(alert.source, alert.line),
        key if alert.key and alert.key != alert.source and not Path(alert.key).is_absolute() else "",
        f"({alert.count:,} {'alerts' if alert.kind == 'storm' else 'times'})"
        if alert.count > 1 and is_verdict
        else "",
        "(accepted)" if alert.accepted else "",
    ]
    rows = [("line", shown(text))] if text else []
    if alert.token is END or (alert.token and not text):
        rows.append(("event", shown(alert.token)))
    elif TRACE_MARK in alert.token:
        rows.append(("raised", shown(alert.token.rpartition(TRACE_MARK)[2])))
    expected = list(alert.expected[:EXPECTED_SHOWN])
    likely = expected[:1] + [each for each in expected[1:] if each.probability >= _LEAST_EXPECTED]
    for at, (token, probability) in enumerate(likely):
        rows.append(("" if at else "expected", f"{probability:4.0%}  {shown(token)}"))
    rows.append(("why", printable(nearby(alert.reason))))
    return "\n".join(["  ".join(filter(None, facts)), *(f"  {name:9} {value}" for name, value in rows)])


def format_incident(incident: Incident, change: str = "") -> str:
    """Its heading and summary. `change` says what has just happened to it."""
    if incident.start is None:
        span = ""
    elif incident.end is None:
        span = f"since {moment(incident.start)}"
    else:
        lasted = incident.end - incident.start
        span = f"{moment(incident.start)}{f', for {duration(lasted)}' if lasted >= 1 else ''}"
    state = (
        "accepted" if incident.accepted else "now the usual" if incident.lasting else "open" * incident.open
    )
    facts = [
        f"Incident {incident.id}{f' {change}' if change else ''}",
        incident.severity,
        span,
        f"({counted(incident.count, 'event')})" if incident.count > 1 else "",
        f"({state})" if state and not (change and incident.open) else "",
    ]
    return f"{'  '.join(filter(None, facts))}\n  {printable(nearby(incident.summary))}"


class IncidentObjects:
    """Incidents as JSON, with their alerts. News has only the alerts that changed, so it keeps the rest."""

    def __init__(self) -> None:
        self._alerts: dict[int, Alert] = {}

    def of(self, news: News) -> list[dict[str, Any]]:
        if news.was_reset:
            self._alerts.clear()
        self._alerts.update((alert.id, alert) for alert in news.changed + news.raised)
        objects = [self._object(incident) for incident in news.incidents]
        for number in sorted(self._alerts)[:-_KNOWN_ALERTS] if news.raised else ():
            del self._alerts[number]
        return objects

    def _object(self, incident: Incident) -> dict[str, Any]:
        alerts = [alert_object(self._alerts[number]) for number in incident.alerts if number in self._alerts]
        return asdict(incident) | {
            "start": json_time(incident.start),
            "end": json_time(incident.end),
            "alerts": alerts,
        }


def alert_object(alert: Alert, text: str | None = None) -> dict[str, Any]:
    return {
        "id": alert.id,
        "kind": alert.kind,
        "key": alert.key,
        "token": json_token(alert.token),
        "surprise": round(alert.surprise, 4) if math.isfinite(alert.surprise) else None,
        "source": alert.source,
        "line": alert.line,
        "text": text,
        "expected": [{"token": json_token(token), "probability": round(p, 6)} for token, p in alert.expected],
        "reason": alert.reason,
        "count": alert.count,
        "accepted": alert.accepted,
        "position": alert.position,
        "time": json_time(alert.time),
        "incident": alert.incident,
    }


def json_token(token: Token) -> str | None:
    return None if token is END else token


def shown(token: Token) -> str:
    """A user's text at a length that fits, with what cannot be seen made visible."""
    text = END_TEXT if token is END else token
    visible = printable(text[:MAX_SHOWN_CHARS]) + "…" * (len(text) > MAX_SHOWN_CHARS)
    return visible if visible.strip() else "␣" * len(visible) or '""'


def place(source: str, line: int = 0) -> str:
    """Such as `app.log:17`."""
    name = "stdin" if source == "-" else nearby(source)
    return printable(f"{name}:{line}" if name and line else f"line {line}" if line else name)


def nearby(text: str) -> str:
    """Spell the paths in `text` that are under the current folder from there."""
    return re.sub(rf"(?<!\S){re.escape(str(Path.cwd()))}/", "", text)
