"""The scheduler actor: it decides which substrates are awake, where, and whose turn it is to dream.

There is one for a cluster, on its head. It holds nothing that it cannot do without after a restart, and
no token passes through it, so open streams go on without it.
"""

import logging
import threading
import time
from contextlib import suppress
from typing import Any

from reverie.protos.convert import Listing
from reverie.protos.errors import NodeLost
from reverie.services.cluster import volume
from reverie.services.cluster.catalogue import Catalogue
from reverie.services.cluster.endpoint import Endpoint
from reverie.services.cluster.link import SchedulerStatus, Watched
from reverie.services.cluster.members import ASK_SECONDS, ask_all
from reverie.services.cluster.nodes import Node
from reverie.services.cluster.placement import Placement
from reverie.services.cluster.tending import Tender
from reverie.services.cluster.upkeep import Upkeep
from reverie.services.cluster.waking import Waker
from reverie.services.logs import Backlog
from reverie.services.settings import FleetSettings, check_memory, memory_cost_mb
from reverie.substrate import DamagedFile, NotFound, Stats, check_options
from reverie.substrate.storage.errors import AlreadyExists, InUse
from reverie.substrate.storage.writers import Position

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

    def _start(self) -> None:
        with self._lock:
            if not self._started:
                self._placement = Placement(self._settings)
                self._waker = Waker(self._settings, self._placement, self._tender)
                self._catalogue = Catalogue(self._placement, self._fleet, self._waker)
                self._fleet.adopt_running(self._placement.nodes.survey())
                self._upkeep = Upkeep(self._settings, self._placement, self._tender, self._catalogue)
                self._started = True
                for work in self._upkeep.run, self._waker.answer_alarms:
                    threading.Thread(target=work, daemon=True).start()

    def _turn(self, name: str) -> Any:
        self._start()
        return self._waker.turn(name)

    def settings(self) -> FleetSettings:
        return self._settings

    def status(self, log_position: tuple[int, int], watched: set[Watched]) -> SchedulerStatus:
        self._start()
        self._upkeep.gateway_heard_at = time.monotonic()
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
        stats = ask_all(self._fleet.on(None), "stats", ASK_SECONDS)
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
        self._start()
        return self._catalogue.describe(name)

    def position(self, name: str, writer: str) -> Position | None:
        self._start()
        return self._catalogue.position(name, writer)

    def page(self, after: str, size: int) -> tuple[list[Listing], str]:
        self._start()
        return self._catalogue.page(after, size)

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
            member = self._tender.room.start(
                name, [self._place(name, sized)], memory_cost_mb(sized), "import"
            )
        member.opened.result()
        return member.process.endpoint

    def end_import(self, name: str, succeeded: bool) -> None:
        with self._turn(name):
            if succeeded:
                log.info("imported", extra={"substrate": name})
            else:
                self._dismiss(name)  # the file, if it was made after all, stays

    def stop_clocks(self) -> None:
        self._start()
        self._upkeep.stop_clocks()

    def release_all(self) -> None:
        self._start()
        self._waker.is_stopping = True
        self._fleet.release_all()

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
