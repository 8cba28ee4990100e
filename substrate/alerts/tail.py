"""Follows a substrate's alerts and incidents: each change is given once, and a reset is noticed."""

from typing import NamedTuple

from reverie.substrate.interface import AnySubstrate
from reverie.substrate.results import Alert, Changes, Cursor, Incident


class News(NamedTuple):
    raised: list[Alert]
    changed: list[Alert]  # earlier ones; in the first news, all of those
    incidents: list[Incident]  # that opened or changed; in the first news, all
    was_reset: bool
    life: int = 0


class AlertTail:
    """`after` is the last alert id that the reader has seen, in the `life` if it knows that."""

    def __init__(self, after: int = 0, life: int | None = None) -> None:
        self.after, self.life = after, life
        self.cursor = Cursor()

    def news(self, substrate: AnySubstrate) -> News:
        return self.take(substrate.changes(self.cursor))

    def take(self, changes: Changes) -> News:
        """`changes` are those since `cursor`."""
        was_reset = self.life not in (None, changes.cursor.life) or changes.last_alert_id < self.after
        after = 0 if was_reset else self.after
        self.cursor, self.life, self.after = changes.cursor, changes.cursor.life, changes.last_alert_id
        raised = [alert for alert in changes.alerts if alert.id > after]
        return News(
            raised,
            [alert for alert in changes.alerts if alert.id <= after],
            changes.incidents,
            was_reset,
            self.life,
        )
