"""Whole runs of the command line, from start to exit."""

import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from reverie.clients.speed import workloads
from reverie.clients.speed.peers import peer_for
from reverie.clients.speed.processes import REVERIE, environment
from reverie.clients.speed.rows import SpeedFigure

_DISTINCT_TOKENS, _SMALL_EVENTS, _PEER_EVENTS = 25, 2000, 500_000


def _seconds(repeats: int, *arguments: object, **variables: str) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        command = [*REVERIE, *map(str, arguments)]
        subprocess.run(command, env=environment(**variables), capture_output=True, check=True)
        times.append(time.perf_counter() - start)
    return min(times)


def measure(events: int, repeats: int, scratch: Path) -> Iterator[SpeedFigure]:
    table, log = scratch / "events.csv", scratch / "lines.log"
    workloads.write_table(table, _SMALL_EVENTS, _DISTINCT_TOKENS)
    yield SpeedFigure("command: --help", _seconds(repeats, "--help"), "s")
    yield SpeedFigure(f"command: feed {_SMALL_EVENTS:,} events", _seconds(repeats, "feed", table), "s")

    workloads.write_table(table, events, _DISTINCT_TOKENS)
    peer = peer_for(workloads.made_up(min(events, _PEER_EVENTS), _DISTINCT_TOKENS, keyed=True), scratch)
    theirs = max(peer.run().rate for _ in range(repeats)) if peer else None
    rate = events / _seconds(repeats, "feed", table)
    yield SpeedFigure(f"command: feed {events:,} events of CSV", rate, "/s", "VW", theirs)
    workloads.write_log(log, events)
    yield SpeedFigure(f"command: feed {events:,} log lines", events / _seconds(repeats, "feed", log), "/s")


def first_run(scratch: Path) -> Iterator[SpeedFigure]:
    table = scratch / "first.csv"
    workloads.write_table(table, _SMALL_EVENTS, _DISTINCT_TOKENS)
    seconds = _seconds(1, "feed", table, NUMBA_CACHE_DIR=str(scratch / "empty-cache"))
    yield SpeedFigure("command: the first feed ever, compiling", seconds, "s")
