"""A gRPC server for the contract, with the token check and error statuses that every port shares."""

import logging
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import grpc
from google.protobuf.message import DecodeError, Message

from reverie.protos import reverie_pb2 as pb
from reverie.protos.access import authorization, is_secret
from reverie.protos.errors import Unauthenticated
from reverie.protos.limits import MAX_STREAMS, SERVER_OPTIONS, Options
from reverie.protos.status import to_status
from reverie.substrate.errors import InvalidInput, ReverieError

M = TypeVar("M", bound=Message)
SERVICE = pb.DESCRIPTOR.services_by_name["SubstrateService"]

# Takes a request or an iterator of them, as bytes, and the call's context. Returns the same for responses.
Handler = Callable[[Any, grpc.ServicerContext], Any]
# Is told each call's method, seconds, and error if it failed.
Observer = Callable[[str, float, ReverieError | None], None]

THREADS = 2 * MAX_STREAMS  # made on demand. A stream holds one, and single calls must not wait for those
# Left to itself, gRPC widens each stream's window to many megabytes, and fills it whether or not we read.
FIXED_WINDOW: Options = [("grpc.http2.bdp_probe", 0), ("grpc.http2.lookahead_bytes", 256 << 10)]
LARGE_FRAME_BYTES = 64 << 10  # every stream may hold a smaller one without asking
# gRPC keeps the last request of a stream until the next, so a large batch is followed by this, which an
# actor passes over. It is no valid message.
FILLER = b"\0"

log = logging.getLogger("reverie")


@cache
def shape(method: str) -> str:
    """gRPC's word for the kind of `method`, such as "unary_stream"."""
    described = SERVICE.methods_by_name[method]
    return "_".join(
        "stream" if s else "unary" for s in (described.client_streaming, described.server_streaming)
    )


def request_type(method: str) -> Any:
    return getattr(pb, f"{method}Request")


def parse(kind: type[M], frame: bytes) -> M:
    try:
        return kind.FromString(frame)
    except DecodeError:
        raise InvalidInput("the request is not a valid message, or its text is not UTF-8") from None


def make_server(
    handlers: Mapping[str, Handler], token: str, observer: Observer | None = None, all_streams: bool = False
) -> grpc.Server:
    """A server with no port yet. With `all_streams`, every handler takes and gives a stream."""
    methods = {
        name: _method(name, "stream_stream" if all_streams else shape(name), handler, observer)
        for name, handler in handlers.items()
    }
    return grpc.server(
        ThreadPoolExecutor(THREADS, "rpc"),
        [grpc.method_handlers_generic_handler(SERVICE.full_name, methods)],
        [_TokenCheck(token, observer)],
        [*SERVER_OPTIONS, *FIXED_WINDOW, ("grpc.max_concurrent_streams", THREADS)],  # the caller queues more
    )


def _method(name: str, handler_shape: str, handler: Handler, observer: Observer | None) -> Any:
    def one(request: Any, context: grpc.ServicerContext) -> Any:
        with _answering(name, context, observer):
            return handler(request, context)

    def many(request: Any, context: grpc.ServicerContext) -> Iterator[list[bytes]]:
        with _answering(name, context, observer):
            yield from map(_listed, handler(request, context))

    make = getattr(grpc, f"{handler_shape}_rpc_method_handler")
    return make(many, response_serializer=list.pop) if handler_shape.endswith("stream") else make(one)


def _listed(frame: bytes) -> list[bytes]:
    """gRPC keeps each response until the next, so it gets a list, which it empties as it sends."""
    return [frame]


@contextmanager
def _answering(method: str, context: grpc.ServicerContext, observer: Observer | None) -> Iterator[None]:
    started, failure = time.perf_counter(), None
    try:
        yield
    except grpc.RpcError:  # the caller has gone
        raise
    except ReverieError as error:
        failure = error
        context.abort_with_status(to_status(failure))
    except Exception as error:
        log.exception("%s failed", method)
        failure = ReverieError(f"{method} failed inside the server: {type(error).__name__}: {error}")
        context.abort_with_status(to_status(failure))
    finally:
        if observer:
            observer(method, time.perf_counter() - started, failure)


class _TokenCheck(grpc.ServerInterceptor):
    def __init__(self, token: str, observer: Observer | None) -> None:
        self._header, self._value = authorization(token)
        self._observer = observer

    def intercept_service(self, continuation: Any, details: Any) -> Any:
        given = dict(details.invocation_metadata).get(self._header, "")
        is_health_check = details.method.startswith("/grpc.health.v1.Health/")
        if is_health_check or is_secret(given, self._value):
            return continuation(details)

        def refuse(_requests: Any, context: grpc.ServicerContext) -> Any:
            with _answering("unauthenticated", context, self._observer):
                raise Unauthenticated(f"the access token is {'wrong' if given else 'missing'}")

        return grpc.stream_stream_rpc_method_handler(refuse)  # this kind never waits for a request
