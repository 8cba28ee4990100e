"""The table of incidents: takes in alerts, closes incidents, and numbers every change."""

from collections.abc import Iterable, Mapping

from reverie.substrate.alerts.entries import Entry
from reverie.substrate.alerts.incidents import Group, needs_times_to_join
from reverie.substrate.compiled import Array
from reverie.substrate.snapshot import require

_RECENT_INCIDENTS = 20  # a closed incident further back than this takes no more alerts, but of its keys


class Grouping:
    """`entries` is the log's own table of alerts."""

    def __init__(
        self, entries: Mapping[int, Entry], groups: Iterable[Group], last_id: int, revision: int
    ) -> None:
        self._entries, self.last_id, self.revision = entries, last_id, revision
        self.groups = {group.id: group for group in groups}
        self._open = {group.id: group for group in self.groups.values() if group.open}
        self._by_key = {entry.key: entry for entry in entries.values() if entry.key and entry.incident}
        listed = sorted((alert, group.id) for group in self.groups.values() for alert in group.alerts)
        require(listed == [(one.id, one.incident) for one in entries.values() if one.incident], "incidents")
        require(all(group.alerts for group in self.groups.values()), "incidents")
        require(all(entry.incident in self._open for entry in entries.values() if entry.open), "open alerts")

    @property
    def open_count(self) -> int:
        return len(self._open)

    @property
    def lingering(self) -> list[Group]:
        """Those that are open though none of their alerts is."""
        return (
            [group for _, group in sorted(self._open.items()) if not group.open_alerts] if self._open else []
        )

    def members(self, group: Group) -> list[Entry]:
        return [self._entries[alert] for alert in group.alerts]

    def find(self, entry: Entry, first_position: int) -> Group | None:
        """The incident that an alert belongs to."""
        if entry.key in self._by_key:
            return self.groups[self._by_key[entry.key].incident]
        if entry.time is None and needs_times_to_join(entry):
            return None
        for number in (
            *sorted(self._open, reverse=True),
            *range(self.last_id, self.last_id - _RECENT_INCIDENTS, -1),
        ):
            if (group := self.groups.get(number)) and group.overlaps(
                entry, first_position, self.members(group)
            ):
                return group
        return None

    def join(self, entry: Entry, first_position: int, notable: bool = True) -> None:
        """An alert that is not notable may join an incident that goes on, but starts none."""
        group = self.find(entry, first_position)
        if not (notable or (group and group.open_alerts)):
            return
        if group is None:
            self.last_id += 1
            group = Group(id=self.last_id, first_position=first_position, last_position=entry.position)
            self.groups[group.id] = group
        group.alerts.append(entry.id)
        group.cover(entry.start, entry.start if entry.open else entry.time, first_position, entry.position)
        entry.incident, group.joined = group.id, entry.time
        if entry.key:
            self._by_key[entry.key] = entry
        if entry.open:
            group.open = group.has_condition = True
            group.open_alerts += 1
            self._open[group.id] = group

    def touch(self, entry: Entry, position: int | None = None) -> None:
        """Note that an alert has changed; with a position, that its trouble has come so far."""
        entry.revision = self.revision = self.revision + 1
        if group := self.groups.get(entry.incident):
            group.revision = self.revision
            if position is not None:
                group.cover(entry.start, entry.start if entry.open else entry.end, position, position)

    def release(self, entry: Entry, time: float | None, position: int) -> None:
        """An alert that was open has closed."""
        group = self.groups[entry.incident]
        group.cover(entry.start, entry.end, position, position)
        group.open_alerts -= 1
        if not group.open_alerts:
            group.linger(time, position)

    def drop_key(self, entry: Entry) -> None:
        if self._by_key.get(entry.key) is entry:
            del self._by_key[entry.key]

    def remove(self, entry: Entry) -> None:
        self.drop_key(entry)
        if group := self.groups.get(entry.incident):
            group.alerts.remove(entry.id)
            if not group.alerts:
                del self.groups[group.id]
                self._open.pop(group.id, None)

    def pass_events(self, clock: Array, first: int, end: int) -> None:
        """Close what lingers, as the events from `first` to `end` pass, at the stream's times in `clock`."""
        for position, number in sorted(
            (one.closing_position(clock, first), one.id) for one in self.lingering
        ):
            if position < end:
                self._close(self.groups[number])

    def pass_time(self, time: float) -> None:
        for group in self.lingering:
            if group.deadline is not None and time >= group.deadline:
                self._close(group)

    def close_accepted(self) -> None:
        for group in self.lingering:
            if all(entry.accepted for entry in self.members(group)):
                self._close(group)

    def _close(self, group: Group) -> None:
        del self._open[group.id]
        group.open = False
        group.revision = self.revision = self.revision + 1
