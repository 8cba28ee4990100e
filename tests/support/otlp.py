"""Writes OTLP JSON, and shows the events that a feed made of it."""

import json
import math

from reverie.clients.feed.outlet import Outlet
from reverie.substrate import END

NINE_O_CLOCK = 1_772_442_000


def nanoseconds(seconds):
    return str(NINE_O_CLOCK * 10**9 + round(seconds * 1e9))


def value(item):
    kind = {str: "stringValue", bool: "boolValue", int: "intValue", float: "doubleValue"}[type(item)]
    return {kind: str(item) if kind == "intValue" else item}


def attributes(pairs):
    return [{"key": key.replace("__", "."), "value": value(item)} for key, item in pairs.items()]


def ids(trace, span):
    return {"traceId": f"{trace:032x}", "spanId": f"{span:016x}"}


def span(name, number, parent, start, end, kind=1, trace=1, more=None, **own):
    times = {"startTimeUnixNano": nanoseconds(start), "endTimeUnixNano": nanoseconds(end)}
    links = ids(trace, number) | {"parentSpanId": f"{parent:016x}" if parent else ""}
    return {"name": name, "kind": kind, "attributes": attributes(own)} | times | links | (more or {})


def record(body, time, span=0, trace=1, more=None, **own):
    said = {"body": value(body)} if body else {}
    links = ids(trace, span) if span else {}
    return {"timeUnixNano": nanoseconds(time), "attributes": attributes(own)} | said | links | (more or {})


def request(signal, service, items, **resource):
    """`signal` is Spans, Logs or Metrics."""
    scope = {{"Logs": "logRecords"}.get(signal, signal.lower()): items}
    about = {"attributes": attributes({"service.name": service} | resource)}
    return {f"resource{signal}": [{"resource": about, f"scope{signal}": [scope]}]}


def lines(*requests):
    return "".join(json.dumps(each) + "\n" for each in requests)


def rows_of(events):
    """A dictionary for each, with the attributes that it has."""
    columns = {"token": events.tokens, "key": events.keys, "source": events.sources, "time": events.times}
    for at in range(len(events)):
        row = {
            name: column[at] for name, column in (columns | events.attributes).items() if column is not None
        }
        row = {name: item for name, item in row.items() if item is not None and not _is_nan(item)}
        yield row | {
            "token": "END" if row["token"] is END else row["token"],
            "line": int(events.line_numbers[at]),
        }


def _is_nan(item):
    return isinstance(item, float) and math.isnan(item)


def watch(monkeypatch):
    """A list that gets the rows of all that feeds in this process learn."""
    rows, add = [], Outlet.add

    def watching(self, events, scores):
        rows.extend(rows_of(events))
        add(self, events, scores)

    monkeypatch.setattr(Outlet, "add", watching)
    return rows
