"""Puts alerts and incidents into words as they open, grow and end."""

import math
import textwrap
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from operator import attrgetter

from reverie.clients.blocks import counted
from reverie.clients.sinks.display import format_alert, format_incident
from reverie.substrate import Alert, Incident
from reverie.substrate.alerts.tail import News

ALERTS_SHOWN = 3  # of one incident
GROWTH_SECONDS = 10.0  # between reports on one incident
_MAX_FOLLOWED = 1000
_size = attrgetter("count", "summary", "severity")


@dataclass
class _Story:
    incident: Incident | None = None
    waiting: dict[int, tuple[Alert, str | None]] = field(default_factory=dict)  # with their raw lines
    alerts_told: int = 0
    told: Incident | None = None  # as it was when last printed
    told_at: float = 0.0


def _story_id(alert: Alert) -> int:
    """An alert that is part of no incident is a story of its own."""
    return alert.incident or -alert.id


class Bulletin:
    """While a backlog is read, each incident is told once, when it is over. Live, each change is told."""

    def __init__(self, line_of: Callable[[Alert], str | None], live: bool = False) -> None:
        self.live = live
        self._line_of = line_of
        self._stories: dict[int, _Story] = {}

    @property
    def first_held_id(self) -> float:
        """Of the alerts that have yet to be told."""
        return min(
            (min(story.waiting) for story in self._stories.values() if story.waiting), default=math.inf
        )

    def add(self, news: News) -> None:
        if news.was_reset:
            self._stories.clear()
        for incident in news.incidents:
            self._stories.setdefault(incident.id, _Story()).incident = incident
        for alert in news.raised:
            story = self._stories.setdefault(_story_id(alert), _Story())
            if story.alerts_told + len(story.waiting) < ALERTS_SHOWN:
                story.waiting[alert.id] = alert, self._line_of(alert)
        for alert in news.changed:
            if alert.id in (waiting := self._stories.get(_story_id(alert), _Story()).waiting):
                waiting[alert.id] = alert, waiting[alert.id][1]

    def due(self, everything: bool = False) -> Iterator[str]:
        for number, story in sorted(self._stories.items(), key=lambda item: min(item[1].waiting, default=0)):
            incident, told = story.incident, story.told
            if incident is None:
                yield from self._alerts(story)
                del self._stories[number]
            elif self._is_due(story, incident, everything):
                change = "" if told is None else "goes on" if incident.open else "is over"
                yield format_incident(incident, change)
                yield from (textwrap.indent(text, "  ") for text in self._alerts(story))
                more = len(incident.alerts) - story.alerts_told
                if more > 0 and (everything or not incident.open):
                    yield f"  and {counted(more, 'more alert')}"
                story.told, story.told_at = incident, time.monotonic()
            if len(self._stories) > _MAX_FOLLOWED and story.told and not story.told.open:
                del self._stories[number]

    def _is_due(self, story: _Story, incident: Incident, everything: bool) -> bool:
        if (told := story.told) is None:
            return self.live or everything or not incident.open
        has_grown = _size(incident) != _size(told)
        may_tell = everything or (self.live and time.monotonic() - story.told_at >= GROWTH_SECONDS)
        return incident.open != told.open or (self.live and bool(story.waiting)) or (has_grown and may_tell)

    def _alerts(self, story: _Story) -> Iterator[str]:
        waiting, story.waiting = story.waiting, {}
        story.alerts_told += len(waiting)
        return (format_alert(alert, text) for alert, text in waiting.values())
