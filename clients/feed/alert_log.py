"""Keeps track of which of a substrate's alerts the user has been shown."""

from collections.abc import Iterable
from pathlib import Path

from reverie.clients.sources.rotation import is_rotation, log_of
from reverie.substrate import NamedSubstrate
from reverie.substrate.alerts.tail import AlertTail
from reverie.substrate.results import Alert


class ShownAlerts:
    """Only the alerts of this feed's own sources count: a served substrate may have other feeders."""

    def __init__(self, target: NamedSubstrate, sources: Iterable[str]) -> None:
        self._target = target
        self._logs = {log_of(Path(source.encode(errors="replace").decode())) for source in sources}
        self._counts = {alert.id: alert.count for alert in target.alerts()}
        self.shown = max(self._counts, default=0)
        self.new_count = 0
        self._tail = AlertTail(self.shown)

    def owed(self, source: str, after: int) -> list[Alert]:
        """What an earlier run on `source` raised and did not live to print."""
        alerts = self._target.alerts(after) if after < self.shown else []
        return [each for each in alerts if each.id <= self.shown and _is_from(each, [log_of(Path(source))])]

    def new(self) -> list[Alert]:
        """The alerts since the last call. The caller prints them before its next commit."""
        ours = [alert for alert in self._tail.news(self._target).raised if _is_from(alert, self._logs)]
        self._counts.update((alert.id, alert.count) for alert in ours)
        self.new_count += len(ours)
        self.shown = self._tail.after
        return ours

    def repeated(self) -> list[Alert]:
        """The alerts whose count has risen since it was last shown."""
        alerts = [alert for alert in self._target.alerts() if alert.id <= self.shown]
        risen = [alert for alert in alerts if alert.count > self._counts.get(alert.id, alert.count)]
        self._counts = {alert.id: alert.count for alert in alerts}
        return [alert for alert in risen if _is_from(alert, self._logs)]


def _is_from(alert: Alert, logs: Iterable[Path]) -> bool:
    if not alert.source:  # a key that timed out may have no place
        return alert.kind != "token"
    path = Path(alert.source)
    return any(path.parent == log.parent and (log_of(path) == log or is_rotation(path, log)) for log in logs)
