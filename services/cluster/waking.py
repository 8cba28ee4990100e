"""Wakes substrates: for a request, when a time-out or a silence is due, and to finish their dreams."""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any
from weakref import WeakValueDictionary

from reverie.protos.errors import Exhausted, Unavailable
from reverie.services.cluster import volume
from reverie.services.cluster.awake import Purpose
from reverie.services.cluster.calls import Lost
from reverie.services.cluster.endpoint import Endpoint
from reverie.services.cluster.members import Member
from reverie.services.cluster.placement import Placement
from reverie.services.cluster.tending import Tender
from reverie.services.hosting.traffic import Released
from reverie.services.settings import LONG_IDLE_SECONDS, FleetSettings, check_memory, memory_cost_mb
from reverie.substrate import NotFound, ReverieError
from reverie.substrate.storage.errors import InUse
from reverie.substrate.storage.names import check_name

_ATTEMPTS = 4  # its own actor, and each spare of its node, may turn out to be dead
_LULL_SECONDS = 0.5  # with no dream for this long, a sleeper may have its turn
_ALARM_RETRY_SECONDS = 10.0
_DYING_SECONDS = 10.0  # for so long, a locked file may be that of a process that was just killed

log = logging.getLogger("reverie")


class Waker:
    def __init__(self, settings: FleetSettings, placement: Placement, tender: Tender) -> None:
        self.is_stopping = False
        self._settings = settings
        self._placement = placement
        self._tender, self._fleet = tender, tender.fleet
        self._requested_at = 0.0
        self._turns: WeakValueDictionary[str, Any] = WeakValueDictionary()
        self._lock = threading.Lock()

    def turn(self, name: str) -> Any:
        """The lock over one substrate's starts, ends and file."""
        with self._lock:
            return self._turns.setdefault(check_name(name), threading.RLock())

    def locate(self, name: str) -> Endpoint:
        """Where the substrate is served, once it is."""
        self._requested_at = time.monotonic()
        for _ in range(_ATTEMPTS):
            try:
                if endpoint := self._reach(*self._member(name, "request")):
                    return endpoint
            except InUse:
                if time.monotonic() - self._tender.buried_at > _DYING_SECONDS:
                    raise
        raise Unavailable(f"the actor of substrate '{name}' keeps stopping")

    def _reach(self, member: Member, is_new: bool) -> Endpoint | None:
        try:
            member.opened.result()
            if not is_new:
                member.call("expect_request")
            return member.process.endpoint
        except Lost:
            self._tender.bury(member)
        except Released:
            self._fleet.release(member)  # waits for the release that is under way
        return None

    def _member(self, name: str, purpose: Purpose) -> tuple[Member, bool]:
        with self.turn(name):
            if member := self._fleet.members.get(name):
                return member, False
            sleeper = self._fleet.sleepers.get(name)
            listing = sleeper.sleep.listing if sleeper else self._placement.on_file(name, volume.describe)
            check_memory(listing.options, self._settings.max_memory_mb)
            holders = self._placement.holders(name, self._placement.nodes.survey())
            member = self._tender.room.start(name, holders, memory_cost_mb(listing.options), purpose)
            member.listing = replace(listing, state="awake")
            return member, True

    def answer_alarms(self) -> None:
        """It wakes one at a time, so that many alarms at once leave room for requests."""
        sleepers = self._fleet.sleepers
        while True:
            name = sleepers.next_alarm(_LULL_SECONDS)
            if self.is_stopping:
                return
            if name:
                self._wake(name, retry=sleepers.set_alarm)
            elif self._is_lull() and (name := sleepers.next_dreamer()):
                self._wake(name, retry=lambda *_: None)

    def _is_lull(self) -> bool:
        now = time.monotonic()
        return now - self._requested_at > LONG_IDLE_SECONDS and now - self._tender.dreamt_at > _LULL_SECONDS

    def _wake(self, name: str, retry: Callable[[str, float], None]) -> None:
        try:
            self._member(name, "alarm")[0].opened.result()
        except NotFound:
            pass
        except (ReverieError, OSError) as error:
            log.warning("%s", error, extra={"substrate": name})
            if isinstance(error, Unavailable | Exhausted | InUse):
                retry(name, _ALARM_RETRY_SECONDS)
        except Exception as error:  # whatever it was, the other alarms still need this thread
            log.error("cannot wake: %r", error, extra={"substrate": name})
