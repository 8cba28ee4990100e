"""The bounded log of alerts and their incidents. Every change to an incident goes through here."""

from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any, NamedTuple

from pydantic import Field

from reverie.substrate.alerts.entries import Entry, Stored, erased
from reverie.substrate.alerts.incidents import Calls, Group
from reverie.substrate.alerts.notices import Acceptance, Acceptances, Notice
from reverie.substrate.alerts.outbox import MAX_UPDATES, Outbox
from reverie.substrate.errors import NotFound
from reverie.substrate.mentions import Mentions
from reverie.substrate.results import SEVERITIES, Alert, Incident, Line, Update
from reverie.substrate.snapshot import require

MAX_ENTRIES = 1000  # beside those of open incidents, which always stay
_CHARTED_ENTRIES = 100  # older ones lose their history once they have closed
_INCIDENT_MOMENTS = 20  # past this many overdue keys in an incident, the last entry counts the rest
_RANKED_ALERTS = 50  # in a larger incident, one more alert does not change the suspects


class Present(NamedTuple):
    """What the log looks up beside its own entries."""

    latest: Callable[[Entry], Entry | None]
    calls: Callable[[], Calls]


class _StoredLog(Stored):
    entries: list[Entry] = Field(default_factory=list)
    groups: list[Group] = Field(default_factory=list)
    acceptances: list[Acceptance] = Field(default_factory=list)
    outbox: list[str] = Field(default_factory=list, max_length=MAX_UPDATES)
    last_id: int = 0
    last_incident_id: int = 0
    last_update: int = 0
    revision: int = 0


class AlertLog:
    def __init__(
        self, present: Present, acceptances: Acceptances, stored: dict[str, Any] | None = None
    ) -> None:
        state = _StoredLog.model_validate(stored or {})
        self._present = present
        self._acceptances = acceptances
        self.last_id = state.last_id
        self.last_incident_id = state.last_incident_id
        self.revision = state.revision
        self.entries = {entry.id: entry for entry in state.entries}
        self._groups = {group.id: group for group in state.groups}
        self._open = {(entry.detector, entry.series): entry for entry in state.entries if entry.open}
        self.open_groups = {group.id: group for group in state.groups if group.open}
        self.outbox, acceptances.all = Outbox(state.last_update, state.outbox), state.acceptances
        self.outbox.check()
        listed = sorted((alert, group.id) for group in state.groups for alert in group.alerts)
        require(listed == [(one.id, one.incident) for one in state.entries if one.incident], "incidents")
        require(all(group.alerts for group in state.groups), "incidents")
        require(all(entry.incident in self.open_groups for entry in self._open.values()), "open alerts")

    def dump(self) -> dict[str, Any]:
        return _StoredLog.model_construct(
            entries=list(self.entries.values()),
            groups=list(self._groups.values()),
            acceptances=self._acceptances.all,
            outbox=list(self.outbox.texts),
            last_id=self.last_id,
            last_incident_id=self.last_incident_id,
            last_update=self.outbox.last_number,
            revision=self.revision,
        ).model_dump(mode="json", exclude_defaults=True)

    # Changes

    def take(self, notice: Notice, notable: bool = True) -> Entry:
        """An alert that is not notable may join an incident, but starts none."""
        news = notice.entry
        if entry := self._open.get((news.detector, news.series)):
            entry.update(news)
            if not news.open:
                self._close(entry, news.end, news.time)
            group = self._groups[entry.incident]
        elif not (news.open or news.is_moment):  # it was harmless, and has ended with its incident
            return news
        else:
            entry, found = news, self._group_for(notice)
            if found and (counter := self._counter_in(found, entry)):
                counter.count, counter.end, entry = counter.count + entry.count, entry.end, counter
            else:
                self._append(entry)
            if not (found or notable):
                self.touch(entry)
                return entry
            group = self._join(entry, notice, found)
        group.cover(entry, notice.first_position, notice.position)
        if notice.hold_seconds and notice.window:
            group.deadline = notice.window[1] + notice.hold_seconds
        self.touch(entry)
        self._review(group, news.time)
        return entry

    def touch(self, entry: Entry) -> None:
        entry.revision = self.revision = self.revision + 1
        if group := self._groups.get(entry.incident):
            group.revision = self.revision

    def _append(self, entry: Entry) -> None:
        entry.id = self.last_id = self.last_id + 1
        self.entries[entry.id] = entry
        if entry.open:
            self._open[entry.detector, entry.series] = entry
        if (old := self.entries.get(entry.id - _CHARTED_ENTRIES)) and not old.open:
            old.history = []
        if len(self.entries) > MAX_ENTRIES:
            spare = (old for old in self.entries.values() if old.incident not in self.open_groups)
            if (oldest := next(spare)) is not entry:
                self._remove(oldest)

    def _group_for(self, notice: Notice) -> Group | None:
        """An open incident that began with it, or has a moment of the same series or key."""
        entry = notice.entry
        for group in sorted(self.open_groups.values(), key=lambda one: (one.severity == "info", -one.id)):
            members = self._members(group)
            harmed = (each.service for each in members if each.open and each.severity != "info")
            if entry.is_symptom and entry.service in harmed:
                return group
            if entry.is_moment:
                if any(entry.key == each.key != "" or entry.series == each.series != 0 for each in members):
                    return group
                if all(each.is_moment for each in members) and not entry.detector:
                    continue  # keys that are odd at the same time are odd on their own
            if group.began_with(notice, self._present.calls):
                return group
        return self._group_showing(entry)

    def _group_showing(self, entry: Entry) -> Group | None:
        """A trouble that grows slowly is found late, and its events may have opened an incident already."""
        places = {line[1:4] for line in entry.lines if line.line or line.time is not None}
        tokens = {line.text for line in entry.lines}
        for group in self.open_groups.values() if entry.kind == "rate" else ():
            own = (each for each in self._members(group) if each.service == entry.service)
            for each in (each for each in own if not each.is_symptom):
                is_followed = each.open and each.detector == "errors" and tokens == {each.token}
                if is_followed or any(line[1:4] in places for line in each.lines):
                    return group
        return None

    def _counter_in(self, group: Group, entry: Entry) -> Entry | None:
        alike = (
            [each for each in self._members(group) if each.kind == "overdue"]
            if entry.kind == "overdue"
            else []
        )
        return alike[-1] if len(alike) >= _INCIDENT_MOMENTS else None

    def _join(self, entry: Entry, notice: Notice, group: Group | None) -> Group:
        if group is None:
            self.last_incident_id += 1
            group = Group(id=self.last_incident_id, first_position=notice.first_position, last_position=0)
            self._groups[group.id] = self.open_groups[group.id] = group
            # A key's verdict takes in the odd tokens that it had.
            for earlier in self.entries.values() if entry.key else ():
                if earlier.key == entry.key and not earlier.incident and earlier is not entry:
                    earlier.incident = group.id
                    group.alerts.append(earlier.id)
                    group.cover(earlier, earlier.position, earlier.position)
                    self.touch(earlier)
        if not entry.incident:
            entry.incident = group.id
            group.alerts.append(entry.id)
        if group.window is None or (group.severity == "info" and entry.severity != "info"):
            group.window, group.began = notice.window, entry.start
        return group

    def _review(self, group: Group, time: float | None) -> None:
        """Tell the outbox if it has opened, worsened or ended."""
        members, is_new = self._members(group), not group.is_told
        severity = max((each.severity for each in members), key=SEVERITIES.index)
        is_worse = SEVERITIES.index(severity) > SEVERITIES.index(group.severity)
        if is_worse:
            group.raised, group.severity = time if group.severity == "info" else group.raised, severity
        if all(each.service == members[0].service and not each.callee for each in members):
            group.suspects = [members[0].service] if members[0].service else []
        elif is_worse or len(members) <= _RANKED_ALERTS:
            group.rank_suspects(members, self._present.calls())
        if is_new or is_worse:
            group.is_told = True
            self.outbox.add("opened" if is_new else "worsened", time, group.incident(members))
        # Once its harm is over, a harmless change that goes on does not hold it open.
        is_held = any(each.open and (each.severity != "info" or severity == "info") for each in members)
        if not is_held and group.deadline is None:
            self._end(group, members, time)

    def _end(self, group: Group, members: Sequence[Entry], time: float | None) -> None:
        group.open = False
        del self.open_groups[group.id]
        for entry in (each for each in members if each.open):
            self._close(entry, max(group.end or 0.0, entry.start or 0.0), time)
            self.touch(entry)
        self.outbox.add("ended", time, group.incident(members))

    def _close(self, entry: Entry, end: float | None, time: float | None) -> None:
        """An alert that was dated by a line whose time was wrong gets the right one now."""
        del self._open[entry.detector, entry.series]
        entry.open, entry.end = False, None if entry.start is None else time if end is None else end
        if entry.start is not None and entry.end is not None and entry.start > entry.end:
            group, entry.start = self._groups[entry.incident], entry.end
            entry.time = time
            group.start = group.end = None
            for member in self._members(group):
                group.cover(member, group.first_position, 0)

    def pass_time(self, elapsed: float, time: float | None) -> None:
        """Close the incidents that have waited in vain for more moments."""
        for group in [each for each in self.open_groups.values() if each.deadline is not None]:
            if group.deadline is not None and group.deadline <= elapsed:
                group.deadline, group.revision = None, self.revision + 1
                self.revision += 1
                self._review(group, time)

    @property
    def next_deadline(self) -> float | None:
        return min(
            (each.deadline for each in self.open_groups.values() if each.deadline is not None), default=None
        )

    def _remove(self, entry: Entry) -> None:
        del self.entries[entry.id]
        if group := self._groups.get(entry.incident):
            group.alerts.remove(entry.id)
            if not group.alerts:
                del self._groups[group.id]

    def accept(self, chosen: Sequence[Entry], time_of: Callable[[Entry], float | None]) -> None:
        """Mark these alerts, and any odd token or key that they cover."""
        patterns = {pattern for entry in chosen for pattern in entry.patterns}
        alike = (
            each for each in self.entries.values() if each.patterns and patterns.issuperset(each.patterns)
        )
        entries = {entry.id: entry for entry in (*chosen, *alike) if not entry.accepted}.values()
        time = time_of(chosen[0])
        for entry in entries:
            if entry.open:
                time = time_of(entry)
                entry.update(self._present.latest(entry) or entry)
                self._close(entry, time, time)
                self._groups[entry.incident].cover(entry, entry.position, entry.position)
            if entry.detector:
                self._acceptances.add(entry.detector, entry.series, entry.size, entry.id, entry.incident)
            entry.accepted = True
            self.touch(entry)
        for number in sorted({entry.incident for entry in entries} & self.open_groups.keys()):
            group = self._groups[number]
            group.deadline = None if all(each.accepted for each in self._members(group)) else group.deadline
            self._review(group, time)

    def undo_accept(self, incident_id: int) -> None:
        self._acceptances.undo(incident_id)
        for entry in self.entries_of(incident_id):
            if entry.accepted:
                entry.accepted = False
                self.touch(entry)

    def quote(self, lines: Sequence[Line]) -> None:
        quotes = {line[1:4]: line for line in lines}
        for entry in self.entries.values():
            for at, line in enumerate(entry.lines):
                if not line.quoted and (quote := quotes.get(line[1:4])):
                    entry.lines[at] = quote._replace(trace_id=quote.trace_id or line.trace_id)

    def forget(self, keys: Collection[str], mentions: Mentions) -> None:
        for entry in list(self.entries.values()):
            is_keyed = bool(entry.key) and (entry.key in keys or mentions.found_in(entry.key))
            if is_keyed:
                entry.key, entry.lines = "", [line._replace(text="", trace_id="") for line in entry.lines]
            if entry.erase(mentions) or is_keyed:
                self.touch(entry)
            if is_keyed and entry.incident not in self.open_groups:
                self._remove(entry)
        for group in self._groups.values():
            group.suspects, group.waiting = erased(group.suspects, mentions), erased(group.waiting, mentions)
        self.outbox.forget(mentions)

    # Questions

    def _members(self, group: Group) -> list[Entry]:
        return [self.entries[alert] for alert in group.alerts]

    def follows_error(self, token: str) -> bool:
        """Whether an open alert counts this token already."""
        return any(entry.token == token and entry.detector == "errors" for entry in self._open.values())

    def entry(self, alert_id: Any) -> Entry:
        if not isinstance(alert_id, Hashable) or alert_id not in self.entries:
            raise NotFound(f"there is no alert {alert_id!r}: the log keeps the last {MAX_ENTRIES}")
        return self.entries[alert_id]

    def entries_of(self, incident_id: Any) -> list[Entry]:
        if not isinstance(incident_id, Hashable) or incident_id not in self._groups:
            raise NotFound(f"there is no incident {incident_id!r} among the last {MAX_ENTRIES} alerts")
        return self._members(self._groups[incident_id])

    def _current(self, entry: Entry) -> Entry:
        if not (entry.open and (latest := self._present.latest(entry))):
            return entry
        latest.severity, current = entry.severity, entry.model_copy()
        current.update(latest)
        return current

    def alerts(self, after: int, revision: int = 0) -> list[Alert]:
        if after >= self.last_id or revision >= self.revision:
            return []
        entries = self.entries.values()
        return [
            self._current(each).alert() for each in entries if each.id > after and each.revision > revision
        ]

    def incidents(self, after: int, revision: int = 0) -> list[Incident]:
        if after >= self.last_incident_id or revision >= self.revision:
            return []
        groups = (one for one in self._groups.values() if one.id > after and one.revision > revision)
        return [group.incident([self._current(each) for each in self._members(group)]) for group in groups]

    def updates(self, after: int) -> list[Update]:
        def lines_of(number: int) -> tuple[Line, ...]:
            return group.incident(self._members(group)).lines if (group := self._groups.get(number)) else ()

        return self.outbox.after(after, lines_of)
