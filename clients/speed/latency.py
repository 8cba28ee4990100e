"""How long one call takes: in process, and there and back through the gateway."""

import sys
import time
from collections.abc import Callable, Iterator
from itertools import cycle
from queue import SimpleQueue

import grpc
import numpy as np
from numpy.typing import NDArray

from reverie.clients import Client
from reverie.clients.speed.processes import running
from reverie.clients.speed.rows import SpeedFigure
from reverie.clients.speed.workloads import made_up
from reverie.substrate import Substrate

_PAUSE_SECONDS = 0.15  # longer than the gap after which a substrate dreams


def _times_us(call: Callable[[], object], count: int) -> NDArray[np.float64]:
    marks = [time.perf_counter()]
    for _ in range(count):
        call()
        marks.append(time.perf_counter())
    return 1e6 * np.diff(marks)


def in_process(count: int) -> Iterator[SpeedFigure]:
    workload, substrate = made_up(20_000, 10, keyed=True), Substrate()
    substrate.observe(workload.tokens, workload.keys)
    events = cycle([workload.part(slice(at, at + 1)) for at in range(len(workload.tokens))])
    observing = _times_us(lambda: substrate.observe(**next(events)), count)
    yield SpeedFigure("in process: observe one token, p50", float(np.median(observing)), "us")
    predicting = _times_us(lambda: substrate.predict(key="case-1"), count)
    yield SpeedFigure("in process: predict, p50", float(np.median(predicting)), "us")


def round_trip(client: Client, count: int) -> Iterator[SpeedFigure]:
    substrate = client.create("round-trip", dream=False)
    tokens = cycle(made_up(20_000, 10, keyed=False).tokens)
    with (
        running([sys.executable, "-m", "reverie.clients.speed.echo"]) as (_, address),
        grpc.insecure_channel(address) as channel,
    ):
        requests: SimpleQueue[bytes | None] = SimpleQueue()
        call: grpc.StreamStreamMultiCallable[bytes, bytes] = channel.stream_stream("/echo/Echo")
        replies = call(iter(requests.get, None))

        def echo() -> None:
            requests.put(b"one token")
            next(replies)

        def observe() -> None:
            substrate.observe([next(tokens)])

        # In turns, so that both meet the same noise. The first turn is for waking up.
        turns = [[_times_us(trip, count // 10) for trip in (observe, echo)] for _ in range(11)]
        requests.put(None)
    ours, bare = np.concatenate(turns[1:], axis=1)
    for share in 50, 99:
        value, other = np.percentile([ours, bare], share, axis=1)
        yield SpeedFigure(f"served: one durable token, p{share}", value, "us", "echo", other)
    client.delete(substrate.name)


def in_a_dream(client: Client, count: int) -> Iterator[SpeedFigure]:
    """A token that comes after a pause, to a substrate that is dreaming and to one that is not."""
    tokens = made_up(140_000, 1000, keyed=False).tokens
    twins = [client.create(f"paused-{dream}".lower(), dream=dream) for dream in (True, False)]
    times: list[list[float]] = [[], []]
    for _ in range(count):
        for twin, taken in zip(twins, times, strict=True):
            twin.observe(tokens)
            ticks = twin.stats().dream_ticks
            time.sleep(_PAUSE_SECONDS)
            (elapsed,) = _times_us(lambda twin=twin: twin.observe(tokens[:1]), 1)  # type: ignore[misc]
            stats = twin.stats()
            if not twin.dreams or (stats.dream_ticks > ticks and not stats.rested):
                taken.append(elapsed)
            twin.reset()  # so that its dream does not go on beside the other's turn
    if times[0]:
        dreaming, awake = (float(np.median(taken)) for taken in times)
        note = f"{dreaming - awake:+.0f} us; {len(times[0])} arrivals met a dream"
        yield SpeedFigure("served: one token in mid-dream, p50", dreaming, "us", "no dream", awake, note)
    for twin in twins:
        client.delete(twin.name)
