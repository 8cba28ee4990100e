"""The streams that are open on a gateway, and the limits on their number and on the bytes that they hold."""

import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import grpc

from reverie.protos.errors import Exhausted, Unavailable
from reverie.protos.limits import MAX_STREAMS

MAX_HELD_BYTES = 128 << 20  # of frames, over all streams
_SHARE_BYTES = MAX_HELD_BYTES // MAX_STREAMS  # a stream within this is never refused or ended for room
_STALL_SECONDS = 1.0
_BATCHES_AHEAD = 2  # so that an actor has its next batch at hand


class RelayedStream:
    def __init__(self, context: grpc.ServicerContext, endless: bool) -> None:
        self.context = context
        self.endless = endless
        self.upstream: Any = None
        self.unanswered: deque[tuple[float, int]] = deque()  # when each batch came, and its bytes
        self.last_request_bytes = self.last_response_bytes = 0  # gRPC keeps each frame until the next
        self.is_sending = False
        self.moved_at = time.monotonic()
        self.counted_bytes = 0
        self.is_over = False
        self.refusal: Unavailable | None = None
        self.changed = threading.Condition()

    @property
    def held_bytes(self) -> int:
        requests = sum(size for _, size in self.unanswered.copy()) or self.last_request_bytes
        return requests + self.last_response_bytes

    @property
    def is_stalled(self) -> bool:
        """It has long been waiting for its caller, to read or to send."""
        return (self.is_sending or not self.unanswered) and time.monotonic() - self.moved_at > _STALL_SECONDS

    def cut_if_quiet(self) -> None:
        if self.endless and self.upstream and not self.unanswered:
            self.upstream.cancel()

    def cut(self, why: Unavailable) -> None:
        self.refusal = why
        if self.is_sending:  # a status would wait behind the response that nobody reads
            self.context.cancel()
        if self.upstream:
            self.upstream.cancel()


class Streams:
    def __init__(self) -> None:
        self.held_bytes = 0
        self.is_draining = False
        self._open: set[RelayedStream] = set()
        self._lock = threading.RLock()

    def __len__(self) -> int:
        return len(self._open)

    @contextmanager
    def open(self, context: grpc.ServicerContext, endless: bool) -> Iterator[RelayedStream]:
        stream = RelayedStream(context, endless)
        with self._lock:
            self.refuse_if_draining()
            if len(self._open) >= MAX_STREAMS:
                raise Exhausted(f"the server is at its limit of {MAX_STREAMS} open streams")
            self._open.add(stream)
        context.add_callback(lambda: self._close(stream))  # the caller may go while its handler waits
        try:
            yield stream
        finally:
            self._close(stream)

    def _close(self, stream: RelayedStream) -> None:
        with self._lock, stream.changed:
            self._open.discard(stream)
            stream.is_over = True
            self._count(stream)
            stream.changed.notify_all()
        if stream.upstream:
            stream.upstream.cancel()

    def refuse_if_draining(self) -> None:
        if self.is_draining:
            raise Unavailable("the server is stopping")

    def drain(self) -> None:
        """End the streams that would never end, each once its batches have their answers."""
        with self._lock:
            self.is_draining = True
            for stream in self._open.copy():
                stream.cut_if_quiet()

    def _count(self, stream: RelayedStream) -> None:
        with self._lock:
            held_bytes = 0 if stream.is_over or stream.refusal else stream.held_bytes
            self.held_bytes += held_bytes - stream.counted_bytes
            stream.counted_bytes = held_bytes

    def wait_to_read(self, stream: RelayedStream) -> bool:
        """Until then its next batch stays with the caller. False if the stream has ended."""

        def may_read() -> bool:
            return len(stream.unanswered) < (_BATCHES_AHEAD if self.held_bytes < MAX_HELD_BYTES / 2 else 1)

        with stream.changed:
            stream.changed.wait_for(lambda: stream.is_over or may_read())
        return not stream.is_over

    def admit(self, stream: RelayedStream, size_bytes: int) -> None:
        """Count a batch that has come, or refuse it for now."""
        with self._lock:
            if size_bytes > _SHARE_BYTES and not self.make_room(size_bytes, sparing=stream):
                raise Unavailable("the server has too many large batches in flight: send this one again")
            stream.unanswered.append((time.perf_counter(), size_bytes))
            stream.last_request_bytes = size_bytes
            self._count(stream)

    @contextmanager
    def sending(self, stream: RelayedStream, size_bytes: int) -> Iterator[None]:
        """Around the yield of a response, which lasts until the caller has room for it."""
        stream.last_response_bytes, stream.moved_at, stream.is_sending = size_bytes, time.monotonic(), True
        self._count(stream)
        yield
        stream.moved_at, stream.is_sending = time.monotonic(), False
        if stream.unanswered:
            with stream.changed:
                stream.unanswered.popleft()
                stream.changed.notify_all()
            self._count(stream)

    def make_room(self, size_bytes: int = 0, sparing: RelayedStream | None = None) -> bool:
        """End stalled streams, the largest first, until that many bytes more would fit."""
        with self._lock:
            if self.held_bytes + size_bytes > MAX_HELD_BYTES:
                large = [each for each in self._open if each.counted_bytes > _SHARE_BYTES]
                stalled = [each for each in large if each.is_stalled and each is not sparing]
                stalled.sort(key=lambda each: each.counted_bytes)
                while stalled and self.held_bytes + size_bytes > MAX_HELD_BYTES:
                    largest = stalled.pop()
                    largest.cut(Unavailable("the server needed the memory that this idle stream held"))
                    self._count(largest)
            return self.held_bytes + size_bytes <= MAX_HELD_BYTES
