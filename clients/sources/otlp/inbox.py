"""Where requests wait for their commit, whichever way they came."""

import hmac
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
from reverie.clients.sources.otlp.records import messages_of
from reverie.protos.access import authorization
from reverie.protos.errors import Unauthenticated, Unavailable

MAX_REQUEST_BYTES = 64 << 20  # once unpacked, as the specification recommends
MAX_WAITING_BYTES = 16 << 20  # past this, or past as many requests as have a thread, senders are told to wait
MAX_WAITING_REQUESTS = 16
RETRY_SECONDS = 1
_RECORDS_IN_A_COMMIT = 16_384


class Inbox:
    def __init__(self, token: str) -> None:
        self.empty_records = self.bad_requests = self.pushed_back = 0
        self._authorization = authorization(token)[1].encode()
        self._queue: SimpleQueue[tuple[Messages, Future[None]]] = SimpleQueue()
        self._waiting: dict[Future[None], int] = {}  # with their sizes
        self._lock = threading.Lock()
        self._closed = False

    def check_token(self, header: str) -> None:
        if not hmac.compare_digest(header.encode(errors="replace"), self._authorization):
            raise Unauthenticated(f"the access token is {'wrong' if header else 'missing'}")

    def export(self, request: ExportLogsServiceRequest, size_bytes: int) -> ExportLogsServiceResponse:
        """Returns once the records are committed. Raises Unavailable if the sender should try again."""
        with self._admitted(size_bytes) as committed:
            messages, empty = messages_of(request)
            if messages.bodies:
                self._queue.put((messages, committed))
                committed.result()
        response = ExportLogsServiceResponse()
        if empty:
            self.empty_records += empty
            response.partial_success.rejected_log_records = empty
            response.partial_success.error_message = "a record needs a body or an event name"
        return response

    @contextmanager
    def _admitted(self, size_bytes: int) -> Iterator[Future[None]]:
        committed: Future[None] = Future()
        with self._lock:
            if self._closed:
                raise Unavailable("Reverie is stopping")
            if len(self._waiting) >= MAX_WAITING_REQUESTS or sum(self._waiting.values()) >= MAX_WAITING_BYTES:
                self.pushed_back += 1
                raise Unavailable("Reverie is behind")
            self._waiting[committed] = size_bytes
        try:
            yield committed
        finally:
            with self._lock:
                del self._waiting[committed]

    def take(self, wait_seconds: float) -> Messages | None:
        """All that waits, to share a commit."""
        taken = []
        with suppress(Empty):
            taken.append(self._queue.get(timeout=wait_seconds))
            while sum(len(messages.bodies) for messages, _ in taken) < _RECORDS_IN_A_COMMIT:
                taken.append(self._queue.get_nowait())
        if not taken:
            return None

        def on_commit() -> None:
            for _, committed in taken:
                committed.set_result(None)

        parts = [messages for messages, _ in taken]
        return Messages(
            [body for part in parts for body in part.bodies],
            [source for part in parts for source in part.sources],
            [time for part in parts for time in part.times],
            [own for part in parts for own in part.fields or ()],
            on_commit=on_commit,
        )

    def close(self) -> None:
        """Call it when no more will be committed."""
        with self._lock:
            self._closed = True
            for committed in self._waiting:
                if not committed.done():
                    committed.set_exception(Unavailable("Reverie is stopping"))
