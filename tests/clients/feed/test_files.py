"""`reverie feed` on finished files."""

import gzip
import json
from pathlib import Path

import pytest
from feeds import ODD, append, jobs

from reverie.clients.feed.group import InputGroup
from reverie.clients.formats.logs.format import Logs
from reverie.substrate import Substrate

KEYED = ("--key-pattern", r"job (\d+)")


def scores(rows):
    return [(row["key"], row["token"], row["surprise"], row["alert"], row["line"]) for row in rows]


def stored_bytes(data_dir):
    return {path: path.read_bytes() for path in data_dir.rglob("*") if path.is_file()}


def test_json_has_the_scores_of_a_substrate(feed):
    Path("words.txt").write_text('a "b"\n\na "b" \x1b')
    rows = feed("words.txt", "--tokens", "words", "--json").rows
    expected = Substrate().observe(tokens := ["a", '"b"', "a", '"b"', "\x1b"])
    assert [(row["key"], row["token"]) for row in rows] == [("", token) for token in tokens]
    assert [row["line"] for row in rows] == [1, 1, 3, 3, 3]
    assert [row["surprise"] for row in rows] == pytest.approx(expected.surprise, abs=1e-5)
    for flag in ("hit", "novel", "fresh", "alert"):
        assert [row[flag] for row in rows] == getattr(expected, flag).tolist()


def test_one_odd_line_deep_in_a_file(feed, reverie, log):
    append(log, f"{ODD} \x1b]0;title\x07 password=hunter2\n{jobs(50)}")
    for result in (feed(log, "-s", "app"), reverie("alerts", "-s", "app")):
        assert "app.log:1201\n" in result.out
        assert ODD in result.out and "password=***\n" in result.out and "\x1b" not in result.out
        assert "INFO job <*> queued" in result.out
        assert "new error" in result.out


def test_an_alert_does_not_show_the_line_that_has_taken_its_place(feed, reverie, log):
    append(log, f"{ODD}\n")
    feed(log, "-s", "app")
    log.write_text(jobs(500))
    shown = reverie("alerts", "-s", "app").out
    assert "ERROR disk <*> is on fire" in shown and "  line " not in shown


def test_alerts_only(feed, log):
    append(log, f"{ODD}\n{jobs(5)}" * 3)
    every = feed(log, "--json").rows
    alerts = feed(log, "--json", "--alerts-only").rows
    assert alerts == [row for row in every if row["alert"]]
    assert alerts[0]["text"] == ODD and alerts[0]["expected"][0]["token"] == "INFO job <*> queued"
    result = feed(log, "--alerts-only")
    assert "(3 times)" in result.out and "Events" not in result.out and "Events" in result.err


def test_normal_history_and_a_budget_of_nothing_raise_no_alerts(feed, log):
    append(log, f"{ODD}\n")
    assert feed(log, "--json", "--alerts-only").rows
    assert not feed(log, "--json", "--alerts-only", "--normal").rows
    assert not feed(log, "--json", "--alerts-only", "--alert-budget", "0").rows


def test_the_warm_up_is_visible(feed, log):
    Path("short.log").write_text(jobs(5))
    assert "Warming up" in feed("short.log").out
    assert "Warming up" not in feed(log).out


@pytest.mark.parametrize("options", [(), KEYED])
def test_the_result_does_not_depend_on_how_the_file_is_read(feed, log, monkeypatch, options):
    append(log, jobs(400, first=400))
    Path("app.log.1.gz").write_bytes(gzip.compress(log.read_bytes().replace(b"\n", b"\r\n")))
    expected = scores(feed(log, "--json", *options).rows)
    monkeypatch.setattr(Logs, "block_bytes", 5000)
    assert scores(feed("app.log.1.gz", "--json", "-s", "app", *options).rows) == expected


def test_a_file_that_has_grown_teaches_only_its_new_part(feed, log):
    assert len(feed(log, "-s", "app", "--json").rows) == 1200
    assert not feed(log, "-s", "app", "--json").rows
    append(log, jobs(1))
    assert [row["line"] for row in feed(log, "-s", "app", "--json").rows] == [1201, 1202, 1203]
    assert len(feed(log, "-s", "app", "--json", "--again").rows) == 1203
    append(moved := log.rename("archive.log"), jobs(1))
    assert len(feed(moved, "-s", "app", "--json").rows) == 3


@pytest.mark.parametrize("kind", ["log", "keyed log", "table"])
def test_a_feed_cut_short_in_the_middle_of_a_block_goes_on_from_there(feed, log, monkeypatch, kind):
    Path("a.csv").write_text("key,token\n" + "".join(f"{at // 3},{at % 3}\n" for at in range(1200)))
    arguments = {"log": [log], "keyed log": [log, *KEYED], "table": ["a.csv"]}[kind]
    whole = feed(*arguments, "--json").rows
    observe, calls = InputGroup.batch, []

    def fail_at_the_second(*arguments):
        calls.append(None)
        if len(calls) == 2:
            raise OSError("cut short")
        return observe(*arguments)

    monkeypatch.setattr(InputGroup, "batch", fail_at_the_second)
    first = [json.loads(line) for line in feed(*arguments, "--json", "-s", "app").out.splitlines()]
    assert 0 < len(first) < len(whole)
    assert scores(first + feed(*arguments, "--json", "-s", "app").rows) == scores(whole)


def test_an_edited_file_is_refused_with_an_offer(feed, log):
    feed(log, "-s", "app")
    log.write_text(jobs(300) + f"{ODD}\n" + jobs(100, first=300))
    refusal = feed(log, "-s", "app")
    assert refusal.status == 1 and "--relearn" in refusal.err
    rows = feed(log, "-s", "app", "--relearn", "--json").rows
    assert len(rows) == 1201 and rows[0]["novel"]


def test_a_later_export_teaches_its_new_rows_and_a_changed_row_is_told_of(feed):
    header, rows = (
        "case,activity,time\n",
        [f"{at},step{at % 3},2026-03-02 09:00:{at:02}\n" for at in range(30)],
    )
    Path("week1.csv").write_text(header + "".join(rows[:20]))
    Path("week2.csv").write_text(header + "".join(rows))
    feed("week1.csv", "-s", "cases")
    assert sum(row["token"] is not None for row in feed("week2.csv", "-s", "cases", "--json").rows) == 10
    Path("week2.csv").write_text(header + "".join(rows).replace("5,step2", "5,other"))
    assert "--relearn" in feed("week2.csv", "-s", "cases").out
    assert feed("week2.csv", "-s", "cases", "--relearn", "--key", "typo").status == 1
    assert not feed("week1.csv", "-s", "cases", "--json").rows


def test_no_learn_leaves_no_trace(feed, log, data_dir):
    feed(log, "-s", "app", "--normal")
    before = stored_bytes(data_dir)
    Path("new.log").write_text(f"{jobs(2)}{ODD}\n")
    first, second = (feed("new.log", "-s", "app", "--no-learn", "--json").rows for _ in range(2))
    assert first == second and first[-1]["alert"]
    assert feed("new.log", "-s", "missing", "--no-learn").status == 1
    assert stored_bytes(data_dir) == before


def test_without_a_name_nothing_is_stored(feed, log, data_dir):
    assert feed(log).status == 0
    assert not data_dir.exists()


def test_secrets_reach_no_stored_file_or_export(feed, reverie, log, data_dir):
    append(log, "ERROR user=carol@example.com password=swordfish Authorization: Bearer opensesame\n")
    outputs = ["--report", "page.html", "--output", "scores.csv"]
    shown = feed(log, "-s", "app", "--key-pattern", r"(?:job |user=)(\S+)", "--json", *outputs)
    assert any(row["alert"] for row in shown.rows)
    assert reverie("export", "-s", "app", "app.reverie").status == 0
    files = [Path(name).read_bytes() for name in ("page.html", "scores.csv", "app.reverie")]
    everything = b"".join([shown.out.encode(), *files, *stored_bytes(data_dir).values()])
    assert b"password=" in everything
    assert not any(secret in everything for secret in (b"carol", b"swordfish", b"opensesame"))


@pytest.mark.parametrize("learning", [(), ("--no-learn",)])
@pytest.mark.parametrize(
    ("options", "difference"),
    [
        (("--tokens", "words"), "tokens was 'log' and is now 'words'"),
        (("--mask", "x"), "mask"),
        (KEYED, "key-pattern"),
    ],
)
def test_other_tokeniser_settings_are_refused(feed, log, options, difference, learning):
    log.write_text(jobs(1))
    feed(log, "-s", "app")
    refusal = feed(log, "-s", "app", *options, *learning)
    assert refusal.status == 1 and difference in refusal.err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["missing.log"], "missing.log"),
        (["*.none"], "no file"),
        (["app.log", "notes.csv"], "one kind of token"),
        (["app.log", "--key-pattern", "("], "--key-pattern"),
        (["app.log", "--tokens", "words", "--mask", "x"], "--mask"),
        (["app.log", "--end-token", "x"], "for tables"),
        (["app.log", "--alert-budget", "lots"], "--alert-budget"),
        (["app.log", "--key-timeout", "soon"], "--key-timeout"),
        (["app.log", "--key-timeout", "-1"], "--key-timeout"),
        (["app.log", "--no-learn", "--normal"], "--normal"),
        (["app.log", "--output", "app.log"], "is an input"),
        (["app.log", "--report", "nowhere/page.html"], "nowhere"),
    ],
)
def test_a_mistake_gives_one_line_and_stores_nothing(feed, log, data_dir, arguments, cause):
    Path("notes.csv").write_text("a\n")
    result = feed(*arguments, "-s", "app")
    assert result.status and cause in result.err and result.err.count("\n") == 1
    assert not data_dir.exists()


def test_a_served_substrate_gives_the_same_tokens_and_alerts(feed, log, server, name):
    append(log, f"{ODD}\n")
    served = ["--data-dir", server.data_dir, "-s", name, "--json"]
    rows = feed(log, *served).rows
    assert len(rows) == 1201 and [row["text"] for row in rows if row["alert"]] == [ODD]
    assert not feed(log, *served).rows
    assert len(feed(log, *served, "--no-learn").rows) == 1201
    with server.client() as client:
        assert client.substrate(name).stats().tokens == 1201
