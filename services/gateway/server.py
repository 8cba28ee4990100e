"""`reverie serve`: start everything in order, keep watch, and drain on a signal."""

import logging
import signal
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, chdir, suppress
from functools import partial
from typing import Any

from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from reverie.protos import access
from reverie.services import listening, rpc
from reverie.services.cluster.link import SchedulerLink
from reverie.services.cluster.session import ray_session
from reverie.services.gateway.memory_guard import guarding_memory
from reverie.services.gateway.metrics import Metrics
from reverie.services.gateway.relay import Gateway
from reverie.services.memory import limit_arenas
from reverie.services.settings import DEFAULT_METRICS_ADDRESS, ServerSettings
from reverie.substrate import InvalidInput, ReverieError, warm_up
from reverie.substrate.storage.errors import InUse

_CHECK_PERIOD_SECONDS = 1.0
_CHECK_SECONDS = 5.0
_GIVE_UP_SECONDS = 60.0  # without a scheduler. Then exiting lets a service manager start everything afresh
_DRAIN_SECONDS = 10.0
_STOP_CLOCKS_SECONDS = 2.0
_SIGNAL_LOOKS = 4  # between checks, so that a signal is soon heeded
_HEALTH_THREADS = 64

log = logging.getLogger("reverie")


def run(settings: ServerSettings, on_ready: Callable[[str], None]) -> None:
    """Serve until a signal says to stop. `on_ready` is given the address. Call it on the main thread."""
    limit_arenas()
    starting, stopping = True, False

    def stop(*_: object) -> None:
        nonlocal starting, stopping
        interrupt, starting, stopping = starting, False, True
        if interrupt:  # only the start-up is cut short, and never the clean-up
            raise KeyboardInterrupt

    for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # respect nohup
            signal.signal(number, stop)
    with suppress(KeyboardInterrupt, SystemExit), ExitStack() as stack:  # Ray exits on SIGTERM as it starts
        server = _Server(settings)
        address = server.start(stack)
        starting = False
        log.info("ready", extra={"address": address})
        on_ready(address)
        while not stopping:
            server.check()
            for _ in range(_SIGNAL_LOOKS):
                time.sleep(0 if stopping else _CHECK_PERIOD_SECONDS / _SIGNAL_LOOKS)
    log.info("stopped")


class _Server:
    def __init__(self, settings: ServerSettings) -> None:
        self._settings = settings
        self._credentials = listening.credentials_for(
            settings.listen, settings.tls_cert, settings.tls_key, settings.allow_plaintext
        )
        self._scheduler = SchedulerLink(settings.fleet)
        self._metrics = Metrics(self._scheduler)
        self._gateway = Gateway(self._scheduler, self._metrics)
        token = access.ensure_token(settings.fleet.data_dir)
        self._grpc = rpc.make_server(
            self._gateway.handlers(), token, self._metrics.record_call, all_streams=True
        )
        self._health = _health_service()
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._grpc)
        services = rpc.SERVICE.full_name, health.SERVICE_NAME, reflection.SERVICE_NAME
        reflection.enable_server_reflection(services, self._grpc)
        self._set_ready(False)
        self._problem = ""

    def start(self, stack: ExitStack) -> str:
        """The ports open first: a taken one fails at once, and early calls wait for the rest."""
        settings = self._settings
        address, local_address = self._bind()
        try:
            stack.enter_context(access.own_directory(settings.fleet.data_dir, local_address))
        except InUse:
            if not settings.ray_address:  # gateways of one cluster may share a directory
                raise
        self._serve_metrics(stack)
        self._grpc.start()
        stack.callback(self._grpc.stop, None)
        warm_up()
        with chdir("/"):  # Ray would have actors import from the working directory, before anything else
            stack.enter_context(ray_session(settings.ray_address))
        self._scheduler.connect()
        stack.enter_context(guarding_memory(self._gateway.calls))
        stack.callback(self._drain)
        self._answered_at = time.monotonic()
        self.check()
        return address

    def _bind(self) -> tuple[str, str]:
        """Return the public address, and one for commands on this machine, which know no certificate."""
        listen = self._settings.listen
        host, port = access.split_address(listen)
        listening.listen(listen).close()  # gRPC does not say why a bind failed, and prints its own complaint
        try:
            if self._credentials:
                port = self._grpc.add_secure_port(listen, self._credentials)
            else:
                port = self._grpc.add_insecure_port(listen)
        except RuntimeError as error:
            raise InvalidInput(f"cannot listen on {listen}: {listening.cause_of(error)}") from None
        address = access.join_address(host, port)
        if access.is_loopback(listen) and not self._credentials:
            return address, address
        return address, f"127.0.0.1:{self._grpc.add_insecure_port('127.0.0.1:0')}"

    def _serve_metrics(self, stack: ExitStack) -> None:
        asked = self._settings.metrics
        if asked == "off":
            return
        try:
            address = stack.enter_context(self._metrics.serve(asked or DEFAULT_METRICS_ADDRESS))
        except OSError as error:
            if asked:
                raise InvalidInput(f"cannot serve metrics on {asked}: {listening.cause_of(error)}") from None
            address = stack.enter_context(self._metrics.serve("127.0.0.1:0"))  # the usual one is taken
        log.info("serving metrics", extra={"address": address})

    def _set_ready(self, ready: bool) -> None:
        self._metrics.ready = ready
        status = (
            health_pb2.HealthCheckResponse.SERVING if ready else health_pb2.HealthCheckResponse.NOT_SERVING
        )
        for service in "", rpc.SERVICE.full_name:
            self._health.set(service, status)

    def check(self) -> None:
        gateway, asked_at = self._gateway, time.monotonic()
        try:
            patience_seconds = min(_CHECK_SECONDS, self._settings.fleet.hang_seconds)
            status = self._scheduler.check(patience_seconds, gateway.watchers.watched())
        except ReverieError as error:
            self._note_problem(str(error))
            if time.monotonic() - self._answered_at > _GIVE_UP_SECONDS:
                raise ReverieError(f"Ray has stopped working: {error}") from None
        else:
            self._answered_at = time.monotonic()
            gateway.routes.keep_only(status, asked_at)
            gateway.watchers.stir(status.news)
            self._note_problem("" if status.has_workers else "no worker has joined")

    def _note_problem(self, problem: str) -> None:
        if problem and problem != self._problem:
            log.warning("not ready: %s", problem)
        self._problem = problem
        if self._metrics.ready == bool(problem):
            self._set_ready(not problem)

    def _drain(self) -> None:
        log.info("draining")
        self._set_ready(False)
        self._gateway.calls.drain()
        self._stop_clocks()
        self._grpc.stop(_DRAIN_SECONDS).wait()
        self._stop_clocks()  # the last batches have started theirs again
        if not self._settings.ray_address:  # on a cluster, the actors run on for the next gateway
            with suppress(ReverieError):
                self._scheduler.check(_CHECK_SECONDS, set())  # else it is not worth waiting for
                self._scheduler.call("release_all", timeout=_GIVE_UP_SECONDS)
                self._scheduler.check(_CHECK_SECONDS, set())  # for its log

    def _stop_clocks(self) -> None:
        """A source that cannot get through is not silent."""
        with suppress(ReverieError):
            self._scheduler.call("stop_clocks", timeout=_STOP_CLOCKS_SECONDS)


def _health_service() -> Any:
    """It needs no token, so it has threads of its own: a stranger's stalled calls cannot take the others'."""
    threads = ThreadPoolExecutor(_HEALTH_THREADS, "health")
    service = health.HealthServicer(experimental_thread_pool=threads)
    service.Check = partial(service.Check)
    service.Check.experimental_thread_pool = threads
    return service
