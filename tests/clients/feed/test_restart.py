"""After a receiver's restart, its senders get time to come back, and then their silence counts."""

import time

import numpy as np
import pytest

from reverie.clients.feed.messages import message_input
from reverie.clients.feed.options import InputOptions
from reverie.clients.feed.source_clocks import SourceClocks
from reverie.clients.feed.target import Target
from reverie.clients.location import Location
from reverie.substrate import Events
from reverie.substrate.batch import Batch

START, OUTAGE_SECONDS = 1_772_442_000.0, 60


class Plan:
    inputs = ()


@pytest.fixture
def receive(monkeypatch):
    """Runs a receiver for some seconds, in which each of the senders is at work from its own second on."""
    now = [0.0]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    monkeypatch.setattr(time, "time", lambda: START + now[0])

    def receive(seconds, **senders):
        clocks, tokens = SourceClocks(target, Plan(), receiver), 0
        for second in range(seconds):
            for name, since in senders.items():
                if second >= since:
                    times, (service, _, pod) = time.time() + np.arange(5) / 5, name.partition("_")
                    attributes = {"service": [service] * 5, "instance": [pod or "a"] * 5}
                    clocks.note(events := Events.of(["ok"] * 5, None, service, None, times, attributes))
                    tokens += len(target.substrate.observe_batch(Batch(events)))
            now[0] += 1
            clocks.advance(now[0])
        clocks.stop(tokens)
        now[0] += OUTAGE_SECONDS
        return {name for each in target.substrate.incidents() for name in each.suspects}

    receiver = message_input("otlp://127.0.0.1:0", InputOptions(), {})
    with Target(Location(), "shop", True, False, {"memory_mb": 16}, False) as target:
        assert not receive(90, cart_a=0, cart_b=0, bank=0)
        yield receive
    receiver.close()


@pytest.mark.parametrize(
    ("senders", "silent"), [({"cart_a": 0, "cart_b": 0}, {"bank"}), ({}, {"cart", "bank"})]
)
def test_a_service_that_died_during_a_restart_is_reported(receive, senders, silent):
    assert receive(80, **senders) == silent


def test_senders_that_come_back_late_are_not_silent(receive):
    assert not receive(80, cart_a=0, cart_b=40, bank=50)
