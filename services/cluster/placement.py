"""Which volume holds each substrate, and which node should run it.

The head keeps a record of each substrate on the cluster, so that one whose node is gone is known to be
missing, and is never made again empty. On one machine, the data directory itself is the only record.
"""

import json
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, TypeVar

from reverie.protos.errors import Exhausted, NodeLost, Unavailable
from reverie.services.cluster import volume
from reverie.services.cluster.nodes import Node, Nodes
from reverie.services.settings import ACTOR_OVERHEAD_MB, FleetSettings
from reverie.substrate import NotFound
from reverie.substrate.files import replacing
from reverie.substrate.storage.directory import DataDirectory
from reverie.substrate.storage.errors import AlreadyExists
from reverie.substrate.storage.names import file_name

T = TypeVar("T")


class Whereabouts(NamedTuple):
    name: str
    volume: str
    node: str  # for messages: where it was last seen
    memory_mb: int


class Placement:
    def __init__(self, settings: FleetSettings) -> None:
        self._settings = settings
        data_dir = volume.own_data_dir(settings.data_dir) if settings.joined else settings.data_dir
        self._own = DataDirectory(data_dir, time.monotonic)
        self._own_volume = volume.identify(data_dir)
        self._folder = data_dir / "placement"
        records = (Whereabouts(**json.loads(file.read_text())) for file in self._folder.glob("*.json"))
        self._records = {record.name: record for record in records}
        self._lock = threading.Lock()
        self.nodes = Nodes(settings, self._note_files)

    def _note_files(self, node: Node) -> None:
        if node.volume != self._own_volume:
            for name in self.nodes.run(node, volume.names):
                if name not in self:
                    self._write(Whereabouts(name, node.volume, str(node), ACTOR_OVERHEAD_MB))

    def _write(self, record: Whereabouts) -> None:
        self._folder.mkdir(0o700, exist_ok=True)
        with replacing(self._folder / f"{file_name(record.name)}.json") as file:
            file.write(json.dumps(record._asdict()).encode())
        self._records[record.name] = record

    def remove(self, name: str) -> None:
        if self._records.pop(name, None):
            (self._folder / f"{file_name(name)}.json").unlink(missing_ok=True)

    def __contains__(self, name: str) -> bool:
        return name in self._own or name in self._records

    def names(self) -> list[str]:
        return sorted({*self._own.names(), *self._records.copy()})

    def holders(self, name: str, nodes: list[Node]) -> list[Node]:
        """Those of `nodes` that can open the substrate's file."""
        if name not in self:
            raise NotFound(f"there is no substrate '{name}'")
        record = self._records.get(name) or Whereabouts(name, self._own_volume, "the head node", 0)
        if usable := [node for node in nodes if node.volume == record.volume and not node.problem]:
            return usable
        problems = "".join(f"; {node.problem}" for node in nodes if node.problem)
        raise NodeLost(f"substrate '{name}' is waiting for its data, last seen on {record.node}{problems}")

    def on_file(self, name: str, work: Callable[..., T], *arguments: Any) -> T:
        """Call a function of `volume` on a node that has the substrate's file."""
        node = self.holders(name, self.nodes.survey())[0]
        try:
            return self.nodes.run(node, work, name, *arguments)
        except NotFound:  # its volume is here and lacks it: a crash cut its making or its removal short
            self.remove(name)
            raise NotFound(f"there is no substrate '{name}'") from None

    @property
    def has_workers(self) -> bool:
        return any(node.has_cpus and not node.problem for node in self.nodes.latest)

    def add(self, name: str, memory_mb: int) -> Node:
        """Choose the node for a new substrate, and record that before its file is made."""
        with self._lock:
            nodes = [node for node in self.nodes.survey() if not node.problem]
            if name in self:
                raise AlreadyExists(f"substrate '{name}' already exists")
            if len(self.names()) >= self._settings.max_substrates:
                raise Exhausted(f"the server is at its limit of {self._settings.max_substrates:,} substrates")
            if not self.has_workers:  # on the head it would stay for good
                raise Unavailable(f"no worker has joined the cluster to hold substrate '{name}'")
            records = list(self._records.values())
            stored = {n.id: sum(r.memory_mb for r in records if r.volume == n.volume) for n in nodes}
            node = emptiest(nodes, stored, memory_mb)
            if self._settings.joined:
                self.nodes.run(node, volume.identify)  # Ray may not know yet that the node is gone
                self._write(Whereabouts(name, node.volume, str(node), memory_mb))
            return node


def emptiest(nodes: Iterable[Node], used_mb: Mapping[str, int], memory_mb: int) -> Node:
    """The node whose memory would be least full with `memory_mb` more."""
    large_enough = [node for node in nodes if node.memory_mb >= memory_mb]
    if not large_enough:
        raise Exhausted(f"no node has the {memory_mb:,} MB of memory that the substrate needs")
    return min(large_enough, key=lambda n: (not n.has_cpus, (used_mb.get(n.id, 0) + memory_mb) / n.memory_mb))
