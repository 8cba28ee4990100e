"""What Reverie is timed beside: Vowpal Wabbit on events, and PPMd on text."""

import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from reverie.clients.speed.workloads import Workload

_ORDERS = (1, 2, 3, 4, 6)
# Vowpal Wabbit's time for an event grows with the number of classes, so it gets only the start of a stream.
_MAX_CLASS_EVENTS, _MAX_CLASSES = 20_000_000, 5000


class Timing(NamedTuple):
    rate: float  # tokens a second
    quality: float  # the share of hits, or bits a character for text
    tokens: int


class Peer(NamedTuple):
    name: str
    run: Callable[[], Timing]


def peer_for(workload: Workload, scratch: Path) -> Peer | None:
    if workload.text is not None:
        return Peer("PPMd", partial(_run_ppmd, workload.text))
    classes = {token: number for number, token in enumerate(dict.fromkeys(workload.tokens), 1)}
    if len(classes) > _MAX_CLASSES:
        return None
    tokens, keys = workload.part(slice(_MAX_CLASS_EVENTS // len(classes)))
    pasts: dict[str, list[str]] = defaultdict(lambda: ["0"] * _ORDERS[-1])
    with (scratch / "events.vw").open("w") as file:
        for token, key in zip(tokens, keys or [""] * len(tokens), strict=True):
            past = pasts[key]
            features = " ".join(f"o{order}_" + "_".join(past[-order:]) for order in _ORDERS)
            file.write(f"{classes[token]} | {features}\n")
            pasts[key] = [*past[1:], str(classes[token])]
    return Peer("VW", partial(_run_vowpal_wabbit, scratch / "events.vw", max(len(classes), 2), len(tokens)))


def _run_vowpal_wabbit(prepared: Path, classes: int, count: int) -> Timing:
    from vowpalwabbit import Workspace

    def run(path: Path) -> tuple[float, float]:
        options = ["--oaa", str(classes), "-b", "22", "--loss_function", "logistic", "--quiet"]
        start = time.perf_counter()
        workspace = Workspace(arg_list=[*options, "-d", str(path)])
        seconds, misses = time.perf_counter() - start, workspace.get_sum_loss()
        workspace.finish()
        return seconds, misses

    empty = prepared.with_name("empty.vw")
    empty.touch()
    (seconds, misses), (start_up, _) = run(prepared), run(empty)
    return Timing(count / max(seconds - start_up, seconds / 2), 1 - misses / count, count)


def _run_ppmd(text: str) -> Timing:
    import pyppmd

    data, start = text.encode(), time.perf_counter()
    size = len(pyppmd.compress(data, max_order=6, mem_size=64 << 20))
    return Timing(len(text) / (time.perf_counter() - start), 8 * size / len(text), len(text))
