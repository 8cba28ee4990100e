import random
from dataclasses import replace

import numpy as np
import pytest
from cases import DAY, by_time, cases, observe

from reverie.substrate import END, Events, Substrate
from reverie.substrate.errors import DamagedFile
from reverie.substrate.oddness.counts import used
from reverie.substrate.oddness.hindsight import Hindsight
from reverie.substrate.oddness.reasons import ODD_BITS, KeyReason
from reverie.substrate.snapshot import Snapshot

USUAL = ["abcdef", "abCdef"] * 100


def final(events, substrate=None):
    scores, ends = observe(substrate or Substrate(), events), events.tokens.ends
    return scores.key_score[ends], scores.key_reason[ends]


def noise(seed, count=3000, tokens=40):
    rng = random.Random(seed)
    return Events.of(
        [END if rng.random() < 0.1 else str(int(rng.paretovariate(0.5)) % tokens) for _ in range(count)],
        [rng.choice(["", *"abcdefgh"]) for _ in range(count)],
        times=np.cumsum([rng.expovariate(0.1) for _ in range(count)]),
        attributes={
            "amount": [rng.choice([None, 1e308, -5.0, rng.random()]) for _ in range(count)],
            "clerk": [rng.choice([None, "x", str(rng.random())]) for _ in range(count)],
        },
    )


@pytest.mark.parametrize(
    ("trace", "reason"),
    [
        ("abxcdef", KeyReason.WRONG_STEP),
        ("abcef", KeyReason.MISSING_STEP),
        ("abcf", KeyReason.MISSING_STEP),
        ("abcd", KeyReason.MISSING_STEP),
        ("bcdef", KeyReason.MISSING_STEP),
        ("abcddef", KeyReason.REPEATED_STEP),
        ("abcedf", KeyReason.EARLY_STEP),
    ],
)
def test_an_odd_path_scores_highest_and_says_why(trace, reason):
    scores, reasons = final(cases([*USUAL, trace]))
    assert scores[-1] > ODD_BITS > scores[:-1].max()
    assert reasons.tolist() == [KeyReason.NONE] * len(USUAL) + [reason]


def test_a_step_is_judged_by_what_came_long_before():
    scores, _ = final(cases(["a1234x", "b1234y"] * 100 + ["a1234y"]))
    assert scores[-1] > ODD_BITS > scores[:-1].max()


@pytest.mark.parametrize(
    "value",
    [
        lambda case, token: "intruder" if (case, token) == (199, "d") else f"{token}{case % 3}",
        lambda case, token: "clerk a" if (case, token) == (199, "d") else f"clerk {token}",
        lambda case, token: 90_000 if (case, token) == (199, "d") else 100 + 7 * (case % 50),
        lambda case, token: -40 if (case, token) == (199, "d") else 36 + case % 3,
    ],
)
def test_an_odd_attribute_is_found(value):
    scores, reasons = final(cases(USUAL, field=value))
    assert scores[-1] > ODD_BITS > scores[:-1].max()
    assert reasons[-1] == KeyReason.ODD_ATTRIBUTE


def test_ids_and_free_text_make_no_key_odd():
    rng = random.Random(0)
    events = cases(
        USUAL, id=lambda *_: str(rng.random()), note=lambda *_: rng.choice(["", str(rng.random())])
    )
    assert not final(events)[1].any()


def test_a_long_wait_is_odd_and_a_short_one_is_not():
    events = cases(USUAL)
    events.times[-3:] += 20 * DAY
    events.times[-11:-7] -= 3599
    assert final(events)[1][-2:].tolist() == [KeyReason.NONE, KeyReason.LONG_WAIT]


def test_a_long_key_is_not_odd_for_its_length():
    scores, _ = final(
        cases(["a" + "bc" * (1 + number % 9) + "d" for number in range(200)] + ["a" + "bc" * 500 + "d"])
    )
    assert scores[-1] < ODD_BITS


def test_the_unkeyed_stream_has_no_score_and_leaves_no_counts():
    substrate = Substrate()
    assert np.isnan(substrate.observe(["a", "b"]).key_score).all()
    assert np.isnan(substrate.observe(["a", "b"], ["", ""]).key_score).all()
    assert not list(substrate.oddness.save())


def test_scoring_without_learning_counts_nothing():
    substrate = Substrate()
    observe(substrate, cases(USUAL))
    events = cases(["abd"] * 50, first=1000)
    scores = observe(substrate, events, learn=False).key_score[events.tokens.ends]
    assert scores.min() == scores.max() > ODD_BITS


@pytest.mark.parametrize("seed", range(3))
def test_scores_repeat_across_batches_and_restores_in_full_tables(seed):
    events, whole, parts = noise(seed, 6000, tokens=5000), Substrate(memory_mb=4), Substrate(memory_mb=4)
    expected, scores = observe(whole, events), []
    assert len(used(whole.oddness.counts.contexts)) > 0.95 * len(whole.oddness.counts.contexts)
    for places in np.split(np.arange(len(events)), [1, 8, 700, 2500, 4000]):
        scores.append(observe(parts, events[places]))
        parts = Substrate.restore(parts.snapshot())
    np.testing.assert_array_equal(np.concatenate([each.key_score for each in scores]), expected.key_score)
    np.testing.assert_array_equal(np.concatenate([each.key_reason for each in scores]), expected.key_reason)
    assert parts.digest() == whole.digest()


def test_a_score_is_finite_and_never_falls_until_the_key_ends():
    events = noise(7)
    scores = observe(Substrate(), events)
    for key in "abcdefgh":
        own = np.array([each == key for each in events.keys])
        assert np.isfinite(scores.key_score[own]).all()
        assert (np.diff(scores.key_score[own])[~scores.fresh[own][1:]] >= 0).all()


def test_a_larger_substrate_keeps_the_counts():
    substrate, odd = Substrate(memory_mb=4), cases(["abd"], first=200)
    observe(substrate, cases(USUAL))
    larger = Substrate.restore(substrate.snapshot(), memory_mb=100)
    assert final(odd, larger)[0] == final(odd, substrate)[0]


@pytest.mark.parametrize(
    ("table", "column", "value"),
    [("oddness_outcomes", "hash", 8), ("oddness_contexts", "count", -1), ("key_oddness", "reason", 99)],
)
def test_damage_is_refused(table, column, value):
    substrate = Substrate()
    observe(substrate, cases(USUAL)[:-1])
    header, chunks = substrate.snapshot()
    damaged = [
        (name, columns | {column: np.full_like(columns[column], value)} if name == table else columns)
        for name, columns in chunks
    ]
    with pytest.raises(DamagedFile):
        Substrate.restore(Snapshot(header, damaged))


@pytest.mark.parametrize("seed", range(3))
def test_hindsight_scores_a_key_as_a_substrate_would_that_had_seen_all_the_others(seed):
    rng = random.Random(seed)
    traces = ["a" + "".join(rng.choices("bcd", [20, 5, 1], k=rng.randrange(4))) for _ in range(120)]
    events = cases(
        traces, clerk=lambda *_: rng.choices("xyz", [50, 9, 1])[0], cost=lambda *_: rng.paretovariate(1)
    )
    events = by_time(replace(events, times=events.times * (1 + 1e-6 * seed)))
    verdicts = Hindsight().judge(events, events.keys, observe(Substrate(), events).fresh)
    for row in np.argsort(-verdicts.columns.states["score"])[:60:12]:
        own, substrate = events.keys.hashes == verdicts.keys.hashes[row], Substrate()
        observe(substrate, events[~own])
        live = observe(substrate, events[own], learn=False).key_score[-1]
        assert verdicts.columns.states["score"][row] == pytest.approx(live, abs=1e-3)


def test_a_key_that_was_dropped_for_space_is_not_odd_for_its_lost_start():
    substrate = Substrate(memory_mb=4)
    observe(substrate, cases(USUAL))
    assert not final(by_time(cases(["abcdef"] * 4000, first=200, spacing=0.1)), substrate)[1].any()
    assert substrate.stats().dropped_keys


def test_long_work_is_not_taken_for_a_long_wait():
    work = np.full((100, 3), 300.0)
    work[90, 1] = 9000
    times = 1.7e9 + (work + 600).ravel().cumsum()
    keys = [str(at // 3) for at in range(300)]
    scores = Substrate().observe(
        ["a", "b", "c"] * 100, keys, times=times, attributes={"duration_seconds": work.ravel()}
    )
    assert keys[scores.key_score.argmax()] == "90" and scores.key_reason[272] == KeyReason.ODD_ATTRIBUTE
