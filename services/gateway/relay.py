"""The one public address. Frames for a substrate are relayed undecoded; the rest goes to the scheduler."""

import time
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from typing import Any

import grpc

from reverie.protos import reverie_pb2 as pb
from reverie.protos.convert import decode, decode_options, encode, encode_position
from reverie.protos.errors import Unavailable
from reverie.services import rpc
from reverie.services.cluster.link import SchedulerLink, Watched
from reverie.services.gateway import management
from reverie.services.gateway.metrics import Metrics
from reverie.services.gateway.open_calls import OpenCalls, Relay
from reverie.services.gateway.relayed_call import RelayedCall
from reverie.services.gateway.routes import Route, Routes, Watchers
from reverie.services.hosting.answers import watch_responses
from reverie.services.hosting.traffic import Released
from reverie.substrate import Changes, Cursor
from reverie.substrate.errors import InvalidInput

Frames = Iterator[bytes]

_KEPT_BYTES = 16 << 20  # gRPC may keep a stream's last batch if that is within its share of these


class Gateway:
    def __init__(self, scheduler: SchedulerLink, metrics: Metrics) -> None:
        self.calls, self.watchers = OpenCalls(), Watchers()
        self.routes = Routes(scheduler, self.watchers.stir_named)
        self._management = management.Management(scheduler, self.routes)
        self._scheduler = scheduler
        self._metrics = metrics
        metrics.streams.set_function(lambda: len(self.calls.streams))
        budget = self.calls.budget
        metrics.held_bytes.set_function(lambda: budget.held_bytes + budget.unsent_bytes)

    def handlers(self) -> dict[str, rpc.Handler]:
        """Each takes and gives a stream of frames, whatever its method's shape."""
        plain = {"unary_unary": self._relay_call, "unary_stream": self._relay_list}
        shapes = {method: rpc.shape(method) for method in rpc.SERVICE.methods_by_name}
        relays: dict[str, Relay] = {
            **{method: partial(plain[shape], method) for method, shape in shapes.items() if shape in plain},
            **{method: partial(self._manage, method) for method in management.METHODS},
            "Observe": self._relay_batches,
            "Watch": self._relay_watch,
            "GetPosition": self._relay_position,
            "ImportSubstrate": self._relay_import,
            "ReplaceSubstrate": self._relay_replacement,
        }
        return {method: self.calls.handler(method, relay) for method, relay in relays.items()}

    def _manage(self, method: str, _: RelayedCall, frames: Frames) -> Frames:
        request = rpc.parse(rpc.request_type(method), _first(frames))
        yield getattr(self._management, method)(request).SerializeToString()

    def _relay_call(self, method: str, _: RelayedCall, frames: Frames) -> Frames:
        frame = _first(frames)
        yield self.routes.use(_substrate_of(frame), lambda route: route.call(method, frame))

    def _relay_position(self, call: RelayedCall, frames: Frames) -> Frames:
        request = rpc.parse(pb.GetPositionRequest, frame := _first(frames))
        if route := self.routes.known(request.substrate):
            with suppress(Released):
                yield route.call("GetPosition", frame)
                return
        if (position := self._scheduler.call("position", request.substrate, request.writer)) is None:
            yield from self._relay_call("GetPosition", call, iter([frame]))
        else:
            yield encode_position(position).SerializeToString()

    def _relay_list(self, method: str, call: RelayedCall, frames: Frames) -> Frames:
        frame = _first(frames)
        return self.routes.use(
            _substrate_of(frame), lambda route: _begun(self._responses(call, route, method, frame))
        )

    def _relay_batches(self, call: RelayedCall, frames: Frames) -> Frames:
        """Only the first batch can wake the substrate: a later one must find out that its stream was cut."""

        def forwarded(is_answered: Future[bool]) -> Frames:
            yield from self._flushed(first)
            if is_answered.result():
                yield from self._flushed(iter(later_batch, None))

        def later_batch() -> bytes | None:
            frame = next(frames, None)
            if frame == rpc.FILLER:  # the actor must refuse it, as any other frame that is no message
                frame *= 2
            return None if self.calls.is_draining else frame  # the earlier ones still get their answers

        def attempt(route: Route) -> Frames:
            is_answered, responses = Future[bool](), None
            try:
                responses = _begun(self._responses(call, route, "Observe", forwarded(is_answered)))
                first.clear()
                return responses
            finally:
                is_answered.set_result(responses is not None)

        call.is_endless = True
        if not (first := list(islice(frames, 1))):
            return
        for response in self.routes.use(_substrate_of(first[0]), attempt):
            seconds = time.perf_counter() - call.unanswered[0][0]
            yield response
            del response  # the next may be long in coming
            self._metrics.batch_seconds.observe(seconds)
            if self.calls.is_draining:
                call.cut_if_quiet()
        self.calls.refuse_if_draining()

    def _flushed(self, batches: Iterable[bytes]) -> Frames:
        for batch in batches:
            yield batch
            if len(batch) * len(self.calls.streams) > _KEPT_BYTES:
                del batch
                yield rpc.FILLER

    def _relay_watch(self, call: RelayedCall, frames: Frames) -> Frames:
        request, call.is_endless = rpc.parse(pb.WatchRequest, _first(frames)), True
        self.calls.budget.settle(call)
        for response in watch_responses(request, partial(self._follow, call, request.substrate)):
            yield response.SerializeToString()

    def _follow(self, call: RelayedCall, name: str, cursor: Cursor) -> Iterator[Changes]:
        """The substrate's changes, across its sleeps."""
        while not call.has_ended:
            self.calls.refuse_if_draining()
            frame = pb.WatchRequest(substrate=name, changes_after=encode(cursor)).SerializeToString()
            with suppress(Released):
                for response in self._responses(call, self.routes.get(name), "Watch", frame):
                    changes: Changes = decode(pb.WatchResponse.FromString(response).changes, Changes)
                    cursor = changes.cursor
                    yield changes
            self.watchers.wait(Watched(name, cursor), lambda: not (call.has_ended or self.calls.is_draining))

    def _relay_import(self, call: RelayedCall, frames: Frames) -> Frames:
        request = rpc.parse(pb.ImportSubstrateRequest, first := _first(frames))
        name, response = request.substrate, None
        endpoint = self._scheduler.call("begin_import", name, decode_options(request.options))
        try:
            response = self.routes.to(name, endpoint).call(
                "ImportSubstrate", self._parts(call, first, frames)
            )
        finally:
            with suppress(Unavailable):  # then the idle actor is released in time
                self._scheduler.call("end_import", name, response is not None)
        yield response

    def _relay_replacement(self, call: RelayedCall, frames: Frames) -> Frames:
        route = self.routes.locate(_substrate_of(first := _first(frames)))  # the file can be sent only once
        yield route.call("ReplaceSubstrate", self._parts(call, first, frames))

    def _parts(self, call: RelayedCall, first: bytes, frames: Frames) -> Frames:
        """A file's parts get no answers, so each is done with once it has been sent on."""
        for part in chain([first], frames):
            yield part
            self.calls.budget.settle(call)

    def _responses(self, call: RelayedCall, route: Route, method: str, requests: Any) -> Frames:
        if not call.context.is_active():  # it gave up during a wake, and must not fence out its own successor
            return
        call.upstream = route.call(method, requests)
        if call.is_over:
            call.upstream.cancel()
        try:
            yield from call.upstream
        except grpc.RpcError as failure:
            self.calls.refuse_if_draining()
            if call.context.is_active():
                raise route.error(failure) from None


def _first(frames: Frames) -> bytes:
    if (frame := next(frames, None)) is None:
        raise InvalidInput("the call needs a request")
    return frame


def _substrate_of(frame: bytes) -> str:
    """Every request has it as field 1. The other fields are skipped as unknown."""
    return rpc.parse(pb.GetSubstrateRequest, frame).substrate


def _begun(responses: Frames) -> Frames:
    """The same, once the first has come: an error before that is raised here."""
    return chain(iter(list(islice(responses, 1))), responses)
