"""A gateway's link to the cluster's scheduler."""

import logging
import threading
from dataclasses import replace
from typing import Any, NamedTuple

from reverie.protos.errors import Unavailable
from reverie.services import logs
from reverie.services.cluster.calls import HEALTH, Lost, lasting_actor, live_nodes, result
from reverie.services.settings import START_SECONDS, FleetSettings
from reverie.substrate import Cursor
from reverie.substrate.errors import ReverieError

_NAME = "scheduler"
_WHO = "the scheduler"
_CALL_SECONDS = 3 * START_SECONDS  # a wake may wait for its turn, for an actor, and for a large file
_STATUS = "status"  # threads of its own, so that a crowd of wakes does not make the server seem dead
_GROUPS = {_STATUS: 4, HEALTH: 1}
_THREADS = 256  # for the other calls, of which each wake that is waiting takes one

log = logging.getLogger("reverie")


class Watched(NamedTuple):
    """A sleeping substrate, and how far its watcher has followed it."""

    name: str
    cursor: Cursor


class SchedulerStatus(NamedTuple):
    awake: set[str]
    addresses: set[str]  # of the actors
    news: set[Watched]  # those of the watched that may have changed
    has_workers: bool
    records: list[dict[str, Any]]  # of its log
    log_position: tuple[int, int]


class SchedulerLink:
    """Calls wait until `connect` has been called, inside a Ray session."""

    def __init__(self, settings: FleetSettings) -> None:
        self.pid = 0  # of the scheduler
        self._settings = settings
        self._actor: Any = None
        self._connected = threading.Event()
        self._log_position = (0, 0)
        self._has_answered = False  # since it was last restarted, which may be slow

    def connect(self) -> None:
        """Find or start the scheduler. One with other limits is replaced, which disturbs no substrate."""
        import ray

        from reverie.services.cluster.nodes import version_problem

        self._head_id = next(i for i, n in live_nodes().items() if "node:__internal_head__" in n["Resources"])
        if self._settings.joined and (problem := version_problem(self._head_id, "the head node")):
            raise ReverieError(problem)
        self._find()
        theirs: FleetSettings = result(self._actor.settings.remote(), _WHO, START_SECONDS)
        self._settings = replace(self._settings, data_dir=theirs.data_dir)  # its substrates are there
        if theirs != self._settings:
            ray.kill(self._actor)
            self._find()
        self.check(START_SECONDS, set())
        self._connected.set()

    def _find(self) -> None:
        import ray

        from reverie.services.cluster.scheduler import Scheduler

        options = lasting_actor(_NAME, self._head_id, _THREADS) | {"get_if_exists": True, "max_restarts": -1}
        scheduler: Any = ray.remote(concurrency_groups=_GROUPS)(Scheduler)  # type: ignore[call-overload]
        self._actor = scheduler.options(**options).remote(self._settings)

    def call(self, method: str, *arguments: Any, timeout: float | None = None) -> Any:
        if not self._connected.wait(timeout or START_SECONDS):
            raise Unavailable("the server is still starting")
        return result(getattr(self._actor, method).remote(*arguments), _WHO, timeout or _CALL_SECONDS)

    def check(self, timeout: float, watched: set[Watched]) -> SchedulerStatus:
        """It also writes the scheduler's log here."""
        asked = self._actor.status.options(concurrency_group=_STATUS).remote(self._log_position, watched)
        try:
            status: SchedulerStatus = result(asked, _WHO, timeout)
        except Lost:
            self._find()  # another gateway may have replaced it
            raise
        except Unavailable:
            self._restart_if_hung()
            raise
        self._has_answered = True
        if status.log_position[0] != self.pid:
            self.pid = status.log_position[0]
            log.info("the scheduler is running, as process %d", self.pid)
        self._log_position = status.log_position
        logs.replay(status.records)
        return status

    def _restart_if_hung(self) -> None:
        """Its status may only be slow, so it is asked something that waits for nothing."""
        import ray

        asked = self._actor.settings.options(concurrency_group=HEALTH).remote()
        if self._has_answered and not ray.wait([asked], timeout=self._settings.hang_seconds)[0]:
            log.warning("the scheduler hangs, and is restarted")
            self._has_answered = False
            ray.kill(self._actor, no_restart=False)
