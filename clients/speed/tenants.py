"""A server with many small substrates, and a client with many small calls."""

import asyncio
import statistics
import time
from collections.abc import Callable, Iterator

from reverie.clients import AsyncClient, Client, RemoteSubstrate
from reverie.clients.speed.processes import summed
from reverie.clients.speed.rows import SpeedFigure

_ROUNDS = 2  # of wakes, after the round of first calls
_TIMEOUT_SECONDS = 3600  # so that every tenant's keys stay open throughout


def _memory_mb(pid: int) -> float:
    """Pages that several processes share are counted once."""
    return summed(pid, lambda process: process.memory_full_info().pss) / 2**20


def _call_ms(tenant: RemoteSubstrate, number: int) -> float:
    start = time.perf_counter()
    tenant.observe(["open", "check", "pack"], [f"order-{number}"] * 3)
    return 1000 * (time.perf_counter() - start)


def in_turn(client: Client, pid: int, count: int) -> Iterator[SpeedFigure]:
    tenants = [client.create(f"tenant-{n}", key_timeout_seconds=_TIMEOUT_SECONDS) for n in range(count)]
    rounds, memory_mb = [], 0.0
    for number in range(1 + _ROUNDS):
        rounds.append([_call_ms(tenant, number) for tenant in tenants])
        memory_mb = max(memory_mb, _memory_mb(pid))
    name = f"served: {count} tenants in turn"
    for call, times in ("first call", rounds[0]), ("wake", [ms for each in rounds[1:] for ms in each]):
        slowest = f"the slowest took {max(times):,.0f} ms"
        yield SpeedFigure(f"{name}, {call}, p50", statistics.median(times), "ms", note=slowest)
    yield SpeedFigure(f"{name}, memory", memory_mb, "MB", note="proportional set size, Ray included")
    for tenant in tenants:
        client.delete(tenant.name)


async def _rates(connect: Callable[[], AsyncClient], calls: int, repeats: int) -> tuple[float, float]:
    """Calls a second, at the median: at once, and in series."""
    at_once, in_series = [], []
    async with connect() as client:
        substrate = await client.create("small-calls", dream=False)
        events = [([f"step-{number % 7}"], [f"order-{number % 20}"]) for number in range(calls)]
        await substrate.observe(["first"])
        for _ in range(repeats):
            start = time.perf_counter()
            await asyncio.gather(*(substrate.observe(*event) for event in events))
            middle = time.perf_counter()
            for event in events:
                await substrate.observe(*event)
            at_once.append(calls / (middle - start))
            in_series.append(calls / (time.perf_counter() - middle))
        await client.delete(substrate.name)
    return statistics.median(at_once), statistics.median(in_series)


def small_calls(connect: Callable[[], AsyncClient], calls: int, repeats: int) -> Iterator[SpeedFigure]:
    at_once, in_series = asyncio.run(_rates(connect, calls, repeats))
    yield SpeedFigure(f"served: {calls} one-event calls at once", at_once, "/s", "in series", in_series)
