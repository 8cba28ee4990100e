"""Hands a feed's scores, alerts and incidents to the printer, the sinks and the notifier, and counts them."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, cast

from reverie.clients.blocks import Sink
from reverie.clients.feed.input import Input
from reverie.clients.feed.line_finder import LineFinder
from reverie.clients.feed.options import Showing
from reverie.clients.feed.plan import InputPlan
from reverie.clients.feed.status import FeedCounts, Status
from reverie.clients.feed.target import Target
from reverie.clients.sinks.notifier import Notifier
from reverie.clients.sinks.printer import Printer
from reverie.clients.sources.rotation import is_rotation, log_of
from reverie.substrate import Alert, Events, Scores
from reverie.substrate.alerts.tail import AlertTail, News, Place, place_of

if TYPE_CHECKING:
    from reverie.clients.formats.tables.format import TableFormat

_MAX_TRIED = 50_000


class Outlet:
    def __init__(
        self,
        target: Target,
        plan: InputPlan,
        showing: Showing,
        status: Status,
        sinks: Sequence[Sink],
        notifier: Notifier,
    ) -> None:
        first = plan.inputs[0]
        self.counts = FeedCounts()
        self.finder = LineFinder(first.settings, first.encoding)
        self.printer = Printer(
            showing.json, showing.alerts_only, status.clear, self.finder.text, first.is_typed
        )
        self.other_sources: Collection[str] = ()  # that its events have named, beside the inputs' own names
        self._target, self._plan, self._sinks, self._notifier = target, plan, sinks, notifier
        self._tail, self._has_begun = AlertTail(), False
        self._tried: dict[Place, None] = {}  # the lines that were looked for in vain, oldest first
        self._own = OwnNews(self._all_news(), self._sources if not target.host else None)

    def _sources(self) -> list[str]:
        return [*self.other_sources, *(each.source for each in self._plan.inputs)]

    def _all_news(self) -> News:
        news = self._quoted(self._tail.news(self._target.substrate))
        if not self._target.is_relearning:
            self._notifier.read(self._target.substrate, news)
        return news

    def _quoted(self, news: News) -> News:
        """Stores the raw text of the incidents' lines. The first news has those that a crash left without."""
        unquoted = (line for line in news.lines if not line.quoted and line.text)  # `forget` leaves no text
        wanted = [line for line in unquoted if place_of(line) not in self._tried]
        if not wanted:
            return news
        # Any client can name any file as its source, so only this feed's own files are opened.
        files = [each.source for each in self._plan.inputs if each.files]
        ours = {source for source in {line.source for line in wanted} if is_among([source], files)}
        by_place, quotes, may_show = defaultdict(list), [], not _ignores_columns(self._plan.inputs)
        for line in sorted(wanted, key=lambda line: (line.source, line.line)):
            by_place[place_of(line)].append(line)
        for place, lines in by_place.items():
            quote = self.finder.quoted(lines[0], may_open=lines[0].source in ours) if may_show else None
            if quote := quote or self.finder.readings(lines):
                quotes.append(quote)
            else:
                self._tried[place] = None
        while len(self._tried) > _MAX_TRIED:
            del self._tried[next(iter(self._tried))]
        if quotes:
            self._target.substrate.quote(quotes)
        return news.with_quotes(quotes)

    @property
    def shown(self) -> int:
        """Every alert up to this id has been printed."""
        return min(self._tail.after, self.printer.first_held_id - 1)

    def begin(self, learn: bool, settings: dict[str, str]) -> None:
        for sink in () if self._has_begun else self._sinks:
            sink.begin(self._target.substrate, learn, settings)
        self._has_begun = True

    def add(self, events: Events, scores: Scores) -> None:
        self.counts.add(events, scores)
        self.finder.remember_readings(events)
        for sink in self._sinks:
            sink.add(events, scores)
        news = self._own.among(self._all_news())
        self.counts.add_news(news, events)
        self.printer.batch(events, scores, news)
        self._notifier.beat()

    def tell_owed(self, after: int) -> None:
        """What an earlier run raised after this id, and did not live to print."""
        self.printer.news(self._own.owed(after))

    def tell_news(self, everything: bool = False) -> None:
        """What came with no batch of ours: by the clock, or as a server closed keys by itself."""
        news = self._own.among(self._all_news())
        self.counts.add_news(news)
        self.printer.news(news)
        if everything:
            self.printer.flush()
        self._notifier.beat()

    def finish_relearning(self) -> None:
        """Only now is the notifier told, and of everything. The printer has had it all."""
        if self._target.is_relearning:
            self._target.finish_relearning()
            self._tail = AlertTail()
            self._all_news()


def _ignores_columns(inputs: list[Input]) -> bool:
    """What --ignore leaves out must not be stored or sent with its row."""
    return any(each.is_table and cast("TableFormat", each.format).options.ignored for each in inputs)


class OwnNews:
    """Picks out this feed's alerts and incidents, as a served substrate may have other feeders.

    `earlier` is all that the substrate had. `sources` gives the feed's, and is None if it is alone.
    """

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
