"""How the page reaches substrates. It never keeps a stored file open, as a feed may want it."""

import threading
import time
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

from reverie.clients.location import Location, copy_state, open_substrate
from reverie.clients.sinks.report.open_keys import OpenKeys, find_open_keys
from reverie.substrate import AnySubstrate
from reverie.substrate.results import LearnedToken
from reverie.substrate.storage.state import State

MAX_KEPT = 2  # substrates have answers of one kind kept: a copy is as large as its substrate
MIN_AGE_SECONDS = 2.0
# What is slow to fetch is kept this many times as long, lest the page burden a live substrate.
_REST_FACTOR = 20

Value = TypeVar("Value")


class Listed(NamedTuple):
    name: str
    state: str
    size_bytes: int


class Kept(NamedTuple):
    value: Any
    revision: object
    until: float


class SubstrateAccess:
    def __init__(self, location: Location) -> None:
        self._location = location
        self._kept: dict[str, OrderedDict[str, Kept]] = defaultdict(OrderedDict)  # by kind, then name
        self._lock = threading.RLock()

    def listed(self) -> list[Listed]:
        if client := self._location.client():
            with client:
                return [
                    Listed(each.name, each.problem or each.state, each.size_bytes)
                    for each in client.summaries()
                ]
        directory = self._location.directory()
        return [
            Listed(name, "being fed" if self.is_live(name) else "stored", directory.size_bytes(name))
            for name in directory.names()
        ]

    def is_live(self, name: str) -> bool:
        """Whether a server or a follower answers for it."""
        return self._location.served() or self._location.directory().owner_address(name) is not None

    @contextmanager
    def reading(self, name: str) -> Iterator[AnySubstrate]:
        if self.is_live(name):
            with open_substrate(self._location, name) as substrate:
                yield substrate
        else:
            yield self.copy(name).substrate

    def copy(self, name: str) -> State:
        """For what no verb tells: the scores and the steps of open keys."""
        return self._cached("copy", name, lambda: copy_state(self._location, name))

    def templates(self, name: str) -> list[tuple[str, LearnedToken]]:
        """Commonest first, each with its text as it is searched."""

        def fetch() -> list[tuple[str, LearnedToken]]:
            with self.reading(name) as substrate:
                learned = sorted(substrate.templates(), key=lambda each: -each.count)
            return [(each.token.casefold(), each) for each in learned]

        return self._cached("templates", name, fetch)

    def open_keys(self, name: str) -> OpenKeys:
        def fetch() -> OpenKeys:
            with self.reading(name) as substrate:
                return find_open_keys(substrate, substrate.stats().time)

        return self._cached("open keys", name, fetch)

    def accept_incident(self, name: str, incident_id: int) -> None:
        with self._lock, open_substrate(self._location, name) as substrate:
            substrate.accept_incident(incident_id)
            self._kept["copy"].pop(name, None)

    def _cached(self, kind: str, name: str, fetch: Callable[[], Value]) -> Value:
        """That of a stored file is kept until the file changes, and a live one's for a while."""
        with self._lock:
            revision = None if self.is_live(name) else self._location.directory().revision(name)
            own = self._kept[kind]
            kept, start = own.pop(name, None), time.monotonic()
            if not kept or kept.revision != revision or (revision is None and start > kept.until):
                value = fetch()
                rest = max(_REST_FACTOR * (time.monotonic() - start), MIN_AGE_SECONDS)
                kept = Kept(value, revision, time.monotonic() + rest)
            own[name] = kept
            if len(own) > MAX_KEPT:
                own.popitem(last=False)
            return kept.value  # type: ignore[no-any-return]
