"""Finds an actor and memory for a substrate that wakes, and decides which idle one gives way."""

import logging
import threading
import time
import uuid
from collections import Counter, defaultdict

from reverie.protos.errors import Exhausted, Unavailable
from reverie.services.cluster.awake import Assignment, Purpose
from reverie.services.cluster.fleet import Fleet
from reverie.services.cluster.members import Member, ask_all
from reverie.services.cluster.nodes import Node
from reverie.services.cluster.placement import emptiest
from reverie.services.cluster.process import ActorProcess
from reverie.services.settings import LONG_IDLE_SECONDS, SHORT_IDLE_SECONDS, START_SECONDS, FleetSettings

_LOOK_PERIOD_SECONDS = SHORT_IDLE_SECONDS / 2
_ASK_SECONDS = 0.25  # one that takes longer to say that it is idle is not
_RELEASE_PATIENCE_SECONDS = 0.5  # after this long, another is asked to make room as well
_GROW_AFTER_SECONDS = 1.0  # of waiting for an actor, which shows that all of them are in use
_EXHAUSTED_AFTER_SECONDS = 2 * LONG_IDLE_SECONDS

log = logging.getLogger("reverie")


class RoomFinder:
    def __init__(self, settings: FleetSettings, fleet: Fleet) -> None:
        self._settings = settings
        self._fleet = fleet
        self._queues: dict[str, threading.Lock] = defaultdict(threading.Lock)  # of wakes, by node
        self._queued_mb: Counter[str] = Counter()  # so that wakes at the same moment spread over nodes
        self._making_room_since: dict[str | None, float] = {}

    def start(self, name: str, nodes: list[Node], memory_mb: int, purpose: Purpose) -> Member:
        """Give it an actor on one of `nodes`. Idle substrates are released if it needs theirs, or memory."""
        asked_at = time.monotonic()
        is_busy = purpose == "request" and self._fleet.sleepers.note_request(name)
        with self._fleet.changed:
            node = emptiest(nodes, self._fleet.used_mb() + self._queued_mb, memory_mb)
            queue = self._queues[node.id]
            self._queued_mb[node.id] += memory_mb
        room_mb = min(node.memory_mb, self._settings.max_memory_mb or node.memory_mb)
        assignment = Assignment(uuid.uuid4().hex, name, purpose, node.data_dir, memory_mb, room_mb)
        is_first = queue.acquire(timeout=START_SECONDS)
        with self._fleet.changed:
            try:
                if not is_first:
                    raise Unavailable(f"substrate '{name}' is still waiting for its turn to wake")
                process = self._wait_for_room(assignment, node, is_busy, asked_at)
                self._fleet.add(member := Member(assignment, process, memory_mb, is_busy))
            finally:
                self._queued_mb[node.id] -= memory_mb
                if is_first:
                    queue.release()
        log.info("waking on %s", node, extra={"substrate": name})
        self.keep_spare(node)
        return member

    def _wait_for_room(self, wanted: Assignment, node: Node, is_busy: bool, asked_at: float) -> ActorProcess:
        first_at, starting = time.monotonic(), None
        while True:
            now = time.monotonic()
            if self._is_short(node, wanted.memory_mb):
                if any(each.releasing.locked() or not each.opened.done() for each in self._fleet.on(None)):
                    self._fleet.moved_at = now
                if now - max(asked_at, self._fleet.moved_at) > _EXHAUSTED_AFTER_SECONDS:
                    raise Exhausted(f"no memory to wake substrate '{wanted.name}': the others are all in use")
                self._make_room(self._short_node_id(node, wanted.memory_mb), for_memory=True)
            elif ready := self._fleet.spares.ready[node.id]:
                return ready.pop()
            elif starting and starting.done() and (error := starting.exception()):
                raise Unavailable(f"cannot start an actor on {node}: {error}")
            else:
                may_grow = is_busy or now - first_at > _GROW_AFTER_SECONDS
                if may_grow or len(self._fleet.on(node.id)) <= self._settings.actors:
                    starting = self._fleet.spares.start(node)
                self._make_room(node.id, for_memory=False)
            self._fleet.changed.wait(_LOOK_PERIOD_SECONDS)

    def keep_spare(self, node: Node) -> None:
        """See to it, in the background, that the next wake on this node finds an actor."""
        with self._fleet.changed:
            if len(self._fleet.on(node.id)) > self._settings.actors:
                self._make_room(node.id, for_memory=False)
            elif not self._fleet.spares.ready[node.id]:
                self._fleet.spares.start(node)

    def resize(self, member: Member, memory_mb: int) -> None:
        """Its options have changed. If that takes its node or the fleet past a limit, release the idlest."""
        member.memory_mb = memory_mb
        while self._is_short(member.process.node, 0) and self._release_idlest(
            self._short_node_id(member.process.node, 0), for_memory=True
        ):
            pass

    def _is_short(self, node: Node, more_mb: int) -> bool:
        limit = self._settings.max_memory_mb
        is_fleet_full = limit is not None and self._fleet.used_mb().total() + more_mb > limit
        return is_fleet_full or self._short_node_id(node, more_mb) is not None

    def _short_node_id(self, node: Node, more_mb: int) -> str | None:
        """Where memory must be freed: on this node if it is full, or else on any."""
        return node.id if self._fleet.used_mb()[node.id] + more_mb > node.memory_mb else None

    def _make_room(self, node_id: str | None, for_memory: bool) -> None:
        def release() -> None:
            try:
                self._release_idlest(node_id, for_memory)
            finally:
                self._making_room_since.pop(node_id, None)

        if time.monotonic() - self._making_room_since.get(node_id, 0) > _RELEASE_PATIENCE_SECONDS:
            self._making_room_since[node_id] = time.monotonic()
            threading.Thread(target=release, name="release", daemon=True).start()

    def _release_idlest(self, node_id: str | None, for_memory: bool) -> bool:
        def least_idle(member: Member) -> float:
            return LONG_IDLE_SECONDS if member.is_busy and not for_memory else SHORT_IDLE_SECONDS

        staying = [member for member in self._fleet.on(node_id) if not member.releasing.locked()]
        idle = ask_all(staying, "idle_seconds", _ASK_SECONDS)
        idlest = max((m for m in idle if idle[m] >= least_idle(m)), key=idle.__getitem__, default=None)
        return idlest is not None and self._fleet.release(idlest, least_idle(idlest), making_room=True)
