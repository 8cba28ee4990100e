"""The ceiling that memory sets: how long one read takes when it cannot start before the last one ends."""

import time
from collections.abc import Iterator

import numpy as np

from reverie.clients.speed.rows import SpeedFigure
from reverie.substrate.compiled import Array, kernel, reserve

_LINE_WORDS = 16  # of 4 bytes, in a cache line


@kernel
def _chase(lines: Array, reads: int) -> int:
    at = 0
    for _ in range(reads):
        at = lines[at * _LINE_WORDS]
    return at


def measure(reads: int) -> Iterator[SpeedFigure]:
    for megabytes in 4, 128:
        order = np.random.default_rng(0).permutation(megabytes << 14)
        lines = reserve(len(order) * _LINE_WORDS, np.uint32)
        lines[order * _LINE_WORDS] = np.roll(order, 1)
        _chase(lines, reads)
        start = time.perf_counter()
        _chase(lines, reads)
        yield SpeedFigure(
            f"memory: a dependent read in {megabytes} MB", 1e9 * (time.perf_counter() - start) / reads, "ns"
        )
