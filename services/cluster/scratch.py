"""A substrate actor that stores nothing, for a Ray task that runs experiments."""

import secrets
import time
from contextlib import ExitStack
from functools import cache
from typing import Any

from reverie.services.cluster.calls import Lost, pinned_to, result
from reverie.services.hosting.host import Host
from reverie.services.hosting.servicer import share
from reverie.substrate import Substrate
from reverie.substrate.storage.stored import StoredSubstrate

_NAME = "scratch"


class ScratchActor:
    def __init__(self) -> None:
        self._stack = ExitStack()
        self._token = secrets.token_urlsafe(32)
        stored = StoredSubstrate.in_memory(_NAME, Substrate("frozen"), time.monotonic, dream=False)
        self._address = self._stack.enter_context(share(Host(stored), self._token))

    def endpoint(self) -> tuple[str, str]:
        return self._address, self._token


@cache
def _actor() -> Any:
    import ray

    here = pinned_to(ray.get_runtime_context().get_node_id())
    return ray.remote(ScratchActor).options(num_cpus=0, scheduling_strategy=here).remote()


def scratch_substrate() -> tuple[str, str, str]:
    """The address, token and name of this process's own actor, on this node's loopback.

    It starts on first use, starts again if it has died, and ends with this process. Reset it for each run.
    """
    try:
        address, token = result(_actor().endpoint.remote(), "the scratch actor")
    except Lost:
        _actor.cache_clear()
        address, token = result(_actor().endpoint.remote(), "the scratch actor")
    return address, token, _NAME
