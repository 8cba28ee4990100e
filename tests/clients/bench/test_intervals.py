import numpy as np
import pytest

from reverie.clients.bench.intervals import estimate, student_quantile
from reverie.clients.bench.play import Measurement


def seeds(totals, count, unit="percent"):
    return [Measurement("m", unit, None, total, count) for total in totals]


@pytest.mark.parametrize(("degrees", "tabled"), [(1, 12.706), (4, 2.776), (49, 2.010), (10_000, 1.960)])
def test_student_quantiles_match_the_tables(degrees, tabled):
    assert student_quantile(degrees) == pytest.approx(tabled, abs=1e-3)


def test_seeds_that_agree_still_have_an_interval():
    assert estimate(seeds([0] * 5, 6)) == pytest.approx((0, 0, 11.35), abs=0.01)
    assert estimate(seeds([6] * 5, 6)) == pytest.approx((100, 88.65, 100), abs=0.01)


def test_seeds_that_disagree_widen_it_however_many_probes_they_have():
    assert estimate(seeds([4000, 4500, 5000, 5500, 6000], 10_000)) == pytest.approx(
        (50, 40.18, 59.82), abs=0.01
    )


def test_one_seed_of_bits_has_no_interval():
    assert estimate(seeds([20], 10, "bits")) == (2, None, None)


@pytest.mark.parametrize("truth", [0.03, 0.17, 0.5, 0.9])
def test_intervals_cover_the_truth(truth):
    trials = np.random.default_rng(0).binomial(6, truth, (400, 5)).tolist()
    intervals = [estimate(seeds(totals, 6)) for totals in trials]
    assert np.mean([low <= 100 * truth <= high for _, low, high in intervals]) >= 0.93
