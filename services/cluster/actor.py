"""The Ray actor that holds one substrate. Tokens reach it on its own gRPC port; Ray carries only control."""

import logging
import secrets
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Literal

import grpc

from reverie.protos import reverie_pb2 as pb
from reverie.protos.access import join_address
from reverie.protos.convert import Listing, decode_options
from reverie.protos.errors import Exhausted, Unavailable
from reverie.services import certificates, rpc
from reverie.services.cluster import volume
from reverie.services.cluster.endpoint import Endpoint
from reverie.services.hosting.host import CHORE_PERIOD_SECONDS, Host
from reverie.services.hosting.servicer import Servicer, handlers, received
from reverie.services.hosting.traffic import Traffic
from reverie.services.settings import check_memory, memory_cost_mb
from reverie.substrate import ReverieError, Stats, warm_up
from reverie.substrate.storage.directory import DataDirectory
from reverie.substrate.storage.stored import StoredSubstrate

Need = Literal["nothing", "dream", "release"]


log = logging.getLogger("reverie")


@dataclass(frozen=True)
class Assignment:
    name: str
    data_dir: Path
    host: str  # the address to listen on
    tls: bool
    max_memory_mb: int
    importing: bool  # there is no file yet: it will come by ImportSubstrate


class SubstrateActor:
    def __init__(self, assignment: Assignment) -> None:
        self._assignment = assignment
        self._directory = DataDirectory(assignment.data_dir, time.monotonic)
        self._scratch = volume.transfers(assignment.data_dir, assignment.name)
        self._traffic = Traffic()
        self._servicer: Servicer | None = None
        self._endpoint: Endpoint | None = None
        self._closed = threading.Event()
        self._lifecycle = threading.Lock()

    def open(self) -> Endpoint:
        """Load the substrate and start serving, unless that is done."""
        with self._lifecycle:
            if self._endpoint is None:
                warm_up()
                if not self._assignment.importing:
                    self._take(self._directory.open(self._assignment.name))
                volume.clear_transfers(self._assignment.data_dir, self._assignment.name)
                self._endpoint = self._listen()
            with self._traffic:  # counts as a request, and is refused once the actor has closed
                return self._endpoint

    def _take(self, stored: StoredSubstrate) -> None:
        host = Host(stored, self._traffic)
        self._servicer = Servicer(host, self._scratch, self._assignment.max_memory_mb)
        threading.Thread(target=self._do_chores, args=[host], name="chores", daemon=True).start()

    def _listen(self) -> Endpoint:
        token, certificate, address = secrets.token_urlsafe(32), None, join_address(self._assignment.host, 0)
        methods = {
            **handlers(self._get_servicer),
            "ImportSubstrate": rpc.decoded("ImportSubstrate", self._import),
        }
        self._server = rpc.make_server(methods, token)
        if self._assignment.tls:
            key, certificate = certificates.self_signed()
            port = self._server.add_secure_port(address, grpc.ssl_server_credentials([(key, certificate)]))
        else:
            port = self._server.add_insecure_port(address)
        self._server.start()
        return Endpoint(join_address(self._assignment.host, port), token, certificate)

    def _get_servicer(self) -> Servicer:
        if self._servicer is None:
            raise Unavailable(f"substrate '{self._assignment.name}' is being imported")
        return self._servicer

    def _import(
        self, requests: Iterator[pb.ImportSubstrateRequest], context: grpc.ServicerContext
    ) -> pb.ImportSubstrateResponse:
        try:
            self._receive(requests)
        finally:
            if not context.is_active():  # the gateway, which would end a failed import, may be gone
                self.close()
        return pb.ImportSubstrateResponse(substrate=self._get_servicer().describe())

    def _receive(self, requests: Iterator[pb.ImportSubstrateRequest]) -> None:
        first = next(requests)
        options = decode_options(first.options)
        with self._traffic, received(chain([first], requests), self._scratch) as path:
            stored = self._directory.import_file(self._assignment.name, path, **options)
            try:
                check_memory(stored.options, self._assignment.max_memory_mb)
            except Exhausted:  # it could never be woken again
                stored.close()
                self._directory.delete(stored.name)
                raise
            self._take(stored)

    def _do_chores(self, host: Host) -> None:
        """These go on even while the scheduler is away."""
        while not self._closed.wait(CHORE_PERIOD_SECONDS):
            try:
                host.do_chores()
            except ReverieError as error:
                log.warning("substrate %s: %s", host.stored.name, error)

    # For the scheduler

    def describe(self) -> Listing | None:
        """None once it has let go of the file."""
        with self._lifecycle:
            return (
                None
                if self._closed.is_set()
                else Listing(*self._get_servicer().stored.summary(), state="awake")
            )

    def stats(self) -> Stats:
        return self._get_servicer().stored.stats()

    def idle_seconds(self, at_least: float) -> float:
        """How long it has been idle, or 0 if it may not be released: open keys' timeouts need its clock."""
        idle = self._traffic.idle_seconds
        return 0.0 if idle < at_least or (self._servicer and self._servicer.stored.awaits_timeouts) else idle

    def wait_for_need(self, seconds: float, release_seconds: float) -> tuple[Need, int | None]:
        """Return once there is something to schedule, so that an idle actor costs few Ray calls.

        The second value is the memory to count for it.
        """
        if self._closed.is_set() or self.idle_seconds(release_seconds):
            return "release", None
        if self._servicer is None:
            time.sleep(CHORE_PERIOD_SECONDS)
            return "nothing", None
        need: Need = "dream" if self._servicer.host.pacer.wait_for_wish(seconds) else "nothing"
        return need, memory_cost_mb(self._servicer.stored.options)

    def dream(self) -> None:
        self._get_servicer().host.pacer.take_turn()

    def close(self, if_idle_for: float = 0.0) -> bool:
        """Stop serving and let go of the file, unless a request came within `if_idle_for` seconds."""
        with self._lifecycle:
            if not self._closed.is_set():
                if not self._traffic.close(if_idle_for):
                    return False
                self._closed.set()
                if self._endpoint:
                    self._server.stop(grace=None)
                if self._servicer:
                    self._servicer.stored.close()
            return True
