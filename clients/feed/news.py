"""Picks out the alerts and incidents that belong to this feed: a served substrate may have other feeders."""

from collections.abc import Callable
from pathlib import Path

from reverie.clients.feed.target import Target
from reverie.clients.sources.rotation import is_rotation, log_of
from reverie.substrate import Alert
from reverie.substrate.alerts.tail import AlertTail, News


class OwnNews:
    def __init__(self, target: Target, sources: Callable[[], list[str]]) -> None:
        self._target, self._sources = target, sources
        self._tail = AlertTail()
        self._earlier = self._tail.news(target.substrate)
        self._incidents = {
            each.id for each in self._earlier.incidents if each.open and self._is_ours(*each.sources)
        }

    @property
    def last_id(self) -> int:
        return self._tail.after

    def owed(self, after: int) -> News:
        """What an earlier run raised after this id, and did not live to print."""
        earlier, self._earlier = self._earlier, News([], [], [], False)
        raised = [alert for alert in earlier.raised if alert.id > after and self._is_our_alert(alert)]
        wanted = {alert.incident for alert in raised}
        self._incidents |= wanted
        return News(raised, [], [each for each in earlier.incidents if each.id in wanted], False)

    def new(self) -> News:
        news = self._tail.news(self._target.substrate)
        raised = [alert for alert in news.raised if self._is_our_alert(alert)]
        self._incidents.update(alert.incident for alert in raised)
        changed = [alert for alert in news.changed if alert.incident in self._incidents]
        incidents = [each for each in news.incidents if each.id in self._incidents]
        return news._replace(raised=raised, changed=changed, incidents=incidents)

    def carry_over(self) -> None:
        """The substrate has been put in another's place, with the same alerts."""
        self._tail.life, self._tail.cursor = (
            None,
            self._tail.cursor._replace(life=self._target.substrate.changes().cursor.life),
        )

    def _is_our_alert(self, alert: Alert) -> bool:
        # A key that timed out may have no place.
        return self._is_ours(alert.source) if alert.source else alert.kind != "token"

    def _is_ours(self, *sources: str) -> bool:
        if self._target.host:
            return True
        logs = [Path(source) for source in self._sources()]
        return any(
            path == log
            or log in path.parents
            or (path.name and log.name and log_of(path) == log_of(log))
            or is_rotation(path, log)
            for path in map(Path, sources)
            for log in logs
        )
