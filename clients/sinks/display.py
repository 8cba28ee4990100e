"""How alerts, incidents and times look, to a person and as JSON. Times are in UTC."""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reverie.clients.blocks import END_TEXT, TRACE_MARK, counted
from reverie.clients.terminal import printable
from reverie.substrate.alerts.phrases import duration
from reverie.substrate.alerts.tail import News
from reverie.substrate.results import Alert, Incident, Line
from reverie.substrate.tokens import END, Token

MAX_SHOWN_CHARS = 400
EXPECTED_SHOWN = 3
SUSPECTS_SHOWN = 3
_LEAST_EXPECTED = 0.02  # a token that is less likely is shown only if it is the likeliest
_KNOWN_ALERTS = 2000  # more than the log keeps
VERDICTS = ("token", "key", "storm")  # the kinds of alert that `scores.alert` marks
_FIRST_SECOND, _LAST_SECOND = -62_135_596_800, 253_402_300_799  # of the years 1 and 9999


def format_alert(alert: Alert, text: str | None = None) -> str:
    """Lines that are safe to print. `text` is the raw line, if it was found."""
    title = f"{'Storm' if alert.kind == 'storm' else 'Alert'} {alert.id}"
    key = f"key {shown(alert.key)}{', as a whole' if alert.kind == 'key' else ''}"
    is_verdict = alert.kind in VERDICTS
    facts = [
        title,
        "" if is_verdict else alert.kind,
        "" if alert.time is None else time_text(alert.time),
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
    """Its heading, summary and whereabouts. `change` says what has just happened to it."""
    if incident.start is None:
        span = ""
    elif incident.end is None:
        span = f"since {time_text(incident.start)}"
    else:
        lasted = incident.end - incident.start
        span = f"{time_text(incident.start)}{f', for {duration(lasted)}' if lasted >= 1 else ''}"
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
    rows = ["  ".join(filter(None, facts)), printable(nearby(incident.summary))]
    if incident.where or incident.suspects != incident.sources:  # else its alerts' places say as much
        rows.append(whereabouts(incident))
    return "\n  ".join(filter(None, rows))


def is_moment(incident: Incident) -> bool:
    """Whether it ended as it opened, as an odd key does."""
    has_no_length = incident.start == incident.end and incident.first_position == incident.last_position
    return not incident.open and (has_no_length or incident.kind in ("key", "overdue"))


def whereabouts(incident: Incident) -> str:
    """Such as `service shop, route /pay; also involved: db`."""
    named = [("service", place(incident.service))] * bool(incident.service) + list(incident.where.items())
    text = ", ".join(f"{name} {value}" for name, value in named)
    others = [each for each in incident.suspects if each != incident.service]
    if others:
        more = f" and {len(others) - SUSPECTS_SHOWN:,} more" if len(others) > SUSPECTS_SHOWN else ""
        text += f"; also involved: {', '.join(others[:SUSPECTS_SHOWN])}{more}"
    return printable(nearby(text))


def format_lines(lines: Sequence[Line]) -> list[str]:
    """An incident's evidence, each line after its place. The earliest is first, as it is often the cause."""
    return [_format_line(line) for line in sorted(lines, key=lambda line: line.time or 0.0)]


def _format_line(line: Line) -> str:
    text = shown(abridged(line.text, MAX_SHOWN_CHARS))
    trace = f"(trace {shown(line.trace_id)})" if line.trace_id not in text else ""
    return "  ".join(filter(None, [place(line.source, line.line), text, trace]))


def abridged(text: str, limit: int) -> str:
    """A long line keeps both its ends: its time and level are at one, and its message at the other."""
    head = limit // 3
    return text if len(text) <= limit else f"{text[:head]}…{text[head + 1 - limit :]}"


class KnownAlerts:
    """News has only the alerts that changed, so this keeps the rest."""

    def __init__(self) -> None:
        self._alerts: dict[int, Alert] = {}

    def add(self, news: News) -> None:
        if news.was_reset:
            self._alerts.clear()
        self._alerts.update((alert.id, alert) for alert in news.changed + news.raised)
        for number in sorted(self._alerts)[:-_KNOWN_ALERTS] if news.raised else ():
            del self._alerts[number]

    def of(self, incident: Incident) -> tuple[Alert, ...]:
        return tuple(self._alerts[number] for number in incident.alerts if number in self._alerts)


def incident_object(incident: Incident, alerts: Sequence[Alert]) -> dict[str, Any]:
    return vars(incident) | {
        "start": json_time(incident.start),
        "end": json_time(incident.end),
        "raised": json_time(incident.raised),
        "lines": [line._asdict() | {"time": json_time(line.time)} for line in incident.lines],
        "alerts": [alert_object(alert) for alert in alerts],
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
        "severity": alert.severity,
        "service": alert.service,
        "where": alert.where,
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


def milliseconds(seconds: NDArray[np.float64]) -> NDArray[np.datetime64]:
    """NaT for a time that is not known, or that RFC 3339 cannot spell."""
    known = (seconds >= _FIRST_SECOND) & (seconds < _LAST_SECOND)
    return np.round(1000 * np.where(known, seconds, np.nan)).astype("datetime64[ms]")


def json_times(seconds: NDArray[np.float64]) -> list[str | None]:
    spelled = np.datetime_as_string(milliseconds(seconds), timezone="UTC").tolist()
    return [None if time == "NaT" else time for time in spelled]


def json_time(seconds: float | None) -> str | None:
    return json_times(np.array([seconds], np.float64))[0]


def time_text(seconds: float) -> str:
    """For people, to the second."""
    return (json_time(seconds) or "").partition(".")[0].replace("T", " ")
