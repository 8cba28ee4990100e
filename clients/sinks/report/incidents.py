"""The incidents that the report lists."""

from pathlib import Path
from typing import NamedTuple

from reverie.clients.terminal import printable
from reverie.substrate import AnySubstrate
from reverie.substrate.results import Alert, Incident

MAX_ROWS = 40  # the most severe are kept
MAX_CHARTS = 12
MAX_DETAILS = 2  # alerts that are quoted for each
_SEVERITIES = ("critical", "warning", "info")


class IncidentRow(NamedTuple):
    incident: Incident
    summary: str
    details: list[str]  # the reasons of other alerts than the one in its summary
    files: list[str]
    charted: Alert | None


class IncidentList(NamedTuple):
    total: int
    open: int
    critical: int
    rows: list[IncidentRow]  # in order of start


def find_incidents(substrate: AnySubstrate, first_position: int) -> IncidentList:
    """Those that are open, or were going on after this many tokens."""
    found = [each for each in substrate.incidents() if each.open or each.last_position >= first_position]
    alerts, rows = {alert.id: alert for alert in substrate.alerts()}, []
    worst = sorted(found, key=lambda each: (_SEVERITIES.index(each.severity), -each.count))[:MAX_ROWS]
    for rank, incident in enumerate(worst):
        own = [alerts[number] for number in incident.alerts if number in alerts]
        leading = [alert for alert in own if alert.reason in incident.summary]
        reasons = [incident.summary, *(alert.reason for alert in own if alert not in leading)]
        summary, *details = (without_folders(text, incident) for text in reasons[: MAX_DETAILS + 1])
        files = sorted({Path(source).name for source in incident.sources})
        drawn = (alert for alert in leading if len(alert.history) > 1 and rank < MAX_CHARTS)
        rows.append(IncidentRow(incident, summary, details, files, next(drawn, None)))
    rows.sort(key=lambda row: (row.incident.start or 0, row.incident.id))
    critical = sum(each.severity == "critical" for each in found)
    return IncidentList(len(found), sum(each.open for each in found), critical, rows)


def without_folders(text: str, incident: Incident) -> str:
    """They mean nothing to whoever the page is passed on to."""
    for source in incident.sources:
        text = text.replace(source, Path(source).name)
    return printable(text)
