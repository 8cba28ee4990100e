"""Tokens a second through `observe`, in process and served, each beside its peer."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import numpy as np

from reverie.clients import RemoteSubstrate
from reverie.clients.bench.files import tenths
from reverie.clients.speed.peers import Pace, peer_for
from reverie.clients.speed.rows import SpeedFigure
from reverie.clients.speed.workloads import Workload
from reverie.substrate import Scores, Substrate
from reverie.substrate.limits import MAX_TICKS

Maker = Callable[[], Substrate | RemoteSubstrate]
IN_PROCESS = "in process"


def _stream(substrate: Substrate | RemoteSubstrate, workload: Workload) -> tuple[float, float, list[Scores]]:
    """It dreams until rested after each tenth. Returns the seconds of observing, and of both."""
    observing, dreaming, scores = 0.0, 0.0, []
    for span in tenths(len(workload.tokens)):
        arguments = workload.part(span)
        start = time.perf_counter()
        scores.append(substrate.observe(**arguments))
        observed = time.perf_counter()
        substrate.excite(MAX_TICKS)
        observing, dreaming = observing + observed - start, dreaming + time.perf_counter() - observed
    return observing, observing + dreaming, scores


def _quality(workload: Workload, scores: list[Scores], peer: Pace | None) -> str:
    if workload.text is not None:
        bits = sum(part.surprise.sum(dtype=float) + 8 * part.novel.sum() for part in scores) / len(
            workload.text
        )
        return f"{bits:.3f} bits a character" + (f" to {peer.quality:.3f}" if peer else "")
    hits = np.concatenate([part.hit for part in scores])[: peer.tokens if peer else None]
    if not peer:
        return f"{hits.mean():.2%} right; too many classes for VW"
    part = f" in the first {peer.tokens:,}" if peer.tokens < len(workload.tokens) else ""
    return f"{hits.mean():.2%} right to {peer.quality:.2%}{part}"


def measure(
    workload: Workload, makers: Mapping[str, Maker], repeats: int, scratch: Path
) -> Iterator[SpeedFigure]:
    """The best of a few runs each, taken in turns so that all meet the same noise."""
    peer, theirs = peer_for(workload, scratch), []
    seconds: dict[str, list[float]] = defaultdict(list)
    for _ in range(repeats):
        theirs += [peer.run()] if peer else []
        for interface, make in makers.items():
            observing, both, scores = _stream(make(), workload)
            seconds[interface].append(observing)
            if interface == IN_PROCESS:
                seconds[f"{interface}, with dreams"].append(both)
    best = max(theirs, default=None)
    beside, peer_rate = peer.name if peer else "", best.rate if best else None
    for interface, runs in seconds.items():
        rate, note = len(workload.tokens) / min(runs), _quality(workload, scores, best)
        yield SpeedFigure(f"{interface}: {workload.name}", rate, "/s", beside, peer_rate, note)
    if IN_PROCESS in makers and (workload.attributes or workload.times is not None):
        from reverie.clients.speed import frames  # it needs pandas, which comes with the peers

        yield from frames.measure(workload, peer_rate, repeats)
