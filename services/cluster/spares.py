"""Actors that hold no substrate, kept warm because a process takes a hundred times longer than a load."""

import threading
from collections import defaultdict
from concurrent.futures import Future

from reverie.services.cluster.nodes import Node
from reverie.services.cluster.process import ActorProcess
from reverie.services.settings import FleetSettings
from reverie.substrate import ReverieError

_MOST_ON_A_NODE = 2


class Spares:
    """Hold `changed` to use it. That is notified when a spare comes."""

    def __init__(self, settings: FleetSettings, changed: threading.Condition) -> None:
        self.ready: dict[str, list[ActorProcess]] = defaultdict(list)  # by node
        self._settings = settings
        self._changed = changed
        self._starting: dict[str, Future[None]] = {}

    def add(self, process: ActorProcess, is_node_full: bool = False) -> None:
        """Keep it, or end it if its node has enough."""
        ready = self.ready[process.node.id]
        if len(ready) < (1 if is_node_full else _MOST_ON_A_NODE):
            ready.append(process)
            self._changed.notify_all()
        else:
            process.end()

    def start(self, node: Node) -> Future[None]:
        """Start one in the background, unless one is on its way."""
        starting = self._starting.get(node.id)
        if starting is None or starting.done():
            starting = self._starting[node.id] = Future()
            threading.Thread(target=self._start, args=[node, starting], name="spare", daemon=True).start()
        return starting

    def _start(self, node: Node, outcome: Future[None]) -> None:
        process = ActorProcess(node, self._settings)
        try:
            process.prepare()
        except ReverieError as error:
            outcome.set_exception(error)
            process.end()
        else:
            with self._changed:
                self.add(process)
                outcome.set_result(None)
