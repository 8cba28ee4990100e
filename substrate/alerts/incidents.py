"""Which alerts belong together, and how their incident reads."""

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from reverie.substrate.alerts.entries import Entry
from reverie.substrate.alerts.phrases import quoted, time_of_day
from reverie.substrate.compiled import Array
from reverie.substrate.results import Incident

# An incident outlasts its alerts by a tenth of its length, within these bounds, so that a relapse joins it.
_LINGER_SHARE, _LINGER_SECONDS, _LINGER_EVENTS = 0.1, (5.0, 900.0), (200, 10_000)
_STEP_BACK_SECONDS = 3600.0 - 2 * _LINGER_SECONDS[1]  # a clock this far before the deadline has been set back
_MAX_WAIT_EVENTS = 100_000  # it closes after this many, even if time stands still
_STALE_SECONDS = 600.0  # once it has had no new alert for this long, trouble elsewhere is another incident
_NAMED_SOURCES = 3
_RANKS = {"rate": 4, "value": 4, "silence": 3, "overdue": 2, "key": 1, "storm": 0, "token": 0}


class Group(BaseModel):
    """An incident as it is stored. The rest follows from its alerts."""

    model_config = ConfigDict(allow_inf_nan=False)
    __setattr__ = object.__setattr__  # pydantic's own is many times slower, and checks no value either

    id: int
    revision: int = 0
    alerts: list[int] = Field(default_factory=list)
    open: bool = False
    open_alerts: int = 0
    has_condition: bool = False
    start: float | None = None
    end: float | None = None  # so far
    joined: float | None = None  # when its newest alert came
    first_position: int
    last_position: int
    deadline: float | None = None  # when it closes, once no alert is open...
    deadline_position: int = 0  # ...or else where

    def cover(self, start: float | None, end: float | None, first: int, last: int) -> None:
        if start is not None and end is not None:
            self.start = start if self.start is None else min(self.start, start)
            self.end = end if self.end is None else max(self.end, end)
        self.first_position = min(self.first_position, first)
        self.last_position = max(self.last_position, last)

    def _linger_seconds(self) -> float:
        least, most = _LINGER_SECONDS
        return min(max(_LINGER_SHARE * ((self.end or 0.0) - (self.start or 0.0)), least), most)

    def _linger_events(self) -> int:
        least, most = _LINGER_EVENTS
        return min(max(int(_LINGER_SHARE * (self.last_position - self.first_position)), least), most)

    def linger(self, time: float | None, position: int) -> None:
        self.deadline = None if time is None else time + self._linger_seconds()
        self.deadline_position = position + (self._linger_events() if time is None else _MAX_WAIT_EVENTS)

    def closing_position(self, clock: Array, first: int) -> int:
        """Where it closes, given the stream's time at some events from position `first` on."""
        if self.deadline is not None:
            due = np.flatnonzero((clock >= self.deadline) | (clock < self.deadline - _STEP_BACK_SECONDS))
            if len(due):
                return min(first + int(due[0]), self.deadline_position)
        return self.deadline_position

    def overlaps(self, entry: Entry, first_position: int, members: Sequence[Entry]) -> bool:
        # Keys that are odd at the same time are odd on their own, unless something larger is going on.
        alone = _is_of_key(entry)
        if not (self.has_condition or entry.is_condition) and (alone or all(map(_is_of_key, members))):
            return False
        if entry.time is None or self.start is None or self.end is None:
            near = self.open_alerts > 0 or first_position <= self.last_position + self._linger_events()
            return near and not needs_times_to_join(entry)
        since = entry.start if entry.is_condition and entry.start is not None else entry.time
        if entry.time < self.start - self._linger_seconds():
            return False
        if not self.open_alerts:
            return since <= self.end + self._linger_seconds()
        related = not alone and any(member.whose == entry.whose for member in members)
        return related or since <= (self.joined or self.end) + _STALE_SECONDS

    def incident(self, members: Sequence[Entry], short_names: Mapping[str, str]) -> Incident:
        lead = max(members, key=lambda entry: (entry.critical, entry.is_condition, _rank(entry), entry.count))
        return Incident(
            id=self.id,
            revision=self.revision,
            start=self.start,
            end=None if self.open else self.end,
            open=self.open,
            first_position=self.first_position,
            last_position=self.last_position,
            severity=_severity(members),
            summary=_summary(lead, members, short_names),
            alerts=tuple(self.alerts),
            count=lead.count if lead.is_condition else sum(entry.count for entry in members),
            sources=tuple(dict.fromkeys(entry.whose for entry in (lead, *members) if entry.whose)),
            keys=tuple(dict.fromkeys(entry.key for entry in (lead, *members) if entry.key)),
            sample=next((entry.token for entry in (lead, *members) if entry.token), ""),
            accepted=all(entry.accepted for entry in members),
            lasting=any(entry.lasting for entry in members),
        )


def needs_times_to_join(entry: Entry) -> bool:
    """With no times, nothing ties an odd key to the rest."""
    return not entry.is_condition and _is_of_key(entry)


def _is_of_key(entry: Entry) -> bool:
    return bool(entry.key) and entry.kind in ("token", "key")


def _rank(entry: Entry) -> int:
    """What has come says more than what has not. A new error ranks with a rise, and a size last."""
    if entry.kind == "value" and entry.unit in ("bytes", "size"):
        return 0
    return _RANKS["rate" if entry.is_condition and entry.kind == "token" else entry.kind]


def _severity(members: Sequence[Entry]) -> Literal["info", "warning", "critical"]:
    if any(entry.critical for entry in members):
        return "critical"
    return "warning" if any(entry.kind != "token" or entry.is_condition for entry in members) else "info"


def _summary(lead: Entry, members: Sequence[Entry], names: Mapping[str, str]) -> str:
    text = lead.worded(names)
    if lead.subject is None:
        token = "its end" if lead.token is None else quoted(lead.token)
        where = f" in {names[lead.whose]}" if lead.whose else ""
        text = f"{lead.key} is odd at {token}: {text}" if lead.key else f"{token} is odd{where}: {text}"
    elif lead.kind == "overdue":
        text = f"{lead.key}: {text}"
    if lead.start is not None and lead.kind != "overdue":
        text += f", {'since' if lead.is_condition else 'at'} {time_of_day(lead.start)}"
    if keys := sum(entry.count for entry in members if entry.kind == "overdue" and entry is not lead):
        text += f"; {keys:,} more overdue" if lead.kind == "overdue" else f"; {keys:,} overdue"
    others = sorted({names[entry.whose] for entry in members if entry.whose not in ("", lead.whose)})
    if len(others) > _NAMED_SOURCES:
        others = [f"{len(others)} other sources"]
    return f"{text}; also in {', '.join(others)}" if others else text
