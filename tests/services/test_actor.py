"""An actor's own work, in this process and with no Ray."""

import os
import threading
import time

import pytest
from processes import wait_until
from stores import cases, directory_at

from reverie.services.cluster.actor import SubstrateActor
from reverie.services.cluster.awake import Assignment, AwakeSubstrate
from reverie.services.cluster.ray_logs import remove_old_logs
from reverie.services.hosting.host import Host
from reverie.services.hosting.traffic import Released
from reverie.substrate.storage.stored import StoredSubstrate


@pytest.fixture
def assignment(tmp_path):
    directory_at(tmp_path).create("s", memory_mb=8, key_timeout_seconds=100).close()
    return Assignment("stay", "s", "alarm", tmp_path, 208, 1000)


def release(awake):
    awake.traffic.close()
    return awake.close()


def test_time_asleep_counts_toward_each_keys_own_time_out(assignment):
    def wake(sleep, slept_seconds):
        awake = AwakeSubstrate(assignment, sleep and sleep.timers, slept_seconds)
        return awake, awake.servicer.stored

    awake, stored = wake(None, 0)
    stored.observe(["open"], ["early"])
    awake, stored = wake(release(awake), 60)
    stored.observe(["open"], ["late"])
    sleep = release(awake)
    assert 20 < sleep.timers.due_seconds <= 40

    awake, stored = wake(sleep, sleep.timers.due_seconds)
    assert stored.open_keys() == ["late"]
    sleep = release(awake)
    assert 40 < sleep.timers.due_seconds <= 80

    awake, stored = wake(sleep, sleep.timers.due_seconds)
    assert stored.open_keys() == []
    assert release(awake).timers.due_seconds is None


def test_an_exception_does_not_end_the_chores(assignment, monkeypatch):
    rounds = []
    monkeypatch.setattr(Host, "do_chores", lambda _: rounds.append(1) or 1 / 0)
    awake = AwakeSubstrate(assignment, None, 0)
    wait_until(lambda: len(rounds) > 2)
    release(awake)


@pytest.mark.parametrize("spins", [True, False])
def test_a_dream_that_spins_is_stuck_but_one_that_waits_for_a_snapshot_is_not(assignment, monkeypatch, spins):
    actor, begun, over = SubstrateActor(), threading.Event(), threading.Event()

    def dream(*_):
        begun.set()
        while not over.wait(0 if spins else None):
            pass
        return 1

    monkeypatch.setattr(StoredSubstrate, "dream", dream)
    actor.open(assignment, None, 0)
    actor._awake.servicer.stored.observe(*cases(2000))
    wait_until(lambda: actor.wait_for_need("stay", 1, 100)[0] == "dream")
    (dreaming := threading.Thread(target=actor.dream, args=["stay"])).start()
    try:
        assert begun.wait(30)
        time.sleep(0.2)
        wait_until(lambda: actor.is_sound(0.1) != spins)
    finally:
        over.set()
        dreaming.join()
    with pytest.raises(Released):
        actor.stats("an earlier stay")
    release(actor._awake)


def test_only_the_logs_of_long_dead_processes_are_removed(tmp_path):
    def names(pid):
        return {
            f"worker-4f-01000000-{pid}.err",
            f"python-core-worker-4f_{pid}.1.log",
            f"event_CORE_WORKER_{pid}.log",
        }

    dead = range(5_000_000, 5_000_012)  # above the highest process id
    for age, pid in enumerate([*dead, os.getpid()]):
        for name in *names(pid), "raylet.out":
            (tmp_path / name).touch()
            os.utime(tmp_path / name, (1000 - age, 1000 - age))
    remove_old_logs(tmp_path)
    assert {file.name for file in tmp_path.iterdir()} == {"raylet.out"}.union(
        *map(names, [*dead[:10], os.getpid()])
    )
