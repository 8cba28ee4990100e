"""A keyed log that is fed again and again as it grows."""

import random
from collections import Counter

import pytest
from feeds import append, command

from reverie.clients.blocks import Block
from reverie.clients.transforms.endings import Endings, end_finished
from reverie.clients.transforms.in_flight import Earlier
from reverie.substrate import END, Events

NOW = 1_800_000_000.0


def requests(count, seed=0):
    """About 90 at a time, as (time, key, token). One in a hundred stops halfway."""
    rng, events = random.Random(seed), []
    for request in range(count):
        time = NOW + request
        for token in ["begin", "query", "reply", "done"][: 2 if request % 100 == 7 else 4]:
            events.append((time, f"r{request}", token))
            time += rng.expovariate(1 / 30)
    return sorted(events)


class Cron:
    def __init__(self):
        self.state, self.fed, self.last = b"", [], {}

    def run(self, events, now=NOW):
        times, keys, tokens = zip(*events, strict=True) if events else ([], [], [])
        blocks = [Block(Events.of(tokens, keys, lines=range(len(keys)), times=times))]
        earlier = Earlier("log", self.state, lambda: [k for k, t in self.last.items() if t is not END], now)
        for block in end_finished(blocks, Endings(), earlier):
            self.state = self.state if block.running is None else block.running
            self.fed += (new := list(zip(block.events.keys, block.events.tokens, strict=True)))
            self.last.update(new)

    def ends(self):
        return Counter(key for key, token in self.fed if token is END)


@pytest.mark.parametrize("most_lines", [30, 3000])
def test_no_request_in_flight_is_ended_and_each_is_ended_once(most_lines):
    events, cron, rng, at = requests(2500), Cron(), random.Random(1), 1500
    cron.run(events[:at])
    while at < len(events):
        cron.run(events[at : (at := at + rng.randint(1, most_lines))])
    assert all(cron.last[f"r{stuck}"] is END for stuck in range(7, 1000, 100))
    cron.run([], now=NOW + 3600)
    assert cron.ends() == Counter({f"r{request}": 1 for request in range(2500)})


def test_a_quiet_log_waits_as_long_as_its_requests_have_taken():
    cron = Cron()
    cron.run(requests(400)[:1000])
    before = cron.ends()
    cron.run([], now=NOW + 60)
    assert cron.ends() == before
    cron.run([], now=NOW + 3600)
    assert set(cron.last.values()) == {END}


def test_only_a_run_that_stores_leaves_keys_open(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("REVERIE_DATA_DIR", str(tmp_path / "data"))
    log = tmp_path / "app.log"
    append(log, "begin r1\ndone r1\nbegin r2\nbegin r3\n")

    def ended(*options):
        rows = command(capsys, "feed", log, "--json", "--key-pattern", r"r\d", *options).rows
        return [row["key"] for row in rows if row["token"] is None]

    assert ended() == ["r1", "r2", "r3"]
    assert ended("--substrate", "app") == ["r1"]
    append(log, "done r2\n")
    assert ended("--substrate", "app") == ["r2"]
    assert ended("--substrate", "app") == ["r3"]
    assert ended("--substrate", "app") == []
