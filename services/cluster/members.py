"""An awake substrate, as the scheduler sees it."""

import threading
from collections.abc import Iterable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import ray

from reverie.protos.convert import Listing
from reverie.services.cluster.awake import Assignment
from reverie.services.cluster.calls import result
from reverie.services.cluster.process import ActorProcess
from reverie.substrate import ReverieError

ASK_SECONDS = 1.0  # for an answer that can be done without


@dataclass(eq=False)
class Member:
    assignment: Assignment
    process: ActorProcess
    memory_mb: int
    is_busy: bool = False  # it was wanted back as soon as it slept, so it keeps its actor through pauses
    listing: Listing | None = None  # the latest, for when its actor is slow to answer
    opened: Future[None] = field(default_factory=Future)
    releasing: threading.Lock = field(default_factory=threading.Lock)

    @property
    def name(self) -> str:
        return self.assignment.name

    @property
    def node_id(self) -> str:
        return self.process.node.id

    def send(self, method: str, *arguments: Any) -> Any:
        return self.process.send(method, self.assignment.id, *arguments)

    def call(self, method: str, *arguments: Any) -> Any:
        return self.process.wait(self.send(method, *arguments))


def ask_all(members: Iterable[Member], method: str, seconds: float) -> dict[Member, Any]:
    """The answers that come within `seconds`, so that one hung actor holds up nothing else."""
    asked = {member.send(method): member for member in members if member.opened.done()}
    answers = {}
    for call in ray.wait(list(asked), num_returns=len(asked), timeout=seconds)[0] if asked else ():
        with suppress(ReverieError):
            answers[asked[call]] = result(call, "an actor")
    return answers
