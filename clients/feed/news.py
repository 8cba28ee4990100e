"""Picks out the alerts and incidents that belong to this feed: a served substrate may have other feeders."""

from collections.abc import Callable, Sequence
from pathlib import Path

from reverie.clients.sources.rotation import is_rotation, log_of
from reverie.substrate import Alert
from reverie.substrate.alerts.tail import News


class OwnNews:
    """`earlier` is all that the substrate had. `sources` gives the feed's, and is None if it is alone."""

    def __init__(self, earlier: News, sources: Callable[[], list[str]] | None) -> None:
        self._earlier, self._sources = earlier, sources
        self._incidents = {
            each.id for each in earlier.incidents if each.open and self._is_ours(*each.sources)
        }

    def owed(self, after: int) -> News:
        """The earlier alerts after this id. They are given once."""
        earlier, self._earlier = self._earlier, News([], [], [], False)
        raised = [alert for alert in earlier.raised if alert.id > after and self._is_our_alert(alert)]
        wanted = {alert.incident for alert in raised}
        self._incidents |= wanted
        return News(raised, [], [each for each in earlier.incidents if each.id in wanted], False)

    def among(self, news: News) -> News:
        raised = [alert for alert in news.raised if self._is_our_alert(alert)]
        self._incidents.update(alert.incident for alert in raised)
        self._incidents.update(
            update.incident.id for update in news.updates if self._is_ours(*update.incident.sources)
        )
        return news._replace(
            raised=raised,
            changed=[alert for alert in news.changed if alert.incident in self._incidents],
            incidents=[each for each in news.incidents if each.id in self._incidents],
            updates=[update for update in news.updates if update.incident.id in self._incidents],
        )

    def _is_our_alert(self, alert: Alert) -> bool:
        # A key that timed out may have no place.
        return self._is_ours(alert.source) if alert.source else alert.kind != "token"

    def _is_ours(self, *sources: str) -> bool:
        return not self._sources or is_among(sources, self._sources())


def is_among(sources: Sequence[str], ours: list[str]) -> bool:
    """Whether one of the sources is one of ours, or a rotation of one."""
    return not set(sources).isdisjoint(ours) or any(
        log in path.parents
        or (path.name and log.name and log_of(path) == log_of(log))
        or is_rotation(path, log)
        for path in map(Path, sources)
        for log in map(Path, ours)
    )
