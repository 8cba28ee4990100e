"""How an alert looks, to a person and as JSON."""

import math
import re
from pathlib import Path
from typing import Any

from reverie.clients.blocks import TRACE_MARK
from reverie.clients.terminal import printable
from reverie.substrate.results import Alert
from reverie.substrate.tokens import END, Token

MAX_SHOWN_CHARS = 400
EXPECTED_SHOWN = 3


def format_alert(alert: Alert, text: str | None = None) -> str:
    """Lines that are safe to print. `text` is the raw line, if it was found."""
    title = f"{'Storm' if alert.kind == 'storm' else 'Alert'} {alert.id}"
    key = f"key {shown(alert.key)}{', as a whole' if alert.kind == 'key' else ''}"
    facts = [
        title,
        place(alert.source, alert.line),
        key if alert.key and alert.key != alert.source else "",
        f"({alert.count:,} {'alerts' if alert.kind == 'storm' else 'times'})" if alert.count > 1 else "",
        "(accepted)" if alert.accepted else "",
    ]
    rows = [("line", shown(text))] if text else []
    if not text or alert.token is END:
        rows.append(("event", shown(alert.token)))
    elif TRACE_MARK in alert.token:
        rows.append(("raised", shown(alert.token.rpartition(TRACE_MARK)[2])))
    likely = [
        each for at, each in enumerate(alert.expected[:EXPECTED_SHOWN]) if not at or each.probability >= 0.02
    ]
    for at, (token, probability) in enumerate(likely):
        rows.append(("" if at else "expected", f"{probability:4.0%}  {shown(token)}"))
    rows.append(("why", printable(alert.reason)))
    return "\n".join(["  ".join(filter(None, facts)), *(f"  {name:9} {value}" for name, value in rows)])


def format_repeats(alert: Alert) -> str:
    if alert.kind == "storm":
        return f"Storm {alert.id} has grown to {alert.count:,} alerts."
    return f"Alert {alert.id} has now come {alert.count:,} times: {shown(alert.token)}"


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
    }


def json_token(token: Token) -> str | None:
    return None if token is END else token


def shown(token: Token) -> str:
    text = "(end)" if token is END else token
    return printable(text if len(text) <= MAX_SHOWN_CHARS else f"{text[:MAX_SHOWN_CHARS]}…")


def place(source: str, line: int = 0) -> str:
    """Such as `app.log:17`."""
    name = "stdin" if source == "-" else nearby(source)
    return printable(f"{name}:{line}" if name and line else f"line {line}" if line else name)


def nearby(text: str) -> str:
    """Spell the paths in `text` that are under the current folder from there."""
    return re.sub(rf"(?<!\S){re.escape(str(Path.cwd()))}/", "", text)
