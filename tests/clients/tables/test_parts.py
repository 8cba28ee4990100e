"""Several tables in one feed."""

import io
import json
import random
import signal
from pathlib import Path

import pyarrow.csv
import pyarrow.parquet
import pytest
from feeds import command

from reverie.clients.feed.outlet import Outlet

HEADER, *ORDERS = (Path(__file__).parents[3] / "docs/examples/orders.csv").read_text().splitlines()[:900]
ENDS = "--end-token", "Close", "--end-token", "Reject order"


@pytest.fixture
def feed(tmp_path, monkeypatch, capsys):
    """Writes parts into a folder and feeds it. Returns each event's key, token and time."""
    monkeypatch.setenv("REVERIE_DATA_DIR", str(tmp_path / "data"))

    def feed(parts, *options, folder="parts", header=HEADER):
        (tmp_path / folder).mkdir(exist_ok=True)
        for name, rows in parts.items():
            text = "\n".join([header, *rows, ""]).encode()
            if name.endswith(".parquet"):
                pyarrow.parquet.write_table(pyarrow.csv.read_csv(io.BytesIO(text)), tmp_path / folder / name)
            else:
                (tmp_path / folder / name).write_bytes(text)
        done = command(capsys, "feed", tmp_path / folder, "--json", *options)
        assert done.status in (0, 128 + signal.SIGINT), done.err
        rows = map(json.loads, done.out.splitlines())
        return [(row["key"], row["token"], row.get("time")) for row in rows if "kind" not in row]

    return feed


def scattered(rows, ending):
    rng, parts = random.Random(1), {f"part-{at}.{ending}": [] for at in range(4)}
    for row in rows:
        parts[f"part-{rng.randrange(1, 4)}.{ending}"].append(row)
    return parts


def by_key(events):
    return sorted(events, key=lambda event: event[0])


@pytest.mark.parametrize(
    ("ending", "options"), [("parquet", ()), ("csv", ENDS), ("csv", ("--open-within", "1d"))]
)
def test_parts_give_what_the_whole_table_gives(feed, ending, options):
    whole = feed({"orders.csv": ORDERS}, *options, folder="whole")
    found = feed(scattered(ORDERS, ending), *options, "-s", "orders")
    assert by_key(found) == by_key(whole)
    assert [time for *_, time in found] == [time for *_, time in whole]
    assert feed({}, *options, "-s", "orders") == []


def test_a_key_goes_on_in_a_part_that_comes_later(feed):
    first = feed({"a.csv": ORDERS[:300], "b.csv": ORDERS[300:600]}, *ENDS, "-s", "orders")
    second = feed({"c.csv": ORDERS[600:]}, *ENDS, "-s", "orders")
    assert first + second == feed({"orders.csv": ORDERS}, *ENDS, folder="whole")


def test_exports_that_overlap_teach_each_row_once(feed):
    whole = feed({"orders.csv": ORDERS}, folder="whole")
    assert feed({"a-newer.csv": ORDERS[300:], "b-older.csv": ORDERS[:600]}, "-s", "orders") == whole
    assert feed({}, "-s", "orders") == []


def test_an_interrupted_feed_of_parts_carries_on(feed, monkeypatch):
    show = Outlet.add

    def show_and_stop(*arguments):
        show(*arguments)
        signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr("reverie.clients.transforms.spool.BATCH_ROWS", 200)
    with monkeypatch.context() as patch:
        patch.setattr(Outlet, "add", show_and_stop)
        first = feed(scattered(ORDERS, "csv"), "-s", "orders")
    assert 0 < len(first) < 800
    assert by_key(first + feed({}, "-s", "orders")) == by_key(feed({"a.csv": ORDERS}, folder="whole"))


def test_one_part_settles_the_order_of_day_and_month_for_all(feed):
    found = feed({"a.csv": ["1,a,02/03/2026"], "b.csv": ["1,b,25/02/2026"]}, header="case,activity,date")
    assert [(token, time[:10]) for _, token, time in found[:2]] == [("b", "2026-02-25"), ("a", "2026-03-02")]


def test_files_of_metrics_are_merged_by_time_and_none_is_taken_for_another(feed):
    def readings(count):
        return {
            f"{name}.csv": [f"{1_700_000_000 + 60 * at},0,{at * step}" for at in range(count)]
            for step, name in enumerate("ab", 1)
        }

    first = feed(readings(50) | {"new.csv": []}, "-s", "pods", header="time,errors,load")
    assert len(first) == 200
    assert [time for *_, time in first] == sorted(time for *_, time in first)
    assert len(feed(readings(60), "-s", "pods", header="time,errors,load")) == 40


@pytest.mark.parametrize("count", [2, 30])
def test_rows_that_are_dealt_out_again_are_not_learned_twice(feed, tmp_path, capsys, count):
    feed(scattered(ORDERS, "csv"), "-s", "orders")
    (folder := tmp_path / "again").mkdir()
    for at in range(count):
        (folder / f"{at}.csv").write_text("\n".join([HEADER, *ORDERS[at::count]]))
    assert "--relearn" in command(capsys, "feed", folder, "-s", "orders").err


def test_the_folders_of_a_partitioned_table_give_their_column(tmp_path, capsys):
    rows = {"case": [1, 1, 2, 2], "activity": ["a/b", "c"] * 2, "date": ["x"] * 4}
    rows["timestamp"] = [1_772_442_000 + at for at in range(4)]
    pyarrow.parquet.write_to_dataset(pyarrow.table(rows), tmp_path, partition_cols=["date", "activity"])
    for name in "_delta_log/0.json", "~$open.xlsx", "_temporary/0/part.csv":
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text('{"commitInfo": 1}\n')
    found = [(row["key"], row["token"]) for row in command(capsys, "feed", tmp_path, "--json").rows]
    assert [each for each in found if each[1]] == [("1", "a/b"), ("1", "c"), ("2", "a/b"), ("2", "c")]
