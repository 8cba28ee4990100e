"""The analyst's cases, through the command line and a stored substrate."""

import csv
import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from feeds import REVERIE
from tabular import write

from reverie.clients.cli.main import run
from reverie.clients.feed.outlet import Outlet

ORDERS = (Path(__file__).parents[3] / "docs/examples/orders.csv").read_text().splitlines(keepends=True)
ENDS = "--end-token", "Close", "--end-token", "Reject order"


@pytest.fixture
def feed(tmp_path, monkeypatch, capsys):
    """Feeds a table. Returns the JSON rows, or the message if it fails."""
    monkeypatch.setenv("REVERIE_DATA_DIR", str(tmp_path / "data"))

    def feed(content, *options, name="cases.csv"):
        status = run(["feed", str(write(tmp_path, content, name)), "--json", *options])
        out, err = capsys.readouterr()
        return err if status == 1 else [json.loads(line) for line in out.splitlines()]

    return feed


def steps(rows):
    return [(row["key"], row["token"]) for row in rows]


def by_case(rows):
    return ORDERS[0] + "".join(sorted(rows, key=lambda row: row.split(",")[0]))


def test_cases_18_and_19_order_and_ids(feed):
    table = (
        "case;activity;time\n1e5;b;2026-01-01 12:00+02:00\nNA;a;2026-01-01 09:00Z\n007;c;2026-01-01 10:00Z\n"
    )
    assert [(row["key"], row["line"]) for row in feed(table)[::2]] == [("NA", 3), ("1e5", 2), ("007", 4)]


@pytest.mark.parametrize("name", ["cases.csv", "week-2.csv"])
def test_case_20_only_the_new_events_are_learned(feed, name):
    stored = "--substrate", "orders", *ENDS
    first = feed(by_case(ORDERS[1:1000]), *stored)
    second = feed(by_case(ORDERS[1:]), *stored, name=name)
    assert steps(first + second) == steps(feed(by_case(ORDERS[1:]), *ENDS))
    assert feed(by_case(ORDERS[1:]), *stored, name=name) == []


def test_case_20_an_export_with_many_changed_rows_is_refused_with_an_offer_to_relearn(feed):
    stored = "--substrate", "orders", *ENDS
    feed("".join(ORDERS[:500]), *stored)
    changed = "".join(ORDERS[:600]).replace("Pick", "Fetch")
    assert "--relearn" in feed(changed, *stored)
    assert feed(changed, *stored, "--relearn") == feed(changed, *ENDS)


def test_an_interrupted_feed_carries_on_under_another_name(feed, monkeypatch):
    stored, show = ("--substrate", "orders"), Outlet.add

    def show_and_stop(*arguments):
        show(*arguments)
        signal.raise_signal(signal.SIGINT)

    with monkeypatch.context() as patch:
        patch.setattr("reverie.clients.feed.feeder.MAX_BATCH_TOKENS", 300)
        patch.setattr(Outlet, "add", show_and_stop)
        first = feed(by_case(ORDERS[1:]), *stored)
    assert 0 < len(first) < 400
    rest = feed(by_case(ORDERS[1:]), *stored, name="renamed.csv")
    assert steps(first + rest) == steps(feed(by_case(ORDERS[1:])))


def test_case_21_running_cases_get_predictions_and_teach_no_end(feed, tmp_path):
    running = "".join(
        f"R-{at},{step},2026-05-01\n" for at in range(3) for step in ("Receive order", "Charge card")
    )
    rows = feed("".join(ORDERS) + running, "--substrate", "orders", *ENDS)
    assert not [row for row in rows if row["key"].startswith("R-") and row["token"] is None]
    assert run(["predict", "--substrate", "orders", "--open", "--output", str(tmp_path / "next.csv")]) == 0
    with (tmp_path / "next.csv").open(encoding="utf-8-sig") as file:
        likeliest = {row["key"]: row["token"] for row in csv.DictReader(file) if row["rank"] == "1"}
    assert likeliest == {f"R-{at}": "Pick" for at in range(3)}


def test_a_bad_row_deep_in_a_file_teaches_nothing(feed):
    message = feed("".join(ORDERS) + "PO-9,Pick,soon\n", "--substrate", "orders")
    assert f"line {len(ORDERS) + 1}: cannot read the time 'soon'" in message
    assert feed("".join(ORDERS), "--substrate", "orders") == feed("".join(ORDERS))


def test_a_substrate_remembers_its_columns(feed):
    stored, table = ("--substrate", "orders"), "order,step,activity\n1,pick,x\n"
    assert steps(feed(table, *stored, "--key", "order", "--token", "step"))[0] == ("1", "pick")
    assert steps(feed(table.replace("1,", "2,"), *stored, name="b.csv"))[0] == ("2", "pick")
    other = table.replace("1,", "3,")
    assert "token column was 'step' and is now 'activity'" in feed(
        other, *stored, "--token", "activity", name="c.csv"
    )
    assert "key column was 'order'" in feed(other, *stored, "--key", "activity", name="c.csv")


def test_standard_columns_may_be_spelled_another_way_in_each_export(feed):
    stored = "--substrate", "orders"
    feed("Case ID,Activity,Timestamp\n1,pick,2026-01-01\n", *stored)
    assert steps(feed("case:concept:name,concept:name\n2,pick\n", *stored, name="b.csv"))[0] == ("2", "pick")
    assert steps(feed("token\npick\n", *stored, name="c.csv")) == [("", "pick")]


def test_the_real_command_reads_a_table_without_importing_pandas(tmp_path):
    path = write(tmp_path, "key,token\na,x\n")
    done = subprocess.run(
        [sys.executable, "-X", "importtime", REVERIE, "feed", path], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-2000:]
    assert "pandas.core" not in done.stderr
