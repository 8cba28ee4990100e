"""Made-up OTLP requests, as an instrumented shop of three services would send them."""

import json
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf import json_format
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from opentelemetry.proto.trace.v1.trace_pb2 import Span, TracesData

RECORDS = 512  # in a request, as OpenTelemetry's SDKs send them
_SERVICES = "web", "cart", "stock"
_ROUTES = "/books", "/members", "/loans", "/search", "/returns"
# Making each request would take longer than learning it. So one is made, and these are changed in copies.
_PERIOD = 0x18990000  # the upper half of each time, which counts in periods of 4.3 s
_TRACE, _ITEM = b"\xee" * 8, "987654"


def _set(attributes: Any, values: Any) -> None:
    for key, value in values.items():
        setattr(
            attributes.add(key=key).value, "string_value" if isinstance(value, str) else "int_value", value
        )


def _describe(resource: Any, service: str) -> None:
    _set(
        resource.attributes,
        {"service.name": service, "service.instance.id": f"{service}-1", "service.version": "1.0"},
    )


def _traces() -> TracesData:
    """Each trace has eight spans: in each service a request and a query, and two calls between them."""
    data, random = TracesData(), np.random.default_rng(0)
    spans = [data.resource_spans.add().scope_spans.add().spans for _ in _SERVICES]
    for entry, service in zip(data.resource_spans, _SERVICES, strict=True):
        _describe(entry.resource, service)
    for trace in range(RECORDS // 8):
        route, start = _ROUTES[random.integers(len(_ROUTES))], (_PERIOD << 32) + trace * 60_000_000
        path, http = (
            f"{route}/{_ITEM}{trace}",
            {"http.request.method": "GET", "http.response.status_code": 200},
        )
        for depth in range(len(_SERVICES)):
            served = {
                "http.route": f"{route}/{{id}}",
                "url.path": path,
                "url.scheme": "http",
                "client.port": 30_000 + trace,
            }
            served |= {
                "client.address": "10.0.0.7",
                "user_agent.original": "shop/1.0",
                "tenant": f"t{trace % 9}",
            }
            query = {"db.system.name": "postgresql", "db.query.text": "SELECT * FROM items WHERE id = $1"}
            parts = [
                (f"GET {route}/{{id}}", Span.SPAN_KIND_SERVER, http | served),
                ("SELECT", Span.SPAN_KIND_CLIENT, query | {"server.address": "db"}),
            ]
            for callee in _SERVICES[depth + 1 : depth + 2]:
                parts.append(
                    (
                        "GET",
                        Span.SPAN_KIND_CLIENT,
                        http | {"url.full": f"http://{callee}{path}", "server.address": callee},
                    )
                )
            for at, (name, kind, attributes) in enumerate(parts):
                number, parent = 3 * depth + at + 1, 3 * depth + (at > 0)
                span = spans[depth].add(
                    name=name, kind=kind, trace_id=_TRACE + trace.to_bytes(8), span_id=number.to_bytes(8)
                )
                span.parent_span_id = parent.to_bytes(8) if parent else b""
                span.start_time_unix_nano = start + number * 1_000_000
                lasts = 0.5 if at == 1 else 40 - 4 * number
                span.end_time_unix_nano = span.start_time_unix_nano + int((lasts + random.random()) * 1e6)
                _set(span.attributes, attributes)
    return data


def _logs() -> LogsData:
    data, random = LogsData(), np.random.default_rng(0)
    _describe((entry := data.resource_logs.add()).resource, _SERVICES[0])
    records = entry.scope_logs.add().log_records
    for at in range(RECORDS):
        record = records.add(time_unix_nano=(_PERIOD << 32) + at * 8_000_000, severity_number=9)
        record.body.string_value = (
            f"{_ROUTES[random.integers(len(_ROUTES))][1:]} {_ITEM}{at} sent in {at % 97} ms"
        )
        _set(record.attributes, {"tenant": f"t{at % 9}", "code.function.name": "send"})
    return data


def requests(are_spans: bool, count: int) -> Iterator[bytes]:
    first = (_traces() if are_spans else _logs()).SerializeToString()
    for at in range(count):
        timed = first.replace(struct.pack("<I", _PERIOD), struct.pack("<I", _PERIOD + at))
        yield timed.replace(_TRACE, (at + 1).to_bytes(8)).replace(_ITEM.encode(), b"%06d" % at)


def write_traces(path: Path, count: int) -> None:
    """So many requests, as the Collector's file exporter writes them."""
    data = json_format.MessageToDict(first := _traces(), use_integers_for_enums=True)
    written = [span for entry in data["resourceSpans"] for span in entry["scopeSpans"][0]["spans"]]
    spans = [span for entry in first.resource_spans for span in entry.scope_spans[0].spans]
    for each, span in zip(written, spans, strict=True):
        each.update(
            traceId=span.trace_id.hex(), spanId=span.span_id.hex(), parentSpanId=span.parent_span_id.hex()
        )
        for name in "startTimeUnixNano", "endTimeUnixNano":
            each[name] = f"@{int(each[name]) - (_PERIOD << 32):010}"
    line = json.dumps(data, separators=(",", ":")) + "\n"
    with path.open("w") as file:
        for at in range(count):
            file.write(line.replace("@", str(177_000_000 + at)).replace(_TRACE.hex(), f"{at + 1:016x}"))
