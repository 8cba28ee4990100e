"""The cluster's nodes: which are fit for use, and which volume of files each one sees."""

import importlib.metadata
import logging
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

import ray

from reverie.protos.errors import Unavailable
from reverie.services.cluster import volume
from reverie.services.cluster.calls import live_nodes, pinned_to, result
from reverie.services.settings import START_SECONDS, FleetSettings
from reverie.substrate import ReverieError

P = ParamSpec("P")
T = TypeVar("T")

log = logging.getLogger("reverie")


@dataclass(frozen=True)
class Node:
    id: str
    address: str
    host: str
    memory_mb: int
    has_cpus: bool  # a head is often given none, to keep work off it
    data_dir: Path = Path()
    volume: str = ""
    problem: str = ""  # why it is not used

    def __str__(self) -> str:
        return f"node {self.host} ({self.address}, {self.id[:8]})"


def version_problem(node_id: str, who: str) -> str:
    """Why that node cannot work with this process, or nothing."""

    def version() -> str:  # nested, so that it travels whole to a node that may have no Reverie
        try:
            return f"Reverie {importlib.metadata.version('reverie-substrate')}"
        except importlib.metadata.PackageNotFoundError:
            return "no Reverie"

    theirs = _run_task(node_id, who, version)
    return "" if theirs == version() else f"{who} has {theirs}, not {version()}"


def _run_task(node_id: str, who: str, function: Callable[..., T], *arguments: Any, **keywords: Any) -> T:
    task = ray.remote(function).options(num_cpus=0, max_retries=0, scheduling_strategy=pinned_to(node_id))
    value: T = result(task.remote(*arguments, **keywords), who, START_SECONDS)
    return value


class Nodes:
    """`on_arrival` is called once for each usable node, before anything is placed on it."""

    def __init__(self, settings: FleetSettings, on_arrival: Callable[[Node], None]) -> None:
        self.latest: list[Node] = []  # as of the last survey
        self._settings = settings
        self._on_arrival = on_arrival
        self._own_id = ray.get_runtime_context().get_node_id()
        self._alive: dict[str, Node] = {}
        self._lock = threading.Lock()

    def run(
        self, node: Node, work: Callable[Concatenate[Path, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Call a function of `volume` on that node's data directory."""
        if node.id == self._own_id:
            return work(node.data_dir, *args, **kwargs)
        return _run_task(node.id, str(node), work, node.data_dir, *args, **kwargs)

    def survey(self) -> list[Node]:
        """The live nodes, this one first."""
        with self._lock:
            records = live_nodes()
            for node_id in self._alive.keys() - records.keys():
                self._forget(node_id)
            for node_id in sorted(records.keys() - self._alive.keys(), key=lambda i: i != self._own_id):
                try:
                    self._alive[node_id] = self._inspect(records[node_id])
                except Unavailable as error:
                    log.warning("%s", error)  # it is dying, or will be asked again
            self.latest = list(self._alive.values())
            return self.latest

    def _forget(self, node_id: str) -> None:
        """One that was refused for sharing its volume may be its successor, so that is looked at again."""
        if gone := self._alive.pop(node_id, None):
            log.warning("%s is gone", gone)
            for node in list(self._alive.values()):
                if node.problem and node.volume == gone.volume:
                    del self._alive[node.id]

    def _inspect(self, record: dict[str, Any]) -> Node:
        resources = record["Resources"]
        node = Node(
            record["NodeID"],
            record["NodeManagerAddress"],
            record["NodeManagerHostname"],
            int(resources.get("memory", 0)) >> 20,
            bool(resources.get("CPU")),
            self._settings.data_dir,
        )
        try:
            if node.id != self._own_id and (problem := version_problem(node.id, str(node))):
                raise ReverieError(problem)
            if self._settings.joined:
                node = replace(node, data_dir=self.run(node, volume.own_data_dir))
            node = replace(node, volume=self.run(node, volume.identify))
            self._check_sharing(node)
            self._on_arrival(node)
        except Unavailable:
            raise
        except (ReverieError, OSError) as error:
            log.error("not used: %s", error)
            return replace(node, problem=str(error))
        return node

    def _check_sharing(self, node: Node) -> None:
        """Only the operator knows whether locks on a network file system can be trusted."""
        for other in self._alive.values():
            shares = other.volume == node.volume and other.host != node.host and not other.problem
            if shares and not self._settings.shared_storage:
                raise ReverieError(f"{node} shares its data directory with {other}: see --shared-storage")
