"""The one public address. Frames for a substrate are relayed undecoded; the rest goes to the scheduler."""

import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from itertools import chain
from typing import Any

import grpc

from reverie.protos import reverie_pb2 as pb
from reverie.protos.convert import decode_options, encode_listing
from reverie.protos.errors import Exhausted, Unavailable
from reverie.protos.limits import MAX_PAGE_SIZE, MAX_STREAMS
from reverie.services import rpc
from reverie.services.cluster.link import SchedulerLink
from reverie.services.gateway.metrics import Metrics
from reverie.services.gateway.routes import Route, Routes
from reverie.substrate.errors import InvalidInput


def _substrate_of(frame: bytes) -> str:
    """Every request has it as field 1. The other fields are skipped as unknown."""
    return rpc.parse(pb.GetSubstrateRequest, frame).substrate


class _RelayedStream:
    """What a drain needs to know of an open stream."""

    def __init__(self, endless: bool) -> None:
        self.endless = endless
        self.upstream: Any = None
        self.unanswered: deque[float] = deque()  # when each batch came

    def cut_if_quiet(self) -> None:
        if self.endless and self.upstream and not self.unanswered:
            self.upstream.cancel()


class Gateway:
    def __init__(self, scheduler: SchedulerLink, metrics: Metrics) -> None:
        self.routes = Routes(scheduler)
        self._scheduler = scheduler
        self._metrics = metrics
        self._streams: set[_RelayedStream] = set()
        self._draining = False
        self._lock = threading.Lock()
        metrics.streams.set_function(lambda: len(self._streams))

    def handlers(self) -> dict[str, rpc.Handler]:
        relays = {"unary_unary": self._relay_call, "unary_stream": self._relay_responses}
        handlers: dict[str, rpc.Handler] = {
            method: partial(relays[rpc.shape(method)], method)
            for method in rpc.SERVICE.methods_by_name
            if rpc.shape(method) in relays
        }
        for method in "CreateSubstrate", "GetSubstrate", "ListSubstrates", "DeleteSubstrate":
            handlers[method] = rpc.decoded(method, getattr(self, method))
        return {
            **handlers,
            "Observe": self._relay_batches,
            "ImportSubstrate": self._relay_import,
            "ReplaceSubstrate": self._relay_replacement,
        }

    def drain(self) -> None:
        """End the streams that would never end, each once its batches have their answers."""
        with self._lock:
            self._draining = True
            for stream in self._streams:
                stream.cut_if_quiet()

    # The scheduler's calls

    def CreateSubstrate(self, request: pb.CreateSubstrateRequest, _: object) -> pb.CreateSubstrateResponse:
        dream = request.dream or not request.HasField("dream")
        settings = request.preset or "default", dream, decode_options(request.options)
        listing = self._scheduler.call("create", request.substrate, *settings, request.exist_ok)
        return pb.CreateSubstrateResponse(substrate=encode_listing(listing))

    def GetSubstrate(self, request: pb.GetSubstrateRequest, _: object) -> pb.GetSubstrateResponse:
        listing = self._scheduler.call("describe", request.substrate)
        return pb.GetSubstrateResponse(substrate=encode_listing(listing))

    def ListSubstrates(self, request: pb.ListSubstratesRequest, _: object) -> pb.ListSubstratesResponse:
        size = min(request.page_size or 100, MAX_PAGE_SIZE)
        listings, token = self._scheduler.call("page", request.page_token, size)
        return pb.ListSubstratesResponse(substrates=map(encode_listing, listings), next_page_token=token)

    def DeleteSubstrate(self, request: pb.DeleteSubstrateRequest, _: object) -> pb.DeleteSubstrateResponse:
        self._scheduler.call("delete", request.substrate, request.abandon)
        self.routes.drop(request.substrate)
        return pb.DeleteSubstrateResponse()

    # The actors' calls

    def _relay_call(self, method: str, frame: bytes, _: object) -> Any:
        return self.routes.get(_substrate_of(frame)).call(method, frame)

    def _relay_responses(self, method: str, frame: bytes, context: grpc.ServicerContext) -> Iterator[bytes]:
        with self._open_stream(endless=method == "Watch") as stream:
            yield from self._responses(stream, self.routes.get(_substrate_of(frame)), method, frame, context)

    def _relay_batches(self, frames: Iterator[bytes], context: grpc.ServicerContext) -> Iterator[bytes]:
        """gRPC takes a frame only when it can send the last one on, so back-pressure passes through."""
        with self._open_stream(endless=True) as stream:
            if (first := next(frames, None)) is None:
                return

            def timed() -> Iterator[bytes]:
                for frame in _until_cancelled(first, frames):
                    stream.unanswered.append(time.perf_counter())
                    if self._draining:
                        return
                    yield frame

            route = self.routes.get(_substrate_of(first))
            for response in self._responses(stream, route, "Observe", timed(), context):
                seconds = time.perf_counter() - stream.unanswered[0]
                yield response
                stream.unanswered.popleft()
                self._metrics.batch_seconds.observe(seconds)
                if self._draining:
                    stream.cut_if_quiet()
            if self._draining:
                raise Unavailable("the server is stopping")

    def _relay_import(self, frames: Iterator[bytes], _: object) -> Any:
        with self._open_stream(endless=False):
            if (first := next(frames, None)) is None:
                raise InvalidInput("an import needs a name and a file")
            request = rpc.parse(pb.ImportSubstrateRequest, first)
            name, response = request.substrate, None
            endpoint = self._scheduler.call("begin_import", name, decode_options(request.options))
            try:
                with closing(Route(name, endpoint)) as route:
                    response = route.call("ImportSubstrate", _until_cancelled(first, frames))
                    return response
            finally:
                with suppress(Unavailable):  # then the idle actor is released in time
                    self._scheduler.call("end_import", name, response is not None)

    def _relay_replacement(self, frames: Iterator[bytes], _: object) -> Any:
        with self._open_stream(endless=False):
            if (first := next(frames, None)) is None:
                raise InvalidInput("a replacement needs a name and a file")
            return self.routes.get(_substrate_of(first)).call(
                "ReplaceSubstrate", _until_cancelled(first, frames)
            )

    def _responses(
        self, stream: _RelayedStream, route: Route, method: str, requests: Any, context: grpc.ServicerContext
    ) -> Iterator[bytes]:
        if not context.is_active():  # it gave up during a wake, and must not fence out its own successor
            return
        stream.upstream = route.call(method, requests)
        if not context.add_callback(stream.upstream.cancel):
            stream.upstream.cancel()
        try:
            yield from stream.upstream
        except grpc.RpcError as failure:
            if self._draining:
                raise Unavailable("the server is stopping") from None
            if context.is_active():
                raise route.error(failure) from None

    @contextmanager
    def _open_stream(self, endless: bool) -> Iterator[_RelayedStream]:
        stream = _RelayedStream(endless)
        with self._lock:
            if self._draining:
                raise Unavailable("the server is stopping")
            if len(self._streams) >= MAX_STREAMS:
                raise Exhausted(f"the server is at its limit of {MAX_STREAMS} open streams")
            self._streams.add(stream)
        try:
            yield stream
        finally:
            with self._lock:
                self._streams.remove(stream)


def _until_cancelled(first: bytes, frames: Iterator[bytes]) -> Iterator[bytes]:
    with suppress(grpc.RpcError):
        yield from chain([first], frames)
