"""The Watch streams whose substrates are asleep. They wait here, and so keep no actor."""

import threading
from collections.abc import Callable, Iterable

from reverie.services.cluster.link import Watched

_LOOK_PERIOD_SECONDS = 1.0


class Watchers:
    def __init__(self) -> None:
        self._waiting: dict[threading.Event, Watched] = {}

    def wait(self, watched: Watched, is_wanted: Callable[[], bool]) -> None:
        """Return once the substrate may have changed, or the stream is no longer wanted."""
        self._waiting[stirred := threading.Event()] = watched
        while is_wanted() and not stirred.wait(_LOOK_PERIOD_SECONDS):
            pass
        del self._waiting[stirred]

    def watched(self) -> set[Watched]:
        return set(self._waiting.copy().values())

    def stir(self, news: Iterable[Watched]) -> None:
        news = set(news)
        for stirred, watched in self._waiting.copy().items():
            if watched in news:
                stirred.set()

    def stir_named(self, name: str) -> None:
        self.stir(watched for watched in self.watched() if watched.name == name)
