"""The likely rest of a key, its outcomes, and sampled continuations."""

import copy
from collections import Counter

import numpy as np
import pytest
from timed_logs import MONDAY, log_of, order

from reverie.substrate import END, Substrate
from reverie.substrate.presets import PRESETS


def taught(cases, preset="default"):
    substrate = Substrate(preset)
    substrate.observe(
        [token for case in cases for token in (*case, END)],
        [str(number) for number, case in enumerate(cases) for _ in range(len(case) + 1)],
    )
    return substrate


def reviews(count):
    """Another review is always the likeliest step, so following the top prediction never ends."""
    dice = np.random.default_rng(0)
    return [
        ["open", *["review"] * dice.geometric(0.3), "accept" if dice.random() < 0.7 else "reject"]
        for _ in range(count)
    ]


def test_a_forecast_has_the_last_step_and_the_same_times_as_the_scores():
    substrate = Substrate()
    log_of(order, 100).feed(substrate)
    scores = substrate.observe(["order"], ["new"], times=[MONDAY + 9000], forecast=True)
    forecast = substrate.forecast("new")
    assert (forecast.fresh, forecast.last_token, forecast.last_time) == (False, "order", MONDAY + 9000)
    assert forecast.next_seconds == pytest.approx(scores.next_seconds[0])
    assert forecast.remaining_seconds == pytest.approx(scores.remaining_seconds[0])
    assert (forecast.path, forecast.outcomes) == (["pack", "ship", END], {"ship": 1.0})
    assert forecast.predictions == substrate.predict(key="new")


def test_a_key_that_is_not_open_gets_the_path_from_a_start():
    forecast = taught([["a", "b"]] * 50).forecast("absent")
    assert (forecast.fresh, forecast.last_token, forecast.last_time) == (True, None, None)
    assert forecast.path == ["a", "b", END] and np.isnan(forecast.next_seconds).all()


def test_a_loop_ends_and_its_outcomes_have_their_odds():
    substrate = taught(reviews(2000))
    substrate.observe(["open", "review"], ["new"] * 2)
    forecast = substrate.forecast("new")
    assert forecast.path[-2:] == ["accept", END] and len(forecast.path) < 5
    assert forecast.outcomes == pytest.approx({"accept": 0.7, "reject": 0.3}, abs=0.07)


def test_an_early_step_decides_the_outcome():
    substrate = taught([[kind, "check", "sign", "file", f"{kind} done"] for kind in ("loan", "card") * 100])
    substrate.observe(["loan", "check", "card", "check"], ["1", "1", "2", "2"])
    assert [each.path[-2] for each in substrate.forecasts(["1", "2"])] == ["loan done", "card done"]


def test_a_key_that_is_likely_over_has_no_path_but_may_still_go_on():
    substrate = taught([["in", "out", "back"][: 2 + (number % 10 in (1, 4, 5))] for number in range(500)])
    substrate.observe(["in", "out", "in", "out", "back"], ["1", "1", "2", "2", "2"])
    maybe, over = substrate.forecasts(["1", "2"])
    assert maybe.path == [END] and list(maybe.outcomes) == ["out", "back"]
    assert over.path == [END] and list(over.outcomes) == ["back"]


def test_a_long_path_is_followed_to_its_end():
    steps = [f"step {number}" for number in range(150)]
    assert taught([steps] * 30).forecast("new").path == [*steps, END]


def test_with_no_end_ever_seen_there_is_no_path():
    substrate = Substrate()
    assert substrate.forecast("new").predictions == substrate.generate() == []
    substrate.observe(["a", "b"] * 50)
    assert (substrate.forecast().path, substrate.forecast().outcomes) == ([], {})


def test_a_key_gets_the_same_forecast_alone_and_among_many():
    dice = np.random.default_rng(0)
    substrate = taught(
        [[*dice.choice(list("abcdef"), dice.integers(2, 12)), "yz"[n % 2]] for n in range(500)]
    )
    keys = [f"open {number}" for number in range(300)]
    substrate.observe(dice.choice(list("abcdef"), 1200).tolist(), keys * 4)
    alone = [copy.copy(substrate).forecast(key) for key in keys[-3:]]
    assert repr(substrate.forecasts(keys)[-3:]) == repr(alone)


@pytest.mark.parametrize("preset", PRESETS)
def test_every_preset_has_them_and_they_change_nothing(preset):
    substrate = taught([["a", "b", "c"]] * 60, preset)
    substrate.observe(["a"], ["new"])
    before = substrate.digest()
    assert substrate.forecast("new").path[-1] is END
    assert substrate.generate([END, "a"], seed=1) == substrate.generate([END, "a"], seed=1) != []
    assert substrate.digest() == before


def test_samples_follow_the_odds_and_stop_at_end():
    substrate = taught(reviews(1000))
    samples = [substrate.generate(seed=seed) for seed in range(400)]
    assert all(sample[0] == "open" and sample.index(END) == len(sample) - 1 for sample in samples)
    assert Counter(sample[-2] for sample in samples)["accept"] / 400 == pytest.approx(0.7, abs=0.1)


def test_text_goes_on_from_its_context():
    substrate, sentence = Substrate(), "the quick brown fox jumps over the lazy dog. "
    substrate.observe(list(sentence * 40))
    assert "".join(substrate.generate(list("the quick"), length=60)) == (sentence * 2)[9:69]
    assert "".join(substrate.generate(length=9)) == "the quick"
