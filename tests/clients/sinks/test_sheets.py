import csv
from dataclasses import replace

import numpy as np
import pytest

from reverie.clients.sinks.sheets import ScoreSink, cell, write_next_steps
from reverie.substrate import END, Events, Substrate, pack
from reverie.substrate.results import Prediction


def rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t1", "\uff1d1", "(end)", "'x"])
def test_a_cell_cannot_start_a_formula(text):
    assert cell(text) == "'" + text


def test_other_text_is_left_alone_unless_a_spreadsheet_could_split_it():
    assert cell("PO-1 = ü; ok") == "PO-1 = ü; ok"
    assert cell("a;=1") == "a;'=1"


def test_scores(tmp_path):
    events = Events.of(pack(['a,"b"\n', "=1", END]), pack(["-k"] * 3), "in.csv", np.array([2, 4, 4]))
    events = replace(events, times=np.array([86_400.25, np.nan, 1e300]))
    scores = Substrate().observe(events.tokens, events.keys)
    with ScoreSink(tmp_path / "out.csv") as sink:
        sink.add(events, scores)
        sink.finish(None, [])
    written = rows(tmp_path / "out.csv")
    assert [(row["key"], row["token"], row["line"]) for row in written] == [
        ("'-k", 'a,"b"\n', "2"),
        ("'-k", "'=1", "4"),
        ("'-k", "(end)", "4"),
    ]
    assert [float(row["surprise"]) for row in written] == pytest.approx(scores.surprise, abs=1e-4)
    assert written[0]["novel"] == "true"
    assert [row["time"] for row in written] == ["1970-01-02T00:00:00.250Z", "", ""]


def test_a_failed_run_leaves_the_old_file(tmp_path):
    path = tmp_path / "out.csv"
    path.write_text("last week")
    with pytest.raises(RuntimeError), ScoreSink(path):
        raise RuntimeError
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [("out.csv", "last week")]


def test_next_steps(tmp_path):
    write_next_steps(tmp_path / "out.csv", [Prediction("=pay", 0.75), Prediction(END, 0.125)])
    assert [list(row.values()) for row in rows(tmp_path / "out.csv")] == [
        ["", "1", "'=pay", "0.75"],
        ["", "2", "(end)", "0.125"],
    ]
