"""`reverie serve` itself: starting, stopping, sleeping and waking."""

import json
import re
import shutil
import signal
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import psutil
import pytest
from processes import is_alive, wait_until
from servers import REVERIE, Server, clean_env
from stores import beat, cases, directory_at
from wire import assert_same_scores, bearer, raw_stub

from reverie.clients import Exhausted
from reverie.protos import reverie_pb2 as pb
from reverie.substrate import DamagedFile, Substrate
from reverie.substrate.storage.errors import InUse

SECRET = "a-token-that-must-not-leak"
NAMES = [f"s{number:04}" for number in range(1000)]


@pytest.fixture(scope="module")
def crowded(tmp_path_factory):
    """A thousand stored substrates and a damaged one, with room for one of them to be awake."""
    directory = directory_at(tmp_path_factory.mktemp("crowded") / "data")
    directory.create(NAMES[0], dream=False, memory_mb=8).close()
    for name in NAMES[1:]:
        shutil.copy(directory.file(NAMES[0]), directory.file(name))
    directory.file("broken").write_bytes(directory.file(NAMES[0]).read_bytes()[:5000])
    limits = ["--release-seconds", 3, "--max-memory-mb", 300, "--max-substrates", 1002]
    with Server(directory.path, *limits, "--log-format", "json", env={"REVERIE_TOKEN": SECRET}) as server:
        yield server


def test_stored_substrates_cost_no_actor_and_are_listed_in_pages(crowded):
    with crowded.client() as client, raw_stub(crowded.address) as stub:
        listings = client.summaries()
        assert client.substrate(NAMES[5]).options["memory_mb"] == 8
        page = stub.ListSubstrates(pb.ListSubstratesRequest(page_size=2), metadata=bearer(SECRET))
    assert [(each.name, each.state) for each in listings] == [
        ("broken", "unavailable"),
        *((n, "asleep") for n in NAMES),
    ]
    assert "broken" in listings[0].problem
    assert (len(page.substrates), page.next_page_token) == (2, NAMES[0])
    assert crowded.metric("reverie_awake_substrates") == 0
    assert len(crowded.actors()) <= 1  # the spare


def test_a_damaged_file_is_refused_and_left_alone(crowded):
    file = directory_at(crowded.data_dir).file("broken")
    before = file.read_bytes()
    with crowded.client() as client:
        for call in client.substrate, lambda name: client.create(name, exist_ok=True):
            with pytest.raises(DamagedFile):
                call("broken")
        assert file.read_bytes() == before

        file = directory_at(crowded.data_dir).file(NAMES[-1])
        with closing(sqlite3.connect(file)) as database, database:  # damage that only loading finds
            database.execute("UPDATE chunks SET crc = crc + 1")
        with pytest.raises(DamagedFile):
            client.substrate(NAMES[-1]).observe(["a"])


def test_limits_on_memory_and_substrates(crowded):
    with crowded.client() as client:
        with pytest.raises(Exhausted, match="300 MB"):
            client.create("large")
        client.create("last", memory_mb=8)
        with pytest.raises(Exhausted, match="1,002 substrates"):
            client.create("one-more", memory_mb=8)
        client.delete("last")


def test_an_idle_substrate_is_released_and_the_next_request_wakes_it(crowded):
    tokens, keys = cases(2000)
    with crowded.client() as client:
        first, second = client.substrate(NAMES[1]), client.substrate(NAMES[2])
        scores = [first.observe(tokens[:1000], keys[:1000])]
        with pytest.raises(InUse):
            directory_at(crowded.data_dir).open(first.name)
        with pytest.raises(Exhausted):
            first.configure(memory_mb=256)
        wait_until(lambda: crowded.metric("reverie_awake_substrates") == 0)

        scores.append(first.observe(tokens[1000:], keys[1000:]))
        assert_same_scores(scores, Substrate(memory_mb=8).observe(tokens, keys))
        assert second.stats().tokens == 0  # it needs the first one's memory
        assert directory_at(crowded.data_dir).summary(first.name).tokens == len(tokens)


def test_the_whole_server_drains_and_comes_back_under_a_client(crowded):
    tokens, keys = (column * 10 for column in cases(100_000))
    with crowded.client(retry_seconds=120) as client, ThreadPoolExecutor(1) as pool:
        remote = client.substrate(NAMES[2])
        call = pool.submit(remote.observe, tokens, keys)
        wait_until(lambda: remote.stats().tokens)
        tree = crowded.child.tree()
        ray_logs = next(Path(file.path).parent for file in tree[0].open_files() if "/logs/" in file.path)
        assert not [f for f in ray_logs.rglob("*") if f.is_file() and SECRET.encode() in f.read_bytes()]

        assert crowded.stop() == 0
        assert not [process for process in tree if is_alive(process)]
        log = crowded.log.read_text()
        records = [json.loads(line) for line in log.splitlines() if not line.startswith("Reverie is ready")]
        assert {"level": "info", "message": "released", "substrate": NAMES[2]}.items() <= records[-2].items()
        assert SECRET not in log

        crowded.start()
        local = Substrate(memory_mb=8)
        assert_same_scores(call.result(), local.observe(tokens, keys))
        assert remote.digest() == local.digest()


def test_what_a_killed_server_was_waiting_for_falls_due_after_its_restart(crowded):
    with crowded.client() as client:
        for name in NAMES[5:]:  # else each start lists them all
            directory_at(crowded.data_dir).file(name).unlink()
        timed, live = client.substrate(NAMES[3]), client.create("live", memory_mb=8)
        timed.configure(key_timeout_seconds=2)
        beat(live)
        timed.observe(["open"], ["stuck"])
        crowded.kill()
        crowded.start()
    # Only metrics are asked, which wake nothing.
    wait_until(lambda: crowded.metric(f'reverie_tokens_total{{substrate="{timed.name}"}}') == 2)
    wait_until(lambda: re.search(r'"waking.*"live"', crowded.log.read_text()))  # so its clock runs again


def test_what_cannot_work_is_refused_in_one_line(server, tmp_path):
    (tmp_path / "not.pem").write_text("not a certificate")
    refusals = {
        "--allow-plaintext": ["--listen", "0.0.0.0:0"],
        "both --tls-cert and --tls-key": ["--tls-cert", "not.pem"],
        "not a PEM certificate": ["--tls-cert", "not.pem", "--tls-key", "not.pem"],
        "already in use": ["--listen", server.address],
        "already owns": ["--data-dir", server.data_dir],
    }
    for cause, arguments in refusals.items():
        command = [REVERIE, "serve", "--data-dir", "data", "--listen", "127.0.0.1:0", *arguments]
        done = subprocess.run(
            command, cwd=tmp_path, env=clean_env(), capture_output=True, text=True, timeout=60
        )
        assert done.returncode == 1
        [line] = done.stderr.splitlines()
        assert cause in line


def test_the_embedded_server_stays_on_loopback_and_leaves_nothing_behind(tmp_path):
    isolate = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]
    if not shutil.which("unshare") or subprocess.run([*isolate, "true"], capture_output=True).returncode:
        pytest.skip("needs a network namespace")
    env = clean_env() | {"PYTHONPATH": str(Path(__file__).parents[1] / "support")}
    (tmp_path / "secrets.py").write_text("raise SystemExit('imported from the working directory')")
    done = subprocess.run(
        [*isolate, sys.executable, __file__], cwd=tmp_path, env=env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


def _run_in_a_namespace():
    """It has only loopback, so the kernel counts each attempt to reach anything else as having no route."""
    with Server(Path("data").absolute()) as server, server.client() as client:
        client.create("s").observe(["a", "b"])
        tree = server.child.tree()
        sockets = psutil.net_connections()
        assert server.stop(signal.SIGINT) == 0
    assert not [process for process in tree if is_alive(process)]
    hosts = {end.ip for each in sockets for end in (each.laddr, each.raddr) if end}
    assert hosts and hosts <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}, hosts
    names, values = (line.split() for line in Path("/proc/net/snmp").read_text().splitlines()[:2])
    assert values[names.index("OutNoRoutes")] == "0"
    if (six := Path("/proc/net/snmp6")).exists():
        assert dict(map(str.split, six.read_text().splitlines()))["Ip6OutNoRoutes"] == "0"


if __name__ == "__main__":
    _run_in_a_namespace()
