"""OTLP/gRPC."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc
from google.protobuf.message import DecodeError
from google.rpc import error_details_pb2, status_pb2
from grpc_status import rpc_status
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest

from reverie.clients.sources.otlp.inbox import MAX_REQUEST_BYTES, MAX_WAITING_REQUESTS, RETRY_SECONDS, Inbox
from reverie.protos.errors import Unauthenticated, Unavailable

_SERVICE = "opentelemetry.proto.collector.logs.v1.LogsService"


def grpc_server(inbox: Inbox) -> grpc.Server:
    """It has no port yet."""

    def export(frames: Any, context: grpc.ServicerContext) -> bytes:
        try:
            inbox.check_token(str(dict(context.invocation_metadata()).get("authorization", "")))
            frame = next(frames, b"")
            response = inbox.export(ExportLogsServiceRequest.FromString(frame), len(frame))
            return bytes(response.SerializeToString())
        except Unauthenticated as error:
            context.abort(grpc.StatusCode.UNAUTHENTICATED, str(error))
        except DecodeError:
            inbox.bad_requests += 1
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, "this is not an ExportLogsServiceRequest")
        except Unavailable as error:
            status = status_pb2.Status(code=grpc.StatusCode.UNAVAILABLE.value[0], message=str(error))
            retry = error_details_pb2.RetryInfo()
            retry.retry_delay.FromSeconds(RETRY_SECONDS)
            status.details.add().Pack(retry)
            context.abort_with_status(rpc_status.to_status(status))

    # As a stream, so that no request is read before its token is checked.
    handlers: dict[str, Any] = {"Export": grpc.stream_unary_rpc_method_handler(export)}
    return grpc.server(
        ThreadPoolExecutor(2 * MAX_WAITING_REQUESTS, "otlp"),  # the second half only push back
        [grpc.method_handlers_generic_handler(_SERVICE, handlers)],
        options=[("grpc.max_receive_message_length", MAX_REQUEST_BYTES), ("grpc.so_reuseport", 0)],
    )
