"""The report's open keys: those at risk, those that are overdue, and what comes next in the latest."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from reverie.clients.sinks.forecasts import LIKELY_RISK, Risk, highest_first, risks_of, triage
from reverie.clients.sinks.ranking import local_copy
from reverie.substrate import AnySubstrate
from reverie.substrate.compiled import Array
from reverie.substrate.storage.stored import StoredSubstrate

MAX_ROWS, MAX_MINOR_ROWS = 15, 8
_TOP_K = 3
_NEGLIGIBLE_RISK = 0.05


class Leaders(NamedTuple):
    """How many keys a list has, and those that rank highest."""

    total: int = 0
    rows: Sequence[Risk] = ()


class OpenKeys(NamedTuple):
    total: int = 0  # that are still running
    finished: int = 0  # they have had no END, but are nearly sure to have ended
    with_risk: int = 0
    likely_to_miss: int = 0
    at_risk: Leaders = Leaders()
    past_deadline: Leaders = Leaders()
    overdue: Leaders = Leaders()
    latest: Sequence[Risk] = ()


def check_open_keys(substrate: AnySubstrate, keys: Sequence[str], within: float | None) -> OpenKeys:
    """Every one of the keys is checked. They are given quietest first."""
    if not keys or substrate.options.get("predict_only"):
        return OpenKeys()
    local = substrate if isinstance(substrate, StoredSubstrate) else local_copy(substrate)
    is_finished, is_late, waited, left, risks = triage(local, keys, within)

    def leaders(places: Array, most: int) -> Leaders:
        return Leaders(len(places), risks_of(local, [keys[at] for at in places[:most]], within, top_k=_TOP_K))

    running, overdue = np.flatnonzero(~is_finished), highest_first(is_late, waited)
    has_risk, latest = ~is_finished & (left >= 0) & ~np.isnan(risks), running[::-1][:MAX_MINOR_ROWS]
    return OpenKeys(
        len(running),
        int(is_finished.sum()),
        int(has_risk.sum()),
        int((has_risk & (risks >= LIKELY_RISK)).sum()),
        # A whole percent of risk counts for more than the length of the wait.
        leaders(highest_first(has_risk & (risks >= _NEGLIGIBLE_RISK), risks.round(2), waited), MAX_ROWS),
        leaders(highest_first(~is_finished & (left < 0), -left), MAX_MINOR_ROWS),
        leaders(overdue, MAX_ROWS),
        leaders(latest[~np.isin(latest, overdue[:MAX_ROWS])], MAX_MINOR_ROWS).rows,
    )
