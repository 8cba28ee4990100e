"""The contract's calls on one open substrate. Knows nothing of Ray."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import grpc

from reverie.protos import reverie_pb2 as pb
from reverie.protos.columns import decode_batch
from reverie.protos.errors import Unavailable
from reverie.protos.scores import encode_scores
from reverie.services import rpc
from reverie.services.hosting.answers import Answers, watch_responses
from reverie.services.hosting.host import Host
from reverie.services.hosting.traffic import Released
from reverie.services.hosting.transfers import exported, received
from reverie.services.settings import check_memory
from reverie.substrate import Changes, Cursor, InvalidInput, NotFound, ReverieError
from reverie.substrate.batch import Claim
from reverie.substrate.limits import MAX_TOKEN_BYTES
from reverie.substrate.storage.files import open_file
from reverie.substrate.storage.limits import MAX_WRITERS

_WATCH_PERIOD_SECONDS = 0.05
METHODS = [
    name
    for name in rpc.SERVICE.methods_by_name
    if name not in ("CreateSubstrate", "ListSubstrates", "DeleteSubstrate", "ImportSubstrate")
]
_LANE_BYTES = 4 << 20  # of requests in each lane at once, or one request if that is larger
_FREE_BYTES = 16 << 10  # requests up to this size never wait
_SIZES = 128 << 10, 1 << 20, _LANE_BYTES


class Servicer:
    """`scratch` is where exports are drafted.

    `absent` makes the error for a call that names another substrate, if that is not to be `NotFound`.
    """

    def __init__(
        self,
        host: Host,
        scratch: Path | None = None,
        max_memory_mb: int | None = None,
        absent: Callable[[], ReverieError] | None = None,
    ) -> None:
        self.host, self.stored, self._traffic = host, host.stored, host.traffic
        self.answers = Answers(host.stored, max_memory_mb)
        self._scratch = scratch
        self._max_memory_mb = max_memory_mb
        self._absent = absent
        self._request_lanes, self._response_lanes = Lanes(), Lanes()

    def handle(self, method: str, frames: Any, context: grpc.ServicerContext) -> Any:
        """Takes a frame or a stream of them, and gives the same, by the method's shape."""
        if method == "Observe":
            return self._observe(frames, context)
        if method == "ReplaceSubstrate":
            return self._replace(
                map(partial(rpc.parse, pb.ReplaceSubstrateRequest), frames)
            ).SerializeToString()
        with self._decoded(rpc.request_type(method), frames, context) as request:
            self._check_name(request.substrate)
            with self._traffic:
                result = self._answer(method, request, context)
            if rpc.shape(method) == "unary_unary":
                return result.SerializeToString()
        return (response.SerializeToString() for response in result)

    def _answer(self, method: str, request: Any, context: grpc.ServicerContext) -> Any:
        if method == "Watch":
            return watch_responses(request, partial(self._follow, context))
        return self._export() if method == "ExportSubstrate" else getattr(self.answers, method)(request)

    @contextmanager
    def _decoded(self, kind: Any, frame: bytes, context: grpc.ServicerContext) -> Iterator[Any]:
        """The request, once there is room for it and for the longest response that it may get."""
        with self._request_lanes.of(len(frame)):
            request = rpc.parse(kind, frame)
            with self._response_lanes.of(_tokens_asked_for(request) * MAX_TOKEN_BYTES):
                if not context.is_active():  # a stream that was given up must not fence out its successor
                    raise Unavailable("the caller has gone")
                yield request

    def _check_name(self, name: str) -> None:
        if name != self.stored.name:
            raise self._absent() if self._absent else NotFound(f"there is no substrate {name!r} here")

    def _observe(self, frames: Iterator[bytes], context: grpc.ServicerContext) -> Iterator[bytes]:
        """Reads a batch only when the last one is answered, so gRPC's flow control is the only queue."""

        def answer(frame: bytes) -> bytes:
            with self._decoded(pb.ObserveRequest, frame, context) as request:
                if stream.is_new:
                    self._check_name(request.substrate)
                return stream.answer(request)

        with ExitStack() as stack:
            stream = ObserveStream(self.host, stack, context.cancel)
            yield from map(answer, filter(rpc.FILLER.__ne__, frames))

    def _replace(self, requests: Iterator[pb.ReplaceSubstrateRequest]) -> pb.ReplaceSubstrateResponse:
        if (first := next(requests, None)) is None:
            raise InvalidInput("a replacement needs a name and a file")
        self._check_name(first.substrate)
        with self._traffic, received(chain([first], requests), self._scratch) as path:
            with open_file(path) as file:
                check_memory(file.header.get("options", {}), self._max_memory_mb)
            self.stored.replace_with(path)
            self.host.is_live = False
        return pb.ReplaceSubstrateResponse(substrate=self.answers.describe())

    def _export(self) -> Iterator[pb.ExportSubstrateResponse]:
        with self._traffic.hold():
            for data in exported(self.stored, self._scratch):
                yield pb.ExportSubstrateResponse(data=data)

    def _follow(self, context: grpc.ServicerContext, cursor: Cursor) -> Iterator[Changes]:
        """It does not keep the substrate awake, and ends with `Released` when that goes to sleep."""
        while context.is_active():
            try:
                changes = self.stored.changes(cursor)
            finally:  # an error from the closed file is none
                if self._traffic.closed.is_set():
                    raise Released
            if changes.cursor != cursor:
                cursor = changes.cursor
                yield changes
            # Polling also sees timeouts and a local owner's writes.
            self._traffic.closed.wait(_WATCH_PERIOD_SECONDS)


def _tokens_asked_for(request: Any) -> int:
    """In the calls whose responses can be far larger than their requests."""
    if isinstance(request, pb.ObserveRequest):
        return request.top_k and request.top_k * (len(request.token_indexes) or len(request.tokens))
    if isinstance(request, pb.GetForecastsRequest):
        return len(request.keys) * max(request.top_k, 1)
    return request.length if isinstance(request, pb.GenerateRequest) else 0


def handlers(servicer: Callable[[], Servicer]) -> dict[str, rpc.Handler]:
    def handle(method: str, frames: Any, context: grpc.ServicerContext) -> Any:
        return servicer().handle(method, frames, context)

    return {method: partial(handle, method) for method in METHODS}


@contextmanager
def share(host: Host, token: str) -> Iterator[str]:
    """Serve a substrate that the caller owns on a loopback port, and yield the address.

    Dreams, timeouts and closing stay with the caller.
    """
    servicer = Servicer(host)
    server = rpc.make_server(handlers(lambda: servicer), token)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        yield f"127.0.0.1:{port}"
    finally:
        server.stop(grace=1).wait()


class Lanes:
    """Limits the requests that are decoded at once, as each then takes many times the bytes of its frame.

    Each size of request has a lane of its own, so that small ones never queue behind large ones.
    """

    def __init__(self) -> None:
        self._lanes = [threading.Semaphore(_LANE_BYTES // size) for size in _SIZES]

    def of(self, size_bytes: int) -> AbstractContextManager[object]:
        if size_bytes <= _FREE_BYTES:
            return nullcontext()
        return self._lanes[sum(size_bytes > size for size in _SIZES[:-1])]


class ObserveStream:
    """The writers that one stream has claimed. `stack` lasts as long as the stream, and `cut` ends it."""

    def __init__(self, host: Host, stack: ExitStack, cut: Callable[[], object]) -> None:
        self.is_new = True
        self._host = host
        self._stack = stack
        self._cut = cut
        self._claims: dict[str, Claim] = {}
        self._holds = False

    def answer(self, request: pb.ObserveRequest) -> bytes:
        traffic = self._host.traffic
        if request.substrate not in ("", self._host.stored.name):
            raise InvalidInput("a stream serves one substrate: open another for the next")
        if not request.writer and not self._holds:  # with no writer it could not resume, so never cut it
            self._stack.enter_context(traffic.hold())
            self._holds = True
        with traffic:
            batch = decode_batch(request)
            if batch.writer:
                batch.claim = self._claim(batch.writer)
            scores, next_offset = self._host.observe(batch)
            if self.is_new:
                self._stack.enter_context(traffic.cut_on_closing(self._cut))
                self.is_new = False
            return encode_scores(scores, next_offset)

    def _claim(self, writer: str) -> Claim:
        if writer not in self._claims:
            if len(self._claims) == MAX_WRITERS:
                raise Unavailable(f"a stream may carry {MAX_WRITERS:,} writers: go on in a new one")
            self._claims[writer] = self._host.stored.claim(writer)
        return self._claims[writer]
