"""The one public address. Frames for a substrate are relayed undecoded; the rest goes to the scheduler."""

import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from typing import Any

import grpc

from reverie.protos import reverie_pb2 as pb
from reverie.protos.convert import decode, decode_options, encode, encode_listing, encode_position
from reverie.protos.errors import Unavailable
from reverie.protos.limits import MAX_PAGE_SIZE
from reverie.services import rpc
from reverie.services.cluster.link import SchedulerLink, Watched
from reverie.services.gateway.metrics import Metrics
from reverie.services.gateway.routes import Route, Routes
from reverie.services.gateway.streams import RelayedStream, Streams
from reverie.services.gateway.watchers import Watchers
from reverie.services.hosting.traffic import Released
from reverie.services.hosting.watching import watch_responses
from reverie.substrate import Changes, Cursor
from reverie.substrate.errors import InvalidInput


def _substrate_of(frame: bytes) -> str:
    """Every request has it as field 1. The other fields are skipped as unknown."""
    return rpc.parse(pb.GetSubstrateRequest, frame).substrate


class Gateway:
    def __init__(self, scheduler: SchedulerLink, metrics: Metrics) -> None:
        self.streams, self.watchers = Streams(), Watchers()
        self.routes = Routes(scheduler, self.watchers.stir_named)
        self._scheduler = scheduler
        self._metrics = metrics
        metrics.streams.set_function(lambda: len(self.streams))
        metrics.held_bytes.set_function(lambda: self.streams.held_bytes)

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
            "Watch": self._relay_watch,
            "GetPosition": self._relay_position,
            "ImportSubstrate": self._relay_import,
            "ReplaceSubstrate": self._relay_replacement,
        }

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
        return self.routes.use(_substrate_of(frame), lambda route: route.call(method, frame))

    def _relay_position(self, frame: bytes, context: object) -> Any:
        request = rpc.parse(pb.GetPositionRequest, frame)
        if route := self.routes.known(request.substrate):
            with suppress(Released):
                return route.call("GetPosition", frame)
        if (position := self._scheduler.call("position", request.substrate, request.writer)) is None:
            return self._relay_call("GetPosition", frame, context)
        return encode_position(position).SerializeToString()

    def _relay_responses(self, method: str, frame: bytes, context: grpc.ServicerContext) -> Iterator[bytes]:
        def attempt(route: Route) -> Iterator[bytes]:
            return _begun(self._responses(stream, route, method, frame))

        with self.streams.open(context, endless=False) as stream:
            yield from self.routes.use(_substrate_of(frame), attempt)

    def _relay_batches(self, frames: Iterator[bytes], context: grpc.ServicerContext) -> Iterator[bytes]:
        """Only the first batch can wake the substrate: a later one must find out that its stream was cut."""

        def forwarded(is_answered: Future[bool]) -> Iterator[bytes]:
            yield from first
            if is_answered.result():
                yield from self._later_batches(stream, frames)

        def attempt(route: Route) -> Iterator[bytes]:
            is_answered, responses = Future[bool](), None
            try:
                responses = _begun(self._responses(stream, route, "Observe", forwarded(is_answered)))
                first.clear()
                return responses
            finally:
                is_answered.set_result(responses is not None)

        with self.streams.open(context, endless=True) as stream:
            if not (first := list(islice(frames, 1))):
                return
            self.streams.admit(stream, len(first[0]))
            for response in self.routes.use(_substrate_of(first[0]), attempt):
                seconds = time.perf_counter() - stream.unanswered[0][0]
                with self.streams.sending(stream, len(response)):
                    yield response
                self._metrics.batch_seconds.observe(seconds)
                if self.streams.is_draining:
                    stream.cut_if_quiet()
            self.streams.refuse_if_draining()
            if stream.refusal:
                raise stream.refusal

    def _later_batches(self, stream: RelayedStream, frames: Iterator[bytes]) -> Iterator[bytes]:
        """A batch is taken only when it can be sent on, so back-pressure passes through."""
        try:
            while self.streams.wait_to_read(stream) and (frame := next(frames, None)) is not None:
                self.streams.admit(stream, len(frame))
                self.streams.refuse_if_draining()
                yield frame
        except Unavailable as refusal:  # the earlier ones still get their answers
            stream.refusal = refusal.with_traceback(None)  # which would keep the batch
        except grpc.RpcError:  # the caller has gone
            pass

    def _relay_watch(self, frame: bytes, context: grpc.ServicerContext) -> Iterator[bytes]:
        request = rpc.parse(pb.WatchRequest, frame)
        with self.streams.open(context, endless=True) as stream:
            for response in watch_responses(request, partial(self._follow, stream, request.substrate)):
                yield response.SerializeToString()

    def _follow(self, stream: RelayedStream, name: str, cursor: Cursor) -> Iterator[Changes]:
        """The substrate's changes, across its sleeps."""
        while stream.context.is_active():
            self.streams.refuse_if_draining()
            frame = pb.WatchRequest(substrate=name, changes_after=encode(cursor)).SerializeToString()
            with suppress(Released):
                for response in self._responses(stream, self.routes.get(name), "Watch", frame):
                    changes: Changes = decode(pb.WatchResponse.FromString(response).changes, Changes)
                    cursor = changes.cursor
                    yield changes
            self.watchers.wait(
                Watched(name, cursor), lambda: not (stream.is_over or self.streams.is_draining)
            )

    def _relay_import(self, frames: Iterator[bytes], context: grpc.ServicerContext) -> Any:
        with self.streams.open(context, endless=False):
            if (first := next(frames, None)) is None:
                raise InvalidInput("an import needs a name and a file")
            request = rpc.parse(pb.ImportSubstrateRequest, first)
            name, response = request.substrate, None
            endpoint = self._scheduler.call("begin_import", name, decode_options(request.options))
            try:
                route = self.routes.to(name, endpoint)
                response = route.call("ImportSubstrate", _until_cancelled(first, frames))
                return response
            finally:
                with suppress(Unavailable):  # then the idle actor is released in time
                    self._scheduler.call("end_import", name, response is not None)

    def _relay_replacement(self, frames: Iterator[bytes], context: grpc.ServicerContext) -> Any:
        with self.streams.open(context, endless=False):
            if (first := next(frames, None)) is None:
                raise InvalidInput("a replacement needs a name and a file")
            route = self.routes.locate(_substrate_of(first))  # the file can be sent only once
            return route.call("ReplaceSubstrate", _until_cancelled(first, frames))

    def _responses(self, stream: RelayedStream, route: Route, method: str, requests: Any) -> Iterator[bytes]:
        context = stream.context
        if not context.is_active():  # it gave up during a wake, and must not fence out its own successor
            return
        stream.upstream = route.call(method, requests)
        if stream.is_over:
            stream.upstream.cancel()
        try:
            yield from stream.upstream
        except grpc.RpcError as failure:
            self.streams.refuse_if_draining()
            if context.is_active():
                raise stream.refusal or route.error(failure) from None


def _begun(responses: Iterator[bytes]) -> Iterator[bytes]:
    """The same, once the first has come: an error before that is raised here."""
    return chain(iter(list(islice(responses, 1))), responses)


def _until_cancelled(first: bytes, frames: Iterator[bytes]) -> Iterator[bytes]:
    with suppress(grpc.RpcError):
        yield from chain([first], frames)
