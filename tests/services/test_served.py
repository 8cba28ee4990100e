"""A substrate behind the gateway, on the shared server."""

import os
import random
import re
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack
from pathlib import Path

import grpc
import numpy as np
import psutil
import pytest
from grpc import StatusCode
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection_pb2, reflection_pb2_grpc
from processes import wait_until
from stores import cases, raise_alert
from wire import BreakingProxy, assert_same_scores, bearer, code_of, midway, raw_stub

from reverie.clients import AsyncClient, Client
from reverie.protos import limits
from reverie.protos import reverie_pb2 as pb
from reverie.services.rpc import SERVICE, shape
from reverie.substrate import END, DamagedFile, InvalidInput, NotFound, Substrate
from reverie.substrate.storage.errors import AlreadyExists


def module_substrate(server, name, **settings):
    """Actors take seconds to start, so tests share one and reset it."""
    with server.client() as client:
        yield client.create(name, **settings)
        client.delete(name)


@pytest.fixture(scope="module")
def _sleepless(server):
    yield from module_substrate(server, "sleepless", dream=False)


@pytest.fixture(scope="module")
def _pacer(server):
    yield from module_substrate(server, "dreamer")


@pytest.fixture
def remote(_sleepless):
    _sleepless.reset("default")
    return _sleepless


@pytest.fixture
def dreamer(_pacer):
    _pacer.reset("default")
    return _pacer


def noise(count, seed=0):
    """Plenty to dream about."""
    return [str(token) for token in np.random.default_rng(seed).zipf(1.3, count) % 300]


@pytest.mark.parametrize(("preset", "count"), [("default", 100_000), ("frozen", 1000), ("worth", 1000)])
def test_it_gives_the_numbers_of_a_local_substrate(remote, preset, count):
    remote.reset(preset, seed=3)
    local = Substrate(preset, seed=3)
    tokens, keys = cases(count)
    for arguments in (
        {"tokens": tokens, "keys": keys, "normal": True},
        {"tokens": [*"naïve text, \0 and 日本語", "", "END", END], "top_k": 4},
        {"tokens": tokens[:500], "keys": keys[:500], "learn": False, "source": "a.log", "lines": range(500)},
        {"tokens": []},
    ):
        assert_same_scores(remote.observe(**arguments), local.observe(**arguments))
        assert remote.excite(40) == local.excite(40)
    assert remote.predict(["open"]) == local.predict(["open"])
    assert remote.alerts() == local.alerts()
    assert remote.digest() == local.digest()


def test_saving_and_querying_leave_no_trace(remote, tmp_path):
    tokens, keys = cases(4000)
    twin = Substrate()
    twin.observe(tokens, keys)
    remote.observe(tokens[:2000], keys[:2000])
    remote.save(tmp_path / "midway")
    for token, key in zip(tokens[:500], keys[1500:], strict=False):
        remote.predict([token, "never seen"], explain=True)
        remote.predict(key=key)
    remote.observe(tokens[2000:], keys[2000:])
    assert remote.digest() == twin.digest()


@pytest.mark.parametrize("size", [1, 7, 1000])
def test_batch_sizes_and_reconnects_do_not_change_the_scores(server, remote, size):
    tokens, keys = cases(max(300, 3 * size))
    starts, scores = range(0, len(tokens), size), []
    with BreakingProxy(server.address) as proxy, Client(proxy.address, server.token) as client:
        flaky = client.substrate(remote.name)
        for start in starts:
            if start in (starts[1], starts[-1]):
                proxy.break_after(0)
            scores.append(flaky.observe(tokens[start : start + size], keys[start : start + size]))
        assert proxy.breaks == 2
    assert_same_scores(scores, Substrate().observe(tokens, keys))


def test_no_context_crosses_keys(remote):
    remote.observe(*cases(5000))
    rng = random.Random(0)
    steps = {f"k{n}": rng.choices(["open", "check", "pack"], k=rng.choice([2, 2, 9])) for n in range(100)}
    keys = [key for key, tokens in steps.items() for _ in tokens]
    rng.shuffle(keys)
    remaining = {key: iter(tokens) for key, tokens in steps.items()}
    mixed = remote.observe([next(remaining[key]) for key in keys], keys, learn=False)
    for key, tokens in steps.items():
        alone = remote.observe(tokens, [f"{key} alone"] * len(tokens), learn=False)
        assert np.array_equal(mixed.surprise[np.array(keys) == key], alone.surprise)


def test_it_dreams_in_a_pause_and_then_stops(dreamer, remote):
    tokens, local = noise(5000), Substrate()
    for substrate in dreamer, remote, local:
        substrate.observe(tokens)
    wait_until(lambda: dreamer.stats().rested)
    assert dreamer.stats().dream_ticks == local.excite(10**6) > 0
    assert dreamer.digest() == local.digest()
    assert remote.stats().dream_ticks == 0


def test_a_stream_that_never_pauses_gets_a_share_of_ticks(dreamer):
    tokens = noise(50_000)
    dreamer.observe(tokens)
    before, deadline = dreamer.stats().dream_ticks, time.monotonic() + 30
    while dreamer.stats().dream_ticks == before:
        assert time.monotonic() < deadline
        dreamer.observe(tokens[:500])


def is_awake(client, name):
    return {listing.name: listing.state for listing in client.summaries()}[name] == "awake"


def test_others_dream_on_past_a_stuck_dream(client, name, dreamer):
    stuck = client.create(name)
    wait_until(lambda: stuck.stats().pid != dreamer.stats().pid and is_awake(client, name))
    stuck.observe(noise(100_000))
    actor = psutil.Process(wait_until(lambda: (stats := stuck.stats()).ticks_since_token and stats).pid)
    actor.suspend()
    try:
        dreamer.observe(noise(1000))
        wait_until(lambda: dreamer.stats().ticks_since_token)
        assert actor.status() == psutil.STATUS_STOPPED  # it has not been replaced yet
    finally:
        actor.resume()


def test_a_killed_actor_comes_back_in_the_middle_of_a_call(server, remote, monkeypatch):
    tokens, keys = cases(200_000)
    pid, restarts = remote.stats().pid, server.metric("reverie_restarts_total")
    midway(monkeypatch, lambda: os.kill(pid, signal.SIGKILL))
    local = Substrate()
    assert_same_scores(remote.observe(tokens, keys), local.observe(tokens, keys))
    assert remote.digest() == local.digest()
    assert remote.stats().pid != pid
    assert server.metric("reverie_restarts_total") == restarts + 1


def test_a_killed_scheduler_comes_back_to_its_running_actors(server, client, dreamer):
    actor, scheduler = dreamer.stats().pid, server.scheduler_pid()
    os.kill(scheduler, signal.SIGKILL)
    dreamer.observe(noise(3000))
    stats = wait_until(lambda: (stats := dreamer.stats()).rested and stats)
    assert stats.dream_ticks > 0
    assert stats.pid == actor
    assert is_awake(client, dreamer.name)
    wait_until(lambda: server.scheduler_pid() != scheduler)


def test_quiet_keys_time_out_and_the_watcher_hears_of_it(remote):
    last = raise_alert(remote)
    remote.forget(["odd-one"])
    remote.configure(key_timeout_seconds=0.2)
    remote.observe(["open"], ["stuck"])
    assert next(alert for alert in remote.watch(last.id) if alert.kind == "key").key == "stuck"
    assert remote.open_keys() == []


async def test_a_substrates_life(server, remote, name, tmp_path):
    remote.observe(*cases(3000), writer="w", bookmark=b"here")
    remote.save(tmp_path / "export")
    (tmp_path / "cut").write_bytes((tmp_path / "export").read_bytes()[:20_000])
    async with AsyncClient(data_dir=server.data_dir) as client:
        with pytest.raises(DamagedFile, match="the imported file"):
            await client.import_file(name, tmp_path / "cut")
        assert name not in await client.list()

        copy = await client.import_file(name, tmp_path / "export")
        assert await copy.digest() == remote.digest()
        assert await copy.position("w") == (3000, b"here")
        for taken in client.create(name), client.import_file(name, tmp_path / "export"):
            with pytest.raises(AlreadyExists):
                await taken
        assert (await client.create(name, "frozen", exist_ok=True)).preset == "default"

        await client.delete(name)
        for gone in copy.stats(), copy.observe(["a"]), client.substrate(name), client.delete(name):
            with pytest.raises(NotFound):
                await gone
        assert not list(server.data_dir.glob(f"substrates/{name}*"))


@pytest.mark.parametrize("name", ["", "..", "../up", "/etc/x", "a/b", "a\0", "x" * 65])
def test_a_name_cannot_leave_the_data_directory(client, name):
    for call in client.create, client.substrate, client.delete:
        with pytest.raises(InvalidInput):
            call(name)


BAD_BATCHES = [
    {"tokens": ["x" * 4097]},
    {"tokens": ["a"], "keys": ["k" * 1025]},
    {"tokens": ["a"], "keys": ["k", "l"]},
    {"tokens": ["a"], "token_indexes": [1]},
    {"tokens": ["a"], "token_indexes": [0] * 99 + [-2]},
    {"tokens": ["a"], "key_indexes": [-1]},
    {"tokens": ["a"], "lines": [1, 2]},
    {"tokens": ["a"], "top_k": 1001},
    {"tokens": ["a"] * 200, "top_k": 1000},
    {"tokens": ["a"] * (limits.MAX_BATCH_TOKENS + 1)},
    {"tokens": ["a"], "offset": 0},
    {"tokens": ["a"], "writer": "w" * 1025},
    {"tokens": ["a"], "writer": "w", "bookmark": bytes(2**16 + 1)},
]


def test_bad_requests_get_their_status_and_change_nothing(server, remote):
    before, headers = remote.digest(), bearer(server.token)
    with raw_stub(server.address) as stub:

        def observe(*batches):
            requests = [pb.ObserveRequest(**{"substrate": remote.name} | batch) for batch in batches]
            return code_of(lambda: stub.Observe(iter(requests), metadata=headers))

        for batch in BAD_BATCHES:
            assert observe(batch, {"tokens": ["behind it"]}) == StatusCode.INVALID_ARGUMENT, str(batch)[:80]
        assert observe({}, {"substrate": "another"}) == StatusCode.INVALID_ARGUMENT
        assert observe({"substrate": "absent"}) == StatusCode.NOT_FOUND
        assert observe({"tokens": ["x" * limits.MAX_MESSAGE_BYTES]}) == StatusCode.RESOURCE_EXHAUSTED
        excite = pb.ExciteRequest(substrate=remote.name, ticks=limits.MAX_REQUEST_TICKS + 1)
        assert code_of(lambda: stub.Excite(excite, metadata=headers)) == StatusCode.INVALID_ARGUMENT
    with grpc.insecure_channel(server.address) as channel:
        predict = channel.unary_unary(f"/{SERVICE.full_name}/Predict")
        routed = pb.PredictRequest(substrate=remote.name).SerializeToString()
        for frame in b"\xff\xff\xff", routed + b"\x12\x01\xff":  # no message; a context that is not UTF-8
            assert code_of(lambda f=frame: predict(f, metadata=headers)) == StatusCode.INVALID_ARGUMENT
    assert remote.digest() == before


def test_a_stream_that_is_not_read_is_held_back_and_disturbs_nobody(server, remote):
    sent = 0

    def endless():
        nonlocal sent
        while True:
            sent += 1
            yield pb.ObserveRequest(substrate=remote.name, tokens=["x" * 1000] * 200, top_k=1)

    def has_stalled():
        """Waiting batches share each commit, so a stream that could go on would do so beside these."""
        before = sent
        for _ in range(100):
            remote.observe(["tick"])
        return sent == before

    with raw_stub(server.address) as stub:
        call = stub.Observe(endless(), metadata=bearer(server.token))
        wait_until(lambda: sent > 1 and has_stalled())
        assert sent < 1000  # what the connections' buffers hold, at 200 KB each way
        assert remote.observe(["another client"]).novel[0]
        call.cancel()


def test_streams_are_limited_and_single_calls_still_work(server, remote):
    remote.observe(["a"])
    never, headers = threading.Event(), bearer(server.token)
    with raw_stub(server.address) as stub, ExitStack() as stack:
        stack.callback(never.set)
        calls = [stub.Observe(iter(never.wait, True), metadata=headers) for _ in range(limits.MAX_STREAMS)]
        refused = wait_until(lambda: [call for call in calls if call.done()])
        assert refused[0].code() == StatusCode.RESOURCE_EXHAUSTED
        assert not remote.observe(["a"]).novel[0]
        assert remote.predict()
    wait_until(lambda: server.metric("reverie_open_streams") < 20)


def test_every_call_on_every_port_needs_the_token(server, remote):
    actor = psutil.Process(remote.stats().pid)
    ports = [c.laddr.port for c in actor.net_connections() if c.status == psutil.CONN_LISTEN]
    refusing = []
    for address in server.address, *(f"127.0.0.1:{port}" for port in ports):
        with grpc.insecure_channel(address) as channel:
            codes = set()
            for method in SERVICE.methods_by_name:
                call = getattr(channel, shape(method))(f"/{SERVICE.full_name}/{method}")
                frame = pb.GetSubstrateRequest(substrate=remote.name).SerializeToString()
                for headers in [], bearer("wrong"), bearer(""), bearer(server.token[:-1]):
                    request = iter([frame]) if shape(method).startswith("stream") else frame
                    codes.add(code_of(lambda c=call, r=request, h=headers: c(r, metadata=h)))
        assert codes in ({StatusCode.UNAUTHENTICATED}, {StatusCode.UNIMPLEMENTED})  # the latter is Ray's port
        refusing.append(codes == {StatusCode.UNAUTHENTICATED})
    assert refusing[0] and sum(refusing) == 2


def test_health_is_open_and_reflection_is_not(server):
    with grpc.insecure_channel(server.address) as channel:
        health = health_pb2_grpc.HealthStub(channel)
        wait_until(
            lambda: (
                health.Check(health_pb2.HealthCheckRequest()).status == health_pb2.HealthCheckResponse.SERVING
            )
        )
        reflect = reflection_pb2_grpc.ServerReflectionStub(channel).ServerReflectionInfo
        requests = [reflection_pb2.ServerReflectionRequest(list_services="")]
        assert code_of(lambda: reflect(iter(requests))) == StatusCode.UNAUTHENTICATED
        assert SERVICE.full_name in str(next(reflect(iter(requests), metadata=bearer(server.token))))
    assert server.http("/readyz") == server.http("/livez") == "ok\n"


def test_the_compose_health_check_takes_no_proxy(server):
    compose = (Path(__file__).parents[2] / "deploy/compose.yaml").read_text()
    check = re.search(r'"(import urllib.*)"', compose)[1].replace("127.0.0.1:7879", server.metrics_address)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        env = {"http_proxy": f"http://127.0.0.1:{closed.getsockname()[1]}"}
        subprocess.run([sys.executable, "-c", check], env=env, check=True)


def test_metrics_follow_the_substrate(server, remote):
    batches = server.metric("reverie_batch_seconds_count")
    remote.observe(noise(3000))
    remote.excite(7)
    stats, label = remote.stats(), f'{{substrate="{remote.name}"}}'
    assert server.metric(f"reverie_tokens_total{label}") == 3000
    assert server.metric(f"reverie_dream_ticks_total{label}") == 7
    assert server.metric(f"reverie_pool_cells{label}") == stats.cells
    assert server.metric(f"reverie_mean_surprise_bits{label}") == pytest.approx(stats.mean_surprise)
    assert server.metric("reverie_batch_seconds_count") > batches
    assert server.metric('reverie_calls_total{code="OK",method="Excite"}') >= 1
