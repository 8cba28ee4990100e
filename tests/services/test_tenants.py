"""More substrates than actors: they take turns, sleep while they wait, and outlive a hung process."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
from floods import flood, prepare
from processes import is_alive, wait_until
from servers import Server
from stores import beat, cases, raise_alert
from wire import assert_same_scores

from reverie.services.gateway.budget import MAX_UNSENT_BYTES
from reverie.substrate import END, NotFound, Substrate


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """It has the memory for one substrate at a time."""
    limits = ["--actors", 1, "--max-memory-mb", 300, "--hang-seconds", 2]
    folder = tmp_path_factory.mktemp("small")
    env = {"PYTHONPATH": str(Path(__file__).parents[1] / "support/deadlocking"), "DEADLOCKS": str(folder)}
    with Server(folder / "data", *limits, env=env) as server:
        yield server


@pytest.fixture
def client(small):
    with small.client() as connected:
        yield connected
        for name in connected.list():
            connected.delete(name)


def create(client, name, dream=False, **options):
    return client.create(name, dream=dream, memory_mb=8, **options)


def wakes(server, name):
    return sum("waking" in line and f'"{name}"' in line for line in server.log.read_text().splitlines())


def put_to_sleep(client, name):
    create(client, "other", exist_ok=True).stats()
    assert {each.name: each.state for each in client.summaries()}[name] == "asleep"


def test_tenants_share_processes_and_nothing_else(small, client):
    tenants, pids = [create(client, f"tenant-{number}") for number in range(6)], set()

    def use(tenant):
        local = Substrate(memory_mb=8)
        for seed in range(3):
            tokens, keys = cases(40, seed)
            tokens = [token if token is END else f"{tenant.name} {token}" for token in tokens]
            assert_same_scores(tenant.observe(tokens, keys, top_k=2), local.observe(tokens, keys, top_k=2))
            pids.add(tenant.stats().pid)
        assert tenant.digest() == local.digest()

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(use, tenants))
    assert len(pids) <= 2 and len(small.actors()) <= 3
    with small.client(retry_seconds=0) as impatient:  # a call that finds its substrate gone is sent on
        for tenant in tenants * 2:
            assert impatient.substrate(tenant.name).predict(["never seen"]) is not None


def test_a_position_is_read_without_a_wake(small, client):
    tenant = create(client, "placed")
    tenant.observe(["a", "b"], writer="w", bookmark=b"here")
    tenant.observe(["c"], writer="w")
    put_to_sleep(client, "placed")
    position = tenant.position("w")
    assert (position, position.bookmark_offset, tenant.position("unknown")) == ((3, b"here"), 2, (0, b""))
    client.delete("placed")
    with pytest.raises(NotFound):
        tenant.position("w")
    wait_until(lambda: 'message="deleted" substrate="placed"' in small.log.read_text())
    assert wakes(small, "placed") == 1


def test_a_watched_substrate_sleeps_until_its_key_times_out(client):
    tenant = create(client, "timed")
    last = raise_alert(tenant)
    alerts = tenant.watch(last.id - 1)
    assert next(alerts).id == last.id
    tenant.forget(["odd-one"])
    tenant.configure(key_timeout_seconds=3)
    sent_at = time.monotonic()
    tenant.observe(["open"], ["stuck"])
    put_to_sleep(client, "timed")
    assert next(alert for alert in alerts if alert.kind == "key").key == "stuck"
    assert time.monotonic() - sent_at >= 3
    put_to_sleep(client, "timed")
    client.delete("timed")
    with pytest.raises(NotFound):
        list(alerts)


def test_a_dream_that_was_cut_short_is_finished_in_a_lull(small, client):
    tenant = create(client, "dreamer", dream=True)
    other = create(client, "other")
    tenant.observe(*cases(3000))
    other.stats()
    wait_until(lambda: small.metric('reverie_rested{substrate="dreamer"}'))


@pytest.mark.parametrize("is_deadlocked", [False, True])
def test_a_hung_actor_is_replaced_and_holds_up_no_list(small, client, is_deadlocked):
    tenant, (tokens, keys) = create(client, "hung"), cases(2000)
    scores = [tenant.observe(tokens[:1000], keys[:1000])]
    actor = psutil.Process(tenant.stats().pid)
    if is_deadlocked:
        (order := small.data_dir.with_name(str(actor.pid))).touch()
        wait_until(lambda: not order.exists())
    else:
        actor.suspend()
    assert [(each.name, each.problem) for each in client.summaries()] == [("hung", "")]
    scores.append(tenant.observe(tokens[1000:], keys[1000:]))
    assert_same_scores(scores, Substrate(memory_mb=8).observe(tokens, keys))
    assert not is_alive(actor)


def test_a_flood_that_never_reads_leaves_room_for_others(small, client):
    tenant = prepare(create(client, "flooded"))
    with flood(small, "flooded", "amplified", 8):
        wait_until(lambda: small.metric("reverie_held_bytes") > MAX_UNSENT_BYTES / 2)
        wait_until(lambda: small.metric("reverie_open_streams") <= 5)  # 16 MB each, and the tenant's own
        assert len(tenant.observe(["y" * 4000] * 1000)) == 1000
    wait_until(lambda: small.metric("reverie_held_bytes") == 0)


def test_a_sleeping_substrate_is_woken_for_a_silence(small, client):
    tenant = create(client, "beating", dream=True)
    changes = tenant.watch_changes()
    next(changes)
    beat(tenant)
    create(client, "other").stats()
    assert next(alert for news in changes for alert in news.alerts).kind in ("silence", "rate")


def test_a_hung_scheduler_is_restarted_and_a_sleepers_key_still_times_out(small, client):
    create(client, "timed", key_timeout_seconds=2).observe(["open"], ["stuck"])
    put_to_sleep(client, "timed")
    scheduler = psutil.Process(small.scheduler_pid())
    scheduler.suspend()
    wait_until(lambda: not is_alive(scheduler))
    wait_until(lambda: small.metric('reverie_tokens_total{substrate="timed"}') == 2)  # which wakes nothing


def test_the_server_stops_in_spite_of_a_hung_actor(small):
    with small.client() as client:
        tenant = create(client, "last")
        tenant.observe(["a"])
        os.kill(tenant.stats().pid, signal.SIGSTOP)
    tree = small.child.tree()
    assert small.stop() == 0
    assert "hangs" in small.log.read_text().rpartition("draining")[2]
    assert not [process for process in tree if is_alive(process)]
