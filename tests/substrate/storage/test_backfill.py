"""Keys time out by the times of the events, though the clock stands still."""

import random

import numpy as np
import pytest
from stores import STEPS, Clock, crashed

from reverie.substrate import Substrate
from reverie.substrate.storage.stored import StoredSubstrate

START, TIMEOUT = 1.7e9, 300


def requests(count, halting=()):
    """One starts every five seconds, and takes a step every twenty."""
    steps = [
        (START + 5 * number + 20 * at, step, f"request-{number}")
        for number in range(count)
        for at, step in enumerate(STEPS[: 2 if number in halting else 5])
    ]
    times, tokens, keys = zip(*sorted(steps), strict=True)
    return list(tokens), list(keys), np.array(times)


def timing_out():
    return StoredSubstrate.in_memory("s", Substrate(key_timeout_seconds=TIMEOUT), Clock())


def test_keys_end_as_the_backfill_passes_and_get_their_verdicts():
    stored, (tokens, keys, times) = timing_out(), requests(2000, halting=[1500])
    assert stored.observe(tokens, keys, times=times).fresh.sum() == 2000
    ends, scores = stored.take_early_ends()
    assert list(ends.keys[scores.alert]) == ["request-1500"]
    assert TIMEOUT / 5 < len(stored.open_keys()) == 2000 - len(ends) < 3 * TIMEOUT / 5


def test_the_same_keys_end_however_batches_and_crashes_fall(directory):
    rng, (tokens, keys, times), whole = random.Random(0), requests(500), timing_out()
    times[rng.sample(range(len(times)), 200)] = np.nan
    times[rng.sample(range(len(times)), 20)] += 5000
    whole.observe(tokens, keys, times=times)
    stored, start = directory.create("s", key_timeout_seconds=TIMEOUT), 0
    while start < len(tokens):
        span = slice(start, start := start + rng.choice([1, 31, 128, 500]))
        stored.observe(tokens[span], keys[span], times=times[span])
        if rng.random() < 0.3:
            directory = crashed(directory)
            stored.close()
            stored = directory.open("s")
    with stored:
        assert stored.digest() == whole.digest()
        assert len(stored.open_keys()) < 250


@pytest.mark.parametrize(("source", "ahead", "run"), [("other", 3600, 500), ("", 3600, 9), ("", 1e6, 500)])
def test_a_sender_whose_times_are_ahead_cuts_no_key_of_another_short(source, ahead, run):
    stored, (tokens, keys, times), fresh = timing_out(), requests(500), 0
    for start in range(0, len(tokens), run):
        span = slice(start, start + run)
        fresh += stored.observe(tokens[span], keys[span], times=times[span]).fresh.sum()
        stored.observe(
            tokens[span], [f"{key}b" for key in keys[span]], times=times[span] + ahead, source=source
        )
    assert fresh == 500
