"""The substrates that are awake, and the actor that holds each."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from reverie.services.cluster.members import Member
from reverie.services.cluster.nodes import Node
from reverie.services.cluster.process import ActorProcess
from reverie.services.cluster.sleepers import Sleepers
from reverie.services.cluster.spares import Spares
from reverie.services.settings import LONG_IDLE_SECONDS, FleetSettings
from reverie.substrate import ReverieError

ACTORS_AT_ONCE = 32  # are waited for together, so that several hung ones cost the time of one

log = logging.getLogger("reverie")


class Fleet:
    """`tend` is run on a thread of its own for each member, for as long as that lives."""

    def __init__(self, settings: FleetSettings, tend: Callable[[Member], None]) -> None:
        self.members: dict[str, Member] = {}
        self.sleepers = Sleepers()
        self.changed = threading.Condition()  # hold it to change the members or the spares
        self.spares = Spares(settings, self.changed)
        self.moved_at = 0.0  # when a substrate last came or went, which gives hope of room
        self._settings = settings
        self._tend = tend

    def adopt_running(self, nodes: list[Node]) -> None:
        def adopt(process: ActorProcess) -> None:
            try:
                held = process.adopt()
            except ReverieError:
                return process.end()
            with self.changed:
                if held is None:
                    self.spares.add(process)
                elif held.name in self.members:
                    process.end()
                else:
                    member = Member(held, process, held.memory_mb)
                    member.opened.set_result(None)
                    self.add(member)

        with ThreadPoolExecutor(ACTORS_AT_ONCE) as pool:
            list(pool.map(adopt, ActorProcess.running(nodes, self._settings)))

    def addresses(self) -> set[str]:
        """Of all actors, spares included."""
        with self.changed:
            spares = [process for ready in self.spares.ready.values() for process in ready]
            return {each.endpoint.address for each in [*spares, *(m.process for m in self.members.values())]}

    def add(self, member: Member) -> None:
        self.members[member.name], self.moved_at = member, time.monotonic()
        threading.Thread(target=self._tend, args=[member], name=member.name, daemon=True).start()

    def on(self, node_id: str | None) -> list[Member]:
        """The members on that node, or on all."""
        return [member for member in self.members.copy().values() if node_id in (None, member.node_id)]

    def used_mb(self) -> Counter[str]:
        used: Counter[str] = Counter()
        for member in self.on(None):
            used[member.node_id] += member.memory_mb
        return used

    def release(self, member: Member, if_idle_for: float = 0.0, making_room: bool = False) -> bool:
        """Store it and free its actor, unless a request came within `if_idle_for` seconds."""
        with member.releasing:
            if self.members.get(member.name) is not member:
                return True
            try:
                if (closed := member.call("close", if_idle_for)) is None:
                    return False
                sleep, is_reusable = closed
            except ReverieError:  # the journal has everything, but its timers must start anew
                sleep, is_reusable = None, False
                self.sleepers.set_alarm(member.name, LONG_IDLE_SECONDS)
            with self.changed:
                if sleep and self.members.get(member.name) is member:
                    self.sleepers.add(member.name, sleep, making_room)
                if self.remove(member, is_reusable):
                    log.info("released", extra={"substrate": member.name})
            return True

    def release_all(self) -> None:
        with ThreadPoolExecutor(ACTORS_AT_ONCE) as pool:
            list(pool.map(self.release, self.on(None)))

    def remove(self, member: Member, is_reusable: bool = False) -> bool:
        """End its actor at once, or keep it if it holds nothing. Says whether it was still a member."""
        with self.changed:
            if self.members.get(member.name) is not member:
                return False
            del self.members[member.name]
            self.moved_at = time.monotonic()
            if is_reusable:
                self.spares.add(member.process, len(self.on(member.node_id)) >= self._settings.actors)
            else:
                member.process.end()
            self.changed.notify_all()
            return True
