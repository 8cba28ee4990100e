"""Prometheus metrics, and the liveness and readiness probes beside them."""

import logging
import socket
import socketserver
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, make_server

import prometheus_client as prometheus
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.exposition import ThreadingWSGIServer
from prometheus_client.registry import Collector

from reverie.protos.access import join_address, split_address
from reverie.protos.status import code_of
from reverie.services.cluster.link import SchedulerLink
from reverie.substrate.errors import ReverieError

_BUCKETS = (0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30)
_LOGGED_CODES = "INTERNAL", "DATA_LOSS", "RESOURCE_EXHAUSTED"  # a caller's own mistakes are only counted

# For each awake substrate: the metric's kind, name and help, and the field of Stats that it shows.
_FROM_STATS = (
    (CounterMetricFamily, "tokens", "Tokens observed.", "tokens"),
    (CounterMetricFamily, "dream_ticks", "Ticks dreamt.", "dream_ticks"),
    (CounterMetricFamily, "alerts", "Entries made in the alert log.", "last_alert_id"),
    (CounterMetricFamily, "incidents", "Incidents opened.", "last_incident_id"),
    (GaugeMetricFamily, "open_incidents", "Incidents that have not ended.", "open_incidents"),
    (CounterMetricFamily, "dropped_keys", "Keys dropped for room, with no verdict.", "dropped_keys"),
    (GaugeMetricFamily, "mean_surprise_bits", "Mean surprise of a token.", "mean_surprise"),
    (GaugeMetricFamily, "hit_ratio", "Share of tokens that were the top prediction.", "hit_rate"),
    (GaugeMetricFamily, "pool_cells", "Cells in use.", "cells"),
    (GaugeMetricFamily, "pool_capacity_cells", "Cells that the pool may hold.", "cell_capacity"),
    (GaugeMetricFamily, "open_keys", "Keys that have a context.", "open_keys"),
    (GaugeMetricFamily, "rested", "1 if dreaming has nothing left to gain.", "rested"),
)

log = logging.getLogger("reverie")


class Metrics(Collector):
    def __init__(self, scheduler: SchedulerLink) -> None:
        self.ready = False
        self._scheduler = scheduler
        self._registry = prometheus.CollectorRegistry()
        here: dict[str, Any] = {"namespace": "reverie", "registry": self._registry}
        self.streams = prometheus.Gauge("open_streams", "Streams open on this gateway.", **here)
        self.held_bytes = prometheus.Gauge("held_bytes", "Of the frames that those streams hold.", **here)
        self.batch_seconds = prometheus.Histogram(
            "batch_seconds", "From a batch's arrival to its acknowledgement.", buckets=_BUCKETS, **here
        )
        self._call_seconds = prometheus.Histogram(
            "call_seconds", "Length of a call.", ["method"], buckets=_BUCKETS, **here
        )
        self._calls = prometheus.Counter("calls", "Calls ended.", ["method", "code"], **here)
        prometheus.ProcessCollector(registry=self._registry)
        self._registry.register(self)

    def record_call(self, method: str, seconds: float, error: ReverieError | None) -> None:
        code = code_of(error).name if error else "OK"
        self._calls.labels(method, code).inc()
        self._call_seconds.labels(method).observe(seconds)
        if code in _LOGGED_CODES:
            log.error("%s", error, extra={"method": method, "reason": error and error.reason})

    def collect(self) -> Iterator[Metric]:
        yield GaugeMetricFamily("reverie_ready", "1 if the gateway can serve.", self.ready)
        yield GaugeMetricFamily("reverie_scheduler_pid", "The scheduler's process id.", self._scheduler.pid)
        try:
            count, awake, restarts = self._scheduler.call("measure", timeout=5)
        except ReverieError:
            return
        yield GaugeMetricFamily("reverie_substrates", "Substrates stored.", count)
        yield GaugeMetricFamily("reverie_awake_substrates", "Substrates that have an actor.", len(awake))
        yield CounterMetricFamily("reverie_restarts", "Substrate actors that died.", restarts)
        for kind, name, meaning, field in _FROM_STATS:
            family = kind(f"reverie_{name}", meaning, labels=["substrate"])
            for substrate, stats in awake.items():
                family.add_metric([substrate], getattr(stats, field))
            yield family

    def _respond(self, environ: dict[str, Any], start_response: Callable[..., Any]) -> Iterable[bytes]:
        if environ["PATH_INFO"] not in ("/livez", "/readyz"):
            page: Iterable[bytes] = prometheus.make_wsgi_app(self._registry)(environ, start_response)
            return page
        fine = self.ready or environ["PATH_INFO"] == "/livez"
        start_response("200 OK" if fine else "503 Service Unavailable", [("Content-Type", "text/plain")])
        return [b"ok\n" if fine else b"not ready\n"]

    @contextmanager
    def serve(self, address: str) -> Iterator[str]:
        """Answer over HTTP, and yield the address that was bound."""
        host, port = split_address(address)

        class Server(ThreadingWSGIServer):
            address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

            def server_bind(self) -> None:  # the standard one asks DNS for its own name
                socketserver.TCPServer.server_bind(self)
                self.server_name, self.server_port = host, self.server_address[1]
                self.setup_environ()

        class Handler(WSGIRequestHandler):
            timeout = 10

            def log_message(self, *_: Any, **__: Any) -> None:
                pass

        with make_server(host, port, self._respond, Server, Handler) as server:
            threading.Thread(target=server.serve_forever, name="metrics", daemon=True).start()
            try:
                yield join_address(host, server.server_port)
            finally:
                server.shutdown()
