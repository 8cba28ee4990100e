"""The substrates that are awake: which actor holds each, and which gives way when room is short."""

import logging
import threading
import time
import uuid
from collections import Counter, defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from reverie.protos.errors import Exhausted, Unavailable
from reverie.services.cluster.awake import Assignment, Purpose
from reverie.services.cluster.members import Member, ask_all
from reverie.services.cluster.nodes import Node
from reverie.services.cluster.placement import emptiest
from reverie.services.cluster.process import ActorProcess
from reverie.services.cluster.sleepers import Sleepers
from reverie.services.cluster.spares import Spares
from reverie.services.settings import LONG_IDLE_SECONDS, SHORT_IDLE_SECONDS, START_SECONDS, FleetSettings
from reverie.substrate import ReverieError

_LOOK_PERIOD_SECONDS = SHORT_IDLE_SECONDS / 2
_ASK_SECONDS = 0.25  # one that takes longer to say that it is idle is not
_RELEASE_PATIENCE_SECONDS = 0.5  # after this long, another is asked to make room as well
_GROW_AFTER_SECONDS = 1.0  # of waiting for an actor, which shows that all of them are in use
_EXHAUSTED_AFTER_SECONDS = 2 * LONG_IDLE_SECONDS

log = logging.getLogger("reverie")


class Fleet:
    """`tend` is run on a thread of its own for each member, for as long as that lives."""

    def __init__(self, settings: FleetSettings, tend: Callable[[Member], None]) -> None:
        self.members: dict[str, Member] = {}
        self.sleepers = Sleepers()
        self._settings = settings
        self._tend = tend
        self._changed = threading.Condition()
        self._spares = Spares(settings, self._changed)
        self._queues: dict[str, threading.Lock] = defaultdict(threading.Lock)  # of wakes, by node
        self._queued_mb: Counter[str] = Counter()  # so that wakes at the same moment spread over nodes
        self._making_room_since: dict[str | None, float] = {}
        self._moved_at = 0.0  # when a substrate last came or went, which gives hope of room

    def adopt_running(self, nodes: list[Node]) -> None:
        def adopt(process: ActorProcess) -> None:
            try:
                held = process.adopt()
            except ReverieError:
                return process.end()
            with self._changed:
                if held is None:
                    self._spares.add(process)
                elif held.name in self.members:
                    process.end()
                else:
                    member = Member(held, process, held.memory_mb)
                    member.opened.set_result(None)
                    self._add(member)

        with ThreadPoolExecutor(32) as pool:
            list(pool.map(adopt, ActorProcess.running(nodes, self._settings)))

    def addresses(self) -> set[str]:
        """Of all actors, spares included."""
        with self._changed:
            spares = [process for ready in self._spares.ready.values() for process in ready]
            return {each.endpoint.address for each in [*spares, *(m.process for m in self.members.values())]}

    def _add(self, member: Member) -> None:
        self.members[member.name], self._moved_at = member, time.monotonic()
        threading.Thread(target=self._tend, args=[member], name=member.name, daemon=True).start()

    def _on(self, node_id: str | None) -> list[Member]:
        return [member for member in self.members.copy().values() if node_id in (None, member.node_id)]

    def _used_mb(self) -> Counter[str]:
        used: Counter[str] = Counter()
        for member in self._on(None):
            used[member.node_id] += member.memory_mb
        return used

    # Waking

    def start(self, name: str, nodes: list[Node], memory_mb: int, purpose: Purpose) -> Member:
        """Give it an actor on one of `nodes`. Idle substrates are released if it needs theirs, or memory."""
        asked_at = time.monotonic()
        is_busy = purpose == "request" and self.sleepers.note_request(name)
        with self._changed:
            node = emptiest(nodes, self._used_mb() + self._queued_mb, memory_mb)
            queue = self._queues[node.id]
            self._queued_mb[node.id] += memory_mb
        room_mb = min(node.memory_mb, self._settings.max_memory_mb or node.memory_mb)
        assignment = Assignment(uuid.uuid4().hex, name, purpose, node.data_dir, memory_mb, room_mb)
        is_first = queue.acquire(timeout=START_SECONDS)
        with self._changed:
            try:
                if not is_first:
                    raise Unavailable(f"substrate '{name}' is still waiting for its turn to wake")
                process = self._wait_for_room(assignment, node, is_busy, asked_at)
                self._add(member := Member(assignment, process, memory_mb, is_busy))
            finally:
                self._queued_mb[node.id] -= memory_mb
                if is_first:
                    queue.release()
        log.info("waking on %s", node, extra={"substrate": name})
        self.keep_spare(node)
        return member

    def _wait_for_room(self, wanted: Assignment, node: Node, is_busy: bool, asked_at: float) -> ActorProcess:
        first_at, starting, limit = time.monotonic(), None, self._settings.max_memory_mb
        while True:
            used, now = self._used_mb(), time.monotonic()
            node_is_full = used[node.id] + wanted.memory_mb > node.memory_mb
            if node_is_full or (limit is not None and used.total() + wanted.memory_mb > limit):
                if any(each.releasing.locked() or not each.opened.done() for each in self._on(None)):
                    self._moved_at = now
                if now - max(asked_at, self._moved_at) > _EXHAUSTED_AFTER_SECONDS:
                    raise Exhausted(f"no memory to wake substrate '{wanted.name}': the others are all in use")
                self._make_room(node.id if node_is_full else None, for_memory=True)
            elif ready := self._spares.ready[node.id]:
                return ready.pop()
            elif starting and starting.done() and (error := starting.exception()):
                raise Unavailable(f"cannot start an actor on {node}: {error}")
            else:
                may_grow = is_busy or now - first_at > _GROW_AFTER_SECONDS
                if may_grow or len(self._on(node.id)) <= self._settings.actors:
                    starting = self._spares.start(node)
                self._make_room(node.id, for_memory=False)
            self._changed.wait(_LOOK_PERIOD_SECONDS)

    def keep_spare(self, node: Node) -> None:
        """See to it, in the background, that the next wake on this node finds an actor."""
        with self._changed:
            if len(self._on(node.id)) > self._settings.actors:
                self._make_room(node.id, for_memory=False)
            elif not self._spares.ready[node.id]:
                self._spares.start(node)

    def resize(self, member: Member, memory_mb: int) -> None:
        """Its options have changed. If that takes the fleet past its limit, release the idlest."""
        member.memory_mb = memory_mb
        limit = self._settings.max_memory_mb
        while limit and self._used_mb().total() > limit and self._release_idlest(None, for_memory=True):
            pass

    # Releasing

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

        staying = [member for member in self._on(node_id) if not member.releasing.locked()]
        idle = ask_all(staying, "idle_seconds", _ASK_SECONDS)
        idlest = max((m for m in idle if idle[m] >= least_idle(m)), key=idle.__getitem__, default=None)
        return idlest is not None and self.release(idlest, least_idle(idlest), making_room=True)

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
            with self._changed:
                if sleep and self.members.get(member.name) is member:
                    self.sleepers.add(member.name, sleep, making_room)
                if self.remove(member, is_reusable):
                    log.info("released", extra={"substrate": member.name})
            return True

    def remove(self, member: Member, is_reusable: bool = False) -> bool:
        """End its actor at once, or keep it if it holds nothing. Says whether it was still a member."""
        with self._changed:
            if self.members.get(member.name) is not member:
                return False
            del self.members[member.name]
            self._moved_at = time.monotonic()
            if is_reusable:
                self._spares.add(member.process, len(self._on(member.node_id)) >= self._settings.actors)
            else:
                member.process.end()
            self._changed.notify_all()
            return True
