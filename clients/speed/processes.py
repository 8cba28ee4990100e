"""The processes that are timed. They run apart from the user's own server and data."""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

import psutil

from reverie.substrate import ReverieError

REVERIE = [sys.executable, "-c", "from reverie.clients.cli.main import main; main()"]


def environment(**extra: str) -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not name.startswith("REVERIE_")} | extra


@contextmanager
def running(command: Sequence[str]) -> Iterator[tuple[int, str]]:
    """Start a server whose first line ends in its address, and yield its process id and that address."""
    with subprocess.Popen(
        command, env=environment(), stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as process:
        try:
            words = process.stdout.readline().split() if process.stdout else []
            if not words:
                raise ReverieError("a server to be timed did not start: `reverie serve` may say why")
            yield process.pid, words[-1]
        finally:
            process.terminate()


def summed(pid: int, measure: Callable[[psutil.Process], float]) -> float:
    """Over a process and all that it has started."""
    total, parent = 0.0, psutil.Process(pid)
    for process in parent, *parent.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            total += measure(process)
    return total
