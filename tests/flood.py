"""Floods a private server on loopback with calls that send and never read, and prints its peak memory.

    python tests/flood.py --calls 20 200 512

A well-behaved client works throughout, and the run fails if it is locked out.
The flood's own process needs 16 MB for each call with large batches.
"""

import argparse
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent / "support"))

import psutil
from floods import KINDS, flood, prepare
from processes import wait_until
from servers import Server

from reverie.clients import Exhausted

SAMPLE_SECONDS = 0.01


def peaks_mb(pids, done):
    processes, peaks = [psutil.Process(pid) for pid in pids], [0] * len(pids)
    while not done.wait(SAMPLE_SECONDS):
        peaks = [max(peak, each.memory_info().rss >> 20) for peak, each in zip(peaks, processes, strict=True)]
    return peaks


def is_learned(remote, tokens):
    with suppress(Exhausted):  # at the limit of streams, until one of them is seen not to be read
        return len(remote.observe(tokens)) == len(tokens)


def slowest_seconds(server, tokens, done):
    """Each call comes from a new client, which must also find room for its stream."""
    slowest = 0.0
    while not done.wait(0.2):
        start = time.monotonic()
        with server.client() as client:
            wait_until(partial(is_learned, client.substrate("flooded"), tokens))
        slowest = max(slowest, time.monotonic() - start)
    return slowest


def measure(server, pids, kind, calls, seconds):
    done = threading.Event()
    with ThreadPoolExecutor() as pool:
        peaks = pool.submit(peaks_mb, pids, done)
        try:
            with flood(server, "flooded", kind, calls):
                sizes = ["small"], [f"{number:04000}" for number in range(1000)]
                waits = [pool.submit(slowest_seconds, server, tokens, done) for tokens in sizes]
                time.sleep(seconds)
                done.set()
                return *peaks.result(), *(wait.result() for wait in waits)
        finally:
            done.set()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--calls", type=int, nargs="+", default=[20, 200, 512])
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
    parser.add_argument("--seconds", type=float, default=8)
    arguments = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        Server(Path(folder, "data")) as server,
        server.client() as client,
    ):
        remote = prepare(client.create("flooded", dream=False))
        pids = server.child.process.pid, remote.stats().pid
        print("Before:", *(f"{psutil.Process(pid).memory_info().rss >> 20} MB" for pid in pids))
        print("Kind        Calls  Gateway MB  Actor MB  Slowest call of one token, s  Of 4 MB, s")
        for kind in arguments.kinds:
            for calls in arguments.calls:
                row = measure(server, pids, kind, calls, arguments.seconds)
                print("{:11} {:5} {:11} {:9} {:29.1f} {:11.1f}".format(kind, calls, *row), flush=True)


if __name__ == "__main__":
    main()
