"""The bounded log of alerts and their incidents. Repeats are grouped, and a storm is one entry."""

from collections.abc import Callable, Collection, Hashable, Iterable
from typing import Any, NamedTuple

from pydantic import BaseModel, Field

from reverie.substrate.alerts.entries import Entry
from reverie.substrate.alerts.grouping import Grouping
from reverie.substrate.alerts.incidents import Group
from reverie.substrate.alerts.notices import Notice
from reverie.substrate.alerts.phrases import short_names
from reverie.substrate.errors import NotFound
from reverie.substrate.mentions import Mentions
from reverie.substrate.results import Alert, Incident

MAX_ENTRIES = 1000
_MAX_OPEN_ENTRIES = MAX_ENTRIES // 2  # these stay, however old they are
_CHARTED_ENTRIES = 100  # older ones lose their history once they have closed
_SPELL_TOKENS, _SPELL_SECONDS = 1000, 3600.0  # alerts are grouped within a spell, which starts with the first
_MAX_STORM_TOKENS = 100_000  # a storm prolongs its spell, up to this
_STORM_ENTRIES = 20  # past this many entries in a spell, the rest are a storm
_ALIKE_ENTRIES = {"token": 1, "key": 5}  # keys are worth naming even when they are alike
_MAX_STORM_PATTERNS = 256
_INCIDENT_MOMENTS = 20  # past this many overdue keys in an incident, the last entry counts the rest

MakeEntry = Callable[[], Entry]  # called only if the alert needs an entry of its own


class Present(NamedTuple):
    """What the log looks up when it is read."""

    latest: Callable[[], Iterable[Notice]]  # the figures of open alerts, which change with every event
    sources: Callable[[], Iterable[str]]  # those that an alert's must be told from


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
    def __init__(self, present: Present, stored: dict[str, Any] | None = None) -> None:
        self._present = present
        state = self._state = _StoredLog.model_validate(stored or {})
        entries = self._entries = {entry.id: entry for entry in state.entries}
        self.grouping = Grouping(entries, state.groups, state.last_incident_id, state.revision)
        self._open = {(entry.kind, entry.subject): entry for entry in state.entries if entry.open}
        self._spell = [one for one in state.entries if one.id >= state.spell_first_id and one.subject is None]
        for entry in state.entries if not state.revision else ():  # format 1 had no incidents
            self.grouping.join(entry, entry.position)
            self.grouping.touch(entry)
        state.entries, state.groups = [], []

    def dump(self) -> dict[str, Any]:
        state, grouping = self._state.model_copy(), self.grouping
        state.entries, state.groups = list(self._entries.values()), list(grouping.groups.values())
        state.last_incident_id, state.revision = grouping.last_id, grouping.revision
        return state.model_dump(mode="json", exclude_defaults=True)

    @property
    def last_id(self) -> int:
        return self._state.last_id

    def add(self, position: int, time: float | None, pattern: int, notable: bool, make: MakeEntry) -> None:
        """Log one of the judge's verdicts."""
        if any(pattern in entry.patterns for entry in self._open.values()):
            return  # a new error counts its own repeats
        state, spell = self._state, self._spell
        age = 0.0 if time is None or state.spell_time is None else abs(time - state.spell_time)
        if position >= state.spell_end or age > _SPELL_SECONDS:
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
        self.grouping.touch(entry, position)

    def take(self, notice: Notice, time: float | None, make: MakeEntry) -> None:
        """Log what a detector says."""
        entry, position = self._open.get((notice.kind, notice.subject)), notice.position
        since = time if notice.since is None or time is None else min(notice.since, time)
        if entry is not None:
            entry.update(notice)
            if notice.change == "resolve":
                entry.lasting = notice.lasting
                self._close(entry, since, time, position)
        elif notice.change == "open":
            entry = make()
            entry.update(notice)
            entry.open = entry.is_condition and len(self._open) < _MAX_OPEN_ENTRIES
            entry.time, entry.start, entry.end = time, since, None if entry.open else time
            if counter := self._counter_for(entry):
                counter.count, counter.end, entry = counter.count + entry.count, time, counter
            else:
                self._append(
                    entry, position if notice.first_position is None else notice.first_position, True
                )
        else:
            return
        self.grouping.touch(entry, position)

    def _counter_for(self, entry: Entry) -> Entry | None:
        """The entry that counts this one, if its incident lists enough like it."""
        if entry.kind == "overdue" and (group := self.grouping.find(entry, entry.position)):
            alike = [member for member in self.grouping.members(group) if member.kind == entry.kind]
            return alike[-1] if len(alike) >= _INCIDENT_MOMENTS else None
        return None

    def _append(self, entry: Entry, first_position: int, notable: bool) -> None:
        entry.id = self._state.last_id = self._state.last_id + 1
        self._entries[entry.id] = entry
        if entry.open:
            self._open[entry.kind, entry.subject] = entry
        self.grouping.join(entry, first_position, notable)
        if (old := self._entries.get(entry.id - _CHARTED_ENTRIES)) and not old.open:
            old.history = []
        if len(self._entries) > MAX_ENTRIES:
            self._remove(next(old for old in self._entries.values() if not old.open))

    def _close(self, entry: Entry, end: float | None, time: float | None, position: int) -> None:
        del self._open[entry.kind, entry.subject]
        entry.open, entry.end = False, None if end is None or entry.start is None else max(end, entry.start)
        self.grouping.release(entry, time, position)

    def _remove(self, entry: Entry) -> None:
        del self._entries[entry.id]
        self._spell[:] = [other for other in self._spell if other is not entry]
        self.grouping.remove(entry)

    def accept(self, entry: Entry, time: float | None, position: int) -> None:
        """Mark an alert, and any other that it covers."""
        patterns = set(entry.patterns)
        for other in self._entries.values():
            alike = other.subject is None and patterns.issuperset(other.patterns)
            if (other is entry or alike) and not other.accepted:
                other.accepted = True
                if other.open:
                    self._close(other, time, time, position)
                self.grouping.touch(other)
        self.grouping.close_accepted()

    def forget(self, keys: Collection[str], mentions: Mentions) -> None:
        for entry in list(self._entries.values()):
            if entry.key in keys and not entry.open:  # an open one is of many lines, not just of this key's
                self._remove(entry)
                self.grouping.touch(entry)
                continue
            if keyed := entry.key in keys or mentions.found_in(entry.key):
                self.grouping.drop_key(entry)
                entry.key = ""
            if entry.erase(mentions) or keyed:
                self.grouping.touch(entry)

    def entry(self, alert_id: Any) -> Entry:
        if not isinstance(alert_id, Hashable) or alert_id not in self._entries:
            raise NotFound(f"there is no alert {alert_id!r}: the log keeps the last {MAX_ENTRIES}")
        return self._entries[alert_id]

    def entries_of(self, incident_id: Any) -> list[Entry]:
        if not isinstance(incident_id, Hashable) or incident_id not in self.grouping.groups:
            raise NotFound(f"there is no incident {incident_id!r} among the last {MAX_ENTRIES} alerts")
        return self.grouping.members(self.grouping.groups[incident_id])

    def _current(self) -> dict[int, Entry]:
        entries = dict(self._entries)
        for notice in self._present.latest() if self._open else ():
            if entry := self._open.get((notice.kind, notice.subject)):
                entries[entry.id] = entry.model_copy()
                entries[entry.id].update(notice)
        return entries

    def _short_names(self) -> dict[str, str]:
        return short_names([*self._present.sources(), *(entry.whose for entry in self._entries.values())])

    def after(self, after: int, revision: int = 0) -> list[Alert]:
        if after >= self.last_id or revision >= self.grouping.revision:
            return []
        names, entries = self._short_names(), self._current().values()
        return [entry.alert(names) for entry in entries if entry.id > after and entry.revision > revision]

    def incidents(self, after: int, revision: int = 0) -> list[Incident]:
        if after >= self.grouping.last_id or revision >= self.grouping.revision:
            return []
        names, entries = self._short_names(), self._current()
        groups = (one for one in self.grouping.groups.values() if one.id > after and one.revision > revision)
        return [group.incident([entries[alert] for alert in group.alerts], names) for group in groups]
