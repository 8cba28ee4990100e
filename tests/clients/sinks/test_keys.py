import csv

import numpy as np
import pytest
from cases import DAY, by_time, cases, observe, through
from feeds import command

from reverie.clients.sinks import ranking
from reverie.clients.sinks.keys import KeySink
from reverie.substrate import END, Events, Substrate

USUAL = ["abcde"] * 200


@pytest.fixture
def ranked(tmp_path):
    def run(batches, *arguments, **options):
        through(KeySink(tmp_path / "keys.csv"), batches, *arguments, **options)
        with (tmp_path / "keys.csv").open(encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file))

    return run


@pytest.mark.parametrize(
    ("trace", "reason"),
    [
        ("abxcde", 'wrong step: "x" came after "b", where "c" is usual (others did so 0 times in 200)'),
        ("xabcde", 'wrong step: "x" came first, where "a" is usual'),
        ("abcdex", 'wrong step: "x" came after "e", where the end is usual'),
        ("abde", 'missing step: no "c" between "b" and "d"'),
        ("bcde", 'missing step: no "a" before "b"'),
        ("abc", 'missing step: ended after "c", with no "d" to follow'),
        ("abdce", 'wrong order: "d" came after "b", ahead of "c"'),
        ("abccde", 'repeated step: "c" came again after "c", where "d" is usual'),
    ],
)
def test_the_first_case_of_all_is_found_with_its_reason(ranked, trace, reason):
    first, *rest = ranked([by_time(cases([trace, *USUAL]))])
    assert first["key"] == "case-0"
    assert first["reason"].startswith(reason)
    assert {row["reason"] for row in rest} == {"nothing unusual"}
    assert len(rest) == len(USUAL)


def test_attributes_and_waits_are_named_with_their_places(ranked):
    events = cases(
        USUAL,
        clerk=lambda case, token: "Eve" if (case, token) == (5, "b") else "Ann",
        amount=lambda case, token: 12_345.5 if (case, token) == (9, "c") else 100,
    )
    events.times[3:6] += 40 * DAY
    rows = {row["key"]: row for row in ranked([events])[:3]}
    assert {key: row["reason"] for key, row in rows.items()} == {
        "case-0": 'long wait: 40 days from "c" to "d", usually 60 min',
        "case-5": 'odd attribute: clerk was "Eve" at "b", usually "Ann" (others did so 0 times in 199)',
        "case-9": 'odd attribute: amount was 12,345.5 at "c", usually about 100',
    }
    place = [rows["case-5"][name] for name in ("finished", "events", "time", "line", "source")]
    assert place == ["true", "5", "2026-01-01T06:00:00.000Z", "33", "cases.csv"]


def test_a_key_that_is_used_twice_has_one_row_for_its_odder_life(ranked):
    rows = ranked([cases(["ab"]), cases(USUAL)])
    assert [row["key"] for row in rows].count("case-0") == 1
    assert rows[0]["reason"].startswith("missing step")


def test_a_baseline_judges_a_file_in_which_the_fault_is_usual(ranked):
    substrate = Substrate()
    observe(substrate, cases(USUAL))
    rows = ranked([cases(["abde"] * 300, first=200)], substrate, learn=False)
    assert {row["reason"] for row in rows} == {
        'missing step: no "c" between "b" and "d" (others did so 0 times in 200)'
    }


def test_open_keys_go_on_from_an_earlier_feed(ranked):
    substrate = Substrate()
    observe(substrate, Events.join([cases(USUAL), cases(["abd", "ab"], first=200, ended=False)]))
    later = Events.of(["e", END, "c", "d", "e", END], ["case-200"] * 2 + ["case-201"] * 4)
    assert [row["reason"][:20] for row in ranked([later], substrate)] == [
        'missing step: no "c"',
        "nothing unusual",
    ]


def test_keys_that_outlast_a_round_keep_their_findings_however_batches_are_cut(ranked, monkeypatch):
    monkeypatch.setattr(ranking, "ROUND_VALUES", 2000)
    events = by_time(cases([*USUAL, "axbcde", *USUAL], spacing=60))
    rows = ranked([events])
    assert (rows[0]["key"], rows[0]["line"], rows[0]["finished"]) == ("case-200", "1203", "true")
    assert rows[0]["reason"].startswith('wrong step: "x" came after "a"')
    assert [row["reason"] for row in rows[1:]] == ["nothing unusual"] * 400
    assert (
        ranked(events[places] for places in np.split(np.arange(len(events)), [*range(1, 300), 1900])) == rows
    )


def test_more_open_keys_than_the_substrate_holds_are_still_judged(ranked):
    rows = ranked([by_time(cases(["abcde"] * 4000 + ["abde"], spacing=0.1))], Substrate(memory_mb=4))
    assert [row["reason"][:7] for row in rows] == ["missing"] + ["nothing"] * 4000


def test_formulas_stay_text(ranked):
    (row, *_) = ranked([cases(USUAL), Events.of(["a", "x;=1+1"], ["=cmd()"] * 2)])
    assert (row["key"], row["finished"]) == ("'=cmd()", "false")
    assert ";'=1+1" in row["reason"]


def test_a_stream_with_no_keys_has_no_rows(ranked):
    assert ranked([Events.of(["a", "b"]), Events.of(["a"], ["app.log"], "app.log"), Events.of([])]) == []


def test_feed_ranks_a_table_by_its_other_columns_too(tmp_path, capsys):
    rows = [
        f"{case},{step},{'Eve' if (case, step) == (7, 'pay') else f'{step} clerk'}\n"
        for case in range(100)
        for step in ("open", "pay", "close")
    ]
    (tmp_path / "cases.csv").write_text("case,activity,clerk\n" + "".join(rows))
    assert command(capsys, "feed", tmp_path / "cases.csv", "--key-output", tmp_path / "keys.csv").status == 0
    _, first, *rest = csv.reader((tmp_path / "keys.csv").read_text().splitlines())
    assert (first[0], len(rest)) == ("7", 99)
    assert first[2].startswith('odd attribute: clerk was "Eve" at "pay"')
