"""Records a second from OTLP and Kafka into a stored substrate, until the last of them is learned."""

import re
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path
from tempfile import mkdtemp

import grpc
import psutil

from reverie.clients.location import Location, open_substrate
from reverie.clients.speed import telemetry, workloads
from reverie.clients.speed.processes import REVERIE, environment
from reverie.clients.speed.rows import SpeedFigure
from reverie.protos.access import authorization, ensure_token
from reverie.substrate import ReverieError

_SENDERS, _NAME = 4, "timed"
_METHODS = {
    "spans": "/opentelemetry.proto.collector.trace.v1.TraceService/Export",
    "logs": "/opentelemetry.proto.collector.logs.v1.LogsService/Export",
}


class _Feed:
    """`reverie feed` in a process of its own, which is timed from `begin` to its exit."""

    def __init__(self, source: str, scratch: Path) -> None:
        self.data_dir = Path(mkdtemp(dir=scratch))
        command = [*REVERIE, "feed", source, "--substrate", _NAME, "--data-dir", str(self.data_dir)]
        self.process = psutil.Popen(
            command, env=environment(), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
        )
        self._began, self._processor_seconds = time.perf_counter(), 0.0

    def begin(self) -> None:
        self._began, self._processor_seconds = time.perf_counter(), sum(self.process.cpu_times()[:2])

    def tokens(self) -> int:
        with open_substrate(Location(self.data_dir), _NAME) as substrate:
            return substrate.stats().tokens

    def figure(self, name: str, count: int) -> SpeedFigure:
        before = sum(psutil.Process().cpu_times()[2:4])  # of the children that have ended
        said = self.process.communicate()[1]
        seconds = time.perf_counter() - self._began
        processor_seconds = sum(psutil.Process().cpu_times()[2:4]) - before - self._processor_seconds
        if self.process.returncode or self.tokens() < count:
            raise ReverieError(f"a feed that was timed did not learn all that it was sent: {said}")
        note = f"{processor_seconds / count * 1e6:.1f} µs of processor time each"
        return SpeedFigure(f"source: {count:,} {name}", count / seconds, "/s", note=note)


def _timed(name: str, count: int, source: str, scratch: Path, run: Callable[[_Feed], None]) -> SpeedFigure:
    feed = _Feed(source, scratch)
    try:
        run(feed)
        return feed.figure(name, count)
    finally:
        if feed.process.poll() is None:
            feed.process.kill()


def _otlp(signal: str, requests: int, scratch: Path) -> SpeedFigure:
    bodies = list(telemetry.requests(signal == "spans", requests))

    def send(feed: _Feed) -> None:
        said = (re.search(r"gRPC at (\S+),", line) for line in feed.process.stderr)
        if not (address := next(filter(None, said), None)):
            raise ReverieError("a feed to be timed did not start: `reverie feed otlp://` may say why")
        metadata = (authorization(ensure_token(feed.data_dir)),)
        with (
            grpc.insecure_channel(address[1], [("grpc.enable_http_proxy", 0)]) as channel,
            ThreadPoolExecutor(_SENDERS) as pool,
        ):
            export: grpc.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary(_METHODS[signal])
            feed.begin()
            list(pool.map(lambda body: export(body, metadata=metadata), bodies))
        feed.process.terminate()

    return _timed(
        f"OTLP {signal} over gRPC", requests * telemetry.RECORDS, "otlp://127.0.0.1:0", scratch, send
    )


def _kafka(count: int, scratch: Path) -> SpeedFigure:
    """A backlog in librdkafka's mock cluster. The feed's start is timed too."""
    from confluent_kafka import Producer

    workloads.write_log(log := scratch / "messages.log", count)
    producer = Producer(
        {
            "test.mock.num.brokers": 1,
            "log_level": 0,
            "compression.type": "zstd",
            "queue.buffering.max.messages": 0,
        }
    )
    [broker] = producer.list_topics("events", 30).brokers.values()
    for at, line in enumerate(log.read_bytes().splitlines()):
        producer.produce("events", line, partition=at % 4)
    producer.flush(60)

    def wait(feed: _Feed) -> None:
        while feed.process.poll() is None and not (
            any(feed.data_dir.glob("*/*.reverie")) and feed.tokens() >= count
        ):
            time.sleep(0.1)
        feed.process.terminate()

    return _timed("Kafka messages", count, f"kafka://{broker.host}:{broker.port}/events", scratch, wait)


def measure(count: int, scratch: Path) -> Iterator[SpeedFigure]:
    requests = count // telemetry.RECORDS
    yield from (_otlp(signal, requests, scratch) for signal in _METHODS)
    telemetry.write_traces(file := scratch / "traces.jsonl", requests)
    yield _timed(
        "spans in a file of OTLP JSON", requests * telemetry.RECORDS, str(file), scratch, lambda _: None
    )
    if find_spec("confluent_kafka"):
        yield _kafka(count // 2, scratch)
