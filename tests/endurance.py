"""Fills each of a substrate's tables in turn, the cells first, and prints its memory and speed.

python tests/endurance.py [MILLIONS OF EVENTS FOR EACH STAGE]
"""

import sys
import time

import numpy as np
import psutil

from reverie.substrate import Substrate, warm_up

BATCH = 5000
random = np.random.default_rng(0)


def resident_mb():
    return psutil.Process().memory_info().rss / 2**20


def texts(name, numbers):
    return [f"{name}-{number}" for number in numbers.tolist()]


def noise(at):
    return {"tokens": texts("token", random.integers(1000, size=BATCH))}


def distinct_tokens(at):
    return {"tokens": texts("a token that is as long as a log's", at // 2)}


def distinct_keys(at):
    return distinct_tokens(at) | {"keys": texts("the key of a case, and a long one too", at // 3)}


def times(at):
    return noise(at) | {"keys": texts("key", at // 3), "times": 1.7e9 + 10.0 * at}


def attributes(at, count=8):
    columns = {f"number {number}": random.random(BATCH) for number in range(count - 1)}
    return times(at) | {
        "attributes": columns | {"kind": texts("kind", random.integers(50, size=BATCH))},
        "source": texts("source", random.integers(500, size=BATCH)),
    }


def most_attributes(at):
    return attributes(at, 64)


def main(events):
    warm_up()
    empty, substrate, position = resident_mb(), Substrate(), 0
    substrate.observe(texts("token", np.arange(1000)))
    substrate.excite(10_000)
    print(f"1,000 tokens: {resident_mb() - empty:.1f} MB")
    for stage in noise, distinct_tokens, distinct_keys, times, attributes, most_attributes:
        seconds = 0.0
        for _ in range(events // BATCH):
            arguments, start = stage(np.arange(position, position := position + BATCH)), time.perf_counter()
            substrate.observe(**arguments)
            seconds += time.perf_counter() - start
            substrate.excite(10)
        print(
            f"{stage.__name__}: {resident_mb() - empty:.0f} MB, {events / seconds:,.0f} events/s", flush=True
        )


if __name__ == "__main__":
    main(int(1e6 * (float(sys.argv[1]) if len(sys.argv) > 1 else 3)))
