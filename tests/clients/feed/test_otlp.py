"""`reverie feed otlp://`, with the OpenTelemetry SDK's own exporters."""

import gzip
import json
import logging
import re
import signal
import subprocess
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import pytest
from feeds import Live
from google.rpc import error_details_pb2, status_pb2
from grpc_status import rpc_status
from opentelemetry.exporter.otlp.proto.grpc.log_exporter import OTLPLogExporter as GrpcExporter
from opentelemetry.exporter.otlp.proto.http.log_exporter import OTLPLogExporter as HttpExporter
from opentelemetry.logs import SeverityNumber
from opentelemetry.proto.collector.logs.v1 import logs_service_pb2, logs_service_pb2_grpc
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import BatchLogRecordProcessor
from opentelemetry.sdk.resources import Resource
from processes import wait_until

from reverie.clients.blocks import NetworkOptions
from reverie.clients.sources.otlp import inbox
from reverie.clients.sources.otlp.receiver import OtlpReceiver
from reverie.protos.access import ensure_token

NINE_O_CLOCK = 1_772_442_000


def addresses(message):
    return re.search(r"gRPC at (\S+), and at (\S+)", message).groups()


def send(exporter, service, bodies, **record):
    provider = LoggerProvider(Resource({"service.name": service}), shutdown_on_exit=False)
    provider.add_log_record_processor(BatchLogRecordProcessor(exporter))
    for at, body in enumerate(bodies):
        provider.get_logger("test").emit(body=body, timestamp=(NINE_O_CLOCK + at) * 10**9, **record)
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


class Receiving:
    """A receiver whose commits the test makes."""

    def __init__(self, data_dir):
        self.source, said = OtlpReceiver("otlp://127.0.0.1:0", NetworkOptions(data_dir)), []
        self._items = self.source.read(b"", said.append)
        next(self._items)
        (self.address, self.url), self.token = addresses(said[0]), ensure_token(data_dir)

    def take(self):
        return next(item for item in self._items if not isinstance(item, float))


@pytest.fixture
def receiving(data_dir):
    yield (made := Receiving(data_dir))
    made.source.close()


def test_it_answers_after_the_commit_and_pushes_back_until_then(receiving, monkeypatch):
    monkeypatch.setattr(inbox, "MAX_WAITING_REQUESTS", 1)
    with ThreadPoolExecutor() as pool:
        first = pool.submit(export, receiving.address, request_of("one", ""), receiving.token)
        messages = receiving.take()
        with pytest.raises(grpc.RpcError) as refused:
            export(receiving.address, request_of("two"), receiving.token)
        assert refused.value.code() == grpc.StatusCode.UNAVAILABLE
        assert rpc_status.from_call(refused.value).details[0].Is(error_details_pb2.RetryInfo.DESCRIPTOR)
        answer = post(receiving.url, request_of("two").SerializeToString(), receiving.token)
        assert (answer.status, answer.headers["Retry-After"]) == (503, "1")
        assert messages.bodies == [b"one"] and not first.done()
        messages.on_commit()
        assert first.result().partial_success.rejected_log_records == 1


def test_requests_that_wait_together_are_learned_oldest_first(receiving):
    with ThreadPoolExecutor() as pool:
        for count, (body, time) in enumerate([("later", 2), ("earlier", 1)], 1):
            request = request_of(body)
            request.resource_logs[0].scope_logs[0].log_records[0].time_unix_nano = time
            pool.submit(export, receiving.address, request, receiving.token)
            wait_until(lambda count=count: receiving.source._inbox._queue.qsize() == count)
        (messages := receiving.take()).on_commit()
    assert messages.bodies == [b"earlier", b"later"]


def test_a_request_that_is_never_committed_is_told_to_come_again(receiving):
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(post, receiving.url, request_of("one").SerializeToString(), receiving.token)
        receiving.take()
        receiving.source.close()
        assert answer.result().status == 503


def test_json_is_read_with_its_structures_and_numbers(receiving):
    record = {
        "timeUnixNano": str(NINE_O_CLOCK * 10**9),
        "traceId": "5b8efff798038103d269b633813fc60c",
        "body": {"kvlistValue": {"values": [{"key": "msg", "value": {"stringValue": "paid"}}]}},
        "attributes": [{"key": "bytes", "value": {"intValue": "91"}}],
        "newInTheNextVersion": 1,
    }
    body = gzip.compress(json.dumps({"resourceLogs": [{"scopeLogs": [{"logRecords": [record]}]}]}).encode())
    headers = {"Content-Type": "application/json", "Content-Encoding": "gzip"}
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(post, receiving.url, body, receiving.token, **headers)
        messages = receiving.take()
        messages.on_commit()
        assert json.load(answer.result()) == {}
    assert json.loads(messages.bodies[0]) == {"msg": "paid"}
    assert (messages.times, messages.fields) == ([NINE_O_CLOCK], [{"bytes": 91.0}])


def test_bad_requests_are_refused_counted_and_stop_nothing(receiving):
    good, url, token = request_of("one").SerializeToString(), receiving.url, receiving.token
    zipped = {"Content-Encoding": "gzip"}
    answers = [
        (401, post(url, good, "wrong")),
        (400, post(url, b"\xff\xff", token)),
        (400, post(url, good, token, **zipped)),
        (413, post(url, gzip.compress(bytes(inbox.MAX_REQUEST_BYTES + 1), 1), token, **zipped)),
        (415, post(url, good, token, **{"Content-Type": "text/plain"})),
    ]
    for status, answer in answers:
        assert answer.status == status and status_pb2.Status.FromString(answer.read()).message
    with pytest.raises(grpc.RpcError) as refused:
        export(receiving.address, request_of("one"), "wrong")
    assert refused.value.code() == grpc.StatusCode.UNAUTHENTICATED
    assert wait_until(lambda: receiving.source.notes) == ["Refused 3 requests as malformed or too big."]
    assert post(url, b"", token).status == 200
