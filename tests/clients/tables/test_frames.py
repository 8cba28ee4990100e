from datetime import timedelta
from pathlib import Path

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow.csv
import pytest
from feeds import command
from stores import directory_at

from reverie.clients import observe_table
from reverie.substrate import InvalidInput, LimitExceeded, Substrate

ORDERS = Path(__file__).parents[3] / "docs/examples/orders.csv"
VISITS = {
    "who": [7, 7, 8, 7, 8],
    "page": ["pay", "home", "home", "cart", "cart"],
    "seen": pd.to_datetime(["2026-01-03", "2026-01-01", "2026-01-08", "2026-01-02", None]).tz_localize("CET"),
    "odd": [1, "a", None, 2.5, [3]],
}


@pytest.mark.parametrize(
    "read", [pd.read_csv, pl.read_csv, pyarrow.csv.read_csv], ids=["pandas", "polars", "arrow"]
)
def test_a_table_gets_the_scores_of_feed_as_its_own_kind(tmp_path, capsys, read):
    path = tmp_path / "orders.csv"
    path.write_text("".join(ORDERS.read_text().splitlines(keepends=True)[:1200]))
    scored = observe_table(Substrate(), table := read(path))
    assert type(scored) is type(table)
    found, fed = nw.from_native(scored).to_dict(as_series=False), command(capsys, "feed", path, "--json").rows
    assert list(zip(found["key"], found["end"], found["row"], strict=True)) == [
        (row["key"], row["token"] is None, row["line"] - 2) for row in fed
    ]
    np.testing.assert_allclose(found["surprise"], [row["surprise"] for row in fed], atol=0.01)


@pytest.mark.parametrize("index", [None, "seen"])
def test_it_sorts_and_ends_only_the_finished_keys(index):
    substrate, table = Substrate(), pd.DataFrame(VISITS)
    table = table.set_index(index) if index else table
    scored = observe_table(
        substrate, table, key="who", token="page", open_within=timedelta(days=2), forecast=True
    )
    assert list(scored.token) == ["home", "cart", "pay", "(end)", "home", "cart"]
    assert list(scored.row) == [1, 3, 0, 0, 2, 4]
    assert (scored.time[0], scored.time[5]) == (VISITS["seen"][1], pd.NaT)
    assert "remaining_seconds_p90" in scored
    assert substrate.open_keys() == ["8"]


def test_a_refusal_speaks_of_arguments_and_teaches_nothing():
    substrate, table = Substrate(), pd.DataFrame(VISITS)
    with pytest.raises(InvalidInput, match=r"no column 'user' for key=\. Columns found: who"):
        observe_table(substrate, table, key="user", token="page")
    with pytest.raises(InvalidInput, match=r"row 0: cannot read the time 'pay'.*time='none'"):
        observe_table(substrate, table, token="who", time="page")
    with pytest.raises(InvalidInput, match="not dict"):
        observe_table(substrate, VISITS)
    assert substrate.tokens == 0


def test_more_open_keys_than_fit_are_refused_before_any_gets_a_false_verdict():
    substrate = Substrate(memory_mb=4)
    keys = list(range(substrate.stats().key_capacity + 1)) * 2
    with pytest.raises(LimitExceeded, match="memory_mb="):
        observe_table(substrate, pl.DataFrame({"key": keys, "token": "a"}))


def observes_like_a_local_one(substrate):
    table = pl.DataFrame({name: VISITS[name] for name in ("who", "page")})
    scored = observe_table(substrate, table.lazy(), key="who", token="page", end_tokens="cart")
    assert scored.equals(observe_table(Substrate(), table, key="who", token="page", end_tokens="cart"))
    assert observe_table(substrate, table, learn=False)["token"][0] == "pay"  # it remembers the columns


def test_a_stored_substrate(tmp_path):
    with directory_at(tmp_path).create("visits") as substrate:
        observes_like_a_local_one(substrate)


def test_a_served_substrate(client, name):
    observes_like_a_local_one(client.create(name))


def learns_each_row_of_a_named_table_once(substrate):
    orders, ends = pl.read_csv(ORDERS), ["Close", "Reject order"]
    frames = orders[:400], orders[200:1500], orders[300:1500]
    scored = [observe_table(substrate, each, name="orders", end_tokens=ends) for each in frames]
    whole = observe_table(Substrate(), orders[:1500], end_tokens=ends)
    assert pl.concat(scored).select("key", "token", "time").equals(whole.select("key", "token", "time"))
    assert len(scored[2]) == 0
    assert len(observe_table(substrate, orders[:9], name="other", end_tokens=ends)) == 9


def test_overlapping_frames_are_learned_once_under_one_name(tmp_path):
    learns_each_row_of_a_named_table_once(Substrate())
    with directory_at(tmp_path).create("orders") as substrate:
        learns_each_row_of_a_named_table_once(substrate)


def test_a_time_zone_is_for_the_times_that_state_none():
    noon = pd.to_datetime(["2026-01-01 12:00"])
    for times, hour in (noon, 3), (noon.tz_localize("UTC"), 12):
        table = pd.DataFrame({"token": "a", "time": times})
        assert observe_table(Substrate(), table, time_zone="Asia/Tokyo").time[0].hour == hour
