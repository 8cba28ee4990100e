"""Takes the bodies, times, severities and attributes out of an OTLP request."""

import json
import time
from typing import Any

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest

from reverie.clients.blocks import Messages

MAX_BODY_BYTES = 1 << 20  # as for a line of a file; the rest is cut off
MAX_FIELDS = 64
MAX_SERVICE_CHARACTERS = 200
_UNKNOWN_SERVICE = "unknown_service"  # as OpenTelemetry's own SDKs say
# Severity numbers 1 to 24 are six ranges of four: trace, debug, info, warn, error and fatal.
_LEVELS = [level for level in ("debug", "debug", "info", "warning", "error", "fatal") for _ in range(4)]


def messages_of(request: ExportLogsServiceRequest) -> tuple[Messages, int]:
    """Also counts the records that said nothing, and so were left out."""
    bodies: list[bytes] = []
    sources: list[str] = []
    times, fields, empty, now = [], [], 0, time.time_ns()
    for resource in request.resource_logs:
        names = (
            each.value.string_value for each in resource.resource.attributes if each.key == "service.name"
        )
        service = next(names, "")[:MAX_SERVICE_CHARACTERS] or _UNKNOWN_SERVICE
        for scope in resource.scope_logs:
            for record in scope.log_records:
                body = (
                    record.body.string_value.encode() or _as_text(record.body) or record.event_name.encode()
                )
                own = {
                    each.key: each.value.string_value or _number(each.value)
                    for each in record.attributes[:MAX_FIELDS]
                }
                if not body.strip():
                    empty += 1
                    continue
                if 0 < (severity := record.severity_number) <= len(_LEVELS):
                    own["level"] = _LEVELS[severity - 1]
                elif record.severity_text:
                    own["level"] = record.severity_text
                bodies.append(body[:MAX_BODY_BYTES])
                times.append((record.time_unix_nano or record.observed_time_unix_nano or now) / 1e9)
                fields.append(own)
        sources.extend([service] * (len(fields) - len(sources)))
    return Messages(bodies, sources, times, fields), empty


def _number(value: Any) -> str | float:
    """A value that is not a string. One that is no number either is given as text."""
    kind = value.WhichOneof("value")
    return (
        float(getattr(value, kind))
        if kind in ("int_value", "double_value")
        else _as_text(value).decode(errors="replace")
    )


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
