"""The pages against the raw log that they tell of."""

import re
from datetime import UTC, datetime
from itertools import pairwise

import numpy as np
import pytest
from cases import START
from pages import Page

from reverie.clients.cli.main import run
from reverie.clients.location import copy_state

SECONDS = 1500
FAULT = (1200, 1245)


def lines():
    """A crawler comes, and five minutes later every payment fails, with an error that is new."""
    rng = np.random.default_rng(1)
    for at in np.sort(rng.uniform(0, SECONDS, 8 * SECONDS)).round(3).tolist():
        stamp = f"{datetime.fromtimestamp(START + at, UTC):%Y-%m-%d %H:%M:%S.%f}"[:-3]
        route = "/pay" if rng.random() < 0.3 else "/home"
        level, status = "INFO", 404 if 900 < at < 960 and rng.random() < 0.6 else 200
        if route == "/pay" and FAULT[0] < at < FAULT[1]:
            level, status = "ERROR", 503
        yield START + at, f'{stamp} {level} "GET {route} HTTP/1.1" {status} in {rng.integers(20, 30)} ms'


@pytest.fixture(scope="module")
def log(site, tmp_path_factory):
    path, rows = tmp_path_factory.mktemp("logs") / "web.log", list(lines())
    path.write_text("".join(f"{text}\n" for _, text in rows))
    assert run(["feed", str(path), "--substrate", "raw", "--data-dir", str(site.location.data_dir)]) == 0
    return rows


@pytest.fixture(scope="module")
def fault(site, log):
    found = copy_state(site.location, "raw").substrate.incidents()
    return site.page(
        "incident", name="raw", id=next(each.id for each in found if each.severity == "critical")
    )


def drawn(svg):
    """Each step's start, end and value, read off the axes as a person would."""

    def axis(pattern, read):
        (first, low), *_, (last, high) = ((float(at), read(text)) for at, text in re.findall(pattern, svg))
        return lambda at: low + (at - first) * (high - low) / (last - first)

    def seconds(text):
        return START + sum(
            int(part) * size for part, size in zip(text.split(":"), (3600, 60, 1), strict=False)
        )

    time = axis(r'<text x="([\d.]+)"[^>]*>(\d\d:[\d:]+)<', seconds)
    value = axis(r'y2="([\d.]+)"/>\s*<text[^>]*"end">([\d.,]+)%?<', lambda text: float(text.replace(",", "")))
    for stretch in re.search(r'class="seen" d="M([^"]+)"', svg)[1].split("M"):
        corners = [tuple(map(float, corner.split(","))) for corner in stretch.split()]
        for (left, y), (right, next_y) in pairwise(corners):
            assert left == right or y == next_y  # it never slopes
            if left < right:
                yield round(time(left)), round(time(right)), value(y)


def test_an_incident_shows_its_lines_slice_and_the_change_before_it(log, fault):
    quoted = re.findall(
        r"web\.log:(\d+)</bdi>.*?<pre>(.*?)</pre>", fault.html.split("<h2>Lines")[1], re.DOTALL
    )
    assert len(quoted) >= 3
    assert all(Page(text).texts == [log[int(number) - 1][1]] for number, text in quoted)
    assert fault.texts[fault.texts.index("Where") + 1 :][:2] == ["route", "/pay"]
    assert re.fullmatch(r"(4\.9|5) min before", fault.texts[fault.texts.index("Changes just before") + 1])


def test_a_chart_of_a_new_error_draws_the_counts_of_the_log(log, fault):
    steps = list(drawn(fault.html.split('id="lead"')[1].split("</svg>")[0]))
    for start, end, rate in steps:
        count = sum(start <= time < end and " 503 " in text for time, text in log)
        assert rate == pytest.approx(count / (end - start), abs=0.02)
    assert steps[0][0] <= START + FAULT[0] - 100
    assert steps[-1][1] >= START + FAULT[1]
    assert max(rate for *_, rate in steps) > 2


def test_a_chart_of_a_routes_failures_draws_the_counts_of_the_log(log, fault):
    svg = fault.html.rsplit("of the requests of route /pay", 1)[1].split("<svg")[1].split("</svg>")[0]
    steps = list(drawn(svg))
    for start, end, percent in steps:
        texts = [text for time, text in log if start <= time < end and "/pay" in text]
        assert percent == pytest.approx(100 * np.mean([" 503 " in text for text in texts]), abs=0.5)
    assert max(percent for *_, percent in steps) > 99


def test_a_services_charts_draw_the_counts_of_the_log(site, log):
    service = copy_state(site.location, "raw").substrate.services()[0].name
    rates, failures, _ = site.page("service", name="raw", service=service).html.split("<svg")[1:]
    assert "events a second" in Page(rates).texts
    for start, end, rate in drawn(rates):
        count = sum(start <= time < end for time, _ in log)
        assert rate == pytest.approx(count / (end - start), rel=0.03)
    for start, end, percent in drawn(failures):
        share = np.mean([" 503 " in text for time, text in log if start <= time < end])
        assert percent == pytest.approx(100 * share, abs=0.3)


@pytest.mark.parametrize(
    "query",
    [
        '2026-01-01 00:20:07.120 ERROR "GET /pay HTTP/1.1" 503 in 21 ms',
        '  2031-05-05 10:00:00.000 ERROR "GET /cart/77 HTTP/1.1" 500 in 1900 ms ',
        '/var/log/web.log:9617  2026-01-01 00:20:07.120 ERROR "GET /pay HTTP/1.1" 503',
        "error 5XX",
    ],
)
def test_a_pasted_line_finds_its_template(site, log, query):
    first = Page(site.page("templates", name="raw", search=query).html.split("<tbody>")[1]).texts
    assert first[0].startswith("ERROR")
    count = sum(" 503 " in text for _, text in log)
    assert first[1] == str(count)
    assert float(first[2].removesuffix(" a second")) == pytest.approx(count / (FAULT[1] - FAULT[0]), rel=0.1)
