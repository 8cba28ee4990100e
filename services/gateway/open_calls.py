"""The calls that are open on a gateway: the limits on their number, and which to end first."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import grpc

from reverie.protos.errors import Exhausted, Unavailable
from reverie.protos.limits import MAX_STREAMS
from reverie.services import rpc
from reverie.services.gateway.budget import ByteBudget
from reverie.services.gateway.relayed_call import RelayedCall
from reverie.substrate.errors import ReverieError

# Takes the call and its requests, and gives its responses.
Relay = Callable[[RelayedCall, Iterator[bytes]], Iterable[bytes]]


class OpenCalls:
    def __init__(self) -> None:
        self.is_draining = False
        self.streams: set[RelayedCall] = set()
        self._singles: set[RelayedCall] = set()
        self._lock = threading.RLock()
        self.budget = ByteBudget(self._lock)

    def handler(self, method: str, relay: Relay) -> rpc.Handler:
        """It treats any call as a two-way stream. Only so does gRPC let it time each read and send."""
        shape = rpc.shape(method)

        def handle(frames: Iterator[bytes], context: grpc.ServicerContext) -> Iterator[bytes]:
            with self._open(context, shape) as call:
                try:
                    for response in relay(call, iter(lambda: self.budget.read(call, frames), None)):
                        with self.budget.sending(call, len(response)):
                            yield response
                        del response  # the next may be long in coming
                except ReverieError:
                    if not call.refusal:
                        raise
                if call.refusal:
                    raise Unavailable(*call.refusal.args)  # a new one: its traceback must not keep the call

        return handle

    @contextmanager
    def _open(self, context: grpc.ServicerContext, shape: str) -> Iterator[RelayedCall]:
        call = RelayedCall(context, shape, threading.Condition(self._lock))
        with self._lock:
            if call.is_stream:
                self.refuse_if_draining()
                self._make_room_for_stream()
            (self.streams if call.is_stream else self._singles).add(call)
        context.add_callback(lambda: self._close(call))  # the caller may go while its handler waits
        try:
            yield call
        finally:
            self._close(call)

    def _make_room_for_stream(self) -> None:
        if len(self.streams) < MAX_STREAMS:
            return
        if not (unread := [call for call in self.streams if call.is_unread]):
            raise Exhausted(f"the server is at its limit of {MAX_STREAMS} open streams")
        oldest = min(unread, key=lambda call: call.sending_since or 0)
        oldest.cut("the server needed the place of a stream that was not read")
        self._close(oldest)

    def _close(self, call: RelayedCall) -> None:
        with self._lock:
            (self.streams if call.is_stream else self._singles).discard(call)
            call.is_over = True
            self.budget.count(call)
            call.changed.notify_all()
        if call.upstream:
            call.upstream.cancel()

    def refuse_if_draining(self) -> None:
        if self.is_draining:
            raise Unavailable("the server is stopping")

    def drain(self) -> None:
        """End the streams that would never end, each once its batches have their answers."""
        with self._lock:
            self.is_draining = True
            for call in list(self.streams):
                call.cut_if_quiet()

    def make_room(self) -> None:
        """Call it often. It takes bytes and threads back from callers that only sit on them."""
        self.budget.make_room()
        with self._lock:
            if len(self.streams) + len(self._singles) >= rpc.THREADS:
                for call in [call for call in self._singles if call.is_stalled]:
                    call.cut("the server needed the thread of a call that had stalled")

    def shed(self, count: int) -> None:
        """End that many calls, first those that are likeliest to be filling gRPC's own buffers."""

        def rank(call: RelayedCall) -> tuple[int, float]:
            if call.is_unread:
                return 0, 0.0
            if not (reading_since := call.reading_since):
                return 2, 0.0
            may_be_large = call.last_request_bytes is None or call.last_request_bytes > rpc.LARGE_FRAME_BYTES
            return 1 if may_be_large else 3, -reading_since  # the earliest get through

        # Without the lock, for which hundreds of threads may be waiting.
        calls = [
            call
            for call in self.streams.copy() | self._singles.copy()
            if not call.has_ended and (call.reading_since or call.is_unread or call in self.budget.waiting)
        ]
        chosen = sorted(calls, key=rank)[:count]
        for call in chosen:
            if call.reading_since:
                call.context.cancel()  # only this stops gRPC taking in more at once
        for call in chosen:
            call.cut("the server is short of memory for requests: send this one again")
