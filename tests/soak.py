"""A soak: 64 clients on 8 substrates of a private server on loopback, with bad requests mixed in.

    python tests/soak.py --seconds 600

It fails if a good request fails, a bad one is not refused, a token is lost or repeated, or memory grows.
"""

import argparse
import random
import statistics
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent / "support"))

import psutil
from grpc import StatusCode
from servers import Server
from wire import bearer, code_of, raw_stub

from reverie.protos import reverie_pb2 as pb
from reverie.substrate import END

CLIENTS, SUBSTRATES = 64, 8
MEMORY_MB = 8  # small, so that the pools have filled by the middle of the run
MAX_GROWTH = 1.05
MAX_SECONDS = 24 * 3600


def good_request(remote, rng):
    """Returns how many tokens it sent."""
    if rng.random() < 0.3:
        rng.choice([remote.stats, remote.alerts, lambda: remote.predict(["step-1"], explain=True)])()
        return 0
    count = rng.choice([1, 10, 100, 2000])
    tokens = [END if rng.random() < 0.05 else f"step-{int(rng.paretovariate(0.5))}" for _ in range(count)]
    keys = [f"case-{rng.randrange(200)}" for _ in range(count)]
    assert len(remote.observe(tokens, keys, top_k=2 if count < 100 else 0)) == count
    return count


def bad_request(server, name, rng):
    token, fields, expected = rng.choice(
        [
            ("wrong", {}, StatusCode.UNAUTHENTICATED),
            (server.token, {"substrate": "absent"}, StatusCode.NOT_FOUND),
            (server.token, {"substrate": "../up"}, StatusCode.INVALID_ARGUMENT),
            (server.token, {"tokens": ["x" * 5000]}, StatusCode.INVALID_ARGUMENT),
            (server.token, {"token_indexes": [7]}, StatusCode.INVALID_ARGUMENT),
            (
                server.token,
                {"writer": f"stranger-{rng.random()}", "offset": 9},
                StatusCode.FAILED_PRECONDITION,
            ),
        ]
    )
    request = pb.ObserveRequest(**{"substrate": name, "tokens": ["a"]} | fields)
    with raw_stub(server.address) as stub:
        code = code_of(lambda: stub.Observe(iter([request]), metadata=bearer(token)))
        assert code == expected, (fields, code)
        stub.Watch(pb.WatchRequest(substrate=name), metadata=bearer(server.token))  # and walk away from it


def run_client(server, number, pause_seconds, done):
    """Returns its counts of tokens, good requests and bad requests."""
    rng, tokens, good, bad = random.Random(number), 0, 0, 0
    try:
        with server.client(retry_seconds=0) as client:  # so that no failure is hidden by a resend
            remote = client.substrate(f"s{number % SUBSTRATES}")
            while not done.wait(rng.uniform(0, 2 * pause_seconds)):
                if rng.random() < 0.1:
                    bad_request(server, remote.name, rng)
                    bad += 1
                else:
                    tokens += good_request(remote, rng)
                    good += 1
    finally:
        done.set()
    return tokens, good, bad


def resident_mb(server):
    total = 0
    for process in server.child.tree():
        with suppress(psutil.NoSuchProcess):
            total += process.memory_info().rss
    return total / 2**20


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument(
        "--pause-seconds", type=float, default=1, help="a client's mean pause between requests"
    )
    arguments = parser.parse_args()
    if not 0 < arguments.seconds <= MAX_SECONDS:
        parser.error(f"--seconds must be above 0 and at most {MAX_SECONDS}")

    with (
        tempfile.TemporaryDirectory() as folder,
        Server(Path(folder, "data")) as server,
        server.client() as client,
    ):
        remotes = [client.create(f"s{number}", memory_mb=MEMORY_MB) for number in range(SUBSTRATES)]
        done, memory, started = threading.Event(), [], time.monotonic()
        with ThreadPoolExecutor(CLIENTS) as pool:
            runs = [pool.submit(run_client, server, n, arguments.pause_seconds, done) for n in range(CLIENTS)]
            try:
                while len(memory) < 20 and not done.wait(arguments.seconds / 20):
                    memory.append(resident_mb(server))
                    print(f"{time.monotonic() - started:5.0f} s {memory[-1]:6.0f} MB", flush=True)
            finally:
                done.set()
        tokens, good, bad = zip(*(run.result() for run in runs), strict=True)
        for number, remote in enumerate(remotes):
            assert remote.stats().tokens == sum(tokens[number::SUBSTRATES])
        assert server.metric("reverie_restarts_total") == 0

    growth = statistics.median(memory[15:]) / statistics.median(memory[8:13])
    print(f"{sum(tokens):,} tokens, {sum(good):,} good requests, none failed; {sum(bad):,} bad ones refused")
    print(f"memory at the end is {growth:.3f} times that of the middle")
    assert growth < MAX_GROWTH


if __name__ == "__main__":
    main()
