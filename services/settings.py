"""What an operator sets, and what a substrate costs. Cheap to import."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from reverie.protos.errors import Exhausted

DEFAULT_METRICS_ADDRESS = "127.0.0.1:7879"
ACTOR_OVERHEAD_MB = 200  # Python, Ray, gRPC and the compiled engine
START_SECONDS = 120.0  # the first process on a node may have to compile the engine
# How long a substrate must have been idle to give way to another: a small one, and a large or busy one.
SHORT_IDLE_SECONDS = 0.05
LONG_IDLE_SECONDS = 2.0


@dataclass(frozen=True)
class FleetSettings:
    """How the scheduler keeps substrates."""

    data_dir: Path
    joined: bool  # to a cluster, whose nodes may each name a data directory of their own
    shared_storage: bool
    max_substrates: int
    max_memory_mb: int | None  # for all awake substrates. None: what the nodes have
    release_seconds: float
    actors: int  # on a node, besides its spare. There are more only while all are in use
    hang_seconds: float


@dataclass(frozen=True)
class ServerSettings:
    fleet: FleetSettings
    listen: str
    ray_address: str | None
    tls_cert: Path | None
    tls_key: Path | None
    allow_plaintext: bool
    metrics: str | None  # an address, or "off". None: the usual one if it is free


def memory_cost_mb(options: Mapping[str, Any]) -> int:
    """What to reserve for an awake substrate with these options."""
    return int(options.get("memory_mb", 0)) + ACTOR_OVERHEAD_MB


def check_memory(options: Mapping[str, Any], limit_mb: int | None) -> None:
    if limit_mb is not None and memory_cost_mb(options) > limit_mb:
        raise Exhausted(
            f"the substrate needs {memory_cost_mb(options):,} MB (memory_mb, and {ACTOR_OVERHEAD_MB} for its"
            f" actor), but the server has room for {limit_mb:,} MB"
        )
