import numpy as np
import pytest
from cases import DAY, HOUR, START
from pages import Page

from reverie.clients.web.charts import Series, bar_chart, line_chart
from reverie.clients.web.periods import periods


@pytest.mark.parametrize("log_x", [False, True])
@pytest.mark.parametrize("y", [[1.0], [0.0, 0.0], [-2.0, float("nan"), 3e7]])
def test_a_chart_draws_any_series(y, log_x):
    series = Series("<b>", [2**at for at in range(len(y))], y, low=[each - 1 for each in y], high=y)
    svg = line_chart([series, Series("none", [], [])], x_label="x", y_label="y", log_x=log_x)
    assert "nan" not in svg
    assert "b" not in Page(svg).tags
    assert svg.count("<circle") == np.isfinite(y).sum()


@pytest.mark.parametrize(
    ("seconds", "tick"),
    [
        (40, "00:00:10"),
        (5 * HOUR, "03:00"),
        (20 * DAY, "5 Jan"),
        (300 * DAY, "Jul 2026"),
        (2000 * DAY, "2029"),
    ],
)
def test_an_axis_of_dates_has_round_ticks(seconds, tick):
    assert tick in Page(bar_chart(np.linspace(START, START + seconds, 9), np.arange(8.0), dates=True)).texts


def test_periods_cover_any_span_with_few_to_spare():
    rng = np.random.default_rng(0)
    for first, length in zip(rng.uniform(-5e9, 5e9, 500), [0, *10 ** rng.uniform(0, 9.5, 499)], strict=True):
        edges = periods(first, first + length, 64).edges
        assert edges[0] <= first < edges[1]
        assert edges[-2] <= first + length < edges[-1]
        assert len(edges) <= 67
