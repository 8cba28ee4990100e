from datetime import UTC, datetime

import pytest

from reverie.clients.bench.grep import Grep
from reverie.clients.bench.on_call import measures, on_call_tasks
from reverie.clients.bench.pages import Page, Shift, feed
from reverie.clients.bench.play import play
from reverie.clients.bench.spans import Span
from reverie.clients.bench.steps import Feed
from reverie.substrate import InvalidInput, Substrate

START = 1_700_000_000


def write_log(path, seconds, errors=()):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w") as log:
        for second in seconds:
            message = "ERROR disk full" if second in errors else "INFO job done"
            print(f"{datetime.fromtimestamp(START + second, UTC):%Y-%m-%d %H:%M:%S} {message}", file=log)


def scores(folder):
    [task] = on_call_tasks(folder)
    return {each.name: each.value for each in play(task, Grep).measurements}


def test_a_fault_is_judged_by_its_first_page_and_harmless_events_must_not_page():
    spans = [
        Span("named", 100, 200, "pay", "http.route=/pay"),
        Span("wrong slice", 300, 400, "pay", "tenant=acme"),
        Span("wrong service first", 500, 600, "pay"),
        Span("paged late", 700, 800, "pay"),
        Span("deploy", 900, 1000, "pay", kind="harmless"),
    ]
    pages = [
        Page(205, "", "shop/pay", where=("/pay",)),
        Page(300, "", "pay", where=("heron",)),
        Page(510, "", "pay/web"),
        Page(520, "", "pay"),
        Page(815, "", "pay"),
        Page(950, "", "pay"),
    ]
    assert {each.measure: each.total for each in measures(Shift(pages, 0, 2280), spans, None)} == {
        "faults paged, of 4": 3,
        "faults named": 2,
        "faults named with their slice": 1,
        "false pages": 1,
        "false pages an hour": pytest.approx(2),
    }


def test_with_a_list_of_calm_times_only_pages_within_them_are_false(tmp_path):
    write_log(tmp_path / "data/pay.log", range(1000), errors={100, 101, 300, 600})
    write_log(tmp_path / "data/web.log", range(1000))
    (tmp_path / "incidents.csv").write_text(f"name,start,end,service\nfull,{START + 90},{START + 110},pay\n")
    (tmp_path / "calm.csv").write_text(f"start,end\n{START + 500},{START + 860}\n")
    assert scores(tmp_path) == {
        "faults paged, of 1": 1,
        "faults named": 1,
        "false pages": 1,
        "false pages an hour": pytest.approx(10),
    }
    (tmp_path / "calm.csv").write_text("start,end\n45244.9,45245\n")
    with pytest.raises(InvalidInput, match=r"calm\.csv has a start"):
        scores(tmp_path)


def test_cases_beside_a_history_are_judged_by_their_suspects(tmp_path):
    write_log(tmp_path / "day/history/pay.log", range(100), errors={50})
    write_log(tmp_path / "day/a/pay.log", range(100, 200), errors={150})
    write_log(tmp_path / "day/b/web.log", range(100, 200), errors={150})
    rows = "".join(f"day/{case},{START + 140},{START + 200},pay\n" for case in "ab")
    (tmp_path / "incidents.csv").write_text(f"name,start,end,service\n{rows}")
    assert scores(tmp_path) == {"first of the suspects, of 2": 1, "among the first three suspects": 1}
    (tmp_path / "incidents.csv").write_text(f"name,start,end,service\n{rows}day/c,1,2,pay\n")
    with pytest.raises(InvalidInput, match="day/c"):
        on_call_tasks(tmp_path)


def test_each_case_is_fed_whole_into_its_own_copy(tmp_path):
    write_log(tmp_path / "history/pay.log", range(100))
    write_log(tmp_path / "case/pay.log", range(100, 200))
    substrate = Substrate(memory_mb=8)
    shifts = feed(substrate, Feed([tmp_path / "history"], [tmp_path / "case"] * 2))
    assert [(each.start - START, each.end - START) for each in shifts] == [(0, 99), (100, 199), (100, 199)]
    assert substrate.stats().tokens == 0
