"""More keys than fit: those that are over end first, and the others never get a false verdict."""

import random

import numpy as np
import pytest
from stores import STEPS, Clock, crashed

from reverie.substrate import END, Substrate
from reverie.substrate.storage.stored import StoredSubstrate
from reverie.substrate.stream import absent

SMALL = {"memory_mb": 4}
CAPACITY = 2560


def requests(count, halting=(), name="request-{}".format):
    """One after another, and never ended."""
    steps = [
        (step, name(number)) for number in range(count) for step in STEPS[: 2 if number in halting else 5]
    ]
    return [list(column) for column in zip(*steps, strict=True)]


def timing_out():
    return StoredSubstrate.in_memory("s", Substrate(**SMALL, key_timeout_seconds=300), Clock())


def test_the_default_holds_160_000_keys():
    substrate, keys = Substrate(), [f"{number:064}" for number in range(160_000)]
    substrate.observe(["open"] * len(keys), keys)
    assert (substrate.stats().open_keys, substrate.stats().dropped_keys) == (160_000, 0)


@pytest.mark.parametrize("name", ["request-{}".format, "{:0500}".format], ids=["many", "long"])
def test_keys_that_are_over_make_room_with_their_verdicts(name):
    stored, halting = timing_out(), range(1500, 9000, 700)
    tokens, keys = requests(12_000, halting, name)
    flagged = []
    for start in range(0, len(tokens), 500):
        stored.observe(tokens[start : start + 500], keys[start : start + 500])
        if ended := stored.take_early_ends():
            flagged += ended[0].keys[ended[1].alert]
    assert flagged == [name(number) for number in halting]
    assert stored.stats().dropped_keys == 0


def test_the_same_keys_end_however_batches_and_crashes_fall(directory):
    rng, (tokens, keys), whole = random.Random(0), requests(7000), timing_out()
    whole.observe(tokens, keys)
    stored, start = directory.create("s", **SMALL, key_timeout_seconds=300), 0
    while start < len(tokens):
        stop = start + rng.choice([1, 31, 9000])
        stored.observe(tokens[start:stop], keys[start:stop])
        if rng.random() < 0.5:
            stored.checkpoint()
        directory, start = crashed(directory), stop
        stored.close()
        stored = directory.open("s")
        assert not stored.take_early_ends()
    with stored:
        assert stored.tokens > len(tokens) and stored.digest() == whole.digest()


@pytest.mark.parametrize("make", [timing_out, lambda: Substrate(**SMALL)])
@pytest.mark.parametrize(
    "rounds", [[["open"], ["pay"]], [["open", "check"], ["pay"]]], ids=["slow", "bursts"]
)
def test_a_key_that_comes_back_gets_no_alert_and_teaches_no_start(make, rounds):
    substrate, count = make(), 3 * CAPACITY
    life = [*(step for steps in rounds for step in steps), "ship", END]
    substrate.observe(life * 1000, [f"early-{number}" for number in range(1000) for _ in life])
    for steps in *rounds, ["ship", END]:
        scores = substrate.observe(
            steps * count, [f"case-{number}" for number in range(count) for _ in steps]
        )
        assert not scores.alert.any()
    assert 2 * CAPACITY <= substrate.stats().dropped_keys <= count
    assert not [alert for alert in substrate.alerts() if alert.kind in ("token", "key", "storm")]
    [start] = substrate.predict(key="new", top_k=1)
    assert start.token == "open" and start.probability > 0.99


def test_what_was_dropped_is_stored():
    substrate, keys = Substrate(**SMALL), [f"case-{number}" for number in range(2 * CAPACITY)]
    substrate.observe(["open"] * len(keys), keys)
    restored = Substrate.restore(substrate.snapshot())
    assert restored.stats().dropped_keys == len(keys) - restored.stats().open_keys
    for each in substrate, restored:
        assert each.observe(["pay"], keys[:1]).fresh[0]
    assert restored.digest() == substrate.digest()
    assert restored.predict(key="new")[0].probability > 0.99


def test_a_name_that_is_used_again_after_an_early_end_is_a_new_key():
    stored = timing_out()
    stored.observe(*requests(20_000, name=lambda number: f"process-{number % 5000}"))
    assert stored.stats().dropped_keys == 0


def test_a_logs_own_stream_is_no_case_and_outlasts_all_keys(directory, clock):
    with directory.create("s", **SMALL, key_timeout_seconds=10) as stored:
        stored.observe(["boot"], ["app.log"], source="app.log")
        assert (stored.open_keys(), stored.stats().open_keys, stored.awaits_timeouts) == ([], 0, False)
        stored.observe(["open"] * 3 * CAPACITY, [str(number) for number in range(3 * CAPACITY)])
        for clock.now in 1, 20:
            stored.close_quiet_keys()
        assert stored.stats().dropped_keys and not stored.open_keys()
        assert not stored.observe(["ready"], ["app.log"], source="app.log").fresh[0]


def test_own_streams_alone_can_fill_the_table():
    substrate, names = Substrate(**SMALL), [f"host-{number}" for number in range(2 * CAPACITY)]
    substrate.observe(["up"] * len(names), names, source=names)
    assert substrate.stats().dropped_keys >= CAPACITY


def test_absent_keys_are_remembered_until_their_round_is_the_oldest():
    rounds = np.random.default_rng(0).integers(1 << 64, size=(5, 30), dtype=np.uint64)
    entries, count = np.zeros(100, np.uint64), 0
    for hashes in rounds:
        count = absent.add(entries, count, hashes, absent.DROPPED)
    assert count == 90 and (np.diff(entries[:count].astype(float)) > 0).all()
    assert absent.remove(entries, count, rounds[:2].ravel()) == count
    assert absent.remove(entries, count, rounds[2:].ravel()) == 0
