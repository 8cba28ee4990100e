import numpy as np
import pytest

from reverie.clients.bench.odd_cases import best_f1
from reverie.clients.bench.play import play
from reverie.clients.bench.timed import calibration_error, deadlines_tasks, pinball_loss, true_waits
from reverie.clients.bench.waits import TokenPercentiles
from reverie.substrate import END, Events, Substrate

DAY = 86_400


@pytest.fixture
def cases(tmp_path):
    """The clerk who opens a case decides its next step, and whether that takes one day or three."""
    rows = []
    for case, slow in enumerate(np.random.default_rng(0).integers(2, size=600)):
        start = 1.7e9 + case * DAY / 2
        rows += [(start, f"{case},open,{start},{'al' if slow else 'bo'}")]
        rows += [(end := start + (1 + 2 * slow) * DAY, f"{case},{'query' if slow else 'pay'},{end},cy")]
    path = tmp_path / "cases.csv"
    path.write_text("key,token,time,clerk\n" + "\n".join(row for _, row in sorted(rows)))
    return path


def test_true_waits_are_within_each_key_and_leave_out_its_last():
    events = Events.of(["a", "a", "b", "b", END, "c", END], list("1212211"), times=[0, 1, 5, 8, 8, 9, 9])
    unknown = [np.nan] * 4
    np.testing.assert_equal(true_waits(events), ([5, 7, 4, *unknown], [9, 7, 4, *unknown]))


def test_the_pinball_loss_weighs_each_side_by_its_percentile():
    assert pinball_loss(np.array([[0, 10, 40]]), np.array([20])) == pytest.approx((2 + 5 + 2) / 3)


def test_vowpal_wabbit_is_given_the_attributes_and_first_tokens_do_not_count(means, cases):
    pytest.importorskip("vowpalwabbit")
    found = means("--variant ngram --variant vw --task", f"timed:{cases.parent}")
    assert found["ngram", "accuracy"] == pytest.approx(75, abs=4)
    assert found["vw", "accuracy"] > 95


def test_the_peers_forecast_from_what_each_is_given(means, cases):
    pytest.importorskip("lightgbm")
    found = means("--variant percentiles --variant lightgbm --task", f"forecasts:{cases}")
    for name in "wait", "remaining":
        assert found["percentiles", f"{name}: loss in days"] == pytest.approx(0.7 / 3, abs=0.03)
        assert found["percentiles", f"{name}: percent inside"] == 100
        assert found["lightgbm", f"{name}: loss in days"] < 0.2


def test_the_calibration_error_sets_each_band_of_chances_against_what_came():
    assert calibration_error(np.array([0.5, 0.5, 1.0, 1.0]), np.array([1, 0, 1, 0])) == 0.25


def test_only_who_knows_the_clerk_can_tell_which_keys_come_to_a_token(cases):
    [task] = deadlines_tasks(cases)
    for subject, low, high in (Substrate, 0, 0.05), (TokenPercentiles, 0.1, 0.3):
        brier = play(task, subject, parameters={"reach": "query"}).measurements[0]
        assert brier.name == "Brier score" and low <= brier.value <= high


def test_a_variant_that_cannot_do_a_task_is_left_out_or_refused(bench, means, cases):
    found = means("--variant ngram --variant percentiles --task cycle --task", f"forecasts:{cases}")
    assert ("ngram", "wait: loss in days") not in found
    assert ("percentiles", "accuracy") not in found
    assert "none of these variants can do" in bench("--variant ngram --task", f"forecasts:{cases}")[2]
    assert "percentiles can do none" in bench("--variant ngram --variant percentiles --task cycle")[2]


def test_the_best_f1_never_splits_a_tie():
    assert best_f1(np.array([3.0, 2, 1, 0]), np.array([1, 1, 0, 0])) == 1
    assert best_f1(np.array([1.0, 1, 1, 1]), np.array([1, 0, 0, 0])) == pytest.approx(0.4)


@pytest.mark.parametrize(("odd_steps", "low", "high"), [("acbd", 0.9, 1), ("abcd", 0, 0.3)])
def test_odd_cases_are_found_by_their_steps_and_never_by_their_labels(means, tmp_path, odd_steps, low, high):
    for version in 1, 2:
        labels = [case % 40 == 20 + version for case in range(300)]
        rows = [f"{k},{s},{odd:d}" for k, odd in enumerate(labels) for s in (odd_steps if odd else "abcd")]
        (tmp_path / f"log-{version}.csv").write_text("key,token,anomalous\n" + "\n".join(rows))
    assert low <= means("--task", f"odd-cases:{tmp_path}")["default", "best F1"] <= high
