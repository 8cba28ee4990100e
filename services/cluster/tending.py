"""Gives each awake substrate what it needs, from its start to its end: its file, turns to dream, release."""

import logging
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import ray

from reverie.protos.errors import Unavailable
from reverie.services.cluster.calls import Lost
from reverie.services.cluster.fleet import Fleet
from reverie.services.cluster.members import Member
from reverie.services.cluster.room import RoomFinder
from reverie.services.settings import FleetSettings
from reverie.substrate import ReverieError

_POLL_SECONDS = 2.5  # an idle actor is asked this often, which is also how its hang comes to light
_LONGEST_TURN_SECONDS = 1.0  # after this the node's next dream starts, whatever has become of the last

log = logging.getLogger("reverie")


class Tender:
    def __init__(self, settings: FleetSettings) -> None:
        self.fleet = Fleet(settings, self._tend)
        self.room = RoomFinder(settings, self.fleet)
        self.restarts = 0
        self.dreamt_at = self.buried_at = 0.0
        self._settings = settings
        # One dream at a time on each node, in order of asking: a pool of one thread is a fair queue.
        self._dreams: dict[str, ThreadPoolExecutor] = defaultdict(lambda: ThreadPoolExecutor(1))

    def bury(self, member: Member) -> None:
        """Its actor is gone. It is woken again, as its keys may be waiting to time out."""
        if self.fleet.remove(member):
            self.restarts += 1
            self.buried_at = time.monotonic()
            log.warning("its actor died", extra={"substrate": member.name})
            self.fleet.sleepers.set_alarm(member.name, 0)

    def _tend(self, member: Member) -> None:
        if not member.opened.done():
            self._open(member)
        while self.fleet.members.get(member.name) is member:
            try:
                self._meet_need(member)
            except Lost:
                self.bury(member)
            except ReverieError as error:
                with member.releasing:  # it may have been closed under this call
                    is_member = self.fleet.members.get(member.name) is member
                if is_member:
                    log.error("%s", error, extra={"substrate": member.name})
                    time.sleep(_POLL_SECONDS)

    def _open(self, member: Member) -> None:
        sleepers = self.fleet.sleepers
        sleeper = sleepers.get(member.name)
        timers = (sleeper.sleep.timers, sleeper.slept_seconds) if sleeper else (None, 0.0)
        try:
            member.process.wait(member.process.send("open", member.assignment, *timers, sleepers.is_cut_off))
        except ReverieError as error:
            self.fleet.remove(member, is_reusable=not isinstance(error, Unavailable))
            log.error("cannot wake: %s", error, extra={"substrate": member.name})
            member.opened.set_exception(error)
        else:
            sleepers.remove(member.name)
            member.opened.set_result(None)

    def _meet_need(self, member: Member) -> None:
        release_seconds, hang_seconds = self._settings.release_seconds, self._settings.hang_seconds
        poll_seconds = min(_POLL_SECONDS, release_seconds)
        need, memory_mb = member.call("wait_for_need", poll_seconds, release_seconds, hang_seconds)
        if memory_mb not in (None, member.memory_mb):
            self.room.resize(member, memory_mb)
        if need == "dream":
            member.process.wait(self._dreams[member.node_id].submit(self._give_turn, member).result())
        elif need == "replacement":
            member.process.end_hung()
        elif need == "release":
            self.fleet.release(member, release_seconds)

    def _give_turn(self, member: Member) -> Any:
        dream = member.send("dream")
        ray.wait([dream], timeout=_LONGEST_TURN_SECONDS)
        self.dreamt_at = time.monotonic()
        return dream
