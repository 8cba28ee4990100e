"""Kills and stops parts of a real server under traffic, and checks that nothing is lost or learned twice.

    python tests/support/fault_run.py --kills 100 --seed 0

Every score and digest is compared with a plain local substrate's, given the same events, times and
ticks at the same positions. The seed fixes the events and the faults; the instant of a kill is the machine's.
There are more substrates than actors, so each process serves several, and none may see another's state.
"""

import argparse
import itertools
import os
import random
import signal
import tempfile
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from processes import wait_until
from servers import Server
from stores import cases
from wire import assert_same_scores

from reverie.substrate import END, Substrate

VICTIMS = ("actor", "hung actor", "scheduler", "server")
MOMENTS = ("write", "dream", "snapshot")
MEMORY_MB = 32  # small, so that the pool fills and evicts
TENANTS = 4
LIMITS = ("--actors", 2, "--hang-seconds", 2)


class Twins:
    """A served substrate, and a local one that catches up with it after each fault."""

    def __init__(self, client, name, dream, seed):
        self.served = client.create(name, dream=dream, memory_mb=MEMORY_MB)
        self.local = Substrate(memory_mb=MEMORY_MB)
        self.dream = dream
        self.rng = random.Random(seed)
        self.behind = []
        self.now = 1.7e9
        self.advance(0)  # from here on the server leaves the time to us

    def observe(self):
        # Background ticks can fall between the parts of a long call, where their position could not be told.
        size = self.rng.choice([1, 50, 4000] if self.dream else [1, 50, 4000, 40_000])
        tokens, keys = cases(size, self.rng.randrange(1 << 30))
        facts = self.facts(keys) if self.rng.random() < 0.8 else {}
        scores, stats = self.served.observe(tokens, keys, **facts), self.served.stats()

        def catch_up():
            self.dream_until(stats.dream_ticks - stats.ticks_since_token)
            expected = self.local.observe(tokens, keys, **facts)
            assert_same_scores(scores, expected)
            for name, column in expected.columns().items():
                np.testing.assert_array_equal(scores.columns()[name], column, name)

        self.behind.append(catch_up)
        if not self.dream and self.rng.random() < 0.3:  # else its place among the ticks could not be told
            self.advance(self.rng.choice([1, 600]))
        return keys

    def facts(self, keys):
        rng = np.random.default_rng(self.rng.randrange(1 << 30))
        times = self.now + np.cumsum(rng.exponential(0.1, len(keys)))
        self.now = float(times[-1])
        attributes = {"desk": [key[-1] for key in keys], "duration": rng.lognormal(size=len(keys))}
        return {"times": times, "attributes": attributes, "forecast": len(keys) < 100, "source": "shop.log"}

    def advance(self, seconds):
        now = self.now = self.now + seconds
        self.served.advance(now)
        self.behind.append(lambda: self.local.advance(now))

    def excite(self):
        used = self.served.excite(2000)
        self.behind.append(lambda: self.dream_until(self.local.stats().dream_ticks + used))

    def forget(self, key):
        self.served.forget([key])
        self.behind.append(lambda: self.local.forget([key]))

    def dream_until(self, ticks):
        missing = ticks - self.local.stats().dream_ticks
        assert self.local.excite(missing) == missing

    def compare(self):
        for step in self.behind:
            step()
        self.behind.clear()
        if self.dream:
            wait_until(lambda: self.served.stats().rested, what="the dream to end")
            self.dream_until(self.served.stats().dream_ticks)
        assert self.served.digest() == self.local.digest()


class Tenants:
    """Small substrates with tokens of their own, which take turns in the actors."""

    def __init__(self, client):
        self.pairs = [
            (client.create(f"tenant-{number}", dream=False, memory_mb=8), Substrate(memory_mb=8))
            for number in range(TENANTS)
        ]
        self.served_by = defaultdict(set)

    def take_turns(self, seed):
        tokens, keys = cases(50, seed)
        for served, local in self.pairs:
            own = [token if token is END else f"{served.name} {token}" for token in tokens]
            assert_same_scores(served.observe(own, keys, top_k=3), local.observe(own, keys, top_k=3))
            assert served.digest() == local.digest()
            self.served_by[served.stats().pid].add(served.name)


class Fault:
    """One kill, at a moment that traffic brings about."""

    def __init__(self, server, twins, victim, moment):
        self.server, self.twins, self.victim, self.moment = server, twins, victim, moment
        self.begun, self.killed = threading.Event(), threading.Event()

    def traffic(self):
        twins = self.twins
        while not self.killed.is_set():
            keys = twins.observe()
            if self.moment == "write" or (self.moment == "snapshot" and twins.dream):
                self.begun.set()  # a long enough journal brings on a snapshot
            elif self.moment == "snapshot":
                self.begun.set()
                twins.forget(keys[0])  # and so does this
            elif not twins.dream:
                if not twins.served.stats().rested:
                    self.begun.set()
                twins.excite()
            else:
                while not self.killed.is_set() and not (stats := twins.served.stats()).rested:
                    if stats.ticks_since_token:
                        self.begun.set()
                    time.sleep(0.002)
        twins.observe()

    def is_snapshotting(self):
        return any((self.server.data_dir / "substrates").glob(f".{self.twins.served.name}.reverie~*"))

    def strike(self, delay):
        pid = self.twins.served.stats().pid
        if self.victim == "scheduler":
            pid = wait_until(self.living_scheduler, what="the scheduler to be back")
        with ThreadPoolExecutor(1) as pool:
            traffic = pool.submit(self.traffic)
            try:
                while not traffic.done() and not self.is_time():
                    time.sleep(0.001)
                time.sleep(delay * {"write": 0.1, "dream": 0.005, "snapshot": 0.01}[self.moment])
                # For the whole server the actor goes first, so it is on time.
                os.kill(pid, signal.SIGSTOP if self.victim == "hung actor" else signal.SIGKILL)
            finally:
                self.killed.set()
            if self.victim == "server":
                self.server.kill()
                self.server.start()
            traffic.result()

    def is_time(self):
        return self.begun.is_set() and (self.moment != "snapshot" or self.is_snapshotting())

    def living_scheduler(self):
        pid = self.server.metric("reverie_scheduler_pid")
        return int(pid) if pid and pid in {process.pid for process in self.server.child.tree()} else None


def every_fault(rng):
    """(victim, moment, whether the substrate dreams by itself), each as often as the others."""
    faults = list(itertools.product(VICTIMS, MOMENTS, (False, True)))
    while True:
        yield from rng.sample(faults, len(faults))


def run(folder, faults, seed, report=print):
    rng, done = random.Random(seed), Counter()
    with Server(folder / "data", *LIMITS) as server, server.client(retry_seconds=120) as client:
        pairs = [Twins(client, name, name == "dreamer", rng.random()) for name in ("waker", "dreamer")]
        tenants = Tenants(client)
        for number, (victim, moment, dream) in enumerate(faults, 1):
            report(f"{number}: {victim}, during a {moment} of '{pairs[dream].served.name}'")
            Fault(server, pairs[dream], victim, moment).strike(rng.random())
            tenants.take_turns(number)
            pairs[dream].compare()
            done[victim] += 1
        for twins in pairs:
            twins.compare()
            stats = twins.served.stats()
            report(
                f"'{twins.served.name}' equals its twin: {stats.tokens:,} tokens, {stats.dream_ticks:,} ticks"
            )
        shared = sum(len(names) > 1 for names in tenants.served_by.values())
        report(f"each tenant equals its twin, and {shared} processes served more than one")
        assert shared
    return done


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    planned = itertools.islice(every_fault(random.Random(arguments.seed)), arguments.kills)
    with tempfile.TemporaryDirectory() as scratch:
        print("Nothing was lost or repeated. Kills:", dict(run(Path(scratch), planned, arguments.seed)))
