"""How a key's forecast looks, to a person and as JSON, and which keys are most at risk."""

import math
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from typing import Any, Literal, NamedTuple

import numpy as np

from reverie.clients.sinks.display import json_time, json_token, shown, time_text
from reverie.substrate import AnySubstrate, Substrate
from reverie.substrate.alerts.phrases import duration
from reverie.substrate.compiled import Array
from reverie.substrate.results import Forecast, Percentiles
from reverie.substrate.storage.stored import StoredSubstrate
from reverie.substrate.timing.forecasts import FINISHED_CHANCE
from reverie.substrate.tokens import END, Token

_STEPS_SHOWN, _OUTCOMES_SHOWN = 12, 4
LIKELY_RISK = 0.5
_KEYS_AT_A_TIME = 4096  # so that few forecasts are held


def status(forecast: Forecast) -> Literal["not open", "finished", "late", "open"]:
    """A finished key has had no END, but that is nearly sure to come next."""
    if forecast.fresh:
        return "not open"
    if forecast.path == [END]:
        return "finished" if dict(forecast.predictions).get(END, 0.0) >= FINISHED_CHANCE else "open"
    usual = forecast.usual_seconds  # an older server gives none
    return "late" if usual and forecast.waited_seconds > usual[-1] else "open"


class Risk(NamedTuple):
    """How likely an open key is to miss its goal: to come to `reach` within `left_seconds` from now."""

    forecast: Forecast
    reach: Token
    left_seconds: float  # infinite with no limit, and below 0 once a deadline has passed
    risk: float | None  # None if it has no goal, or if nothing is known to judge by
    reached: bool = False  # it has come to `reach` before

    @property
    def percent(self) -> str:
        if self.risk is None:
            return "unknown"
        return f"{self.risk:.0%}" if self.reached or self.left_seconds < 0 else _percent(self.risk)

    @property
    def reason(self) -> str:
        """Why, as a clause that is safe to print."""
        forecast, goal, state = self.forecast, f'"{shown(self.reach)}"', status(self.forecast)
        if self.reached:
            return f"has come to {goal} already"
        if state == "finished":
            return "is very likely over" + f", without {goal}" * (self.reach is not END)
        step = f'"{shown(forecast.last_token)}"' if forecast.last_token is not None else "its last step"
        clauses = [f"has waited {duration(forecast.waited_seconds)} after {step}"]
        if forecast.last_time is None:
            clauses = [f"is at {step}"]
        if state == "late":
            clauses[0] += f", where 9 in 10 like it move on within {duration(forecast.usual_seconds[-1])}"
        if self.left_seconds < 0:
            return f"is {duration(-self.left_seconds)} past its deadline; {clauses[0]}"
        limit = duration(self.left_seconds) if self.left_seconds < math.inf else ""
        if self.reach is not END and self.risk is not None:
            clauses.append(
                f"is {_percent(1 - self.risk)} likely to come to {goal}" + f" within {limit}" * bool(limit)
            )
        elif self.reach is END and not math.isnan(forecast.remaining_seconds[0]):
            clauses.append(
                f"needs about {_more(forecast, forecast.remaining_seconds)}"
                + f", and has {limit}" * bool(limit)
            )
        return "; ".join(clauses)


def _percent(chance: float) -> str:
    """A forecast is never certain."""
    return "under 1%" if chance < 0.01 else "over 99%" if chance > 0.99 else f"{chance:.0%}"


def risks_of(
    substrate: AnySubstrate,
    keys: Sequence[str],
    within: float | None = None,
    reach: Token = END,
    top_k: int = 5,
    reached: Collection[str] = (),
) -> list[Risk]:
    """The limit is `within` seconds from the stream's time, or else each key's own deadline."""
    forecasts = substrate.forecasts(keys, top_k) if keys else []
    left = _left_seconds(substrate, np.array([each.deadline for each in forecasts], np.float64), within)
    is_finished = np.array([reach is END and status(each) == "finished" for each in forecasts], np.bool_)
    risks = _risks(substrate, keys, reach, left, is_finished).tolist()
    return [
        Risk(forecast, reach, seconds, 0.0, reached=True)
        if forecast.key in reached
        else Risk(forecast, reach, seconds, None if math.isnan(risk) else risk)
        for forecast, seconds, risk in zip(forecasts, left.tolist(), risks, strict=True)
    ]


def riskiest_first(risks: Iterable[Risk]) -> list[Risk]:
    """Those with no risk keep their order."""
    return sorted(risks, key=lambda each: 1.0 if each.risk is None else -each.risk + each.reached / 2)


def _left_seconds(substrate: AnySubstrate, deadlines: Array, within: float | None) -> Array:
    if within is not None:
        return np.full(len(deadlines), float(within))
    now = substrate.stats().time
    return np.nan_to_num(deadlines - (math.nan if now is None else now), nan=math.inf)


def _risks(substrate: AnySubstrate, keys: Sequence[str], reach: Token, left: Array, is_safe: Array) -> Array:
    """NaN for a key that has no goal, or nothing to be judged by."""
    has_goal, risks = (left < math.inf) | (reach is not END), np.where(left < 0, 1.0, np.nan)
    risks[has_goal & is_safe] = 0.0
    if len(asked := np.flatnonzero(has_goal & np.isnan(risks))):
        risks[asked] = 1 - substrate.chance([keys[at] for at in asked.tolist()], reach, left[asked])
    return risks.round(6)


class Triage(NamedTuple):
    """How each of many open keys stands. The arrays agree with `status` and with `Risk`."""

    is_finished: Array
    is_late: Array
    waited_seconds: Array
    left_seconds: Array
    risks: Array


def triage(
    substrate: Substrate | StoredSubstrate, keys: Sequence[str], within: float | None = None
) -> Triage:
    """A forecast takes a while, so one is made only for a key that may be over."""
    waits = substrate.waits(keys)
    is_finished, is_late = np.zeros(len(keys), np.bool_), waits.waited_seconds > waits.usual_seconds[:, -1]
    doubtful = np.flatnonzero(waits.may_be_over)
    for first in range(0, len(doubtful), _KEYS_AT_A_TIME):
        some = doubtful[first : first + _KEYS_AT_A_TIME]
        states = np.array([status(each) for each in substrate.forecasts([keys[at] for at in some], 1)])
        is_finished[some], is_late[some] = states == "finished", states == "late"
    left = _left_seconds(substrate, waits.deadlines, within)
    risks = _risks(substrate, keys, END, left, is_finished)
    return Triage(is_finished, is_late, waits.waited_seconds, left, risks)


def highest_first(is_wanted: Array, *ranks: Array) -> Array:
    """The places that are wanted, in order of the first rank and then of the next."""
    places = np.flatnonzero(is_wanted)
    return places[np.lexsort([-rank[places] for rank in reversed(ranks)])]


def waited_seconds(forecast: Forecast, now: float | None) -> float | None:
    return None if now is None or forecast.last_time is None else round(max(now - forecast.last_time, 0.0), 6)


def rounded(seconds: Percentiles) -> list[float] | None:
    return None if math.isnan(seconds[0]) else [round(each, 6 if each < 1 else 3) for each in seconds]


def median_time(forecast: Forecast, seconds: Percentiles) -> float | None:
    return None if forecast.last_time is None or math.isnan(seconds[1]) else forecast.last_time + seconds[1]


def chance_objects(chances: Iterable[tuple[Token, float]]) -> list[dict[str, Any]]:
    return [{"token": json_token(token), "probability": probability} for token, probability in chances]


def risk_object(risk: Risk) -> dict[str, Any]:
    """Empty for a key that has no goal."""
    if risk.reach is END and risk.left_seconds == math.inf:
        return {}
    return {"risk": risk.risk, "reason": risk.reason, "deadline": json_time(risk.forecast.deadline)}


def forecast_object(forecast: Forecast, now: float | None) -> dict[str, Any]:
    return {
        "key": forecast.key,
        "fresh": forecast.fresh,
        "predictions": chance_objects(forecast.predictions),
        "status": status(forecast),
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


def _more(forecast: Forecast, seconds: Percentiles) -> str:
    """Counted from now."""
    low, median, high = (duration(max(each - forecast.waited_seconds, 0.0)) for each in seconds)
    return f"{median} more ({low} to {high})"


def _span(forecast: Forecast, seconds: Percentiles) -> str:
    time = median_time(forecast, seconds)
    return _more(forecast, seconds) + ("" if time is None else f", due about {time_text(time)} UTC")


def forecast_lines(risk: Risk, now: float | None) -> list[str]:
    """All but the next tokens. Safe to print."""
    forecast, rows = risk.forecast, []
    state, waited = status(forecast), waited_seconds(forecast, now)
    if risk_object(risk):
        rows.append(("risk", f"{risk.percent}: it {risk.reason}"))
    if forecast.last_token is not None:
        last = clearly(forecast.last_token)
        if forecast.last_time is not None and waited is not None:
            last += f", at {time_text(forecast.last_time)} UTC; has waited {duration(waited)}"
        rows.append(("last step", last + ", which is late" * (state == "late")))
    if state == "finished":
        rows.append(("finished", "very likely: keys like this one have ended here"))
    else:
        for name, seconds in ("wait", forecast.next_seconds), ("remaining", forecast.remaining_seconds):
            if not math.isnan(seconds[0]):
                rows.append((name, "if it goes on, " * (forecast.path == [END]) + _span(forecast, seconds)))
        if forecast.path:
            steps = [clearly(token) for token in forecast.path]
            if len(steps) > _STEPS_SHOWN:
                steps[_STEPS_SHOWN - 3 : -2] = ["…"]
            odds = [f"{chance:.0%} {clearly(token)}" for token, chance in forecast.outcomes.items()]
            rows += [("path", " → ".join(steps)), ("ends with", ", ".join(odds[:_OUTCOMES_SHOWN]))]
    return [f"{name:9}  {value}" for name, value in rows]
