"""Streams, clocks and crashes for tests of stored substrates."""

import random
import resource
import shutil
import tempfile
import time
from contextlib import contextmanager

from reverie.substrate import END
from reverie.substrate.storage.directory import DataDirectory

STEPS = ["open", "check", "approve", "pack", "ship"]


class Clock:
    """Stands still until a test moves it."""

    now = 0.0

    def __call__(self):
        return self.now


def directory_at(path, clock=None):
    return DataDirectory(path, clock or Clock(), wait_seconds=0)


def cases(count, seed=0):
    """Tokens and keys of interleaved cases that mostly follow STEPS."""
    rng = random.Random(seed)
    tokens, keys, running = [], [], {}
    while len(tokens) < count:
        if len(running) < 8:
            running[f"case-{seed}-{len(tokens)}"] = iter([*STEPS, END])
        key = rng.choice(list(running))
        token = next(running[key]) if rng.random() < 0.9 else f"note-{rng.randrange(12)}"
        if token is END:
            del running[key]
        tokens.append(token)
        keys.append(key)
    return tokens, keys


def raise_alert(substrate, key="odd-one"):
    """Warms up on a clean cycle, then breaks it."""
    for start in range(0, 6000, 1000):
        keys = [f"calm-{number}" for number in range(start, start + 1000) for _ in range(len(STEPS) + 1)]
        substrate.observe([*STEPS, END] * 1000, keys)
    substrate.observe(["open", "check", "explode"], [key] * 3)
    return substrate.alerts()[-1]


def beat(substrate):
    """A live stream, so steady that a short silence stands out."""
    now = time.time()
    substrate.observe(["beat"] * 20_000, times=[now - step / 50 for step in range(20_000, 0, -1)])


def crashed(directory):
    """A new data directory with the files as kill -9 would leave them now."""
    target = tempfile.mkdtemp(dir=directory.path.parent)
    shutil.copytree(directory.path, target, dirs_exist_ok=True)
    return directory_at(target)


def file_contents(folder):
    return {path.name: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@contextmanager
def disk_full(file_bytes=0):
    """No file of this process can be written past `file_bytes`."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (file_bytes, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
