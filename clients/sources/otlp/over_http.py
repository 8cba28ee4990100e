"""OTLP/HTTP, in protobuf or JSON."""

import gzip
import io
import zlib
from functools import partial
from http import HTTPStatus

from google.protobuf import json_format
from google.protobuf.message import Message
from google.rpc import status_pb2
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from reverie.clients.blocks import MAX_EXPORT_BYTES, Signal
from reverie.clients.sources.otlp.inbox import RETRY_SECONDS, Inbox
from reverie.protos.errors import Unauthenticated, Unavailable
from reverie.substrate.errors import InvalidInput, LimitExceeded

_PROTOBUF, _JSON = "application/x-protobuf", "application/json"


def http_app(inbox: Inbox) -> Starlette:
    async def export(signal: Signal, request: Request) -> Response:
        kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
        packing = request.headers.get("content-encoding", "identity").lower()
        try:
            inbox.check_token(request.headers.get("authorization", ""))
            if kind not in (_PROTOBUF, _JSON) or packing not in ("identity", "gzip"):
                return _refusal(
                    HTTPStatus.UNSUPPORTED_MEDIA_TYPE, f"send {_PROTOBUF} or {_JSON}, plain or gzipped", kind
                )
            body = io.BytesIO()
            async for part in request.stream():
                body.write(part)
                if body.tell() > MAX_EXPORT_BYTES:
                    break
            unpack = partial(_unpacked, body, packing)
            return _answer(await run_in_threadpool(inbox.export, signal, unpack, kind == _JSON), kind)
        except Unauthenticated as error:
            return _refusal(HTTPStatus.UNAUTHORIZED, str(error), kind, {"WWW-Authenticate": "Bearer"})
        except Unavailable as error:
            return _refusal(
                HTTPStatus.SERVICE_UNAVAILABLE, str(error), kind, {"Retry-After": str(RETRY_SECONDS)}
            )
        except LimitExceeded as error:
            return _refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, str(error), kind)
        except (InvalidInput, ClientDisconnect) as error:
            return _refusal(HTTPStatus.BAD_REQUEST, str(error), kind)

    return Starlette(
        routes=[Route(f"/v1/{each.name.lower()}", partial(export, each), methods=["POST"]) for each in Signal]
    )


def _unpacked(body: io.BytesIO, packing: str) -> bytes:
    data = body.getvalue()
    if packing == "gzip" and len(data) <= MAX_EXPORT_BYTES:
        try:
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_EXPORT_BYTES + 1)
        except (gzip.BadGzipFile, EOFError, zlib.error):
            raise InvalidInput("this is not gzipped, or not whole") from None
    if len(data) > MAX_EXPORT_BYTES:
        raise LimitExceeded(f"a request may have at most {MAX_EXPORT_BYTES >> 20} MB")
    return data


def _answer(
    message: Message, kind: str, status: int = HTTPStatus.OK, headers: dict[str, str] | None = None
) -> Response:
    if kind == _JSON:
        return Response(json_format.MessageToJson(message), status, headers, _JSON)
    return Response(message.SerializeToString(), status, headers, _PROTOBUF)


def _refusal(status: int, problem: str, kind: str, headers: dict[str, str] | None = None) -> Response:
    return _answer(status_pb2.Status(message=problem), kind, status, headers)
