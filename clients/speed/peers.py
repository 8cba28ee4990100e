"""What Reverie is timed beside: Vowpal Wabbit on events, and PPMd on text."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from reverie.clients.bench import vowpal
from reverie.clients.bench.cases import Cases
from reverie.clients.speed.workloads import Workload

# Vowpal Wabbit's time for an event grows with the number of classes, so it gets only the start of a stream.
_MAX_CLASS_EVENTS, _MAX_CLASSES = 20_000_000, 5000


class Pace(NamedTuple):
    rate: float  # tokens a second
    quality: float  # the share of hits, or bits a character for text
    tokens: int


class Peer(NamedTuple):
    name: str
    run: Callable[[], Pace]


def peer_for(workload: Workload, scratch: Path) -> Peer | None:
    if workload.text is not None:
        return Peer("PPMd", partial(_run_ppmd, workload.text))
    classes = len(set(workload.tokens))
    if classes > _MAX_CLASSES:
        return None
    part, examples = workload.part(slice(_MAX_CLASS_EVENTS // classes)), vowpal.Examples()
    with (scratch / "events.vw").open("w") as file:
        file.writelines(
            f"{examples.line(step.after.tokens[-1], step.before)}\n" for step in Cases().follow(**part)
        )
    return Peer("VW", partial(_run_vowpal_wabbit, scratch / "events.vw", classes, len(part["tokens"])))


def _run_vowpal_wabbit(prepared: Path, classes: int, count: int) -> Pace:
    from vowpalwabbit import Workspace

    def run(path: Path) -> tuple[float, float]:
        start = time.perf_counter()
        workspace = Workspace(arg_list=[*vowpal.arguments(classes), "-d", str(path)])
        seconds, misses = time.perf_counter() - start, workspace.get_sum_loss()
        workspace.finish()
        return seconds, misses

    empty = prepared.with_name("empty.vw")
    empty.touch()
    (seconds, misses), (start_up, _) = run(prepared), run(empty)
    return Pace(count / max(seconds - start_up, seconds / 2), 1 - misses / count, count)


def _run_ppmd(text: str) -> Pace:
    import pyppmd

    data, start = text.encode(), time.perf_counter()
    size = len(pyppmd.compress(data, max_order=6, mem_size=64 << 20))
    return Pace(len(text) / (time.perf_counter() - start), 8 * size / len(text), len(text))
