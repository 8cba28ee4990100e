"""Time on a server: it passes by itself for a live stream, and an older server is never sent any."""

import time
from types import SimpleNamespace

import numpy as np
import pytest
from stores import directory_at

from reverie.clients import Client
from reverie.protos import convert, scores
from reverie.services.hosting import clock, host
from reverie.services.hosting.servicer import share
from reverie.substrate import Events, ReverieError
from reverie.substrate.batch import Batch

TOKEN = "the-token"
STEADY = np.arange(-6000, 0) / 20


@pytest.fixture
def hosted(tmp_path):
    with directory_at(tmp_path / "data").create("web") as stored:
        yield host.Host(stored)


@pytest.mark.parametrize(("age_seconds", "kinds"), [(0, ["silence"]), (86_400, [])])
def test_a_live_stream_that_stops_is_silent_and_history_is_not(hosted, monkeypatch, age_seconds, kinds):
    hosted.observe(Batch(Events.of(["ok"] * len(STEADY), times=time.time() - age_seconds + STEADY)))
    monkeypatch.setattr(host, "time", SimpleNamespace(monotonic=lambda: time.monotonic() + 25))
    hosted.do_chores()
    assert [alert.kind for alert in hosted.stored.alerts()] == kinds


def test_the_clock_waits_longer_for_a_log_that_comes_in_bursts():
    substrate = SimpleNamespace(stats=lambda: SimpleNamespace(due=0.0))
    prompt, bursty = clock.LiveClock(), clock.LiveClock()
    for each, times in (prompt, [130]), (bursty, [101, 130]):
        each.note(Events.of(["a"], times=[100]), now=0)
        each.due_time(substrate, now=1)
        each.note(Events.of(["a"] * len(times), times=times), now=30)
    assert prompt.due_time(substrate, now=70) == 170 - clock.LEAST_DELAY_SECONDS
    assert bursty.due_time(substrate, now=70) is None


def test_a_watcher_hears_an_incident_open_and_end(hosted):
    with share(hosted, TOKEN) as address, Client(address, TOKEN) as client:
        web, states = client.substrate("web"), []
        web.observe(["ok"] * len(STEADY), times=1e9 + STEADY)
        changes = web.watch_changes()
        for token, start in ("failed", 0), ("ok", 30):
            count = 600 if token == "failed" else 3000
            web.observe([token] * count, times=1e9 + start + np.arange(count) / 20)
            states += [each.open for each in next(each for each in changes if each.incidents).incidents]
        changes.close()
    assert states == [True, False]


def test_an_older_server_is_sent_tokens_but_no_times(hosted, monkeypatch):
    for module in scores, convert:
        monkeypatch.setattr(module, "CONTRACT", 0)
    with share(hosted, TOKEN) as address, Client(address, TOKEN) as client:
        web = client.substrate("web")
        web.observe(["a"])
        with pytest.raises(ReverieError, match="earlier release"):
            web.observe(["b"], times=[1e9])
    assert hosted.stored.stats().tokens == 1
