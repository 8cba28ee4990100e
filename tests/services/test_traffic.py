from concurrent.futures import ThreadPoolExecutor

import pytest
from processes import wait_until
from stores import cases, directory_at

from reverie.protos.errors import Unavailable
from reverie.services.hosting import pacing
from reverie.services.hosting.commits import GroupCommit
from reverie.services.hosting.traffic import Traffic
from reverie.substrate import Events
from reverie.substrate.batch import Batch
from reverie.substrate.storage.errors import WriterExpired


@pytest.fixture
def stored(tmp_path):
    with directory_at(tmp_path / "data").create("s") as substrate:
        yield substrate


def test_batches_that_wait_share_a_commit_and_a_bad_one_fails_alone(stored, monkeypatch):
    commits, groups, observe_all = GroupCommit(stored), [], stored.observe_all

    def slow_at_first(batches):
        groups.append(len(batches))
        wait_until(lambda: sum(groups) + len(commits._waiting) == 8)
        return observe_all(batches)

    monkeypatch.setattr(stored, "observe_all", slow_at_first)
    with ThreadPoolExecutor(8) as pool:
        good = [pool.submit(commits.observe, Batch(Events.of(["a"] * n), writer=f"w{n}")) for n in range(7)]
        bad = pool.submit(commits.observe, Batch(Events.of(["a"]), writer="late", offset=3))
    assert [(len(scores), offset) for scores, offset in (f.result() for f in good)] == [
        (n, n) for n in range(7)
    ]
    assert isinstance(bad.exception(), WriterExpired)
    assert len(groups) <= 2


def test_only_an_idle_substrate_closes_and_then_it_refuses_requests():
    traffic = Traffic()
    for busy in traffic, traffic.hold():
        with busy:
            assert not traffic.close(if_idle_for=1e-9)
    assert not traffic.close(if_idle_for=60)
    assert traffic.close(if_idle_for=1e-9)
    with pytest.raises(Unavailable), traffic:
        pass


def test_a_dream_gives_way_to_a_request_but_gets_its_share(stored, monkeypatch):
    stored.observe(*cases(20_000))
    traffic = Traffic()
    turns = pacing.DreamPacer(stored, traffic)
    monkeypatch.setattr(pacing, "SHARE_PERIOD_SECONDS", 3600)
    assert turns.wait_for_wish(30)
    with traffic:
        turns.take_turn()
        assert stored.stats().dream_ticks == 0
        turns.last_dream -= 3600
        turns.take_turn()
        assert stored.stats().dream_ticks == pacing.SHARE_TICKS
    while turns.wait_for_wish(0.05):
        turns.take_turn()
    assert stored.rested
