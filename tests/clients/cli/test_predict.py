"""Forecasts, unknown tokens and samples, on the command line."""

import csv
import json
from pathlib import Path
from types import SimpleNamespace

import pytest
from timed_logs import MONDAY, log_of

from reverie.clients.cli.main import run
from reverie.clients.location import Location, Recipe, open_hosted
from reverie.clients.sinks.display import json_time
from reverie.substrate import END

NOW = MONDAY + 86_400


@pytest.fixture
def reverie(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("REVERIE_DATA_DIR", str(tmp_path / "data"))

    def call(*arguments):
        assert run(list(arguments)) == 0
        out, err = capsys.readouterr()
        return SimpleNamespace(out=out, err=err)

    return call


@pytest.fixture
def orders(reverie):
    def case(dice, number, time):
        return [("Order", 0), ("=Pack", 600), ("Ship\x1b[2J", 7200), (END, 0)], {}

    with open_hosted(Location(), "orders", Recipe()) as (opened, _):
        log_of(case, 100).feed(opened)
        steps = [("late", "Order", -900), ("done", "Order", -7800), ("done", "=Pack", -7200)]
        keys, tokens, seconds = zip(*steps, ("done", "Ship\x1b[2J", 0), ("new", "Order", 0), strict=True)
        opened.observe(list(tokens), list(keys), times=[NOW + each for each in seconds])


def test_json_keeps_its_fields_and_gains_the_forecast(reverie, orders):
    late, done, new = map(json.loads, reverie("predict", "--open", "--json", "--top-k=1").out.splitlines())
    assert [each["status"] for each in (late, done, new)] == ["late", "finished", "open"]
    assert late == {
        "key": "late",
        "fresh": False,
        "predictions": [{"token": "=Pack", "probability": pytest.approx(1, abs=0.05)}],
        "status": "late",
        "last_token": "Order",
        "last_time": "2024-01-01T23:45:00.000Z",
        "waited_seconds": 900,
        "next_seconds": [1000, 1800, 9000],
        "next_time": "2024-01-02T00:15:00.000Z",
        "remaining_seconds": [8200, 9000, 16_200],
        "end_time": "2024-01-02T02:15:00.000Z",
        "path": ["=Pack", "Ship\x1b[2J", None],
        "outcomes": [{"token": "Ship\x1b[2J", "probability": 1}],
    }
    assert json.loads(reverie("predict", "--key", "late", "--json", "--top-k=1").out) == late


def test_a_person_is_told_when_and_never_just_end(reverie, orders):
    out = reverie("predict", "--open").out
    late, done = out.split("\nnew\n")[0].split("\ndone\n")
    assert "has waited 15 min, which is late" in late and "due about 2024-01-02 02:15:00 UTC" in late
    assert "=Pack → Ship\\x1b[2J → (end)" in late and "\x1b" not in out
    assert "finished" in done and "(end)" not in done


def test_the_sheet_keeps_its_columns_and_runs_no_formula(reverie, orders):
    reverie("predict", "--open", "--top-k=2", "--output", "next.csv")
    rows = list(csv.DictReader(Path("next.csv").read_text("utf-8-sig").splitlines()))
    assert list(rows[0])[:4] == ["key", "rank", "token", "probability"] and len(rows) == 6
    assert (rows[0]["next_time"], rows[0]["remaining_seconds_90"]) == ("2024-01-02T00:15:00.000Z", "16200")
    assert rows[0]["path"].startswith("'=Pack") and rows[2]["status"] == "finished"
    reverie("predict", "--key", "nobody", "--output", "start.csv")
    assert '"not open",,,,,' in Path("start.csv").read_text("utf-8-sig")


def test_open_keys_are_ranked_by_their_risk_and_told_why(reverie, orders, tmp_path):
    rows = [
        json.loads(line) for line in reverie("predict", "--open", "--within=2.5h", "--json").out.splitlines()
    ]
    assert [(each["key"], round(each["risk"], 1)) for each in rows] == [
        ("late", 0.3),
        ("done", 0),
        ("new", 0),
    ]
    assert rows[0]["reason"] == (
        'has waited 15 min after "Order", where 9 in 10 like it move on within 10 min;'
        " needs about 2.2 h more (2 h to 4.3 h), and has 2.5 h"
    )
    out = reverie("predict", "--open", "--reach", "=Pack", "--within", "5m").out
    assert out.startswith("new\n") and 'over 99%: it has waited 0 s after "Order"; is under 1% likely' in out
    assert 'has come to "=Pack" already' in out.split("\ndone\n")[1]
    reverie("predict", "--open", "--within=2.5h", "--output", tmp_path / "risks.csv")
    first = next(csv.DictReader((tmp_path / "risks.csv").read_text("utf-8-sig").splitlines()))
    assert (float(first["risk"]), first["reason"]) == (rows[0]["risk"], rows[0]["reason"])


def test_a_key_is_held_to_its_own_deadline(reverie, orders):
    with open_hosted(Location(), "orders") as (opened, _):
        deadlines = {"deadline_time": [NOW + 9000, NOW + 3600, NOW - 60]}
        opened.observe(["Order"] * 3, ["roomy", "tight", "past"], times=[NOW] * 3, attributes=deadlines)
    rows = [json.loads(line) for line in reverie("predict", "--open", "--json").out.splitlines()]
    assert [(each["key"], each.get("risk")) for each in rows[:4]] == [
        ("tight", 1),
        ("past", 1),
        ("roomy", 0),
        ("late", None),
    ]
    assert rows[1]["reason"].startswith("is 60 s past its deadline")


@pytest.mark.parametrize("arguments", ["--within=1d", "--open --within=soon", "--open --reach=Nowhere"])
def test_a_goal_that_makes_no_sense_is_refused(reverie, orders, capsys, arguments):
    assert run(["predict", *arguments.split()]) != 0
    assert arguments.split()[-1].split("=")[0] in capsys.readouterr().err


def test_among_and_exclude_narrow_the_list(reverie, orders):
    def listed(*arguments):
        return [
            each["token"] for each in json.loads(reverie("predict", "--json", *arguments).out)["predictions"]
        ]

    assert listed("Order", "--among", "Order", "--among", "=Pack") == ["=Pack", "Order"]
    assert not {None, "=Pack"} & set(listed("--key", "new", "--exclude", "(end)", "--exclude", "=Pack"))


def test_an_unknown_token_is_named_with_the_nearest(reverie, orders):
    for command in "predict", "generate":
        assert "'oder' is unknown: it is not among the learned tokens. The nearest is 'Order'" in (
            reverie(command, "oder").err
        )
    assert "nearest" not in reverie("predict", "zzz").err
    assert not reverie("predict", "Order").err


def test_generate_gives_steps_or_text(reverie, orders):
    assert reverie("generate").out.splitlines() == ["Order", "=Pack", "Ship\\x1b[2J", "(end)"]
    assert json.loads(reverie("generate", "--json", "--length=1", "Order").out)["tokens"] == ["=Pack"]
    Path("poem.txt").write_text("one fish\ntwo cats\n" * 50)
    reverie("feed", "poem.txt", "-s", "poem", "--tokens", "chars")
    assert reverie("generate", "-s", "poem", "--length=14", "one").out == "one fish\ntwo cats\n"


def test_times_are_rfc_3339():
    spelled = [json_time(each) for each in (None, -1.0, MONDAY + 0.25)]
    assert spelled == [None, "1969-12-31T23:59:59.000Z", "2024-01-01T00:00:00.250Z"]


def test_a_substrate_that_only_predicts_answers_for_a_key_and_gets_a_report(reverie):
    with Location().directory().create("plain", predict_only=True):
        pass
    rows = [f"{case},{step}" for case in range(50) for step in ("open", "pay", "close")]
    Path("cases.csv").write_text("\n".join(["case,activity", *rows, "new,open"]))
    reverie("feed", "cases.csv", "-s", "plain", "--end-token", "close", "--report", "page.html")
    assert "Common variants" in Path("page.html").read_text()
    answer = json.loads(reverie("predict", "--key", "new", "--json").out)
    assert (answer["key"], answer["predictions"][0]["token"]) == ("new", "pay")
