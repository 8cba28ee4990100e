"""The substrates that are awake: their actors' starts and ends, and the memory that they may take."""

import logging
import threading
import time
import uuid
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import ray

from reverie.protos.errors import Exhausted
from reverie.services.cluster.actor import Assignment, SubstrateActor
from reverie.services.cluster.calls import pinned_to, result
from reverie.services.cluster.endpoint import Endpoint
from reverie.services.cluster.nodes import Node
from reverie.services.cluster.placement import emptiest
from reverie.services.settings import MIN_RELEASE_SECONDS, FleetSettings
from reverie.substrate import ReverieError

_PREFIX = "substrate"

log = logging.getLogger("reverie")


@dataclass(eq=False)
class Member:
    """An awake substrate."""

    name: str
    node_id: str
    memory_mb: int
    actor: Any
    opened: Future[Endpoint] = field(default_factory=Future)

    def call(self, method: str, *arguments: Any, timeout: float | None = None) -> Any:
        who = f"the actor of substrate '{self.name}'"
        return result(getattr(self.actor, method).remote(*arguments), who, timeout)


class Fleet:
    """`tend` is run on a thread of its own for each member, for as long as that lives."""

    def __init__(self, settings: FleetSettings, tend: Callable[[Member], None]) -> None:
        self.members: dict[str, Member] = {}
        self._settings = settings
        self._tend = tend
        self._lock = threading.Lock()

    def adopt_running(self) -> None:
        """Actors outlive the scheduler and the gateway. Their names in Ray say all that is needed."""
        for label in ray.util.list_named_actors():
            with suppress(ValueError):  # it is not a substrate's, or has just died
                prefix, name, node_id, memory_mb, _ = label.split("/")
                if prefix == _PREFIX:
                    member = Member(name, node_id, int(memory_mb), ray.get_actor(label))
                    if self.members.setdefault(name, member) is member:
                        self._watch(member)
                    else:
                        ray.kill(member.actor)

    def _watch(self, member: Member) -> None:
        threading.Thread(target=self._tend, args=[member], name=member.name, daemon=True).start()

    def start(self, name: str, nodes: list[Node], memory_mb: int, importing: bool = False) -> Member:
        """Start an actor on one of `nodes`, and release idle ones if it needs their memory."""
        deadline = time.monotonic() + 2 * MIN_RELEASE_SECONDS
        while True:
            with self._lock:
                used: Counter[str] = Counter()
                for member in self.members.values():
                    used[member.node_id] += member.memory_mb
                node = emptiest(nodes, used, memory_mb)
                node_is_full = used[node.id] + memory_mb > node.memory_mb
                limit = self._settings.max_memory_mb
                if not node_is_full and (limit is None or used.total() + memory_mb <= limit):
                    return self._start_on(node, name, memory_mb, importing)
            if not self._release_idlest(node.id if node_is_full else None):
                if time.monotonic() > deadline:
                    raise Exhausted(f"no memory to wake substrate '{name}': the others are all in use")
                time.sleep(0.25)

    def _start_on(self, node: Node, name: str, memory_mb: int, importing: bool) -> Member:
        room_mb = min(node.memory_mb, self._settings.max_memory_mb or node.memory_mb)
        options = {
            "name": f"{_PREFIX}/{name}/{node.id}/{memory_mb}/{uuid.uuid4().hex}",
            "lifetime": "detached",
            "num_cpus": 0,
            "memory": memory_mb << 20,
            "max_concurrency": 8,
            "enable_task_events": False,  # the head would keep one for each turn to dream
            "scheduling_strategy": pinned_to(node.id),
        }
        assignment = Assignment(name, node.data_dir, node.address, self._settings.joined, room_mb, importing)
        actor = ray.remote(SubstrateActor).options(**options).remote(assignment)
        member = self.members[name] = Member(name, node.id, memory_mb, actor)
        log.info("waking on %s", node, extra={"substrate": name})
        self._watch(member)
        return member

    def resize(self, member: Member, memory_mb: int) -> None:
        """Its options have changed. If that takes the fleet past its limit, release the idlest."""
        member.memory_mb = memory_mb
        limit = self._settings.max_memory_mb
        while limit and sum(m.memory_mb for m in self.members.copy().values()) > limit:
            if not self._release_idlest(None):
                return

    def _release_idlest(self, node_id: str | None) -> bool:
        idle = {}
        for member in self.members.copy().values():
            if node_id in (None, member.node_id) and member.opened.done():
                with suppress(ReverieError):
                    idle[member] = member.call("idle_seconds", MIN_RELEASE_SECONDS, timeout=2)
        idlest = max(idle, key=idle.__getitem__, default=None)
        return bool(idlest and idle[idlest] and self.release(idlest, MIN_RELEASE_SECONDS))

    def release(self, member: Member, if_idle_for: float = 0.0) -> bool:
        """Store it and end its actor, unless a request came within `if_idle_for` seconds."""
        with suppress(ReverieError):  # then the journal has everything
            if not member.call("close", if_idle_for):
                return False
        if self.remove(member):
            log.info("released", extra={"substrate": member.name})
        return True

    def remove(self, member: Member) -> bool:
        """End its actor at once. Says whether it was still a member."""
        with self._lock:
            if was_member := self.members.get(member.name) is member:
                del self.members[member.name]
        ray.kill(member.actor)
        return was_member
