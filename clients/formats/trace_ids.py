"""Finds the id of the distributed trace that a raw line belongs to."""

import re

# By its name, in W3C's `traceparent`, or in the brackets of Spring Boot's header, before a span's id.
_TRACE_ID = re.compile(
    r"""(?i)(?:trace[_. -]?id|\btrace|@tr)\\?["']?\s?[=:]\s?\\?["']?(?:root=|projects/[\w-]+/traces/)?"""
    r"([0-9a-f][0-9a-f-]{14,38}[0-9a-f])\b"
    r"|\b00-([0-9a-f]{32})-[0-9a-f]{16}-|[\[,]([0-9a-f]{32})[,-][0-9a-f]{16}[\],]"
)


def trace_id_in(line: str) -> str:
    """Empty if it has none. Give it the line as it is shown, so that what is masked stays so."""
    found = _TRACE_ID.search(line)
    trace = found[found.lastindex or 0] if found else ""
    return trace if trace.strip("0") else ""  # zeros stand for no trace
