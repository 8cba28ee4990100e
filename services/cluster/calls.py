"""Ray's results, with its failures as Reverie's errors. Use only inside `ray_session` or a Ray worker."""

from typing import Any

from reverie.protos.errors import Unavailable
from reverie.substrate.errors import ReverieError

HEALTH = "health"  # an actor's thread for checks, which no call that waits for a substrate can take


class Lost(Unavailable):
    """The actor, worker or node that had the call is gone."""


def result(reference: Any, who: str, timeout: float | None = None) -> Any:
    import ray

    try:
        return ray.get(reference, timeout=timeout)
    except ray.exceptions.RayTaskError as error:
        if isinstance(error.cause, Lost):  # it was not `who` that was lost
            raise Unavailable(str(error.cause)) from None
        if isinstance(error.cause, ReverieError):
            raise error.cause from None
        raise ReverieError(f"{who} failed: {type(error.cause).__name__}: {error.cause}") from error
    except ray.exceptions.GetTimeoutError:
        raise Unavailable(f"{who} did not answer in time") from None
    except ray.exceptions.RayError as error:
        raise Lost(f"{who} was lost") from error


def live_nodes() -> dict[str, Any]:
    """Ray's record of each, by id."""
    import ray

    return {node["NodeID"]: node for node in ray.nodes() if node["Alive"]}  # type: ignore[no-untyped-call]


def pinned_to(node_id: str) -> Any:
    """The scheduling strategy for that node and no other."""
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    return NodeAffinitySchedulingStrategy(node_id, soft=False)


def lasting_actor(name: str, node_id: str, threads: int) -> dict[str, Any]:
    """The options of an actor that outlives its maker, and takes no CPU from tasks."""
    return {
        "name": name,
        "lifetime": "detached",
        "num_cpus": 0,
        "max_concurrency": threads,
        "enable_task_events": False,  # the head would keep one for each turn to dream
        "scheduling_strategy": pinned_to(node_id),
    }
