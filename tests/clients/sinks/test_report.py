import random
from pathlib import Path

import numpy as np
import pytest
from cases import DAY, HOUR, START, by_time, cases, observe, through
from feeds import command
from pages import Page

from reverie.clients.sinks import ranking
from reverie.clients.sinks.forecasts import risks_of, status, triage
from reverie.clients.sinks.report import history
from reverie.clients.sinks.report.changes import find_changes
from reverie.clients.sinks.report.sink import ReportSink
from reverie.substrate import END, Events, Substrate
from reverie.substrate.meanings import DEADLINE

ORDERS = Path(__file__).parents[3] / "docs/examples/orders.csv"


@pytest.fixture
def report(tmp_path):
    def run(batches, *arguments, within=None, **options):
        through(ReportSink(tmp_path / "page.html", within), batches, *arguments, **options)
        return Page((tmp_path / "page.html").read_text(encoding="utf-8"))

    return run


def test_the_examples_odd_orders_come_first_with_the_step_that_went_wrong(tmp_path, capsys):
    assert command(capsys, "feed", ORDERS, "--report", tmp_path / "page.html").status == 0
    page = Page((tmp_path / "page.html").read_text(encoding="utf-8"))
    odd = {row.texts[0]: row.wrong_step for row in page.rows('id="odd"')[:3]}
    assert odd == {"PO-1272": "Pick", "PO-1290": "Ship", "PO-1305": "Close"}
    assert "silent" not in page.html  # though its last cases trail off


def test_an_early_odd_case_is_found_and_the_first_cases_are_not_odd(report):
    (row,) = report([cases(["abcd", "abd", *["abcd"] * 60])]).rows("Oddest cases")
    assert (row.texts[0], row.wrong_step) == ("case-1", "d")
    assert row.texts[3] == "Missing step:"
    assert row.texts[4] == 'no "c" between "b" and "d" (straight after "b", others had "d" 0 times in 61)'


def test_only_a_table_is_spoken_of_as_cases(report):
    page = report([cases(["abcd", "abd", *["abcd"] * 60])], tokens="log")
    assert "Oddest keys" in page.texts
    assert "activit" not in page.html


def test_cases_that_went_wrong_alike_share_a_row(report):
    (row,) = report([cases(["abcd"] * 900 + ["abd"] * 12)]).rows("Oddest cases")
    assert row.texts[-7:-5] == ["case-908", "and others"]


def test_a_trained_substrate_judges_a_small_file(report):
    substrate = Substrate()
    observe(substrate, cases(["abcd"] * 60))
    assert [row.wrong_step for row in report([cases(["abd"])], substrate).rows("Oddest cases")] == ["d"]


def test_a_long_case_is_listed_once_at_its_worst_step(report, monkeypatch):
    monkeypatch.setattr(ranking, "ROUND_VALUES", 4000)
    rows = report([cases(["abc" * 30] * 40 + ["abc" * 100 + "x" + "abc" * 400])]).rows("Oddest cases")
    assert [row.wrong_step for row in rows if row.texts[0] == "case-40"] == ["x"]


def test_a_stream_with_no_keys_gets_its_oddest_moments(report):
    events = Events.of([*"ab " * 300, "\n", *"ab " * 300], lines=range(1, 1802))
    row = report([events], tokens="chars").rows("Oddest events")[0]
    assert (row.texts[0], row.wrong_step) == ("line 901", "\\n")


def test_it_says_when_an_activity_appeared_and_grew(report):
    def trace(day):
        return "abUc" if day >= 731 or (day >= 365 and day % 5 == 0) else "abc"

    page = report([by_time(cases(map(trace, range(1096)), spacing=DAY))])
    section = Page(page.html.split("What changed, and when")[1].split("<h2")[0])
    assert section.html.count("<figure") == 1
    assert section.texts[1:4] == [
        "U",
        "First appears in Jan 2027.",
        "Grows in Jan 2028, from 6.2% to 25% of all events.",
    ]
    assert "2028" in section.texts


@pytest.mark.parametrize("burst", [1, 25])
def test_chance_is_seldom_a_change(burst):
    rng = np.random.default_rng(burst)
    counts = burst * rng.poisson(np.outer(10 ** rng.uniform(-0.5, 2, 300), rng.uniform(0.5, 2, 48)))
    assert len(find_changes(counts.astype(float), counts.sum(axis=0))) <= 1


def test_absurd_times_do_not_stretch_the_axis(report):
    events = cases(["abcd"] * 400, spacing=DAY)
    events.times[5:500:25], events.times[600], events.times[700] = 0, 253_402_300_799, START + 20_000 * DAY
    events.times[:3] = np.nan
    assert "1,600 activities, 1 Jan 2026 to 4 Feb 2027." in report([events]).texts


def test_markup_stays_text_and_nothing_is_fetched(report):
    bad = '<img src=x onerror="alert(1)"></table><script>{{ 7 * 7 }}'
    page = report([cases(["ab"] * 50), Events.of(["a", bad], [bad, bad], attributes={bad: [bad, bad]})])
    assert not page.tags & {"img", "script", "link"}
    assert page.texts.count(bad) >= 3
    assert "://" not in page.html


@pytest.mark.parametrize("times", [None, [START], [np.nan]])
@pytest.mark.parametrize("token", ["a", END])
def test_one_event_makes_a_page(report, token, times):
    assert "one.csv" in report([Events.of([token], ["k"], "one.csv", times=times)]).texts


def test_no_events_still_make_a_page(report):
    assert "No events" in report([]).texts


def test_the_page_stays_bounded(report):
    rng = random.Random(3)
    tokens = [
        f"{rng.randrange(50) ** 2 // 99}{'x' * 1000}" if rng.random() < 0.9 else END for _ in range(9000)
    ]
    keys = [rng.choice(["long", str(rng.randrange(100))]) for _ in tokens]
    assert len(report([Events.of(tokens, keys, times=START + np.arange(9000))]).html) < 500_000


@pytest.mark.parametrize("timed", [False, True])
def test_a_history_is_bounded_and_loses_no_event(monkeypatch, timed):
    monkeypatch.setattr(history, "MAX_CELLS", 500)
    monkeypatch.setattr(history, "MAX_TOKENS", 16)
    rng, held, substrate = np.random.default_rng(0), history.ProcessHistory(), Substrate()
    tokens = rng.integers(30, size=10_000).astype(str)
    events = Events.of(tokens, times=START + 97.0 * np.arange(10_000) if timed else None)
    for places in np.split(np.arange(10_000), [1, 8, 1500, 9000]):
        held.add(events[places], observe(substrate, events[places]))
        assert held.cells_held <= 1000
    course = held.course()
    assert course.events.sum() == 10_000
    assert course.counts.sum(axis=1).tolist() == [(tokens == each.token).sum() for each in course.tokens]


def test_a_path_that_cannot_be_written_fails_at_the_start(tmp_path):
    with pytest.raises(FileNotFoundError):
        ReportSink(tmp_path / "missing/page.html")


def test_open_cases_are_overdue_or_get_their_next_steps(report):
    done = cases([["open", "pay", "close"]] * 300)
    stuck, new = (cases([["open"]], first, ended=False) for first in (400, 401))
    stuck.times[:], new.times[:] = START + 4 * DAY, done.times[-1]
    page = report([by_time(Events.join([done, stuck, new]))])
    (late,), (latest,) = page.rows("Overdue cases"), page.rows("Likely next steps")
    assert [late.texts[at] for at in (0, 1, 3, -1)] == ["case-400", "open", "8.5 days", "pay"]
    assert [latest.texts[at] for at in (0, 1, 6, -1)] == ["case-401", "open", "pay", "close"]


def test_every_open_case_is_checked_however_many_are_quieter(report):
    done = cases([["open", "pay", "close"]] * 300)
    done.times[~np.isin(np.arange(len(done)) % 4, [0, 1])] += 30 * DAY
    patient, stuck = (
        cases([["open", "pay"]] * 1100, 1000, 60, ended=False),
        cases([["open"]], 5000, 0, ended=False),
    )
    patient.times += 35 * DAY
    stuck.times += 40 * DAY
    page = report([by_time(Events.join([done, patient, stuck]))])
    assert [row.texts[0] for row in page.rows("Overdue cases")] == ["case-5000"]
    assert "1 of the 1,101 open cases" in page.html


@pytest.mark.parametrize("within", [None, 3 * HOUR])
def test_the_quick_check_of_open_cases_agrees_with_their_forecasts(within):
    dice, substrate = random.Random(0), Substrate()
    traces = [dice.choice(["abcd", "abd", "ab", "aecd"]) for _ in range(400)]
    cut = [trace[: dice.randint(1, 4)] + "z" * (at % 9 == 0) for at, trace in enumerate(traces[:90])]
    due = {DEADLINE: lambda number, _: START + (number - 595) * HOUR}
    running = cases(cut, 1000, 0, ended=False, **due)
    running.times += [(400 - int(key[5:]) % 7) * HOUR for key in running.keys]
    observe(substrate, by_time(Events.join([cases(traces), running])))
    keys = substrate.open_keys()
    quick, full = triage(substrate, keys, within), risks_of(substrate, keys, within)
    states = [status(each.forecast) for each in full]
    assert set(states) == {"open", "late", "finished"}
    assert quick.is_late.tolist() == [state == "late" for state in states]
    assert quick.is_finished.tolist() == [state == "finished" for state in states]
    np.testing.assert_array_equal(quick.risks, np.array([each.risk for each in full], np.float64))


def test_open_cases_are_ranked_by_their_risk(report):
    done = cases(["abcdefgh"] * 300)
    running = cases(["abcdefg", "ab"], 300, 0, ended=False)
    running.times[:7] += done.times[-1] - running.times[6]
    running.times[7:] += done.times[-1] - running.times[8]
    events = by_time(Events.join([done, running]))
    (row,) = report([events], within=3 * HOUR).rows("Cases at risk")
    assert row.texts[:2] == ["case-301", "over 99%"]
    assert "needs about 6 h more" in row.texts[2]

    deadlines = {"case-300": done.times[-1] - HOUR, "case-301": done.times[-1] + HOUR}
    events.attributes[DEADLINE] = np.array([deadlines.get(key, np.nan) for key in events.keys])
    page = report([events])
    assert [row.texts[0] for row in page.rows("Cases at risk")] == ["case-301"]
    assert [row.texts[0] for row in page.rows("Past their deadline")] == ["case-300"]


@pytest.mark.parametrize(("hours", "is_short"), [(10, True), (40, False)])
def test_risks_from_a_short_history_come_with_a_warning(report, hours, is_short):
    events = by_time(cases(["abcdefgh"] * 10 * hours, spacing=HOUR / 10))
    page = report([events[events.times < START + hours * HOUR]], within=3 * HOUR)
    assert page.rows("Cases at risk")
    assert ("probably too low" in page.html) == is_short


def test_a_baselines_open_cases_are_not_the_inputs(report):
    substrate = Substrate()
    observe(substrate, by_time(Events.join([cases(["abc"] * 300), cases(["a"], 300, ended=False)])))
    scored = by_time(Events.join([cases(["a"], 900, ended=False), cases(["abc"] * 50, 901)]))
    page = report([scored], substrate, learn=False)
    assert [row.texts[0] for row in page.rows("Overdue cases")] == ["case-900"]
    assert "case-300" not in page.html


def test_requests_that_never_get_an_end_are_not_overdue(report):
    traces = [["begin", "query", "done"]] * 400
    traces[300] = ["begin", "query"]
    page = report([by_time(cases(traces, ended=False))], tokens="log")
    assert [row.texts[0] for row in page.rows("Overdue keys")] == ["case-300"]


def test_a_report_on_a_rolling_export_is_about_all_of_it(tmp_path, capsys):
    header, *rows = ORDERS.read_text().splitlines(keepends=True)
    export, pages = tmp_path / "export.csv", []
    for part, name in (rows[:2000], "weekly"), (rows[300:2300], "weekly"), (rows[300:2300], "cold"):
        export.write_text(header + "".join(part))
        options = (
            "--substrate",
            name,
            "--data-dir",
            tmp_path,
            "--end-token",
            "Close",
            "--end-token",
            "Reject order",
        )
        assert command(capsys, "feed", export, *options, "--report", tmp_path / "page.html").status == 0
        pages.append((tmp_path / "page.html").read_text(encoding="utf-8"))
    _, weekly, cold = pages
    assert "2,000 activities" in weekly
    assert "Of these, 300 are new" in weekly
    for section in "usual", "variants", "slowest", "changes", "odd":
        assert len({page.split(f'<h2 id="{section}"')[1].split("<h2")[0] for page in (weekly, cold)}) == 1


def test_it_says_when_a_step_became_slower(report):
    events = cases(["abcd"] * 1000, spacing=DAY)
    events.times[(np.arange(len(events)) >= 603 * 5) & (np.arange(len(events)) % 5 >= 2)] += 14 * DAY
    section = Page(report([by_time(events)]).html.split("What changed, and when")[1].split("<h2")[0])
    words = "14 days slower since 27 Aug 2027 (397 times): the median wait went from 60 min to 14 days."
    assert section.texts[1:5] == ["b", "→", "c", words]


def test_changes_that_are_not_listed_are_counted(report):
    names = [f"step {number}" for number in range(45)]
    page = report([cases([["a"] * 10] * 100 + [names] * 100, spacing=3 * DAY)])
    assert "These are the 40 largest of 46 changes." in page.html
    assert len(page.rows("What changed, and when")) == 36


def test_it_says_how_long_a_typical_case_takes(report):
    texts = report([cases(["abcd", "abcdefgh", "ab"] * 50)]).texts
    assert texts[texts.index("typical case") - 1] == "3 h"


def test_a_burst_is_no_lasting_change():
    counts = np.full((2, 50), [[1000.0], [3]])
    counts[1, 30:33] = 400
    assert not find_changes(counts, counts.sum(axis=0))


def test_an_outage_is_listed_as_an_incident(report):
    rng = np.random.default_rng(0)
    seconds = np.cumsum(rng.exponential(0.1, 9000))
    failing = rng.random(9000) < np.where((seconds > 600) & (seconds < 660), 0.9, 0.005)
    events = Events.of(np.where(failing, "<b>5xx", "2xx"), source="/var/log/web.log", times=START + seconds)
    page = report([events], tokens="log")
    (row,) = page.rows('<h2 id="incidents">')
    severity, start, lasted, *_ = row.texts
    assert (severity, start[:-1]) == ("critical", "1 Jan 2026 00:10:0")
    assert 50 < float(lasted.split()[1]) < 90
    assert any("<b>5xx" in text and " web.log" in text for text in row.texts)
    assert "/var/log" not in page.html
