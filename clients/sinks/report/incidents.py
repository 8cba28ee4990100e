"""The incidents that the report lists: harm first, and then the changes that harmed nobody."""

from collections.abc import Set
from pathlib import Path
from typing import NamedTuple

from reverie.clients.terminal import printable
from reverie.substrate import AnySubstrate
from reverie.substrate.results import SEVERITIES, Alert, Incident

MAX_HARM_ROWS, MAX_INFO_ROWS = 25, 10
MAX_CHARTS = 12
MAX_DETAILS = 2  # alerts that are quoted for each


class IncidentRow(NamedTuple):
    incident: Incident
    summary: str
    details: list[str]  # the reasons of other alerts than the one in its summary
    files: list[str]
    charted: Alert | None


class IncidentList(NamedTuple):
    harm_total: int  # of the warnings and the critical ones...
    open: int
    critical: int
    harm: list[IncidentRow]  # ...and the worst of them: critical ones first, and then in order of start
    info_total: int
    info: list[IncidentRow]  # the latest


def find_incidents(
    substrate: AnySubstrate, first_position: int, since: float | None, other_keys: Set[str], tail: float
) -> IncidentList:
    """Those that are open, or were going on after this many tokens or after the time `since`.

    Those that are only about `other_keys` are left out, and so is silence from the time `tail` on.
    """
    found = [
        each
        for each in substrate.incidents()
        if each.open or each.last_position >= first_position or (since and (each.end or 0) >= since)
    ]
    found = [each for each in found if not each.keys or not all(key in other_keys for key in each.keys)]
    found = [each for each in found if not (each.kind == "silence" and (each.start or 0) >= tail)]
    alerts = {alert.id: alert for alert in substrate.alerts()}
    harm = [each for each in found if each.severity != "info"]
    harm.sort(
        key=lambda each: (SEVERITIES.index(each.severity), each.open, each.count, each.id), reverse=True
    )
    rows = [_row(each, alerts, rank < MAX_CHARTS) for rank, each in enumerate(harm[:MAX_HARM_ROWS])]
    rows.sort(key=lambda row: (row.incident.severity != "critical", row.incident.start or 0, row.incident.id))
    info = [
        _row(each, alerts, False)
        for each in [one for one in found if one.severity == "info"][-MAX_INFO_ROWS:]
    ]
    still_open, critical = sum(each.open for each in harm), sum(each.severity == "critical" for each in harm)
    return IncidentList(len(harm), still_open, critical, rows, len(found) - len(harm), info)


def _row(incident: Incident, alerts: dict[int, Alert], is_charted: bool) -> IncidentRow:
    own = [alerts[number] for number in incident.alerts if number in alerts]
    leading = [alert for alert in own if alert.reason in incident.summary]
    reasons = [incident.summary, *dict.fromkeys(alert.reason for alert in own if alert not in leading)]
    summary, *details = (without_folders(text, incident) for text in reasons[: MAX_DETAILS + 1])
    files = sorted({Path(source).name for source in incident.sources})
    drawn = (alert for alert in leading if len(alert.history) > 1 and alert.time is not None and is_charted)
    return IncidentRow(incident, summary, details, files, next(drawn, None))


def without_folders(text: str, incident: Incident) -> str:
    """They mean nothing to whoever the page is passed on to."""
    for source in incident.sources:
        text = text.replace(source, Path(source).name)
    return printable(text)
