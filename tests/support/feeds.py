"""Runs `reverie feed`, in this process or beside it, on a made-up log."""

import json
import os
import queue
import signal
import subprocess
import sys
import threading
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from reverie.clients.cli.main import run

REVERIE = str(Path(sys.executable).with_name("reverie"))
# The command with a clock that runs ten times as fast, for what takes seconds to notice.
HASTY = (
    sys.executable,
    "-c",
    "import time, queue; from reverie.clients.cli.main import main; "
    "real = time.monotonic; time.monotonic = lambda: 10 * real(); main()",
)
STEPS = ["INFO job {} queued", "INFO job {} started on 10.0.0.7", "INFO job {} done in 12 ms"]
ODD = "2026-03-02 10:00:00 ERROR disk /dev/sda1 is on fire"


def jobs(count, first=0):
    """Three lines for each job. 400 jobs finish the warm-up of tokens and of keys."""
    steps = (step.format(job) for job in range(first, first + count) for step in STEPS)
    return "".join(f"2026-03-02 09:00:00 {step}\n" for step in steps)


def requests(first, count, status=200, start=1_772_442_000.0):
    """Twenty a second."""
    times = (datetime.fromtimestamp(start + at / 20, UTC) for at in range(first, first + count))
    return "".join(f'{time:%Y-%m-%dT%H:%M:%S.%fZ} INFO "GET /cart HTTP/1.1" {status} 91\n' for time in times)


def append(path, text):
    with path.open("a") as file:
        file.write(text)


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def rows(self):
        assert self.status == 0, self.err
        return [json.loads(line) for line in self.out.splitlines()]


def command(capsys, *arguments):
    status = run(list(map(str, arguments)))
    return Result(status, *capsys.readouterr())


class Live:
    """A feed in a process of its own, which prints JSON."""

    def __init__(self, *arguments, program=(REVERIE,), env=None, command="feed"):
        self.process = subprocess.Popen(
            [*program, command, "--json", *map(str, arguments)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            env=os.environ | (env or {}),
        )
        self._lines = queue.Queue()
        self._reader = threading.Thread(
            target=lambda: [*map(self._lines.put, self.process.stdout)], daemon=True
        )
        self._reader.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self._reader.join()
        self.process.__exit__(None, None, None)

    def write(self, text):
        self.process.stdin.write(text)
        self.process.stdin.flush()

    def rows(self, count=1):
        return [json.loads(self._lines.get(timeout=90)) for _ in range(count)]

    def said(self, text):
        """Waits for a message with this text, and returns it."""
        return next(line for line in self.process.stderr if text in line)

    def stop(self, number=signal.SIGINT):
        """Returns the status, the rows not yet taken, and the messages."""
        if number:
            self.process.send_signal(number)
        errors = self.process.stderr.read()
        self._reader.join()
        return Result(self.process.wait(), "".join(self._lines.queue), errors)
