"""The scheduler's hold on one actor: starting it, calling it, and ending it if it hangs."""

import logging
import uuid
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NoReturn

import ray

from reverie.services.cluster.actor import SubstrateActor
from reverie.services.cluster.awake import Assignment
from reverie.services.cluster.calls import HEALTH, Lost, lasting_actor, result
from reverie.services.cluster.endpoint import Endpoint
from reverie.services.cluster.nodes import Node
from reverie.services.settings import START_SECONDS, FleetSettings

_PREFIX = "substrate"
_WHO = "a substrate's actor"
_THREADS = 16  # for the scheduler's calls, of which a few at most wait for the substrate
_LOOKS = 3  # a hang is counted in parts, so that a pause of the scheduler itself is not taken for one

log = logging.getLogger("reverie")


class ActorProcess:
    """Actors outlive the scheduler and the gateway. Call `prepare` or `adopt` before anything else."""

    endpoint: Endpoint

    def __init__(self, node: Node, settings: FleetSettings, handle: Any = None) -> None:
        self.node = node
        self._settings = settings
        self._handle = handle or _start(node)

    @staticmethod
    def running(nodes: list[Node], settings: FleetSettings) -> Iterator["ActorProcess"]:
        by_id = {node.id: node for node in nodes}
        for label in ray.util.list_named_actors():
            with suppress(ValueError, KeyError):  # it is not a substrate's, or has just died
                prefix, node_id, _ = label.split("/")
                if prefix == _PREFIX:
                    yield ActorProcess(by_id[node_id], settings, ray.get_actor(label))

    def prepare(self) -> None:
        asked = self.send("prepare", self.node.address, self._settings.joined)
        self.endpoint, _ = result(asked, _WHO, START_SECONDS)

    def adopt(self) -> Assignment | None:
        """What it holds."""
        asked = self.send("prepare", self.node.address, self._settings.joined)
        answer: tuple[Endpoint, Assignment | None] = self.wait(asked)
        self.endpoint, held = answer
        return held

    def send(self, method: str, *arguments: Any) -> Any:
        return getattr(self._handle, method).remote(*arguments)

    def wait(self, call: Any) -> Any:
        """Its result, however long that takes, as long as the actor shows that it is alive."""
        hang_seconds = self._settings.hang_seconds
        while not ray.wait([call], timeout=hang_seconds / _LOOKS)[0]:
            check = self._handle.is_sound.options(concurrency_group=HEALTH).remote(hang_seconds)
            answers = (ray.wait([call, check], timeout=hang_seconds / _LOOKS)[0] for _ in range(_LOOKS))
            answered = next(filter(None, answers), [])
            if call not in answered and not (answered and result(check, _WHO)):
                self.end_hung()
        return result(call, _WHO)

    def end_hung(self) -> NoReturn:
        log.warning("the actor at %s hangs, and is ended", self.node)
        self.end()
        raise Lost(f"{_WHO} hung")

    def end(self) -> None:
        """Its node kills the process if that does not answer, which frees the lock on its file."""
        ray.kill(self._handle)


def _start(node: Node) -> Any:
    """It reserves no memory from Ray, which could not follow its substrates. The fleet does that count."""
    options = lasting_actor(f"{_PREFIX}/{node.id}/{uuid.uuid4().hex}", node.id, _THREADS)
    return _ACTOR.options(**options).remote()


_ACTOR: Any = ray.remote(concurrency_groups={HEALTH: 1})(SubstrateActor)  # type: ignore[call-overload]
