"""Bounds the bytes of the requests and responses that a gateway is relaying, and so those of its actors.

gRPC takes only a small window of a request until we ask for it, and then takes it whole. So a call that
has sent a large request waits for room before it asks for the next, which stays with the caller meanwhile.
A large request that was not expected waits for room after it has come, or is refused.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import grpc

from reverie.protos.errors import Unavailable
from reverie.protos.limits import MAX_STREAMS
from reverie.services.gateway.relayed_call import RelayedCall, is_older
from reverie.services.rpc import LARGE_FRAME_BYTES

MAX_HELD_BYTES = 64 << 20  # of requests that have been sent on, or are expected
MAX_WAITING_BYTES = 64 << 20  # of requests that have come, and have no room yet
MAX_UNSENT_BYTES = 64 << 20  # of large responses, unless one alone is larger
_NEVER_REFUSED_BYTES = MAX_WAITING_BYTES // MAX_STREAMS
_RESERVATION_SECONDS = 0.25  # a caller that has sent nothing by then is pausing, and others get the room
_REQUESTS_AHEAD = 2  # so that an actor has its next batch at hand
_NOT_READ = "the server needed the memory of a response that was not read"


class ByteBudget:
    """`lock` must be that of every call's `changed`."""

    def __init__(self, lock: threading.RLock) -> None:
        self.held_bytes = 0
        self.waiting: dict[RelayedCall, int] = {}  # for so many bytes of room, in order of asking
        self._waiting_bytes = 0
        self._holders: set[RelayedCall] = set()
        self._senders: dict[RelayedCall, int] = {}  # of large responses, oldest first
        self._lock = lock

    def read(self, call: RelayedCall, frames: Iterator[bytes]) -> bytes | None:
        """The call's next request, once there is room for it. None if there will be no more."""
        with self._lock:
            while not call.has_ended and len(call.unanswered) >= self._requests_ahead():
                call.changed.wait()
            if (expected_bytes := call.last_request_bytes or 0) > LARGE_FRAME_BYTES:
                self._reserve(call, expected_bytes)
            if call.has_ended:
                return None
            call.reading_since = time.monotonic()
        frame = None
        with suppress(grpc.RpcError):  # the caller has gone
            frame = next(frames, None)
        with self._lock:
            call.reading_since = None
            if frame is not None:
                self._admit(call, len(frame))
            call.reserved_bytes = 0
            self.count(call)
        return None if call.has_ended else frame

    def _requests_ahead(self) -> int:
        return _REQUESTS_AHEAD if self.held_bytes < MAX_HELD_BYTES / 2 else 1

    def _admit(self, call: RelayedCall, size_bytes: int) -> None:
        came_at, call.last_request_bytes = time.perf_counter(), size_bytes
        if size_bytes > call.reserved_bytes + LARGE_FRAME_BYTES:
            if size_bytes > _NEVER_REFUSED_BYTES and self._waiting_bytes + size_bytes > MAX_WAITING_BYTES:
                call.refusal = Unavailable("the server has too many large requests: send this one again")
                return
            self._waiting_bytes += size_bytes
            self._reserve(call, size_bytes)
            self._waiting_bytes -= size_bytes
        if not call.has_ended:
            call.unanswered.append((came_at, size_bytes))

    def _reserve(self, call: RelayedCall, size_bytes: int) -> None:
        self.waiting[call], call.reserved_bytes = size_bytes, 0
        self.count(call)
        while call in self.waiting and not call.has_ended:
            call.changed.wait()
        self.waiting.pop(call, None)

    @contextmanager
    def sending(self, call: RelayedCall, size_bytes: int) -> Iterator[None]:
        """Around the yield of a response, which lasts until the caller has room for it."""
        call.response_bytes, call.sending_since = size_bytes, time.monotonic()
        if size_bytes > LARGE_FRAME_BYTES:
            self._add_sender(call)
        yield
        with self._lock:
            call.response_bytes, call.sending_since = 0, None
            self._senders.pop(call, None)
            self.settle(call)

    def _add_sender(self, call: RelayedCall) -> None:
        """Small requests can bring large responses faster than callers are found not to read them."""
        with self._lock:
            if not call.is_over:
                self._senders[call] = call.response_bytes
            while len(self._senders) > 1 and self.unsent_bytes > MAX_UNSENT_BYTES:
                del self._senders[oldest := next(iter(self._senders))]
                oldest.cut(_NOT_READ)

    @property
    def unsent_bytes(self) -> int:
        return sum(self._senders.copy().values())

    def settle(self, call: RelayedCall) -> None:
        """Its oldest request is done with."""
        with self._lock:
            if call.unanswered:
                call.unanswered.popleft()
                call.changed.notify_all()
            self.count(call)

    def count(self, call: RelayedCall) -> None:
        """Note what it holds now, and give any room to those that are waiting. Hold the lock."""
        self._recount(call)
        if call.is_over:
            self._senders.pop(call, None)
        while self.waiting:
            first = next(iter(self.waiting))
            if self.held_bytes + self.waiting[first] > MAX_HELD_BYTES:
                break
            first.reserved_bytes = self.waiting.pop(first)
            self._recount(first)
            first.changed.notify_all()

    def _recount(self, call: RelayedCall) -> None:
        held_bytes = 0 if call.is_over else call.held_bytes
        self.held_bytes += held_bytes - call.counted_bytes
        call.counted_bytes = held_bytes
        (self._holders.add if held_bytes else self._holders.discard)(call)

    def make_room(self) -> None:
        """While room is short, take it from callers that pause, and end the calls that are not read."""
        with self._lock:
            if not self.waiting and self.held_bytes <= MAX_HELD_BYTES:
                return
            for call in list(self._holders):
                if call.is_unread:
                    call.cut(_NOT_READ)
                elif call.reserved_bytes and is_older(call.reading_since, _RESERVATION_SECONDS):
                    call.reserved_bytes = 0
                    self.count(call)
