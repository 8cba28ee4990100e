"""Follows a substrate's alerts, incidents and outbox: each change is given once, and a reset is noticed."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from reverie.substrate.interface import AnySubstrate
from reverie.substrate.results import Alert, Changes, Cursor, Incident, Line, Update

Place = tuple[str, int, float | None]


def place_of(line: Line) -> Place:
    """What tells one line from another, whether or not it has been quoted."""
    return line.source, line.line, line.time


class News(NamedTuple):
    raised: list[Alert]
    changed: list[Alert]  # earlier ones; in the first news, all of those
    incidents: list[Incident]  # that opened or changed, as they are now; in the first news, all
    was_reset: bool
    life: int = 0
    last_update: int = 0
    updates: Sequence[Update] = ()  # new in the outbox; the first news, and the first after a reset, has none

    @property
    def lines(self) -> list[Line]:
        """The evidence of its incidents, each line once."""
        incidents = [*(update.incident for update in self.updates), *self.incidents]
        return list({place_of(line): line for each in incidents for line in each.lines}.values())

    def with_quotes(self, lines: Iterable[Line]) -> "News":
        """As it would be if it had been read after these lines were quoted."""
        quotes = {place_of(line): line for line in lines}

        def quoted(incident: Incident) -> Incident:
            return replace(incident, lines=tuple(quotes.get(place_of(line), line) for line in incident.lines))

        updates = [replace(update, incident=quoted(update.incident)) for update in self.updates]
        return self._replace(incidents=list(map(quoted, self.incidents)), updates=updates)


def read_outbox(substrate: AnySubstrate, after: int, last: int) -> Iterator[Update]:
    """The updates that it still has, from the one after `after` up to `last`."""
    while after < last and (page := substrate.outbox(after)):
        yield from (update for update in page if update.number <= last)
        after = page[-1].number


class AlertTail:
    """`after` is the last alert id that the reader has seen, in the `life` if it knows that."""

    def __init__(self, after: int = 0, life: int | None = None) -> None:
        self.after, self.life = after, life
        self.cursor = Cursor()
        self._last_update: int | None = None

    def news(self, substrate: AnySubstrate) -> News:
        """If a call to the substrate fails, the next news has all that this one would have had."""
        changes, updates = substrate.changes(self.cursor), []
        if self._last_update is not None and not self._was_reset(changes):
            updates = list(read_outbox(substrate, self._last_update, changes.last_update))
        return self.take(changes)._replace(updates=updates)

    def take(self, changes: Changes) -> News:
        """`changes` are those since `cursor`. The news has no updates."""
        was_reset = self._was_reset(changes)
        after = 0 if was_reset else self.after
        self.cursor, self.life, self.after = changes.cursor, changes.cursor.life, changes.last_alert_id
        self._last_update = changes.last_update
        raised = [alert for alert in changes.alerts if alert.id > after]
        changed = [alert for alert in changes.alerts if alert.id <= after]
        return News(raised, changed, changes.incidents, was_reset, self.life, changes.last_update)

    def _was_reset(self, changes: Changes) -> bool:
        return self.life not in (None, changes.cursor.life) or changes.last_alert_id < self.after
