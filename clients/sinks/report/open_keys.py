"""The report's open keys: those at risk, those that are overdue, and what comes next in the latest."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from heapq import nlargest

from reverie.clients.sinks.forecasts import Risk, rank_by_risk, status
from reverie.substrate import AnySubstrate

MAX_ROWS, MAX_MINOR_ROWS = 15, 8
_KEYS_AT_A_TIME = 4096  # so that a server is not kept busy, and few forecasts are held
_TOP_K = 3
_LIKELY, _NEGLIGIBLE = 0.5, 0.05  # risks


@dataclass
class Leaders:
    """Counts keys, and keeps those that rank highest."""

    rank: Callable[[Risk], tuple[float, ...]]
    most: int
    total: int = 0
    rows: list[Risk] = field(default_factory=list)

    def add(self, keys: list[Risk]) -> None:
        self.total += len(keys)
        self.rows = nlargest(self.most, self.rows + keys, key=self.rank)


class OpenKeys:
    """Every one of the keys is checked. They are given quietest first."""

    def __init__(self, substrate: AnySubstrate, keys: Sequence[str], within: float | None) -> None:
        self.total = self.finished = 0  # those that have had no END, but are nearly sure to have ended
        self.with_risk = self.likely_to_miss = 0
        # A whole percent of risk counts for more than the length of the wait.
        self.at_risk = Leaders(
            lambda each: (round(each.risk or 0, 2), each.forecast.waited_seconds), MAX_ROWS
        )
        self.past_deadline = Leaders(lambda each: (-each.left_seconds,), MAX_MINOR_ROWS)
        self.overdue = Leaders(lambda each: (each.forecast.waited_seconds,), MAX_ROWS)
        latest: list[Risk] = []
        for start in range(0, len(keys), _KEYS_AT_A_TIME):
            some = keys[start : start + _KEYS_AT_A_TIME]
            risks = {each.forecast.key: each for each in rank_by_risk(substrate, some, within, top_k=_TOP_K)}
            latest = (latest + self._add([risks[key] for key in some]))[-MAX_MINOR_ROWS:]
        listed = {each.forecast.key for each in self.overdue.rows}
        self.latest = [each for each in latest[::-1] if each.forecast.key not in listed]

    def _add(self, risks: list[Risk]) -> list[Risk]:
        """Returns those that are still running."""
        states = [status(each.forecast) for each in risks]
        running = [each for each, state in zip(risks, states, strict=True) if state in ("open", "late")]
        self.total, self.finished = self.total + len(running), self.finished + states.count("finished")
        self.overdue.add([each for each, state in zip(risks, states, strict=True) if state == "late"])
        self.past_deadline.add([each for each in running if each.left_seconds < 0])
        in_time = [(each, each.risk) for each in running if each.risk is not None and each.left_seconds >= 0]
        self.at_risk.add([each for each, risk in in_time if risk >= _NEGLIGIBLE])
        self.with_risk += len(in_time)
        self.likely_to_miss += sum(risk >= _LIKELY for _, risk in in_time)
        return running
