import re

import numpy as np
import pytest
from cases import DAY, HOUR, START
from pages import Page

from reverie.clients.web.charts import Series, bar_chart, line_chart
from reverie.clients.web.history import history_chart, sparkline
from reverie.clients.web.periods import periods
from reverie.substrate.results import Point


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


@pytest.mark.parametrize(
    ("unit", "title", "label", "tick"),
    [
        ("events a second", "db has been silent for 9 min, usually 59 an hour", "events an hour", "1,000"),
        ("seconds", "duration of 'took 2 min' is 139 ms in db, usually 26 ms", "ms", "400"),
        ("bytes", "", "B", "0.4"),
        ("percent", "0.4% of db fails", "share of events", "0.4%"),
        ("percent", "0.4% of the requests of db fail", "share of requests", "0.4%"),
        ("queue_depth", "", "queue_depth", "0.4"),
    ],
)
def test_a_history_is_drawn_in_its_titles_unit_with_its_gaps(unit, title, label, tick):
    history = [Point(START + seconds, 0.4, -0.1, 0.2) for seconds in (0, 5, 60)]
    svg = history_chart(history, unit, title)
    assert {label, tick} <= set(Page(svg).texts)
    assert re.search(r'class="seen" d="([^"]+)"', svg)[1].count("M") == 2


def test_a_history_of_one_point_is_drawn():
    history = [Point(START, 0.0, 0.0, 0.0)]
    assert "nan" not in history_chart(history, "percent") + sparkline(history, START, START)
