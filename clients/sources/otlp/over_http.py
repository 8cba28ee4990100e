"""OTLP/HTTP, in protobuf or JSON."""

import gzip
import io
import zlib
from http import HTTPStatus

from google.protobuf import json_format
from google.protobuf.message import DecodeError, Message
from google.rpc import status_pb2
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from reverie.clients.sources.otlp.inbox import MAX_REQUEST_BYTES, RETRY_SECONDS, Inbox
from reverie.protos.errors import Unauthenticated, Unavailable
from reverie.substrate.errors import LimitExceeded

_PROTOBUF, _JSON = "application/x-protobuf", "application/json"
_TOO_LARGE = f"a request may have at most {MAX_REQUEST_BYTES >> 20} MB"
_MALFORMED = (
    DecodeError,
    json_format.ParseError,
    gzip.BadGzipFile,
    EOFError,
    zlib.error,
    UnicodeError,
    RecursionError,
    ClientDisconnect,
)


def http_app(inbox: Inbox) -> Starlette:
    async def export(request: Request) -> Response:
        kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
        packing = request.headers.get("content-encoding", "identity").lower()
        try:
            inbox.check_token(request.headers.get("authorization", ""))
            if kind not in (_PROTOBUF, _JSON) or packing not in ("identity", "gzip"):
                return _refusal(
                    HTTPStatus.UNSUPPORTED_MEDIA_TYPE, f"send {_PROTOBUF} or {_JSON}, plain or gzipped", kind
                )
            body = bytearray()
            async for part in request.stream():
                body += part
                if len(body) > MAX_REQUEST_BYTES:
                    raise LimitExceeded(_TOO_LARGE)
            return _answer(await run_in_threadpool(_export, inbox, bytes(body), kind, packing), kind)
        except Unauthenticated as error:
            return _refusal(HTTPStatus.UNAUTHORIZED, str(error), kind, {"WWW-Authenticate": "Bearer"})
        except Unavailable as error:
            return _refusal(
                HTTPStatus.SERVICE_UNAVAILABLE, str(error), kind, {"Retry-After": str(RETRY_SECONDS)}
            )
        except LimitExceeded as error:
            inbox.bad_requests += 1
            return _refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, str(error), kind)
        except _MALFORMED:
            inbox.bad_requests += 1
            return _refusal(HTTPStatus.BAD_REQUEST, "this is not an ExportLogsServiceRequest", kind)

    return Starlette(routes=[Route("/v1/logs", export, methods=["POST"])])


def _export(inbox: Inbox, body: bytes, kind: str, packing: str) -> Message:
    if packing == "gzip":
        body = gzip.GzipFile(fileobj=io.BytesIO(body)).read(MAX_REQUEST_BYTES + 1)
        if len(body) > MAX_REQUEST_BYTES:
            raise LimitExceeded(_TOO_LARGE)
    if kind == _PROTOBUF:
        return inbox.export(ExportLogsServiceRequest.FromString(body), len(body))
    # OTLP writes trace ids in hex, which this reads as base 64. They are not used.
    return inbox.export(
        json_format.Parse(body, ExportLogsServiceRequest(), ignore_unknown_fields=True), len(body)
    )


def _answer(
    message: Message, kind: str, status: int = HTTPStatus.OK, headers: dict[str, str] | None = None
) -> Response:
    if kind == _JSON:
        return Response(json_format.MessageToJson(message), status, headers, _JSON)
    return Response(message.SerializeToString(), status, headers, _PROTOBUF)


def _refusal(status: int, problem: str, kind: str, headers: dict[str, str] | None = None) -> Response:
    return _answer(status_pb2.Status(message=problem), kind, status, headers)
