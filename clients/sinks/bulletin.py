"""Puts alerts and incidents into words as they open, grow and end."""

import math
import textwrap
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from operator import attrgetter

from reverie.clients.blocks import TRACE_MARK, counted
from reverie.clients.sinks.display import format_alert, format_incident, format_lines, is_moment
from reverie.substrate import Alert, Incident, Line, Update
from reverie.substrate.alerts.tail import News, place_of

ALERTS_SHOWN = 3  # of one incident
GROWTH_SECONDS = 10.0  # between reports on one incident
_MAX_FOLLOWED = 1000
_CHANGES = {"opened": "", "worsened": "has worsened", "ended": "is over"}
_size = attrgetter("count", "summary")


@dataclass
class _Story:
    incident: Incident | None = None
    waiting: dict[int, tuple[Alert, str | None]] = field(default_factory=dict)  # with their raw lines
    alerts_told: int = 0
    lines_told: set[object] = field(default_factory=set)
    told: Incident | None = None  # as it was when last printed
    told_at: float = 0.0


def _story_id(alert: Alert) -> int:
    """An alert that is part of no incident is a story of its own."""
    return alert.incident or -alert.id


def _adds_to(line: Line, alert_text: str | None) -> bool:
    """Whether a line of evidence says more than an alert that shows the same line."""
    return not alert_text or line.trace_id not in alert_text or (line.quoted and TRACE_MARK in line.text)


class Bulletin:
    """While a backlog is read, each incident is told once, when it is over. Live, each update is told."""

    def __init__(self, line_of: Callable[[Alert], str | None], live: bool = False) -> None:
        self.live = live
        self._line_of = line_of
        self._stories: dict[int, _Story] = {}
        self._updates: list[Update] = []

    @property
    def first_held_id(self) -> float:
        """Of the alerts that have yet to be told."""
        return min(
            (min(story.waiting) for story in self._stories.values() if story.waiting), default=math.inf
        )

    def add(self, news: News) -> None:
        if news.was_reset:
            self._stories.clear()
        self._updates += news.updates
        for incident in (*(update.incident for update in news.updates), *news.incidents):
            self._stories.setdefault(incident.id, _Story()).incident = incident
        for alert in news.raised:
            story = self._stories.setdefault(_story_id(alert), _Story())
            if story.alerts_told + len(story.waiting) < ALERTS_SHOWN:
                story.waiting[alert.id] = alert, self._line_of(alert)
        for alert in news.changed:
            if alert.id in (waiting := self._stories.get(_story_id(alert), _Story()).waiting):
                waiting[alert.id] = alert, waiting[alert.id][1]

    def due(self, everything: bool = False) -> Iterator[str]:
        yield from self._due_updates()
        for number, story in sorted(self._stories.items(), key=lambda item: min(item[1].waiting, default=0)):
            if story.incident is None:
                yield from self._alerts(story)
                del self._stories[number]
            elif self._is_due(story, story.incident, everything):
                change = "goes on" if story.incident.open else _CHANGES["ended"]
                yield from self._tell(story, story.incident, change, everything)
            if len(self._stories) > _MAX_FOLLOWED and story.told and not story.told.open:
                del self._stories[number]

    def _due_updates(self) -> Iterator[str]:
        updates, self._updates = self._updates, []
        for update in updates:
            story = self._stories.get(update.incident.id)
            # An incident that was only a moment is told once, as one of a backlog is.
            if story and story.incident and (story.told or (self.live and not is_moment(story.incident))):
                yield from self._tell(story, update.incident, _CHANGES[update.change])

    def _is_due(self, story: _Story, incident: Incident, everything: bool) -> bool:
        """For what no update has told: a backlog's incident, or growth."""
        if story.told is None:
            return self.live or everything or not incident.open
        may_tell = everything or (self.live and time.monotonic() - story.told_at >= GROWTH_SECONDS)
        has_grown = incident.open and _size(incident) != _size(story.told)
        has_ended = story.told.open and not incident.open  # and its update was dropped
        return has_ended or (self.live and bool(story.waiting)) or (has_grown and may_tell)

    def _tell(self, story: _Story, incident: Incident, change: str, is_last: bool = False) -> Iterator[str]:
        yield format_incident(incident, change if story.told else "")
        with_alerts = {(alert.source, alert.line): text for alert, text in story.waiting.values()}
        yield from (textwrap.indent(text, "  ") for text in self._alerts(story))
        more = len(incident.alerts) - story.alerts_told
        if more > 0 and (is_last or not incident.open):
            yield f"  and {counted(more, 'more alert')}"
        lines = [
            line
            for line in incident.lines
            if place_of(line) not in story.lines_told
            and _adds_to(line, with_alerts.get((line.source, line.line)))
        ]
        yield from (f"  {text}" for text in format_lines(lines))
        story.lines_told = set(map(place_of, incident.lines))
        story.told, story.told_at = incident, time.monotonic()

    def _alerts(self, story: _Story) -> Iterator[str]:
        waiting, story.waiting = story.waiting, {}
        story.alerts_told += len(waiting)
        return (format_alert(alert, text) for alert, text in waiting.values())
