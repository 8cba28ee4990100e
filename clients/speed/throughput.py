"""Tokens a second through `observe`, in process and served, each beside its peer."""

import time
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


def _stream(substrate: Substrate | RemoteSubstrate, workload: Workload) -> tuple[float, list[Scores]]:
    """It rests after each tenth, so that it runs with the slots that it would find. Dreams are not timed."""
    seconds, scores = 0.0, []
    for span in tenths(len(workload.tokens)):
        arguments = workload.part(span)
        start = time.perf_counter()
        scores.append(substrate.observe(**arguments))
        seconds += time.perf_counter() - start
        substrate.excite(MAX_TICKS)
    return len(workload.tokens) / seconds, scores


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
    rates = dict.fromkeys(makers, 0.0)
    for _ in range(repeats):
        theirs += [peer.run()] if peer else []
        for interface, make in makers.items():
            rate, scores = _stream(make(), workload)
            rates[interface] = max(rates[interface], rate)
    best = max(theirs, default=None)
    for interface, rate in rates.items():
        beside = peer.name if peer else ""
        note = _quality(workload, scores, best)
        yield SpeedFigure(
            f"{interface}: {workload.name}", rate, "/s", beside, best.rate if best else None, note
        )
