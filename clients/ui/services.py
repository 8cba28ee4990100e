"""How each service has fared over an hour, a day or a week, beside what is usual for it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from reverie.clients.web.history import DURATION, RATE, SHARE, bucket_seconds, scale_of
from reverie.clients.web.periods import DAY, HOUR, WEEK
from reverie.substrate.results import SEVERITIES, Incident, Point, Service

SPANS = {"hour": HOUR, "day": DAY, "week": WEEK}


class Measure(NamedTuple):
    """Its figures are as they are written."""

    title: str
    unit: str
    history: Sequence[Point]
    overall: str = ""
    peak: str = ""  # empty unless it is above the usual
    usual: str = ""
    is_bad: bool = False  # overall, it is on the harmful side of the usual


class ServiceRow(NamedTuple):
    service: Service
    measures: tuple[Measure, ...]
    covered: tuple[float, float] | None  # the time that they tell of
    incident: Incident | None  # the worst open one in which it is a suspect


def service_row(service: Service, incidents: Sequence[Incident]) -> ServiceRow:
    rates = {point.time: point.value for point in service.rate}
    measures = (
        _measure("Rate", RATE, service.rate, {}),
        _measure("Failures", SHARE, service.failures, rates),
        _measure("Typical duration", DURATION, service.duration, rates),
    )
    return ServiceRow(service, measures, _time_covered(service), _worst(service, incidents))


def _time_covered(service: Service) -> tuple[float, float] | None:
    """It ends at the service's own time, which lags if its log is seldom written or is of another zone."""
    return (
        (service.rate[0].time, service.rate[-1].time + bucket_seconds(service.rate)) if service.rate else None
    )


def shared_time(services: Sequence[Service], seconds: float, now: float) -> tuple[float, float]:
    """The part of the last seconds that these cover."""
    first = min((each.rate[0].time for each in services if each.rate), default=now)
    return max(first, now - seconds), now


def troubled_first(services: Sequence[Service], incidents: Sequence[Incident]) -> list[Service]:
    going_on = [each for each in incidents if each.open]

    def trouble(service: Service) -> tuple[int, bool]:
        return _rank(worst, service) if (worst := _worst(service, going_on)) else (0, False)

    return sorted(services, key=trouble, reverse=True)


def _worst(service: Service, incidents: Sequence[Incident]) -> Incident | None:
    own = (one for one in incidents if one.open and one.severity != "info" and involves(one, service.name))
    return max(own, key=lambda each: _rank(each, service), default=None)


def involves(incident: Incident, service: str) -> bool:
    return service == incident.service or service in incident.suspects


def _rank(incident: Incident, service: Service) -> tuple[int, bool]:
    return SEVERITIES.index(incident.severity), incident.service == service.name


def _measure(title: str, unit: str, history: Sequence[Point], rates: dict[float, float]) -> Measure:
    """A bucket counts as much as its rate, if that is given."""
    if not history:
        return Measure(title, unit, history)
    table = np.maximum(np.array(history)[:, 1:], 0.0)
    weights = np.array([rates.get(point.time, 0.0) for point in history])
    value, low, high = np.average(table, axis=0, weights=weights if weights.any() else None).tolist()
    scale, peak = scale_of(unit, value or high), table[:, 0].max().item()
    wide = scale if unit == RATE else scale_of(unit, high)
    usual = f"{wide.number(low)} to {wide.text(high)}" if low else f"up to {wide.text(high)}"
    if wide.number(low) == wide.number(high):
        usual = wide.text(high)
    has_peak = unit != RATE and peak > table[:, 2].max() and scale.text(peak) != scale.text(value)
    peak_text = scale_of(unit, peak).text(peak) if has_peak else ""
    is_bad = value < low if unit == RATE else value > high
    return Measure(title, unit, history, scale.text(value), peak_text, usual, is_bad)
