"""A server with many clients, and with none."""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import AsyncExitStack
from itertools import cycle

from reverie.clients import AsyncClient, Client
from reverie.clients.speed.processes import summed
from reverie.clients.speed.rows import SpeedFigure
from reverie.clients.speed.workloads import made_up
from reverie.substrate.limits import MAX_TICKS

_CLIENTS, _SUBSTRATES, _BATCH_TOKENS = 64, 8, 2100


async def _rates(connect: Callable[[], AsyncClient], clients: int, seconds: float) -> list[float]:
    """Each client's tokens a second. Each has its own connection, and waits for one batch before the next."""
    workload = made_up(20 * _BATCH_TOKENS, 10, keyed=False)
    batches = [
        workload.tokens[at : at + _BATCH_TOKENS] for at in range(0, len(workload.tokens), _BATCH_TOKENS)
    ]
    async with AsyncExitStack() as stack:
        substrates = []
        for number in range(clients):
            client = await stack.enter_async_context(connect())
            substrates.append(await client.substrate(f"crowd-{number % _SUBSTRATES}"))
            await substrates[-1].observe(batches[0])

        async def send(number: int, start: float) -> int:
            sent, keys, waiting = 0, [f"client-{number}"] * _BATCH_TOKENS, cycle(batches)
            while time.perf_counter() - start < seconds:
                sent += len(await substrates[number].observe(next(waiting), keys))
            return sent

        for _ in range(1 + (clients > 1)):  # in a crowd's first round, the server starts the actors it lacks
            start = time.perf_counter()
            counts = await asyncio.gather(*(send(number, start) for number in range(clients)))
        return [count / (time.perf_counter() - start) for count in counts]


def _cpu_seconds(pid: int) -> float:
    return summed(pid, lambda process: sum(process.cpu_times()[:2]))


def measure(
    client: Client, connect: Callable[[], AsyncClient], pid: int, seconds: float
) -> Iterator[SpeedFigure]:
    substrates = [client.create(f"crowd-{number}") for number in range(_SUBSTRATES)]
    (alone,), together = (asyncio.run(_rates(connect, clients, seconds)) for clients in (1, _CLIENTS))
    fairness = f"the slowest had {min(together) * _CLIENTS / sum(together):.0%} of an equal share"
    name = f"served: {_CLIENTS} clients on {_SUBSTRATES} substrates"
    yield SpeedFigure(name, sum(together), "/s", "one client", alone, fairness)

    for substrate in substrates:
        substrate.excite(MAX_TICKS)
    time.sleep(seconds)  # for the snapshots that follow a burst
    before = _cpu_seconds(pid)
    time.sleep(2 * seconds)
    share = 100 * (_cpu_seconds(pid) - before) / (2 * seconds)
    yield SpeedFigure(
        f"served: idle with {_SUBSTRATES} rested substrates", share, "% of a core", note="Ray included"
    )
