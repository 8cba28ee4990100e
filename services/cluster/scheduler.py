"""The scheduler actor: it decides which substrates are awake, where, and whose turn it is to dream.

There is one for a cluster, on its head. It holds nothing that it cannot find again after a restart, and
no token passes through it, so open streams go on without it.
"""

import logging
import threading
import time
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from reverie.protos.convert import Listing
from reverie.protos.errors import NodeLost, Unavailable
from reverie.services.cluster import volume
from reverie.services.cluster.calls import Lost
from reverie.services.cluster.endpoint import Endpoint
from reverie.services.cluster.fleet import Fleet, Member
from reverie.services.cluster.link import SchedulerStatus
from reverie.services.cluster.nodes import Node
from reverie.services.cluster.placement import Placement
from reverie.services.logs import Backlog
from reverie.services.settings import FleetSettings, check_memory, memory_cost_mb
from reverie.substrate import DamagedFile, NotFound, ReverieError, Stats, check_options
from reverie.substrate.storage.errors import AlreadyExists, InUse
from reverie.substrate.storage.names import check_name

T = TypeVar("T")

_START_SECONDS = 120.0  # an actor may have to compile the engine, and then load a large file
_POLL_SECONDS = 5.0
_SURVEY_PERIOD_SECONDS = 1.0

log = logging.getLogger("reverie")


class Scheduler:
    def __init__(self, settings: FleetSettings) -> None:
        # Ray never restarts an actor whose constructor failed, so all that can fail waits for `_start`.
        self._settings = settings
        self._backlog = Backlog()
        self._fleet = Fleet(settings, self._tend)
        self._restarts = 0
        # One dream at a time on each node, in order of asking: a pool of one thread is a fair queue.
        self._dreams: dict[str, ThreadPoolExecutor] = defaultdict(lambda: ThreadPoolExecutor(1))
        self._locks: WeakValueDictionary[str, Any] = WeakValueDictionary()
        self._lock = threading.Lock()
        self._started = False

    def _start(self) -> None:
        with self._lock:
            if not self._started:
                self._placement = Placement(self._settings)
                self._placement.nodes.survey()
                self._fleet.adopt_running()
                self._started = True
                threading.Thread(target=self._keep_watch, daemon=True).start()

    def _turn(self, name: str) -> Any:
        """The lock over one substrate's starts, ends and file."""
        self._start()
        with self._lock:
            return self._locks.setdefault(check_name(name), threading.RLock())

    # Calls from gateways

    def settings(self) -> FleetSettings:
        return self._settings

    def status(self, log_position: tuple[int, int]) -> SchedulerStatus:
        self._start()
        return SchedulerStatus(set(self._fleet.members), *self._backlog.since(log_position))

    def measure(self) -> tuple[int, dict[str, Stats], int]:
        """The number of substrates, the awake ones' stats, and how many actors have died."""
        self._start()
        count, stats = len(self._placement.names()), {}
        for member in self._fleet.members.copy().values():
            with suppress(ReverieError):
                if member.opened.done():
                    stats[member.name] = member.call("stats", timeout=1)
        return count, stats, self._restarts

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
            if member := self._fleet.members.get(name):
                with suppress(Lost):
                    member.opened.result()
                    described: Listing | None = member.call("describe")
                    if described:
                        return described
            return self._on_file(name, volume.describe)

    def page(self, after: str, size: int) -> tuple[list[Listing], str]:
        """Up to `size` substrates whose names sort after `after`, and the next `after` if more follow."""
        self._start()
        placement = self._placement
        nodes, names = placement.nodes.survey(), placement.names()
        names = names[bisect_right(names, after) :]
        asleep: dict[Node, list[str]] = defaultdict(list)
        for name in set(names[:size]) - set(self._fleet.members):
            with suppress(ReverieError):
                asleep[placement.holders(name, nodes)[0]].append(name)
        found: dict[str, Listing] = {}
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
            if member := self._fleet.members.get(name):
                self._fleet.remove(member)
            try:
                self._on_file(name, volume.delete)
            except NodeLost:
                if not abandon:
                    raise
            self._placement.remove(name)
        log.info("deleted", extra={"substrate": name})

    def locate(self, name: str) -> Endpoint:
        """Where the substrate is served, once it is. Wakes it if need be."""
        for _ in range(2):
            with self._turn(name):
                member = self._fleet.members.get(name) or self._wake(name)
            try:
                member.opened.result()
                endpoint: Endpoint = member.call("open")
                return endpoint
            except Lost:
                self._bury(member)
            except Unavailable:  # it was being released
                self._fleet.release(member)
        raise Unavailable(f"the actor of substrate '{name}' keeps stopping")

    def begin_import(self, name: str, options: dict[str, Any]) -> Endpoint:
        """Start an empty actor to receive the file. Call `end_import` however that ends."""
        sized = {key: options[key] for key in options.keys() & {"memory_mb"}}  # else the file will tell
        check_options("default", sized)
        with self._turn(name):
            member = self._fleet.start(
                name, [self._place(name, sized)], memory_cost_mb(sized), importing=True
            )
        return member.opened.result()

    def end_import(self, name: str, succeeded: bool) -> None:
        with self._turn(name):
            if succeeded:
                log.info("imported", extra={"substrate": name})
            elif member := self._fleet.members.get(name):
                self._fleet.remove(member)  # the file, if it was made after all, stays

    def release_all(self) -> None:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(self._fleet.release, self._fleet.members.copy().values()))

    # Placing and waking

    def _place(self, name: str, options: dict[str, Any]) -> Node:
        if name in self._fleet.members:
            raise AlreadyExists(f"substrate '{name}' already exists")
        with suppress(NotFound, DamagedFile, InUse):
            self._on_file(name, volume.describe)  # clears a stale record, or says that its node is lost
        check_memory(options, self._settings.max_memory_mb)
        return self._placement.add(name, memory_cost_mb(options))

    def _on_file(self, name: str, work: Callable[[Any, str], T]) -> T:
        placement = self._placement
        node = placement.holders(name, placement.nodes.survey())[0]
        try:
            return placement.nodes.run(node, work, name)
        except NotFound:  # its volume is here and lacks it: a crash cut its making or its removal short
            placement.remove(name)
            raise NotFound(f"there is no substrate '{name}'") from None

    def _wake(self, name: str) -> Member:
        options = self._on_file(name, volume.describe).options
        check_memory(options, self._settings.max_memory_mb)
        holders = self._placement.holders(name, self._placement.nodes.survey())
        return self._fleet.start(name, holders, memory_cost_mb(options))

    def _keep_watch(self) -> None:
        """Keys time out only while their substrate is awake, and no request may come to wake it."""
        known: set[str] = set()
        while True:
            usable = {node.id for node in self._placement.nodes.survey() if not node.problem}
            if usable - known:
                self._wake_timers()
            if not self._settings.joined:
                return
            known = usable
            time.sleep(_SURVEY_PERIOD_SECONDS)

    def _wake_timers(self) -> None:
        with suppress(ReverieError):
            for listing in self.page("", self._settings.max_substrates)[0]:
                if listing.options.get("key_timeout_seconds"):
                    self._try_to_wake(listing.name)

    def _try_to_wake(self, name: str) -> None:
        try:
            self.locate(name)
        except ReverieError as error:
            log.warning("%s", error, extra={"substrate": name})

    def _bury(self, member: Member) -> bool:
        if died := self._fleet.remove(member):
            self._restarts += 1
            log.warning("its actor died", extra={"substrate": member.name})
        return died

    # Dreaming and releasing

    def _tend(self, member: Member) -> None:
        """Give one substrate what it needs, from its start to its end."""
        try:
            member.opened.set_result(member.call("open", timeout=_START_SECONDS))
        except ReverieError as error:
            self._fleet.remove(member)
            log.error("cannot wake: %s", error, extra={"substrate": member.name})
            member.opened.set_exception(error)
            return
        release_seconds = self._settings.release_seconds
        while self._fleet.members.get(member.name) is member:
            try:
                need, memory_mb = member.call(
                    "wait_for_need", min(_POLL_SECONDS, release_seconds), release_seconds
                )
                if memory_mb not in (None, member.memory_mb):
                    self._fleet.resize(member, memory_mb)
                if need == "dream":
                    self._dreams[member.node_id].submit(member.call, "dream").result()
                elif need == "release":
                    self._fleet.release(member, release_seconds)
            except Lost:
                if self._bury(member):
                    self._try_to_wake(member.name)
            except ReverieError as error:
                if self._fleet.members.get(member.name) is member:  # else it was closed under this call
                    log.error("%s", error, extra={"substrate": member.name})
                    time.sleep(_POLL_SECONDS)
