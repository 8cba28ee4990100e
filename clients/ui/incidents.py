"""What an incident's page tells beside the incident itself: its alerts in order, and what went before it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from markupsafe import Markup

from reverie.clients.web.history import SHARE, history_chart
from reverie.clients.web.periods import DAY, HOUR
from reverie.substrate.results import Alert, Incident

MAX_NEIGHBOURS = 6
_SMALL, _LARGE = {"width": 420, "height": 180}, {"width": 430, "height": 220}


def newest_first(incidents: Sequence[Incident]) -> list[Incident]:
    """By when they began. Ids tell only when they were noticed."""
    return sorted(incidents, key=lambda each: (each.start or 0.0, each.first_position, each.id), reverse=True)


def lasted_seconds(incident: Incident, now: float | None) -> float | None:
    end = now if incident.open else incident.end
    return None if incident.start is None or end is None else max(end - incident.start, 0.0)


def in_order(alerts: Sequence[Alert]) -> list[Alert]:
    """Harm comes first, as it was noticed. By its start, a silence would come before its cause."""
    return sorted(alerts, key=lambda each: (each.severity == "info", each.time or 0.0, each.id))


class Change(NamedTuple):
    time: float
    text: str
    services: Sequence[str]
    incident: int  # its id
    seconds_before: float  # the harm began


def changes_before(incident: Incident, alerts: Sequence[Alert], others: Sequence[Incident]) -> list[Change]:
    """The harmless changes of the hour before it, and of the day before if they were still going on.

    A change that came very shortly before, such as a bad release, is one of the incident's own alerts.
    The latest is first. If there are too many, those of its own services are kept.
    """
    harms = [each.start for each in alerts if each.severity != "info" and each.start is not None]
    if (start := min(harms, default=incident.start)) is None:
        return []
    found = [
        Change(each.start, each.reason, [each.service], incident.id, start - each.start)
        for each in alerts
        if harms and each.severity == "info" and each.start is not None and each.start < start
    ]
    found += [
        Change(each.start, each.summary, each.suspects, each.id, start - each.start)
        for each in others
        if each.severity == "info" and each.id != incident.id and each.start is not None
        if 0 <= start - each.start <= (DAY if _overlaps(each, incident) else HOUR)
    ]
    found.sort(key=lambda each: (set(each.services).isdisjoint(incident.suspects), each.seconds_before))
    return sorted(found[:MAX_NEIGHBOURS], key=lambda each: each.seconds_before)


def harm_beside(incident: Incident, others: Sequence[Incident]) -> list[Incident]:
    """Other harm that went on at the same time. That which began nearest to it is kept."""
    found = [each for each in others if each.severity != "info" and each.id != incident.id]
    found = [each for each in found if _overlaps(each, incident)]
    found.sort(key=lambda each: abs((each.start or 0.0) - (incident.start or 0.0)))
    return newest_first(found[:MAX_NEIGHBOURS])


def _overlaps(one: Incident, other: Incident) -> bool:
    return all(
        first.start is not None and (second.end is None or first.start <= second.end)
        for first, second in ((one, other), (other, one))
    )


def alert_chart(alert: Alert, changes: Sequence[Change], is_large: bool = False) -> Markup:
    """Its trouble is shaded, and the changes before it are marked."""
    first = alert.history[0].time
    spans = [] if alert.start is None else [(alert.start, alert.end or float("inf"), "the alert")]
    marks = [each.time for each in changes if each.time >= first]
    settings: dict[str, Any] = {"spans": spans, "marks": marks, **(_LARGE if is_large else _SMALL)}
    if alert.unit == SHARE and alert.kind == "value":
        settings["y_label"] = "share that is slow"
    return history_chart(alert.history, alert.unit, alert.reason, **settings)
