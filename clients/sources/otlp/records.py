"""Takes the bodies, times, severities and attributes out of an OTLP request."""

import json
import time
from itertools import chain
from typing import Any

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest

from reverie.clients.blocks import Messages

MAX_BODY_BYTES = 1 << 20  # as for a line of a file; the rest is cut off
MAX_FIELDS = 64
MAX_SERVICE_CHARACTERS = 200
_UNKNOWN_SERVICE = "unknown_service"  # as OpenTelemetry's own SDKs say
# Severity numbers 1 to 24 are six ranges of four: trace, debug, info, warn, error and fatal.
_LEVELS = [level for level in ("debug", "debug", "info", "warning", "error", "fatal") for _ in range(4)]


def first_time(request: ExportLogsServiceRequest) -> int:
    scopes = (scope for resource in request.resource_logs for scope in resource.scope_logs)
    firsts = (scope.log_records[0] for scope in scopes if scope.log_records)
    return min((each.time_unix_nano or each.observed_time_unix_nano for each in firsts), default=0)


def messages_of(requests: list[ExportLogsServiceRequest]) -> tuple[Messages, list[int]]:
    """Also counts each request's records that said nothing, and so were left out."""
    messages = Messages([], [], [])
    fields = messages.fields = []
    return messages, [
        sum(_add(resource, messages, fields) for resource in request.resource_logs) for request in requests
    ]


def _add(resource: Any, messages: Messages, fields: list[dict[str, str | float]]) -> int:
    names = (each.value.string_value for each in resource.resource.attributes if each.key == "service.name")
    service, empty, now = next(names, "")[:MAX_SERVICE_CHARACTERS] or _UNKNOWN_SERVICE, 0, time.time_ns()
    for record in chain.from_iterable(scope.log_records for scope in resource.scope_logs):
        body = record.body.string_value.encode() or _as_text(record.body) or record.event_name.encode()
        if not body.strip():
            empty += 1
            continue
        own = {}
        for each in record.attributes[:MAX_FIELDS]:
            value = each.value
            own[each.key] = value.string_value or value.int_value or value.double_value or _other(value)
        if 0 < (severity := record.severity_number) <= len(_LEVELS):
            own["level"] = _LEVELS[severity - 1]
        elif record.severity_text:
            own["level"] = record.severity_text
        messages.bodies.append(body[:MAX_BODY_BYTES])
        messages.times.append((record.time_unix_nano or record.observed_time_unix_nano or now) / 1e9)
        fields.append(own)
    messages.sources += [service] * (len(fields) - len(messages.sources))
    return empty


def _other(value: Any) -> str | float:
    """Zero is a number, and all else is given as text."""
    is_number = value.WhichOneof("value") in ("int_value", "double_value")
    return 0.0 if is_number else _as_text(value).decode(errors="replace")


def _as_text(value: Any) -> bytes:
    """Bytes are themselves, and a structure is JSON, which the log format reads."""
    if value.WhichOneof("value") in (None, "string_value", "bytes_value"):
        return bytes(value.bytes_value)
    return json.dumps(_plain(value), ensure_ascii=False).encode()


def _plain(value: Any) -> Any:
    match kind := value.WhichOneof("value"):
        case "kvlist_value":
            return {each.key: _plain(each.value) for each in value.kvlist_value.values}
        case "array_value":
            return [_plain(each) for each in value.array_value.values]
        case "bytes_value":
            return value.bytes_value.decode(errors="replace")
    return getattr(value, kind) if kind else None
