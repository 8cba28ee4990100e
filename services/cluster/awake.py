"""One substrate's stay in an actor. All that the process knows of it is here, and goes with this object."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Literal

from reverie.protos import reverie_pb2 as pb
from reverie.protos.convert import Listing, decode_options
from reverie.protos.errors import Exhausted, Unavailable
from reverie.services.cluster import volume
from reverie.services.cluster.progress import Progress
from reverie.services.hosting.clock import SleepTimers
from reverie.services.hosting.host import CHORE_PERIOD_SECONDS, Host
from reverie.services.hosting.servicer import Servicer
from reverie.services.hosting.traffic import Released, Traffic
from reverie.services.hosting.transfers import received
from reverie.services.settings import LONG_IDLE_SECONDS, SHORT_IDLE_SECONDS, check_memory
from reverie.substrate import Cursor
from reverie.substrate.storage.directory import DataDirectory

Purpose = Literal["request", "alarm", "import"]  # for an import there is no file yet

_BYTES_PER_IDLE_SECOND = 20 << 20  # a large substrate is dear to store and load, so it gives way later

log = logging.getLogger("reverie")


@dataclass(frozen=True)
class Assignment:
    id: str  # a call that names an earlier one has come too late
    name: str
    purpose: Purpose
    data_dir: Path
    memory_mb: int
    max_memory_mb: int


@dataclass(frozen=True)
class Sleep:
    """How a substrate stood when it was released."""

    listing: Listing
    cursor: Cursor
    timers: SleepTimers
    wants_to_dream: bool


class AwakeSubstrate:
    """`is_cut_off` says that no gateway is running, so no event can come."""

    def __init__(
        self,
        assignment: Assignment,
        progress: Progress,
        timers: SleepTimers | None = None,
        slept_seconds: float = 0.0,
        is_cut_off: bool = False,
    ) -> None:
        self.assignment = assignment
        self.traffic = Traffic()
        self.is_open = False  # an import has not been received yet
        self._progress = progress
        self._directory = DataDirectory(assignment.data_dir, time.monotonic)
        self._scratch = volume.transfers(assignment.data_dir, assignment.name)
        self._live_mark = volume.live_mark(assignment.data_dir, assignment.name)
        self._is_marked = self._live_mark.exists()
        if assignment.purpose != "import":
            host = Host(self._directory.open(assignment.name), self.traffic)
            host.is_live = self._is_marked
            if timers:
                host.resume(timers, slept_seconds)
            if not is_cut_off:
                host.restart_clock()
            self._take(host)
        volume.clear_transfers(assignment.data_dir, assignment.name)
        if assignment.purpose != "alarm":
            self.traffic.expect_request()

    def _take(self, host: Host) -> None:
        self._servicer = Servicer(host, self._scratch, self.assignment.max_memory_mb, Released)
        if self.assignment.purpose == "alarm":  # at once, as it may soon have to make room again
            self._do_chores()
        self._chores = threading.Thread(target=self._keep_doing_chores, name="chores", daemon=True)
        self._chores.start()
        self.is_open = True

    @property
    def servicer(self) -> Servicer:
        if not self.is_open:
            raise Unavailable(f"substrate '{self.assignment.name}' is being imported")
        return self._servicer

    def receive(self, requests: Iterator[pb.ImportSubstrateRequest]) -> None:
        first = next(requests)
        if first.substrate != self.assignment.name or self.is_open:
            raise Released
        options = decode_options(first.options)
        with self.traffic, received(chain([first], requests), self._scratch) as path:
            stored = self._directory.import_file(self.assignment.name, path, **options)
            try:
                check_memory(stored.options, self.assignment.max_memory_mb)
            except Exhausted:  # it could never be woken again
                stored.close()
                self._directory.delete(stored.name)
                raise
            self._take(Host(stored, self.traffic))

    def idle_seconds(self) -> float:
        """0 until it has been idle for long enough to give way to another."""
        size_bytes = self._servicer.stored.summary().size_bytes if self.is_open else 0
        least = min(max(size_bytes / _BYTES_PER_IDLE_SECOND, SHORT_IDLE_SECONDS), LONG_IDLE_SECONDS)
        return idle if (idle := self.traffic.idle_seconds) >= least else 0.0

    def close(self) -> Sleep | None:
        """Store it and let go of its file. Close its traffic first."""
        if not self.is_open:
            return None
        host, stored = self._servicer.host, self._servicer.stored
        self._chores.join()
        try:
            self._mark_if_live()
            return Sleep(
                Listing(*stored.summary(), state="asleep"),
                stored.changes().cursor,
                host.timers(),
                stored.dreams and not stored.rested,
            )
        finally:
            stored.close()

    def _keep_doing_chores(self) -> None:
        """These go on even while the scheduler is away."""
        while not self.traffic.closed.wait(CHORE_PERIOD_SECONDS):
            self._do_chores()

    def _do_chores(self) -> None:
        try:
            with self._progress.job():
                self._servicer.host.do_chores()
            self._mark_if_live()
        except Exception:  # whatever it was, the time-outs to come still need this thread
            log.exception("substrate %s: its chores failed", self.assignment.name)

    def _mark_if_live(self) -> None:
        if (is_live := self._servicer.host.is_live) != self._is_marked:
            with suppress(OSError):  # it is tried again with the next chores
                volume.set_mark(self._live_mark, is_live)
                self._is_marked = is_live
