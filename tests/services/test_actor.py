"""An actor's own work, in this process and with no Ray."""

import os
import threading
import time
from types import SimpleNamespace

import numpy as np
import pytest
from processes import wait_until
from stores import cases, directory_at

from reverie.services.cluster.actor import SubstrateActor
from reverie.services.cluster.awake import Assignment, AwakeSubstrate
from reverie.services.cluster.progress import Progress
from reverie.services.cluster.session import remove_old_logs
from reverie.services.hosting import host
from reverie.services.hosting.traffic import Released
from reverie.substrate import Events
from reverie.substrate.batch import Batch
from reverie.substrate.storage.stored import StoredSubstrate

OUTAGE_SECONDS = 60


@pytest.fixture
def assignment(tmp_path):
    directory_at(tmp_path).create("s", memory_mb=8, key_timeout_seconds=100).close()
    return Assignment("stay", "s", "alarm", tmp_path, 208, 1000)


def release(awake):
    awake.traffic.close()
    return awake.close()


def test_time_asleep_counts_toward_each_keys_own_time_out(assignment):
    def wake(sleep, slept_seconds):
        awake = AwakeSubstrate(assignment, Progress(), sleep and sleep.timers, slept_seconds)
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


def test_an_exception_does_not_end_the_time_outs(assignment, monkeypatch):
    awake, failures = AwakeSubstrate(assignment, Progress()), []
    stored = awake.servicer.stored
    stored.configure(key_timeout_seconds=0.01)

    def fail_once(_):
        monkeypatch.undo()
        failures.append(stored.open_keys())
        raise ZeroDivisionError

    with stored._journalled.lock:
        stored.observe(["open"], ["stuck"])
        monkeypatch.setattr(stored, "observe_batch", fail_once)
    wait_until(lambda: not stored.open_keys())
    assert failures == [["stuck"]]
    release(awake)


@pytest.mark.parametrize(("age_seconds", "kinds"), [(0, ["silence"]), (86_400, [])])
def test_a_live_stream_that_does_not_come_back_after_a_restart_is_silent(
    assignment, monkeypatch, age_seconds, kinds
):
    def kinds_after(seconds, is_cut_off=False):
        """It is opened with no timers, as by a server that has just started."""
        awake = AwakeSubstrate(assignment, Progress(), is_cut_off=is_cut_off)
        with monkeypatch.context() as patch:
            patch.setattr(host, "time", SimpleNamespace(monotonic=lambda: time.monotonic() + seconds))
            awake.servicer.host.do_chores()
        found = [alert.kind for alert in awake.servicer.stored.alerts()]
        release(awake)
        return found

    awake = AwakeSubstrate(assignment, Progress())
    times = time.time() - age_seconds - OUTAGE_SECONDS + np.arange(-6000, 0) / 20
    with monkeypatch.context() as patch:  # so that its clock has not run before the outage
        patch.setattr(host.LiveClock, "due_time", lambda *_: None)
        awake.servicer.host.observe(Batch(Events.of(["ok"] * len(times), times=times)))
        release(awake)
    assert kinds_after(OUTAGE_SECONDS - 10) == []  # its senders may still be backing off
    assert kinds_after(3600, is_cut_off=True) == []
    assert kinds_after(OUTAGE_SECONDS + 60) == kinds


@pytest.mark.parametrize("is_working", [True, False])
def test_a_job_that_waits_is_stuck_unless_some_thread_works(is_working):
    progress, started = Progress(), time.thread_time()

    def is_stuck_later():
        time.sleep(0.5)  # on a slow machine, frequent checks would count as work
        return progress.is_stuck(1)

    with progress.job():
        while is_working and time.thread_time() - started < 1:  # as a snapshot would
            assert not progress.is_stuck(0.4)
        wait_until(lambda: is_working or is_stuck_later())
    assert not progress.is_stuck(0)


def test_a_dream_that_spins_is_stuck(assignment, monkeypatch):
    actor, over = SubstrateActor(), threading.Event()

    def dream(*_):
        while not over.wait(0):
            pass
        return 1

    monkeypatch.setattr(StoredSubstrate, "dream", dream)
    actor.open(assignment, None, 0, False)
    actor._awake.servicer.stored.observe(*cases(2000))
    wait_until(lambda: actor.wait_for_need("stay", 1, 100, 100)[0] == "dream")
    (dreaming := threading.Thread(target=actor.dream, args=["stay"])).start()
    try:
        wait_until(lambda: not actor.is_sound(0.1))
    finally:
        over.set()
        dreaming.join()
    assert actor.is_sound(100)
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
