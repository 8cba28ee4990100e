"""Where requests wait for their commit, whichever way they came."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, InvalidStateError
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple

from google.protobuf.message import Message
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceResponse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from reverie.clients.blocks import Export, Signal
from reverie.protos.access import authorization, is_secret
from reverie.protos.errors import Unauthenticated, Unavailable
from reverie.substrate.errors import InvalidInput

MAX_WAITING_BYTES = 16 << 20  # past this, or past as many requests as have a thread, senders are told to wait
MAX_WAITING_REQUESTS = 16
RETRY_SECONDS = 1
_UNPACKED_AT_ONCE = 2  # as a few kilobytes can unpack to the largest request
_TURN_SECONDS = 5.0
_STRAGGLER_SECONDS = 0.03  # in all, as a sender with only one request out waits this long too


class _Answer(NamedTuple):
    message: Any
    rejected: str  # the field that counts what was rejected...
    needs: str  # ...and why


ANSWERS = {
    Signal.LOGS: _Answer(
        ExportLogsServiceResponse,
        "rejected_log_records",
        "a record needs a body, an event name or an exception",
    ),
    Signal.TRACES: _Answer(
        ExportTraceServiceResponse, "rejected_spans", "a span needs a trace id and a span id"
    ),
    Signal.METRICS: _Answer(ExportMetricsServiceResponse, "rejected_data_points", "a data point was damaged"),
}


class Inbox:
    def __init__(self, token: str) -> None:
        self.bad_requests = self.pushed_back = 0
        self._authorization = authorization(token)[1]
        self._queue: SimpleQueue[Export] = SimpleQueue()
        self._waiting: dict[Future[int], int] = {}  # with their sizes
        self._lock, self._turns = threading.Lock(), threading.Semaphore(_UNPACKED_AT_ONCE)
        self._closed = False
        self._abreast = 0  # the most requests that have waited at once since the last were taken

    def check_token(self, header: str) -> None:
        if not is_secret(header, self._authorization):
            raise Unauthenticated(f"the access token is {'wrong' if header else 'missing'}")

    def export(self, signal: Signal, unpack: Callable[[], bytes], is_json: bool = False) -> Message:
        """Returns once the records are kept. Raises Unavailable if the sender should try again."""
        answer, kept = ANSWERS[signal], Future[int]()
        response: Any = answer.message()
        try:
            with self._turn():
                self._admit(Export(signal, unpack(), is_json, kept))
            if rejected := kept.result():
                setattr(response.partial_success, answer.rejected, rejected)
                response.partial_success.error_message = answer.needs
        except InvalidInput:
            self.bad_requests += 1
            raise
        finally:
            with self._lock:
                self._waiting.pop(kept, None)
        return response  # type: ignore[no-any-return]

    @contextmanager
    def _turn(self) -> Iterator[None]:
        if not self._turns.acquire(timeout=_TURN_SECONDS):
            raise self._behind()
        try:
            self._check_room()
            yield
        finally:
            self._turns.release()

    def _admit(self, export: Export) -> None:
        with self._lock:
            self._check_room()
            self._waiting[export.answer] = len(export.body)
            self._abreast = max(self._abreast, len(self._waiting))
        self._queue.put(export)

    def _check_room(self) -> None:
        if self._closed:
            raise Unavailable("Reverie is stopping")
        sizes = list(self._waiting.values())
        if len(sizes) >= MAX_WAITING_REQUESTS or sum(sizes) >= MAX_WAITING_BYTES:
            raise self._behind()

    def _behind(self) -> Unavailable:
        self.pushed_back += 1
        return Unavailable("Reverie is behind")

    def take(self, wait_seconds: float) -> list[Export]:
        """All that waits, to share a commit.

        A sender with a backlog sends several batches at once, and they come in any order. So it waits
        briefly for as many as came together before.
        """
        taken = []
        with suppress(Empty):
            taken.append(self._queue.get(timeout=wait_seconds))
            deadline = time.monotonic() + _STRAGGLER_SECONDS
            while len(taken) < MAX_WAITING_REQUESTS:
                seconds = deadline - time.monotonic() if len(taken) < self._abreast else 0
                taken.append(self._queue.get(timeout=max(seconds, 0)))
        if taken:
            self._abreast = len(taken)
        return taken

    def close(self) -> None:
        """Call it when no more will be committed."""
        with self._lock:
            self._closed = True
            for kept in self._waiting:
                with suppress(InvalidStateError):
                    kept.set_exception(Unavailable("Reverie is stopping"))
