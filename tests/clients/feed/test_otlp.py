"""`reverie feed otlp://`, with the OpenTelemetry SDK's own exporters."""

import gzip
import json
import logging
import re
import signal
import subprocess
import tracemalloc
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import grpc
import otlp
import pytest
from feeds import Live
from google.rpc import error_details_pb2, status_pb2
from grpc_status import rpc_status
from opentelemetry.context import get_current
from opentelemetry.exporter.otlp.proto.grpc.log_exporter import OTLPLogExporter as GrpcExporter
from opentelemetry.exporter.otlp.proto.grpc.metric_exporter import OTLPMetricExporter as GrpcMetrics
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter as GrpcSpans
from opentelemetry.exporter.otlp.proto.http.log_exporter import OTLPLogExporter as HttpExporter
from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter as HttpMetrics
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter as HttpSpans
from opentelemetry.logs import SeverityNumber
from opentelemetry.proto.collector.logs.v1 import logs_service_pb2, logs_service_pb2_grpc
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import BatchLogRecordProcessor
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import SpanKind
from otlp import NINE_O_CLOCK, rows_of
from processes import wait_until

from reverie.clients.blocks import MAX_EXPORT_BYTES, NetworkOptions
from reverie.clients.feed.input import History
from reverie.clients.feed.messages import message_input
from reverie.clients.feed.options import InputOptions
from reverie.clients.sources.otlp import inbox, receiver
from reverie.protos.access import ensure_token


def addresses(message):
    return re.search(r"gRPC at (\S+), and at (\S+)", message).groups()


def send(exporter, service, bodies, **record):
    provider = LoggerProvider(Resource({"service.name": service}), shutdown_on_exit=False)
    provider.add_log_record_processor(BatchLogRecordProcessor(exporter))
    for at, body in enumerate(bodies):
        provider.get_logger("test").emit(body=body, **{"timestamp": (NINE_O_CLOCK + at) * 10**9} | record)
    provider.shutdown()


def request_of(*bodies):
    request = logs_service_pb2.ExportLogsServiceRequest()
    records = request.resource_logs.add().scope_logs.add().log_records
    for body in bodies:
        records.add().body.string_value = body
    return request


def post(url, body, token, **headers):
    headers = {"Content-Type": "application/x-protobuf", "Authorization": f"Bearer {token}"} | headers
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        return opener.open(urllib.request.Request(url, body, headers), timeout=60)
    except urllib.error.HTTPError as error:
        return error


def export(address, request, token):
    with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
        stub = logs_service_pb2_grpc.LogsServiceStub(channel)
        return stub.Export(request, metadata=[("authorization", f"Bearer {token}")], timeout=60)


@pytest.fixture(autouse=True)
def _plain_exporters(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for variable in "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE":  # they would count before a test's certificate
        monkeypatch.delenv(variable, raising=False)


def test_what_the_sdk_was_told_is_stored_survives_a_kill(data_dir, reverie, caplog):
    with Live("otlp://127.0.0.1:0", "-s", "shop") as live:
        address, url = addresses(live.said("Receiving OTLP"))
        headers = {"authorization": f"Bearer {ensure_token(data_dir)}"}
        paid = [f"order {number} paid with password=hunter{number}" for number in range(3)]
        send(GrpcExporter(address, True, headers=headers), "cart", paid, severity_number=SeverityNumber.INFO)
        failed = {"severity_number": SeverityNumber.ERROR, "attributes": {"duration_ms": 12}}
        send(HttpExporter(url, headers=headers), "bank", ["card 77 was declined"], **failed)
        rows = live.rows(4)
        assert export(address, request_of(" "), ensure_token(data_dir)).partial_success.rejected_log_records
        live.stop(signal.SIGKILL)
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]
    assert [row["source"] for row in rows] == ["cart"] * 3 + ["bank"]
    assert [row["time"][:19] for row in rows[1:3]] == ["2026-03-02T09:00:01", "2026-03-02T09:00:02"]
    assert len({row["token"] for row in rows[:3]}) == 1 and "hunter" not in json.dumps(rows)
    assert "ERROR" in rows[3]["token"]
    assert reverie("inspect", "shop", "--json").rows[0]["tokens"] == 4


def test_other_machines_are_answered_only_over_tls(feed, data_dir):
    assert "--tls-cert" in feed("otlp://0.0.0.0:0").err
    subject = "-subj", "/CN=localhost", "-addext", "subjectAltName=IP:127.0.0.1"
    make = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem"
    subprocess.run([*make.split(), *subject], check=True, capture_output=True)
    with Live("otlp://127.0.0.1:0", "--tls-cert", "cert.pem", "--tls-key", "key.pem") as live:
        address, url = addresses(live.said("Receiving OTLP"))
        headers = {"authorization": f"Bearer {ensure_token(data_dir)}"}
        credentials = grpc.ssl_channel_credentials(Path("cert.pem").read_bytes())
        send(GrpcExporter(address, False, credentials, headers), "a", ["one"])
        send(HttpExporter(url, "cert.pem", headers=headers), "b", ["two"])
        assert [row["source"] for row in live.rows(2)] == ["a", "b"]
        assert live.stop().status == 0


class Sender:
    """Takes what the SDK has made, and exports it when the test says, to whichever feed runs by then."""

    def __init__(self, service):
        resource, self.spans = Resource({"service.name": service}), InMemorySpanExporter()
        tracers, self.metrics = (
            TracerProvider(resource=resource, shutdown_on_exit=False),
            InMemoryMetricReader(),
        )
        tracers.add_span_processor(SimpleSpanProcessor(self.spans))
        self.span = tracers.get_tracer("test").start_as_current_span
        self.meter = MeterProvider([self.metrics], resource, shutdown_on_exit=False).get_meter("test")


def test_the_sdks_spans_are_held_through_a_kill_and_joined_by_the_next_feed(data_dir, caplog):
    web, stock, arguments = Sender("web"), Sender("stock"), ("otlp://127.0.0.1:0", "-s", "shop")
    with web.span("POST /pay", kind=SpanKind.SERVER) as entry, web.span("GET", kind=SpanKind.CLIENT):
        context = get_current()
        with stock.span("GET /items", kind=SpanKind.SERVER):
            stock.meter.create_counter("sold").add(3, {"shelf": "top"})
    call, paid = web.spans.get_finished_spans()

    with Live(*arguments) as live:
        address, url = addresses(live.said("Receiving OTLP"))
        headers = {"authorization": f"Bearer {ensure_token(data_dir)}"}
        GrpcSpans(address, True, headers=headers).export([call])
        HttpMetrics(url.replace("logs", "metrics"), headers=headers).export(stock.metrics.get_metrics_data())
        send(
            GrpcExporter(address, True, headers=headers),
            "web",
            ["asking"],
            context=context,
            timestamp=call.start_time,
        )
        live.stop(signal.SIGKILL)
    with Live(*arguments) as live:
        assert "3 events" in live.said("Going on")
        address, url = addresses(live.said("Receiving OTLP"))
        HttpSpans(url.replace("logs", "traces"), headers=headers).export(
            [paid, *stock.spans.get_finished_spans()]
        )
        GrpcMetrics(address, True, headers=headers).export(stock.metrics.get_metrics_data())
        rows = live.stop().rows
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]
    key = f"{entry.context.trace_id:032x}/{entry.context.span_id:016x}"
    assert [row["token"] for row in rows if row["key"] == key][:3] == ["asking", "GET stock", "POST /pay"]
    assert [row["token"] for row in rows[-2:]] == ["sold{shelf=top}"] * 2 and len(rows) == 8


class Receiving:
    """A receiver whose commits the test makes."""

    def __init__(self, data_dir):
        options, said = InputOptions(network=NetworkOptions(data_dir)), []
        self.input = message_input("otlp://127.0.0.1:0", options, {})
        self._blocks = self.input.read(History(), said.append)
        next(self._blocks)
        (self.address, self.url), self.token = addresses(said[0]), ensure_token(data_dir)

    def take(self):
        return next(block for block in self._blocks if block.idle_at is None)

    def answer(self, send, *arguments, **headers):
        """Commits whatever comes of a request, and returns its answer and its events."""
        rows = []
        with ThreadPoolExecutor() as pool:
            answer = pool.submit(send, *arguments, **headers)
            while not wait([answer], 0.005).done:
                if (block := next(self._blocks)).on_commit:
                    block.on_commit()
                rows += rows_of(block.events)
        return answer.result(), rows


@pytest.fixture
def receiving(data_dir, monkeypatch):
    monkeypatch.setattr(receiver, "_POLL_SECONDS", 0.01)
    yield (made := Receiving(data_dir))
    made.input.close()


def test_it_answers_after_the_commit_and_pushes_back_until_then(receiving, monkeypatch):
    monkeypatch.setattr(inbox, "MAX_WAITING_REQUESTS", 1)
    with ThreadPoolExecutor() as pool:
        first = pool.submit(export, receiving.address, request_of("one", ""), receiving.token)
        block = receiving.take()
        with pytest.raises(grpc.RpcError) as refused:
            export(receiving.address, request_of("two"), receiving.token)
        assert refused.value.code() == grpc.StatusCode.UNAVAILABLE
        assert rpc_status.from_call(refused.value).details[0].Is(error_details_pb2.RetryInfo.DESCRIPTOR)
        answer = post(receiving.url, request_of("two").SerializeToString(), receiving.token)
        assert (answer.status, answer.headers["Retry-After"]) == (503, "1")
        assert list(block.events.tokens) == ["one"] and not first.done()
        block.on_commit()
        assert first.result().partial_success.rejected_log_records == 1


def test_requests_that_wait_together_are_learned_oldest_first(receiving):
    with ThreadPoolExecutor() as pool:
        for count, (body, time) in enumerate([("later", 2), ("earlier", 1)], 1):
            request = request_of(body)
            request.resource_logs[0].scope_logs[0].log_records[0].time_unix_nano = time * 10**9
            pool.submit(export, receiving.address, request, receiving.token)
            wait_until(lambda count=count: receiving.input._messages._inbox._queue.qsize() == count)
        (block := receiving.take()).on_commit()
    assert [block.quote(row["line"], row["time"]).text for row in rows_of(block.events)] == [
        "earlier",
        "later",
    ]


def test_a_request_that_is_never_committed_is_told_to_come_again(receiving):
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(post, receiving.url, request_of("one").SerializeToString(), receiving.token)
        receiving.take()
        receiving.input.close()
        assert answer.result().status == 503


def test_json_is_read_with_its_structures_and_numbers(receiving):
    body = {"kvlistValue": {"values": [{"key": "msg", "value": {"stringValue": "paid"}}]}}
    logs = otlp.request("Logs", "a", [otlp.record("", 0, more={"body": body, "next": 1}, bytes=91)])
    headers = {"Content-Type": "application/json", "Content-Encoding": "gzip"}
    packed = gzip.compress(json.dumps(logs).encode())
    answer, [row] = receiving.answer(post, receiving.url, packed, receiving.token, **headers)
    assert json.load(answer) == {} and (row["token"], row["time"], row["size_bytes"]) == (
        "paid",
        NINE_O_CLOCK,
        91,
    )

    spans = otlp.request("Spans", "a", [otlp.span("whole", 1, 0, 0, 1), otlp.span("no id", 0, 0, 0, 1)])
    packed, url = gzip.compress(json.dumps(spans).encode()), receiving.url.replace("logs", "traces")
    answer, [row] = receiving.answer(post, url, packed, receiving.token, **headers)
    assert json.load(answer)["partialSuccess"]["rejectedSpans"] == "1" and row["token"] == "whole"


def test_one_bad_record_costs_no_other(receiving):
    body = request_of("caf@ shut", "cut short", "fine").SerializeToString().replace(b"@", b"\xe9")
    body = body.replace(b"\x2a\x0b\x0a\x09cut", b"\x2a\x7f\x0a\x09cut")  # its body runs past its end
    answer, rows = receiving.answer(post, receiving.url, body, receiving.token)
    response = logs_service_pb2.ExportLogsServiceResponse.FromString(answer.read())
    assert [row["token"][-4:] for row in rows] == ["shut", "fine"]
    assert response.partial_success.rejected_log_records == 1


def sized(number, content):
    """A field of a protobuf message, with its size in four bytes."""
    size = bytes(len(content) >> shift & 0x7F | 0x80 * (shift < 21) for shift in (0, 7, 14, 21))
    return bytes([number << 3 | 2]) + size + content


def test_a_small_request_that_unpacks_to_millions_of_parts_takes_little_memory(receiving):
    empty_records, empty_attributes = b"\x12\0" * 4_000_000, sized(2, b"\x32\0" * 4_000_000)
    empty_items = sized(2, sized(5, sized(5, b"\x0a\0" * 4_000_000)))
    for records, status in (empty_records, 413), (empty_attributes, 200), (empty_items, 200):
        packed = gzip.compress(body := sized(1, sized(2, records)))
        tracemalloc.start()
        answer, _ = receiving.answer(
            post, receiving.url, packed, receiving.token, **{"Content-Encoding": "gzip"}
        )
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert answer.status == status and peak_bytes < MAX_EXPORT_BYTES + 3 * len(body)


def test_bad_requests_are_refused_counted_and_stop_nothing(receiving):
    good, url, token = request_of("one").SerializeToString(), receiving.url, receiving.token
    zipped = {"Content-Encoding": "gzip"}
    cases = [
        (401, good, "wrong", {}),
        (400, b"\xff\xff", token, {}),
        (400, good, token, zipped),
        (413, gzip.compress(bytes(MAX_EXPORT_BYTES + 1), 1), token, zipped),
        (415, good, token, {"Content-Type": "text/plain"}),
    ]
    for status, body, given, headers in cases:
        answer, _ = receiving.answer(post, url, body, given, **headers)
        assert answer.status == status and status_pb2.Status.FromString(answer.read()).message
    answer, _ = receiving.answer(
        post, url, b'{"resourceLogs": [', token, **{"Content-Type": "application/json"}
    )
    assert answer.status == 400 and json.load(answer)["message"]
    with pytest.raises(grpc.RpcError) as refused:
        export(receiving.address, request_of("one"), "wrong")
    assert refused.value.code() == grpc.StatusCode.UNAUTHENTICATED
    assert receiving.input.notes == ["Refused 4 requests as malformed or too big."]
    assert receiving.answer(post, url, b"", token)[0].status == 200
