"""OTLP/gRPC."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import grpc
from google.rpc import error_details_pb2, status_pb2
from grpc_status import rpc_status

from reverie.clients.blocks import MAX_EXPORT_BYTES, Signal
from reverie.clients.sources.otlp.inbox import MAX_WAITING_REQUESTS, RETRY_SECONDS, Inbox
from reverie.protos.errors import Unauthenticated, Unavailable
from reverie.substrate.errors import InvalidInput, LimitExceeded

_SERVICES = {
    Signal.LOGS: "opentelemetry.proto.collector.logs.v1.LogsService",
    Signal.TRACES: "opentelemetry.proto.collector.trace.v1.TraceService",
    Signal.METRICS: "opentelemetry.proto.collector.metrics.v1.MetricsService",
}


def grpc_server(inbox: Inbox) -> grpc.Server:
    """It has no port yet."""

    def export(signal: Signal, frames: Any, context: grpc.ServicerContext) -> bytes:
        try:
            inbox.check_token(str(dict(context.invocation_metadata()).get("authorization", "")))
            return inbox.export(signal, partial(next, frames, b"")).SerializeToString()
        except Unauthenticated as error:
            context.abort(grpc.StatusCode.UNAUTHENTICATED, str(error))
        except LimitExceeded as error:  # with no RetryInfo, a sender does not try again
            context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, str(error))
        except InvalidInput as error:
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error))
        except Unavailable as error:
            status = status_pb2.Status(code=grpc.StatusCode.UNAVAILABLE.value[0], message=str(error))
            retry = error_details_pb2.RetryInfo()
            retry.retry_delay.FromSeconds(RETRY_SECONDS)
            status.details.add().Pack(retry)
            context.abort_with_status(rpc_status.to_status(status))

    # As streams, so that no request is read before its token is checked.
    handlers: dict[str, Any] = {
        name: {"Export": grpc.stream_unary_rpc_method_handler(partial(export, signal))}
        for signal, name in _SERVICES.items()
    }
    return grpc.server(
        ThreadPoolExecutor(2 * MAX_WAITING_REQUESTS, "otlp"),  # the second half only push back
        [grpc.method_handlers_generic_handler(name, methods) for name, methods in handlers.items()],
        options=[("grpc.max_receive_message_length", MAX_EXPORT_BYTES), ("grpc.so_reuseport", 0)],
    )
