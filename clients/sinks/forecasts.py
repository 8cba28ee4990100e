"""How a key's forecast looks, to a person and as JSON. `now` is the stream's time, if it has one."""

import math
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, Literal

from reverie.clients.sinks.display import json_token, shown
from reverie.clients.sinks.times import json_time, moment
from reverie.substrate.alerts.phrases import duration
from reverie.substrate.results import Forecast, Percentiles
from reverie.substrate.tokens import END, Token

_STEPS_SHOWN, _OUTCOMES_SHOWN = 12, 4


def status(forecast: Forecast, now: float | None) -> Literal["not open", "finished", "late", "open"]:
    """A finished key has had no END, but that is nearly sure to come next."""
    if forecast.fresh:
        return "not open"
    if forecast.path == [END]:
        return "finished"
    waited = waited_seconds(forecast, now)
    return "late" if waited is not None and waited > forecast.next_seconds[-1] else "open"


def waited_seconds(forecast: Forecast, now: float | None) -> float | None:
    return None if now is None or forecast.last_time is None else round(max(now - forecast.last_time, 0.0), 6)


def rounded(seconds: Percentiles) -> list[float] | None:
    return None if math.isnan(seconds[0]) else [round(each, 6 if each < 1 else 3) for each in seconds]


def median_time(forecast: Forecast, seconds: Percentiles) -> float | None:
    return None if forecast.last_time is None or math.isnan(seconds[1]) else forecast.last_time + seconds[1]


def chance_objects(chances: Iterable[tuple[Token, float]]) -> list[dict[str, Any]]:
    return [{"token": json_token(token), "probability": probability} for token, probability in chances]


def forecast_object(forecast: Forecast, now: float | None) -> dict[str, Any]:
    return {
        "key": forecast.key,
        "fresh": forecast.fresh,
        "predictions": chance_objects(forecast.predictions),
        "status": status(forecast, now),
        "last_token": forecast.last_token,
        "last_time": json_time(forecast.last_time),
        "waited_seconds": waited_seconds(forecast, now),
        "next_seconds": rounded(forecast.next_seconds),
        "next_time": json_time(median_time(forecast, forecast.next_seconds)),
        "remaining_seconds": rounded(forecast.remaining_seconds),
        "end_time": json_time(median_time(forecast, forecast.remaining_seconds)),
        "path": [json_token(token) for token in forecast.path],
        "outcomes": chance_objects(forecast.outcomes.items()),
    }


@lru_cache(maxsize=4096)
def clearly(token: Token) -> str:
    """Quotes text that could not be seen, or could be taken for END."""
    unclear = token is not END and (token in ("", shown(END)) or token != token.strip())
    return shown(f'"{token}"' if unclear else token)


def _span(forecast: Forecast, seconds: Percentiles) -> str:
    low, median, high = map(duration, seconds)
    time = median_time(forecast, seconds)
    return f"{median} ({low} to {high})" + ("" if time is None else f", due about {moment(time)} UTC")


def forecast_lines(forecast: Forecast, now: float | None) -> list[str]:
    """All but the next tokens. Safe to print."""
    state, waited, rows = status(forecast, now), waited_seconds(forecast, now), []
    if forecast.last_token is not None:
        last = clearly(forecast.last_token)
        if forecast.last_time is not None and waited is not None:
            last += f", at {moment(forecast.last_time)} UTC; has waited {duration(waited)}"
        rows.append(("last step", last + ", which is late" * (state == "late")))
    if state == "finished":
        rows.append(("finished", "very likely: keys like this one have ended here"))
    else:
        for name, seconds in ("wait", forecast.next_seconds), ("remaining", forecast.remaining_seconds):
            if not math.isnan(seconds[0]):
                rows.append((name, _span(forecast, seconds)))
        if forecast.path:
            steps = [clearly(token) for token in forecast.path]
            if len(steps) > _STEPS_SHOWN:
                steps[_STEPS_SHOWN - 3 : -2] = ["…"]
            odds = [f"{chance:.0%} {clearly(token)}" for token, chance in forecast.outcomes.items()]
            rows += [("path", " → ".join(steps)), ("ends with", ", ".join(odds[:_OUTCOMES_SHOWN]))]
    return [f"{name:9}  {value}" for name, value in rows]
