"""Streams millions of distinct tokens and keys into one substrate, and prints its memory and speed.

python tests/endurance.py [MILLIONS]
"""

import sys
import time

import psutil

from reverie.substrate import Substrate, warm_up

BATCH = 20_000


def resident_mb():
    return psutil.Process().memory_info().rss / 2**20


def main(millions):
    warm_up()
    empty, substrate = resident_mb(), Substrate()
    substrate.observe([f"token-{number}" for number in range(1000)])
    substrate.excite(10_000)
    print(f"after 1,000 tokens: {resident_mb() - empty:.1f} MB")
    for million in range(millions):
        seconds = 0.0
        for first in range(million * 1_000_000, (million + 1) * 1_000_000, BATCH):
            # Each key has two new tokens, and each token is in two keys, so that cells are made too.
            numbers = [number // 2 + number % 2 for number in range(2 * first, 2 * (first + BATCH))]
            tokens = [f"token-{number}" for number in numbers]
            keys = [f"key-{number // 2}" for number in range(2 * first, 2 * (first + BATCH))]
            start = time.perf_counter()
            substrate.observe(tokens, keys)
            seconds += time.perf_counter() - start
        substrate.excite(1000)
        print(
            f"after {million + 1}M: {resident_mb() - empty:.0f} MB, {2e6 / seconds:,.0f} events/s", flush=True
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 20)
