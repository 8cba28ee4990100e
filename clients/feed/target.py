"""The substrate that a feed writes to, and the care that a failed feed leaves it as it was."""

import time
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self, cast

from reverie.clients.feed.guest import Guest
from reverie.clients.location import Location, Opened, Recipe, copy_state, open_hosted
from reverie.services.hosting.host import Host
from reverie.substrate import NamedSubstrate, NotFound, ReverieError, Substrate
from reverie.substrate.compiler import first_run
from reverie.substrate.limits import INSTANCES_PER_MB
from reverie.substrate.storage.stored import StoredSubstrate
from reverie.substrate.storage.tokeniser import changes_tokens, check_tokeniser

DEFAULT_KEY_TIMEOUT_SECONDS = 300.0
_HEADROOM = 1.1

first_run.include("reverie.clients.feed.warming")


class Target:
    """`options` are those that the user gave. With `share`, other terminals can reach a local substrate."""

    def __init__(
        self,
        location: Location,
        name: str | None,
        learn: bool,
        relearn: bool,
        options: dict[str, Any],
        share: bool,
    ) -> None:
        self.is_durable = bool(name and learn)  # it outlives this run, so files keep bookmarks in it
        self.has_new_rules = False
        self.location, self.name, self._options, self._share = location, name or "feed", options, share
        self._stack = ExitStack()
        self._opened: Opened | None = None
        self._replaced: Opened | None = None  # with --relearn, the real one, until the feed has succeeded
        self._is_new = False
        self.settings: dict[str, str] | None = None  # of its tokeniser, as the feed found them
        if name and not learn:
            state = copy_state(location, name)
            self._opened, self.settings = _in_memory(name, state.substrate), state.tokeniser
        elif name:
            with suppress(NotFound):
                self._opened = self._open_stored()
                self.settings = self._opened.substrate.tokeniser
        if self._opened and relearn:
            self._replaced, old = self._opened, self._opened.substrate
            self._opened = _in_memory(old.name, Substrate(old.preset, **old.options | options), old.dreams)
            self.settings = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        with self._stack:
            is_useless = bool(failure and self._is_new) and not self.substrate.stats().tokens
        if is_useless:
            with suppress(ReverieError):
                self.location.delete(self.name)

    def _open(self) -> Opened:
        """A new substrate is made only once it is needed, so that a mistake in the command makes none."""
        if not self._opened and self.is_durable:
            self._opened = self._open_stored(Recipe(options=self._options))
            self._is_new = not isinstance(self._opened.substrate, Guest)
        self._opened = self._opened or _in_memory(self.name, Substrate(**self._options))
        return self._opened

    def _open_stored(self, recipe: Recipe | None = None) -> Opened:
        def enter(recipe: Recipe | None = None) -> Opened:
            return self._stack.enter_context(open_hosted(self.location, self.name, recipe, self._share))

        if (opened := enter(recipe)).host or self.location.served():
            return opened
        return Opened(cast(NamedSubstrate, Guest(opened, enter)))

    @property
    def substrate(self) -> NamedSubstrate:
        return self._open().substrate

    @property
    def host(self) -> Host | None:
        """None if another process runs it. A guest may become the host at any call."""
        opened = self._open()
        return (opened.substrate.opened if isinstance(opened.substrate, Guest) else opened).host

    def check(self, settings: dict[str, str]) -> None:
        """Refuse other settings now, before any input is read."""
        if self.settings and settings["tokens"] != "table":
            check_tokeniser(self.settings, settings)
            self.has_new_rules = changes_tokens(self.settings, settings)

    def prepare(self, settings: dict[str, str], live: bool) -> None:
        """Just before an input's first events."""
        substrate, options = self.substrate, self._options
        if not self.is_durable and self.settings and not substrate.tokeniser:
            substrate.use_tokeniser(self.settings)
        substrate.use_tokeniser(settings)
        if live and "key-pattern" in settings and not substrate.options["key_timeout_seconds"]:
            options = {"key_timeout_seconds": DEFAULT_KEY_TIMEOUT_SECONDS} | options
        if options:
            substrate.configure(**options)

    def make_room_for_keys(self, count: int) -> int | None:
        """So that this many more can be open. Returns the new cap on memory, if there is one."""
        stats = self.substrate.stats()
        return self._raise_cap(self._memory_mb * (stats.open_keys + count) / stats.key_capacity)

    def make_room_for_sources(self, count: int) -> int | None:
        """Likewise, so that each is watched for rates and silence."""
        return self._raise_cap(count / INSTANCES_PER_MB)

    @property
    def _memory_mb(self) -> int:
        """0 for a preset that has no cap."""
        return int(self.substrate.options.get("memory_mb", 0))

    def _raise_cap(self, needed_mb: float) -> int | None:
        """A cap that the user has set stays."""
        if "memory_mb" in self._options or not 0 < self._memory_mb <= needed_mb:
            return None
        memory_mb = int(_HEADROOM * needed_mb) + 1
        self.substrate.configure(memory_mb=memory_mb)
        return memory_mb

    @property
    def is_relearning(self) -> bool:
        return self._replaced is not None

    def finish_relearning(self) -> None:
        """Put what has been learned in the place of the old substrate, and go on with that."""
        if self._replaced:
            with TemporaryDirectory() as folder:
                self.substrate.save(Path(folder, "relearned"))
                self._replaced.substrate.replace_with(Path(folder, "relearned"))
            self._opened, self._replaced = self._replaced, None


def _in_memory(name: str, substrate: Substrate, dreams: bool = True) -> Opened:
    stored = StoredSubstrate.in_memory(name, substrate, time.monotonic, dreams)
    return Opened(stored, Host(stored))
