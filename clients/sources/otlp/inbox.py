"""Where requests wait for their commit, whichever way they came."""

import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import (
    ExportLogsServiceRequest,
    ExportLogsServiceResponse,
)

from reverie.clients.blocks import Messages
from reverie.clients.sources.otlp.records import first_time, messages_of
from reverie.protos.access import authorization, is_secret
from reverie.protos.errors import Unauthenticated, Unavailable

MAX_REQUEST_BYTES = 64 << 20  # once unpacked, as the specification recommends
MAX_WAITING_BYTES = 16 << 20  # past this, or past as many requests as have a thread, senders are told to wait
MAX_WAITING_REQUESTS = 16
RETRY_SECONDS = 1
_STRAGGLER_SECONDS = 0.05


class Inbox:
    def __init__(self, token: str) -> None:
        self.empty_records = self.bad_requests = self.pushed_back = 0
        self._authorization = authorization(token)[1]
        self._queue: SimpleQueue[tuple[ExportLogsServiceRequest, Future[int]]] = SimpleQueue()
        self._waiting: dict[Future[int], int] = {}  # with their sizes
        self._lock = threading.Lock()
        self._closed = False
        self._abreast = 0  # the most requests that have waited at once since the last were taken

    def check_token(self, header: str) -> None:
        if not is_secret(header, self._authorization):
            raise Unauthenticated(f"the access token is {'wrong' if header else 'missing'}")

    def export(self, request: ExportLogsServiceRequest, size_bytes: int) -> ExportLogsServiceResponse:
        """Returns once the records are committed. Raises Unavailable if the sender should try again."""
        response = ExportLogsServiceResponse()
        if request.resource_logs:
            with self._admitted(size_bytes) as committed:
                self._queue.put((request, committed))
                if empty := committed.result():
                    response.partial_success.rejected_log_records = empty
                    response.partial_success.error_message = "a record needs a body or an event name"
        return response

    @contextmanager
    def _admitted(self, size_bytes: int) -> Iterator[Future[int]]:
        committed: Future[int] = Future()
        with self._lock:
            if self._closed:
                raise Unavailable("Reverie is stopping")
            if len(self._waiting) >= MAX_WAITING_REQUESTS or sum(self._waiting.values()) >= MAX_WAITING_BYTES:
                self.pushed_back += 1
                raise Unavailable("Reverie is behind")
            self._waiting[committed] = size_bytes
            self._abreast = max(self._abreast, len(self._waiting))
        try:
            yield committed
        finally:
            with self._lock:
                del self._waiting[committed]

    def take(self, wait_seconds: float) -> Messages | None:
        """All that waits, oldest first, to share a commit.

        A sender with a backlog sends several batches at once, and they come in any order. So it waits
        briefly for as many as came together before.
        """
        taken = []
        with suppress(Empty):
            taken.append(self._queue.get(timeout=wait_seconds))
            while len(taken) < self._abreast:
                taken.append(self._queue.get(timeout=_STRAGGLER_SECONDS))
        if not taken:
            return None
        self._abreast = len(taken)
        taken.sort(key=lambda each: first_time(each[0]))
        messages, empties = messages_of([request for request, _ in taken])
        self.empty_records += sum(empties)

        def on_commit() -> None:
            for (_, committed), empty in zip(taken, empties, strict=True):
                committed.set_result(empty)

        messages.on_commit = on_commit
        return messages

    def close(self) -> None:
        """Call it when no more will be committed."""
        with self._lock:
            self._closed = True
            for committed in self._waiting:
                if not committed.done():
                    committed.set_exception(Unavailable("Reverie is stopping"))
