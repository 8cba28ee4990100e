"""How the page reaches substrates. It never keeps a stored file open, as a feed may want it."""

import math
import threading
import time
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

from reverie.clients.location import Location, copy_state, open_substrate
from reverie.clients.ui.keys import OpenKeys, list_open_keys
from reverie.substrate import AnySubstrate, NamedSubstrate
from reverie.substrate.results import LearnedToken, Service
from reverie.substrate.storage.state import State

MAX_KEPT = 2  # substrates have answers of one kind kept: a copy is as large as its substrate
MIN_AGE_SECONDS = 2.0
# What is slow to fetch is kept this many times as long, lest the page burden a live substrate.
_REST_FACTOR = 20
_MAX_SERVICES_AGE_SECONDS = 10.0

Value = TypeVar("Value")


class Listed(NamedTuple):
    name: str
    state: str
    size_bytes: int
    is_running: bool  # it can be asked without being loaded or woken


class Vocabulary(NamedTuple):
    templates: list[LearnedToken]  # commonest first
    tokeniser: dict[str, str] | None


class Kept(NamedTuple):
    value: Any
    revision: object
    until: float


class SubstrateAccess:
    def __init__(self, location: Location) -> None:
        self._location = location
        self._kept: dict[str, OrderedDict[str, Kept]] = defaultdict(OrderedDict)  # by kind, then name
        # A lock for each kind, so that a slow list of keys holds up no other page.
        self._locks: dict[str, threading.RLock] = {}

    def listed(self) -> list[Listed]:
        if client := self._location.client():
            with client:
                return [
                    Listed(each.name, each.problem or each.state, each.size_bytes, each.state == "awake")
                    for each in client.summaries()
                ]
        directory = self._location.directory()
        followed = {name: self.is_live(name) for name in directory.names()}
        return [
            Listed(name, "followed" if is_live else "stored", directory.size_bytes(name), is_live)
            for name, is_live in followed.items()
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

    def vocabulary(self, name: str) -> Vocabulary:
        def fetch() -> Vocabulary:
            if not self.is_live(name):
                state = self.copy(name)
                return Vocabulary(state.substrate.templates(), state.tokeniser)
            with open_substrate(self._location, name) as substrate:
                return Vocabulary(substrate.templates(), substrate.tokeniser)

        return self._cached("vocabulary", name, fetch)

    def services(self, name: str, seconds: float) -> list[Service]:
        def fetch() -> list[Service]:
            with self.reading(name) as substrate:
                return substrate.services(seconds)

        return self._cached(f"services over {seconds}", name, fetch, _MAX_SERVICES_AGE_SECONDS)

    def open_keys(self, name: str) -> OpenKeys:
        return self._cached("open keys", name, lambda: list_open_keys(self.copy(name).substrate))

    @contextmanager
    def changing(self, name: str) -> Iterator[NamedSubstrate]:
        with self._lock("copy"), open_substrate(self._location, name) as substrate:
            self._kept["copy"].pop(name, None)
            yield substrate

    def _lock(self, kind: str) -> threading.RLock:
        return self._locks.setdefault(kind, threading.RLock())

    def _cached(
        self, kind: str, name: str, fetch: Callable[[], Value], most_seconds: float = math.inf
    ) -> Value:
        """That of a stored file is kept until the file changes, and a live one's for a while."""
        with self._lock(kind):
            revision = None if self.is_live(name) else self._location.directory().revision(name)
            own = self._kept[kind]
            kept, start = own.pop(name, None), time.monotonic()
            if not kept or kept.revision != revision or (revision is None and start > kept.until):
                value = fetch()
                rest = min(max(_REST_FACTOR * (time.monotonic() - start), MIN_AGE_SECONDS), most_seconds)
                kept = Kept(value, revision, time.monotonic() + rest)
            own[name] = kept
            if len(own) > MAX_KEPT:
                own.popitem(last=False)
            return kept.value  # type: ignore[no-any-return]
