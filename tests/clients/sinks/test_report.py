import random
import re
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from tabular import blocks, write

from reverie.clients.feed.tables import Table
from reverie.clients.formats.tables.options import TableOptions
from reverie.clients.sinks.report import oddities
from reverie.clients.sinks.report.sink import ReportSink
from reverie.clients.sinks.report.timeline import Timeline
from reverie.clients.web.charts import Series, line_chart
from reverie.substrate import END, Events, Substrate

ORDERS = Path(__file__).parents[3] / "docs/examples/orders.csv"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.html, self.tags, self.texts = html, set(), []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, text):
        self.texts += [text.strip()] if text.strip() else []

    def rows(self, heading):
        section = self.html.split(heading)[1].split("<h2")[0]
        return [Page(row) for row in section.split("<tr>")[2:]]

    @property
    def wrong_step(self):
        return re.search(r'wrong">(.*?)<', self.html)[1]


def report(folder, batches, substrate=None):
    substrate = substrate or Substrate()
    with ReportSink(folder / "page.html") as sink:
        for events in [each.events for each in blocks(batches)] if isinstance(batches, Table) else batches:
            sink.add(events, substrate.observe(events.tokens, events.keys))
        sink.finish(substrate, [])
    return Page((folder / "page.html").read_text(encoding="utf-8"))


def events(tokens, keys=None):
    return Events.of(tokens, keys, "in.log", np.arange(1, len(tokens) + 1))


def cases(traces):
    steps = [(f"case-{at}", token) for at, trace in enumerate(traces) for token in (*trace, END)]
    return events([token for _, token in steps], [key for key, _ in steps])


def test_the_examples_odd_orders_come_first_with_the_step_that_went_wrong(tmp_path):
    page = report(tmp_path, Table(str(ORDERS), TableOptions()))
    odd = {row.texts[0]: row.wrong_step for row in page.rows("Oddest keys")[:3]}
    assert odd == {"PO-1272": "Pick", "PO-1290": "Ship", "PO-1305": "Close"}
    assert "2,376" in page.texts
    assert page.html.count("<svg") == 2


def test_an_early_odd_key_is_found_and_the_first_keys_are_not_odd(tmp_path):
    rows = report(tmp_path, [cases(["abcd", "abd", *["abcd"] * 60])]).rows("Oddest keys")
    assert [(row.texts[0], row.wrong_step) for row in rows] == [("case-1", "d")]


def test_a_trained_substrate_judges_a_small_file(tmp_path):
    substrate, history = Substrate(), cases(["abcd"] * 60)
    substrate.observe(history.tokens, history.keys)
    rows = report(tmp_path, [cases(["abd"])], substrate).rows("Oddest keys")
    assert [row.wrong_step for row in rows] == ["d"]


def test_a_long_key_is_listed_once_at_its_worst_step(tmp_path):
    traces = ["abc" * 30] * 40 + ["abc" * 200 + "x" + "abc" * 200]
    rows = report(tmp_path, [cases(traces)]).rows("Oddest keys")
    assert [row.wrong_step for row in rows if row.texts[0] == "case-40"] == ["x"]


def test_open_keys_get_their_next_steps(tmp_path):
    rows = "".join(f"{at},open\n{at},pay\n{at},close\n" for at in range(50)) + "late,open\n"
    table = Table(str(write(tmp_path, "key,token\n" + rows)), TableOptions(end_tokens=("close",)))
    (row,) = report(tmp_path, table).rows("Likely next steps")
    assert [row.texts[at] for at in (0, 1, 3)] == ["late", "open", "pay"]


def test_a_stream_with_no_keys_gets_its_oddest_moments(tmp_path):
    page = report(tmp_path, [events([*"ab " * 300, "\n", *"ab " * 300])])
    row = page.rows("Oddest moments")[0]
    assert (row.texts[0], row.wrong_step) == ("line 901", "\\n")


def test_markup_stays_text_and_nothing_is_fetched(tmp_path):
    bad = '<img src=x onerror="alert(1)"></table><script>{{ 7 * 7 }}'
    page = report(tmp_path, [cases(["ab"] * 50), events(["a", bad], [bad, bad])])
    assert not page.tags & {"img", "script", "link"}
    assert page.texts.count(bad) >= 3
    assert "://" not in page.html


def test_no_events_still_make_a_page(tmp_path):
    assert "No events" in report(tmp_path, []).texts


def test_memory_and_the_page_stay_bounded(tmp_path, monkeypatch):
    for name, limit in {"MAX_PASSAGES": 40, "MAX_OPEN_STEPS": 900, "MAX_PAIRS": 300}.items():
        monkeypatch.setattr(oddities, name, limit)
    rng, substrate, sink = random.Random(3), Substrate(), ReportSink(tmp_path / "page.html")
    for _ in range(20):
        tokens = [f"{rng.randrange(5000)}{'x' * 1000}" if rng.random() < 0.98 else END for _ in range(500)]
        batch = events(tokens, [rng.choice(["long", str(rng.randrange(3000))]) for _ in tokens])
        sink.add(batch, substrate.observe(batch.tokens, batch.keys))
    held = sink.oddities
    passages = [each for passage in held.open.values() for each in (passage, passage.earlier) if each]
    assert sum(len(passage.steps) for passage in passages) == held.open_steps <= 900
    assert (len(held.first), len(held.oddest), len(held.pairs)) == (40, 40, 300)
    sink.finish(substrate, [])
    assert (tmp_path / "page.html").stat().st_size < 500_000


def test_a_path_that_cannot_be_written_fails_at_the_start(tmp_path):
    with pytest.raises(FileNotFoundError):
        ReportSink(tmp_path / "missing/page.html")


def test_a_timeline_does_not_depend_on_batches():
    values = np.random.default_rng(0).random(10_000).astype(np.float32)
    timeline = Timeline()
    for part in np.split(values, [1, 8, 1500, 9000]):
        timeline.add(part)
    _, means = timeline.curve()
    assert means[:-1] == pytest.approx(values[: 38 * 256].reshape(-1, 256).mean(axis=1))
    assert means[-1] == pytest.approx(values[38 * 256 :].mean())


@pytest.mark.parametrize("log_x", [False, True])
@pytest.mark.parametrize("y", [[1.0], [0.0, 0.0], [-2.0, float("nan"), 3e7]])
def test_a_chart_draws_any_series(y, log_x):
    series = Series("<b>", [2**at for at in range(len(y))], y, low=[each - 1 for each in y], high=y)
    svg = line_chart([series, Series("none", [], [])], x_label="x", y_label="y", log_x=log_x)
    assert "nan" not in svg
    assert "b" not in Page(svg).tags
    assert svg.count("<circle") == np.isfinite(y).sum()
