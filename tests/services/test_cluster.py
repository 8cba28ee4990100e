"""Gateways that join real two-node Ray clusters."""

import os
import re
import shutil
import subprocess
import threading
import time
import urllib.error
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

import psutil
import pytest
from clusters import OWN_HOST_NAME, Cluster
from processes import wait_until
from servers import Server
from stores import beat, cases
from wire import assert_same_scores, bearer, code_of, raw_stub

from reverie.clients import Client, NodeLost, Unavailable
from reverie.protos import reverie_pb2 as pb
from reverie.services.listening import self_signed
from reverie.substrate import Substrate

TOKEN = "one-token-for-all-gateways"


def gateway(cluster, *arguments, data_dir=None):
    env = cluster.env | {"REVERIE_TOKEN": TOKEN}
    return Server(data_dir or cluster.data_dir(0), "--ray-address", cluster.address, *arguments, env=env)


def one_on_each_node(cluster, client):
    substrates = [client.create(name, dream=False) for name in ("a", "b")]
    with ThreadPoolExecutor() as pool:
        by_node = dict(
            zip(pool.map(lambda s: cluster.node_of(s.stats().pid), substrates), substrates, strict=True)
        )
    return by_node[0], by_node[1]


@contextmanager
def traffic(remote):
    """Writes throughout the block, and then checks each score and the state against a local substrate."""
    tokens, keys = cases(500)
    scores, done = [], threading.Event()

    def write():
        while not done.wait(0.01):
            scores.append(remote.observe(tokens, keys))

    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(write)
        try:
            wait_until(lambda: len(scores) > 3 or writing.done())
            yield
            so_far = len(scores)
            wait_until(lambda: len(scores) > so_far + 3 or writing.done(), 120)
        finally:
            done.set()
        writing.result()
    local = Substrate()
    assert_same_scores(scores, local.observe(tokens * len(scores), keys * len(scores)))
    assert remote.digest() == local.digest()


@pytest.fixture(scope="class")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as running:
        yield running


@pytest.fixture(scope="class")
def first(cluster):
    with gateway(cluster) as running:
        yield running


@pytest.fixture(scope="class")
def pair(cluster, first):
    with first.client(retry_seconds=120) as client:
        yield one_on_each_node(cluster, client)


@pytest.fixture(scope="class")
def second(cluster, first):
    """Another gateway, with TLS and a data directory of its own."""
    key, certificate = cluster.folder / "key.pem", cluster.folder / "cert.pem"
    for file, content in zip((key, certificate), self_signed("localhost"), strict=True):
        file.write_bytes(content)
    with gateway(
        cluster, "--tls-cert", certificate, "--tls-key", key, data_dir=cluster.folder / "second"
    ) as running:
        running.public_address = running.address.replace("127.0.0.1", "localhost")
        yield running


class TestSeparateDirectories:
    def test_a_substrate_waits_for_its_node_and_loses_nothing(self, cluster, first, pair, tmp_path):
        on_head, on_worker = pair
        assert [file.stem for file in cluster.data_dir(1).glob("substrates/*.reverie")] == [on_worker.name]
        (tmp_path / "reverie_substrate-0.0.1.dist-info").mkdir()
        (tmp_path / "reverie_substrate-0.0.1.dist-info/METADATA").write_text(
            "Name: reverie-substrate\nVersion: 0.0.1"
        )

        with traffic(on_worker), first.client(retry_seconds=0) as impatient:
            cluster.remove_node(1)
            wait_until(lambda: "is gone" in first.log.read_text())
            for call in impatient.substrate, impatient.delete, lambda n: impatient.create(n, exist_ok=True):
                with pytest.raises(NodeLost, match="waiting for its data"):
                    call(on_worker.name)
            states = {each.name: each.state for each in impatient.summaries()}
            assert states == {on_head.name: "awake", on_worker.name: "unavailable"}
            assert len(on_head.observe(["a"])) == 1

            cluster.add_node(1, PYTHONPATH=str(tmp_path))
            with pytest.raises(NodeLost, match=r"node .* has Reverie 0\.0\.1, not"):
                impatient.substrate(on_worker.name)
            cluster.remove_node(1)
            cluster.add_node(1)

    def test_batches_sent_again_through_a_second_gateway_are_learned_once(self, cluster, second, pair):
        remote, (tokens, keys) = pair[1], cases(3000)
        remote.reset()
        scores = remote.observe(tokens[:2000], keys[:2000], writer="w", offset=0)
        local = Substrate()
        with Client(second.public_address, TOKEN, ca_file=cluster.folder / "cert.pem") as client:
            again = client.substrate(remote.name)
            assert_same_scores(again.observe(tokens[:2000], keys[:2000], writer="w", offset=0), scores)
            assert_same_scores(again.observe(tokens, keys, writer="w", offset=0), local.observe(tokens, keys))
        assert remote.digest() == local.digest()

    def test_plain_text_is_refused_by_a_tls_gateway_and_by_actors(self, second, pair):
        ports = [
            c.laddr.port
            for c in psutil.Process(pair[1].stats().pid).net_connections()
            if c.status == "LISTEN"
        ]
        codes = []
        for address in second.address, *(f"127.0.0.1:{port}" for port in ports):
            with raw_stub(address) as stub:
                codes.append(code_of(lambda: stub.GetStats(pb.GetStatsRequest(substrate=pair[1].name))).name)
        assert sorted(codes) == ["UNAVAILABLE", "UNAVAILABLE", "UNIMPLEMENTED"]  # the last is Ray's own port
        with Client(None, TOKEN, data_dir=second.data_dir) as local:
            assert local.list() == ["a", "b"]

    @pytest.mark.skipif(not shutil.which("grpcurl"), reason="needs grpcurl")
    def test_the_manuals_grpcurl_commands_work_over_tls(self, cluster, second):
        manual = (Path(__file__).parents[2] / "docs/grpc.md").read_text()
        script = "\n".join(re.findall(r"^\$ ((?:rpc|call).*)", manual, re.MULTILINE))

        def run(token):
            env = os.environ | {"REVERIE_SERVER": second.public_address, "REVERIE_TOKEN": token}
            return subprocess.run(
                ["bash", "-ec", script], cwd=cluster.folder, env=env, capture_output=True, text=True
            )

        refused, done = run("wrong"), run(TOKEN)
        assert refused.returncode and "Unauthenticated" in refused.stderr
        assert done.returncode == 0, done.stderr
        assert '"token": "ship"' in done.stdout

    def test_a_gateway_that_restarts_finds_its_running_actors_whose_clocks_stood_meanwhile(
        self, first, second, pair
    ):
        second.kill()
        with first.client() as client:
            live = client.create("live", memory_mb=8)
            before = [(remote.stats().pid, remote.digest()) for remote in pair]
            live.stats()
            beat(live)
            assert first.stop() == 0
            first.arguments += ["--max-substrates", "50"]  # other limits, so it also replaces the scheduler
            stopped_at = time.time()
            first.start()
            down_seconds = time.time() - stopped_at
            assert [(remote.stats().pid, remote.digest()) for remote in pair] == before
            assert next(live.watch()).kind == "silence"
            assert live.stats().time < time.time() - down_seconds


class TestHeadWithNoCpus:
    """Each goes on from the last. The workers have host names of their own, and all see one volume."""

    @pytest.fixture(scope="class")
    @classmethod
    def cluster(cls, tmp_path_factory):
        if subprocess.run([*OWN_HOST_NAME, "true"], capture_output=True).returncode:
            pytest.skip("needs a namespace for the host name")
        with Cluster(tmp_path_factory.mktemp("cluster"), nodes=1, head_cpus=0) as running:
            yield running

    @pytest.fixture(scope="class")
    @classmethod
    def client(cls, first):
        with first.client(retry_seconds=120) as connected:
            yield connected

    def add_worker(self, cluster, node, **options):
        volume = str(cluster.data_dir(1))
        cluster.add_node(node, host=f"worker-{node}", memory_mb=1000, REVERIE_DATA_DIR=volume, **options)

    def test_it_waits_for_a_worker(self, cluster, first, client):
        with pytest.raises(urllib.error.HTTPError, match="503"):
            first.http("/readyz")
        with first.client(retry_seconds=0) as impatient, pytest.raises(Unavailable, match="no worker"):
            impatient.create("early")
        self.add_worker(cluster, 1)
        assert cluster.node_of(client.create("early", dream=False, memory_mb=600).stats().pid) == 1
        wait_until(lambda: first.metric("reverie_ready"))

    def test_no_node_runs_rays_client_server_or_memory_monitor(self, cluster):
        processes = [process for node in cluster.nodes.values() for process in node.tree()]
        assert not [process for process in processes if "ray.util.client.server" in process.cmdline()]
        logs = [log.read_text() for log in Path(cluster.scratch).glob("session_latest/logs/raylet*.out")]
        assert len(logs) == 2 and all("MemoryMonitor disabled" in log for log in logs)

    def test_a_reset_to_less_memory_leaves_room_for_the_next_large_substrate(self, first, client):
        early, never = client.substrate("early"), threading.Event()
        requests = chain([pb.ObserveRequest(substrate="early")], iter(never.wait, True))
        with raw_stub(first.address) as stub:
            next(
                holding := stub.Observe(requests, metadata=bearer(TOKEN))
            )  # with no writer, so it stays awake
            early.reset(memory_mb=8)
            large = client.create("large", memory_mb=500)
            assert len(large.observe(["a"])) == 1
            assert [each.state for each in client.summaries()] == ["awake", "awake"]
            holding.cancel()
        never.set()
        client.delete("large")

    def test_a_worker_that_is_killed_is_followed_at_once_by_another_on_its_volume(self, cluster, client):
        remote = client.substrate("early")
        remote.reset("default")
        with traffic(remote):
            cluster.remove_node(1)
            self.add_worker(cluster, 2)
        assert cluster.node_of(remote.stats().pid) == 2

    def test_with_shared_storage_a_substrate_resumes_on_another_node(self, cluster, first, client):
        self.add_worker(cluster, 3)
        wait_until(lambda: re.search(r"worker-3 \S+ \S+ shares its data directory", first.log.read_text()))
        first.stop()
        first.arguments.append("--shared-storage")
        first.start()
        remote, worker = client.substrate("early"), cluster.nodes[2]
        remote.reset()
        with traffic(remote):
            next(process for process in worker.tree() if process.name() == "raylet").terminate()
            assert worker.process.wait(60) == 1  # so that its container is restarted
        assert cluster.node_of(remote.stats().pid) == 3
