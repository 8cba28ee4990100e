"""The incidents that the report lists."""

from typing import NamedTuple

from reverie.substrate import AnySubstrate
from reverie.substrate.results import Alert, Incident

MAX_ROWS = 40  # the most severe are kept
MAX_CHARTS = 12
MAX_DETAILS = 3  # alerts that are quoted for each
_SEVERITIES = ("critical", "warning", "info")


class IncidentRow(NamedTuple):
    incident: Incident
    details: list[Alert]  # those that say more than its summary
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
        details = [alert for alert in own if alert.reason not in incident.summary]
        drawn = [alert for alert in own if len(alert.history) > 1 and rank < MAX_CHARTS]
        charted = min(drawn, key=lambda alert: alert in details, default=None)
        rows.append(IncidentRow(incident, details[:MAX_DETAILS], charted))
    rows.sort(key=lambda row: (row.incident.start or 0, row.incident.id))
    critical = sum(each.severity == "critical" for each in found)
    return IncidentList(len(found), sum(each.open for each in found), critical, rows)
