"""The scheduler actor: it decides which substrates are awake, where, and whose turn it is to dream.

There is one for a cluster, on its head. It holds nothing that it cannot do without after a restart, and
no token passes through it, so open streams go on without it.
"""

import logging
import threading
import time
from bisect import bisect_right
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from reverie.protos.convert import Listing
from reverie.protos.errors import NodeLost
from reverie.services.cluster import volume
from reverie.services.cluster.endpoint import Endpoint
from reverie.services.cluster.link import SchedulerStatus, Watched
from reverie.services.cluster.members import Member, ask_all
from reverie.services.cluster.nodes import Node
from reverie.services.cluster.placement import Placement
from reverie.services.cluster.tending import Tender
from reverie.services.cluster.waking import Waker
from reverie.services.logs import Backlog
from reverie.services.settings import FleetSettings, check_memory, memory_cost_mb
from reverie.substrate import DamagedFile, NotFound, ReverieError, Stats, check_options
from reverie.substrate.storage.errors import AlreadyExists, InUse
from reverie.substrate.storage.writers import Position

_ASK_SECONDS = 1.0
_SURVEY_PERIOD_SECONDS = 1.0
_GATEWAYS_GONE_SECONDS = 5.0  # each one asks for the status every second
_ANY_PAUSE_SECONDS = 1e-9

log = logging.getLogger("reverie")


class Scheduler:
    def __init__(self, settings: FleetSettings) -> None:
        # Ray never restarts an actor whose constructor failed, so all that can fail waits for `_start`.
        self._settings = settings
        self._backlog = Backlog()
        self._tender = Tender(settings)
        self._fleet = self._tender.fleet
        self._lock = threading.Lock()
        self._started = False
        self._asked_at = time.monotonic()

    def _start(self) -> None:
        with self._lock:
            if not self._started:
                self._placement = Placement(self._settings)
                self._waker = Waker(self._settings, self._placement, self._tender)
                self._fleet.adopt_running(self._placement.nodes.survey())
                self._started = True
                for work in self._keep_watch, self._waker.answer_alarms:
                    threading.Thread(target=work, daemon=True).start()

    def _turn(self, name: str) -> Any:
        self._start()
        return self._waker.turn(name)

    # Calls from gateways

    def settings(self) -> FleetSettings:
        return self._settings

    def status(self, log_position: tuple[int, int], watched: set[Watched]) -> SchedulerStatus:
        self._start()
        self._asked_at = time.monotonic()
        return SchedulerStatus(
            set(self._fleet.members),
            self._fleet.addresses(),
            set(filter(self._may_have_news, watched)),
            self._placement.has_workers,
            *self._backlog.since(log_position),
        )

    def _may_have_news(self, watched: Watched) -> bool:
        if member := self._fleet.members.get(watched.name):
            return not member.releasing.locked()
        sleeper = self._fleet.sleepers.get(watched.name)
        return sleeper is None or sleeper.sleep.cursor != watched.cursor

    def measure(self) -> tuple[int, dict[str, Stats], int]:
        """The number of substrates, the awake ones' stats, and how many actors have died."""
        self._start()
        stats = ask_all(self._fleet.members.copy().values(), "stats", _ASK_SECONDS)
        return len(self._placement.names()), {m.name: stats[m] for m in stats}, self._tender.restarts

    def create(self, name: str, preset: str, dream: bool, options: dict[str, Any], exist_ok: bool) -> Listing:
        complete = check_options(preset, options)
        with self._turn(name):
            if exist_ok:
                with suppress(NotFound):
                    return self.describe(name)
            node = self._place(name, complete)
            listing = self._placement.nodes.run(node, volume.create, name, preset, dream, options)
        log.info("created", extra={"substrate": name})
        return listing

    def describe(self, name: str) -> Listing:
        with self._turn(name):
            member = self._fleet.members.get(name)
            if member and (listing := _describe_awake([member]).get(name)):
                return listing
            return self._placement.on_file(name, volume.describe)

    def position(self, name: str, writer: str) -> Position | None:
        """A sleeping substrate's, from its file. None if only its actor can tell."""
        with self._turn(name):
            if member := self._fleet.members.get(name):
                with member.releasing:  # asking it in the middle of that would wake it again
                    if name in self._fleet.members:
                        return None
            return self._placement.on_file(name, volume.position, writer)

    def page(self, after: str, size: int) -> tuple[list[Listing], str]:
        """Up to `size` substrates whose names sort after `after`, and the next `after` if more follow."""
        self._start()
        placement, members = self._placement, self._fleet.members.copy()
        nodes, names = placement.nodes.survey(), placement.names()
        names = names[bisect_right(names, after) :]
        found = _describe_awake([members[name] for name in names[:size] if name in members])
        asleep: dict[Node, list[str]] = defaultdict(list)
        for name in set(names[:size]) - set(members):
            with suppress(ReverieError):
                asleep[placement.holders(name, nodes)[0]].append(name)
        for node, wanted in asleep.items():
            found |= placement.nodes.run(node, volume.describe_all, wanted)
        for name in set(names[:size]) - set(found):
            try:
                found[name] = self.describe(name)
            except NotFound:
                pass
            except ReverieError as error:
                found[name] = Listing(name, problem=str(error))
        return [found[name] for name in sorted(found)], names[size - 1] if len(names) > size else ""

    def delete(self, name: str, abandon: bool) -> None:
        with self._turn(name):
            self._dismiss(name)
            try:
                self._placement.on_file(name, volume.delete)
            except NodeLost:
                if not abandon:
                    raise
            self._placement.remove(name)
            self._fleet.sleepers.remove(name)
        log.info("deleted", extra={"substrate": name})

    def locate(self, name: str) -> Endpoint:
        """Where the substrate is served, once it is. Wakes it if need be."""
        self._start()
        return self._waker.locate(name)

    def begin_import(self, name: str, options: dict[str, Any]) -> Endpoint:
        """Set an empty actor to receive the file. Call `end_import` however that ends."""
        sized = {key: options[key] for key in options.keys() & {"memory_mb"}}  # else the file will tell
        check_options("default", sized)
        with self._turn(name):
            member = self._fleet.start(name, [self._place(name, sized)], memory_cost_mb(sized), "import")
        member.opened.result()
        return member.process.endpoint

    def end_import(self, name: str, succeeded: bool) -> None:
        with self._turn(name):
            if succeeded:
                log.info("imported", extra={"substrate": name})
            else:
                self._dismiss(name)  # the file, if it was made after all, stays

    def stop_clocks(self) -> None:
        """No event can come for now, so time must not pass for any stream until its next one."""
        self._fleet.sleepers.stop_clocks()
        ask_all(self._fleet.members.copy().values(), "stop_clock", _ASK_SECONDS)

    def release_all(self) -> None:
        self._start()
        self._waker.is_stopping = True
        with ThreadPoolExecutor(32) as pool:  # together, so that hung ones are waited for once
            list(pool.map(self._fleet.release, self._fleet.members.copy().values()))

    # Its own work

    def _dismiss(self, name: str) -> None:
        """A request that is under way costs the actor its process."""
        member = self._fleet.members.get(name)
        if member and not (member.opened.done() and self._fleet.release(member, _ANY_PAUSE_SECONDS)):
            self._fleet.remove(member)

    def _place(self, name: str, options: dict[str, Any]) -> Node:
        if name in self._fleet.members:
            raise AlreadyExists(f"substrate '{name}' already exists")
        with suppress(NotFound, DamagedFile, InUse):
            self._placement.on_file(name, volume.describe)  # clears a stale record, or says its node is lost
        check_memory(options, self._settings.max_memory_mb)
        node = self._placement.add(name, memory_cost_mb(options))
        self._fleet.sleepers.remove(name)  # of a namesake whose file was taken away
        return node

    def _keep_watch(self) -> None:
        known: set[Node] = set()
        stopped_for = 0.0
        while True:
            usable = {node for node in self._placement.nodes.survey() if not node.problem}
            for node in usable - known:
                if node.has_cpus:
                    self._fleet.keep_spare(node)
            if usable - known:
                self._set_alarms()
            if not self._settings.joined:
                return
            if stopped_for != self._asked_at and time.monotonic() - self._asked_at > _GATEWAYS_GONE_SECONDS:
                stopped_for = self._asked_at
                self.stop_clocks()
            known = usable
            time.sleep(_SURVEY_PERIOD_SECONDS)

    def _set_alarms(self) -> None:
        """Only a substrate itself knows whether it has keys to time out, and no request may come to ask."""
        with suppress(ReverieError):
            for listing in self.page("", self._settings.max_substrates)[0]:
                if listing.options.get("key_timeout_seconds") and not self._fleet.sleepers.get(listing.name):
                    self._fleet.sleepers.set_alarm(listing.name, 0)


def _describe_awake(members: list[Member]) -> dict[str, Listing]:
    for member, listing in ask_all(members, "describe", _ASK_SECONDS).items():
        member.listing = listing
    return {member.name: member.listing for member in members if member.listing}
