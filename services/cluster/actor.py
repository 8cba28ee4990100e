"""The Ray actor that holds one substrate at a time. Tokens reach it on its own gRPC port, and not by Ray."""

import gc
import secrets
import threading
from collections.abc import Iterator
from typing import Literal

import grpc

from reverie.protos import reverie_pb2 as pb
from reverie.protos.access import join_address
from reverie.protos.convert import Listing
from reverie.services import listening, rpc
from reverie.services.cluster.awake import Assignment, AwakeSubstrate, Sleep
from reverie.services.cluster.endpoint import Endpoint
from reverie.services.cluster.progress import Progress
from reverie.services.cluster.session import logs_folder, remove_old_logs
from reverie.services.hosting.clock import SleepTimers
from reverie.services.hosting.host import CHORE_PERIOD_SECONDS
from reverie.services.hosting.servicer import handlers
from reverie.services.hosting.traffic import Released
from reverie.services.memory import resident_bytes, return_freed_memory
from reverie.services.settings import memory_cost_mb
from reverie.substrate import Stats, warm_up

Need = Literal["nothing", "dream", "release", "replacement"]

_MAX_LEFTOVER_BYTES = 100 << 20  # of freed memory that a process keeps; past it, a new one is cheaper


class SubstrateActor:
    """A `stay` is the id of an assignment. A call for one that is over raises `Released`."""

    def __init__(self) -> None:
        self._awake: AwakeSubstrate | None = None
        self._endpoint: Endpoint | None = None
        self._progress = Progress()
        self._lifecycle = threading.Lock()

    def prepare(self, host: str, tls: bool) -> tuple[Endpoint, Assignment | None]:
        """Load the engine and listen on `host`, unless that is done. Also says what it holds."""
        with self._lifecycle:
            if self._endpoint is None:
                warm_up()
                remove_old_logs(logs_folder())
                self._endpoint = self._listen(host, tls)
                gc.collect()
                gc.freeze()  # so that the collection after each substrate looks only at what is new
                self._empty_bytes = resident_bytes()
            return self._endpoint, self._awake.assignment if self._awake else None

    def _listen(self, host: str, tls: bool) -> Endpoint:
        token, certificate, address = secrets.token_urlsafe(32), None, join_address(host, 0)
        methods = {**handlers(lambda: self._holding().servicer), "ImportSubstrate": self._import}
        self._server = rpc.make_server(methods, token)
        if tls:
            key, certificate = listening.self_signed()
            port = self._server.add_secure_port(address, grpc.ssl_server_credentials([(key, certificate)]))
        else:
            port = self._server.add_insecure_port(address)
        self._server.start()
        return Endpoint(join_address(host, port), token, certificate)

    def _holding(self, stay: str | None = None) -> AwakeSubstrate:
        awake = self._awake
        if awake is None or stay not in (None, awake.assignment.id):
            raise Released
        return awake

    def _import(self, frames: Iterator[bytes], context: grpc.ServicerContext) -> bytes:
        awake = self._holding()
        try:
            awake.receive(rpc.parse(pb.ImportSubstrateRequest, frame) for frame in frames)
        finally:
            if not context.is_active():  # the gateway, which would end a failed import, may be gone
                awake.traffic.close()
        return pb.ImportSubstrateResponse(substrate=awake.servicer.answers.describe()).SerializeToString()

    # Coming and going

    def open(
        self, assignment: Assignment, timers: SleepTimers | None, slept_seconds: float, is_cut_off: bool
    ) -> None:
        with self._lifecycle:
            if self._awake:  # from a scheduler that died as it asked
                raise Released
            self._awake = AwakeSubstrate(assignment, self._progress, timers, slept_seconds, is_cut_off)

    def close(self, stay: str, if_idle_for: float) -> tuple[Sleep | None, bool] | None:
        """Let go of the substrate, and say whether the process is fit for another. None if it is in use."""
        with self._lifecycle, self._progress.job():
            if not self._holding(stay).traffic.close(if_idle_for):
                return None
            sleep, self._awake = self._holding().close(), None
            gc.collect()
            if self._has_leftovers():  # not always: the next substrate would have to fault its pages in
                return_freed_memory()
            return sleep, not self._has_leftovers()

    def _has_leftovers(self) -> bool:
        return resident_bytes() - self._empty_bytes > _MAX_LEFTOVER_BYTES

    def is_sound(self, hang_seconds: float) -> bool:
        return not self._progress.is_stuck(hang_seconds)

    # During a stay

    def expect_request(self, stay: str) -> None:
        self._holding(stay).traffic.expect_request()

    def describe(self, stay: str) -> Listing:
        return Listing(*self._holding(stay).servicer.stored.summary(), state="awake")

    def stats(self, stay: str) -> Stats:
        return self._holding(stay).servicer.stored.stats()

    def idle_seconds(self, stay: str) -> float:
        return self._holding(stay).idle_seconds()

    def stop_clock(self, stay: str) -> None:
        self._holding(stay).servicer.host.stop_clock()

    def restart_clock(self, stay: str) -> None:
        self._holding(stay).servicer.host.restart_clock()

    def wait_for_need(
        self, stay: str, seconds: float, release_seconds: float, hang_seconds: float
    ) -> tuple[Need, int | None]:
        """Return once there is something to schedule, so that an idle actor costs few Ray calls.

        The second value is the memory to count for it.
        """
        awake = self._holding(stay)
        if not self.is_sound(hang_seconds):
            return "replacement", None
        if awake.traffic.closed.is_set() or awake.traffic.idle_seconds >= release_seconds:
            return "release", None
        if not awake.is_open:
            awake.traffic.closed.wait(CHORE_PERIOD_SECONDS)
            return "nothing", None
        wishes = awake.servicer.host.pacer.wait_for_wish(seconds)
        if awake.traffic.closed.is_set():
            return "nothing", None
        return "dream" if wishes else "nothing", memory_cost_mb(awake.servicer.stored.options)

    def dream(self, stay: str) -> None:
        awake = self._holding(stay)
        with self._progress.dream():
            awake.servicer.host.pacer.take_turn(awake.traffic.closed.is_set)
