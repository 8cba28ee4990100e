"""OTLP's two encodings, and the event that each span, log record and data point gives."""

import base64
import json
import random
import re

import pytest
from google.protobuf import json_format
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData
from otlp import attributes, lines, nanoseconds, record, request, rows_of, span

from reverie.clients.blocks import Signal
from reverie.clients.formats.choice import text_format
from reverie.clients.formats.otlp.telemetry import Telemetry, contents_of
from reverie.clients.formats.otlp.transcoding import transcode
from reverie.clients.formats.otlp.wire import Parts
from reverie.substrate import InvalidInput

SPAN = span("GET /a", 2, 7, 1, 2.5, 2, more={"status": {"code": 2}, "flags": 768}, n=-5, x=1e-7, ok=True)


def cut(text, masks=()):
    text = text if isinstance(text, bytes) else text.encode()
    return text_format("log", masks).for_file(b"", None).cut(text, 1, hold=False, final=True)


def events(*requests):
    return list(rows_of(cut(lines(*requests)).events))


def as_protobuf(given, kind):
    """By the protobuf library, which wants its ids in base 64."""

    def in_base_64(match):
        return match[1] + base64.b64encode(bytes.fromhex(match[2])).decode()

    return json_format.Parse(re.sub(r'(Id": ")([0-9a-f]+)', in_base_64, json.dumps(given)), kind())


def transcoded(text, signal, kind):
    entries, _ = transcode(text.encode()).requests.repeated(signal)
    data = kind()
    for entry in entries.texts():
        getattr(data, kind.DESCRIPTOR.fields[0].name).add().ParseFromString(entry)
    return data


def any_value(dice, depth=0):
    text = "".join(dice.choices('a "\\/\n\té€😀{]\0', k=dice.randrange(6)))
    choices = [
        {"stringValue": text},
        {"intValue": str(dice.randrange(-(2**63), 2**63))},
        {"intValue": dice.randrange(-99, 99)},
        {"doubleValue": dice.choice([dice.gauss(0, 1) * 10 ** dice.randrange(-30, 30), "-Infinity", 3])},
        {"boolValue": dice.random() < 0.5},
        {"bytesValue": base64.b64encode(dice.randbytes(dice.randrange(7))).decode()},
    ]
    if depth < 3 and dice.random() < 0.4:
        inner = [any_value(dice, depth + 1) for _ in range(dice.randrange(3))]
        pairs = [{"key": text, "value": each} for each in inner]
        return dice.choice([{"arrayValue": {"values": inner}}, {"kvlistValue": {"values": pairs}}])
    return dice.choice(choices)


def test_json_gives_what_the_protobuf_library_makes_of_it():
    dice = random.Random(1)
    given = request("Logs", "a", [record("", 1, 5, more={"body": any_value(dice)}) for _ in range(100)])
    for spelling in {}, {"ensure_ascii": False, "indent": 2}, {"separators": (",", ":")}:
        assert transcoded(json.dumps(given, **spelling), Signal.LOGS, LogsData) == as_protobuf(
            given, LogsData
        )


def test_each_spelling_of_a_span_is_the_same_span():
    given = request("Spans", "a", [SPAN])
    expected, text = as_protobuf(given, TracesData), json.dumps(given)
    spellings = [
        json_format.MessageToJson(expected),  # with base 64, and enums by name
        json_format.MessageToJson(expected, preserving_proto_field_name=True),
        re.sub(r'"(\d{19})"', r"\1", text),
        text.replace('"kind"', '"next": {"name": "b", "spans": [[1], {}, "}"]}, "links": null, "kind"'),
    ]
    assert [transcoded(each, Signal.TRACES, TracesData) for each in spellings] == [expected] * 4


def test_damage_costs_only_its_own_line():
    whole = lines(request("Logs", "a", [record("one", 1)]))
    for size in range(1, len(whole) - 1):
        read = cut(f"{whole}{whole[:size]}\n{whole}").events
        assert read.line_numbers.tolist() == [1, 3], whole[:size]


def test_a_log_that_holds_a_request_stays_a_log():
    chosen, dump = text_format("log").for_file(b"", None), lines(request("Logs", "a", [record("one", 1)]))
    texts = "INFO sending\n", dump, "INFO sent\n"
    assert [chosen.cut(text.encode(), 1, False).events.tokens[0] for text in texts][-1] == "INFO sent"
    assert list(cut(dump[99:] + dump).events.tokens) == ["one"]


def test_no_bytes_make_a_reader_fail():
    dice, telemetry = random.Random(2), Telemetry(text_format("log"))
    logs = request("Logs", "a", [record("one", 1, 2, more={"body": any_value(dice)}, a="b")] * 2)
    point = {"count": "1", "sum": 1.0, "attributes": attributes({"a": 1})}
    metrics = request("Metrics", "a", [{"name": "m", "histogram": {"dataPoints": [point] * 2}}])
    for signal, given in zip(Signal, (logs, request("Spans", "a", [SPAN] * 2), metrics), strict=True):
        text = json.dumps(given).encode()
        for sound in [text, transcode(text).requests.raw] * 40:
            damaged = bytearray(sound)
            for _ in range(dice.randrange(1, 4)):
                damaged[dice.randrange(len(damaged))] = dice.choice([dice.randrange(256), *b'"\\{}[]\0'])
            requests = transcode(bytes(damaged)).requests if sound is text else Parts.of([bytes(damaged)])
            try:
                contents = contents_of(requests, signal, signal)
            except InvalidInput:
                continue
            for made, rejected in telemetry.pieces(contents, contents.requests + 1):
                assert len(made) + len(rejected) <= len(contents.records)
                for row in rows_of(made):
                    telemetry.quotes(row["line"], row.get("time"))


def test_a_record_needs_no_body_and_survives_a_bad_byte():
    failure = {"exception.type": "KeyError", "exception.message": "no such card"}
    named = [{"eventName": name} for name in ("cart.opened", "cart.closed")]
    records = [record("caf@ shut", 1), *(record("done", 2, more=each) for each in named)]
    records += [record("", 3, more=named[0]), record("", 4, **failure), record("", 5)]
    text = lines(request("Logs", "a", records)).encode().replace(b"@", b"\xe9")
    first, opened, closed, bare, failed = cut(text).events.tokens
    assert first.startswith("caf") and first.endswith("shut")
    assert (opened, closed, bare) == ("cart.opened: done", "cart.closed: done", "cart.opened")
    assert failed.startswith("KeyError: no such card")


def test_a_long_stack_trace_hides_neither_the_level_nor_the_exception():
    trace = (
        "Traceback (most recent call last):\n"
        + '  File "a.py", line 1, in f\n    g()\n' * 999
        + "KeyError: 5"
    )
    failed = record("failed", 1, more={"severityNumber": 17}, exception__stacktrace=trace)
    [event] = events(request("Logs", "a", [failed]))
    assert (event["token"], event["level"]) == ("ERROR failed ⏎ KeyError", "error")


@pytest.mark.parametrize(
    ("name", "kind", "own", "token", "route"),
    [
        ("GET", 3, {"url.full": "https://bob:pw@members:8080/m/7?a=b"}, "GET members", None),
        ("GET", 3, {"server.address": "stock-7f8d7d756d-k7b9j.shop"}, "GET stock.shop", None),
        ("GET", 3, {"server.address": "db-2", "peer.service": "ledger"}, "GET ledger", None),
        ("SELECT", 3, {"net.peer.name": "10.0.0.7", "db.system": "mysql"}, "SELECT mysql", None),
        (
            "GET",
            2,
            {"http.route": "/v2/users/:id", "url.path": "/v2/users/7"},
            "GET /v2/users/:id",
            "/v2/users/:id",
        ),
        ("GET", 2, {"http.target": "/users/7?q=1"}, "GET /users/<*>", "/users/<*>"),
        ("GET", 2, {"url.path": "/wp.php", "http.status_code": 404}, "GET", "/wp.php"),
        ("GET /users/7?q=1", 2, {}, "GET /users/<*>", "/users/<*>"),
        ("check eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiJhIn0.plumjamplumjam", 1, {}, "check <*>", None),
        ("shop.Cart/Add", 2, {}, "shop.Cart/Add", "shop.Cart/Add"),
        ("put s3 4d2a46c7-71cb-4cf1-b5bb-b68406d9da6f", 1, {}, "put s3 <*>", None),
    ],
)
def test_a_spans_token_is_its_operation(name, kind, own, token, route):
    [event] = events(request("Spans", "a", [span(name, 1, 0, 0, 1, kind, **own)]))
    assert (event["token"], event.get("route")) == (token, route)


@pytest.mark.parametrize(
    ("code", "own", "level", "status"),
    [
        (0, {}, "info", None),
        (2, {}, "error", None),
        (2, {"http.status_code": 404}, "info", "404"),
        (0, {"http.response.status_code": 503}, "error", "503"),
        (2, {"rpc.grpc.status_code": 7}, "info", "403"),
        (2, {"rpc.response.status_code": "UNAVAILABLE", "http.status_code": 200}, "error", "503"),
    ],
)
def test_a_span_fails_by_its_status_but_not_by_a_callers_mistake(code, own, level, status):
    [event] = events(
        request("Spans", "a", [span("a", 1, 0, 0, 1, 3, more={"status": {"code": code}}, **own)])
    )
    assert (event["level"], event.get("status")) == (level, status)


def test_resources_and_attributes_with_few_values_give_categories():
    resource = {
        "service.namespace": "shop",
        "k8s.pod.name": "cart-0",
        "service.version": "1.2",
        "cloud.region": "eu",
    }
    spans = [
        span("a", 1, 0, 0, 1, app__tenant_id=7, plan="gold", basket=f"b{at}", db__user="x")
        for at in range(200)
    ]
    event = events(request("Spans", "cart", spans, **resource))[0]
    wanted = {"service": "shop/cart", "instance": "cart-0", "version": "1.2", "region": "eu", "tenant": "7"}
    assert event.items() >= (wanted | {"plan": "gold"}).items() and not event.keys() & {"basket", "db_user"}


def test_secrets_reach_no_event_and_no_quote():
    leak, failure = "password=plumjam", {"exception.type": "E", "exception.message": "token=plumjam PRIVATE"}
    more = {"events": [{"name": "exception", "attributes": attributes(failure)}]}
    own = {"url.path": "/token/plumjam", "tenant": leak, "api_key": "plumjam", "plan": leak}
    point = {"asInt": "1", "attributes": attributes({"secret": "plumjam", "who": "plumjam@example.com"})}
    requests = (
        request("Spans", leak, [span(f"log in {leak}", 1, 0, 0, 1, 2, more=more, plan="PRIVATE")]),
        request("Spans", "a", [span("GET", 1, 0, 0, 1, 2, **own)], host__name=leak),
        request("Logs", "a", [record(leak, 1, 1, more={"eventName": leak}, **failure, **own)]),
        request("Metrics", "a", [{"name": "m", "gauge": {"dataPoints": [point]}}]),
    )
    made = cut(lines(*requests), masks=["PRIVATE"])
    rows = list(rows_of(made.events))
    shown = str([rows, [made.quote(row["line"], row.get("time")) for row in rows]])
    assert len(rows) == 4 and "plumjam" not in shown and "PRIVATE" not in shown


def test_a_quote_is_found_by_its_line_and_time():
    failure = {"exception.type": "OSError", "exception.message": "disk full"}
    more = {"status": {"code": 2}, "events": [{"attributes": attributes(failure)}]}
    records = [record("first", 1), record("write 7 failed", 1, 2, 9, {"severityNumber": 17}, **failure)]
    spans = [span("PUT /a", 2, 0, 0.75, 1, 2, 9, more, http__status_code=500)]
    made = cut(lines(request("Logs", "a", records, host__name="web1"), request("Spans", "a", spans)))
    assert [made.quote(row["line"], row["time"]) for row in rows_of(made.events)] == [
        ("first (on web1)", ""),
        ("ERROR write 7 failed: OSError: disk full (on web1)", f"{9:032x}"),
        ("PUT /a, 250.0 ms, status 500, OSError: disk full", f"{9:032x}"),
    ]
    assert made.quote(3, made.events.times[0]) is None


def readings(kind, points, unit="", **about):
    """Each point is a request of its own, as they are exported."""
    metrics = [{"name": "m", "unit": unit, kind: about | {"dataPoints": [each]}} for each in points]
    found = events(*(request("Metrics", "a", [each]) for each in metrics))
    names = "value", "value_total", "duration_seconds", "level", "span"
    return [{name: each[name] for name in names if name in each} for each in found]


def point(start, time, **fields):
    return {"startTimeUnixNano": nanoseconds(start), "timeUnixNano": nanoseconds(time)} | fields


def test_gauges_and_sums_give_one_number_each():
    points = [point(0, 10, asInt="0"), point(10, 20, asDouble=5.0), point(20, 30, asInt="9", flags=1)]
    for kind, about in ("gauge", {}), ("sum", {"aggregationTemporality": 2}):
        assert readings(kind, points, **about) == [{"value": 0}, {"value": 5}, {}]
    assert readings("sum", points, aggregationTemporality=2, isMonotonic=True)[1] == {"value_total": 5}
    assert readings("sum", points, aggregationTemporality=1, isMonotonic=True)[1] == {"value": 0.5}
    unstarted = [each | {"startTimeUnixNano": 0} for each in points]
    assert readings("sum", unstarted, aggregationTemporality=1, isMonotonic=True) == [{}, {"value": 0.5}, {}]


@pytest.mark.parametrize("kind", ["histogram", "exponentialHistogram", "summary"])
def test_a_distribution_gives_the_mean_of_its_interval(kind):
    sums = [(0, 10, 2, 100), (0, 20, 4, 600), (0, 20, 4, 600), (0, 30, 4, 600), (35, 40, 8, 1000)]
    points = [point(start, time, count=str(count), sum=total) for start, time, count, total in sums]
    means = [{}, {"duration_seconds": 0.25}, {}, {}, {"duration_seconds": 0.125}]
    assert readings(kind, points, "ms", aggregationTemporality=2) == [m | {"level": "debug"} for m in means]
    if kind != "summary":
        assert readings(kind, points[:2], "By", aggregationTemporality=1) == [{"value": 50}, {"value": 150}]


def test_a_series_is_named_by_what_sets_it_apart():
    def counted(count, **own):
        return point(0, 1, asInt=count, attributes=attributes(own))

    points = [counted(2, url__scheme=scheme, state="used", area="heap") for scheme in ("http", "https")]
    metric = {"name": "memory", "sum": {"dataPoints": [*points, counted(1)]}}
    found = [(each["token"], each["value"]) for each in events(request("Metrics", "a", [metric]))]
    assert found == [("memory{area=heap, state=used}", 4), ("memory", 1)]


@pytest.mark.parametrize(
    "respell",
    [
        lambda text: text.replace("scopeSpans", "instrumentationLibrarySpans"),
        lambda text: text.replace("resourceSpans", "batches"),
        lambda text: json.dumps(json.loads(text)["resourceSpans"][0]),
        lambda text: f'{{"result":{text}}}',
        lambda text: re.sub(
            r'(?<=UnixNano": )"(\d+)"',
            lambda time: json.dumps({"low": int(time[1]) % 2**32, "high": int(time[1]) >> 32}),
            text,
        ),
    ],
    ids=["before scopes", "Tempo", "Java's logging exporter", "Jaeger", "Node's two halves"],
)
def test_the_dialects_of_json_give_the_same_events(respell):
    text = json.dumps(request("Spans", "a", [SPAN]))
    assert respell(text) != text
    assert list(rows_of(cut(respell(text) + "\n").events)) == list(rows_of(cut(text + "\n").events)) != []


def test_a_resource_with_no_service_is_named_after_its_workload():
    given = request("Logs", "unknown_service:java", [record("", 1, 5, **{"event.name": "app.start"})])
    given["resourceLogs"][0]["resource"]["attributes"] += attributes({"k8s.deployment.name": "cart"})
    [row] = events(given)
    assert row["service"] == "cart" and "app.start" in row["token"]


def test_a_failure_is_told_by_its_type_or_by_a_status_with_a_fraction():
    spans = [span("GET", 2, 7, 1, 2, 2, **own) for own in ({"error.type": "IO"}, {"http.status_code": 503.0})]
    assert [row["level"] for row in events(request("Spans", "a", spans))] == ["error", "error"]


def test_a_gauge_has_no_level_beside_a_histogram():
    points = {"dataPoints": [{"timeUnixNano": nanoseconds(1), "count": 1, "sum": 1, "asDouble": 1}]}
    metrics = [{"name": "wait", "unit": "s", "histogram": points}, {"name": "depth", "gauge": points}]
    assert [row.get("level") for row in events(request("Metrics", "a", metrics))] == ["debug", None]
