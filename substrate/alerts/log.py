"""The bounded log of alerts and their incidents. Repeats are grouped, and a storm is one entry."""

from collections.abc import Callable, Collection, Hashable, Iterable
from typing import Any

from pydantic import BaseModel, Field

from reverie.substrate.alerts.entries import Entry
from reverie.substrate.alerts.incidents import Group
from reverie.substrate.alerts.notices import Notice
from reverie.substrate.compiled import Array
from reverie.substrate.errors import NotFound
from reverie.substrate.results import Alert, Incident
from reverie.substrate.snapshot import require

MAX_ENTRIES = 1000
_MAX_OPEN_ENTRIES = MAX_ENTRIES // 2  # these stay, however old they are
_CHARTED_ENTRIES = 100  # older ones lose their history once they have closed
_SPELL_TOKENS, _SPELL_SECONDS = 1000, 3600.0  # alerts are grouped within a spell, which starts with the first
_MAX_STORM_TOKENS = 100_000  # a storm prolongs its spell, up to this
_STORM_ENTRIES = 20  # past this many entries in a spell, the rest are a storm
_ALIKE_ENTRIES = {"token": 1, "key": 5}  # keys are worth naming even when they are alike
_MAX_STORM_PATTERNS = 256
_INCIDENT_MOMENTS = 20  # past this many overdue keys in an incident, the last entry counts the rest
_RECENT_INCIDENTS = 20  # a closed incident further back than this takes no more alerts, but of its keys


class _StoredLog(BaseModel):
    entries: list[Entry] = Field(default=[], max_length=MAX_ENTRIES)
    groups: list[Group] = Field(default=[], max_length=MAX_ENTRIES)
    last_id: int = 0
    last_incident_id: int = 0
    revision: int = 0
    spell_first_id: int = 1
    spell_start: int = 0
    spell_end: int = 0
    spell_time: float | None = Field(None, allow_inf_nan=False)


class AlertLog:
    """`latest` gives the figures of open alerts as they stand, which change with every event."""

    def __init__(self, latest: Callable[[], Iterable[Notice]], stored: dict[str, Any] | None = None) -> None:
        self._latest = latest
        state = self._state = _StoredLog.model_validate(stored or {})
        self._entries = {entry.id: entry for entry in state.entries}
        self._groups = {group.id: group for group in state.groups}
        state.entries, state.groups = [], []
        self._open = {(entry.kind, entry.subject): entry for entry in self._entries.values() if entry.open}
        self._spell = [
            e for e in self._entries.values() if e.id >= state.spell_first_id and e.subject is None
        ]
        self._by_key = {entry.key: entry for entry in self._entries.values() if entry.key and entry.incident}
        self.lingering = {
            group.id: group for group in self._groups.values() if group.open and not group.open_alerts
        }
        grouped = sorted((alert, group.id) for group in self._groups.values() for alert in group.alerts)
        require(grouped == [(e.id, e.incident) for e in self._entries.values() if e.incident], "incidents")
        require(all(group.alerts for group in self._groups.values()), "incidents")
        require(all(entry.incident for entry in self._open.values()), "open alerts")
        for entry in self._entries.values() if not state.revision else ():  # format 1 had no incidents
            self._join(entry, entry.position)
            self._touch(entry, None, entry.position)

    def dump(self) -> dict[str, Any]:
        lists = {"entries": list(self._entries.values()), "groups": list(self._groups.values())}
        return self._state.model_copy(update=lists).model_dump(mode="json", exclude_defaults=True)

    @property
    def last_id(self) -> int:
        return self._state.last_id

    @property
    def revision(self) -> int:
        return self._state.revision

    def count_incidents(self) -> tuple[int, int]:
        """The last id, and how many are open."""
        return self._state.last_incident_id, sum(group.open for group in self._groups.values())

    def add(
        self, position: int, time: float | None, pattern: int, notable: bool, make: Callable[[], Entry]
    ) -> None:
        """Log one of the judge's verdicts. If it is not notable it may join an incident, but starts none."""
        if any(pattern in entry.patterns for entry in self._open.values()):
            return  # a new error counts its own repeats
        state, spell = self._state, self._spell
        aged = (
            time is not None
            and state.spell_time is not None
            and abs(time - state.spell_time) > _SPELL_SECONDS
        )
        if position >= state.spell_end or aged:
            state.spell_first_id, state.spell_start, state.spell_time = state.last_id + 1, position, time
            state.spell_end = position + _SPELL_TOKENS
            spell.clear()
        alike = [entry for entry in spell if entry.patterns == [pattern]]
        if spell and spell[-1].kind == "storm":
            entry = spell[-1]
            if len(entry.patterns) < _MAX_STORM_PATTERNS and pattern not in entry.patterns:
                entry.patterns.append(pattern)
            state.spell_end = min(position + _SPELL_TOKENS, state.spell_start + _MAX_STORM_TOKENS)
            entry.count += 1
        elif alike and len(alike) >= _ALIKE_ENTRIES[alike[0].kind]:
            entry = alike[-1]
            entry.count += 1
        else:
            entry = make()
            entry.time = entry.start = time
            if len(spell) >= _STORM_ENTRIES:
                entry.kind = "storm"
                entry.reason = f"a storm of alerts, too many to list; the first was because {entry.reason}"
            spell.append(entry)
            self._append(entry, position, notable or entry.kind == "storm")
        entry.end = time
        self._touch(entry, time, position)

    def take(self, notice: Notice, time: float | None, make: Callable[[], Entry]) -> None:
        """Log what a detector says."""
        entry, position = self._open.get((notice.kind, notice.subject)), notice.position
        if entry is None and notice.change == "open":
            entry = make()
            entry.time, entry.start = (
                time,
                time if notice.since is None or time is None else min(notice.since, time),
            )
            entry.update(notice)
            entry.open = entry.is_condition and len(self._open) < _MAX_OPEN_ENTRIES
            entry.end = None if entry.open else time
            first = position if notice.first_position is None else notice.first_position
            if counter := self._counter_for(entry):
                counter.count, counter.end, entry = counter.count + entry.count, time, counter
            else:
                self._append(entry, first, True)
        elif entry is None:
            return
        else:
            entry.update(notice)
            if notice.change == "resolve":
                entry.lasting = notice.lasting
                self._close(
                    entry, time if notice.since is None or time is None else notice.since, time, position
                )
        self._touch(entry, entry.time if entry.open else entry.end, position)

    def _counter_for(self, entry: Entry) -> Entry | None:
        """The entry that counts this one, if its incident lists enough like it."""
        if entry.kind == "overdue" and (group := self._group_for(entry, entry.position)):
            alike = [member for member in self._members(group) if member.kind == entry.kind]
            return alike[-1] if len(alike) >= _INCIDENT_MOMENTS else None
        return None

    def _append(self, entry: Entry, first_position: int, notable: bool) -> None:
        entry.id = self._state.last_id = self._state.last_id + 1
        self._entries[entry.id] = entry
        if entry.open:
            self._open[entry.kind, entry.subject] = entry
        self._join(entry, first_position, notable)
        if (old := self._entries.get(entry.id - _CHARTED_ENTRIES)) and not old.open:
            old.history = []
        if len(self._entries) > MAX_ENTRIES:
            self._remove(next(old for old in self._entries.values() if not old.open))

    def _members(self, group: Group) -> list[Entry]:
        return [self._entries[alert] for alert in group.alerts]

    def _group_for(self, entry: Entry, first_position: int) -> Group | None:
        if entry.key in self._by_key:
            return self._groups[self._by_key[entry.key].incident]
        last = self._state.last_incident_id
        recent = {
            *range(last, last - _RECENT_INCIDENTS, -1),
            *(other.incident for other in self._open.values()),
        }
        groups = [self._groups[number] for number in recent if number in self._groups]
        groups.sort(key=lambda group: (group.open, group.id), reverse=True)
        return next((g for g in groups if g.overlaps(entry, first_position, self._members(g))), None)

    def _join(self, entry: Entry, first_position: int, notable: bool = True) -> None:
        group = self._group_for(entry, first_position)
        if not (notable or (group and group.open_alerts)):
            return
        if group is None:
            number = self._state.last_incident_id = self._state.last_incident_id + 1
            group = Group(id=number, first_position=first_position, last_position=entry.position)
            self._groups[number] = group
        group.alerts.append(entry.id)
        group.cover(
            entry.start, entry.start if entry.is_condition else entry.time, first_position, entry.position
        )
        entry.incident, group.joined = group.id, entry.time
        if entry.key:
            self._by_key[entry.key] = entry
        if entry.open:
            group.open = group.has_condition = True
            group.open_alerts += 1
            self.lingering.pop(group.id, None)

    def _close(self, entry: Entry, end: float | None, time: float | None, position: int) -> None:
        del self._open[entry.kind, entry.subject]
        entry.open, entry.end = False, end if end is None or entry.start is None else max(end, entry.start)
        group = self._groups[entry.incident]
        group.cover(entry.start, entry.end, position, position)
        group.open_alerts -= 1
        if not group.open_alerts:
            group.linger(time, position)
            self.lingering[group.id] = group

    def _touch(self, entry: Entry, time: float | None, position: int) -> None:
        entry.revision = self._state.revision = self._state.revision + 1
        if entry.incident:
            group = self._groups[entry.incident]
            group.revision = entry.revision
            if not entry.is_condition or entry.open:
                group.cover(entry.start, entry.start if entry.open else time, position, position)

    def _remove(self, entry: Entry) -> None:
        del self._entries[entry.id]
        self._spell[:] = [other for other in self._spell if other is not entry]
        if self._by_key.get(entry.key) is entry:
            del self._by_key[entry.key]
        if group := self._groups.get(entry.incident):
            group.alerts.remove(entry.id)
            if not group.alerts:
                del self._groups[group.id]
                self.lingering.pop(group.id, None)

    def pass_by(self, clock: Array, first: int, end: int) -> None:
        """Close what lingers, as the events from `first` to `end` pass, at the stream's times in `clock`."""
        closings = sorted(
            (group.closing_position(clock, first), group.id) for group in self.lingering.values()
        )
        for position, number in closings:
            if position < end:
                self._finish(self._groups[number])

    def pass_time(self, time: float) -> None:
        for _, group in sorted(self.lingering.items()):
            if group.deadline is not None and time >= group.deadline:
                self._finish(group)

    def _finish(self, group: Group) -> None:
        del self.lingering[group.id]
        group.open = False
        group.revision = self._state.revision = self._state.revision + 1

    def accept(self, entry: Entry, time: float | None, position: int) -> None:
        """Mark an alert, and any other that it covers."""
        patterns = set(entry.patterns)
        for other in self._entries.values():
            alike = other.subject is None and patterns.issuperset(other.patterns)
            if (other is entry or alike) and not other.accepted:
                other.accepted = True
                if other.open:
                    self._close(other, None if other.time is None else time, time, position)
                other.revision = self._state.revision = self._state.revision + 1
                if group := self._groups.get(other.incident):
                    group.revision = other.revision
                    if group.id in self.lingering and all(member.accepted for member in self._members(group)):
                        self._finish(group)

    def entry(self, alert_id: Any) -> Entry:
        if not isinstance(alert_id, Hashable) or alert_id not in self._entries:
            raise NotFound(f"there is no alert {alert_id!r}: the log keeps the last {MAX_ENTRIES}")
        return self._entries[alert_id]

    def entries_of(self, incident_id: Any) -> list[Entry]:
        if not isinstance(incident_id, Hashable) or incident_id not in self._groups:
            raise NotFound(
                f"there is no incident {incident_id!r}: the log keeps those of the last {MAX_ENTRIES} alerts"
            )
        return self._members(self._groups[incident_id])

    def _current(self) -> dict[int, Entry]:
        entries = dict(self._entries)
        for notice in self._latest() if self._open else ():
            if entry := self._open.get((notice.kind, notice.subject)):
                entries[entry.id] = entry.model_copy()
                entries[entry.id].update(notice)
        return entries

    def after(self, after: int, revision: int = 0) -> list[Alert]:
        if after >= self.last_id or revision >= self.revision:
            return []
        return [e.alert() for e in self._current().values() if e.id > after and e.revision > revision]

    def incidents(self, after: int, revision: int = 0) -> list[Incident]:
        if after >= self._state.last_incident_id or revision >= self.revision:
            return []
        entries = self._current()
        groups = (group for group in self._groups.values() if group.id > after and group.revision > revision)
        return [group.incident([entries[alert] for alert in group.alerts]) for group in groups]

    def forget(self, keys: Collection[str]) -> None:
        for entry in [entry for entry in self._entries.values() if entry.key in keys]:
            if entry.open:  # it is of many lines, and this key only had the first
                self._by_key.pop(entry.key, None)
                entry.key = ""
            else:
                self._remove(entry)
            entry.revision = self._state.revision = self._state.revision + 1
            if group := self._groups.get(entry.incident):
                group.revision = entry.revision
