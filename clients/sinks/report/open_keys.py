"""The report's open keys: those that are overdue, and what comes next in the latest."""

from typing import NamedTuple

from reverie.clients.sinks.forecasts import status, waited_seconds
from reverie.substrate import AnySubstrate
from reverie.substrate.results import Forecast

MAX_CHECKED = 1000  # of the keys that have been quiet longest, as each forecast takes a while
MAX_OVERDUE_ROWS = 25
MAX_LATEST_ROWS = 25
_TOP_K = 3


class Waiting(NamedTuple):
    forecast: Forecast
    seconds: float  # since its last event; 0 if that is not known


class OpenKeys(NamedTuple):
    total: int
    checked: int
    overdue_total: int  # among those checked
    overdue: list[Waiting]  # longest waiting first
    latest: list[Waiting]


def find_open_keys(substrate: AnySubstrate, now: float | None) -> OpenKeys:
    keys = substrate.open_keys()
    checked = [] if now is None else _waiting(substrate, keys[:MAX_CHECKED], now)
    overdue = sorted(
        (each for each in checked if status(each.forecast, now) == "late"), key=lambda each: -each.seconds
    )
    shown = {each.forecast.key for each in overdue[:MAX_OVERDUE_ROWS]}
    latest = _waiting(substrate, [key for key in keys[::-1][:MAX_LATEST_ROWS] if key not in shown], now)
    return OpenKeys(len(keys), len(checked), len(overdue), overdue[:MAX_OVERDUE_ROWS], latest)


def _waiting(substrate: AnySubstrate, keys: list[str], now: float | None) -> list[Waiting]:
    return [
        Waiting(each, waited_seconds(each, now) or 0.0)
        for each in (substrate.forecasts(keys, _TOP_K) if keys else ())
    ]
