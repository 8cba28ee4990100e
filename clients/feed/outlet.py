"""Hands a feed's scores, alerts and incidents to the printer, the sinks and the notifier, and counts them."""

from collections.abc import Collection, Sequence

from reverie.clients.blocks import Sink
from reverie.clients.feed.counts import FeedCounts
from reverie.clients.feed.line_finder import LineFinder
from reverie.clients.feed.news import OwnNews
from reverie.clients.feed.options import Showing
from reverie.clients.feed.plan import InputPlan
from reverie.clients.feed.status import Status
from reverie.clients.feed.target import Target
from reverie.clients.sinks.notifier import Notifier
from reverie.clients.sinks.printer import Printer
from reverie.substrate import Events, Scores
from reverie.substrate.alerts.tail import AlertTail, News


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
        self._own = OwnNews(self._all_news(), self._sources if not target.host else None)

    def _sources(self) -> list[str]:
        return [*self.other_sources, *(each.source for each in self._plan.inputs)]

    def _all_news(self) -> News:
        news = self._tail.news(self._target.substrate)
        if not self._target.is_relearning:
            self._notifier.add(news)
        return news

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
        for sink in self._sinks:
            sink.add(events, scores)
        news = self._own.among(self._all_news())
        self.counts.add_news(news, events)
        self.printer.batch(events, scores, news)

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

    def finish_relearning(self) -> None:
        """Only now is the notifier told, and of everything. The printer has had it all."""
        if self._target.is_relearning:
            self._target.finish_relearning()
            self._tail = AlertTail()
            self._all_news()
